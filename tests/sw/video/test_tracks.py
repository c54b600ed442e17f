import struct

import av
import numpy as np
import pytest

from unhaze import location, video

from .clips import MILLISECOND, box, error, make, scene, times, unchanged

PLACE = "+47.3769+008.5417/"
TAGS = {"title": "Pass road", "com.apple.quicktime.make": "Maker", "timecode": "01:00:00:00"}
CHAPTERS = [
    {"id": number, "start": start, "end": start + 600, "time_base": MILLISECOND, "metadata": {"title": title}}
    for number, (start, title) in enumerate([(0, "Valley"), (600, "Summit")], 1)
]


def packet(stream, data, time):
    made = av.Packet(data)
    made.stream, made.time_base = stream, MILLISECOND
    made.pts = made.dts = time
    made.duration = 400
    return made


def phone_video(path):
    def describe(container):
        container.metadata.update(TAGS | {"com.apple.quicktime.location.ISO6709": PLACE, "location": PLACE})
        container.set_chapters(CHAPTERS)
        return []

    return make(path, sound="aac", muxing={"movflags": "use_metadata_tags"}, extend=describe)


@pytest.mark.parametrize("keep_location", [False, True])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_tags_and_chapters_are_kept_and_the_location_only_on_request(suffix, keep_location, tmp_path):
    result = tmp_path / f"out{suffix}"
    summary = video.convert(phone_video(tmp_path / "in.mov"), result, unchanged, keep_location=keep_location)
    assert summary.left_out == (() if keep_location else (location.LEFT_OUT,))
    assert (b"47.3769" in result.read_bytes()) == keep_location
    with av.open(str(result)) as container:
        assert {name.lower(): text for name, text in container.metadata.items()}.items() >= TAGS.items()
        chapters = [
            (each["start"] * each["time_base"], each["metadata"]["title"]) for each in container.chapters()
        ]
    assert chapters == [(0, "Valley"), (600 * MILLISECOND, "Summit")]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_tag_that_is_not_utf_8_keeps_its_bytes(suffix, tmp_path):
    latin = "Paß road".encode("latin-1")
    source = phone_video(tmp_path / "in.mov")
    source.write_bytes(source.read_bytes().replace(b"Pass road", latin + b"s"))
    video.convert(source, result := tmp_path / f"out{suffix}", unchanged)
    assert latin in result.read_bytes()


def test_a_format_without_tags_or_chapters_names_them(tmp_path):
    left_out = video.convert(phone_video(tmp_path / "in.mov"), tmp_path / "out.ts", unchanged).left_out
    assert "com.apple.quicktime.make" in left_out[1] and left_out[2] == "the chapters"


def test_chapters_end_with_the_video(tmp_path):
    video.convert(phone_video(tmp_path / "in.mov"), result := tmp_path / "out.mp4", unchanged, limit=5)
    with av.open(str(result)) as container:
        assert [each["end"] * each["time_base"] for each in container.chapters()] == [200 * MILLISECOND]
        assert container.duration < 0.6 * av.time_base


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "bin_data"), (".ts", "klv")])
def test_a_data_track_is_kept_only_with_the_location(suffix, codec, tmp_path):
    def telemetry(container):
        stream = container.add_data_stream(codec)
        stream.time_base = MILLISECOND
        return [packet(stream, b"GPS5 somewhere", time) for time in (0, 400, 800)]

    source, result = make(tmp_path / f"in{suffix}", extend=telemetry), tmp_path / f"out{suffix}"
    (named,) = video.convert(source, result, unchanged).left_out
    assert "data track" in named and "--keep-location" in named and b"GPS5" not in result.read_bytes()
    assert not video.convert(source, result, unchanged, keep_location=True).left_out
    assert result.read_bytes().count(b"GPS5 somewhere") == 3
    (named,) = video.convert(source, tmp_path / "out.mkv", unchanged, keep_location=True).left_out
    assert "data track" in named and "--keep-location" not in named


def test_subtitles_are_kept_but_for_those_that_log_the_location(tmp_path):
    (cues := tmp_path / "cues.srt").write_text(
        "1\n00:00:00,000 --> 00:00:00,400\nTake-off\n\n"
        "2\n00:00:00,400 --> 00:00:00,800\nGPS (8.5417, 47.3769)\n"
    )

    def subtitles(container):
        container.add_attachment("notes.txt", "text/plain", b"A calm day")
        container.add_attachment("flight.gpx", "application/gpx+xml", b'<trkpt lat="47.3769" lon="8.5417"/>')
        stream = container.add_stream_from_template(srt.streams[0])
        return [packet(stream, bytes(cue), cue.pts) for cue in srt.demux() if cue.size]

    with av.open(str(cues)) as srt:
        source, result = make(tmp_path / "in.mkv", extend=subtitles), tmp_path / "out.mkv"
    for keep_location in (False, True):
        left_out = video.convert(source, result, unchanged, keep_location=keep_location).left_out
        assert left_out == (() if keep_location else (location.LEFT_OUT,))
        data = result.read_bytes()
        assert b"Take-off" in data and b"A calm day" in data and (b"47.3769" in data) == keep_location
    left_out = video.convert(source, tmp_path / "out.mp4", unchanged).left_out
    assert left_out[:2] == ("the subtitles in stream 1", "the attachment in stream 2")


def test_a_binary_log_among_an_mp4s_subtitles_counts_as_a_location(tmp_path):
    log = b"\0\0" + struct.pack("<2d", 47.3769, 8.5417)

    def subtitles(container):
        stream = container.add_mux_stream("mov_text", time_base=MILLISECOND)
        return [packet(stream, b"\0\x08Take-off", 0), packet(stream, log, 400)]

    summary = video.convert(
        make(tmp_path / "in.mp4", extend=subtitles), result := tmp_path / "out.mp4", unchanged
    )
    assert summary.left_out == (location.LEFT_OUT,)
    assert b"Take-off" in result.read_bytes() and log not in result.read_bytes()


def test_a_makers_own_boxes_are_named(tmp_path):
    data = make(source := tmp_path / "in.mp4", [0], muxing={}).read_bytes()
    index = data.rindex(b"moov") - 4
    own = box(b"gps ", bytes(16)) + box(b"udta", box(b"GPMF", b"GPS5") + box(b"\xa9mak", b"\0\1\0\0M"))
    hidden = box(b"free", box(b"3gf ", b"shocks")) + box(b"free", bytes(64))
    source.write_bytes(data[:index] + box(b"moov", data[index + 8 :] + own) + hidden)
    with source.open("rb") as pipe:
        for each in (source, pipe):
            summary = video.convert(each, tmp_path / "out.mp4", unchanged)
            assert summary.left_out == ("the maker's own data (gps, GPMF, 3gf), which may hold a location",)


def test_a_camcorders_notes_among_its_frames_are_named(tmp_path):
    data = make(source := tmp_path / "in.ts").read_bytes()
    source.write_bytes(data.replace(b"x264 - core", b"MDPM - core"))  # both are SEI of no registered kind
    assert "camcorder's notes" in video.convert(source, tmp_path / "out.mp4", unchanged).left_out[0]


def two_cameras(path):
    def rear(container):
        stream = container.add_stream("libx264", 10, {"crf": "4"}, width=32, height=24)
        stream.metadata["title"] = "Rear"
        frames = [av.VideoFrame.from_ndarray(scene(50 + index, (24, 32)), "rgb24") for index in range(12)]
        return [each for frame in [*frames, None] for each in stream.encode(frame)]

    return make(path, sound="aac", extend=rear)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_every_camera_is_processed_on_its_own(suffix, tmp_path):
    sizes = []

    def inverted(frames):
        frames = list(frames)
        sizes.append({frame.shape for frame in frames})
        return (255 - frame for frame in frames)

    summary = video.convert(two_cameras(tmp_path / "in.mkv"), result := tmp_path / f"out{suffix}", inverted)
    assert summary == (64, 48, 30, (), "") and sizes == [{(24, 32, 3)}, {(48, 64, 3)}]
    with av.open(str(result)) as container:
        rear = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=1)]
    assert error(rear, (255 - scene(50 + index, (24, 32)) for index in range(12))) < 5
    np.testing.assert_allclose(times(result, 1) - times(result)[0], np.arange(12) / 10, atol=2e-3)


def test_a_pipe_names_the_cameras_that_it_cannot_read_again(tmp_path):
    with two_cameras(tmp_path / "in.mkv").open("rb") as pipe:
        assert video.convert(pipe, tmp_path / "out.mp4", unchanged).left_out == ("the camera in stream 2",)
