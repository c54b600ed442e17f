import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest

from unhaze import video
from unhaze.errors import UnhazeError


def scene(index, size=(48, 64)):
    """Smooth, so that codecs keep it; coloured and lopsided, so that a wrong matrix or turn shows."""
    rows, columns = np.mgrid[0 : 1 : size[0] * 1j, 0 : 1 : size[1] * 1j]
    return np.stack([20 + 220 * rows, 10 + 200 * columns, 0 * rows + 40 + index % 100], 2).astype(np.uint8)


def make(path, times=range(0, 1200, 40), size=(48, 64), sound=None, codec="libx264", tune=None, **tags):
    with av.open(
        str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}
    ) as container:
        stream = container.add_stream(codec, 25, {"crf": "4"}, time_base=Fraction(1, 1000))
        stream.height, stream.width = size
        stream.pix_fmt = "yuv444p"
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if tune:
            tune(stream)
        audio = sound and container.add_stream(sound, 48000, layout="stereo")
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(scene(index, size), "rgb24")
            frame.colorspace = stream.colorspace
            frame = frame.reformat(format="yuv444p", dst_color_range=stream.color_range)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
            if audio:
                tone = np.sin(np.arange(1920 * index, 1920 * (index + 1)) / 20).repeat(2) * 9000
                samples = av.AudioFrame.from_ndarray(tone[None].astype(np.int16), "s16", "stereo")
                samples.sample_rate, samples.pts = 48000, 1920 * index
                container.mux(audio.encode(samples))
        for each in container.streams:
            container.mux(each.encode(None))
    return path


def unchanged(frames):
    return frames


def times(path):
    with av.open(str(path)) as container:
        return np.array([frame.time for frame in container.decode(video=0)])


def error(frames, expected):
    return np.abs(np.array(list(frames), float) - list(expected)).mean()


@pytest.mark.parametrize("suffix", video.ENCODERS)
def test_every_format_keeps_frames_rate_and_sound(tmp_path, suffix):
    source, result = make(tmp_path / "in.mkv", sound="pcm_s16le"), tmp_path / f"out{suffix.upper()}"
    summary = video.convert(source, result, lambda frames: (255 - frame for frame in frames))
    assert summary == (64, 48, 30)
    assert error(video.frames(result), (255 - scene(n) for n in range(30))) < 2.5
    with av.open(str(result)) as container:
        assert container.streams.video[0].guessed_rate == 25
        sounds = list(container.decode(audio=0))
    assert sum(sound.samples / sound.sample_rate for sound in sounds) == pytest.approx(1.2, abs=0.06)
    assert np.abs(sounds[len(sounds) // 2].to_ndarray()).max() > 0.2


def test_variable_timing_and_sound_packets_are_kept(tmp_path):
    source = make(tmp_path / "in.mp4", [0, 17, 40, 200, 210, 333, 400], sound="aac")
    video.convert(source, result := tmp_path / "out.mp4", unchanged)
    np.testing.assert_allclose(times(result), times(source), atol=1e-4)
    with av.open(str(source)) as before, av.open(str(result)) as after:
        assert [bytes(p) for p in after.demux(audio=0)] == [bytes(p) for p in before.demux(audio=0)]


@pytest.mark.parametrize(("colorspace", "color_range"), [(1, 1), (1, 2), (5, 2), (9, 1), (2, 0)])
def test_colour_is_kept(tmp_path, colorspace, color_range):
    source = make(tmp_path / "in.mp4", range(3), colorspace=colorspace, color_range=color_range)
    assert error(video.frames(source), map(scene, range(3))) < 1.5
    video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert error(video.frames(result), map(scene, range(3))) < 2.5
    with av.open(str(result)) as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_range) == (colorspace, color_range)


@pytest.mark.parametrize(("turns", "mirrored"), [(1, False), (2, False), (3, False), (0, True), (1, True)])
def test_frames_are_turned_upright(tmp_path, turns, mirrored):
    source = make(tmp_path / "in.mp4", [0], tune=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    video.convert(source, result := tmp_path / "out.mp4", unchanged)
    upright = np.rot90(scene(0), turns)[:, :: -1 if mirrored else 1]
    assert error(video.frames(source), [upright]) < 1
    assert error(video.frames(result), [upright]) < 2.5


def test_odd_sizes_a_limit_and_reading_ahead(tmp_path):
    source, seen = make(tmp_path / "in.mkv", size=(33, 47), sound="aac"), []
    assert video.convert(source, tmp_path / "out.mp4", list, 7, seen.append) == (47, 33, 7)
    assert seen == sorted(seen) and seen[-1] == 1


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for length in (20, 400):
        source = make(tmp_path / "in.mkv", range(0, 40 * length, 40), sound="aac")
        tracemalloc.start()
        video.convert(source, tmp_path / "out.mkv", unchanged)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_truncated_file_is_refused_and_nothing_is_lost(tmp_path, suffix, kept):
    source = make(tmp_path / f"in{suffix}", range(0, 4000, 40), sound="aac")
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    (result := tmp_path / "out.mp4").write_text("older")
    with pytest.raises(UnhazeError, match=f"cannot read .*in{suffix}"):
        video.convert(source, result, unchanged)
    assert result.read_text() == "older" and len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_file_leaves_nothing_but_a_camera_keeps_its_recording(tmp_path, monkeypatch):
    def interrupted(frames):
        yield from (next(frames) for _ in range(5))
        raise KeyboardInterrupt

    source, result = make(tmp_path / "in.mkv", range(7000, 8000, 40)), tmp_path / "out.mp4"
    with pytest.raises(KeyboardInterrupt):
        video.convert(source, result, interrupted)
    assert list(tmp_path.iterdir()) == [source]

    real_open, formats = av.open, []
    monkeypatch.setattr(type(source), "is_char_device", lambda path: True)
    monkeypatch.setattr(av, "open", lambda *a, format=None, **k: formats.append(format) or real_open(*a, **k))
    assert video.convert(source, result, interrupted).frames == 5
    assert formats[0] == "v4l2"
    np.testing.assert_allclose(times(result), np.arange(5) * 0.04)


def test_bad_destinations_are_refused(tmp_path):
    source = make(tmp_path / "in.mp4", [0])
    for destination in (source, tmp_path / "out.png"):
        with pytest.raises(UnhazeError):
            video.convert(source, destination, unchanged)
    assert len(list(video.frames(source))) == 1
