"""Our TFLite schema and operator names against LiteRT's."""

import inspect
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as litert

FOLDER = Path(__file__).resolve().parents[2] / "src/formats/tflite"
SCHEMA = (FOLDER / "schema.fbs").read_text()
SLOTS = {
    "byte": "Int8",
    "ubyte": "Uint8",
    "int": "Int32",
    "uint": "Uint32",
    "ulong": "Uint64",
    "bool": "Bool",
    "float": "Float32",
}
UNIONS = dict(re.findall(r"union (\w+) \{(.*?)\}", SCHEMA, re.DOTALL))


def test_fields_have_the_same_slots_types_and_defaults():
    checked = 0
    for table, body in re.findall(r"table (\w+) \{(.*?)\}", SCHEMA, re.DOTALL):
        slot = -1
        for name, kind, default, deprecated in re.findall(r"(\w+): (\S+?)(?: = (\w+))?( \(deprecated\))?;", body):
            slot += 2 if kind in UNIONS else 1
            if not deprecated:
                adder = inspect.getsource(getattr(litert, f"{table}Add{name.title().replace('_', '')}"))
                found = re.search(r"Prepend(\w+)Slot\((\d+), .*, ([\d.]+)\)", adder)
                assert (found[1], int(found[2]), float(found[3])) == (
                    SLOTS.get(kind, "UOffsetTRelative"),
                    slot,
                    float(default or 0),
                )
                checked += 1
    assert checked > 80


def test_union_members_have_the_same_numbers():
    for union, body in UNIONS.items():
        for member, number in re.findall(r"(\w+) = (\d+)", body):
            assert getattr(getattr(litert, union), member) == int(number)


def test_operator_names_have_the_same_codes():
    names = re.findall(r'"(\w+)"', (FOLDER / "builtin_names.h").read_text())
    assert [getattr(litert.BuiltinOperator, name) for name in names] == list(range(len(names)))
