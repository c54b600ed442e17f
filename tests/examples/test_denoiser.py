import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "denoiser.py"


def test_the_denoiser_reaches_the_rtl_and_removes_noise(tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](tmp_path, steps=120)
    before, after = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert after > before + 4


def test_the_guide_shows_the_example_as_it_is():
    network = re.search(r"class Denoiser.*?(?=\n```)", (ROOT / "docs" / "own-networks.md").read_text(), re.S)
    assert network[0] in EXAMPLE.read_text()
