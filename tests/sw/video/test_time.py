import io
import struct
from itertools import islice

import av
import numpy as np
import pytest
from PIL import Image

from unhaze import video
from unhaze.errors import UnhazeError

from .clips import box, error, joined, make, noise, scene, times, unchanged

FLASH = 20  # the frame of each clip that is white, and at which a beep begins


def clip(path, start=0, sound="aac", frames=40, **options):
    def draw(index, size):
        return np.full((*size, 3), 255, np.uint8) if index == FLASH else scene(index, size)

    moments = range(start, start + 40 * frames, 40)
    return make(path, moments, sound=sound, draw=draw, loud=lambda index: 0 <= index - FLASH < 3, **options)


def flashes(path):
    return times(path)[[frame.min() > 240 for frame in video.frames(path)]]


def beeps(path):
    with av.open(str(path)) as container:
        loud = [
            sound.time + (np.abs(sound.to_ndarray()[0]) > 0.1).argmax() / sound.sample_rate
            for sound in container.decode(audio=0)
            if sound.to_ndarray().max() > 0.1
        ]
    return np.array(loud)[np.diff(loud, prepend=-1) > 0.5]


HOUR = 3_600_000
JOINS = {
    "restarted": [{}, {}, {}],
    "overlapping": [{}, {"start": 1000}],
    "with a pause": [{}, {"start": 6000}],
    "hours apart": [{"start": 5 * HOUR}, {"start": 9 * HOUR}, {"start": HOUR}],
    "wrapping round": [{"start": 2**33 // 90 - 2200}, {}],
    "one silent": [{}, {"sound": None}, {}],
}


@pytest.mark.parametrize(("name", "suffix"), [*((name, ".mp4") for name in JOINS), ("restarted", ".webm")])
def test_joined_streams_keep_their_length_and_their_sound_in_step(name, suffix, tmp_path):
    parts = [clip(tmp_path / f"{number}.ts", **options) for number, options in enumerate(JOINS[name])]
    result = tmp_path / f"out{suffix}"
    summary = video.convert(joined(tmp_path / "in.ts", *parts), result, unchanged)
    assert summary[2:] == (40 * len(parts), (), "")
    steps = np.diff(moments := times(result))
    assert (
        moments[0] < 0.1 and 0.039 < steps.min() and steps.max() < 0.1 and (steps > 0.041).sum() < len(parts)
    )
    audible = ["sound" not in options for options in JOINS[name]]
    np.testing.assert_allclose(beeps(result), flashes(result)[audible], atol=0.01)


@pytest.mark.parametrize("frames", [25, 60])
@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_time_stamps_may_start_again_in_matroska_and_among_an_mp4s_fragments(suffix, frames, tmp_path):
    muxing = (
        {"movflags": "frag_keyframe+delay_moov+default_base_moof+skip_trailer"} if suffix == ".mp4" else {}
    )
    data = clip(source := tmp_path / f"in{suffix}", frames=frames, muxing=muxing, gop_size=10).read_bytes()
    source.write_bytes(data + data[data.index(b"moof") - 4 if muxing else 0 :])
    summary = video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert summary[2:] == (2 * frames, (), "")
    assert np.diff(times(result)).min() > 0.039
    np.testing.assert_allclose(beeps(result), flashes(result), atol=0.025)


def test_whole_mp4s_cannot_be_joined_and_the_run_says_so(tmp_path):
    source = joined(tmp_path / "in.mp4", *[make(tmp_path / "part.mp4", [0, 40])] * 2)
    summary = video.convert(source, tmp_path / "out.mp4", unchanged)
    assert summary[2:4] == (2, ("the further MP4 files that are joined to it",))


def test_what_is_joined_to_an_flv_is_not_lost_in_silence(tmp_path):
    part = make(tmp_path / "part.flv", sound="aac")
    assert not video.convert(part, tmp_path / "out.mp4", unchanged).damage
    summary = video.convert(joined(tmp_path / "in.flv", part, part), tmp_path / "out.mp4", unchanged)
    assert summary.frames == 30 and "bytes cannot be read" in summary.damage


def edited(path, *cuts):
    """As QuickTime trims a video: the frames stay, and each track gets a list of starts and lengths in ms."""
    data = path.read_bytes()
    index = data.rindex(b"moov") - 4

    def rebuilt(boxes):
        result = b""
        while boxes:
            size, name = struct.unpack_from(">I4s", boxes)
            contents, rest = boxes[8:size], boxes[size:]
            if name == b"edts":
                (rate,), (delay,) = (struct.unpack_from(">I", *at) for at in ((rest, 28), (contents, 20)))
                edits = (struct.pack(">III", ms, delay + at * rate // 1000, 1 << 16) for at, ms in cuts)
                contents = box(b"elst", struct.pack(">II", 0, len(cuts)) + b"".join(edits))
            result, boxes = (
                result + box(name, rebuilt(contents) if name in (b"moov", b"trak") else contents),
                rest,
            )
        return result

    path.write_bytes(data[:index] + rebuilt(data[index:]))
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("cuts", [[(600, 800)], [(0, 200), (600, 800)]], ids=["trimmed", "spliced"])
def test_what_an_editor_has_cut_out_stays_out(cuts, suffix, tmp_path):
    source = edited(clip(tmp_path / "in.mov", muxing={"movie_timescale": "1000"}), *cuts)
    summary = video.convert(source, result := tmp_path / f"out{suffix}", unchanged)
    frames = sum(length for _, length in cuts) // 40
    assert summary[2:] == (frames, (), "")
    np.testing.assert_allclose(times(result), np.arange(frames) * 0.04, atol=0.025)
    with av.open(str(result)) as container:
        heard = sum(sound.samples / sound.sample_rate for sound in container.decode(audio=0))
    assert heard == pytest.approx(frames * 0.04, abs=0.07)
    np.testing.assert_allclose(beeps(result), flashes(result), atol=0.025)


def test_a_join_that_renumbers_the_tracks_costs_one_frame_and_says_so(tmp_path):
    parts = clip(tmp_path / "a.ts"), clip(tmp_path / "b.ts", muxing={"mpegts_start_pid": "4113"})
    summary = video.convert(joined(tmp_path / "in.ts", *parts), result := tmp_path / "out.mp4", unchanged)
    assert summary[2:] == (79, ("the last frame before a join",), "")
    np.testing.assert_allclose(beeps(result), flashes(result), atol=0.01)


@pytest.mark.parametrize(
    ("suffix", "codec", "sound"),
    [
        (".m2ts", "libx264", "pcm_bluray"),  # a camcorder's
        (".mpg", "mpeg2video", "mp2"),
        (".avi", "mjpeg", "pcm_s16le"),  # a trail camera's
        (".avi", "libx264", "pcm_mulaw"),  # a recorder's, whose frames have no times of their own
        (".h264", "libx264", None),
        (".flv", "libx264", "aac"),
        (".wmv", "wmv2", "mp2"),
        (".mov", "libx265", "aac"),
    ],
)
def test_other_cameras_formats_keep_their_length(suffix, codec, sound, tmp_path):
    source, result = clip(tmp_path / f"in{suffix}", codec=codec, sound=sound), tmp_path / "out.mp4"
    assert video.recognises(source)
    assert video.convert(source, result, unchanged)[2:] == (40, (), "")
    np.testing.assert_allclose(np.diff(times(result)), 0.04, atol=0.002)
    if sound:
        np.testing.assert_allclose(beeps(result), flashes(result), atol=0.05)


def test_a_still_scene_in_a_transport_stream_keeps_its_time(tmp_path):
    source = make(tmp_path / "in.ts", moments := [0, 40, 80, 120, 4000, 4040, 4080], max_b_frames=0)
    video.convert(source, result := tmp_path / "out.mp4", unchanged)
    np.testing.assert_allclose(times(result) * 1000, moments, atol=1)


CUT = {
    "ts": (".ts", {}),
    "hevc ts": (".ts", {"codec": "libx265"}),
    "m2ts": (".m2ts", {}),
    "mp4": (".mp4", {}),
    "fragmented mp4": (".mp4", {"muxing": {"movflags": "empty_moov", "frag_duration": "200000"}}),
    "mkv": (".mkv", {}),
    "unfinished mkv": (".mkv", {"muxing": {"live": "1"}}),
    "bare mjpeg": (".mjpeg", {"codec": "mjpeg"}),
    "bare h264": (".h264", {}),
    "bare y4m": (".y4m", {"codec": "rawvideo"}),
    "mjpeg avi": (".avi", {"codec": "mjpeg"}),
}


@pytest.mark.parametrize("name", CUT)
def test_a_cut_recording_gives_its_good_frames_and_says_so(name, tmp_path):
    suffix, options = CUT[name]
    sound = None if name.startswith("bare") else "ac3" if suffix == ".m2ts" else "aac"
    source = make(tmp_path / f"in{suffix}", draw=noise, sound=sound, max_b_frames=0, **options)
    whole = list(video.frames(source))
    with av.open(str(source)) as container:
        cut = list(container.demux(video=0))[20]
    source.write_bytes(source.read_bytes()[: cut.pos + cut.size // 2])

    summary = video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert summary.damage and summary.frames == len(times(result)) == 20
    good = []
    with pytest.raises(UnhazeError, match="cannot read all of"):
        good.extend(video.frames(source))
    assert error(good, whole[:20]) == 0


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv", ".avi"])
def test_a_recording_that_ends_in_unfilled_space_says_so(suffix, tmp_path):
    source = make(tmp_path / f"in{suffix}", draw=noise, sound="aac", max_b_frames=0)
    with av.open(str(source)) as container:
        end = list(container.demux(video=0))[20].pos
    source.write_bytes(source.read_bytes()[:end].ljust(source.stat().st_size, b"\0"))
    summary = video.convert(source, tmp_path / "out.mp4", unchanged)
    assert summary.frames == 20 and summary.damage


def test_unfilled_space_between_two_parts_is_skipped(tmp_path):
    (space := tmp_path / "space").write_bytes(bytes(188 * 1000))
    source = joined(tmp_path / "in.ts", clip(tmp_path / "a.ts"), space, clip(tmp_path / "b.ts"))
    assert video.convert(source, tmp_path / "out.mp4", unchanged).frames == 80


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_sound_that_cannot_be_carried_does_not_cost_the_video(suffix, tmp_path):
    source = joined(tmp_path / "in.ts", clip(tmp_path / "a.ts"), clip(tmp_path / "b.ts", sound="ac3"))
    summary = video.convert(source, tmp_path / f"out{suffix}", unchanged)
    assert summary.frames == 80 and any("sound" in thing for thing in summary.left_out)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("where", [0.4, 0.5])
def test_damage_in_the_middle_is_reported_and_the_rest_keeps_its_time(codec, where, tmp_path):
    source = make(
        tmp_path / "in.ts", codec=codec, draw=lambda index, size: scene(0) ^ noise(index, size) % 16
    )
    data = source.read_bytes()
    middle = int(where * len(data)) // 188 * 188
    source.write_bytes(data[:middle] + data[middle + 188 * 10 :])
    summary = video.convert(source, result := tmp_path / "out.mp4", unchanged)
    assert summary.damage and summary.frames > 20
    assert times(result)[-1] == pytest.approx(1.16)


@pytest.mark.parametrize("codec", ["mjpeg", "mpeg2video"])
def test_frames_that_describe_themselves_are_found_without_an_index(codec, tmp_path):
    source = make(tmp_path / "in.mov", codec=codec, draw=noise, max_b_frames=0)
    whole = list(video.frames(source))
    with av.open(str(source)) as container:
        cut = list(container.demux(video=0))[20]
    source.write_bytes(source.read_bytes()[: cut.pos + cut.size // 2])
    with source.open("rb") as pipe:
        for each in (source, pipe):
            summary = video.convert(each, tmp_path / "out.mp4", unchanged)
            assert summary.frames == 20 and "no index" in summary.damage
    assert error(islice(video.frames(source), 20), whole[:20]) == 0


def test_a_thumbnail_is_not_taken_for_a_recording_without_an_index(tmp_path):
    data = make(source := tmp_path / "in.mp4", muxing={}).read_bytes()
    Image.fromarray(scene(0)).save(thumbnail := io.BytesIO(), "JPEG")
    start = data.index(b"mdat") + 4
    source.write_bytes(data[:start] + 2 * thumbnail.getvalue() + data[start : data.rindex(b"moov") - 100])
    with pytest.raises(UnhazeError, match="without its index"):
        video.convert(source, tmp_path / "out.mp4", unchanged)


@pytest.mark.parametrize(
    ("suffix", "kept", "cause"),
    [(".mp4", 0, "is empty"), (".mp4", 0.6, "without its index"), (".mkv", 0.01, ""), (".avi", 0.01, "")],
)
def test_a_file_with_no_good_frames_is_refused_and_nothing_is_lost(suffix, kept, cause, tmp_path):
    source = make(tmp_path / f"in{suffix}", muxing={})
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    (result := tmp_path / "out.mp4").write_text("older")
    with pytest.raises(UnhazeError, match=f"cannot read .*in{suffix}.*{cause}"):
        video.convert(source, result, unchanged)
    assert result.read_text() == "older" and len(list(tmp_path.iterdir())) == 2
