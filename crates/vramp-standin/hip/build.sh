#!/usr/bin/env bash
# Builds a libamdhip64.so and a libhiprtc.so for tests in OUT, against ROCm 7's headers and a hiprtc.h.
# HIP_INCLUDE lists their folders, with colons between.
#   build.sh OUT HIP_INCLUDE standin LIBCUDA_STANDIN CUDA_INCLUDE   over the CUDA stand-in
#   build.sh OUT HIP_INCLUDE nvidia NVCC_FLAG...                    over an NVIDIA card. The flags must
#                                                                   find hip/nvidia_detail and NVRTC.
set -euo pipefail
here=$(dirname "$0") out=$1 include=$2 kind=$3
shift 3
compile=("${CXX:-c++}" -std=c++17 -shared -fPIC -Wall -Wextra -Werror)
mkdir -p "$out"

CPLUS_INCLUDE_PATH=$include "${compile[@]}" "$here/amd.cpp" -Wl,-soname,libamdhip64.so,-Bsymbolic,-z,nodelete \
    -ldl -o "$out/libamdhip64.so"
ln -sf libamdhip64.so "$out/libhiprtc.so"

if [[ $kind == standin ]]; then
    # Under its own soname, the stand-in would pass for an NVIDIA driver. The new one has the same length.
    LC_ALL=C sed 's/libcuda\.so\.1/libstandin.1/g' "$1" >"$out/libstandin.1"
    "${compile[@]}" -isystem "$2" "$here/over_standin.cpp" "$out/libstandin.1" -Wl,-z,defs,-rpath,'$ORIGIN' \
        -o "$out/libhip_below.so"
else
    nvcc -std=c++17 -shared -Xcompiler=-fPIC,-w "$here/over_nvidia.cu" "$@" -lcuda -Xlinker=-z,defs \
        -o "$out/libhip_below.so"
fi
