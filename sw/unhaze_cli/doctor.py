"""`unhaze doctor`"""

import argparse
import shutil
from importlib.util import find_spec

from . import options
from .extras import EXTRAS, install_command
from .output import print_json, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze import model_store
    from unhaze_hw import tools

    models = model_store.shipped()
    versions = " and ".join(f"{name} {version}" for name, version in tools.VERSIONS.items())
    checks = [("models", ", ".join(models), bool(models), "reinstall unhaze")]
    for name, extra in EXTRAS.items():
        checks.append(
            (f"{name} extra", extra.purpose, all(map(find_spec, extra.modules)), install_command(name))
        )
    checks += [
        (versions, "the rtl back end and synth", tools.installed(), "unhaze setup, with the rtl extra"),
        ("vivado", "make bitstream", bool(shutil.which("vivado")), "get it from AMD; source settings64.sh"),
        ("pynq", "the pynq back end", bool(find_spec("pynq")), "run on a board, in its PYNQ image"),
    ]
    if arguments.json:
        print_json(
            {name: {"found": found, "for": use, "remedy": remedy} for name, use, found, remedy in checks}
        )
    else:
        rows = [
            ("ok" if found else "missing", name, use, "" if found else fix)
            for name, use, found, fix in checks
        ]
        print(table([("", "what", "for", "to get it (pip in the checkout)"), *rows], left=4))
