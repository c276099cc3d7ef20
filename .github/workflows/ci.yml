# The checks of .ci/run, and the slower ones, as the make targets that a developer would call.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: "0"
  CARGO_PROFILE_DEV_DEBUG: "false"
  # A newer clippy has newer warnings, so the release is raised by hand.
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - targets: lint check-ptx
          - targets: paddles test demo
            debian: cmake pkg-config valgrind
          - targets: test-neon
            debian: qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
            rust-target: aarch64-unknown-linux-gnu
          - targets: test-frameworks
          - targets: toolchains test-languages test-pythons wheel sdist
            debian: pkg-config
            conda: true
            has-packages: true
          - targets: test-from-source
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.conda
        uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - if: matrix.rust-target
        run: rustup target add ${{ matrix.rust-target }}
      - if: matrix.debian
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends ${{ matrix.debian }}
      - run: make ${{ matrix.targets }}
      - if: matrix.has-packages
        uses: actions/upload-artifact@v4
        with:
          name: python-packages
          path: dist
