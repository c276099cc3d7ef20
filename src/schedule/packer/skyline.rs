//! A greedy layout in O(n log n) time, however many blocks are live together.
//!
//! The placed blocks make a skyline. Its lowest ledge takes the earliest block that fits within it,
//! or if none does, rises to join the lower of the ledges beside it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::problem::Layout;
use super::{Lifetime, sections};
use crate::sort;

/// Tries time running backwards too, which suits blocks that end together.
pub fn layout(blocks: &[Lifetime]) -> Layout {
    let forwards = sweep(blocks);
    if forwards.size == sections::bound(blocks, &[]) {
        return forwards;
    }
    let count = sections::count(blocks);
    let reverse = |Lifetime { times, size }: &Lifetime| Lifetime {
        times: count - times.end..count - times.start,
        size: *size,
    };
    let backwards = sweep(&Vec::from_iter(blocks.iter().map(reverse)));
    std::cmp::min_by_key(forwards, backwards, |layout| layout.size)
}

fn sweep(blocks: &[Lifetime]) -> Layout {
    let mut unplaced = Unplaced::new(blocks);
    let mut skyline = Skyline::new(sections::count(blocks));
    let mut offsets = vec![0; blocks.len()];
    while let Some((mut ledge, height)) = skyline.take_lowest() {
        let whole = ledge.clone();
        while let Some(block) = unplaced.take_first_within(&ledge) {
            let Lifetime { times, size } = &blocks[block];
            offsets[block] = height;
            skyline.set(ledge.start..times.start, height);
            skyline.set(times.clone(), height + size);
            ledge.start = times.end;
        }
        if ledge == whole { skyline.raise(ledge) } else { skyline.set(ledge, height) }
    }
    Layout::new(blocks, offsets)
}

/// Ledges that cover all the sections. Only the entries at a ledge's two ends are kept right.
struct Skyline {
    heights: Vec<usize>,
    /// At a ledge's first section its end; 0 at a section that starts no ledge.
    ends: Vec<usize>,
    /// At a ledge's last section its start.
    starts: Vec<usize>,
    /// Heights and starts, some of them out of date.
    queue: BinaryHeap<Reverse<(usize, usize)>>,
}

impl Skyline {
    fn new(count: usize) -> Self {
        let zeros = || vec![0; count];
        let queue = BinaryHeap::new();
        let mut skyline = Self { heights: zeros(), ends: zeros(), starts: zeros(), queue };
        skyline.set(0..count, 0);
        skyline
    }

    fn set(&mut self, ledge: Range<usize>, height: usize) {
        if !ledge.is_empty() {
            (self.heights[ledge.start], self.heights[ledge.end - 1]) = (height, height);
            (self.ends[ledge.start], self.starts[ledge.end - 1]) = (ledge.end, ledge.start);
            self.queue.push(Reverse((height, ledge.start)));
        }
    }

    /// Removes the lowest ledge, with those beside it that are as low.
    fn take_lowest(&mut self) -> Option<(Range<usize>, usize)> {
        let mut entries = std::iter::from_fn(|| self.queue.pop());
        let Reverse((height, start)) = entries.find(|&Reverse((height, start))| {
            self.ends[start] > 0 && self.heights[start] == height
        })?;
        // Of equals the leftmost comes first, so there are none to its left.
        let mut end = start;
        while self.heights.get(end) == Some(&height) {
            end = std::mem::take(&mut self.ends[end]);
        }
        Some((start..end, height))
    }

    /// A ledge with nothing beside it stays removed, since every block would have fitted in it.
    fn raise(&mut self, ledge: Range<usize>) {
        let left = ledge.start.checked_sub(1).map(|section| self.heights[section]);
        if let Some(height) = left.into_iter().chain(self.heights.get(ledge.end).copied()).min() {
            self.set(ledge, height);
        }
    }
}

struct Unplaced {
    /// The blocks by their starts, and of those that start together the longest first.
    order: Vec<usize>,
    /// For each section, the first place in `order` of a block that starts there or later.
    firsts: Vec<usize>,
    /// A binary tree over `order`, in which a node holds the earliest end of an unplaced block.
    ends: Vec<usize>,
}

impl Unplaced {
    fn new(blocks: &[Lifetime]) -> Self {
        let mut order = Vec::from_iter(0..blocks.len());
        sort::by_key(&mut order, |&block| {
            let Lifetime { times, size } = &blocks[block];
            (times.start, Reverse((times.end, *size)))
        });
        let leaves = (blocks.len() + 1).next_power_of_two();
        let (mut firsts, mut ends) = (Vec::new(), vec![usize::MAX; 2 * leaves]);
        for (place, &block) in order.iter().enumerate() {
            firsts.resize(blocks[block].times.start + 1, place);
            ends[leaves + place] = blocks[block].times.end;
        }
        for node in (1..leaves).rev() {
            ends[node] = ends[2 * node].min(ends[2 * node + 1]);
        }
        Self { order, firsts, ends }
    }

    fn take_first_within(&mut self, ledge: &Range<usize>) -> Option<usize> {
        let leaves = self.ends.len() / 2;
        let mut node = leaves + self.firsts.get(ledge.start)?;
        while self.ends[node] > ledge.end {
            // On to the largest subtree that starts where this one ends.
            node = (node + 1) >> (node + 1).trailing_zeros();
            if node == 1 {
                return None;
            }
        }
        while node < leaves {
            node = 2 * node + usize::from(self.ends[2 * node] > ledge.end);
        }
        let block = self.order[node - leaves];
        self.ends[node] = usize::MAX;
        while node > 1 {
            node /= 2;
            self.ends[node] = self.ends[2 * node].min(self.ends[2 * node + 1]);
        }
        Some(block)
    }
}
