#!/bin/bash
# Installs what is missing, builds, and runs every test. Needs root.
#   tests/run.sh                    all three stages
#   tests/run.sh lint               formatting and static analysis
#   tests/run.sh unit               unit tests, simulations and brief fuzzing, under ASan and UBSan
#   tests/run.sh e2e [PYTEST_ARG]   real tunnels between network namespaces, on what the quickstart builds
set -uo pipefail
cd "$(dirname "$0")/.." || exit

jobs=$(nproc)
passed=0
failed=0

# Adds a stage's counts to the totals. A stage that went wrong, or ran nothing, counts at least one failure.
tally() {
    local status=$1 stage_passed=${2:-0} stage_failed=${3:-0}
    ((stage_failed == 0 && (status != 0 || stage_passed == 0))) && stage_failed=1
    passed=$((passed + stage_passed))
    failed=$((failed + stage_failed))
}

# Run a second time, or in another clone, the compiler has little left to do.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

stage_lint() {
    tests/lint.sh
    local status=$?
    tally $status $((status == 0))
}

stage_unit() {
    { cmake --preset check --log-level=WARNING >/dev/null && cmake --build build/check --parallel "$jobs" -- --quiet; } ||
        { tally 1; return; }
    UBSAN_OPTIONS=print_stacktrace=1 ctest --test-dir build/check --parallel "$jobs" --timeout 900 --output-on-failure
    local status=$? counts
    # A doctest program counts as its cases, and a fuzz target as one test.
    read -ra counts < <(awk '
        /^\[doctest\] test cases:/ { cases = 1; passed += $6; failed += $9 }
        /^Test Passed/ && !cases { passed++ }
        /^Test Failed/ && !cases { failed++ }
        /^Test (Passed|Failed)/ { cases = 0 }
        END { print passed + 0, failed + 0 }' build/check/Testing/Temporary/LastTest.log)
    tally $status "${counts[@]}"
}

stage_e2e() {
    ((EUID == 0)) || { echo "The namespace tests need root: use sudo." >&2; tally 1; return; }
    tests/setup/unpack.sh || { tally 1; return; }
    # The README's first command builds the binary that all these tests run, and that they install.
    env -u VPN CXXFLAGS=-Werror examples/quickstart.sh | grep -v '^\[[0-9]*/[0-9]*\] ' || { tally 1; return; }
    local report=build/release/e2e.xml
    rm -f $report
    # These tests mostly wait for timers, so several share a core.
    VPN=build/release/vpn /usr/bin/python3 -B -m pytest tests/e2e --quiet -ra --numprocesses $((jobs > 4 ? 12 : jobs * 3)) \
        --junitxml $report "$@"
    local status=$? counts
    read -ra counts < <(/usr/bin/python3 -c '
import sys, xml.etree.ElementTree as xml
outcomes = [{child.tag for child in case} for case in xml.parse(sys.argv[1]).iter("testcase")]
print(sum(not tags & {"failure", "error", "skipped"} for tags in outcomes),
      sum(bool(tags & {"failure", "error"}) for tags in outcomes))' $report)
    tally $status "${counts[@]}"
}

case ${1-} in
"") stages=(lint unit e2e) ;;
lint | unit | e2e) stages=("$1") && shift ;;
*) echo "usage: tests/run.sh [lint | unit | e2e [PYTEST_ARG...]]" >&2 && exit 2 ;;
esac

tests/install.sh build demo lint test || exit
for stage in "${stages[@]}"; do
    echo "== $stage"
    start=$SECONDS
    case $stage in
    lint) stage_lint ;;
    unit) stage_unit ;;
    e2e) stage_e2e "$@" ;;
    esac
    echo "== $stage took $((SECONDS - start)) s"
done
echo "$passed passed, $failed failed"
((failed == 0))
