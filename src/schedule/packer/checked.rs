//! The packer by itself, for blocks that a user describes.

use super::{Lifetime, pack_apart};
use crate::error::{Result, ensure};
use crate::memory::ensure_room;

/// More than the packer's lists take for each block.
const WORKING_BYTES_PER_BLOCK: usize = 1024;

/// How [`plan_memory`] works.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackerOptions {
    /// Every offset is a multiple of this. By default 1.
    pub alignment: usize,
    /// How many steps, of a few nanoseconds each, the search may take. With 0 there is no search.
    pub search_steps: usize,
}

impl Default for PackerOptions {
    fn default() -> Self {
        Self { alignment: 1, search_steps: 500_000_000 }
    }
}

/// Where [`plan_memory`] put the blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packing {
    /// One for each block.
    pub offsets: Vec<usize>,
    /// The greatest sum of a block's offset and size.
    pub arena_bytes: usize,
}

/// Places blocks in a small arena, so that no two which are live together share a byte.
///
/// Block `i` has `size[i]` bytes and is live while `lower[i] <= time < upper[i]`. One that is empty
/// or never live gets the offset 0 and takes no room. The same arguments give the same offsets.
///
/// ```
/// let packing = tenon::plan_memory(&[0, 1, 2], &[2, 3, 4], &[8, 4, 8], &Default::default())?;
/// assert_eq!(packing.arena_bytes, 12);
/// # Ok::<(), tenon::Error>(())
/// ```
pub fn plan_memory(
    lower: &[i64],
    upper: &[i64],
    size: &[i64],
    options: &PackerOptions,
) -> Result<Packing> {
    let counts = [lower.len(), upper.len(), size.len()];
    ensure!(
        counts == [size.len(); 3],
        InvalidArgument,
        "lower, upper and size have the lengths {counts:?}; expected one length"
    );
    ensure!(options.alignment > 0, InvalidArgument, "alignment is 0; expected at least 1");
    ensure_room(size.len().saturating_mul(WORKING_BYTES_PER_BLOCK), "to plan the blocks")?;
    let lifetimes = lifetimes(lower, upper, size, options.alignment)?;
    // Sums of steps must not overflow, and this many still take a century.
    let (offsets, _) = pack_apart(&lifetimes, options.search_steps.min(usize::MAX / 8));
    let live = (0..size.len()).filter(|&block| lower[block] < upper[block]);
    let arena_bytes = live.map(|block| offsets[block] + size[block] as usize).max().unwrap_or(0);
    Ok(Packing { offsets, arena_bytes })
}

fn lifetimes(
    lower: &[i64],
    upper: &[i64],
    size: &[i64],
    alignment: usize,
) -> Result<Vec<Lifetime>> {
    let time = |signed: i64| signed.abs_diff(i64::MIN) as usize;
    let mut room = isize::MAX as usize;
    let lifetime = |index: usize| {
        let (lower, upper, size) = (lower[index], upper[index], size[index]);
        ensure!(
            lower <= upper,
            InvalidArgument,
            "upper[{index}] is {upper}; expected at least lower[{index}], which is {lower}"
        );
        ensure!(size >= 0, InvalidArgument, "size[{index}] is {size}; expected at least 0");
        let aligned = (size as usize).checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        ensure!(
            aligned <= room,
            InvalidArgument,
            "size[{index}] is {size}, with which the sum of the aligned sizes overflows 63 bits"
        );
        room -= aligned;
        Ok(Lifetime { times: time(lower)..time(upper), size: aligned })
    };
    (0..size.len()).map(lifetime).collect()
}
