"""A stand-in for ONNX Runtime's InferenceSession."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike, NDArray

from dunnock._native import Error, Session, TensorInfo

_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(info: TensorInfo) -> NodeArg:
    sizes = zip(info.shape or (), info.dimension_names, strict=False)
    shape = [name or None if size is None else size for size, name in sizes]
    return NodeArg(info.name, f"tensor({_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", shape)


class InferenceSession:
    """Runs on the CPU, whatever the providers. Of `sess_options` it reads intra_op_num_threads.

    Other keywords go to Session.
    """

    def __init__(
        self,
        path_or_bytes: str | PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        **options: Any,
    ) -> None:
        options.setdefault("threads", getattr(sess_options, "intra_op_num_threads", 0))
        self.session = Session(path_or_bytes, **options)
        self._output_names = [info.name for info in self.session.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.session.outputs]

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: object = None
    ) -> list[NDArray[Any]]:
        """The named outputs in that order, or with None, all."""
        results = self.session.run(input_feed)
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as error:
            raise Error(f"there is no output named {error}; the outputs are {self._output_names}") from None
