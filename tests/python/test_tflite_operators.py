"""Each built-in operator against LiteRT."""

import dunnock
import numpy as np
import pytest
from flatbuffers import flexbuffers

from models import TfliteBuilder, assert_same, check_against, check_builtin, litert_runner, rand, schema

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


def test_indexing():
    floats_and_ints = [np.float32, np.int32]
    check_builtin("GATHER", IMAGE, i32([0, 5, 1], [2, 2, 7]), options="Gather", axis=2, batchDims=1)
    check_builtin("GATHER_ND", IMAGE, i32([0, 5], [1, 2]))
    check_builtin("SCATTER_ND", i32([1], [3], [1]), rand(3, 2), i32(5, 2), at=1)
    check_builtin("SPARSE_TO_DENSE", i32([0, 1], [2, 0]), i32(3, 2), rand(2), np.array(7, np.float32), at=2)
    check_builtin(
        "ONE_HOT",
        i32(0, 2, -1),
        np.array(3, np.int32),
        np.array(1, np.int32),
        np.array(0, np.int32),
        options="OneHot",
        axis=-1,
    )
    check_builtin("TOPK_V2", IMAGE, np.array(3, np.int32), results=floats_and_ints)
    check_builtin("UNIQUE", np.float32([3, 1, 3, 2]), results=floats_and_ints, options="Unique", idxOutType=2)
    check_builtin("WHERE", rand(3, 4) > 0, results=[np.int64])
    check_builtin("CUMSUM", IMAGE, np.array(1, np.int32), options="Cumsum", exclusive=True, reverse=True)
    check_builtin("REVERSE_SEQUENCE", IMAGE, i32(3, 9), options="ReverseSequence", seqDim=1, batchDim=0)
    check_builtin("DYNAMIC_UPDATE_SLICE", rand(4, 5), rand(2, 2), i32(1, 9))
    check_builtin("MATRIX_DIAG", rand(2, 3))
    check_builtin("MATRIX_SET_DIAG", rand(2, 4, 3), rand(2, 3))
    check_builtin("BUCKETIZE", IMAGE, results=[np.int32], options="Bucketize", boundaries=[-0.5, 0.0, 0.7])
    check_builtin("BITCAST", IMAGE, results=[np.int32])
    check_builtin("FAKE_QUANT", IMAGE, options="FakeQuant", min=-0.31, max=0.8, numBits=4)
    check_builtin("SEGMENT_SUM", rand(4, 2), i32(0, 0, 1, 2))
    for kind in ("SUM", "PROD", "MAX", "MIN"):
        check_builtin(f"UNSORTED_SEGMENT_{kind}", rand(4, 2), i32(2, -1, 2, 0), np.array(4, np.int32))


def test_three_dimensional_convolutions():
    options = {"options": "Conv3D", "padding": SAME, "strideD": 2, "strideH": 1, "strideW": 2}
    check_builtin("CONV_3D", rand(1, 5, 4, 6, 2), rand(3, 2, 3, 2, 4), rand(4), **options)
    check_builtin("CONV_3D_TRANSPOSE", i32(1, 5, 4, 6, 2), rand(3, 2, 3, 2, 4), rand(1, 3, 4, 3, 4), at=2, **options)


@pytest.mark.parametrize("threshold", [0.0, 2.0])
def test_non_max_suppression(threshold):
    settings = [np.array(12, np.int32), np.array(0.3, np.float32), np.array(threshold, np.float32)]
    boxes = np.abs(rand(9, 4))
    check_builtin("NON_MAX_SUPPRESSION_V4", boxes, rand(9), *settings, results=[np.int32] * 2)
    check_builtin(
        "NON_MAX_SUPPRESSION_V5",
        boxes,
        rand(9),
        *settings,
        np.array(0.5, np.float32),
        results=[np.int32, np.float32, np.int32],
    )


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("threshold", [0.1, 0.97])
def test_detection_post_process(regular, threshold):
    settings = {"num_classes": 3, "max_detections": 6, "max_classes_per_detection": 1, "use_regular_nms": regular}
    settings |= {"nms_score_threshold": threshold, "nms_iou_threshold": 0.4}
    settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    b = TfliteBuilder()
    inputs = [rand(1, 20, 4), rand(1, 20, 4)[:, ::-1].copy()]
    operands = [*map(b.input, inputs), b.constant(np.abs(rand(20, 4)))]
    b.graph.outputs = b.operator(
        "TFLite_Detection_PostProcess",
        operands,
        [b.tensor() for _ in range(4)],
        custom=list(flexbuffers.Dumps(settings)),
    )
    expected = litert_runner(b.content())(inputs)
    # LiteRT leaves the entries past the count as they were.
    for array in expected[:3]:
        array[:, int(expected[3][0]) :] = 0
    check_against(b.content(), inputs, expected)


@pytest.mark.parametrize("lengths", [(1, 16), (4, 8)])
def test_fourier_transform_and_complex_parts(lengths):
    b = TfliteBuilder()
    x = rand(2, min(lengths[0], 3), 12)
    spectrum = b.operator("RFFT2D", [b.input(x), b.constant(i32(*lengths))], [b.tensor(dtype=np.complex64)])
    flat = b.operator("RESHAPE", [*spectrum, b.constant(i32(2, -1))], [b.tensor(dtype=np.complex64)])
    b.graph.outputs = [b.operator(name, flat, [b.tensor()])[0] for name in ("REAL", "IMAG", "COMPLEX_ABS")]
    exact = np.fft.rfft2(x, lengths).reshape(2, -1)
    check_against(b.content(), [x], [part.astype(np.float32) for part in (exact.real, exact.imag, np.abs(exact))])


@pytest.mark.parametrize("variant", ["plain", "coupled", "peepholes", "projection"])
def test_sequence_lstm_keeps_its_state_until_a_reset(variant):
    b = TfliteBuilder()
    x, outputs = rand(2, 3, 4), 2 if variant == "projection" else 5

    def gates(*shape):
        return [-1 if variant == "coupled" and i == 0 else b.constant(array) for i, array in enumerate(rand(4, *shape))]

    peepholes = [b.constant(array) for array in rand(3, 5)] if variant == "peepholes" else [-1] * 3
    projection = [b.constant(rand(2, 5)), b.constant(rand(2))] if variant == "projection" else [-1] * 2
    state = [b.tensor([2, size], isVariable=True) for size in (outputs, 5)]
    operands = [b.input(x), *gates(5, 4), *gates(5, outputs), *peepholes, *gates(5), *projection, *state]
    options = {"options": "UnidirectionalSequenceLSTM", "fusedActivationFunction": 4, "cellClip": 0.8}
    b.graph.outputs = b.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [b.tensor()], **options)
    session, peer = dunnock.Session(b.content()), litert_runner(b.content())
    expected = [peer([x]) for _ in range(2)]
    for _ in range(2):
        for wanted in expected:
            assert_same(session.run([x]).values(), wanted)
        session.reset()


def test_sequence_rnn():
    b = TfliteBuilder()
    x = rand(2, 3, 4)
    operands = [
        b.input(x),
        *(b.constant(rand(*shape)) for shape in [(5, 4), (5, 5), (5,)]),
        b.tensor([2, 5], isVariable=True),
    ]
    b.graph.outputs = b.operator(
        "UNIDIRECTIONAL_SEQUENCE_RNN", operands, [b.tensor()], "SequenceRNN", fusedActivationFunction=4
    )
    check_against(b.content(), [x], litert_runner(b.content())([x]))


def test_densified_weights_have_a_scale_for_each_channel():
    b = TfliteBuilder()
    x, codes, scales = rand(3, 4), np.int8(rand(2, 4) * 50), [0.5, 0.25]
    coding = schema.QuantizationParametersT(scale=scales, zeroPoint=[0, 0])
    dense = b.operator("DENSIFY", [b.constant(codes)], [b.tensor(codes.shape, np.int8, quantization=coding)])
    real = b.operator("DEQUANTIZE", dense, [b.tensor(codes.shape)])
    b.graph.outputs = b.operator("FULLY_CONNECTED", [b.input(x), *real], [b.tensor()])
    check_against(b.content(), [x], [x @ (codes.T * np.float32(scales))])


def test_block_sparse_weights():
    def level(size=0, segments=None, indices=None):
        lists = [value for values in (segments, indices) if values for value in (1, schema.Int32VectorT(values))]
        return schema.DimensionMetadataT(int(bool(segments)), size, *lists)

    b = TfliteBuilder()
    x, blocks = rand(3, 4), rand(2, 2, 2)
    weights = b.constant(blocks)
    b.graph.tensors[weights].shape = [4, 4]
    b.graph.tensors[weights].sparsity = schema.SparsityParametersT(
        [0, 1, 2, 3], [0, 1], [level(2), level(0, [0, 1, 2], [1, 0]), level(2), level(2)]
    )
    b.graph.outputs = b.operator("FULLY_CONNECTED", [b.input(x), weights], [b.tensor()])
    check_against(b.content(), [x], [x @ np.block([[0 * blocks[0], blocks[0]], [blocks[1], 0 * blocks[1]]]).T])


def test_buffers_after_the_flatbuffer():
    b = TfliteBuilder()
    x, weights = rand(3, 40), rand(2, 40)
    b.graph.outputs = b.operator("FULLY_CONNECTED", [b.input(x), b.constant(weights)], [b.tensor()])
    b.model.buffers[-1] = schema.BufferT(None, 1001, weights.nbytes)
    check_against(b.content().ljust(1001, b"\0") + weights.tobytes(), [x], [x @ weights.T])


@pytest.mark.parametrize("numbers", [(0, 1, 0.01), (0, 0.3, 0.1)])
def test_a_range_of_floats_is_counted_in_fp32(numbers):
    check_builtin("RANGE", *(np.array(number, np.float32) for number in numbers))
