"""Models the inner loops of the Arm kernels with llvm-mca, since they cannot be timed here.

`make arm_loops` runs it. LLVM_MCA names the tool, from version 19 on.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CORES = {"cortex-a55": 2, "neoverse-n1": 2, "neoverse-v2": 3}  # How many of the instruction sets below each one has.
SETS = ["neon", "neon_dot", "neon_i8mm"]
# The widest tile of each product: its name, set, file, and a pattern for the function.
LOOPS = [
    ("fp32", "neon", "gemm", r"multiply_tiles<.*FloatDot>, 6, 4>"),
    ("fp32 depthwise 3x3", "neon", "window", r"WindowOp\)0, 3, 1>::tiles<8, false>"),
    ("fp16", "neon_dot", "half_gemm", r"multiply_tiles<.*HalfDot>, 6, 4>"),
    ("bf16", "neon_i8mm", "half_gemm", r"multiply_tiles<.*BFloatDot>, 6, 4>"),
    ("int8 with sdot", "neon_dot", "integer_gemm", r"multiply_tiles<.*, false, true>, 6, 4>"),
    ("int8 with smmla", "neon_i8mm", "integer_gemm", r"multiply_tiles<.*::ByteDot, false, true>, 6, 4>"),
]
MULTIPLIES = re.compile(r"(fmla|sdot|smmla|bfdot)\b")
ROUNDS = 200


def output_of(*command: object, text: str = "") -> str:
    return subprocess.run([*map(str, command)], input=text, capture_output=True, text=True, check=True).stdout


def loops_of(path: Path, function: str) -> Iterator[list[str]]:
    """The instructions from the target of each backward branch up to it, if there is no other branch among them."""
    listing = output_of("aarch64-conda-linux-gnu-objdump", "-dC", "--no-show-raw-insn", path)
    body = next(part for part in listing.split("\n\n") if re.search(function, part.partition("\n")[0]))
    lines = {int(address, 16): text for address, text in re.findall(r"^ *(\w+):\t(.*)", body, re.MULTILINE)}
    for end, text in lines.items():
        if (branch := re.match(r"(b\.\w+\t|cbn?z\t\w+, )(\w+) <", text)) and (start := int(branch[2], 16)) < end:
            loop = [lines[address] for address in range(start, end, 4)]
            if not any(re.match(r"(b|b\.\w+|bl|[ct]bn?z)\t", line) for line in loop):
                yield [*loop, f"{branch[1]}."]


def multiplies_in(loop: list[str]) -> list[str]:
    return [line for line in loop if MULTIPLIES.match(line)]


def cycles_of(loop: list[str], core: str) -> float:
    tool = os.environ.get("LLVM_MCA", "llvm-mca")
    report = output_of(tool, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ROUNDS}", text="\n".join(loop))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ROUNDS


def main() -> None:
    folder = Path(sys.argv[1] if sys.argv[1:] else "build/arm")
    print(f"| Loop | Multiplies | Others | Spills | {' | '.join(CORES)} |\n|---|{'--:|' * (3 + len(CORES))}")
    for name, isa, file, function in LOOPS:
        path = folder / f"CMakeFiles/dunnock_{isa}.dir/src/backends/cpu/simd/{file}.cc.o"
        loop = max(loops_of(path, function), key=lambda each: len(multiplies_in(each)) ** 2 / len(each))
        multiplies = multiplies_in(loop)
        # The pipes' rate is that of the loop with nothing but its multiplies.
        shares = [
            f"{cycles_of(multiplies, core) / cycles_of(loop, core):.0%}" if isa in SETS[:count] else ""
            for core, count in CORES.items()
        ]
        spills = sum("[sp" in line for line in loop)
        print(f"| {name} | {len(multiplies)} | {len(loop) - len(multiplies)} | {spills} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
