#!/usr/bin/env bash
# Fills target/inputs with the folders that test.py and bench.py need, or with those that are named.
# It needs the network, micromamba, CUDA 13's nvcc and the .venv of scripts/test.sh, but no GPU.
# HIP_DEB names a libamdhip64-dev package of version 5.7, where apt has no such version.
set -euo pipefail
deb=${HIP_DEB:+$(realpath -- "$HIP_DEB")}
cd "$(dirname "$0")/.."

fail() { echo "inputs.sh: $*" >&2; exit 1; }
need() { command -v "$1" >/dev/null || fail "$name needs $1; $2"; }
conda() {
    need micromamba "install it"
    micromamba create --quiet --yes --channel conda-forge "$@" >/dev/null
}
pip() {
    need .venv/bin/python "run scripts/test.sh"
    .venv/bin/python -m pip --quiet --disable-pip-version-check "$@"
}

# Each of these makes the folder $1, and may use $scratch.

fetch-hip-include() {
    need dpkg-deb "install dpkg"
    if [[ -z $deb ]]; then
        (cd "$scratch" && apt-get download -qq 'libamdhip64-dev=5.7.*') ||
            fail "apt has no libamdhip64-dev 5.7; download Debian 13's, and name the file in HIP_DEB"
        deb=$(echo "$scratch"/*.deb)
    fi
    [[ $(dpkg-deb --field "$deb" Package Version) == *libamdhip64-dev*": 5.7."* ]] ||
        fail "$deb is not libamdhip64-dev 5.7; download Debian 13's, and name the file in HIP_DEB"
    dpkg-deb --extract "$deb" "$scratch/deb"
    pip install --no-deps --target "$scratch/wheel" 'nvidia-cuda-profiler-api==13.0.*'
    need micromamba "install it"
    scripts/install_hip.sh
    mkdir -p "$1/nvidia"
    cp -r .venv/hip/7/include/hip "$1"
    cp .venv/hip/6/include/hip/hiprtc.h "$1/hip"
    # HIP's CUDA headers include the second, which an nvcc from wheels lacks.
    cp -r "$scratch/deb/usr/include/hip" "$scratch"/wheel/nvidia/*/include/cuda_profiler_api.h "$1/nvidia"
}

fetch-mpi4py-tests() {
    pip download --no-deps --no-binary mpi4py --dest "$scratch" mpi4py==4.1.2
    tar -xf "$scratch"/mpi4py-*.tar.gz -C "$scratch" --strip-components 1
    mv "$scratch/test" "$1"
}

fetch-peers() {
    need nvcc "put CUDA 13's on the PATH"
    conda --no-deps cccl=3.2.0 --prefix "$scratch/cccl"
    gpu/peers/build.sh nvcc "$scratch/cccl/include/cccl" "$1"
}

fetch-peer() { conda openmpi=5 --prefix "$1"; }

all=(hip-include mpi4py-tests peers peer)
(($#)) || set -- "${all[@]}"
for name; do
    [[ $(type -t "fetch-$name") == function ]] || fail "'$name' is not one of ${all[*]}"
done

mkdir -p target/inputs
for name; do
    folder=$PWD/target/inputs/$name
    [[ -d $folder ]] && continue
    scratch=$(mktemp -d)
    # The suites take any folder that is there, so one that is not whole must go.
    trap 'rm -rf "$scratch" "$folder"' EXIT
    "fetch-$name" "$folder"
    trap - EXIT
    rm -rf "$scratch"
    echo "made target/inputs/$name"
done
