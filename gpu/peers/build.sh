#!/usr/bin/env bash
# Builds the peers of tasks.py with CUDA 13, for Hopper unless ARCH names another. It needs no GPU.
# CCCL_INCLUDE is the folder that holds cuda/experimental/stf.cuh, as in conda-forge's cccl 3.2.
set -euo pipefail
(($# == 3)) || { echo "usage: build.sh NVCC CCCL_INCLUDE OUT" >&2; exit 2; }
nvcc=$1 cccl=$2 out=$3
toolkit=$(dirname "$(realpath "$(command -v "$nvcc")")")/..

mkdir -p "$out"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

for peer in stf xpotrf; do
    object=$scratch/$peer.o
    "$nvcc" -std=c++17 -O3 -DNDEBUG -arch="${ARCH:-sm_90}" --expt-relaxed-constexpr --extended-lambda \
        -I"$cccl" -c "$(dirname "$0")/$peer.cu" -o "$object"
    # NVIDIA's wheels have no libcuda to link against, so this one lends the names.
    nm -u "$object" | awk '$2 ~ /^cu[A-Z]/ { print "void " $2 "(void) {}" }' |
        cc -shared -x c - -Wl,-soname,libcuda.so.1 -o "$scratch/libcuda.so"
    "$nvcc" -arch="${ARCH:-sm_90}" "$object" -o "$out/$peer" -L"$toolkit/lib" -L"$scratch" -lcuda \
        -Xlinker=-s,-rpath,/usr/local/cuda/lib64,-l:libcublas.so.13,-l:libcusolver.so.12
done
