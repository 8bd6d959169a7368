"""The installed libraries, the C API and the examples, from outside the tree."""

import json
import os
import re
import sys
from pathlib import Path

import dunnock
import numpy as np
import pytest
from onnx import helper

import sample_files
from models import onnx_model, rand, value_info
from program import PROGRAM, ROOT, run

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_the_c_api_gives_what_python_does(prefix):
    x, weights = np.array([[1, 2, 3, 4], [-1, 0, 1, 0]], np.float32), rand(4, 3)
    model = onnx_model(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], [value_info("x", x, ["n", 4])], ["y"], {"w": weights}
    )
    Path("linear.onnx").write_bytes(model.SerializeToString())
    language = sample_files.write_language_model(Path("language"))
    environment = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = run("pkg-config", "--cflags", "--libs", "dunnock-text", env=environment).split()
    as_c99 = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-xc", "-"]
    run("gcc", *flags, *as_c99, input="#include <dunnock.h>")
    run("gcc", "-std=c23", "-pedantic", "-Wall", "-Werror", "-fsanitize=address", ROOT / "tests/c/api_test.c", *flags)
    result, loss, *ids = run("./a.out", "linear.onnx", language, env=environment).split()
    trainer = dunnock.Trainer("linear.onnx", optimizer=dunnock.SGD(lr=0.05))
    assert float(result) == pytest.approx((x @ weights)[1, 2])
    assert float(loss) == pytest.approx([trainer.step([x], [2, 0]) for _ in range(2)][1])
    assert list(map(int, ids)) == dunnock.Generator(language).generate_ids([1, 2, 3], 9)


def test_the_runtime_needs_no_other_library_and_exports_only_public_names(prefix):
    needed = re.findall(r"NEEDED +(\w+)", run("objdump", "-p", prefix / "lib/libdunnock.so"))
    assert set(needed) <= {"libstdc", "libgcc_s", "libm", "libc", "ld"}
    public = set(re.findall(r"\w+", " ".join(header.read_text() for header in prefix.glob("include/dunnock/*"))))
    exported = run("nm", "-DCj", "--defined-only", *prefix.glob("lib/libdunnock*.so"))
    names = re.findall(r"^(?:.* for )?([\w:~]+)[^\n]*(?<!:)$", exported, re.MULTILINE)
    assert all(
        re.fullmatch(r"dnk_\w+|dunnock(::~?\w+){1,2}", name) and set(re.findall(r"\w+", name)) <= public
        for name in names
    )
    assert set(re.findall(r"\b(dnk_\w+)\(", (prefix / "include/dunnock/dunnock.h").read_text())) <= set(names)


def test_the_examples(prefix):
    sample_files.write_all(Path())
    run("cmake", "-G", "Ninja", "-S", ROOT / "examples", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    for number, colour in enumerate(sample_files.COLOURS):
        assert run("out/classify", "model.onnx", f"photos/{colour}/0.jpg").startswith(f"class {number},")
    with Path("speech.raw").open() as sound:
        assert (
            run("out/stream_audio", "silero_vad.onnx", "state", "stateN", stdin=sound)
            == "0.000 s: 0.1111\n0.032 s: 0.1806\n"
        )
    assert "3 of 3 new photos are right" in run(
        sys.executable, ROOT / "examples/personalise.py", "model.onnx", "photos", "mine.safetensors"
    )


@pytest.mark.skipif("DUNNOCK_SLOW_TESTS" not in os.environ, reason="DUNNOCK_SLOW_TESTS is not set")
@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76", "max"])
def test_the_static_arm_program_runs_and_trains(cpu):
    run("make", "-C", ROOT, "board")
    run(ROOT / "cmake/install_packages.sh", "qemu-user")
    sample_files.write_all(Path())
    on_board = ["qemu-aarch64", "-cpu", cpu, ROOT / "build/board/dunnock"]
    run(PROGRAM, "quantize", "model.onnx", "--data", "photos", "-o", "int8.onnx", "--max-error", 1)
    for model in ("model.onnx", "int8.onnx"):
        run(PROGRAM, "run", model, "-i", "photo.jpg", "-o", "here")
        assert "agrees" in run(*on_board, "compare", model, "-i", "photo.jpg", "--expected", "here")
    Path("r.toml").write_text('model = "model.onnx"\nepochs = 2\n[data]\nfolder = "photos"')
    here, there = (
        json.loads(run(*program, "train", "r.toml", "--restart", "--json"))["epochs"][1]["loss"]
        for program in ([PROGRAM], on_board)
    )
    assert there == pytest.approx(here, rel=1e-5)
