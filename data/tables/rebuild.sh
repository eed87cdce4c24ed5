#!/bin/sh
# Rebuilds kernels.pack, byte for byte, from NVIDIA's wheel and the founding tables.
# Usage: data/tables/rebuild.sh [WHEEL]    Without WHEEL, pip downloads it.
set -eu

here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ $# -eq 0 ]; then
    python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$work" aiconfigurator-core==0.12.0
    set -- "$work"/*.whl
fi
python3 -m zipfile --extract "$1" "$work/wheel"

# INFERPLAN may name a binary that is already built.
${INFERPLAN:-cargo run --quiet --release --locked --} tables import --lean \
    "$work/wheel/aiconfigurator_core/systems/data" "$here/founding" --out "$here/kernels.pack"
