//! Which blocks are live together, in the forms that first fit and the search read.

use std::ops::Range;

use super::{Lifetime, Overlap, sections};

/// Listing a pair, and fitting its blocks once, takes about as long as this many steps.
const STEPS_PER_PAIR: usize = 16;
/// This many pairs for each block are listed whatever the steps, since that takes linear time.
const FREE_PAIRS_PER_BLOCK: usize = 8;
/// A limit on the pairs beyond those, which take 56 bytes each.
const MOST_PAIRS: usize = 1 << 20;

/// A block that is live together with another, which owns this entry.
#[derive(Clone, Copy)]
pub struct Neighbour {
    pub block: usize,
    /// The least distance from the owner's offset to this block's, if this one is higher.
    pub above: usize,
    /// The least distance from this block's offset to the owner's, if this one is lower.
    pub below: usize,
}

pub struct Conflicts<'a> {
    pub blocks: &'a [Lifetime],
    pub overlaps: &'a [Overlap],
    pub neighbours: Lists<Neighbour>,
    /// The blocks that are live in each section.
    pub live: Lists<usize>,
    /// The overlaps that each block is in.
    pub overlaps_of: Lists<Overlap>,
}

impl<'a> Conflicts<'a> {
    /// Whether the pairs are few enough to list, for a caller with this many steps to spend.
    pub fn are_affordable(blocks: &[Lifetime], steps: usize) -> bool {
        let later = |(index, block): (usize, &Lifetime)| {
            blocks[index + 1..].partition_point(|other| other.times.start < block.times.end)
        };
        let pairs: usize = blocks.iter().enumerate().map(later).sum();
        pairs <= FREE_PAIRS_PER_BLOCK * blocks.len() + MOST_PAIRS.min(steps / STEPS_PER_PAIR)
    }

    pub fn new(blocks: &'a [Lifetime], overlaps: &'a [Overlap]) -> Self {
        let entry = |owner: usize, block: usize| {
            (owner, Neighbour { block, above: blocks[owner].size, below: blocks[block].size })
        };
        let pairs = (0..blocks.len()).flat_map(|first| {
            let meets = move |&second: &usize| blocks[second].times.start < blocks[first].times.end;
            let later = (first + 1..blocks.len()).take_while(meets);
            later.flat_map(move |second| [entry(first, second), entry(second, first)])
        });
        let mut neighbours = Lists::new(blocks.len(), pairs);
        for &Overlap { blocks: [first, second], distances: [up, down] } in overlaps {
            for (owner, block, above, below) in
                [(first, second, up, down), (second, first, down, up)]
            {
                let range = neighbours.range(owner);
                let list = &mut neighbours.items[range];
                if let Ok(index) = list.binary_search_by_key(&block, |entry| entry.block) {
                    list[index] = Neighbour { block, above, below };
                }
            }
        }
        let uses = blocks.iter().enumerate().flat_map(|(block, Lifetime { times, .. })| {
            times.clone().map(move |section| (section, block))
        });
        let live = Lists::new(sections::count(blocks), uses);
        let members = overlaps.iter().flat_map(|&pair| pair.blocks.map(|block| (block, pair)));
        let overlaps_of = Lists::new(blocks.len(), members);
        Self { blocks, overlaps, neighbours, live, overlaps_of }
    }

    /// What making these lists and fitting every block once costs.
    pub fn steps(&self) -> usize {
        STEPS_PER_PAIR * (self.neighbours.items.len() / 2 + 2 * self.blocks.len())
    }
}

/// Many lists in one allocation.
pub struct Lists<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    /// Takes each item with the index of its list.
    fn new(count: usize, entries: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0; count + 2];
        entries.clone().for_each(|(list, _)| starts[list + 2] += 1);
        for list in 2..starts.len() {
            starts[list] += starts[list - 1];
        }
        let first = entries.clone().next();
        let mut items = first.map_or(Vec::new(), |(_, item)| vec![item; starts[count + 1]]);
        entries.for_each(|(list, item)| {
            items[starts[list + 1]] = item;
            starts[list + 1] += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, list: usize) -> &[T] {
        &self.items[self.range(list)]
    }

    fn range(&self, list: usize) -> Range<usize> {
        self.starts[list]..self.starts[list + 1]
    }
}
