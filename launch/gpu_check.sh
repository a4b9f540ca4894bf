#!/usr/bin/env bash
# The GPU tests and the speed benchmark, on a host with no network: no hub, no corpus.
# usage: launch/gpu_check.sh [flags of benchmarks.speed, such as --corpus CORPUS or --rows gpu_paths]
set -euo pipefail
cd "$(dirname "$0")/.."
export HF_HUB_OFFLINE=1 PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
python3 -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU on this host")'
python3 -m pytest -q -n 6 tests/pretraining/test_gpu.py tests/finetuning/test_gpu.py
python3 -m benchmarks.speed --fresh_weights --rows gpu_100 gpu_512 "$@"
