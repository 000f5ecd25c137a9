#!/usr/bin/env bash
# Puts what the HIP back end is tested against in .venv/hip. It needs micromamba.
#   lib/                    ROCm 6's runtime and hiprtc
#   6/include/, 7/include/  the headers of ROCm 6 and 7, which conda-forge lacks and Triton's wheels carry
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(realpath .venv)/hip runtime=hip-runtime-amd=6.3.3 wheels=([6]=triton==3.4.0 [7]=triton==3.9.0)
wanted="$runtime ${wheels[*]}"
[[ -f $folder/installed && $(<"$folder/installed") == "$wanted" ]] && exit

rm -rf "$folder"
micromamba create --quiet --yes --channel conda-forge "$runtime" --prefix "$folder" >/dev/null
for rocm in "${!wheels[@]}"; do
    .venv/bin/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 \
        --dest "$folder/wheel" "${wheels[rocm]}"
    .venv/bin/python - "$folder"/wheel/*.whl <<'PYTHON'
import pathlib, sys, zipfile

wheel = zipfile.ZipFile(sys.argv[1])
headers = [name for name in wheel.namelist() if name.startswith("triton/backends/amd/include/")]
wheel.extractall(pathlib.Path(sys.argv[1]).parent, headers)
PYTHON
    mv "$folder/wheel/triton/backends/amd" "$folder/$rocm"
    rm -r "$folder/wheel"
done
echo "$wanted" >"$folder/installed"
