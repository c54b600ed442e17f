from fractions import Fraction
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from unhaze.video.timeline import Timeline

VIDEO, SOUND = SimpleNamespace(index=0), SimpleNamespace(index=1)
STEP = 40  # milliseconds, of a frame and of a packet of sound


@st.composite
def parts(draw):
    """How far each part's clock jumps, its frames, and how much later the file holds its sound, if any."""
    jump = st.integers(-(10**7), -1000) | st.integers(15_000, 10**7)
    lag = st.integers(-600, 600)
    first = (0, draw(st.integers(60, 120)), draw(lag))
    return [first, *draw(st.lists(st.tuples(jump, st.integers(60, 120), st.none() | lag), max_size=4))]


def joined(parts):
    packets, clock = [], 0
    for number, (jump, frames, lag) in enumerate(parts):
        tracks = [(0, VIDEO)] + [(lag, SOUND)] * (lag is not None)
        order = [(STEP * frame + late, frame, stream) for frame in range(frames) for late, stream in tracks]
        for _, frame, stream in sorted(order, key=lambda each: each[0]):
            stamp = clock + jump + STEP * frame
            times = {"pts": stamp, "dts": stamp, "duration": STEP, "time_base": Fraction(1, 1000)}
            marks = {"pos": len(packets) + 1, "is_corrupt": False, "is_discard": False, "is_keyframe": True}
            packets.append(SimpleNamespace(stream=stream, moment=(number, frame), **times, **marks))
        clock += jump + STEP * frames
    return packets


@settings(derandomize=True, max_examples=60, deadline=None)
@given(parts())
def test_parts_play_one_after_another_with_their_sound(parts):
    packets = joined(parts)
    retimed = list(Timeline([VIDEO, SOUND], origin=0, may_leap=True).retimed(packets))
    frames = {packet.moment: packet.pts for packet in retimed if packet.stream is VIDEO}
    assert len(retimed) == len(packets)
    assert list(frames.values()) == list(range(0, STEP * len(frames), STEP))
    assert all(packet.pts == frames[packet.moment] for packet in retimed)
