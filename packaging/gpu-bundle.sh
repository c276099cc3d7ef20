#!/usr/bin/env bash
# Builds a folder that checks and times Tenon on a machine with a GPU, no cargo and no network.
# Usage: packaging/gpu-bundle.sh LIBRARY SONAME FOLDER      from the root of the checkout
set -euo pipefail
library=$1 soname=$2 bundle=$3
MOST_MB=60

rm -rf "$bundle"
mkdir -p "$bundle/lib"
tar --create --exclude=__pycache__ pyproject.toml include docs bindings/python/tenon benches tests |
    tar --extract --directory "$bundle"
strip -o "$bundle/lib/$soname" "$library"
cp packaging/run_on_gpu.py "$bundle/run.py"

rust_tests=$("${CARGO:-cargo}" test --locked --package tenon-rt --lib --no-run --message-format=json |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
strip -o "$bundle/lib/rust-tests" "$rust_tests"

# pytest is pure Python. Packages with compiled parts must suit that machine, so they are its own.
"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-compile \
    --target "$bundle/site" pytest

size=$(du --summarize --apparent-size --block-size=1MB "$bundle" | cut -f1)
echo "$bundle holds $size MB. On the GPU's machine: python3 run.py --help"
if ((size >= MOST_MB)); then
    echo "that is not under $MOST_MB MB" >&2
    exit 1
fi
