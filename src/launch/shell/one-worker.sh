#!/usr/bin/env bash
{{heading}}#
# Usage: ./serve.sh
# Serves on $PORT, on every interface. $ENGINE_FLAGS, such as --trust-remote-code, is added as is.
set -euo pipefail
cd "$(dirname "$0")"
PORT=${PORT:-{{front_port}}}
read -ra EXTRA <<< "${ENGINE_FLAGS:-}"

{{worker}}
