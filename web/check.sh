#!/usr/bin/env bash
# Builds and lints the app, and tests it and the report in Chromium. On Debian, it installs Chromium if there is none.
set -euo pipefail
cd "$(dirname "$0")"

if [ -z "${CHROMIUM:-}" ] && ! hash chromium 2> /dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium
fi

./build.sh
npm run --silent lint
cargo clippy --locked --package inferplan-web --package inferplan-bindgen -- -D warnings

# The report's script and style are committed, so that building the command needs no Node.js.
committed=$(cat ../templates/report.{js,css})
npm run --silent report
if [ "$committed" != "$(cat ../templates/report.{js,css})" ]; then
    echo "templates/report.js and report.css were out of date with web/report. Commit them as they are now." >&2
    exit 1
fi

[ -n "${INFERPLAN:-}" ] || cargo build --locked --package inferplan
npm test
