"""Runs the code blocks of the README and the docs, page by page, beside small stand-ins for their files.

A block with a command that builds or installs from the checkout takes minutes. It runs only with DUNNOCK_SLOW_TESTS=1,
in a fresh clone. Otherwise its targets of make only have to exist.
"""

import os
import re
import sys
from pathlib import Path

import dunnock
import numpy as np
import pytest

import generate_operators
import sample_files
from program import PROGRAM, ROOT, run

PAGES = {
    page.name: page.read_text() for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]
}
IS_SLOW = re.compile(r"^(make|pip)\b", re.MULTILINE)
CPP_FRAME = """#include <dunnock/dunnock.hpp>
#include <iostream>
extern float* pixels;
extern dunnock::Tensor weights, images, labels;
"""


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def mentions(start):
    """What stands in backticks in the running text of any page, and starts so."""
    return {found for text in PAGES.values() for found in re.findall(rf"(?<!`)`({start}[^`\n]*)`", text)}


def test_the_operator_table_is_current():
    assert generate_operators.PAGE.read_text() == generate_operators.render(), "run docs/generate_operators.py"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    home = ROOT if (ROOT / page).exists() else ROOT / "docs"
    for file, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", PAGES[page]):
        path = home / (file or page)
        assert path.exists(), file
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
            anchor
        )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_blocks_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(PROGRAM).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    sample_files.write_all(tmp_path)
    for name, target in {"build": Path(PROGRAM).parent, "examples": ROOT / "examples"}.items():
        Path(name).symlink_to(target)
    # A block that is a file names itself in its first line.
    for _, code in [*blocks_of("recipes.md")[:1], *blocks_of(page)]:
        if named := re.match(r"(?:#|/\*) (\w+\.(?:toml|c))\b", code):
            Path(named[1]).write_text(code)
    images, labels = np.repeat(sample_files.IMAGE, 4, 0), np.arange(4) % 3
    names = {
        "dunnock": dunnock,
        "np": np,
        "array": images[:1],
        "arrays": [images[:1]] * 3,
        "images": images,
        "labels": labels,
    }
    names |= {"other_images": images, "other_labels": labels, "frames": np.zeros((2, 1, 512), np.float32)}
    fragments = []
    for language, code in blocks_of(page):
        if language == "python":
            exec(code, names)
        elif language == "cpp":
            fragments.append(f"void block{len(fragments)}() {{\n{re.sub('#include.*', '', code)}}}\n")
        elif language == "sh" and IS_SLOW.search(code):
            run("make", "-n", "-C", ROOT, "all", *re.findall(r"^make +([a-z]\w*)", code, re.MULTILINE))
        elif language == "sh":
            run("bash", "-eo", "pipefail", "-c", code)
    if fragments:
        run(
            "g++",
            "-std=c++23",
            "-fsyntax-only",
            f"-I{ROOT}/include",
            "-xc++",
            "-",
            input=CPP_FRAME + "".join(fragments),
        )


# A name alone, such as `dunnock train`, is no command. The words in capitals stand for the user's own.
def test_the_commands_in_running_text_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample_files.write_all(tmp_path)
    Path("RECIPE.toml").write_text('model = "model.onnx"\nepochs = 1\n[data]\nfolder = "photos"')
    stand_ins = {
        "MODEL": "model.onnx",
        "-i FILE": "-i photo.jpg",
        "-o FILE": "-o out.onnx --max-error 1",
        "PATH": "photos",
    }
    commands = {command for command in mentions("dunnock ") if re.search("[A-Z]|devices", command)}
    assert len(commands) >= 9
    for command in commands:
        words = command.replace("generate MODEL", "generate model.gguf --max-tokens 2")
        run(PROGRAM, *re.sub("|".join(stand_ins), lambda found: stand_ins[found[0]], words).split()[1:])
    for command in mentions("dunnock ") - commands:
        assert set(re.findall(r"--[\w-]+", command)) <= set(
            re.findall(r"--[\w-]+", run(PROGRAM, command.split()[1], "-h"))
        )
    for command in mentions("pytest "):
        run(sys.executable, "-m", *command.split(), "--collect-only", cwd=ROOT)
    for command in mentions("make"):
        run("bash", "-c", f"{command} -n", cwd=ROOT)


@pytest.mark.skipif("DUNNOCK_SLOW_TESTS" not in os.environ, reason="DUNNOCK_SLOW_TESTS is not set")
def test_the_blocks_that_build_run_in_a_fresh_clone(tmp_path):
    run("git", "clone", ROOT, tmp_path / "clone")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    environment = {key: value for key, value in os.environ.items() if key not in ("DUNNOCK_SLOW_TESTS", "PYTHONPATH")}
    environment["PATH"] = f"{tmp_path}/venv/bin:{os.environ['PATH']}"
    for code in (
        code for page in PAGES for language, code in blocks_of(page) if language == "sh" and IS_SLOW.search(code)
    ):
        run("bash", "-eo", "pipefail", "-c", code, cwd=tmp_path / "clone", env=environment)
