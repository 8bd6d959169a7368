#!/usr/bin/env bash
# Usage: run.sh BUILD_FOLDER SECONDS [onnx|tflite|input|language ...]
# Fuzzes each kind of file from the seeds in BUILD_FOLDER/seeds. A finding is saved in BUILD_FOLDER.
set -euo pipefail
folder=$1
seconds=$2
shift 2
for kind in "$@"; do
  mkdir -p "$folder/corpus/$kind"
  DUNNOCK_FUZZ_TARGET=$kind "$folder/fuzz/dunnock_fuzz" -max_total_time="$seconds" -max_len=8192 -timeout=20 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/$kind-" "$folder/corpus/$kind" "$folder/seeds/$kind"
done
