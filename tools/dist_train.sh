#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [flags of train.py]
# On several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail
[ $# -ge 2 ] || { echo "Usage: $0 CONFIG PROCESSES [flags of train.py]" >&2; exit 2; }
exec "${PYTHON:-python}" -m torch.distributed.run --nproc-per-node "$2" \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
