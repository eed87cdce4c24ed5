#!/usr/bin/env bash
{{heading}}#
# Usage: ./serve.sh
# Serves on $PORT, on every interface. $ENGINE_FLAGS is added as is.
set -euo pipefail
cd "$(dirname "$0")"
{{allow_sockets}}
PORT=${PORT:-{{front_port}}}
read -ra EXTRA <<< "${ENGINE_FLAGS:-}"

{{worker}}
