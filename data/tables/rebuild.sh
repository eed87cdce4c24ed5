#!/bin/sh
# Rebuilds kernels.pack, byte for byte, from two of NVIDIA's wheels and the founding tables.
# Usage: data/tables/rebuild.sh [AISIMULATE_WHEEL AICONFIGURATOR_WHEEL]    Without them, pip downloads both.
set -eu

here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ $# -eq 0 ]; then
    python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$work" \
        aisimulate==0.13.0.dev202610270000000085 aiconfigurator==0.8.0
    set -- "$work"/aisimulate-*.whl "$work"/aiconfigurator-*.whl
elif [ $# -ne 2 ]; then
    echo "rebuild.sh: give both wheels, or neither" >&2
    exit 2
fi
python3 -m zipfile --extract "$1" "$work/new"
python3 -m zipfile --extract "$2" "$work/old"

# DeepSeek-V4.1-Flash's tables are too thin to plan from, and have columns of their own.
tables="$work/new/aisimulate_core/systems/data"
rm -r "$tables"/*/*/sglang/dev-* "$tables"/*/comm/nccl/2.30.7

# Only the older wheel times Mamba-2's scan. INFERPLAN may name a binary that is already built.
${INFERPLAN:-cargo run --quiet --release --locked --} tables import --lean "$tables" \
    "$work/old/aiconfigurator/systems/data/gb200/trtllm/1.2.0rc5/mamba2_perf.txt" \
    "$here/founding" --out "$here/kernels.pack"
