"""Dunnock as an onnx.backend.base.Backend, for ONNX's own test runner. The module itself is one too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from dunnock._native import Session, Unsupported


class Prepared(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        named = self.session.run(inputs if isinstance(inputs, Mapping | Sequence) else [inputs])
        names = [output.name for output in self.session.outputs]
        return base.namedtupledict("Outputs", names)(*(named[name] for name in names))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        """`options` are those of Session."""
        if not cls.supports_device(device):
            raise Unsupported(f"the device {device} is not supported")
        # The test runner passes its tolerances here too.
        options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
        return Prepared(Session(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **options).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
