"""Outputs appear whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UnhazeError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, with the same suffix, which becomes `path` if the block succeeds."""
    final = Path(os.path.realpath(path))  # write through a link, as open() would
    if final.exists() and not final.is_file():
        raise UnhazeError(f"cannot write {path}: it is not a regular file")
    draft = final.with_name(f".unhaze-{os.urandom(6).hex()}{path.suffix}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if final.exists():
                draft.chmod(final.stat().st_mode)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UnhazeError(f"cannot write {path}: {error.strerror or error}") from error


def protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuses an output that is an input, under any name or link."""

    def identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
        statuses = ((os.stat(real), path) for path in paths if os.path.exists(real := os.path.realpath(path)))
        return {(status.st_dev, status.st_ino): path for status, path in statuses}

    taken = identities(inputs)
    for identity, output in identities(outputs).items():
        if identity in taken:
            raise UnhazeError(
                f"writing {output} would overwrite the input {taken[identity]}; choose another name"
            )
