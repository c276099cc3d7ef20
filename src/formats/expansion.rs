//! Limits what a model grows to as it is written out. A small file can name one long part many
//! times over, or hold parts that double at each level.

use std::cell::Cell;

use crate::error::{Result, ensure};
use crate::memory::ensure_room_to_grow;

/// A count of the bytes that have been written out.
pub struct Expansion {
    /// What messages call the things that are written out, such as "calls".
    parts: &'static str,
    limit_mib: usize,
    bytes: Cell<usize>,
}

impl Expansion {
    pub fn of(parts: &'static str, limit_mib: usize) -> Self {
        Self { parts, limit_mib, bytes: Cell::new(0) }
    }

    /// Counts more bytes. Fails past the limit, or if there is no memory to go on.
    pub fn spend(&self, more: usize) -> Result<()> {
        let (parts, limit, before) = (self.parts, self.limit_mib, self.bytes.get());
        let bytes = before.saturating_add(more);
        ensure!(
            bytes <= limit << 20,
            Unsupported,
            "the {parts} take over {limit} MiB to write out"
        );
        ensure_room_to_grow(before, bytes, parts)?;
        self.bytes.set(bytes);
        Ok(())
    }
}
