"""Times opening, planning and running chains of small dense and element-wise nodes, to show how that grows."""

import time

import dunnock
import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8


def chain(nodes: int) -> bytes:
    kinds = ["MatMul", "Add", "Relu", "Tanh"]
    random = np.random.default_rng(0)
    shapes = {"MatMul": (WIDTH, WIDTH), "Add": (WIDTH,)}
    steps, weights = [], []
    for i in range(nodes):
        kind = kinds[i % len(kinds)]
        if kind in shapes:
            weights.append(numpy_helper.from_array(random.standard_normal(shapes[kind], np.float32), f"w{i}"))
        steps.append(helper.make_node(kind, [f"x{i}", *[f"w{i}"] * (kind in shapes)], [f"x{i + 1}"]))
    first, last = ([helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, WIDTH])] for i in (0, nodes))
    content: bytes = helper.make_model(helper.make_graph(steps, "chain", first, last, weights)).SerializeToString()
    return content


def main() -> None:
    for nodes in (1_000, 10_000, 100_000, 300_000):
        model = chain(nodes)
        times = []
        for _ in range(3):
            start = time.process_time()
            dunnock.Session(model, threads=1).run([np.ones((1, WIDTH), np.float32)])
            times.append(time.process_time() - start)
        print(f"{nodes} nodes: {min(times) * 1e3:.0f} ms, {min(times) / nodes * 1e6:.1f} us a node")


if __name__ == "__main__":
    main()
