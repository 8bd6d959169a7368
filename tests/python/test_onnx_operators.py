"""Attribute combinations and old opsets, against ONNX Runtime."""

import dunnock
import numpy as np
import pytest

from models import check_node, ints, rand, single_node

IMAGE = rand(2, 6, 9, 11)


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER", "strides": [2, 10]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        {"auto_pad": "VALID"},
        {"pads": [0, 1, 2, 3], "dilations": [2, 1]},
    ],
)
def test_convolution_padding(attributes):
    check_node("Conv", IMAGE, rand(4, 3, 3, 2), rand(4), group=2, **attributes)


def test_same_padding_covers_the_dilated_window():
    x, weights = rand(1, 1, 8), rand(1, 1, 3)
    model = single_node("Conv", x, weights, auto_pad="SAME_UPPER", dilations=[2]).SerializeToString()
    padded = np.pad(x[0, 0], 2)
    expected = [padded[i : i + 5 : 2] @ weights[0, 0] for i in range(8)]
    np.testing.assert_allclose(dunnock.Session(model).run([x])["y0"][0, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 0, 1], "output_padding": [1, 1]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [18, 22]},
        {"dilations": [2, 3]},
    ],
)
def test_grouped_transposed_convolution(attributes):
    check_node("ConvTranspose", IMAGE, rand(6, 2, 3, 3), rand(6), group=3, strides=[2, 2], **attributes)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("attributes", [{"ceil_mode": 1, "pads": [1, 1, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {}])
def test_pooling(op, attributes):
    check_node(op, IMAGE, kernel_shape=[3, 3], strides=[2, 3], **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "mapping", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize_coordinates(mode, mapping):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping}
    check_node("Resize", IMAGE, None, np.float32([1, 1, 2, 0.7]), **attributes)
    check_node("Resize", IMAGE, None, None, ints(2, 6, 4, 25), **attributes)


def test_every_way_to_leave_out_an_input_of_resize():
    empty = np.float32([])
    check_node("Resize", IMAGE, empty, np.float32([1, 1, 2, 2]), opset=11)
    check_node("Resize", IMAGE, empty, empty, ints(2, 6, 5, 5), opset=11)
    check_node("Resize", IMAGE, np.float32([1, 1, 2, 0.5]), opset=10)
    check_node("Upsample", IMAGE, np.float32([1, 1, 2, 3]), opset=9, mode="linear")
    check_node("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 2.0])


@pytest.mark.parametrize("opset", [7, 12, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 2}])
def test_softmax_means_what_the_opset_says(opset, attributes):
    check_node("Softmax", IMAGE, opset=opset, **attributes)
    check_node("LogSoftmax", IMAGE, opset=opset, **attributes)


def test_attributes_that_became_inputs():
    check_node("ReduceSum", IMAGE, opset=11, axes=[1, -1], keepdims=0)
    check_node("ReduceSum", IMAGE, ints(1, -1), opset=13, keepdims=0)
    check_node("Unsqueeze", IMAGE, opset=11, axes=[-1, 0])
    check_node("Slice", IMAGE, opset=9, starts=[1], ends=[1000], axes=[2])
    check_node("Pad", IMAGE, opset=7, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=3.0)
    check_node("Clip", IMAGE, opset=7, min=-0.2)
    check_node("Clip", IMAGE, None, np.float32(0.2), opset=11)
    check_node("Split", IMAGE, opset=11, outputs=2, split=[2, 4], axis=1)


def test_normalisations():
    vectors = [rand(6), rand(6) * 2, rand(6) - 1, rand(6) + 2]
    check_node("BatchNormalization", IMAGE, *vectors, opset=9)
    check_node("InstanceNormalization", IMAGE, *vectors[:2])
    check_node("GroupNormalization", IMAGE, *vectors[:2], num_groups=2)
    check_node("LayerNormalization", IMAGE, rand(9, 11), rand(9, 11), axis=2)
    check_node("LRN", IMAGE, size=3, alpha=0.5)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    check_node("DepthToSpace", rand(2, 12, 3, 5), blocksize=2, mode=mode)


def test_products_of_any_rank():
    check_node("MatMul", rand(2, 1, 2, 1, 2, 3, 5), rand(5, 4))
    check_node("MatMul", rand(5), rand(3, 5, 4))
    check_node("Gemm", rand(5, 3), rand(4, 5), rand(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
