//! Asks beforehand for memory that will be taken in many small pieces, none of which may fail.

use crate::error::{Result, error};

/// Less than this is taken without asking.
const SMALL_BYTES: usize = 32 << 20;

/// Fails unless `bytes` could be allocated now. `purpose` ends the message, as in "to parse it".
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
