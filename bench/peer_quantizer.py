"""ONNX Runtime's static quantiser, with the steps and settings that its documentation recommends."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime.quantization import CalibrationMethod, QuantType, quant_pre_process, quantize_static

PER_CHANNEL_OPSET = 13


def quantize_with_onnxruntime(
    source: Path, target: Path, samples: Iterable[dict[str, Any]], method: str = "MinMax"
) -> None:
    remaining = iter(samples)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        model = onnx.load(source)
        if next(opset.version for opset in model.opset_import if not opset.domain) < PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
        onnx.save(model, prepared)  # The next step cannot find external data.
        quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        reader = SimpleNamespace(get_next=lambda: next(remaining, None))
        quantize_static(
            prepared,
            target,
            reader,
            per_channel=True,
            activation_type=QuantType.QUInt8,
            calibrate_method=CalibrationMethod[method],
        )
