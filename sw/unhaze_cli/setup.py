"""`unhaze setup`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "They come from conda-forge and go under $XDG_CACHE_HOME/unhaze, or ~/.cache/unhaze."


def main(arguments: argparse.Namespace) -> None:
    from unhaze_hw import tools

    tools.install()
    print(
        f"Verilator {tools.VERSIONS['verilator']} and Yosys {tools.VERSIONS['yosys']} are in {tools.prefix()}"
    )
