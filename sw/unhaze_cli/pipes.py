"""An input that can be read only once."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from typing import Any, BinaryIO

from unhaze.errors import UnhazeError
from unhaze.pictures import formats


class Pipe(io.RawIOBase):
    """Standard input, as `-`, or a named pipe. Its first bytes tell what it carries, and are read again."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Unbuffered: Python cannot exit while a thread waits inside a buffered file.
        self._file = io.FileIO(os.dup(0) if name == "-" else name)
        if self._file.isatty():
            raise UnhazeError("the input '-' is a terminal; pipe a picture or a video into it")
        self._start = b""
        while (wanted := formats.SIGNATURE_BYTES - len(self._start)) and (more := self._file.read(wanted)):
            self._start += more
        if not self._start:
            raise UnhazeError(f"cannot read {name}: the pipe is empty")
        self.picture_format = formats.identify(self._start)
        self._is_mp4 = self._start[4:8] in (b"ftyp", b"mdat", b"wide")

    def __str__(self) -> str:
        return self.name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._start:
            return self._file.readinto(buffer)
        data, self._start = self._start[: len(buffer)], self._start[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()

    def as_video(self) -> BinaryIO:
        """An MP4, whose index may come last, must be whole first. Motion JPEG may never end."""
        streams = not self._is_mp4 and self.picture_format in (None, "JPEG")
        return self if streams else self.whole()  # type: ignore[return-value]

    def whole(self) -> BinaryIO:
        """In a file that can seek."""
        whole: Any = tempfile.TemporaryFile()
        shutil.copyfileobj(self, whole)
        whole.seek(0)
        whole.raw.name = self.name
        return whole
