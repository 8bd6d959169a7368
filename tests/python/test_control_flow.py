"""Branches, loops, functions, and shapes that depend on data."""

import threading

import dunnock
import numpy as np
import pytest
from onnx import parser

from models import TfliteBuilder, assert_same, check_against, check_onnx, keep_as_seed, litert_runner, rand, schema

X = rand(2, 3)


def model_of(text):
    return parser.parse_model('<ir_version: 10, opset_import: ["": 21, "local": 1]>' + text)


def session_of(text, **options):
    return dunnock.Session(keep_as_seed(model_of(text).SerializeToString()), **options)


def choice(then_branch, else_branch):
    return f"""g (bool c, float[2,3] x) => (float[] y) {{
        outer = Relu(x)
        y = If <then_branch = a () => (float[] t) {{ t = {then_branch} }},
                else_branch = b () => (float[] e) {{ e = {else_branch} }}> (c) }}"""


@pytest.mark.parametrize(("otherwise", "plans"), [("Neg(x)", 1), ("ReduceSum<keepdims=0>(x)", 3)])
def test_branches_of_the_same_and_of_another_rank(otherwise, plans):
    session = session_of(choice("Add(outer, x)", otherwise))
    for condition in (True, False, True, False):
        expected = X + np.maximum(X, 0) if condition else -X if plans == 1 else np.array(X.sum())
        assert_same(session.run([np.array(condition), X]).values(), [expected])
    assert session.plans_made == plans


def test_a_fault_in_a_branch_shows_only_if_it_is_taken():
    session = session_of(choice("Neg(x)", "MatMul(x, x)"))
    assert_same(session.run([np.array(True), X]).values(), [-X])
    with pytest.raises(dunnock.Error, match=r"\(If\): node 'e' \(MatMul\): cannot multiply"):
        session.run([np.array(False), X])


def loop(update, condition="Identity(go)"):
    return f"""g (int64 n, bool c, float[2,3] x) => (float[] y, float[] all) {{
        y, all = Loop <body = b (int64 i, bool go, float[] v) => (bool on, float[] w, float[] each) {{
            w = {update}
            each = ReduceL2<keepdims=0>(w)
            limit = Constant<value = float {{20}}>()
            on = {condition} }}> (n, c, x) }}"""


@pytest.mark.parametrize("rounds", [1, 2, 7, 1001])
@pytest.mark.parametrize("condition", ["Identity(go)", "Less(each, limit)"])
def test_loops_with_stable_shapes(rounds, condition):
    check_onnx(model_of(loop("Add(v, x)", condition)), {"n": np.array(rounds), "c": np.array(True), "x": X})


def test_a_loop_whose_shapes_grow_until_its_data_says_stop():
    text = loop("Concat<axis=0>(v, x)", "Less(each, limit)")
    check_onnx(model_of(text), {"n": np.array(2**62), "c": np.array(True), "x": X * 4})


@pytest.mark.parametrize(("rounds", "starts"), [(0, True), (5, False)])
def test_a_loop_that_never_starts(rounds, starts):
    result = session_of(loop("Add(v, x)")).run([np.array(rounds), np.array(starts), X])
    assert_same(result.values(), [X, np.zeros(0, np.float32)])


def test_an_endless_run_can_be_cancelled():
    session = session_of(
        """g (bool c, float[2,3] x) => (float[] y) {
            y = Loop <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
                w = Neg(v)
                on = And(go, c) }> ("", c, x) }"""
    )
    done = threading.Event()

    def keep_cancelling():
        while not done.wait(0.01):
            session.cancel()

    canceller = threading.Thread(target=keep_cancelling)
    canceller.start()
    with pytest.raises(dunnock.Cancelled):
        session.run([np.array(True), X])
    done.set()
    canceller.join()
    assert_same(session.run([np.array(False), X]).values(), [X])


def test_shapes_that_depend_on_data_reuse_their_plans():
    session = session_of(
        "g (float[6] x) => (int64[] at, float[] y) { r = Relu(x)  at = NonZero(r)  y = Gather(r, at) }"
    )
    for x in np.float32([[0] * 6, [1, -1, 2, 0, 0, 0], [0, 0, 0, 3, 4, -5]]):
        assert_same(session.run([x]).values(), [np.array(np.nonzero(x > 0)), x[x > 0][None]])
    assert session.plans_made == 3


def test_the_plan_cache_is_bounded_and_stays_right():
    session = session_of("g (float[N] x) => (float[] y) { y = Softmax(x) }")
    for length in [*range(1, 301), 1, 300]:
        np.testing.assert_allclose(session.run([np.zeros(length, np.float32)])["y"], 1 / length, rtol=1e-6)
    assert session.plans_made == 301


FUNCTIONS = """
    g (float[2,3] x) => (float[2,3] y) { h = local.Twice<slope=0.5>(x)  y = local.Twice(h) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Twice <slope: float = 0.25> (a) => (c) { b = local.Leak<alpha: float = @slope>(a)  c = local.Leak(b) }
    <domain: "local", opset_import: ["": 21]>
    Leak <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"""


def test_functions_pass_their_attributes_on():
    check_against(model_of(FUNCTIONS).SerializeToString(), [X * 1e4], [np.where(X < 0, X * 0.125, X * 1e4)])


def test_a_function_that_calls_itself_is_refused():
    model = model_of(FUNCTIONS)
    model.functions[0].node[0].op_type = "Twice"
    with pytest.raises(dunnock.Unsupported, match="nested deeper than the limit"):
        dunnock.Session(model.SerializeToString())


def test_blockers_inside_branches_are_listed():
    with pytest.raises(
        dunnock.Unsupported, match=r"(?s)SequenceEmpty is out of scope.*ai\.onnx\.ml\.Scaler is out of scope"
    ):
        session_of(choice("SequenceEmpty()", "ai.onnx.ml.Scaler(x)"))


def test_random_numbers_change_with_each_run_until_a_reset():
    session = session_of(
        "g () => (float[] n, float[] u) { n = RandomNormal<shape=[9999], mean=2.0>() "
        "u = RandomUniform<shape=[9999]>() }"
    )
    first, second = session.run([]), session.run([])
    session.reset()
    assert_same(session.run([]).values(), list(first.values()))
    assert not np.array_equal(first["u"], second["u"])
    np.testing.assert_allclose(
        [first["n"].mean(), first["n"].std(), first["u"].mean(), first["u"].max()], [2, 1, 0.5, 1], atol=0.04
    )


def test_outputs_feed_inputs_as_state():
    text = "g (float[1] x, float[1] total, float[N] seen) => (float[] y, float[] sum, float[] all) {"
    session = session_of(
        text + "sum = Add(total, x)  y = Neg(sum)  all = Concat<axis=0>(seen, x) }",
        state={"total": "sum", "seen": "all"},
    )
    assert [info.name for info in session.inputs + session.outputs] == ["x", "y"]
    with pytest.raises(dunnock.Error, match=r"the state 'seen' .* set_state"):
        session.run([[1]])
    assert session.state("total").tolist() == [0]
    session.set_state("seen", np.zeros(0, np.float32))
    assert [session.run([[x]])["y"][0] for x in (1, 2, 3)] == [-1, -3, -6]
    assert session.state("seen").tolist() == [1, 2, 3]
    session.reset()
    assert session.run([[5]])["y"][0] == -5
    assert session.state("seen").tolist() == [5]


DECODER = """g (float[1,1,4] x, int64[1,T] mask, float[1,P,4] past) => (float[] y, float[1,T,4] present) {{
    present = Concat<axis=1>(past, x)
    length = Shape<start=1, end=2>(past)
    position = Cast<to=1>(length)
    keys = Transpose<perm=[0,2,1]>(present)
    scores = MatMul(x, keys)
    allowed = Cast<to=1>(mask)
    penalty = Log(allowed)
    biased = Add(scores, penalty)
    weights = Softmax(biased)
    read = MatMul(weights, present)
    placed = Add(read, position)
    one = Constant<value_ints=[1]>()
    {extra}
    y = Add(placed, extra) }}"""


@pytest.mark.parametrize(
    ("extra", "plans"),
    [
        ("extra = ReduceSum(present, one)", 4),
        ("before = Sub(length, one)  extra = Slice(present, before, length, one)", 4),
        ("last = Constant<value_ints=[-2]>()  extra = Gather<axis=1>(present, last)", 4),
        # These cannot share a plan: the padding would count, move, or change a shape at one length alone.
        ("extra = ReduceMean(present, one)", 69),
        ("flat = Flatten<axis=0>(keys)  extra = ReduceMax(flat)", 69),
        (
            "n = Constant<value_ints=[9]>()  is = Equal(length, n)  k = Cast<to=7>(is)  end = Add(k, one)  "
            "part = Slice(x, k, end, one)  extra = ReduceSum(part)",
            34,
        ),
    ],
)
def test_a_growing_past_needs_a_plan_for_each_doubling(extra, plans):
    text = DECODER.format(extra=extra)
    session, exact = session_of(text), session_of(text, backends=["ref"], optimize=False)
    past = rand(1, 1, 4)
    for length in range(1, 70):
        inputs = [rand(length, 1, 4)[:1], np.int64([np.arange(length + 1) % 3 != 1]), past]
        expected = list(exact.run(inputs).values())
        assert_same(session.run(inputs).values(), expected)
        past = expected[1]
    assert session.plans_made == plans


def test_a_past_leaves_nothing_behind_for_a_shorter_one():
    text = DECODER.format(extra="extra = ReduceSum(present, one)")
    session, exact = session_of(text), session_of(text, backends=["ref"], optimize=False)
    for length, spoiled in [(30, True), (5, False), (6, False), (60, True), (33, False), (31, True), (9, False)]:
        inputs = [
            rand(1, 1, 4),
            np.ones((1, length + 1), np.int64),
            rand(1, length, 4) + np.float32(np.nan if spoiled else 0),
        ]
        assert_same(session.run(inputs).values(), exact.run(inputs).values())


def test_tflite_while_around_if():
    b = TfliteBuilder()
    count, one = np.int32([0]), np.int32([1])
    b.graph.outputs = b.operator(
        "WHILE",
        [b.input(count), b.input(X)],
        [b.tensor([1], np.int32), b.tensor(X.shape)],
        "While",
        condSubgraphIndex=1,
        bodySubgraphIndex=2,
    )
    b.start_graph()
    b.graph.outputs = b.operator("LESS", [b.input(count), b.constant(one * 5)], [b.tensor([1], bool)])
    b.input(X)
    b.start_graph()
    i, x = b.input(count), b.input(X)
    early = b.operator("LESS", [i, b.constant(one * 2)], [b.tensor([1], bool)])
    chosen = b.operator("IF", [*early, x], [b.tensor(X.shape)], "If", thenSubgraphIndex=3, elseSubgraphIndex=4)
    b.graph.outputs = b.operator("ADD", [i, b.constant(one)], [b.tensor([1], np.int32)]) + chosen
    for name in ("NEG", "SIN"):
        b.start_graph()
        b.graph.outputs = b.operator(name, [b.input(X)], [b.tensor(X.shape)])
    for start in (0, 1, 9):
        check_against(b.content(), [one * start, X], litert_runner(b.content())([one * start, X]))


def test_tflite_variables_start_from_call_once_and_reset():
    b = TfliteBuilder()

    def handle():
        return b.operator("VAR_HANDLE", [], [b.tensor([], "RESOURCE")], "VarHandle", container="", sharedName="total")

    b.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    variable = handle()
    b.graph.outputs = b.operator(
        "ADD", [*b.operator("READ_VARIABLE", variable, [b.tensor(X.shape)]), b.input(X)], [b.tensor(X.shape)]
    )
    b.operator("ASSIGN_VARIABLE", variable + b.graph.outputs, [])
    b.start_graph()
    b.operator("ASSIGN_VARIABLE", [*handle(), b.constant(X * 10)], [])
    session, peer = dunnock.Session(b.content()), litert_runner(b.content())
    for _ in range(3):
        session.profile([X], repeats=1)
        assert_same(session.run([X]).values(), peer([X]))
    session.reset()
    assert_same(session.run([X]).values(), [X * 11])


def test_tflite_signatures(tmp_path):
    b = TfliteBuilder()
    b.model.signatureDefs = []
    for index, name in enumerate(["NEG", "ABS"]):
        b.graph.outputs = b.operator(name, [b.input(X)], [b.tensor(X.shape)])
        b.model.signatureDefs.append(
            schema.SignatureDefT([schema.TensorMapT("in", 0)], [schema.TensorMapT("out", 1)], name, index)
        )
        b.start_graph()
    (tmp_path / "m.tflite").write_bytes(b.content())
    for key, expected in [("ABS", np.abs(X)), ("NEG", -X)] * 2:
        session = dunnock.Session(tmp_path / "m.tflite", signature=key, cache_dir=tmp_path)
        assert_same([session.run({"in": X})["out"]], [expected])
    assert len(list(tmp_path.glob("*.pack"))) == 2
    with pytest.raises(dunnock.Error, match="no signature 'SIN'; it has NEG, ABS"):
        dunnock.Session(b.content(), signature="SIN")


def test_repeated_shape_arithmetic_keeps_each_name_and_each_difference():
    text = """g (float[2, 3] x, bool flag) => (int64[] all) {
        s1 = Shape(x)  s2 = Shape(x)  tail = Shape<start=1>(x)
        i1 = Constant<value=int64[1] {0}>()  i2 = Constant<value=int64[1] {0}>()  last = Constant<value=int64[1] {1}>()
        a = Gather(s1, i1)  b = Gather(s2, i2)  c = Gather(s2, last)  d = Gather(tail, i2)
        e = If<then_branch = t () => (int64[] p) { p = Neg(b) }, else_branch = f () => (int64[] q) { q = Abs(b) }>(flag)
        all = Concat<axis=0>(a, b, c, d, e) }"""
    inputs = [np.zeros((2, 3), np.float32), np.array(True)]
    assert session_of(text).run(inputs)["all"].tolist() == [2, 2, 3, 3, -2]
    assert session_of(text, outputs=["b"]).run(inputs)["b"].tolist() == [2]


def test_a_loop_of_no_rounds_whose_state_would_grow():
    text = """g (int64 n, float[2] x) => (float[] y, float[] z) {
        y, z = Loop<body = b (int64 i, bool c, float[] p) => (bool d, float[] q, float[] s) {
            d = Identity(c)  q = Concat<axis=0>(p, p)  s = ReduceSum(p) }>(n, "", x) }"""
    assert_same(session_of(text).run([np.array(0), X[0, :2]]).values(), [X[0, :2], np.zeros((0, 1), np.float32)])
