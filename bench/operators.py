"""Times single operators beside ONNX Runtime, in shapes that models seldom have. The worst ratios come first."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dunnock
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
Shape = tuple[int, ...]


@dataclass
class Case:
    """An operand that is a shape is a float input, and one that is an array is a constant."""

    op: str
    operands: list[Shape | NDArray[Any] | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    def __str__(self) -> str:
        def show(each: Shape | NDArray[Any]) -> str:
            if isinstance(each, np.ndarray) and each.size <= 8:
                return str(each.tolist())
            return "x".join(map(str, each if isinstance(each, tuple) else each.shape))

        settings = [f"{key}={value}" for key, value in self.attributes.items()]
        return " ".join([self.op, *(show(each) for each in self.operands if each is not None), *settings])


def weights(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def layers() -> Iterator[Case]:
    for channels, filters, size, side, groups, stride, dilation in [
        (3, 17, 7, 160, 1, 2, 1),
        (17, 33, 3, 56, 1, 1, 1),
        (37, 61, 1, 56, 1, 1, 1),
        (1, 1, 5, 256, 1, 1, 1),
        (64, 3, 3, 128, 1, 1, 1),
        (32, 32, 11, 32, 1, 1, 1),
        (64, 64, 3, 40, 1, 1, 4),
        (128, 128, 3, 28, 32, 1, 1),
        (96, 96, 3, 28, 4, 2, 1),
        (64, 128, 3, 28, 64, 1, 1),
        (75, 75, 3, 56, 75, 1, 1),
        (96, 96, 13, 28, 96, 1, 1),
        (96, 96, 3, 56, 96, 1, 3),
        (3, 96, 16, 224, 1, 16, 1),
    ]:
        pad = dilation * (size - 1) // 2 if stride < size else 0
        attributes = {"group": groups, "strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [pad] * 4}
        yield Case("Conv", [(1, channels, side, side), weights(filters, channels // groups, size, size)], attributes)
    yield Case("Conv", [(1, 80, 1000), weights(129, 80, 5)])
    yield Case("Conv", [(1, 16, 16, 24, 24), weights(16, 16, 3, 3, 3)])
    for channels, filters, size, groups in [(64, 32, 2, 1), (48, 21, 4, 1), (32, 3, 3, 1), (32, 32, 4, 32)]:
        yield Case(
            "ConvTranspose",
            [(1, channels, 48, 48), weights(channels, filters // groups, size, size)],
            {"strides": [2, 2], "group": groups},
        )
    yield Case("ConvTranspose", [(1, 128, 200), weights(128, 64, 16)], {"strides": [8]})
    for op in ("MaxPool", "AveragePool"):
        for size, stride in [(2, 2), (3, 1), (9, 1)]:
            yield Case(op, [(1, 35, 80, 80)], {"kernel_shape": [size] * 2, "strides": [stride] * 2})
    yield Case("GlobalAveragePool", [(1, 250, 28, 28)])
    for a, b in [
        ((1, 999), (999, 1001)),
        ((333, 77), (77, 5)),
        ((48, 49, 32), (48, 32, 49)),
        ((2000, 3, 3), (2000, 3, 3)),
        ((700, 700), (700, 1)),
    ]:
        yield Case("MatMul", [a, b])
    yield Case("MatMul", [(7, 513), weights(513, 1023)])


def rows() -> Iterator[Case]:
    image = (2, 35, 57, 61)
    for op in ("ReduceSum", "ReduceMax", "ReduceMean", "ReduceL2"):
        yield from (Case(op, [image, ints(*axes)]) for axes in [(0,), (1,), (2,), (3,), (2, 3), (0, 2), (0, 1, 2, 3)])
    for op in ("Softmax", "LogSoftmax", "ArgMax"):
        yield from (Case(op, [image], {"axis": axis}) for axis in (1, 2, 3))
        yield Case(op, [(50000, 3)], {"axis": 1})
    yield from (Case("CumSum", [image, np.array(axis)]) for axis in (1, 3))
    yield from (Case("TopK", [shape, ints(count)], outputs=2) for shape, count in [((1, 30000), 100), ((500, 80), 3)])
    yield Case("LayerNormalization", [(300, 77), weights(77), weights(77)])
    yield Case("InstanceNormalization", [image, weights(35), weights(35)])
    yield Case("GroupNormalization", [image, weights(35), weights(35)], {"num_groups": 5})
    for other in [image, (35, 1, 1), (61,), (57, 1), (2, 1, 57, 61)]:
        yield from (Case(op, [image, other]) for op in ("Add", "Div"))
    yield from (Case("Mul", [a, b]) for a, b in [((50000, 3), (3,)), ((50000, 2), (50000, 1)), ((500, 1), (1, 500))])
    yield from (
        Case(op, [image]) for op in ("Exp", "Log", "Erf", "Sin", "Tanh", "Sigmoid", "Softplus", "Gelu", "Mish", "Round")
    )
    yield from (Case("Pow", [image, np.array(power, np.float32)]) for power in (2, 1.7))


def moves() -> Iterator[Case]:
    image = (2, 35, 57, 61)
    for order in [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (0, 2, 1, 3), (3, 2, 1, 0)]:
        yield Case("Transpose", [image], {"perm": order})
    yield from (Case("Transpose", [shape]) for shape in [(50000, 3), (3, 50000)])
    yield from (Case("Gather", [image, RANDOM.integers(0, image[axis], 30)], {"axis": axis}) for axis in (1, 2, 3))
    yield Case("GatherElements", [(300, 400), RANDOM.integers(0, 400, (300, 200))], {"axis": 1})
    yield Case("GatherND", [(100, 100, 8), RANDOM.integers(0, 100, (5000, 2))])
    yield Case("ScatterND", [(5000, 32), RANDOM.permutation(5000)[:900, None], (900, 32)])
    yield from (Case("Slice", [image, ints(1), ints(999), ints(axis), ints(2)]) for axis in (1, 3))
    yield from (Case("Concat", [shape] * 3, {"axis": 1}) for shape in [image, (50000, 1)])
    yield from (Case("Pad", [image, ints(0, 0, 2, 2, 0, 0, 2, 2)], {"mode": mode}) for mode in ("constant", "reflect"))
    yield Case("Tile", [(1, 35, 57, 3), ints(1, 1, 2, 9)])
    yield Case("DepthToSpace", [(1, 48, 64, 64)], {"blocksize": 4, "mode": "CRD"})
    for mode in ("nearest", "linear", "cubic"):
        for shape, size in [((1, 35, 40, 40), 80), ((1, 3, 300, 300), 224), ((1, 1, 64, 64), 500)]:
            yield Case("Resize", [shape, None, None, ints(*shape[:2], size, size)], {"mode": mode})
    yield Case("GridSample", [(1, 16, 64, 64), (1, 64, 64, 2)])


def seconds_of(work: Callable[[], object], limit: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + limit
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case: Case, threads: int) -> tuple[float, float]:
    named = {f"x{i}": each for i, each in enumerate(case.operands) if each is not None}
    feed = {
        name: RANDOM.uniform(0.1, 1, each).astype(np.float32) for name, each in named.items() if isinstance(each, tuple)
    }
    outputs = [f"y{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        [
            helper.make_node(
                case.op,
                [f"x{i}" * (each is not None) for i, each in enumerate(case.operands)],
                outputs,
                **case.attributes,
            )
        ],
        "case",
        [helper.make_tensor_value_info(name, 1, array.shape) for name, array in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(each, name) for name, each in named.items() if isinstance(each, np.ndarray)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runs = [partial(engine.InferenceSession(model, options).run, None, feed) for engine in (dunnock, onnxruntime)]
    for ours, theirs in zip(runs[0](), runs[1](), strict=True):
        assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max(), case
    rounds = [[seconds_of(run, 0.015) for run in runs] for _ in range(3)]
    return min(each[0] for each in rounds), min(each[1] for each in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    cases = [case for family in (layers, rows, moves) for case in family() if case.op in (arguments.ops or [case.op])]
    found = sorted(
        (theirs / ours, ours, str(case)) for case in cases for ours, theirs in [measure(case, arguments.threads)]
    )
    for ratio, seconds, name in found:
        print(f"{ratio:6.2f}x {seconds * 1e6:8.1f} us  {name}")
    ratios = [each[0] for each in found]
    slow = sum(each < 0.8 for each in ratios)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x; {slow} of {len(ratios)} are under 0.8x")


if __name__ == "__main__":
    main()
