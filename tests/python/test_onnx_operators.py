"""Attribute combinations and old opsets, against ONNX Runtime."""

import dunnock
import numpy as np
import pytest
from onnx import helper

from models import check_against, check_node, check_onnx, ints, onnx_model, rand, single_node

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


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("steps", [1, 6, 200])
@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
def test_recurrent_layers_short_and_long(op, gates, steps, direction):
    count = 2 if direction == "bidirectional" else 1
    weights = [rand(count, gates * 5, 4), rand(count, gates * 5, 5) / 2, rand(count, gates * 10)]
    options = {"hidden_size": 5, "direction": direction, "outputs": 3 if op == "LSTM" else 2}
    check_node(
        op, rand(steps, 3, 4), *weights, ints(steps, 1, (steps + 1) // 2, dtype=np.int32), rand(count, 3, 5), **options
    )
    extra = {"RNN": {"activations": ["Relu"] * count}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}
    check_node(op, rand(steps, 3, 4), *weights, clip=0.9, **options, **extra[op])
    if op == "GRU":  # As PyTorch exports it, with and without biases.
        for count in (2, 3):
            check_node(op, rand(steps, 3, 4), *weights[:count], **options, **extra[op])


@pytest.mark.parametrize("length", [1, 2, 7, 64, 67, 400, 512, 1009, 2 * 131, 5000])
def test_fourier_transforms_of_any_length(length):
    x = rand(3, length, 2)
    for inverse, exact in [(0, np.fft.fft), (1, np.fft.ifft)]:
        model = single_node("DFT", x, inverse=inverse).SerializeToString()
        expected = exact(x.astype(np.float64) @ [1, 1j])
        assert np.linalg.norm(dunnock.Session(model).run([x])["y0"] @ [1, 1j] - expected) <= 2e-6 * np.linalg.norm(
            expected
        )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ii,i,jk->kj", [(3, 3), (3,), (2, 4)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("bA,bA->b", [(2, 1), (1, 4)]),
    ],
)
def test_einsum(equation, shapes):
    x, *rest = (rand(*shape) for shape in shapes)
    check_against(
        single_node("Einsum", x, *rest, equation=equation).SerializeToString(), [x], [np.einsum(equation, x, *rest)]
    )


def test_a_frame_with_no_detections():
    boxes = np.abs(rand(1, 30, 4))
    for threshold in (0.0, 2.0):
        check_node("NonMaxSuppression", boxes, rand(1, 3, 30), ints(2**62), np.float32([0.3]), np.float32([threshold]))


def test_half_floats_are_summed_in_fp32():
    x = np.full((2, 4096), 300, np.float16)
    x[:, ::2] = -300
    check_against(
        single_node("LayerNormalization", x, np.ones(4096, np.float16)).SerializeToString(), [x], [x / np.float16(300)]
    )


def test_integer_products_do_not_saturate():
    x = np.full((1, 2), 255, np.uint8)
    model = single_node("MatMulInteger", x, np.full((2, 1), 127, np.int8)).SerializeToString()
    check_against(model, [x], [np.int32([[64770]])])


TOKENS = rand(2, 5, 32)
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Gelu", [], {}),
        ("FastGelu", [rand(32)], {}),
        ("BiasGelu", [rand(32)], {}),
        ("QuickGelu", [], {"alpha": 1.5}),
        ("FusedMatMul", [rand(2, 7, 32)], {"alpha": 0.5, "transB": 1}),
        ("SkipLayerNormalization", [TOKENS[::-1], rand(32), rand(32) / 2, rand(32) / 3], {"epsilon": 0.01}),
        ("SkipSimplifiedLayerNormalization", [TOKENS[::-1], rand(32)], {"epsilon": 0.01}),
        ("Attention", [rand(32, 96) / 4, rand(96), MASK], {"num_heads": 2}),
        ("Attention", [rand(32, 96) / 4, rand(96), MASK.sum(1, dtype=np.int32)], {"num_heads": 2, "unidirectional": 1}),
        ("MultiHeadAttention", [TOKENS[::-1], TOKENS / 2, rand(96), MASK, rand(1, 2, 5, 5)], {"num_heads": 2}),
        ("RotaryEmbedding", [ints(3), rand(9, 8), rand(9, 8)[::-1]], {"interleaved": 1}),
        (
            "RotaryEmbedding",
            [MASK.astype(np.int64), rand(9, 4), rand(9, 4)[::-1]],
            {"num_heads": 2, "rotary_embedding_dim": 8},
        ),
    ],
)
def test_microsoft_fusions(op, operands, attributes):
    check_node(op, TOKENS, *operands, domain="com.microsoft", **attributes)


def test_microsoft_fusions_of_other_inputs():
    options = {"domain": "com.microsoft"}
    check_node(
        "FusedConv", IMAGE, rand(4, 6, 3, 3), rand(4), activation="Clip", activation_params=[0.0, 1.0], **options
    )
    check_node("FusedGemm", rand(3, 5), rand(5, 4), rand(4), activation="LeakyRelu", activation_alpha=0.2, **options)
    check_node(
        "EmbedLayerNormalization",
        MASK * 3,
        MASK,
        rand(9, 8),
        rand(6, 8),
        rand(2, 8),
        rand(8),
        rand(8),
        MASK,
        outputs=2,
        **options,
    )


@pytest.mark.parametrize("attributes", [{}, {"do_rotary": 1}, {"local_window_size": 3}])
def test_grouped_query_attention_with_a_past(attributes):
    past = rand(1, 1, 4, 16)
    operands = [
        rand(1, 2, 16),
        rand(1, 2, 16) / 2,
        past,
        -past,
        np.int32([5]),
        np.int32(6),
        rand(9, 8),
        rand(9, 8)[::-1],
    ]
    check_node(
        "GroupQueryAttention",
        rand(1, 2, 32),
        *operands,
        domain="com.microsoft",
        outputs=3,
        num_heads=2,
        kv_num_heads=1,
        **attributes,
    )


def test_decoding_repeats_no_shared_head():
    names = ["q", "k", "v", "past_k", "past_v", "last", "total"]
    outputs = ["y", "present_k", "present_v"]
    node = helper.make_node("GroupQueryAttention", names, outputs, domain="com.microsoft", num_heads=6, kv_num_heads=2)
    past = rand(1, 2, 9, 16)
    feed = dict(
        zip(
            names,
            [rand(1, 1, 96), rand(1, 1, 32), -rand(1, 1, 32), past, past / 2, np.int32([9]), np.array(10, np.int32)],
            strict=True,
        )
    )
    model = onnx_model([node], feed, outputs)
    check_onnx(model, feed)
    kernels = dunnock.Session(model.SerializeToString()).profile(feed)
    assert "float32[1,2,3,10]" in [each.result for each in kernels if each.kernel == "matmul"]


def test_the_ends_of_a_real_spectrum_are_real():
    model = single_node("DFT", rand(3, 20, 1), onesided=1).SerializeToString()
    assert not dunnock.Session(model).run([rand(3, 20, 1)])["y0"][:, [0, -1], 1].any()


def test_an_output_that_we_lack_matters_only_if_it_is_read():
    x = rand(1, 2, 4)
    norm = helper.make_node("SkipLayerNormalization", ["x", "x", "g"], ["y", "mean"], domain="com.microsoft")
    check_onnx(onnx_model([norm], {"x": x}, ["y"], {"g": rand(4)}), {"x": x})
    with pytest.raises(dunnock.Error, match=r"output 'mean' .* not supported"):
        dunnock.Session(onnx_model([norm], {"x": x}, ["mean"], {"g": rand(4)}).SerializeToString())


def test_group_query_attention_with_empty_inputs_at_the_end():
    operands = [rand(1, 2, 8), rand(1, 2, 8)[:, ::-1], None, None, ints(1, dtype=np.int32), np.int32(2), *[None] * 5]
    settings = {"domain": "com.microsoft", "outputs": 3, "num_heads": 2, "kv_num_heads": 1}
    check_node("GroupQueryAttention", rand(1, 2, 16), *operands, **settings)


def test_a_number_that_is_cast_to_16_bits_is_rounded():
    x = np.float16([2048, 2050])
    nodes = [helper.make_node("Cast", ["c"], ["half"], to=10), helper.make_node("Sub", ["x", "half"], ["y"])]
    model = onnx_model(nodes, {"x": x}, ["y"], {"c": np.float32([2049])})
    check_against(model.SerializeToString(), [x], [np.float16([0, 2])])


def test_depth_to_space_of_an_empty_batch():
    check_node("DepthToSpace", rand(0, 4, 2, 2), blocksize=2, mode="CRD")
