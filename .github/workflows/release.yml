# A tag such as v0.2.0 builds a wheel and a binary for each platform, tries them there, and attaches
# them to a draft release. Started by hand, it only builds and tries them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST_VERSION: "1.95"

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Linux runners, since a binary needs the glibc that it was built with.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Build the binary
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal
          cargo "+$RUST_VERSION" install --locked --path . --target-dir target/binary --root target/installed
      - name: Try and pack the binary
        run: |
          target/installed/bin/inferplan recommend configs/recommend.toml
          if [ "$GITHUB_REF_TYPE" = tag ]; then
            test "$(target/installed/bin/inferplan --version)" = "inferplan ${GITHUB_REF_NAME#v}"
          fi
          name=inferplan-$TARGET
          mkdir -p dist "target/$name"
          cp target/installed/bin/* LICENSE NOTICE README.md "target/$name"
          tar -czf "dist/$name.tar.gz" -C target "$name"

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: ${{ env.RUST_VERSION }}
          args: --release --out dist
      - name: Test the wheel
        run: |
          python -m pip install dist/*.whl --requirement python/requirements.txt
          python -m pytest --quiet

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum inferplan-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes inferplan-* SHA256SUMS
