#!/bin/bash
# Runs one libFuzzer program, and prints a line of figures, or the failure and a command that repeats it.
#   tests/fuzz/run_target.sh PROGRAM            as in CI: the same few inputs every time
#   tests/fuzz/run_target.sh PROGRAM SECONDS    new ones, for so long
set -uo pipefail
export LC_ALL=C UBSAN_OPTIONS=print_stacktrace=1
# These make allocations cheaper. Repeating a failure without them shows where the memory came from.
export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=8
program=$(realpath "$1") seconds=${2-}
name=${program##*/fuzz_}
work=$(dirname "$program")
cd "$(dirname "$0")/../.." || exit

# A few seconds' worth.
case $name in
connection) runs=400 ;;
reload | tcp) runs=120 ;;
config | line | management) runs=800 ;;
data | keys | netlink) runs=2000 ;;
control | push | resolv_conf) runs=8000 ;;
*) runs=30000 ;;
esac

# The dictionary is the words that the code under test has in quotes.
case $name in
config | push | reload) sources=(core/config/table) ;;
connection | control) sources=(core/client core/peering core/server) ;;
management) sources=(core/status) ;;
proxy) sources=(core/proxy) ;;
helper) sources=(platform/helper) ;;
journal | resolv_conf) sources=(platform/host) ;;
*) sources=() ;;
esac

mkdir -p "$work"/{corpus/"$name",logs,failures}
log=$work/logs/$name.log failure=$work/failures/$name
seeds=(tests/fuzz/corpus/"$name"/*)
# The entropic schedule takes time in the square of the features, which is more than the larger targets take.
options=(-entropic=0 -print_funcs=0 -seed_inputs="$(IFS=, && echo "${seeds[*]}")" -exact_artifact_path="$failure" -timeout=60)
[[ $name == netlink ]] && options+=(-max_len=2048)
if ((${#sources[@]})); then
    grep -rhoE '"[[:alnum:]][[:alnum:]_:,.=-]{1,40} ?"' "${sources[@]}" | sort -u >"$work/logs/$name.dict"
    options+=(-dict="$work/logs/$name.dict")
fi
if [[ $seconds ]]; then
    options+=(-max_total_time="$seconds" "$work/corpus/$name")
else
    # What the code has compared includes addresses, which differ from one machine to the next.
    options+=(-seed=1 -runs="$runs" -use_cmp=0)
fi

# Some of UBSan's checks branch on addresses, and so would steer the fuzzer by chance. A container may refuse this.
launcher=(setarch --addr-no-randomize)
"${launcher[@]}" true 2>/dev/null || launcher=()

rm -f "$failure"
if "${launcher[@]}" "$program" "${options[@]}" >"$log" 2>&1; then
    awk -v name="$name" '$2 == "DONE" { print name ": " substr($1, 2) " runs, " $4 " edges" }' "$log"
    exit
fi
grep -vE '^#[0-9]+\s+(NEW|REDUCE|pulse)|^\s+NEW_FUNC' "$log" | tail -n 150
echo "$name: FAILED; see $log"
[[ -e $failure ]] && echo "To repeat it: echo '$(base64 -w 0 "$failure")' | base64 -d >input && ${program#"$PWD"/} input"
exit 1
