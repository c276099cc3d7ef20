//! Options that Tenon can work out

use crate::error::{Result, bail};

/// In place of a count, a size or a switch, where its comment allows: Tenon works it out.
pub const TENON_AUTO: i32 = -1;

/// The same for a field of 64 bits.
pub(super) const WIDE_AUTO: i64 = TENON_AUTO as i64;

/// A count, or `None` for Tenon to work it out.
pub(super) fn count(count: i64, name: &str) -> Result<Option<usize>> {
    match count {
        WIDE_AUTO => Ok(None),
        0.. => Ok(Some(count as usize)),
        _ => bail!(InvalidArgument, "{name} is {count}; expected 0 or more, or TENON_AUTO"),
    }
}

/// The same for a switch.
pub(super) fn switch(value: i32, name: &str) -> Result<Option<bool>> {
    match value {
        TENON_AUTO => Ok(None),
        0 | 1 => Ok(Some(value == 1)),
        _ => bail!(InvalidArgument, "{name} is {value}; expected 0, 1 or TENON_AUTO"),
    }
}
