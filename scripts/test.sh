#!/usr/bin/env bash
# Builds and tests everything, without a GPU. It needs Rust and a C compiler; with Python it also
# tests the Python package and MPI jobs, and fetches the MPIs, DaCe and CUDA headers that tests need.
# Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=(ruff==0.17.8 mypy==2.5.0 cmake==4.5.1 pytest==9.2.0 numpy==2.4.6 safetensors==0.8.0 mpi4py==4.1.2
    playwright==1.66.1)
headers=(nvidia-cuda-runtime==13.5.76 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cufile==1.20.1.14)
daces=(1.0.2 2.0.0b2)
dace_needs=(aenum==3.1.18 astunparse==1.6.3 dill==0.4.1 fparser==0.2.5 ml_dtypes==0.7.0 mpmath==1.3.0
    networkx==3.4.2 ordered-set==4.1.0 ply==3.11 pyyaml==6.0.5 six==1.17.0 sympy==1.14.0)

# Fills .venv, unless it already holds these versions.
set_up_python() {
    local wanted="${tools[*]} ${headers[*]}"
    [[ -x .venv/bin/python && -f .venv/installed && $(<.venv/installed) == "$wanted" ]] && return
    python3 -m venv .venv &&
        .venv/bin/python -m pip install --quiet "${tools[@]}" &&
        .venv/bin/python -m pip install --quiet --no-deps "${headers[@]}" &&
        echo "$wanted" >.venv/installed
}

# Each DaCe gets a folder of its own, beside one for what they share.
set_up_dace() {
    local wanted="${daces[*]} ${dace_needs[*]}" install=(.venv/bin/python -m pip install --quiet --no-deps --no-compile)
    [[ -f .venv/dace/installed && $(<.venv/dace/installed) == "$wanted" ]] && return
    rm -rf .venv/dace
    "${install[@]}" --target .venv/dace/common "${dace_needs[@]}" || return
    for version in "${daces[@]}"; do
        "${install[@]}" --target ".venv/dace/$version" "dace==$version" || return
    done
    echo "$wanted" >.venv/dace/installed
}

has_python=
if set_up_python && set_up_dace && scripts/install_mpi.sh; then
    has_python=yes
    VRAMP_TEST_CUDA_INCLUDE=
    for header in "$PWD"/.venv/lib/python*/site-packages/nvidia/*/include/cuda.h; do
        [[ -f $header ]] || { echo "test.sh: .venv has lost the CUDA headers; delete it" >&2; exit 1; }
        VRAMP_TEST_CUDA_INCLUDE+="${VRAMP_TEST_CUDA_INCLUDE:+:}${header%/*}"
    done
    export VRAMP_TEST_CUDA_INCLUDE CMAKE=${CMAKE:-$PWD/.venv/bin/cmake}
elif [[ -n ${CI:-} ]]; then
    echo "test.sh: cannot set up .venv, and CI skips no test; see the errors above" >&2
    exit 1
else
    echo "test.sh: cannot set up .venv, so tests that need Python, MPI or the CUDA headers are skipped;" \
        "to run them, install Python 3.11 or later with venv and pip" >&2
fi

if [[ -n $has_python ]] && scripts/install_hip.sh; then
    export VRAMP_TEST_HIP=$PWD/.venv/hip
else
    echo "test.sh: tests against ROCm's headers and compiler are skipped; to run them, install micromamba" >&2
fi

cargo build -p vramp-standin
cargo test --workspace "$@"
if (($# == 0)); then
    # Each example checks its own result.
    example() { VRAMP_BACKEND=cpu cargo run --quiet --example "$1" -- --json "${@:2}"; }
    example cholesky --n 2304 --budget 0.75
    example cholesky --n 2304 --budget 0.75 --temporaries
    example stencil --kernels 40 --rings 2 --steps 3
    for what in chain million temporaries; do example task_costs "$what" --tasks 50; done
fi
if [[ -n $has_python ]]; then
    # Without arguments, the tests above have built the command.
    (($# == 0)) || cargo build -p vramp-cli
    .venv/bin/python -m surface
    .venv/bin/python -m pytest --quiet
fi
