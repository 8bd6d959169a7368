"""The published integer models: each operator against LiteRT's reference kernels, and the answers as a whole."""

import collections
import copy

import dunnock
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from catalog import INTEGER_INPUTS, INTEGER_MODELS
from engines import ENGINES, relative_error
from rewrite_tflite import packed
from signals import CORPUS, band_levels, cepstrum, int8, photo, pixels

pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus; set DUNNOCK_CORPUS")

NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
STATEFUL = {"CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}


def reference(content, inputs, resolver=OpResolverType.BUILTIN_REF):
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True
    )
    interpreter.allocate_tensors()
    for info, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(info["index"], array)
    interpreter.invoke()
    return interpreter


def alone(model, op):
    """A model of one operator, and the tensors of the whole model that are its inputs."""
    used = sorted(
        {i for indices in (op.inputs, op.outputs, op.intermediates) if indices is not None for i in indices} - {-1}
    )
    tensors = [copy.copy(model.subgraphs[0].tensors[i]) for i in used]
    buffers = [schema.BufferT(), *(model.buffers[tensor.buffer] for tensor in tensors)]
    for number, tensor in enumerate(tensors, 1):
        tensor.buffer, tensor.shapeSignature = number, None

    def renumbered(indices):
        return None if indices is None else [used.index(i) if i >= 0 else -1 for i in indices]

    def is_fed(i):
        return i >= 0 and buffers[used.index(i) + 1].data is None and not tensors[used.index(i)].isVariable

    fed = list(dict.fromkeys(filter(is_fed, op.inputs)))
    single = copy.copy(op)
    single.opcodeIndex = 0
    single.inputs, single.outputs, single.intermediates = map(renumbered, (op.inputs, op.outputs, op.intermediates))
    graph = schema.SubGraphT(tensors, renumbered(fed), single.outputs, [single])
    return packed(schema.ModelT(3, [model.operatorCodes[op.opcodeIndex]], [graph], buffers=buffers)), fed


@pytest.mark.parametrize("name", INTEGER_INPUTS)
def test_each_operator_is_within_one_step(name):
    content = INTEGER_MODELS[name].path_for_peers().read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    inputs = INTEGER_MODELS[name].make_inputs()
    # The reference kernels lack yamnet's RFFT2D, so its tensors come from the plain ones.
    whole = reference(
        content, inputs, *[OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES] * (name == "yamnet_mixed_int8")
    )
    steps, errors = collections.Counter(), collections.Counter()
    for op in model.subgraphs[0].operators:
        code = model.operatorCodes[op.opcodeIndex]
        kind = NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        types = {model.subgraphs[0].tensors[i].type for i in [*op.inputs, *op.outputs] if i >= 0}
        if kind in STATEFUL or not types & {schema.TensorType.INT8, schema.TensorType.UINT8}:
            continue
        single, fed = alone(model, op)
        operands = [whole.get_tensor(i) for i in fed]
        expected = reference(single, operands)
        results = dunnock.Session(single, threads=1).run(operands).values()
        for result, info in zip(results, expected.get_output_details(), strict=True):
            wanted = expected.get_tensor(info["index"])
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            if result.dtype.kind == "f":
                errors[kind] = max(errors[kind], relative_error([result], [wanted]))
            else:
                steps[kind] = max(steps[kind], int(np.abs(result.astype(np.int64) - wanted).max()))
    print(name, dict(steps), {kind: f"{error:.0e}" for kind, error in errors.items()})
    assert steps or errors
    assert {kind: step for kind, step in steps.items() if step > 1} == {}
    assert max(errors.values(), default=0) <= 1e-4


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_has_the_same_bits_everywhere(name, monkeypatch):
    """Models with inexact float operators have the same bits on one instruction set."""
    entry = INTEGER_MODELS[name]
    if not entry.path.exists():
        pytest.skip("needs bench/export_models.py")
    inputs = entry.make_inputs()

    def run(**settings):
        return list(dunnock.Session(entry.path, **settings).run(inputs).values())

    is_exact = name not in ("minilm_int8", "mlperf_kws_dynrange", "yamnet_mixed_int8", "ssd_mobilenet_v1_coco_uint8")
    expected = run(backends=["ref"])
    for instruction_set in dunnock.devices()[0].instruction_sets:
        monkeypatch.setenv("DUNNOCK_ISA", instruction_set)
        outputs = run(threads=1)
        assert relative_error(outputs, expected) <= (0 if is_exact else entry.tolerance)
        for threads in (2, 3):
            assert relative_error(run(threads=threads), outputs) == 0


def outputs_of(name, *inputs):
    """As real numbers."""
    session = dunnock.Session(INTEGER_MODELS[name].path)
    results = session.run(inputs or INTEGER_MODELS[name].make_inputs()).values()
    return [
        (array.astype(np.float32) - info.zero_point) * info.scale if info.scale else array
        for array, info in zip(results, session.outputs, strict=True)
    ]


@pytest.mark.parametrize("name", ["mobilenet_v2_224_int8", "mobilenet_v2_224_uint8"])
def test_the_cat_is_a_cat(name):
    labels = (CORPUS / "media/imagenet_labels.txt").read_text().splitlines()
    scores = outputs_of(name)[0][0]
    assert "cat" in labels[scores.argmax() + len(labels) - len(scores)]


def test_the_astronaut_is_a_person_and_the_cat_is_not():
    for name, mode in [("mlperf_vww_int8", "RGB"), ("tflm_person_detect_int8", "L")]:
        found = [
            outputs_of(name, int8(photo(96, picture, mode), 1 / 255, -128))[0] for picture in ("astronaut", "chelsea")
        ]
        assert [scores.argmax() for scores in found] == [1, 0]


@pytest.mark.parametrize(("picture", "label"), [("astronaut", "person"), ("chelsea", "cat")])
def test_boxes(picture, label):
    name, inputs = "ssd_mobilenet_v1_coco_uint8", [pixels(300, picture)]
    boxes, classes, scores, _ = outputs_of(name, *inputs)
    assert label in (CORPUS / "media/coco_labels.txt").read_text().splitlines()[int(classes[0, 0])]
    assert scores[0, 0] > 0.5
    expected = ENGINES["litert"](INTEGER_MODELS[name].path, inputs, 1)(inputs)
    np.testing.assert_allclose(boxes[0, 0], expected[0][0, 0], atol=0.03)


def test_segments_and_joints():
    person = 15
    assert outputs_of("deeplabv3_mnv2_dm05_uint8")[0][0, 300, 200] == person
    nose = outputs_of("movenet_lightning_int8")[0][0, 0, 0]
    np.testing.assert_allclose(nose[:2], [0.25, 0.44], atol=0.04)


@pytest.mark.parametrize(
    ("name", "features", "classes"),
    [
        ("arm_kws_ds_cnn_l_int8", lambda word: cepstrum(word, 640).reshape(1, 490), [2, 3]),
        ("arm_kws_unrolled_lstm_s_int8", lambda word: cepstrum(word, 640).reshape(1, 490), [2, 3]),
        # This model hears "go" in the second clip, in LiteRT too.
        ("mlperf_kws_dynrange", lambda word: cepstrum(word, 480, True).reshape(1, 49, 10, 1), [9, 1]),
        ("mlperf_kws_int8", lambda word: int8(cepstrum(word, 480, True), 0.5847, 83).reshape(1, 49, 10, 1), [9, 1]),
        ("tflm_micro_speech_int8", lambda word: band_levels(word).reshape(1, 1960), [2, 3]),
    ],
)
def test_yes_and_no(name, features, classes):
    assert [outputs_of(name, features(word))[0].argmax() for word in ("yes", "no")] == classes


def test_speech_is_speech():
    assert outputs_of("yamnet_mixed_int8")[0].argmax() == 0
