//! Makes a sequence of C calls. The work is done in `../calls`.

#![no_main]

use tenon_fuzz as _;

#[link(name = "calls", kind = "static")]
unsafe extern "C" {
    fn run_calls(choices: *const u8, count: usize);
}

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    // SAFETY: it reads those bytes, and keeps to the rules of the C API.
    unsafe { run_calls(choices.as_ptr(), choices.len()) }
});
