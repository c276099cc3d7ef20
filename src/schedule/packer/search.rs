//! Searches for a layout within a capacity.
//!
//! It places one block after another. When a section overflows, it jumps back to the latest
//! placement that had a part in that, and makes that block wait instead. It restarts often, and
//! keeps from one run to the next only where it failed and where blocks lay.

use std::ops::Range;

use super::conflicts::Conflicts;
use super::focus::Focus;
use super::partial::{Partial, Placement};
use super::problem::Layout;

/// What a decision costs, apart from the blocks and sections that it looks at.
const STEPS_PER_DECISION: usize = 32;
/// The failures that the shortest runs may have.
const FAILURES_PER_RUN: usize = 16;

pub enum Outcome {
    Found(Layout),
    /// Everything was tried.
    Impossible,
    OutOfSteps,
}

enum Decision {
    Place(Placement),
    /// Placing the block failed, for want of room for these culprits.
    Wait {
        block: usize,
        culprits: Vec<usize>,
    },
}

pub struct Search<'a> {
    conflicts: &'a Conflicts<'a>,
    partial: Partial<'a>,
    focus: Focus<'a>,
    decisions: Vec<Decision>,
    /// After a failure, unplaced blocks that cannot all fit, even without the others.
    culprits: BlockSet,
    runs: usize,
}

impl<'a> Search<'a> {
    pub fn new(conflicts: &'a Conflicts<'a>) -> Self {
        let partial = Partial::new(conflicts);
        let focus = Focus::new(conflicts, &partial);
        let culprits = BlockSet { members: Vec::new(), has: vec![false; conflicts.blocks.len()] };
        Self { conflicts, partial, focus, decisions: Vec::new(), culprits, runs: 0 }
    }

    /// The steps of all calls so far.
    pub fn steps(&self) -> usize {
        self.partial.steps
    }

    /// The capacity must be at least [`super::sections::bound`].
    pub fn fit(&mut self, capacity: usize, steps: usize) -> Outcome {
        let last_step = self.steps() + steps;
        self.partial.capacity = capacity;
        while self.steps() < last_step {
            self.restart();
            // A restart costs more with more blocks, so their runs are longer.
            let failures = luby(self.runs) * (FAILURES_PER_RUN + self.conflicts.blocks.len() / 64);
            if let Some(outcome) = self.run(failures, last_step) {
                return outcome;
            }
        }
        Outcome::OutOfSteps
    }

    fn restart(&mut self) {
        while let Some(decision) = self.decisions.pop() {
            self.undo(&decision);
        }
        self.focus.restart();
        self.partial.steps += self.conflicts.steps() / 16;
        self.runs += 1;
    }

    /// Gives nothing if it stops at one of its limits.
    fn run(&mut self, mut failures: usize, last_step: usize) -> Option<Outcome> {
        let mut may_fit = true;
        while failures > 0 && self.steps() < last_step {
            self.partial.steps += STEPS_PER_DECISION;
            if !may_fit {
                failures -= 1;
                let Some(block) = self.jump_back() else { return Some(Outcome::Impossible) };
                may_fit = self.make_wait(block);
            } else if self.partial.unplaced > 0 {
                may_fit = self.place_next();
            } else {
                let offsets = self.partial.offsets.clone();
                return Some(Outcome::Found(Layout::new(self.conflicts.blocks, offsets)));
            }
        }
        None
    }

    fn place_next(&mut self) -> bool {
        let Some(block) = self.focus.choose(&mut self.partial) else {
            self.culprits.clear();
            let blocks = 0..self.conflicts.blocks.len();
            blocks.filter(|&b| !self.partial.is_placed(b)).for_each(|b| self.culprits.insert(b));
            return false;
        };
        let placement = self.partial.place(block);
        let sticking_out = self
            .partial
            .changed_by(&placement)
            .find(|&other| !self.conflicts.overlaps.is_empty() && self.partial.sticks_out(other));
        let affected = placement.affected.clone();
        self.decisions.push(Decision::Place(placement));
        let Some(other) = sticking_out else { return self.check(affected) };
        self.culprits.clear();
        self.culprits.insert(other);
        self.focus.note_failure(self.conflicts.blocks[other].times.start);
        false
    }

    fn make_wait(&mut self, block: usize) -> bool {
        self.culprits.insert(block);
        self.partial.steps += self.culprits.members.len();
        self.decisions.push(Decision::Wait { block, culprits: self.culprits.members.clone() });
        self.partial.set_waiting(block, true);
        self.check(self.conflicts.blocks[block].times.clone())
    }

    /// Whether the sections may still fit. If not, it names the culprits.
    fn check(&mut self, sections: Range<usize>) -> bool {
        let Some(section) = self.partial.overfull_section(sections) else { return true };
        self.culprits.clear();
        self.partial.explain(section, |block| self.culprits.insert(block));
        self.focus.note_failure(section);
        false
    }

    /// Undoes decisions, up to and with the latest placement that changed a culprit.
    fn jump_back(&mut self) -> Option<usize> {
        loop {
            let decision = self.decisions.pop()?;
            let mut cause = None;
            match &decision {
                Decision::Place(placement) => {
                    let mut changed = self.partial.changed_by(placement);
                    cause = changed.any(|b| self.culprits.has[b]).then_some(placement.block);
                }
                Decision::Wait { block, culprits } if self.culprits.has[*block] => {
                    culprits.iter().for_each(|&culprit| self.culprits.insert(culprit));
                }
                Decision::Wait { .. } => {}
            }
            self.undo(&decision);
            if cause.is_some() {
                return cause;
            }
        }
    }

    fn undo(&mut self, decision: &Decision) {
        match decision {
            Decision::Place(placement) => {
                self.partial.undo(placement);
                self.focus.reopen(self.conflicts.blocks[placement.block].times.clone());
            }
            Decision::Wait { block, .. } => self.partial.set_waiting(*block, false),
        }
    }
}

struct BlockSet {
    members: Vec<usize>,
    has: Vec<bool>,
}

impl BlockSet {
    fn insert(&mut self, block: usize) {
        if !std::mem::replace(&mut self.has[block], true) {
            self.members.push(block);
        }
    }

    fn clear(&mut self) {
        self.members.drain(..).for_each(|block| self.has[block] = false);
    }
}

/// Luby's run lengths, counted from 1: 1, 1, 2, 1, 1, 2, 4 and so on.
fn luby(mut index: usize) -> usize {
    while !(index + 1).is_power_of_two() {
        index -= (1 << index.ilog2()) - 1;
    }
    index.div_ceil(2)
}
