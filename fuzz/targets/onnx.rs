//! Loads an ONNX model, and runs it.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use tenon::formats::onnx;
use tenon_fuzz::{CONTEXT, accepted, model, protobuf};

fuzz_target!(|file: &[u8]| {
    if let Some(graph) = accepted(onnx::load_bytes(&CONTEXT, file)) {
        model::exercise(&graph, file.len() as u64);
    }
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    protobuf::mutate(buffer, size, max_size, seed)
});
