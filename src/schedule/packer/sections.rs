//! Time as sections: only the moments just after a block starts and before one ends matter.

use std::ops::Range;

use super::{Lifetime, Overlap};

/// Turns times into sections. The same pairs of blocks are live together afterwards.
///
/// The blocks must be sorted by their starts, and none may be empty.
pub fn compress(blocks: &mut [Lifetime]) {
    let mut ends = Vec::from_iter(blocks.iter().map(|block| block.times.end).zip(0..));
    ends.sort_unstable();
    let (mut section, mut started) = (0, 0);
    for (end, block) in ends {
        let before = started;
        while started < blocks.len() && blocks[started].times.start < end {
            blocks[started].times.start = section;
            started += 1;
        }
        section += usize::from(started > before);
        blocks[block].times.end = section;
    }
}

pub fn count(blocks: &[Lifetime]) -> usize {
    blocks.iter().map(|block| block.times.end).max().unwrap_or(0)
}

/// The sections in which both blocks are live.
pub fn shared(blocks: &[Lifetime], overlap: &Overlap) -> Range<usize> {
    let [first, second] = overlap.blocks.map(|block| &blocks[block].times);
    first.start.max(second.start)..first.end.min(second.end)
}

/// The most bytes that the two blocks can have in common.
pub fn saving(blocks: &[Lifetime], overlap: &Overlap) -> usize {
    let [first, second] = overlap.blocks.map(|block| blocks[block].size);
    let [up, down] = overlap.distances;
    first.saturating_sub(up).min(second).max(second.saturating_sub(down).min(first))
}

/// The least room that each section takes: the live sizes, less all that overlaps could save. Where
/// many blocks overlap each other, that can be less than nothing.
pub fn loads(blocks: &[Lifetime], overlaps: &[Overlap]) -> Vec<isize> {
    let sizes = blocks.iter().map(|block| (block.times.clone(), block.size as isize));
    let savings =
        overlaps.iter().map(|pair| (shared(blocks, pair), -(saving(blocks, pair) as isize)));
    let mut loads = vec![0; count(blocks) + 1];
    for (sections, bytes) in sizes.chain(savings) {
        loads[sections.start] += bytes;
        loads[sections.end] -= bytes;
    }
    loads.pop();
    for section in 1..loads.len() {
        loads[section] += loads[section - 1];
    }
    loads
}

/// A size that no layout can be smaller than.
pub fn bound(blocks: &[Lifetime], overlaps: &[Overlap]) -> usize {
    let peak = loads(blocks, overlaps).into_iter().fold(0, isize::max) as usize;
    blocks.iter().map(|block| block.size).fold(peak, usize::max)
}
