//! Receives a message that another process has written over while it waited in the queue.

#![no_main]

use std::time::Duration;
use std::{ptr, slice};

use tenon::memory::ALIGNMENT;
use tenon::{SampleQueue, Tensor, TensorMap};
use tenon_fuzz::{CONTEXT, accepted, read_through};

const MESSAGE_BYTES: usize = 1024;
/// What is left after the description of one tensor.
const ELEMENT_BYTES: usize = MESSAGE_BYTES - ALIGNMENT;
const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

libfuzzer_sys::fuzz_target!(|damage: &[u8]| {
    let queue = SampleQueue::new(&CONTEXT, 4, 16 * MESSAGE_BYTES).unwrap();
    let elements = Tensor::from_vec(&[ELEMENT_BYTES], vec![1_u8; ELEMENT_BYTES]).unwrap();
    let message = TensorMap::from_iter([("x", elements)]);
    queue.send(&message, AT_ONCE).unwrap();
    queue.send(&message, AT_ONCE).unwrap();

    // The first is received as a view, which shows where the second waits.
    let first = queue.receive(AT_ONCE).unwrap();
    let start = ptr::with_exposed_provenance_mut::<u8>(first["x"].address() - ALIGNMENT);
    // SAFETY: a new queue's messages lie one after another, as is checked before any write.
    let both = unsafe { slice::from_raw_parts_mut(start, 2 * MESSAGE_BYTES) };
    let (received, waiting) = both.split_at_mut(MESSAGE_BYTES);
    assert_eq!(received, waiting);
    waiting.iter_mut().zip(damage).for_each(|(byte, new)| *byte = *new);

    if let Some(second) = accepted(queue.receive(AT_ONCE)) {
        second.iter().for_each(|(_, tensor)| read_through(tensor));
    }
    queue.send(&message, AT_ONCE).unwrap();
    assert_eq!(queue.receive(AT_ONCE).unwrap()["x"].as_bytes(), message["x"].as_bytes());
});
