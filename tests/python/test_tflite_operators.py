"""Each built-in operator against LiteRT."""

import numpy as np
import pytest

from models import check_builtin, rand

IMAGE = rand(2, 9, 12, 4)
POSITIVE = np.abs(IMAGE) + 0.1
SAME, VALID = 0, 1
RELU6 = 3


def i32(*values):
    return np.array(values, np.int32)


UNARY = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND
SIGN SIN SQUARE TANH ZEROS_LIKE"""


@pytest.mark.parametrize("name", UNARY.split())
def test_unary(name):
    check_builtin(name, IMAGE * 8)


@pytest.mark.parametrize("name", ["LOG", "SQRT", "RSQRT"])
def test_unary_on_positive_numbers(name):
    check_builtin(name, POSITIVE)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
@pytest.mark.parametrize("activation", [0, 1, 2, RELU6])
def test_arithmetic_with_fused_activations(name, activation):
    check_builtin(name, IMAGE * 8, rand(9, 1, 4), options=name.title(), fusedActivationFunction=activation)


@pytest.mark.parametrize("name", ["FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
def test_binary_on_floats_and_integers(name):
    check_builtin(name, IMAGE, rand(4))
    check_builtin(name, i32(-7, 7, 5, -6), i32(2, -2, 5, -4))


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_comparisons(name):
    check_builtin(name, i32(1, 2, 3), i32(2), results=[bool])


def test_other_elementwise():
    check_builtin("POW", POSITIVE, rand(4))
    check_builtin("ATAN2", IMAGE, POSITIVE)
    check_builtin("ADD_N", IMAGE, POSITIVE, POSITIVE)
    check_builtin("PRELU", IMAGE, rand(1, 1, 4))
    check_builtin("LEAKY_RELU", IMAGE, options="LeakyRelu", alpha=0.3)
    check_builtin("GELU", IMAGE, options="Gelu", approximate=True)
    check_builtin("SELECT", np.array([True, False]), IMAGE, POSITIVE, at=1)
    check_builtin("SELECT_V2", rand(4) > 0, IMAGE, POSITIVE, at=1)
    check_builtin("CAST", IMAGE * 9, results=[np.int32])
    check_builtin("DEQUANTIZE", IMAGE.astype(np.float16), results=[np.float32])


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (10, 1)])
def test_windows(padding, stride, dilation):
    window = {"padding": padding, "strideH": stride, "strideW": 2, "fusedActivationFunction": RELU6}
    dilated = {**window, "dilationHFactor": dilation}
    check_builtin("CONV_2D", IMAGE, rand(6, 3, 2, 2), rand(6), options="Conv2D", **dilated)
    check_builtin(
        "DEPTHWISE_CONV_2D", IMAGE, rand(1, 3, 2, 8), rand(8), options="DepthwiseConv2D", depthMultiplier=2, **dilated
    )
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
        check_builtin(name, IMAGE, options="Pool2D", filterHeight=3, filterWidth=4, **window)


@pytest.mark.parametrize(
    ("padding", "size"), [(SAME, (18, 24)), (SAME, (17, 23)), (VALID, (19, 26)), (VALID, (20, 27))]
)
def test_transposed_convolution(padding, size):
    options = {"options": "TransposeConv", "padding": padding, "strideH": 2, "strideW": 2}
    check_builtin("TRANSPOSE_CONV", i32(2, *size, 5), rand(5, 3, 4, 4), IMAGE, rand(5), at=2, **options)


@pytest.mark.parametrize(("corners", "centres"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("size", [(18, 24), (4, 31), (1, 7)])
def test_resize(corners, centres, size):
    for name, options in [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]:
        check_builtin(name, IMAGE, i32(*size), options=options, alignCorners=corners, halfPixelCenters=centres)


def test_products_and_norms():
    check_builtin("FULLY_CONNECTED", IMAGE, rand(5, 48), None)
    check_builtin("FULLY_CONNECTED", IMAGE, rand(5, 4), rand(5), options="FullyConnected", keepNumDims=True)
    check_builtin("BATCH_MATMUL", IMAGE, rand(9, 5, 12), options="BatchMatMul", adjX=True, adjY=True)
    check_builtin("SOFTMAX", IMAGE, options="Softmax", beta=2.0)
    check_builtin("L2_NORMALIZATION", IMAGE)
    check_builtin(
        "LOCAL_RESPONSE_NORMALIZATION", IMAGE, options="LocalResponseNormalization", radius=1, bias=1, alpha=2, beta=0.6
    )


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
@pytest.mark.parametrize("keep", [False, True])
def test_reductions(name, keep):
    check_builtin(name, IMAGE, i32(1, -1, 3), options="Reducer", keepDims=keep)


def test_other_reductions():
    check_builtin("ARG_MAX", IMAGE, i32(-1), results=[np.int32], options="ArgMax", outputType=2)
    check_builtin("ARG_MIN", IMAGE, i32(1), results=[np.int64], options="ArgMin", outputType=4)
    check_builtin("REDUCE_ANY", IMAGE > 0.9, i32(1), options="Reducer")
    check_builtin("REDUCE_ALL", IMAGE < 0.9, i32(1), options="Reducer")


@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"beginMask": 2, "endMask": 5},
        {"shrinkAxisMask": 2},
        {"ellipsisMask": 1},
        {"newAxisMask": 2, "ellipsisMask": 1},
    ],
)
def test_strided_slice(masks):
    check_builtin("STRIDED_SLICE", IMAGE, i32(0, -5, 3), i32(2, 100, 0), i32(1, 1, -2), options="StridedSlice", **masks)


def test_movement():
    pads = i32([0, 0], [1, 2], [3, 0], [0, 1])
    three = [np.float32] * 3
    check_builtin("RESHAPE", IMAGE, i32(-1, 6))
    check_builtin("RESHAPE", IMAGE, options="Reshape", newShape=[6, -1])
    check_builtin("TRANSPOSE", IMAGE, i32(2, 0, 3, 1))
    check_builtin("CONCATENATION", IMAGE, POSITIVE, options="Concatenation", axis=-2)
    check_builtin("PACK", IMAGE, POSITIVE, options="Pack", axis=1, valuesCount=2)
    check_builtin("UNPACK", rand(2, 3, 4), results=three, options="Unpack", axis=1, num=3)
    check_builtin("SPLIT", i32(1), IMAGE, at=1, results=three, options="Split", numSplits=3)
    check_builtin("SPLIT_V", IMAGE, i32(2, -1, 3), i32(2), results=three, options="SplitV", numSplits=3)
    check_builtin("SLICE", IMAGE, i32(0, 2, 3, 1), i32(-1, 4, -1, 2))
    check_builtin("PAD", IMAGE, pads)
    check_builtin("PADV2", IMAGE, pads, np.float32([7]))
    check_builtin("MIRROR_PAD", IMAGE, pads, options="MirrorPad", mode=0)
    check_builtin("MIRROR_PAD", IMAGE, pads, options="MirrorPad", mode=1)
    check_builtin("GATHER", IMAGE, i32([0, 5], [2, 2]), options="Gather", axis=2)
    check_builtin("EMBEDDING_LOOKUP", i32(3, 0), rand(5, 4), results=[np.float32])
    check_builtin("SQUEEZE", rand(1, 3, 1), options="Squeeze", squeezeDims=[-1])
    check_builtin("EXPAND_DIMS", IMAGE, i32(-1))
    check_builtin("TILE", IMAGE, i32(1, 2, 1, 3))
    check_builtin("BROADCAST_TO", rand(3, 1), i32(2, 3, 4))
    check_builtin("REVERSE_V2", IMAGE, i32(1))
    check_builtin("FILL", i32(2, 3), np.array(1.5, np.float32), at=1)
    check_builtin("SHAPE", IMAGE, results=[np.int32], options="Shape", outType=2)
    check_builtin("DEPTH_TO_SPACE", rand(2, 3, 5, 12), options="DepthToSpace", blockSize=2)
    check_builtin("SPACE_TO_DEPTH", IMAGE, options="SpaceToDepth", blockSize=3)
    check_builtin("SPACE_TO_BATCH_ND", IMAGE, i32(2, 3), i32([1, 0], [2, 1]))
    check_builtin("BATCH_TO_SPACE_ND", rand(12, 3, 4, 2), i32(2, 3), i32([1, 0], [2, 1]))
