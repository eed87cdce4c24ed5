#!/usr/bin/env bash
{{heading}}#
# Usage: {{usage}}
# Serves on $PORT of the first node, on every interface. Workers take ports from 19000 up.
# $ENGINE_FLAGS is added to each worker's command as is.
set -euo pipefail
cd "$(dirname "$0")"
{{allow_sockets}}
FRONT_PORT=${PORT:-{{front_port}}}
read -ra EXTRA <<< "${ENGINE_FLAGS:-}"
read -ra NODES <<< "${HOSTS:-127.0.0.1}"
IFS=, read -ra GPUS <<< "${CUDA_VISIBLE_DEVICES:-$(seq -s , 0 $(({{gpus_per_node}} - 1)))}"
NODE=${1:-0}
if [[ ${#NODES[@]} -lt {{nodes}} || ! $NODE =~ ^(0|[1-9][0-9]*)$ || $NODE -ge {{nodes}} ]]; then
  echo {{quoted_usage}} >&2
  exit 2
fi
ADDRESS=${NODES[NODE]}
STARTED=()
trap 'kill "${STARTED[@]}" 2> /dev/null || true' EXIT

{{functions}}
# Starts this node's share of a pool, and lists all of the pool's addresses in POOL.
# GPUs are numbered through the nodes, {{gpus_per_node}} to each.
start_pool() {
  local role=$1 workers=$2 first_gpu=$3 stride=$4 nodes=$5 node_gpus=$6 index node gpu
  POOL=()
  for ((index = 0; index < workers; index++)); do
    node=$(((first_gpu + index * stride) / {{gpus_per_node}}))
    gpu=$(((first_gpu + index * stride) % {{gpus_per_node}}))
    PORT={{worker_port}}
    TRANSFER_PORT=$((PORT + 1))
    LEADER=${NODES[node]}
    PEERS=("${NODES[@]:node:nodes}")
    NODE_RANK=$((NODE - node))
    POOL+=("$LEADER:$PORT")
    if ((NODE_RANK >= 0 && NODE_RANK < nodes)); then
      if ((gpu + node_gpus > ${#GPUS[@]})); then
        echo "CUDA_VISIBLE_DEVICES lists too few GPUs" >&2
        exit 2
      fi
      CUDA_VISIBLE_DEVICES=$(IFS=,; echo "${GPUS[*]:gpu:node_gpus}") "$role" &
      STARTED+=($!)
    fi
  done
}

{{starts}}
# The first process to fail stops the others.
for _ in "${STARTED[@]}"; do wait -n; done
