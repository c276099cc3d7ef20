//! A layout that is being built from the bottom up: its decisions, and why they can fail.
//!
//! A decision either places a block under all its unplaced neighbours, as low as the placed ones
//! let it, or makes it wait until a neighbour is placed. Any layout, once its blocks have dropped
//! as far as they can, results from such decisions.

use std::ops::Range;

use super::conflicts::Conflicts;
use super::{Lifetime, sections};

/// The floor of a placed block: above every offset, and safe to add a size to.
const PLACED: usize = usize::MAX / 2;

#[derive(Clone, Copy, Default)]
struct State {
    /// The lowest offset that the placed neighbours leave.
    floor: usize,
    waits: bool,
}

pub struct Partial<'a> {
    conflicts: &'a Conflicts<'a>,
    pub capacity: usize,
    /// Where each block is, or was last placed.
    pub offsets: Vec<usize>,
    pub unplaced: usize,
    pub steps: usize,
    states: Vec<State>,
    /// For each section, the least room that its unplaced blocks take.
    loads: Vec<isize>,
    /// For each section, the block that last showed that its load fits.
    witnesses: Vec<usize>,
    /// What placements changed: a neighbour, and its state before.
    trail: Vec<(usize, State)>,
}

/// A placement, with what it takes to undo it.
pub struct Placement {
    pub block: usize,
    trail_start: usize,
    /// The sections in which a floor rose.
    pub affected: Range<usize>,
}

impl<'a> Partial<'a> {
    pub fn new(conflicts: &'a Conflicts<'a>) -> Self {
        let (count, live) = (conflicts.blocks.len(), &conflicts.live);
        Self {
            conflicts,
            capacity: 0,
            offsets: vec![PLACED; count],
            unplaced: count,
            steps: 0,
            states: vec![State::default(); count],
            loads: sections::loads(conflicts.blocks, conflicts.overlaps),
            witnesses: (0..live.count()).map(|section| live.of(section)[0]).collect(),
            trail: Vec::new(),
        }
    }

    /// The offset that a block would get, unless it is placed or waits.
    pub fn ready_at(&self, block: usize) -> Option<usize> {
        let State { floor, waits } = self.states[block];
        (floor < PLACED && !waits).then_some(floor)
    }

    pub fn load(&self, section: usize) -> isize {
        self.loads[section]
    }

    pub fn is_placed(&self, block: usize) -> bool {
        self.states[block].floor == PLACED
    }

    pub fn set_waiting(&mut self, block: usize, waits: bool) {
        self.states[block].waits = waits;
    }

    pub fn place(&mut self, block: usize) -> Placement {
        let Conflicts { blocks, neighbours, .. } = self.conflicts;
        let offset = std::mem::replace(&mut self.states[block].floor, PLACED);
        self.offsets[block] = offset;
        self.unplaced -= 1;
        self.change_loads(block, -1);
        let (trail_start, mut affected) = (self.trail.len(), blocks[block].times.clone());
        self.steps += neighbours.of(block).len();
        for neighbour in neighbours.of(block) {
            let (other, before) = (neighbour.block, self.states[neighbour.block]);
            if before.floor < offset + neighbour.above || before.waits {
                self.trail.push((other, before));
                self.states[other] = State {
                    floor: before.floor.max(offset + neighbour.above),
                    // On top of its twin, it would only repeat the layout that made it wait.
                    waits: before.waits && before.floor == offset && self.are_twins(block, other),
                };
                let times = &blocks[other].times;
                affected = affected.start.min(times.start)..affected.end.max(times.end);
            }
        }
        Placement { block, trail_start, affected }
    }

    /// Takes back the latest placement.
    pub fn undo(&mut self, placement: &Placement) {
        self.steps += self.trail.len() - placement.trail_start;
        for (block, state) in self.trail.drain(placement.trail_start..) {
            self.states[block] = state;
        }
        self.states[placement.block].floor = self.offsets[placement.block];
        self.unplaced += 1;
        self.change_loads(placement.block, 1);
    }

    /// The blocks that the latest placement changed.
    pub fn changed_by(&self, placement: &Placement) -> impl Iterator<Item = usize> {
        self.trail[placement.trail_start..].iter().map(|&(block, _)| block)
    }

    /// Whether a block would stick out of the arena. Only overlaps can hide that from the loads.
    pub fn sticks_out(&self, block: usize) -> bool {
        self.states[block].floor + self.conflicts.blocks[block].size > self.capacity
    }

    /// A section in which no block can start low enough for the whole load to fit above it.
    pub fn overfull_section(&mut self, mut sections: Range<usize>) -> Option<usize> {
        self.steps += sections.len();
        sections.find(|&section| {
            let Some(ceiling) = self.ceiling(section) else { return false };
            let witness = self.states[self.witnesses[section]];
            (witness.floor > ceiling || witness.waits) && !self.can_start_by(section, ceiling)
        })
    }

    /// Reports the unplaced blocks that, by themselves, make a section overfull.
    pub fn explain(&self, section: usize, mut report: impl FnMut(usize)) {
        let ceiling = self.ceiling(section).unwrap_or(0);
        for &block in self.conflicts.live.of(section).iter().filter(|&&b| !self.is_placed(b)) {
            report(block);
            if self.states[block].floor <= ceiling {
                let supports = self.conflicts.neighbours.of(block).iter().map(|entry| entry.block);
                supports.filter(|&other| !self.is_placed(other)).for_each(&mut report);
            }
        }
    }

    /// The highest offset at which a section's load may start, if it has one.
    fn ceiling(&self, section: usize) -> Option<usize> {
        let load = self.loads[section];
        (load > 0).then(|| self.capacity.saturating_sub(load as usize))
    }

    fn can_start_by(&mut self, section: usize, ceiling: usize) -> bool {
        let (live, states) = (self.conflicts.live.of(section), &self.states);
        self.steps += live.len();
        let mut low_enough = live.iter().copied().filter(|&block| states[block].floor <= ceiling);
        if let Some(block) = low_enough.clone().find(|&block| !states[block].waits) {
            self.witnesses[section] = block;
            return true;
        }
        // A block that waits will lie above one of its unplaced neighbours.
        low_enough.any(|block| {
            let neighbours = self.conflicts.neighbours.of(block);
            self.steps += neighbours.len();
            neighbours.iter().any(|entry| states[entry.block].floor + entry.below <= ceiling)
        })
    }

    /// Whether two blocks can change places when one lies directly on the other.
    fn are_twins(&self, first: usize, second: usize) -> bool {
        let Conflicts { blocks, overlaps_of, .. } = self.conflicts;
        blocks[first].times == blocks[second].times
            && overlaps_of.of(first).is_empty()
            && overlaps_of.of(second).is_empty()
    }

    /// Adds a block to the loads, or with a sign of -1 takes it out.
    fn change_loads(&mut self, block: usize, sign: isize) {
        let Conflicts { blocks, overlaps_of, .. } = self.conflicts;
        let Lifetime { times, size } = &blocks[block];
        self.loads[times.clone()].iter_mut().for_each(|load| *load += sign * *size as isize);
        for overlap in overlaps_of.of(block) {
            if overlap.blocks.iter().all(|&member| member == block || !self.is_placed(member)) {
                let saving = sign * sections::saving(blocks, overlap) as isize;
                let loads = &mut self.loads[sections::shared(blocks, overlap)];
                loads.iter_mut().for_each(|load| *load -= saving);
            }
        }
    }
}
