"""Reducing a frame for a network, and carrying its correction back to full size."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from unhaze import golden
from unhaze.errors import UnsupportedError
from unhaze.golden import reference
from unhaze.graph import Graph, Input, Lookup, graph_file
from unhaze.graph.resampling import Border
from unhaze.graph.working_size import Reduce, Restore, WorkingSize, at_full_size
from unhaze.metrics import psnr

LEVELS = np.arange(256)
PHOTO = data.chelsea()[40:161, 120:283]  # fur, and sides that no small factor divides
FRAME = Input(name="frame", channels=3, low=0, high=255)


def scaled_curve(curve, working):
    """A network that is only a tone curve, so that its result at full size is the right one."""
    small = Reduce(**FRAME.like("reduce"), working=working)
    result = Lookup(**small.like("curve"), table=np.rint(curve).clip(0, 255).astype(int))
    return Graph(Restore(**FRAME.like("restore"), small=small, result=result, working=working))


def corrected(picture, curve, factor):
    graph = scaled_curve(curve, WorkingSize(picture[..., 0].size // factor**2, 8))
    return golden.run(graph, picture.transpose(2, 0, 1)).transpose(1, 2, 0)


def fogged(clear, transmission, airlight):
    """The picture, and the curve that clears it."""
    veil = airlight * (1 - transmission)
    return np.rint(clear * transmission + veil).astype(np.uint8), (LEVELS - veil) / transmission


@pytest.mark.parametrize(
    ("frame", "seen"),
    [
        ((104, 136), (104, 136)),
        ((256, 256), (256, 256)),
        ((464, 624), (232, 312)),
        ((600, 800), (304, 400)),
        ((1080, 1920), (216, 384)),
        ((4000, 6000), (224, 336)),
        ((8, 65_528), (8, 21_848)),
    ],
)
def test_the_size_that_a_network_sees(frame, seen):
    assert WorkingSize(320 * 240, 8).reduced(frame) == seen


@settings(derandomize=True, max_examples=25, deadline=None)
@given(height=st.integers(1, 40), width=st.integers(1, 70), pixels=st.integers(1, 200))
def test_any_size_gives_block_means_and_the_reference_result(height, width, pixels):
    frame = np.random.default_rng(pixels).integers(0, 256, (3, height, width), np.uint8)
    working = WorkingSize(pixels, 4)
    graph, factor = scaled_curve(2 * LEVELS - 100, working), working.factor((height, width))
    values, plain = golden.evaluate(graph, frame), graph.expanded((height, width))
    assert values[graph.output].shape == frame.shape
    np.testing.assert_array_equal(values[graph.output], reference.evaluate(plain, frame)[plain.output])

    rows, columns = height // factor, width // factor
    blocks = frame[:, : rows * factor, : columns * factor].reshape(3, rows, factor, columns, factor)
    error = values[graph.output.small][:, :rows, :columns] - blocks.mean((2, 4))
    assert np.sqrt(np.mean(error**2)) < 1


@pytest.mark.parametrize("factor", [2, 3, 5, 18])
def test_what_the_network_leaves_alone_comes_out_unchanged(factor):
    np.testing.assert_array_equal(corrected(PHOTO, LEVELS, factor), PHOTO)


@pytest.mark.parametrize("factor", [2, 3, 5])
@pytest.mark.parametrize(("exposure", "airlight"), [(1, 240), (0.5, 90)])
def test_detail_gets_the_gain_of_the_network(factor, exposure, airlight):
    clear = np.rint(PHOTO * exposure).astype(np.uint8)
    hazy, curve = fogged(clear, 0.4, airlight)
    assert psnr(corrected(hazy, curve, factor), clear) > 43  # with a gain of 1, from 29 to 40


@pytest.mark.parametrize("factor", [2, 3, 5])
def test_a_black_bar_stays_black_and_leaves_no_halo(factor):
    hazy, curve = fogged(PHOTO, 0.5, 230)
    hazy[:30] = 0
    result = corrected(hazy, curve, factor)
    assert result[:30].mean((1, 2)).max() < 4
    assert abs((result[30:].astype(int) - PHOTO[30:]).mean((1, 2))).max() < 4


def test_a_network_that_changes_the_size_is_refused():
    restore = scaled_curve(LEVELS, WorkingSize(2000, 8)).output
    cropped = Border(**restore.small.like("crop"), before=(0, 0), after=(-1, 0))
    with pytest.raises(UnsupportedError, match="changes the picture's size"):
        Graph(replace(restore, result=cropped)).sizes((16, 16))


def test_a_stored_graph_runs_at_its_working_size_or_at_full_size():
    curve = 255 * (LEVELS / 255) ** 2
    graph = graph_file.from_arrays(graph_file.to_arrays(scaled_curve(curve, WorkingSize(2000, 8))))
    frame = PHOTO.transpose(2, 0, 1)
    np.testing.assert_array_equal(golden.run(graph, frame), corrected(PHOTO, curve, 3).transpose(2, 0, 1))
    np.testing.assert_array_equal(golden.run(at_full_size(graph), frame), np.rint(curve)[frame])
