//! A greedy layout: the largest blocks go first, each as low as it fits.

use std::cmp::Reverse;
use std::ops::Range;

use super::conflicts::Conflicts;
use super::problem::Layout;
use crate::sort;

pub fn layout(conflicts: &Conflicts<'_>) -> Layout {
    let blocks = conflicts.blocks;
    let mut order = Vec::from_iter(blocks.iter().map(|block| Reverse(block.size)).zip(0..));
    sort::ascending(&mut order);
    let mut offsets: Vec<Option<usize>> = vec![None; blocks.len()];
    let mut fitter = Fitter::default();
    for (_, block) in order {
        let placed = conflicts.neighbours.of(block).iter().filter_map(|neighbour| {
            Some(barred(offsets[neighbour.block]?, neighbour.above, neighbour.below))
        });
        offsets[block] = Some(fitter.lowest_outside(placed));
    }
    Layout::new(blocks, offsets.into_iter().flatten().collect())
}

/// Where a block may not start, if it must start `under` bytes below `offset` or `over` above it.
pub fn barred(offset: usize, under: usize, over: usize) -> Range<usize> {
    (offset + 1).saturating_sub(under)..offset + over
}

/// Keeps its memory from one block to the next.
#[derive(Default)]
pub struct Fitter(Vec<Range<usize>>);

impl Fitter {
    pub fn lowest_outside(&mut self, ranges: impl Iterator<Item = Range<usize>>) -> usize {
        self.0.clear();
        self.0.extend(ranges);
        self.0.sort_unstable_by_key(|range| range.start);
        self.0
            .iter()
            .fold(0, |offset, range| if range.contains(&offset) { range.end } else { offset })
    }
}
