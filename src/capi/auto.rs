//! Options that Tenon can work out

/// In place of a count, a size or a switch, where its comment allows: Tenon works it out.
pub const TENON_AUTO: i32 = -1;

/// The same for a field of 64 bits.
pub(super) const WIDE_AUTO: i64 = TENON_AUTO as i64;
