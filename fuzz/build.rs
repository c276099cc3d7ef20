//! Compiles the C that calls the library's functions. `make` generates its table in `../build`.

fn main() {
    println!("cargo::rerun-if-changed=calls");
    println!("cargo::rerun-if-changed=../build/calls/steps.c");
    cc::Build::new()
        .includes(["../include", "calls"])
        .files(["calls/draw.c", "calls/run.c", "calls/starters.c", "../build/calls/steps.c"])
        .cargo_metadata(false)
        .compile("calls");
    println!("cargo::rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
}
