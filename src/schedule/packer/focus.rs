//! Chooses the block to place next, by where the search has lately failed.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::conflicts::Conflicts;
use super::partial::Partial;

/// Each failure counts this many times as much as the one before.
const GROWTH: f64 = 1.15;
/// How much a block is favoured for the offset that it had last, so that a restart loses little.
const LOYALTY: f64 = 3.0;
/// The weight of a block that crosses no failure, where the latest failure's is 1.
const BASE_WEIGHT: f64 = 0.01;
/// The greatest share by which chance raises a priority, so that runs differ.
const NOISE: f64 = 0.5;

pub struct Focus<'a> {
    conflicts: &'a Conflicts<'a>,
    /// For each section, how much it has failed.
    weights: Vec<f64>,
    next_weight: f64,
    /// Sections that may have unplaced blocks, each with the bits of its weight, which sort as it
    /// does. An entry whose weight has changed since is void.
    queue: BinaryHeap<(u64, usize)>,
    is_queued: Vec<bool>,
    /// Of blocks that could go equally low, the one with the greatest priority does.
    priorities: Vec<f64>,
    random: u64,
}

impl<'a> Focus<'a> {
    /// Until something fails, the fullest sections come first.
    pub fn new(conflicts: &'a Conflicts<'a>, partial: &Partial<'_>) -> Self {
        let loads = (0..conflicts.live.count()).map(|section| partial.load(section).max(1) as f64);
        let peak = loads.clone().fold(1.0, f64::max);
        Self {
            conflicts,
            weights: loads.map(|load| 1e-6 * load / peak).collect(),
            next_weight: 1.0,
            queue: BinaryHeap::new(),
            is_queued: vec![false; conflicts.live.count()],
            priorities: vec![0.0; conflicts.blocks.len()],
            random: 0,
        }
    }

    /// Draws new priorities. Long blocks go low, above all those that cross sections which fail.
    pub fn restart(&mut self) {
        self.rescale();
        for (priority, block) in self.priorities.iter_mut().zip(self.conflicts.blocks) {
            // Knuth's linear congruential generator.
            self.random =
                self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let noise = 1.0 + NOISE * (self.random as f64 / u64::MAX as f64);
            let weight: f64 = self.weights[block.times.clone()].iter().sum();
            *priority = block.times.len() as f64 * (BASE_WEIGHT + weight) * noise;
        }
    }

    pub fn note_failure(&mut self, section: usize) {
        self.weights[section] += self.next_weight;
        self.is_queued[section] = false;
        self.reopen(section..section + 1);
        self.next_weight *= GROWTH;
        if self.next_weight > 1e100 {
            self.rescale();
        }
    }

    /// Notes that these sections have an unplaced block.
    pub fn reopen(&mut self, sections: Range<usize>) {
        for section in sections {
            if !std::mem::replace(&mut self.is_queued[section], true) {
                self.queue.push((self.weights[section].to_bits(), section));
            }
        }
    }

    /// Starts at the weightiest section, and goes downhill to a block that has no lower neighbour.
    /// There is none if every unplaced block waits.
    pub fn choose(&mut self, partial: &mut Partial<'_>) -> Option<usize> {
        let Conflicts { blocks, neighbours, live, .. } = self.conflicts;
        let in_focus = self.weightiest(partial).map_or(&[][..], |section| live.of(section));
        let start = self.lowest(partial, in_focus.iter().copied());
        let mut block = start.or_else(|| self.lowest(partial, 0..blocks.len()))?;
        loop {
            match self.lowest(partial, neighbours.of(block).iter().map(|entry| entry.block)) {
                Some(other) if partial.ready_at(other) < partial.ready_at(block) => block = other,
                _ => return Some(block),
            }
        }
    }

    fn weightiest(&mut self, partial: &Partial<'_>) -> Option<usize> {
        loop {
            let &(bits, section) = self.queue.peek()?;
            if bits == self.weights[section].to_bits() {
                if partial.load(section) != 0 {
                    return Some(section);
                }
                self.is_queued[section] = false;
            }
            self.queue.pop();
        }
    }

    fn lowest(
        &self,
        partial: &mut Partial<'_>,
        blocks: impl ExactSizeIterator<Item = usize>,
    ) -> Option<usize> {
        partial.steps += blocks.len();
        let (mut best, mut lowest, mut greatest) = (None, usize::MAX, 0.0);
        for block in blocks {
            let Some(offset) = partial.ready_at(block).filter(|&at| at <= lowest) else { continue };
            let loyalty = if partial.offsets[block] == offset { LOYALTY } else { 1.0 };
            let priority = self.priorities[block] * loyalty;
            if offset < lowest || priority > greatest {
                (best, lowest, greatest) = (Some(block), offset, priority);
            }
        }
        best
    }

    /// Keeps the weights within a float's range, and queues every section afresh.
    fn rescale(&mut self) {
        let scale = std::mem::replace(&mut self.next_weight, 1.0);
        self.weights.iter_mut().for_each(|weight| *weight = (*weight / scale).max(1e-100));
        self.queue = self.weights.iter().map(|weight| weight.to_bits()).zip(0..).collect();
        self.is_queued.fill(true);
    }
}
