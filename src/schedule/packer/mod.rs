//! Places blocks in one arena, so that no two which are live at once overlap.
//!
//! Greedy methods give a first layout. A search then looks for smaller ones, until it reaches the
//! lower bound or has taken its count of steps. Nothing reads a clock, so results repeat.

mod checked;
mod conflicts;
mod first_fit;
mod focus;
mod partial;
mod problem;
mod search;
mod sections;
mod separate;
mod shrink;
mod skyline;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use checked::{PackerOptions, Packing, plan_memory};
use problem::Problem;

use crate::error::{Result, error};

/// A block. One with no size or no times takes no room, and gets the offset 0.
#[derive(Clone, Debug, Default)]
pub struct Lifetime {
    pub times: Range<usize>,
    pub size: usize,
}

/// Two blocks that may share addresses while both are live, as in a wrap-around buffer.
#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    pub blocks: [usize; 2],
    /// If `blocks[i]` is the lower one, the other starts at least `distances[i]` above its start.
    /// Each is above 0, and at most the size of its block.
    pub distances: [usize; 2],
}

/// How many steps the search for a smaller arena may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a plan that is made whenever a shape changes.
    Quick,
    /// For a plan that is made once.
    Thorough,
}

impl Effort {
    /// A step is one look at a block or a section, and takes a few nanoseconds.
    fn steps(self) -> usize {
        match self {
            Self::Quick => 200_000,
            Self::Thorough => 30_000_000,
        }
    }
}

/// The greatest sum of live sizes. Only overlaps let an arena be smaller.
///
/// It fails if all the sizes together overflow; otherwise no offset in [`pack`] can.
pub fn lower_bound(lifetimes: &[Lifetime]) -> Result<usize> {
    let total =
        lifetimes.iter().try_fold(0_isize, |total, block| total.checked_add_unsigned(block.size));
    total.ok_or_else(|| error!(OutOfMemory, "the size of the intermediate values overflows"))?;
    let changes = lifetimes.iter().flat_map(|block| {
        [(block.times.start, block.size as isize), (block.times.end, -(block.size as isize))]
    });
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable();
    let live = changes.into_iter().scan(0, |live, (_, change)| {
        *live += change;
        Some(*live)
    });
    Ok(live.max().unwrap_or(0) as usize)
}

/// Gives each block's offset, and the arena's size. Offsets are sums of sizes and distances.
///
/// Overlaps never make the arena larger, and those that it does not need are left unused. No two
/// may name the same pair.
pub fn pack(lifetimes: &[Lifetime], overlaps: &[Overlap], effort: Effort) -> (Vec<usize>, usize) {
    let steps = effort.steps();
    let apart = pack_apart(lifetimes, steps);
    if overlaps.is_empty() {
        return apart;
    }
    let problem = Problem::new(lifetimes, overlaps);
    let Problem { blocks, overlaps, base, .. } = &problem;
    match shrink::smaller_than(apart.1 - base, blocks, overlaps, steps / 2) {
        Some(layout) => problem.offsets(&separate::separate(blocks, overlaps, layout, steps / 2)),
        None => apart,
    }
}

fn pack_apart(lifetimes: &[Lifetime], steps: usize) -> (Vec<usize>, usize) {
    let problem = Problem::new(lifetimes, &[]);
    let greedy = skyline::layout(&problem.blocks);
    let smaller = shrink::smaller_than(greedy.size, &problem.blocks, &[], steps);
    problem.offsets(&smaller.unwrap_or(greedy))
}
