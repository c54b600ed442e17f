"""Board descriptions."""

from pathlib import Path

import tomllib

from unhaze.target import CoreConfig, MemoryModel, Target


def load_board(name: str) -> Target:
    path = Path(__file__).parent / "descriptions" / f"{name}.toml"
    text = tomllib.loads(path.read_text())
    return Target(name, text["clock_mhz"], CoreConfig(**text["core"]), MemoryModel(**text["memory"]))
