#!/usr/bin/env bash
# Packs this checkout, and the wheels that a GPU host with torch and transformers lacks, into dist/gpu-check.tar.gz.
# The host also needs accelerate, numba, pyarrow, SciPy, scikit-learn, matplotlib, TensorBoard, psutil, py-cpuinfo,
# einops, msgpack, ninja, pip, pytest, pytest-xdist, hypothesis and a C compiler. There, run:
#   tar xzf gpu-check.tar.gz && gpu-check/launch/gpu_check.sh
# usage: launch/pack_gpu_check.sh [the host's Python version, 3.12 unless given]
set -euo pipefail
cd "$(dirname "$0")/.."
most_bytes=60000000
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p dist "$scratch/gpu-check/wheels"
git ls-files -z | xargs -0 cp -P --parents -t "$scratch/gpu-check"

stated() { grep -oE "\"$1[<>=][^\"]*" setup.py | tr -d '"'; }
wheels=$scratch/gpu-check/wheels
for_host=(--only-binary :all: --python-version "${1:-3.12}" --platform manylinux2014_x86_64 --dest "$wheels")
# With their own needs these would bring torch along, so the few that the host lacks are named below.
DS_BUILD_OPS=0 python3 -m pip wheel -q --no-deps --wheel-dir "$wheels" . "$(stated deepspeed)"
python3 -m pip download -q "${for_host[@]}" hjson pydantic \
    "$(stated simple-parsing)" "$(stated simple-icd-10)" "$(stated simple-icd-10-cm)"

tar czf "$scratch/gpu-check.tar.gz" -C "$scratch" gpu-check
bytes=$(stat -c %s "$scratch/gpu-check.tar.gz")
if ((bytes > most_bytes)); then
    echo "the pack has $bytes bytes, and may have $most_bytes; remove large files from the checkout" >&2
    exit 1
fi
mv "$scratch/gpu-check.tar.gz" dist/
echo "dist/gpu-check.tar.gz, $((bytes / 1000000)) MB. On the host: tar xzf gpu-check.tar.gz && gpu-check/launch/gpu_check.sh"
