# shellcheck shell=bash
# Sourced from web/. Defines `wasm_cargo`: Cargo with the wasm32 target, and with a Clang for zstd's C.

WASM_TARGET=wasm32-unknown-unknown
WASM_TOOLS=$PWD/../target/wasm-toolchain

has_wasm_toolchain() {
    hash clang llvm-ar 2> /dev/null &&
        { [ -d "$(rustc --print target-libdir --target $WASM_TARGET)" ] || rustup target add $WASM_TARGET; }
}

if [ ! -x "$WASM_TOOLS/bin/cargo" ] && ! has_wasm_toolchain; then
    if ! hash micromamba 2> /dev/null; then
        echo "The app needs clang, llvm-ar and Rust's $WASM_TARGET target." >&2
        echo "Install them, or install micromamba, which then fetches all three from conda-forge." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$WASM_TOOLS" --channel conda-forge \
        rust=1.96.0 rust-std-$WASM_TARGET=1.96.0 clang llvm-tools
fi

# Takes a subcommand and its arguments.
wasm_cargo() {
    PATH=$WASM_TOOLS/bin:$PATH CC_wasm32_unknown_unknown=clang AR_wasm32_unknown_unknown=llvm-ar \
        cargo "$1" --locked --package inferplan-web --target $WASM_TARGET --target-dir ../target/web "${@:2}"
}
