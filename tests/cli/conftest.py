import json
from typing import NamedTuple

import pytest
from PIL import Image

from unhaze_cli.main import main
from unhaze_cli.scene import hazy_scene


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, cause):
        return self.status == 1 and not self.out and len(self.err.splitlines()) == 1 and cause in self.err


@pytest.fixture(scope="session")
def scene():
    return hazy_scene((49, 66))


@pytest.fixture
def unhaze(scene, tmp_path, monkeypatch, capfd):
    """Runs a command in a folder that holds hazy.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(scene[0]).save("hazy.png")
    return lambda *words: Outcome(main([str(word) for word in words]), *capfd.readouterr())
