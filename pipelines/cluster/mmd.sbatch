#!/usr/bin/env bash
# One node, all of its allotted cores:  sbatch mmd.sbatch X.zarr Y.zarr result.json
# If the job reaches its time limit or its node fails, submit the same line again: it goes on from its checkpoint.
# Options given to sbatch replace the ones below. `streamtu` must be on the PATH from which you submit.
#SBATCH --job-name=streamtu
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
x=$1 y=$2 result=$3

streamtu test mmd "$x" "$y" --json \
    --workers "$SLURM_CPUS_PER_TASK" \
    --memory "${SLURM_MEM_PER_NODE}MiB" \
    --checkpoint "$result.checkpoint" >"$result.partial"
mv "$result.partial" "$result"
rm -r "$result.checkpoint"
