import os
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from unhaze import video
from unhaze.errors import UnhazeError

from .clips import error, joined, make, scene, times, unchanged


@pytest.mark.parametrize("suffix", video.FORMATS)
def test_every_format_keeps_frames_rate_and_sound(tmp_path, suffix):
    source, result = make(tmp_path / "in.mkv", sound="pcm_s16le"), tmp_path / f"out{suffix.upper()}"
    summary = video.convert(source, result, lambda frames: (255 - frame for frame in frames))
    assert summary == (64, 48, 30, (), "")
    assert error(video.frames(result), (255 - scene(n) for n in range(30))) < 2.5
    with av.open(str(result)) as container:
        assert container.streams.video[0].guessed_rate == 25
        sounds = list(container.decode(audio=0))
    assert sum(sound.samples / sound.sample_rate for sound in sounds) == pytest.approx(1.2, abs=0.06)
    assert np.abs(sounds[len(sounds) // 2].to_ndarray()).max() > 0.2


def sound_track(codec, layout, rate):
    def extend(container):
        stream = container.add_stream(codec, rate, layout=layout)
        tone = (np.sin(np.arange(rate) / 9) * 9000).astype(np.int16).repeat(stream.codec_context.channels)
        samples = av.AudioFrame.from_ndarray(tone[None], "s16", layout)
        samples.sample_rate, samples.pts = rate, 0
        return stream.encode(samples) + stream.encode(None)

    return extend


@pytest.mark.parametrize(
    ("source", "sound", "suffix", "channels"),
    [
        (".mkv", ("libopus", "stereo", 48000), ".mov", 2),
        (".mkv", ("flac", "stereo", 48000), ".mov", 2),
        (".mkv", ("mp3", "mono", 8000), ".mp4", 1),  # a doorbell's
        (".ts", ("aac", "stereo", 48000), ".avi", 2),
        (".mov", ("pcm_s16le", "quad", 48000), ".webm", 4),
        (".mov", ("pcm_s16le", "5.1.4", 48000), ".mp4", 10),
        (".mov", ("pcm_s16le", "22.2", 48000), ".mp4", 2),
    ],
    ids=str,
)
def test_sound_that_a_format_refuses_is_encoded_again(source, sound, suffix, channels, tmp_path):
    source, result = make(tmp_path / f"in{source}", extend=sound_track(*sound)), tmp_path / f"out{suffix}"
    summary = video.convert(source, result, unchanged)
    assert summary.left_out == ("the sound's 24 channels (they are mixed to stereo)",) * (sound[1] == "22.2")
    with av.open(str(result)) as container:
        sounds = list(container.decode(audio=0))
    assert sum(each.samples / each.sample_rate for each in sounds) == pytest.approx(1, abs=0.3)
    assert sounds[0].layout.nb_channels == channels


def test_an_avi_counts_in_frames_and_not_in_the_sources_ticks(tmp_path):
    source = make(tmp_path / "in.mp4", range(0, 5 * 90_000, 90_000))  # a time lapse
    video.convert(source, result := tmp_path / "out.avi", unchanged)
    np.testing.assert_allclose(np.diff(times(result)), 90)
    assert result.stat().st_size < 10_000


@pytest.mark.parametrize("suffix", video.FORMATS)
def test_pixels_that_are_not_square_keep_the_pictures_shape(suffix, tmp_path):
    source = make(tmp_path / "in.mp4", [0], sample_aspect_ratio=Fraction(3, 2))
    video.convert(source, result := tmp_path / f"out{suffix}", unchanged)
    with av.open(str(result)) as container:
        stream = container.streams.video[0]
        assert stream.codec_context.width * stream.sample_aspect_ratio / stream.codec_context.height == 2


@pytest.mark.parametrize("options", [{}, {"transparency": 0}], ids=["opaque", "sheer"])
def test_an_animations_transparency_is_named(options, tmp_path):
    first, second = (Image.fromarray(scene(index)).quantize() for index in (0, 50))
    first.save(source := tmp_path / "in.gif", save_all=True, append_images=[second], duration=40, **options)
    assert video.convert(source, tmp_path / "out.mp4", unchanged).left_out == ("the transparency",) * len(
        options
    )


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
    assert video.convert(source, tmp_path / "out.mp4", list, 7, seen.append)[:3] == (47, 33, 7)
    assert seen == sorted(seen) and seen[-1] == 1


def test_the_codecs_threads_give_way_and_the_caller_keeps_its_priority(tmp_path):
    def priorities():
        return {task: os.getpriority(os.PRIO_PROCESS, int(task)) for task in os.listdir("/proc/self/task")}

    def watched(frames):
        for index, frame in enumerate(frames):
            if index == 15:
                during.update(priorities())
            yield frame

    source, own, during = make(tmp_path / "in.mkv"), os.nice(0), {}
    before = priorities()
    video.convert(source, tmp_path / "out.mp4", watched)
    assert {during[task] for task in during.keys() - before.keys()} == {min(own + 5, 19)}
    assert os.nice(0) == own


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for length in (20, 400):
        source = make(tmp_path / "in.mkv", range(0, 40 * length, 40), sound="aac")
        tracemalloc.start()
        video.convert(source, tmp_path / "out.mkv", unchanged)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


def test_an_interrupted_file_leaves_nothing_but_a_camera_keeps_its_recording(tmp_path, monkeypatch):
    def interrupted(frames):
        yield from (next(frames) for _ in range(5))
        raise KeyboardInterrupt

    source, result = make(tmp_path / "in.mkv", range(7000, 8000, 40)), tmp_path / "out.mp4"
    with pytest.raises(KeyboardInterrupt):
        video.convert(source, result, interrupted)
    assert list(tmp_path.iterdir()) == [source]

    real_open, formats = av.open, []
    monkeypatch.setattr(Path, "is_char_device", lambda path: True)
    monkeypatch.setattr(Path, "is_file", lambda path: False)
    monkeypatch.setattr(av, "open", lambda *a, format=None, **k: formats.append(format) or real_open(*a, **k))
    assert video.convert(source, result, interrupted).frames == 5
    assert formats[0] == "v4l2"
    np.testing.assert_allclose(times(result), np.arange(5) * 0.04)


def test_bad_destinations_are_refused(tmp_path):
    source = make(tmp_path / "in.mp4", [0])
    for destination in (source, tmp_path / "out.png"):
        with pytest.raises(UnhazeError):
            video.convert(source, destination, unchanged)
    assert len(list(video.frames(str(source)))) == 1


def combed(index, size):
    """An edge that moves between one field and the next."""
    rows, columns = np.indices(size)
    return np.dstack([(columns < 8 + 4 * index + 2 * (rows % 2)) * np.uint8(200) + 20] * 3)


@pytest.mark.parametrize("codec", ["mpeg2video", "libx264"])
def test_interlaced_video_is_deinterlaced(codec, tmp_path):
    def combing(path):
        return np.mean([np.abs(np.diff(frame.astype(int), axis=0)).mean() for frame in video.frames(path)])

    source = make(tmp_path / "in.ts", range(0, 400, 40), codec=codec, draw=combed, interlaced=True)
    summary = video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert "deinterlaced" in summary.left_out[0]
    np.testing.assert_allclose(times(result), np.arange(10) * 0.04, atol=1e-3)
    assert combing(result) < 1.5 < 6 < np.abs(np.diff(combed(0, (48, 64)).astype(int), axis=0)).mean()


@pytest.mark.parametrize(
    ("second", "aspect", "shown"),
    [((96, 128), 1, (48, 64)), ((64, 32), 1, (48, 24)), ((48, 64), 2, (24, 64))],
)
def test_a_change_of_size_never_stretches_the_picture(second, aspect, shown, tmp_path):
    parts = (
        make(tmp_path / "a.ts"),
        make(tmp_path / "b.ts", size=second, sample_aspect_ratio=Fraction(aspect)),
    )
    source, result = joined(tmp_path / "in.ts", *parts), tmp_path / "out.mp4"
    summary = video.convert(source, result, lambda frames: (255 - frame for frame in frames))
    assert summary[:3] == (64, 48, 60) and "change of size" in summary.left_out[0]
    for path, draw in ((source, scene(29, shown)), (result, 255 - scene(29, shown))):
        *_, last = video.frames(path)
        bars = [((outer - inner) // 2,) * 2 for outer, inner in zip((48, 64), shown, strict=True)]
        assert error([last], [np.pad(draw, [*bars, (0, 0)])]) < 4


def test_hdr_is_tone_mapped(tmp_path):
    def steps(index, size):
        """In PQ: 0, 26, 203 and 1,000 cd/m², which are black, a grey card, white paper and a highlight."""
        return np.broadcast_to(np.uint8([0, 97, 148, 192]).repeat(16)[:, None], (*size, 3)).copy()

    tags = {"color_trc": 16, "color_primaries": 9, "colorspace": 9}
    source = make(tmp_path / "in.mp4", range(3), draw=steps, pixels="yuv420p10le", **tags)
    summary = video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert "HDR" in summary.left_out[0]
    with av.open(str(result)) as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 1)
    black, card, paper, highlight = frame.to_ndarray(format="rgb24")[0, 8::16, 1].tolist()
    assert black < 4 and 1.8 * card < paper < highlight - 30 < 220  # PQ itself has the paper at 1.5 cards
