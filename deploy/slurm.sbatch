#!/bin/bash
# sbatch deploy/slurm.sbatch SOURCE --out URL [any other options of trackfleet run]
# Submit it from an environment that has trackfleet and that all nodes share. A requeued job resumes.
#SBATCH --job-name=trackfleet
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --time=12:00:00
#SBATCH --requeue
# Ray ends by stopping all of the user's Ray processes on each node, so the nodes must not be shared.
#SBATCH --exclusive
set -euo pipefail

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address="$head:6379"

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=300

# symmetric-run exits with 0 even when Ray fails to start, so the driver's status comes back through a file.
STATUS_FILE="$SLURM_SUBMIT_DIR/trackfleet-$SLURM_JOB_ID.status"
export STATUS_FILE
echo 3 > "$STATUS_FILE"

# shellcheck disable=SC2016
srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --cpu-bind=none \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" -- \
    bash -c 'trackfleet run "$@"; echo $? > "$STATUS_FILE"' driver "$@" --address "$address" || true

status=$(cat "$STATUS_FILE")
rm "$STATUS_FILE"
exit "$status"
