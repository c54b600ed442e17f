"""Outputs appear whole or not at all."""

import os
from collections.abc import Iterator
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
