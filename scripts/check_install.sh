#!/usr/bin/env bash
# Installs the last commit in each way that docs/install.md gives, removes the sources, and checks
# that each `vramp` still runs a program, and that the Python package finds its library. Each way is a
# release build, so this takes minutes.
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
        wheel/bin/pip wheel --quiet --wheel-dir dist ./source
        wheel/bin/pip install --quiet --no-index dist/vramp-*.whl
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
    echo "works: $way"
done
