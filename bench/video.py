"""`unhaze run` on 1080p H.264 from a cold start, beside decoding and encoding alone"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from unhaze.video import FORMATS
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .measure import FULL_HD, UNHAZE, command, label

FRAMES, RATE = 300, 30


def figures(full: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "hazy.mp4"), Path(folder, "out.mp4")
        _encode(source, _pan())
        started = time.perf_counter()
        with av.open(str(source)) as container:
            container.streams.video[0].thread_type = "AUTO"
            _encode(output, container.decode(video=0))
        alone = FRAMES / (time.perf_counter() - started)
        cost = command(UNHAZE, "run", source, "-o", output, runs=3 if full else 1)
    ours = FRAMES / cost.seconds
    baseline = f"the codecs alone: {alone:.0f}, of which this is {ours / alone:.0%}"
    what = f"realtime, {label(FULL_HD)}"
    yield Figure(what, ours, "frames/s", "measured", at_least=min(RATE, 0.8 * alone), baseline=baseline)
    yield Figure(f"{what}, peak memory", cost.gigabytes, "GB", "measured")


def _pan() -> Iterator[Any]:
    """Across the hazy scene, with a sensor's noise."""
    (height, width), random = FULL_HD, np.random.default_rng(0)
    scene = hazy_scene((height + FRAMES, width + 2 * FRAMES))[0].clip(0, 251)
    for index in range(FRAMES):
        noise = random.integers(0, 4, (height, width, 1), np.uint8)
        yield av.VideoFrame.from_ndarray(scene[index:, 2 * index :][:height, :width] + noise, "rgb24")


def _encode(path: Path, frames: Iterable[Any]) -> None:
    """With the settings that `unhaze run` uses."""
    output = FORMATS[path.suffix]
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream(output.codec, RATE, output.codec_options)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.thread_type = FULL_HD, "FRAME"
        for frame in frames:
            frame.pict_type = 0  # or the encoder would copy the source's choices
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
