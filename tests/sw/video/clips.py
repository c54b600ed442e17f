"""Small videos for the tests."""

from fractions import Fraction

import av
import numpy as np

MILLISECOND = Fraction(1, 1000)
QUALITY = {"libx264": {"crf": "4"}, "libx265": {"crf": "4", "x265-params": "log-level=none:pools=none"}}


def scene(index, size=(48, 64)):
    """Smooth, so that codecs keep it; coloured and lopsided, so that a wrong matrix or turn shows."""
    rows, columns = np.mgrid[0 : 1 : size[0] * 1j, 0 : 1 : size[1] * 1j]
    return np.stack([20 + 220 * rows, 10 + 200 * columns, 0 * rows + 40 + index % 100], 2).astype(np.uint8)


def noise(index, size):
    """Which takes many bytes, so that a cut falls inside a frame."""
    return np.random.default_rng(index).integers(0, 256, (*size, 3), np.uint8)


def make(
    path,
    times=range(0, 1200, 40),
    size=(48, 64),
    sound=None,
    codec="libx264",
    tune=None,
    draw=scene,
    pixels="yuv444p",
    interlaced=False,
    muxing=None,
    loud=lambda index: True,
    extend=None,
    **tags,
):
    """`times` are in milliseconds. `extend` adds to the container, and returns packets to write."""
    options = {"movflags": "faststart"} if muxing is None and path.suffix == ".mp4" else muxing
    pixels = pixels if codec == "libx264" else "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(str(path), "w", container_options=options) as container:
        quality = {"qmax": "2"} | QUALITY.get(codec, {})
        flags = {"flags": "+ildct+ilme"} if interlaced else {}
        time_base = Fraction(1, 25) if codec == "mpeg2video" or path.suffix == ".avi" else MILLISECOND
        stream = container.add_stream(codec, 25, quality | flags, time_base=time_base)
        encoder = stream.codec_context
        encoder.height, encoder.width = size
        encoder.pix_fmt = pixels
        for name, value in tags.items():
            setattr(encoder, name, value)
        if tune:
            tune(stream)
        audio = sound and container.add_stream(sound, 48000, layout="stereo")
        more = extend(container) if extend else []
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(draw(index, size), "rgb24")
            frame.colorspace = encoder.colorspace
            frame = frame.reformat(format=pixels, dst_color_range=encoder.color_range)
            frame.pts, frame.time_base = time, MILLISECOND
            container.mux(stream.encode(top_field_first(frame) if interlaced else frame))
            if audio:
                tone = np.sin(np.arange(1920 * index, 1920 * (index + 1)) / 20).repeat(2) * 9000 * loud(index)
                samples = av.AudioFrame.from_ndarray(tone[None].astype(np.int16), "s16", "stereo")
                samples.sample_rate, samples.pts = 48000, 48 * times[0] + 1920 * index
                container.mux(audio.encode(samples))
        for each in filter(None, (stream, audio)):
            container.mux(each.encode(None))
        container.mux(list(more))
    return path


def top_field_first(frame):
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(frame), graph.add("setfield", "tff"), graph.add("buffersink")
    ).configure()
    graph.vpush(frame)
    return graph.vpull()


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def box(name, contents):
    return (8 + len(contents)).to_bytes(4, "big") + name + contents


def unchanged(frames):
    return frames


def times(path, camera=0):
    with av.open(str(path)) as container:
        return np.array([frame.time for frame in container.decode(video=camera)])


def error(frames, expected):
    return np.abs(np.array(list(frames), float) - list(expected)).mean()
