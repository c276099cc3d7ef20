#!/usr/bin/env bash
# Builds a folder that checks and times Tenon on a machine with a GPU, no cargo and no network.
# Usage: packaging/gpu-bundle.sh LIBRARY SONAME FOLDER      from the root of the checkout
set -euo pipefail
library=$1 soname=$2 bundle=$3
MOST_MB=60

rm -rf "$bundle"
mkdir -p "$bundle/lib"
# The library carries its own PTX, and only the kernels' sources are read by a test.
tar --create --exclude=__pycache__ --exclude='*.so*' --anchored --exclude=kernels/ptx \
    pyproject.toml include docs/cuda.md kernels bindings/python/tenon benches tests/{c,cuda,python} |
    tar --extract --directory "$bundle"
strip -o "$bundle/lib/$soname" "$library"
cp packaging/run_on_gpu.py "$bundle/run.py"

size=$(du --summarize --apparent-size --block-size=1MB "$bundle" | cut -f1)
echo "$bundle holds $size MB. On the GPU's machine: python3 run.py --help"
if ((size >= MOST_MB)); then
    echo "that is not under $MOST_MB MB" >&2
    exit 1
fi
