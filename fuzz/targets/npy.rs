//! Loads an npy file, and reads its elements.

#![no_main]

use tenon::formats::npy;
use tenon_fuzz::{CONTEXT, accepted, accesses, file_of, read_through};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = file_of(file);
    for access in accesses() {
        accepted(npy::load(&CONTEXT, &path, access)).inspect(read_through);
    }
});
