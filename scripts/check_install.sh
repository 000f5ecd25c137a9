#!/usr/bin/env bash
# Installs the last commit in each way that docs/install.md gives, removes the sources, and checks
# that each `vramp` still runs a program and its demo, that the Python package finds its library, and that
# a C program builds through CMake. Each way is a release build, so this takes minutes.
#
#     scripts/check_install.sh [wheel] [pip] [cargo]
set -euo pipefail

ways=("$@")
((${#ways[@]})) || ways=(wheel pip cargo)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$(dirname "$0")/.." "$work/source"
cd "$work"
unset CARGO_TARGET_DIR XDG_CACHE_HOME

for way in "${ways[@]}"; do
    echo "installing: $way"
    case $way in
    wheel)
        python3 -m venv wheel
        source/scripts/build_wheel.sh dist
        wheel/bin/pip install --quiet --no-index dist/vramp-*manylinux_2_28*.whl
        ;;
    pip)
        python3 -m venv pip
        pip/bin/pip install --quiet "git+file://$work/source"
        ;;
    cargo)
        cargo install --quiet --root cargo --git "file://$work/source" vramp-cli
        ;;
    *)
        echo "check_install.sh: unknown way '$way'; name wheel, pip or cargo" >&2
        exit 2
        ;;
    esac
done
# The C example and its CMake file, as the manual shows them.
mkdir example
example() { awk -v fence="\`\`\`$1" '$0 ~ "^" fence "( |$)" { on = 1; next } on && /^```/ { exit } on' source/docs/library.md; }
example c >example/load.c
example cmake >example/CMakeLists.txt
rm -rf source

# An empty driver gets past the launcher's check on a machine without a GPU.
mkdir driver
cc -shared -xc /dev/null -o driver/libcuda.so.1
cat >program.py <<'PYTHON'
import os, sys

libraries = open("/proc/self/maps").read()
assert os.environ["HOME"] + "/.cache/vramp/" in libraries, "the preload library is not loaded"
assert "sitecustomize.Finder" in str(sys.meta_path), "the hook for frameworks is not installed"
PYTHON
cat >package.py <<'PYTHON'
import pathlib, vramp

assert pathlib.Path(vramp.__file__).with_name("py.typed").exists(), "the package is not marked as typed"
buffer = vramp.empty(2)
buffer.upload(b"ok")
assert buffer.download() == b"ok"
PYTHON
python=$(python3 -c 'import sys; print(sys.executable)')

for way in "${ways[@]}"; do
    mkdir -m 700 "$way/home"
    HOME=$(realpath "$way/home") LD_LIBRARY_PATH=$work/driver "$way/bin/vramp" run --quiet -- "$python" program.py
    if [[ $way != cargo ]]; then
        HOME=$(realpath "$way/home") VRAMP_BACKEND=cpu "$way/bin/python" package.py
    fi
    (cd "$way" && export HOME=$PWD/home && bin/vramp demo --cpu >/dev/null && bin/vramp sdk --prefix sdk >/dev/null)
    cmake -S example -B "$way/build" -DCMAKE_PREFIX_PATH="$work/$way/sdk" >/dev/null
    cmake --build "$way/build" >/dev/null
    VRAMP_BACKEND=cpu "$way/build/load" program.py
    if [[ $way == wheel ]]; then
        # maturin checks the command, but cannot see the libraries inside it.
        newest=$(find wheel/home wheel/sdk -type f -name '*.so*' -exec objdump -T {} + |
            grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1)
        [[ $(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -1) == GLIBC_2.28 ]] ||
            { echo "check_install.sh: the wheel's libraries need $newest" >&2; exit 1; }
    fi
    echo "works: $way"
done
