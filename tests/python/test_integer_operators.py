"""Quantised operators of both formats against their peers, bad scales, and 16-bit precision."""

import itertools

import dunnock
import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import OpResolverType
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from engines import relative_error
from models import SETTINGS, TfliteBuilder, keep_as_seed, litert_runner, onnx_model, rand, schema, single_node

SIGN_PAIRS = list(itertools.product([np.uint8, np.int8], repeat=2))
f32 = np.float32


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def middle(dtype, offset=0):
    return dtype(offset + (128 if dtype == np.uint8 else 0))


def check_steps(content, inputs, expected, steps=1):
    for settings in SETTINGS:
        results = dunnock.Session(keep_as_seed(content), **settings).run(inputs).values()
        for result, wanted in zip(results, expected, strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            if result.dtype.kind == "f":
                assert relative_error([result], [wanted]) < 1e-5
            else:
                assert np.abs(result.astype(np.int64) - wanted).max() <= steps


def check_standard(op, x, *constants, steps=1, **attributes):
    model = single_node(op, x, *constants, **attributes)
    check_steps(model.SerializeToString(), [x], ReferenceEvaluator(model).run(None, {"x": x}), steps)


def check_fusion(op, x, *constants, **attributes):
    content = single_node(op, x, *constants, domain="com.microsoft", **attributes).SerializeToString()
    check_steps(content, [x], onnxruntime.InferenceSession(content).run(None, {"x": x}))


def narrow(dtype, *shape):
    """Seven bits, since ONNX Runtime's sums saturate on some processors."""
    return codes(dtype, *shape) // 2


@pytest.mark.parametrize(("data", "weights"), SIGN_PAIRS)
def test_integer_sums_are_exact(data, weights):
    zeros = middle(data, 3), middle(weights, -5)
    check_standard("MatMulInteger", codes(data, 2, 7, 70), codes(weights, 70, 19), *zeros, steps=0)
    image, filters = codes(data, 1, 6, 7, 8), codes(weights, 10, 3, 3, 3)
    check_standard("ConvInteger", image, filters, *zeros, group=2, pads=[1, 0, 1, 2], steps=0)


@pytest.mark.parametrize(("data", "weights"), SIGN_PAIRS)
def test_qlinear_layers(data, weights):
    x, y = (f32(0.02), middle(data, 3)), (f32(0.3), middle(data, -9))
    check_standard("QLinearMatMul", codes(data, 7, 70), *x, codes(weights, 70, 19), f32(0.01), middle(weights, 2), *y)
    by_filter = np.abs(rand(10)) / 50 + f32(0.001), np.full(10, middle(weights))
    bias = codes(np.int16, 10).astype(np.int32)
    check_standard(
        "QLinearConv", codes(data, 1, 6, 7, 8), *x, codes(weights, 10, 6, 3, 3), *by_filter, *y, bias, pads=[1] * 4
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_fusions(dtype):
    image = codes(dtype, 2, 5, 6, 7)
    x, y = (f32(0.02), middle(dtype, 3)), (f32(0.03), middle(dtype, -9))
    other = codes(dtype, 5, 1, 7), f32(0.015), middle(dtype, 1)
    check_fusion("QLinearAdd", image, *x, *other, *y)
    check_fusion("QLinearMul", image, *x, *other, *y)
    check_fusion("QLinearSigmoid", image, *x, f32(1 / 256), middle(dtype, -128))
    check_fusion("QLinearLeakyRelu", image, *x, *y, alpha=0.2)
    check_fusion("QLinearSoftmax", image, *x, f32(1 / 256), middle(dtype, -128), axis=-1, more={"opset": 13})
    check_fusion("QLinearGlobalAveragePool", image, *x, *y, channels_last=0)
    check_fusion("QLinearAveragePool", image, *x, *y, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
    check_fusion("QLinearConcat", np.array(y[0]), y[1], image, *x, image, *y, axis=1)
    weights = narrow(np.int8, 9, 30), np.abs(rand(9)) / 50 + f32(0.001), np.zeros(9, np.int8)
    bias = codes(np.int8, 9).astype(np.int32)
    check_fusion("QGemm", codes(dtype, 4, 30), *x, *weights, bias, *y, transB=1)
    check_fusion("QGemm", codes(dtype, 4, 30), *x, *weights, bias, transB=1)


@pytest.mark.parametrize("weights", [np.uint8, np.int8])
def test_dynamic_quantisation(weights):
    check_standard("DynamicQuantizeLinear", rand(3, 50) + 0.3, outputs=3, steps=0)
    stored = narrow(weights, 50, 21), np.abs(rand(21)) + f32(0.1), np.full(21, 3, weights)
    check_fusion("DynamicQuantizeMatMul", rand(2, 3, 50), *stored, rand(21))
    check_fusion("MatMulIntegerToFloat", codes(np.uint8, 3, 50), stored[0], f32(0.1), stored[1], np.uint8(9), stored[2])


@pytest.mark.parametrize(("bits", "block"), [(4, 16), (4, 128), (8, 32)])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("rows", [1, 9])
def test_weights_in_blocks(bits, block, has_zeros, rows):
    depth, columns = 3 * block - 6, 21
    zeros = codes(np.uint8, columns, (3 * bits + 7) // 8) if has_zeros else None
    stored = codes(np.uint8, columns, 3, block * bits // 8), rand(columns, 3), zeros
    check_fusion("MatMulNBits", rand(rows, depth), *stored, K=depth, N=columns, bits=bits, block_size=block)


@pytest.mark.parametrize(("bits", "block", "has_zeros"), [(4, 32, False), (4, 64, True), (8, 128, False)])
@pytest.mark.parametrize("size", [1e-9, 1, 1e7])
@pytest.mark.parametrize("rows", [1, 9])
def test_weights_in_blocks_with_an_input_that_may_be_rounded(bits, block, has_zeros, size, rows):
    x, columns = rand(rows, 3 * block), 37
    zeros = codes(np.uint8, columns, 2) if has_zeros else None
    stored = codes(np.uint8, columns, 3, block * bits // 8), rand(columns, 3) * f32(size), zeros

    def model(level):
        options = {"K": 3 * block, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
        return single_node("MatMulNBits", x, *stored, domain="com.microsoft", **options).SerializeToString()

    (exact,) = onnxruntime.InferenceSession(model(0)).run(None, {"x": x})
    session = dunnock.Session(model(4), strict=True)
    assert [each.kernel.lower() for each in session.profile([x])] == [f"dense_q{bits}_{int(has_zeros)}"]
    error = (session.run([x])["y0"] - exact).astype(np.float64)
    assert np.linalg.norm(error) < 0.006 * np.linalg.norm(exact.astype(np.float64))


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
def test_four_bit_tensors(kind):
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["w"], axis=0, block_size=16),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    x = rand(3, 33)
    model = onnx_model(nodes, {"x": x}, ["y"], {"scale": rand(3, 5)})
    for name, shape in [("q", (33, 5)), ("zero", (3, 5))]:
        values = codes(np.int8 if kind == TensorProto.INT4 else np.uint8, *shape) >> 4
        model.graph.initializer.append(helper.make_tensor(name, kind, shape, values.ravel()))
    check_steps(model.SerializeToString(), [x], ReferenceEvaluator(model).run(None, {"x": x}))


BAD_SCALES = [0.0, -0.5, np.inf, np.nan]


@pytest.mark.parametrize("scale", BAD_SCALES)
def test_onnx_scales_follow_the_formulas(scale):
    """y = (q - zero) * scale, and q = saturate(round(x / scale) + zero), where NaN gives the zero point."""
    stored, x = np.int8([-128, -3, 3, 4, 127]), f32([-2, 0, 0.25, 300, np.nan])
    with np.errstate(all="ignore"):
        reals = (stored.astype(f32) - 3) * f32(scale)
        rounded = np.clip(np.nan_to_num(np.round(x / f32(scale)), posinf=999, neginf=-999) + 3, -128, 127)
    for (op, given, wanted), settings in itertools.product(
        [("DequantizeLinear", stored, reals), ("QuantizeLinear", x, rounded)], SETTINGS
    ):
        content = keep_as_seed(single_node(op, given, f32(scale), np.int8(3)).SerializeToString())
        np.testing.assert_array_equal(dunnock.Session(content, **settings).run([given])["y0"], wanted)


@pytest.mark.parametrize("scale", [0.0, -0.01])
def test_onnx_layers_with_odd_scales(scale):
    x, y = (f32(0.02), np.uint8(120)), (f32(0.3), np.uint8(100))
    by_filter = f32([0.01, scale, 0.02]), np.zeros(3, np.int8)
    check_standard("QLinearConv", codes(np.uint8, 1, 4, 5, 5), *x, codes(np.int8, 3, 4, 3, 3), *by_filter, *y)
    weights = codes(np.int8, 9, 4), f32(0.01), np.int8(0)
    check_standard("QLinearMatMul", codes(np.uint8, 2, 9), f32(scale), x[1], *weights, *y)


def scaled(builder, tensor, scale, zero_point=0):
    scales = np.atleast_1d(f32(scale))
    builder.graph.tensors[tensor].quantization = schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.full(len(scales), zero_point)
    )
    return tensor


def tflite_layer(name, x, weights, bias, scales, four_bits=False, **options):
    builder = TfliteBuilder()
    inputs = [scaled(builder, builder.input(x), scales[0]), scaled(builder, builder.constant(weights), scales[1])]
    if four_bits:
        pairs = weights.reshape(-1, 2).view(np.uint8)
        builder.model.buffers[-1].data = pairs[:, 0] & 15 | pairs[:, 1] << 4
        builder.graph.tensors[-1].type = schema.TensorType.INT4
    inputs.append(scaled(builder, builder.constant(bias), scales[0] * scales[1]))
    builder.graph.outputs = builder.operator(
        name, inputs, [scaled(builder, builder.tensor((), x.dtype), scales[2])], **options
    )
    return builder.content()


def check_tflite(content, x, steps=1):
    check_steps(content, [x], litert_runner(content, OpResolverType.BUILTIN_REF)([x]), steps)


@pytest.mark.parametrize(("dtype", "bias"), [(np.int8, np.int32), (np.int16, np.int32), (np.int16, np.int64)])
@pytest.mark.parametrize("four_bits", [False, True])
def test_tflite_layers(dtype, bias, four_bits):
    step = 4 / np.iinfo(dtype).max
    x, biases = codes(dtype, 1, 6, 7, 8), codes(dtype, 10).astype(bias)
    shift, scales = (4, (step, 0.016, 3 * step)) if four_bits else (0, (step, 0.001, 3 * step))
    # For int64 sums, LiteRT keeps 16 bits of the multiplier, which is worth up to a step.
    steps = 2 if bias == np.int64 else 1
    window = {"options": "Conv2D", "strideH": 1, "strideW": 2}
    filters = codes(np.int8, 10, 3, 3, 8) >> shift
    check_tflite(tflite_layer("CONV_2D", x, filters, biases, scales, four_bits, **window), x, steps)
    dense = {"options": "FullyConnected", "quantizedBiasType": getattr(schema.TensorType, bias.__name__.upper())}
    matrix = codes(np.int8, 10, 56) >> shift
    check_tflite(tflite_layer("FULLY_CONNECTED", x, matrix, biases, scales, four_bits, **dense), x, steps)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "RELU", "LEAKY_RELU", "QUANTIZE"])
def test_tflite_int16_arithmetic(name):
    builder, x = TfliteBuilder(), codes(np.int16, 3, 40)
    inputs = [scaled(builder, builder.input(x), 1e-4)]
    if len(name) == 3:
        inputs.append(scaled(builder, builder.constant(codes(np.int16, 40)), 7e-5))
    options = {"options": "LeakyRelu", "alpha": 0.2} if name == "LEAKY_RELU" else {}
    builder.graph.outputs = builder.operator(
        name, inputs, [scaled(builder, builder.tensor((), np.int16), 2e-4)], **options
    )
    check_tflite(builder.content(), x)


@pytest.mark.parametrize("scale", BAD_SCALES)
@pytest.mark.parametrize("place", [0, 2])
def test_tflite_activations_need_a_positive_scale(scale, place):
    scales = [scale if i == place else 0.1 for i in range(3)]
    x = codes(np.int8, 1, 8)
    content = tflite_layer("FULLY_CONNECTED", x, codes(np.int8, 4, 8), np.zeros(4, np.int32), scales)
    with pytest.raises(dunnock.Error, match=r"tensor 't\d'.* scale"):
        dunnock.Session(content).run([x])


@pytest.mark.parametrize(("precision", "bound"), [("bf16", 1e-2), ("fp16", 2e-3)])
def test_sixteen_bit_precision_is_close_and_only_on_request(precision, bound):
    x = rand(1, 32, 9, 9)
    content = single_node("Conv", x, rand(48, 32, 1, 1), rand(48)).SerializeToString()
    exact = onnxruntime.InferenceSession(content).run(None, {"x": x})
    assert relative_error(list(dunnock.Session(content).run([x]).values()), exact) < 1e-6
    assert 1e-5 < relative_error(list(dunnock.Session(content, precision=precision).run([x]).values()), exact) < bound
