#!/usr/bin/env bash
# The GPU tests, the speed benchmark and a profile, on a host with no network: no hub, no corpus. It goes on past a
# failure, and writes all to $RESULTS. $STEPS chooses steps. With an empty CUDA_VISIBLE_DEVICES it runs on the CPU.
# usage: launch/gpu_check.sh [flags of benchmarks.speed, such as --corpus CORPUS or --rows gpu_paths]
set -uo pipefail
results=$(realpath "${RESULTS:-gpu-check-results.txt}")
cd "$(dirname "$0")/.." && : > "$results" || exit 1
export HF_HUB_OFFLINE=1 USE_HUB_KERNELS=NO PYTHONUNBUFFERED=1 PYTHONPATH="$PWD:$PWD/site${PYTHONPATH:+:$PYTHONPATH}"
failed=()

step() {
    local name=$1 started=$SECONDS
    shift
    [[ " install ${STEPS:-host tests speed profile} " == *" $name "* ]] || return 0
    echo "## $name" | tee -a "$results"
    timeout --kill-after 10 "${STEP_SECONDS:-600}" "$@" 2>&1 | tee -a "$results"
    local status=${PIPESTATUS[0]}
    echo "## $name: status $status after $((SECONDS - started)) s" | tee -a "$results"
    ((status == 0)) || failed+=("$name")
}

if [[ ${CUDA_VISIBLE_DEVICES-unset} ]]; then
    tests=(-n 6 tests/pretraining/test_gpu.py tests/finetuning/test_gpu.py tests/cuda/test_two_gpus.py) rows=(gpu_100 gpu_512) model=base
else
    tests=(tests/{pretraining/test_{gpu,layouts},finetuning/test_{gpu,unpadded}}.py -k "gpu or zero2-1-8 or every_head")
    rows=(tiny --variants fp32) model=tiny
fi
if [[ -d wheels && ! -d site ]]; then # as pack_gpu_check.sh leaves it
    step install python3 -m pip install -q --no-index --no-deps --target site wheels/*.whl
fi
step host python3 -m benchmarks.host
step tests python3 -m pytest -q --tb=short "${tests[@]}"
step speed python3 -m benchmarks.speed --rows "${rows[@]}" "$@"
step profile python3 -m benchmarks.speed.profile --model "$model"
echo "## failed: ${failed[*]:-nothing}" | tee -a "$results"
echo "The results are in $results"
((${#failed[@]} == 0))
