"""Each engine at its best settings, behind one call: arrays in, arrays out.

`fixed` gives the inputs where their shapes never change, so that an engine may specialise on them.
Only Dunnock and OpenVINO have a `precision` besides fp32, and a folder for a `cache`.
Engines are imported only when they are opened, because each gets a process of its own.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from catalog import EXPORTS
from signals import Arrays

Run = Callable[[Arrays], Arrays]

# Without this, importing OpenVINO sends a usage report.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def open_dunnock(path: Path, fixed: Arrays | None, threads: int, precision: str = "fp32", cache: str = "") -> Run:
    import dunnock

    session = dunnock.Session(path, threads=threads, precision=precision, cache_dir=cache or None)
    return lambda inputs: list(session.run(inputs).values())


def open_onnxruntime(path: Path, fixed: Arrays | None, threads: int, precision: str = "fp32") -> Run:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Known sizes let it fold shape arithmetic.
    declared = ort.InferenceSession(path, options).get_inputs() if fixed else []
    for info, array in zip(declared, fixed or [], strict=False):
        for name, size in zip(info.shape, array.shape, strict=False):
            if isinstance(name, str):
                options.add_free_dimension_override_by_name(name, size)
    session = ort.InferenceSession(path, options)
    names = [info.name for info in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))


def open_openvino(path: Path, fixed: Arrays | None, threads: int, precision: str = "fp32", cache: str = "") -> Run:
    import openvino as ov

    core = ov.Core()
    model: Any = path
    if fixed:
        model = core.read_model(path)
        model.reshape({i: list(array.shape) for i, array in enumerate(fixed)})
    hint = "f32" if precision == "fp32" else precision
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": hint, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings | {"CACHE_DIR": cache}).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def open_litert(path: Path, fixed: Arrays | None, threads: int, precision: str = "fp32") -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    slots = [info["index"] for info in interpreter.get_input_details()]
    results = [info["index"] for info in interpreter.get_output_details()]
    interpreter.allocate_tensors()

    def run(inputs: Arrays) -> Arrays:
        for slot, array in zip(slots, inputs, strict=True):
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in results]

    return run


def convert_for_ncnn(path: Path, inputs: Arrays) -> Path:
    """Runs pnnx once, and returns the folder with its files."""
    folder = EXPORTS / "ncnn" / path.stem
    if not folder.exists():
        import onnx

        folder.mkdir(parents=True)
        onnx.save(onnx.load(path), folder / "model.onnx")
        kinds = {"float32": "f32", "int64": "i64", "int32": "i32"}
        shapes = ",".join(str(list(array.shape)).replace(" ", "") + kinds[array.dtype.name] for array in inputs)
        pnnx = shutil.which("pnnx", path=Path(sys.executable).parent) or "pnnx"
        subprocess.run(
            [pnnx, "model.onnx", f"inputshape={shapes}", "fp16=0"], cwd=folder, capture_output=True, check=False
        )
    return folder


def open_ncnn(path: Path, fixed: Arrays | None, threads: int, precision: str = "fp32") -> Run:
    import ncnn

    if fixed is None:
        raise RuntimeError("pnnx converts for fixed shapes")
    folder = convert_for_ncnn(path, fixed)
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in (
        "use_fp16_packed",
        "use_fp16_storage",
        "use_fp16_arithmetic",
        "use_bf16_storage",
        "use_vulkan_compute",
    ):
        setattr(net.opt, option, False)
    if net.load_param(str(folder / "model.ncnn.param")) != 0 or net.load_model(str(folder / "model.ncnn.bin")) != 0:
        raise RuntimeError("pnnx did not convert it")
    names = sorted(net.output_names(), key=lambda name: int(name.removeprefix("out")))

    def run(inputs: Arrays) -> Arrays:
        with net.create_extractor() as extractor:
            for i, array in enumerate(inputs):
                # ncnn has no batch axis and no 64-bit integers.
                sample = np.ascontiguousarray(array[0], np.int32 if array.dtype == np.int64 else None)
                extractor.input(f"in{i}", ncnn.Mat(sample).clone())
            return [np.array(extractor.extract(name)[1]) for name in names]

    return run


ENGINES: dict[str, Callable[..., Run]] = {
    "dunnock": open_dunnock,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "litert": open_litert,
    "ncnn": open_ncnn,
}

MODULES = {engine: engine for engine in ENGINES} | {"litert": "ai_edge_litert.interpreter"}

# The engines that can read each format. The first gives the outputs that the others must match.
PEERS = {".onnx": ["onnxruntime", "openvino", "ncnn"], ".tflite": ["litert", "openvino"]}


def relative_error(outputs: Arrays, expected: Arrays) -> float:
    """The largest relative L2 error of any output."""
    if [array.size for array in outputs] != [array.size for array in expected]:
        return float("inf")
    errors = []
    for output, reference in zip(outputs, expected, strict=True):
        wide = reference.astype(np.float64).ravel()
        errors.append(np.linalg.norm(output.ravel() - wide) / max(float(np.linalg.norm(wide)), 1e-30))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))
