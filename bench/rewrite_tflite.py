"""Rewrites what stock LiteRT refuses in published files as its plain equivalent."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def packed(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def for_stock_readers(content: bytes) -> bytes | None:
    """None if the file needs no change."""
    model = schema.ModelT.InitFromPackedBuf(content)
    misplaced = [
        tensor.quantization
        for tensor in model.subgraphs[0].tensors
        if tensor.quantization and tensor.quantization.quantizedDimension > 0 and len(tensor.shape) == 1
    ]
    for quantization in misplaced:
        quantization.quantizedDimension = 0
    if not misplaced and b"Convolution2DTransposeBias" not in content:
        return None
    use_builtin_transpose_conv(model)
    return packed(model)


def use_builtin_transpose_conv(model: schema.ModelT) -> None:
    graph = model.subgraphs[0]
    for op in graph.operators:
        code = model.operatorCodes[op.opcodeIndex]
        if code.customCode != b"Convolution2DTransposeBias":
            continue
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.TRANSPOSE_CONV
        code.version = 3
        padding, stride_w, stride_h = np.frombuffer(bytes(op.customOptions), np.int32)[:3]
        op.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
        op.builtinOptions = schema.TransposeConvOptionsT(padding - 1, stride_w, stride_h)
        op.customOptions = None
        model.buffers.append(schema.BufferT(np.int32(graph.tensors[op.outputs[0]].shape).view(np.uint8)))
        graph.tensors.append(schema.TensorT([4], schema.TensorType.INT32, len(model.buffers) - 1, "output_shape"))
        image, weights, bias = op.inputs
        op.inputs = [len(graph.tensors) - 1, weights, image, bias]
