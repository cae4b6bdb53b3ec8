#!/usr/bin/env bash
# run.sh PROGRAM FOLDER SECONDS|short [SOURCE...]
# A timed run carries on from the inputs that FOLDER has kept. A short one starts afresh, from a fixed seed.
set -euo pipefail
program=$1 folder=$2 length=$3
shift 3
here=$(dirname "$0")
name=${program##*/fuzz_}

options=(-max_len=4096 -timeout=60 -print_final_stats=1 "-artifact_prefix=$folder/")
if [[ $length == short ]]; then
    corpus=$folder/short
    rm -rf "$corpus"
    options+=(-seed=1 -runs=20000 -max_total_time=3)
else
    corpus=$folder/corpus
    options+=("-max_total_time=$length")
fi
mkdir -p "$corpus" "$folder/tmp"
trap 'rm -rf "$folder/tmp"' EXIT

# The words that the sources look for make a dictionary that is never out of date.
if (($#)); then
    grep -hv '^#include' "$@" | grep -oE '"[A-Za-z0-9_/.-]{2,60}"' | sort -u >"$folder/words"
    printf '"%s"\n' null true '[]' '{}' 2147483648 9223372036854775807 -9223372036854775808 1e308 >>"$folder/words"
    options+=("-dict=$folder/words")
fi

# The sanitizers of clang 14 cannot cope with the wider address randomisation of recent kernels.
fixed=()
setarch -R true 2>/dev/null && fixed=(setarch -R)

TIMEFORMAT='%1R s (%1U s user, %1S s system)'
if times=$({ time TMPDIR=$(realpath "$folder/tmp") UBSAN_OPTIONS=print_stacktrace=1 \
    "${fixed[@]}" "$program" "${options[@]}" "$corpus" "$here/seeds/$name" >"$folder/log" 2>&1; } 2>&1); then
    echo "fuzz $name: $(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log") inputs in $times"
else
    grep -av '^#[0-9]' "$folder/log" | tail -n 80
    echo "fuzz $name: failed after $times; to repeat it, run $program on the input that is named above"
    exit 1
fi
