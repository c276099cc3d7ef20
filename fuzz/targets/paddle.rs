//! Loads a Paddle model with its parameters, and runs it. The seeds settle which format is tried.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use tenon::formats::paddle;
use tenon_fuzz::{CONTEXT, accepted, model, protobuf};

fuzz_target!(|files: &[u8]| {
    if let Some([program, parameters]) = protobuf::two_strings(files)
        && let Some(graph) = accepted(paddle::load_bytes(&CONTEXT, program, parameters))
    {
        model::exercise(&graph, files.len() as u64);
    }
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    protobuf::mutate(buffer, size, max_size, seed)
});
