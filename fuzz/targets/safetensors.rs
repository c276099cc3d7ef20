//! Loads a safetensors file, reads its elements, and saves it again.

#![no_main]

use tenon::formats::safetensors;
use tenon_fuzz::{CONTEXT, accepted, accesses, file_of, read_through};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = file_of(file);
    for access in accesses() {
        let Some(tensors) = accepted(safetensors::load(&CONTEXT, &path, access)) else { return };
        tensors.iter().for_each(|(_, tensor)| read_through(tensor));
        accepted(safetensors::save(&path, &tensors));
    }
});

// The header's length comes first, and no change to the header would otherwise get past it.
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let new_size = libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    if let Some(length) = buffer.first_chunk_mut().filter(|_| !seed.is_multiple_of(4)) {
        let growth = new_size.wrapping_sub(size);
        *length = usize::from_le_bytes(*length).wrapping_add(growth).to_le_bytes();
    }
    new_size
});
