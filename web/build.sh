#!/usr/bin/env bash
# Builds the app into web/dist, a folder that any file server can host.
set -euo pipefail
cd "$(dirname "$0")"
. ./toolchain.sh

npm ci --no-audit --no-fund
# The stack is as large as that of the command's main thread; the default is an eighth of it.
wasm_cargo rustc --profile web -- -C link-arg=-zstack-size=8388608
cargo run --locked --quiet --package inferplan-bindgen -- ../target/web/$WASM_TARGET/web/inferplan_web.wasm core
gzip -9 --no-name < core/core_bg.wasm > core/core.bin
rm -rf dist
npm run --silent bundle
cp ../LICENSE ../NOTICE dist/
# The licences of the libraries in the bundle ask to travel with it.
tail -n +1 node_modules/{fflate,preact,smol-toml}/LICENSE > dist/LIBRARIES
echo "Built web/dist. To try it: python3 -m http.server --directory web/dist"
