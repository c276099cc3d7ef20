//! The caller's blocks in the form that the methods take, and their layout in the caller's form.

use super::{Lifetime, Overlap, sections};
use crate::sort;

pub struct Problem {
    /// Sorted by their starts, with sections for times. None is empty.
    pub blocks: Vec<Lifetime>,
    /// Only those whose blocks are live together.
    pub overlaps: Vec<Overlap>,
    /// The size of the blocks that are always live. They lose nothing by lying under all the rest.
    pub base: usize,
    /// The caller's index of each of `blocks`.
    sources: Vec<usize>,
    /// The offsets of the caller's other blocks.
    settled: Vec<usize>,
}

impl Problem {
    pub fn new(lifetimes: &[Lifetime], overlaps: &[Overlap]) -> Self {
        let takes_room = |block: &Lifetime| block.size > 0 && !block.times.is_empty();
        let mut sources = Vec::from_iter(0..lifetimes.len());
        sources.retain(|&block| takes_room(&lifetimes[block]));
        sort::by_key(&mut sources, |&block| lifetimes[block].times.start);

        let mut may_overlap = vec![false; lifetimes.len()];
        overlaps.iter().flat_map(|pair| pair.blocks).for_each(|block| may_overlap[block] = true);
        let last_start = sources.last().map_or(0, |&block| lifetimes[block].times.start);
        let first_end = sources.iter().map(|&block| lifetimes[block].times.end).min().unwrap_or(0);
        let (mut settled, mut base) = (vec![0; lifetimes.len()], 0);
        sources.retain(|&block| {
            let Lifetime { times, size } = &lifetimes[block];
            let is_base = times.start < first_end && last_start < times.end && !may_overlap[block];
            if is_base {
                settled[block] = base;
                base += size;
            }
            !is_base
        });

        let mut blocks = Vec::from_iter(sources.iter().map(|&block| lifetimes[block].clone()));
        sections::compress(&mut blocks);
        let mut indices = vec![None; lifetimes.len()];
        sources.iter().enumerate().for_each(|(index, &block)| indices[block] = Some(index));
        let renumbered = overlaps.iter().filter_map(|&Overlap { blocks: [a, b], distances }| {
            Some(Overlap { blocks: [indices[a]?, indices[b]?], distances })
        });
        let meets = |overlap: &Overlap| !sections::shared(&blocks, overlap).is_empty();
        let overlaps = renumbered.filter(meets).collect();
        Self { blocks, overlaps, base, sources, settled }
    }

    /// The offset of each of the caller's blocks, and the arena's size.
    pub fn offsets(&self, layout: &Layout) -> (Vec<usize>, usize) {
        let mut offsets = self.settled.clone();
        for (&block, offset) in self.sources.iter().zip(&layout.offsets) {
            offsets[block] = self.base + offset;
        }
        (offsets, self.base + layout.size)
    }
}

/// Where each of a problem's blocks lies, counted from its base.
pub struct Layout {
    pub offsets: Vec<usize>,
    pub size: usize,
}

impl Layout {
    pub fn new(blocks: &[Lifetime], offsets: Vec<usize>) -> Self {
        let ends = blocks.iter().zip(&offsets).map(|(block, offset)| offset + block.size);
        Self { size: ends.max().unwrap_or(0), offsets }
    }
}
