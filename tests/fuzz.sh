#!/bin/bash
# Fuzzes each target, or those named, for so many seconds. JOBS says how many run at once; two by default.
#   tests/fuzz.sh SECONDS [NAME...]
# What they learn stays in build/fuzz/corpus, and the next run starts from there.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ ${1-} =~ ^[1-9][0-9]*$ ]] || { echo "usage: tests/fuzz.sh SECONDS [NAME...]" >&2 && exit 2; }
seconds=$1
shift
names=("$@")
(($#)) || mapfile -t names < <(basename -s .cpp tests/fuzz/fuzz_*.cpp | cut -d _ -f 2-)

cmake --preset fuzz --log-level=WARNING >/dev/null
cmake --build build/fuzz --parallel "$(nproc)" --target "${names[@]/#/fuzz_}" -- --quiet
printf '%s\n' "${names[@]}" | xargs -P "${JOBS:-2}" -I NAME tests/fuzz/run_target.sh build/fuzz/fuzz_NAME "$seconds"
