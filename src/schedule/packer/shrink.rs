//! Improves on a layout: by first fit, and then by searches at smaller capacities.

use std::ops::Range;

use super::conflicts::Conflicts;
use super::problem::Layout;
use super::search::{Outcome, Search};
use super::{Lifetime, Overlap, first_fit, sections};

/// The searches of one round that aim between the bound and the best so far.
const BISECTIONS: usize = 3;

/// The smallest layout that it finds under `size`. It finds none where too many blocks are live
/// together to list their pairs.
pub fn smaller_than(
    size: usize,
    blocks: &[Lifetime],
    overlaps: &[Overlap],
    steps: usize,
) -> Option<Layout> {
    let bound = sections::bound(blocks, overlaps);
    if size <= bound || !Conflicts::are_affordable(blocks, steps) {
        return None;
    }
    let conflicts = Conflicts::new(blocks, overlaps);
    let greedy = Some(first_fit::layout(&conflicts)).filter(|layout| layout.size < size);
    let size = greedy.as_ref().map_or(size, |layout| layout.size);
    if size == bound || steps <= conflicts.steps() {
        return greedy;
    }
    Shrinker::new(&conflicts, bound..size, steps - conflicts.steps()).run().or(greedy)
}

struct Shrinker<'a> {
    search: Search<'a>,
    best: Option<Layout>,
    /// The size to beat.
    size: usize,
    /// No layout is smaller. It rises when a search has tried everything.
    bound: usize,
    /// Every offset and size is a multiple of this.
    unit: usize,
    steps: usize,
    /// The steps that one search may take, which grow with each round.
    share: usize,
}

impl<'a> Shrinker<'a> {
    fn new(conflicts: &'a Conflicts<'a>, sizes: Range<usize>, steps: usize) -> Self {
        let Range { start: bound, end: size } = sizes;
        let sizes = conflicts.blocks.iter().map(|block| block.size);
        let distances = conflicts.overlaps.iter().flat_map(|overlap| overlap.distances);
        let unit = sizes.chain(distances).fold(0, greatest_common_divisor);
        let search = Search::new(conflicts);
        Self { search, best: None, size, bound, unit, steps, share: conflicts.steps() }
    }

    /// Half of each round goes to the bound itself. Having no room to waste prunes so much that it
    /// is often easier to reach than a size a little above it.
    fn run(mut self) -> Option<Layout> {
        while !self.is_done() {
            let mut too_small = self.bound;
            self.try_capacity(self.bound, BISECTIONS * self.share);
            for _ in 0..BISECTIONS {
                let middle = too_small.midpoint(self.size) / self.unit * self.unit;
                if !self.is_done() && !self.try_capacity(middle.max(self.bound), self.share) {
                    too_small = middle;
                }
            }
            self.share = self.steps.min(self.share + self.share / 2);
        }
        self.best
    }

    fn is_done(&self) -> bool {
        self.size <= self.bound || self.search.steps() >= self.steps
    }

    fn try_capacity(&mut self, capacity: usize, steps: usize) -> bool {
        match self.search.fit(capacity, steps.min(self.steps - self.search.steps())) {
            Outcome::Found(layout) => (self.size, self.best) = (layout.size, Some(layout)),
            Outcome::Impossible => self.bound = capacity + self.unit,
            Outcome::OutOfSteps => {}
        }
        self.size <= capacity
    }
}

fn greatest_common_divisor(mut first: usize, mut second: usize) -> usize {
    while second > 0 {
        (first, second) = (second, first % second);
    }
    first
}
