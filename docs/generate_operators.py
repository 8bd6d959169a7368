"""Writes docs/operators.md from the operator tables of the built library. A test checks that it is current."""

from pathlib import Path

import dunnock

PAGE = Path(__file__).with_name("operators.md")
MARKER = "<!-- The rest is written by generate_operators.py. -->\n"


def render() -> str:
    operators = sorted(dunnock.supported_operators(), key=lambda operator: operator.name)
    rows = [f"| {op.name} | {op.attributes.replace(' ', ', ')} |\n" for op in operators if op.format == "onnx"]
    names = [f"{op.name}\n" for op in operators if op.format == "tflite"]
    onnx = f"\n## ONNX: {len(rows)} operators\n\n| Operator | Attributes |\n|---|---|\n{''.join(rows)}"
    tflite = f"\n## TFLite: {len(names)} operators\n\n{''.join(names).replace(chr(10), ',' + chr(10))[:-2]}.\n"
    return PAGE.read_text().partition(MARKER)[0] + MARKER + onnx + tflite


if __name__ == "__main__":
    PAGE.write_text(render())
