#!/bin/bash
# Spreads a fine-tuning grid over a Slurm array. The arguments are those of `clinmlm finetune`:
#
#   sbatch --array=0-7 launch/finetune.sbatch --task tlink --data thyme --model run/final --seeds 1 2 3 --output out
#
# The task that ends last scores the test sets and writes the results. After a time-out or a failure, submit the
# whole array again: finished cells are skipped. Activate clinmlm's environment before submitting.
#SBATCH --job-name=clinmlm-finetune
#SBATCH --array=0-3
#SBATCH --nodes=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --output=clinmlm-finetune-%A_%a.log
set -euo pipefail

first=${SLURM_ARRAY_TASK_MIN:?submit this script with sbatch --array}
if ((SLURM_ARRAY_TASK_MAX - first + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "finetune.sbatch: the array has gaps; give a plain range, such as --array=0-7" >&2
    exit 1
fi
exec python -m clinmlm finetune "$@" --part $((SLURM_ARRAY_TASK_ID - first)) --parts "$SLURM_ARRAY_TASK_COUNT"
