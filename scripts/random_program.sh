#!/usr/bin/env bash
# Builds the seeded random program with cc, and runs a range of its seeds under `vramp run`.
#
#     scripts/random_program.sh VRAMP FIRST_SEED COUNT [FLAGS FOR VRAMP RUN]...
#
# It uses the GPU, unless STANDIN names the stand-in driver (target/debug/libcuda_standin.so).
# JOBS processes share the seeds (1). PAGE is the size of a page, and the budget is eight of them. It is
# 2 MiB on a GPU, and 64 KiB on the stand-in, which makes the same moves with fewer bytes.
set -euo pipefail

# The shell's arithmetic would wrap a longer number, and take one with a leading zero as octal.
whole='[1-9][0-9]{0,8}'
if (($# < 3)) || [[ ! "$2 $3 ${JOBS:-1}" =~ ^(0|$whole)\ $whole\ $whole$ ]]; then
    echo "usage: [STANDIN=LIBRARY] [JOBS=N] [PAGE=BYTES] $0 VRAMP FIRST_SEED COUNT [FLAGS]..." >&2
    echo "FIRST_SEED is from 0, and COUNT and JOBS from 1, to 999999999" >&2
    exit 2
fi
vramp=$1 first=$2 count=$3 jobs=$((${JOBS:-1} < $3 ? ${JOBS:-1} : $3))
shift 3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
(cd "$(dirname "$0")/../crates/vramp-cli/tests/programs" &&
    "${CC:-cc}" -std=gnu11 -O3 -g -Wall -Wextra -pthread random.c -ldl -o "$folder/random")

if [[ -n ${STANDIN:-} ]]; then
    page=${PAGE:-65536}
    ln -s "$(realpath -e "$STANDIN")" "$folder/libcuda.so.1"
    export LD_LIBRARY_PATH=$folder STANDIN_GRANULARITY_BYTES=$page STANDIN_VRAM_BYTES=$((16 * page))
    vram=50% # As a size it could be below the least that a GPU can work with.
else
    page=${PAGE:-2097152}
    vram=$((8 * page))
fi
budget=$((8 * page))

pids=()
for ((job = 0; job < jobs; job++)); do
    start=$((count * job / jobs)) end=$((count * (job + 1) / jobs))
    "$vramp" run --quiet --vram "$vram" --host "$((page / 4))KiB" --stats "$folder/$job.json" "$@" -- \
        "$folder/random" $((first + start)) $((end - start)) "$budget" >"$folder/$job.out" &
    pids+=($!)
done
failed=0
for job in "${!pids[@]}"; do
    wait "${pids[job]}" && [[ $(<"$folder/$job.out") == passed ]] || failed=$((failed + 1))
done
fail() { echo "random_program.sh: $1" >&2 && exit 1; }
((failed == 0)) || fail "$failed of $jobs processes failed; see above"

figure() { sed -n "s/^  \"$1\": \([0-9]*\).*/\1/p" "$folder/$job.json"; }
fetched=0 launches=0 from_host=0
for job in "${!pids[@]}"; do
    (($(figure bytes_in) > 0 && $(figure peak_live_bytes) > budget)) || fail "nothing was paged; run more seeds"
    (($(figure peak_held_bytes) <= budget)) || fail "vramp held more than its budget"
    (($(figure live_bytes) == 0)) || fail "vramp counts live bytes after the last free"
    fetched=$((fetched + $(figure bytes_in) / page)) launches=$((launches + $(figure launches)))
    from_host=$((from_host + $(figure launches_from_host)))
done
echo "$count seeds passed: $fetched pages fetched, $launches launches, $from_host from host memory"
