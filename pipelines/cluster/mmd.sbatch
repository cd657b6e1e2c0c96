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

# SLURM sets one of its two memory variables, as the job asked by --mem or by --mem-per-cpu. With neither, or with
# --mem=0, streamtu goes by the job's control group.
cores=${SLURM_CPUS_PER_TASK:-1}
mebibytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cores))}
options=(--workers "$cores")
if ((mebibytes > 0)); then options+=(--memory "${mebibytes}MiB"); fi

streamtu test mmd "$x" "$y" --json "${options[@]}" --checkpoint "$result.checkpoint" >"$result.partial"
mv "$result.partial" "$result"
rm -r "$result.checkpoint"
