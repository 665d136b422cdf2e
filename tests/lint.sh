#!/bin/bash
# Formatting and static analysis of all the code. JOBS limits how many compilers run at once.
#   tests/lint.sh [format | layers | shell | python | alone | tidy]...
# shellcheck disable=SC2317  # the checks are called by name
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# Runs the command that follows a name pattern on every source file that fits it.
on_files() {
    find app core crypto platform examples tests -type f -name "$1" -print0 | xargs -0 "${@:2}"
}

check_format() {
    on_files '*.[ch]pp' clang-format --dry-run --Werror
}

check_layers() {
    /usr/bin/python3 tests/check_layers.py
}

check_shell() {
    on_files '*.sh' shellcheck .ci/run
}

check_python() {
    on_files '*.py' flake8 --max-line-length 120 &&
        MYPYPATH=tests/e2e mypy --strict --cache-dir build/mypy --no-error-summary tests/*.py tests/e2e/harness
}

# CI's builds take files in batches, where one can lean on another's includes. This makes no code, so it is quick.
check_alone() {
    cmake --preset dev -B build/alone --log-level=WARNING >/dev/null || return
    /usr/bin/python3 -c '
import json, re
for entry in json.load(open("build/alone/compile_commands.json")):
    print(re.sub(r" -o \S+", "", entry["command"]), "-fsyntax-only")' |
        xargs -d '\n' -P "${JOBS:-$(nproc)}" -I COMMAND sh -c "${CMAKE_CXX_COMPILER_LAUNCHER-} COMMAND"
}

# It reads unity batches, so that library headers are parsed once a batch, not once a file.
check_tidy() {
    cmake --preset tidy --log-level=WARNING >/dev/null || return
    sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/tidy/compile_commands.json |
        xargs -d '\n' -n 1 -P "${JOBS:-$(nproc)}" clang-tidy -p build/tidy --quiet --config-file=.clang-tidy \
            --extra-arg=-Wno-unknown-warning-option \
            --header-filter="^$PWD/(app|core|crypto|platform|tests)/" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

(($#)) || set -- format layers shell python alone tidy
status=0
for check; do
    start=$SECONDS
    if "check_$check"; then outcome=ok; else outcome=FAILED status=1; fi
    echo "$check: $outcome ($((SECONDS - start)) s)"
done
exit $status
