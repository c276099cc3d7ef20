//! Memory from Rust's own allocator, asked for so that a lack of it is an error and not an abort.

use crate::error::{Result, error};

/// Less than this is taken without asking.
const SMALL_BYTES: usize = 32 << 20;

/// Fails unless `bytes` could be allocated now, for work that will take them in many small pieces.
/// `purpose` ends the message, as in "to parse it".
pub fn ensure_room(bytes: usize, purpose: &str) -> Result<()> {
    if bytes <= SMALL_BYTES {
        return Ok(());
    }
    let mut trial = Vec::<u8>::new();
    let outcome = trial.try_reserve_exact(bytes);
    // An allocation that is never used could be left out, and so never fail.
    std::hint::black_box(&mut trial);
    outcome.map_err(|_| error!(OutOfMemory, "cannot allocate the {bytes} bytes {purpose}"))
}

/// For `parts` of a model that grow as they are written out. Each time that their bytes double,
/// this fails unless there is room for them to do so again.
pub fn ensure_room_to_grow(before: usize, bytes: usize, parts: &str) -> Result<()> {
    if before.leading_zeros() == bytes.leading_zeros() {
        return Ok(());
    }
    ensure_room(2 * bytes, &format!("to write out its {parts}"))
}

/// As `to_vec`, for values whose count comes from input.
pub fn copy_of<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(values.len())
        .map_err(|_| error!(OutOfMemory, "cannot allocate {} bytes", size_of_val(values)))?;
    copy.extend_from_slice(values);
    Ok(copy)
}
