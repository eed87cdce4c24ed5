#!/usr/bin/env bash
# Builds the wheel as pip does, installs it in a clean environment, and checks it there.
# With --write-stubs, the type stubs are first written again from the vocabulary.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/target/wheel
rm -rf "$work"
python3 -m venv "$work/env"
bin=$work/env/bin

# Unoptimised, as the Rust tests are. MATURIN_PEP517_ARGS="--profile release" checks a release.
install() {
    MATURIN_PEP517_ARGS=${MATURIN_PEP517_ARGS:---profile dev} \
        "$bin/pip" wheel --quiet --no-deps --wheel-dir "$work" .
    # With no Rust on the path.
    PATH=$bin "$bin/pip" install --quiet --no-index --force-reinstall "$work"/inferplan-*-abi3-*.whl
}
export PIP_DISABLE_PIP_VERSION_CHECK=1
install
if [ "${1:-}" = --write-stubs ]; then
    "$bin/python" -P python/write_stubs.py
    install
fi
"$bin/python" -c 'import inferplan; assert inferplan.gpus().rows'
"$bin/pip" install --quiet --requirement python/requirements.txt

"$bin/ruff" check python examples
"$bin/ruff" format --check python examples
"$bin/mypy" --strict python examples
"$bin/python" -m mypy.stubtest inferplan._core
"$bin/pytest" --quiet
