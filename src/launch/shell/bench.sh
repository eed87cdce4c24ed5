#!/usr/bin/env bash
{{heading}}#
# Replays the planned traffic with aiperf (pip install aiperf==0.13.0).
# Usage: [URL=http://HOST:PORT] {{load_usage}}./bench.sh [FURTHER AIPERF FLAGS]
set -euo pipefail
cd "$(dirname "$0")"
{{settings}}RESULTS=results/$(date +%Y%m%d-%H%M%S)

{{command}}

echo "To correct later predictions by the runs made here:"
printf '  cd %q\n' "$PWD"
echo "  inferplan calibrate results/*/profile_export_aiperf.json --scenario planned.toml --out calibration.toml"
