"""Rewrites MediaPipe's custom transposed convolution as the built-in one, which stock LiteRT can run."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def with_builtin_transpose_conv(content: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content)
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
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
