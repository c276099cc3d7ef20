"""What `cargo package` puts in the crate. `make test-crate` also compiles it."""

import os
import subprocess


def test_the_crate_has_what_the_build_reads_and_little_else(root):
    command = [os.environ.get("CARGO", "cargo"), "package", "--package=tenon-rt", "--list"]
    listing = subprocess.check_output([*command, "--locked", "--allow-dirty"], cwd=root, text=True)
    files = set(listing.splitlines()) - {".cargo_vcs_info.json", "Cargo.toml.orig"}

    def matching(*patterns):
        paths = (path for pattern in patterns for path in root.glob(pattern))
        return {path.relative_to(root).as_posix() for path in paths if path.is_file()}

    sources = matching("src/**/*") - matching("src/**/test*.rs", "src/**/tests/*")
    kernels = matching("kernels/embed.rs", "kernels/params/*", "kernels/ptx/*.ptx")
    rest = matching("Cargo.*", "build.rs", "cbindgen.toml", "LICENSE-*", "docs/rust.md")
    assert files == sources | kernels | rest
    assert sum((root / name).stat().st_size for name in files) < 8 << 20
