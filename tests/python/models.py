"""Small ONNX and TFLite models for tests, and their comparison with ONNX Runtime and LiteRT."""

import hashlib
import os
import tempfile
from pathlib import Path

import dunnock
import flatbuffers
import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)
SETTINGS = [{}, {"backends": ["ref"], "optimize": False}]


def rand(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5)


def keep_as_seed(content, kind=None):
    """`make fuzz` starts from the small files that the tests make."""
    if "DUNNOCK_SEEDS_FOLDER" in os.environ and isinstance(content, bytes) and len(content) <= 8192:
        folder = Path(os.environ["DUNNOCK_SEEDS_FOLDER"], kind or ("tflite" if content[4:8] == b"TFL3" else "onnx"))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)
    return content


def check_against(model, inputs, expected):
    keep_as_seed(model)
    with tempfile.TemporaryDirectory() as cache:  # The last session takes its graph from there.
        for settings in [*(each | {"cache_dir": cache} for each in SETTINGS), {"cache_dir": cache}]:
            assert_same(list(dunnock.Session(model, **settings).run(inputs).values()), expected)


def value_info(name, array, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape or array.shape)


def onnx_graph(nodes, inputs, outputs, constants=None):
    """`inputs` are arrays by name, or value infos. The outputs are declared with no type."""
    declared = [value_info(*item) for item in inputs.items()] if isinstance(inputs, dict) else inputs
    stored = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) if isinstance(name, str) else name for name in outputs]
    return helper.make_graph(nodes, "graph", declared, results, stored)


def onnx_model(nodes, inputs, outputs, constants=None, opset=21, **fields):
    opsets = [helper.make_opsetid(*pair) for pair in [("", opset), ("com.microsoft", 1), ("local", 1)]]
    return helper.make_model(
        onnx_graph(nodes, inputs, outputs, constants), opset_imports=opsets, ir_version=10, **fields
    )


def check_onnx(model, inputs):
    content = model.SerializeToString()
    check_against(content, inputs, onnxruntime.InferenceSession(content).run(None, inputs))


def single_node(op, x, *constants, opset=21, outputs=1, more=None, **attributes):
    """A model of one node, whose first input is "x". The others are constants, or are left out if None.

    `more` holds attributes whose names are taken here.
    """
    attributes |= more or {}
    stored = {f"c{i}": np.asarray(value) for i, value in enumerate(constants) if value is not None}
    names = ["x", *(f"c{i}" if f"c{i}" in stored else "" for i in range(len(constants)))]
    results = [f"y{i}" for i in range(outputs)]
    return onnx_model(
        [helper.make_node(op, names, results, "the_node", **attributes)], {"x": x}, results, stored, opset
    )


def check_node(op, x, *constants, **keywords):
    check_onnx(single_node(op, x, *constants, **keywords), {"x": x})


class TfliteBuilder:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []
        self.model.subgraphs = []
        self.start_graph()

    def start_graph(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape=(), dtype=np.float32, **fields):
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}"
        tensor.shape = list(shape)
        tensor.type = getattr(schema.TensorType, dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper())
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, array):
        self.graph.inputs.append(self.tensor(array.shape, array.dtype))
        return self.graph.inputs[-1]

    def constant(self, array):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return self.tensor(array.shape, array.dtype, buffer=len(self.model.buffers) - 1)

    def operator(self, name, inputs, outputs, options=None, custom=None, **fields):
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = name
        code.version = 2 if name == "BROADCAST_TO" else 1
        op = schema.OperatorT()
        op.opcodeIndex, op.inputs, op.outputs, op.customOptions = len(self.model.operatorCodes), inputs, outputs, custom
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            op.builtinOptions = getattr(schema, options + "OptionsT")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return outputs

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return keep_as_seed(bytes(builder.Output()))


def litert_runner(content, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def run(inputs):
        for info, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(info["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(info["index"]) for info in interpreter.get_output_details()]

    return run


def check_builtin(name, *operands, at=0, results=None, **fields):
    """Operand number `at` is the input, and the others are constants. `results` lists the types of the outputs."""
    builder = TfliteBuilder()
    inputs = [
        -1 if array is None else (builder.input if i == at else builder.constant)(array)
        for i, array in enumerate(operands)
    ]
    outputs = [builder.tensor(dtype=dtype) for dtype in results or [operands[at].dtype]]
    builder.graph.outputs = builder.operator(name, inputs, outputs, **fields)
    check_against(builder.content(), [operands[at]], litert_runner(builder.content())([operands[at]]))
