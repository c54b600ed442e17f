"""The Python interface for any network."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from .. import model_store, pictures
from ..errors import UnhazeError
from ..graph import Graph
from ..pictures import Picture
from .backend import Options, Result, Statistics, open_backend

_Self = TypeVar("_Self", bound="Session")


class Session:
    """Runs a network on pictures, and gives its outputs as tensors. Every back end gives the same values.

    >>> with Session("detector.onnx", "rtl") as session:
    ...     outputs = session.run(Image.open("street.jpg"))

    Sessions and dehazers share a board, and take turns frame by frame.

    Args:
        model: A shipped model's name, a graph, or the path of a QONNX file, graph, checkpoint or program.
        backend: `cpu` for the golden model, `rtl` for Verilator, `pynq` for a board.
        board: A board's name, or the path of its description.
        design: `core`, or `finn` for FINN's pipeline beside the core.
        full_size: Run the network on every pixel, as the papers do, even if it has a working size.
        progress: Called with the fraction of the frame that is done, while simulating.
        waveform: Where a simulation dumps its signals.
        waveform_cycles: The first and last cycle to dump. A long frame needs them.

    Attributes:
        statistics: What the back end counted in the latest frame, such as `cycles`.

    Raises:
        UnhazeError: For any bad model, image or setting, with one line that names the cause.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Graph = "realtime",
        backend: str = "cpu",
        *,
        board: str | os.PathLike[str] = "pynq-z2",
        design: str = "core",
        full_size: bool = False,
        progress: Callable[[float], None] | None = None,
        waveform: str | os.PathLike[str] | None = None,
        waveform_cycles: tuple[int, int] | None = None,
    ) -> None:
        graph, program = (model, None) if isinstance(model, Graph) else model_store.read(model)
        if full_size:
            graph = model_store.Model(graph, program).at_full_size()
        self.graph = self._graph_to_run(graph)
        if waveform_cycles and not (waveform and 0 <= waveform_cycles[0] <= waveform_cycles[1] < 1 << 63):
            raise UnhazeError("cycles to dump need a waveform, and a first that is not after the last")
        dump = Path(waveform) if waveform else None
        options = Options(os.fspath(board), design.lower(), progress, dump, program, waveform_cycles)
        self.backend = open_backend(backend.lower(), self.graph, options)
        self.statistics: Statistics = {}

    def run(self, image: np.ndarray | Image.Image | Picture, strength: float = 1.0) -> dict[str, np.ndarray]:
        """A float32 array for each output's name, in the ONNX file's order, shapes and units.

        Args:
            image: A Pillow image, which is turned upright by its EXIF orientation, or an array of
                height × width, with up to four channels last: uint8, uint16, or floats in 0..1.
                A network of neither one input channel nor three takes a uint8 array of just those.
            strength: From 0, which changes nothing, to 1. Only grid models such as `realtime` take it.
        """
        return self._outputs(self.backend.run(self._frame(image), strength))

    def run_all(
        self, images: Iterable[np.ndarray | Image.Image | Picture], strength: float = 1.0
    ) -> Iterator[dict[str, np.ndarray]]:
        """As `run`, lazily, for a video's frames. A board computes one while you work on the one before."""
        return map(self._outputs, self.backend.stream(map(self._frame, images), strength))

    def close(self) -> None:
        """Lets go of the simulator or the board."""
        self.backend.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _graph_to_run(self, graph: Graph) -> Graph:
        graph = graph.unrounded or graph
        if graph.outputs[0].rounded:
            raise UnhazeError(
                "the core can give this network's result only as a picture; "
                "for a tensor, end the network with a quantiser"
            )
        return graph

    def _frame(self, image: object) -> np.ndarray:
        """What the network is given, as height × width × channels."""
        wanted = self.graph.input
        if wanted.channels not in (1, 3) or wanted.dtype is not np.uint8:
            array = image if isinstance(image, np.ndarray) else to_picture(image).to_array()
            if array.shape[2:] != (wanted.channels,) or array.dtype != wanted.dtype:
                raise UnhazeError(
                    f"the network takes {wanted.channels} channels of {wanted.dtype.__name__}, "
                    f"and was given {array.dtype} of shape {array.shape}; give height × width × channels"
                )
            return array
        picture = to_picture(image)
        rgb = picture.rgb
        if picture.alpha is not None and not picture.alpha.all():
            rgb = rgb * (picture.alpha > 0)[..., None]  # what nobody sees must not sway the result
        if wanted.channels == 1 and (rgb != rgb[..., :1]).any():
            raise UnhazeError("the network takes one channel, and the picture has colour; make it grey first")
        return rgb[..., : wanted.channels]

    def _outputs(self, result: Result) -> dict[str, np.ndarray]:
        self.statistics = result.statistics
        ends = zip(self.graph.ends, result.tensors, strict=True)
        integers = {node: tensor.transpose(2, 0, 1) for node, tensor in ends}
        return {output.name: output.real(integers) for output in self.graph.outputs}


def to_picture(image: object) -> Picture:
    if isinstance(image, Picture):
        return image
    if isinstance(image, Image.Image):
        return pictures.from_image(image)
    if isinstance(image, np.ndarray):
        return pictures.from_array(image)
    raise TypeError(f"give a NumPy array or a Pillow image, not {type(image).__name__}")
