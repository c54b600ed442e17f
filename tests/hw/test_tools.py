import subprocess
import sys

import pytest

from unhaze_hw import tools


def test_subprocesses_find_the_tools_and_keep_our_python(monkeypatch):
    monkeypatch.setenv("VERILATOR_ROOT", "/another/verilator")
    script = "verilator --version; yosys -V; python3 -c 'import sys; print(sys.prefix)'"
    printed = subprocess.check_output(["sh", "-c", script], env=tools.environment(), text=True).splitlines()
    assert [line.split()[1].rstrip("+") for line in printed[:2]] == list(tools.VERSIONS.values())
    assert printed[2] == sys.prefix


def test_a_build_is_kept_by_content_unless_it_failed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def failing(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tools.cached_build("core", ["a", "b"], failing)
    built = []
    first, again, other = (tools.cached_build("core", each, built.append) for each in ("ab", "ab", ["ab"]))
    assert built == [first, other]
    assert first == again != other
    assert first.is_relative_to(tmp_path)
    assert not (first / "half").exists()
