"""Pipes and network cameras, through the command. Each server is the test's own, on loopback."""

import json
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

import av
import numpy as np
import pytest

from unhaze import video
from unhaze.addresses import without_secrets
from unhaze.errors import UnhazeError
from unhaze.video import sources
from unhaze_cli.main import main

from .clips import error, make, noise, scene, times, unchanged

RUN = [sys.executable, "-m", "unhaze_cli", "run"]
SDP = "v=0\r\ns=Camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"


def rtsp_camera(listener, clip, hangs=False):
    """RFC 2326, with H.264's units one to an RTP packet (RFC 6184), interleaved on the connection."""
    connection, _ = listener.accept()
    with connection, connection.makefile(newline="\r\n") as lines:
        method = ""
        while method != "PLAY":
            request = "".join(iter(lines.readline, "\r\n"))
            method, body = request.split()[0], SDP * request.startswith("DESCRIBE")
            head = f"RTSP/1.0 200 OK\r\nCSeq: {re.search(r'CSeq: ([0-9]+)', request)[1]}\r\nSession: 1\r\n"
            head += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n" * (method == "SETUP")
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        with av.open(str(clip)) as container:
            frames = [re.split(b"\0?\0\0\1", bytes(each))[1:] for each in container.demux() if each.size]
        units = [(index, unit, unit is frame[-1]) for index, frame in enumerate(frames) for unit in frame]
        for number, (index, unit, last) in enumerate(units):
            rtp = struct.pack(">BBHII", 0x80, last << 7 | 96, number, 123_456 + 3600 * index, 1) + unit
            connection.sendall(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
        while hangs and connection.recv(4096):
            pass


def test_an_rtsp_camera_is_recorded_and_its_password_is_not_shown(tmp_path, capfd):
    clip, result = make(tmp_path / "in.ts", max_b_frames=0), tmp_path / "out.mp4"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=rtsp_camera, args=(listener, clip), daemon=True).start()
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        status = main(
            ["run", f"rtsp://me:secret@{host}/live", "-o", str(result), "--strength", "0", "--json"]
        )
    out, err = capfd.readouterr()
    assert (status, err, json.loads(out)["input"]) == (0, "", f"rtsp://{host}/live")
    assert error(video.frames(result), map(scene, range(30))) < 3
    np.testing.assert_allclose(times(result), np.arange(30) * 0.04, atol=1e-3)


def test_a_camera_that_hangs_keeps_its_recording_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SILENCE_SECONDS", 1)
    clip = make(tmp_path / "in.ts", max_b_frames=0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=rtsp_camera, args=(listener, clip, True), daemon=True).start()
        summary = video.convert(
            f"rtsp://127.0.0.1:{listener.getsockname()[1]}", tmp_path / "out.mp4", unchanged
        )
    assert summary.frames == 30 and "breaks off" in summary.damage


def test_a_udp_stream_is_joined_midway_and_ends_at_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SILENCE_SECONDS", 1)
    data = make(tmp_path / "in.ts", range(60_000, 62_000, 40), sound="aac", gop_size=10).read_bytes()
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()

    def send():
        time.sleep(0.4)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for start in range(188 * 14, len(data), 188 * 7):
                sender.sendto(data[start : start + 188 * 7], address)

    url = f"udp://127.0.0.1:{address[1]}?localaddr=127.0.0.1"
    with pytest.raises(UnhazeError, match="nothing came"):
        next(video.frames(url))
    threading.Thread(target=send).start()
    summary = video.convert(url, result := tmp_path / "out.mp4", unchanged)
    assert (summary.frames, summary.damage) == (40, "")
    assert error(video.frames(result), map(scene, range(10, 50))) < 3 and times(result)[-1] < 2


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/word@camera:554/live", "rtsp://camera:554/live"),
        ("rtsp://camera/live?user=admin&pwd=secret", "rtsp://camera/live"),
        ("rtsp://camera/user=admin&password=secret&channel=1", "rtsp://camera/user=admin&password=…"),
        ("photos/me@home?.jpg", "photos/me@home?.jpg"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert without_secrets(address) == shown


@pytest.mark.parametrize(("suffix", "words"), [(".ts", []), (".mp4", ["--format", "mp4"])])
def test_a_video_goes_from_pipe_to_pipe(suffix, words, tmp_path):
    source = make(tmp_path / f"in{suffix}", draw=noise, sound="aac", muxing={})
    piped = subprocess.run([*RUN, "-", "-o", "-", *words], input=source.read_bytes(), capture_output=True)
    assert piped.returncode == 0 and piped.stderr.decode().startswith("-: 64×48, 30 frames")
    (result := tmp_path / "out").write_bytes(piped.stdout)
    assert len(list(video.frames(result))) == 30


def test_motion_jpeg_that_never_ends_is_read_as_it_comes(tmp_path):
    frames = make(tmp_path / "in.mjpeg", codec="mjpeg", draw=noise).read_bytes()
    command = [*RUN, "-", "-o", tmp_path / "out.mkv", "--frames", "5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        with suppress(BrokenPipeError):
            for _ in range(100):
                process.stdin.write(frames)
        assert process.wait(60) == 0
    assert len(times(tmp_path / "out.mkv")) == 5


def test_a_closed_terminal_keeps_a_live_recording(tmp_path):
    source = make(tmp_path / "in.mkv", range(0, 4000, 40), draw=noise)
    as_in_a_terminal = ["env", "--default-signal=HUP"]  # even if the tests run under nohup
    command = [*as_in_a_terminal, *RUN, "-", "-o", tmp_path / "out.ts"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(source.read_bytes())  # far more than a pipe holds, so most has been taken
        process.stdin.flush()
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mkv", "out.ts"]
    assert len(times(tmp_path / "out.ts")) > 50
