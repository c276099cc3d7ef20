#!/usr/bin/env bash
# Builds the library with a sanitizer, and runs the C and C++ tests and examples on it.
# Usage: tests/c/sanitize.sh address|thread
set -euo pipefail
cd "$(dirname "$0")/../.."

sanitizer=${1:-}
cargo_options=()
case $sanitizer in
address) runtime=asan ;;
thread)
    runtime=tsan
    # The detector must see into the standard library's locks, or it takes all they guard for races.
    cargo_options=(-Zbuild-std)
    ;;
*)
    echo "usage: $0 address|thread" >&2
    exit 2
    ;;
esac

host=$(rustc --print host-tuple)
folder=$PWD/build/$runtime
RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=$sanitizer CARGO_INCREMENTAL=0 \
    "${CARGO:-cargo}" rustc --locked --package tenon-rt --lib --crate-type cdylib \
    --target "$host" --target-dir "$folder" "${cargo_options[@]}"

# GCC's own runtime may lack functions that rustc's code calls, so it is handed rustc's.
ln -sf "$(rustc --print target-libdir)"/librustc-*_rt.$runtime.a "$folder/lib$runtime.a"
options="-fsanitize=$sanitizer -static-lib$runtime -L$folder -rdynamic"

# Some tests ask for more memory than there is, and expect a status.
export ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1
SANITIZER=$sanitizer CC="gcc $options" CXX="g++ $options" tests/c/run.sh "$folder/$host/debug"
