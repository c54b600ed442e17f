"""Which file `unhaze run` makes from which."""

import os
from pathlib import Path
from typing import NamedTuple

from unhaze import pictures
from unhaze.errors import UnhazeError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".ts", ".webm")


class Job(NamedTuple):
    source: Path
    destination: Path

    @property
    def moving(self) -> bool:
        return self.destination.suffix.lower() in VIDEO_SUFFIXES


def plan(source: Path, output: str) -> list[Job]:
    destination = Path(output)
    if not source.exists():
        raise UnhazeError(f"there is no file or folder '{source}'")
    if source.is_dir():
        if destination.exists() and not destination.is_dir():
            raise UnhazeError(f"{source} is a folder, so the output must be one too, and {output} is a file")
        sources = pictures.listed(source, {*pictures.SUFFIXES, *VIDEO_SUFFIXES})
        if not sources:
            raise UnhazeError(f"{source} holds no pictures or videos; folders inside it are not searched")
        return _into(destination, sources)
    if destination.is_dir() or output.endswith(os.sep):
        return _into(destination, [source])
    job = Job(source, destination)
    if _is_video(source) and not job.moving:
        raise UnhazeError(f"cannot write a video to {output}; end its name with {', '.join(VIDEO_SUFFIXES)}")
    return [job]


def _is_video(source: Path) -> bool:
    return source.suffix.lower() in VIDEO_SUFFIXES or source.is_char_device()


def _into(folder: Path, sources: list[Path]) -> list[Job]:
    """Each keeps its name, so that results pair up with ground truth, unless it cannot."""
    jobs, taken = [], set()
    writable = (*pictures.ENCODINGS, *VIDEO_SUFFIXES)
    for source in sorted(sources, key=lambda source: source.suffix.lower() not in writable):
        added = "" if source.suffix.lower() in writable else ".mp4" if _is_video(source) else ".png"
        wanted = path = folder / (source.name + added)
        number = 1
        while path.name.casefold() in taken:  # a memory card takes A.jpg and a.JPG for one file
            number += 1
            path = wanted.with_stem(f"{wanted.stem}-{number}")
        taken.add(path.name.casefold())
        jobs.append(Job(source, path))
    return jobs
