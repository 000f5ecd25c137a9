#!/usr/bin/env bash
# Builds a wheel for any Linux with glibc 2.28 or later, into the folder that is named or into dist. Zig links
# it against that glibc, whichever this machine has.
set -euo pipefail
out=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/.."

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet 'maturin[zig]>=1.9,<2'
PATH=$tools/bin:$PATH maturin build --quiet --release --locked --zig --compatibility manylinux_2_28 --out "$out"
