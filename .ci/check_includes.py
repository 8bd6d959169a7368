"""Checks that each folder of src/ includes only what stands below it. docs/architecture.md explains the order."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "dunnock",
    "core",
    "graph",
    "ops",
    "eval",
    "formats",
    "passes",
    "plan",
    "backends",
    "runtime",
    "generate",
    "quantize",
    "train",
    "c_api",
    "media",
    "text",
]
# A sub-folder of one of these is private to itself and to the files directly in its parent.
PRIVATE = {"formats", "backends"}
PLUGINS = {"opencl", "tosa"}


def fault(source: Path, header: Path) -> str | None:
    if source.parts[:3] == ("backends", "cpu", "simd"):
        allowed = header.as_posix().startswith("backends/cpu/simd")
        return None if allowed else "code for one instruction set may include only simd.h and its own folder"
    if source.parts[0] == "backends" and source.parts[1] in PLUGINS:
        allowed = header.parts[0] == "dunnock" or header.parts[:2] == source.parts[:2]
        return None if allowed else "a plug-in may include only public headers and its own folder"
    if header.parts[0] not in LAYERS:
        return None
    if LAYERS.index(header.parts[0]) > LAYERS.index(source.parts[0]):
        return f"{source.parts[0]}/ stands below {header.parts[0]}/"
    is_private = header.parts[0] in PRIVATE and len(header.parts) > 2
    if is_private and source.parts[:2] != header.parts[:2] and source.parent != Path(header.parts[0]):
        return f"{header.parts[0]}/{header.parts[1]}/ is private"
    return None


def main() -> int:
    faults = []
    for base in (ROOT / "include", ROOT / "src"):
        for path in sorted(path for path in base.rglob("*") if path.suffix in {".h", ".hpp", ".cc"}):
            for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                if reason := fault(path.relative_to(base), Path(header)):
                    faults.append(f"{path.relative_to(ROOT)} includes {header}: {reason}")
    print("\n".join(faults) or "The includes follow the layers.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
