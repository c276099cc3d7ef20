//! Keeps the committed header equal to the generated one.
//!
//! `TENON_UPDATE_HEADER=1 cargo test --test header` rewrites it.

use std::{env, fs};

const GENERATED: &str = include_str!(concat!(env!("OUT_DIR"), "/tenon.h"));
const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/tenon.h");

#[test]
fn the_committed_header_is_fresh() {
    if env::var_os("TENON_UPDATE_HEADER").is_some() {
        fs::write(COMMITTED, GENERATED).unwrap();
    }
    let is_fresh = fs::read_to_string(COMMITTED).unwrap() == GENERATED;
    assert!(is_fresh, "include/tenon.h is stale; run `make header`");
}
