#!/usr/bin/env bash
# Usage: check_instruction_sets.sh BUILD_FOLDER [TOOL_PREFIX]
# Checks that no code for one instruction set can be reached from another, and that Arm code avoids the crypto
# instructions, which it is compiled with but a Raspberry Pi 4 lacks.
set -euo pipefail
for folder in "$1"/CMakeFiles/dunnock_*.dir; do
  [ -d "$folder/src/backends/cpu/simd" ] || continue
  name=$(basename "$folder" .dir)
  name=${name#dunnock_}
  mapfile -t objects < <(find "$folder" -name '*.o')
  symbols=$("${2:-}nm" --demangle --defined-only --extern-only "${objects[@]}")
  if grep -E '^[0-9a-f]+ [TWi] ' <<<"$symbols" | grep -v "dunnock::cpu::$name::"; then
    echo "These functions are compiled for $name, but are outside its namespace." >&2
    exit 1
  fi
  if "${2:-}objdump" -d "${objects[@]}" | grep -P '\t(aes|sha1|sha256|pmull)'; then
    echo "$name uses crypto instructions." >&2
    exit 1
  fi
  echo "$name keeps to itself."
done
