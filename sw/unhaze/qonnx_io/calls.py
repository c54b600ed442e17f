"""One ONNX node with the values of its inputs, as the importer's handlers see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..errors import UnsupportedError
from ..golden.onnx_nodes import Builder
from .onnx_file import STANDARD_DOMAINS


@dataclass(frozen=True)
class Call:
    node: NodeProto
    inputs: Sequence[Any]  # each an array if constant, None if left out, or else something with a shape
    opset: int

    @property
    def name(self) -> str:
        return self.node.name or self.node.output[0]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {each.name: helper.get_attribute_value(each) for each in self.node.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    def refusal(self, problem: str, remedy: str) -> UnsupportedError:
        return UnsupportedError(self.name, problem, remedy)

    def constant(self, index: int, default: Any = None) -> Any:
        value = self.inputs[index] if index < len(self.inputs) else None
        if not isinstance(value, np.ndarray | None):
            raise self.refusal(f"its input {index} depends on the frame", "make it a parameter or a constant")
        return default if value is None else value

    @property
    def uniform(self) -> bool:
        """Whether its other inputs are single numbers, so that it does the same wherever a value lies."""
        constants = [each for each in self.inputs if isinstance(each, np.ndarray | None)]
        return len(constants) == len(self.inputs) - 1 and all(
            each is None or each.size == 1 for each in constants
        )

    def before_move(self, origin: Any) -> Call:
        """A `uniform` call on what its first input was moved from, which gives the same values."""
        return replace(
            self, inputs=[origin, *(None if each is None else each.reshape(()) for each in self.inputs[1:])]
        )

    def per_channel(self, value: np.ndarray, tensor: Any) -> np.ndarray:
        """A constant that is broadcast against the tensor, as one number for each channel."""
        try:
            vector = np.broadcast_to(value, (1, tensor.shape[1], 1, 1)[: len(tensor.shape)])
        except ValueError:
            problem = "its constant varies from pixel to pixel, which ties the network to one frame size"
            raise self.refusal(problem, "use one number, or one for each channel") from None
        if not np.isfinite(vector).all():
            raise self.refusal("its constant is not finite", "check that training did not diverge")
        return vector.ravel().astype(np.float64)

    def folded(self) -> list[Any] | None:
        """Its results, if it makes nothing new of the frame: it passes it on, or reads only its shape."""
        op_type = self.node.op_type
        constant = all(isinstance(each, np.ndarray | None) for each in self.inputs)
        to_float = op_type == "Cast" and self.attributes["to"] == TensorProto.FLOAT
        if op_type in ("Identity", "Dropout") or (to_float and not constant):
            return [self.inputs[0]]
        if op_type == "Shape":
            sides = slice(self.attributes.get("start", 0), self.attributes.get("end"))
            return [np.array(self.inputs[0].shape[sides], np.int64)]
        return self.evaluate(self.inputs) if constant and self.node.domain in STANDARD_DOMAINS else None

    def evaluate(self, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        """Runs the node on ONNX Runtime, as qonnx's executor does."""
        feed = {
            f"input {index}": np.asarray(array) for index, array in enumerate(arrays) if array is not None
        }
        names = ["" if array is None else f"input {index}" for index, array in enumerate(arrays)]
        outputs = [f"output {index}" for index in range(len(self.node.output))]
        node = helper.make_node(self.node.op_type, names, outputs)
        node.attribute.extend(self.node.attribute)
        op = Builder()
        op.nodes.append(node.SerializeToString())
        try:
            return op.session(feed, *outputs, opset=self.opset).run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            reason = str(error).splitlines()[0]
            raise self.refusal(
                f"ONNX Runtime cannot run it ({reason})", "export the network again"
            ) from error
