#!/usr/bin/env bash
# Packages the crate, and compiles the program of docs/rust.md against the unpacked copy.
# Usage: packaging/test-crate.sh [OPTIONS OF cargo check]      CARGO chooses the tool.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
read -ra cargo <<<"${CARGO:-cargo}"
# The dependencies that this checkout has built serve the copy too.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export CARGO_TARGET_DIR
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${cargo[@]}" package --manifest-path "$root/Cargo.toml" --package tenon-rt \
    --locked --allow-dirty --no-verify --target-dir "$scratch"
mkdir -p "$scratch/tenon" "$scratch/user/src"
tar -xzf "$scratch"/package/tenon-rt-*.crate -C "$scratch/tenon" --strip-components=1

# The manual's block of code in one language.
block() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{//!p;}" "$root/docs/rust.md"
}

cd "$scratch/user"
block rust >src/main.rs
printf '[package]\nname = "user"\nedition = "2024"\n\n%s\n' "$(block toml)" >Cargo.toml
# They do so only under the same profile.
sed -n '/^\[profile\.dev\]$/,/^$/p' "$root/Cargo.toml" >>Cargo.toml
cp ../tenon/Cargo.lock .
"${cargo[@]}" check "$@"
