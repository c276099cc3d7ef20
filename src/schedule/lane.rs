//! Runs plans one after another in one arena, and allocates nothing once it has met the largest.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use super::arena::Arena;
use super::plan::{Bindings, Place, Plan};
use crate::context::Context;
use crate::error::Result;
use crate::tensor::{RawParts, Tensor};

/// Unlike a [`super::Frame`], it keeps no tensor alive, and its caller chooses which steps run when.
pub struct Lane {
    arena: Arena,
    /// The most that a plan has needed since the arena last heard of a run.
    largest_need: usize,
    bases: Vec<*mut u8>,
    workspace: *mut u8,
    addresses: Vec<*const u8>,
}

// SAFETY: addresses are harmless to send; each use of one is `unsafe`.
unsafe impl Send for Lane {}

impl Lane {
    pub fn new(arena: Arena) -> Self {
        let (bases, addresses) = Default::default();
        Self { arena, largest_need: 0, bases, workspace: null_mut(), addresses }
    }

    pub fn arena(&mut self) -> &mut Arena {
        &mut self.arena
    }

    /// Makes room for a plan, and takes the addresses of its inputs and then its outputs. The arena
    /// takes all plans up to one that `ends_run` for one run, lest a loop's small ones shrink it.
    pub fn start(
        &mut self,
        plan: &Plan,
        ends_run: bool,
        tensors: impl Iterator<Item = *mut u8>,
    ) -> Result<()> {
        self.largest_need = self.largest_need.max(plan.arena_bytes());
        let values = if ends_run {
            self.arena.fit(&plan.context, std::mem::take(&mut self.largest_need))?
        } else {
            self.arena.lend(&plan.context, plan.arena_bytes())?
        };
        self.workspace = values.wrapping_add(plan.arena.bytes);
        self.bases.clear();
        self.bases.extend([null_mut(), values].into_iter().chain(tensors));
        assert_eq!(self.bases.len(), Place::FIRST_INPUT + plan.inputs.len() + plan.outputs.len());
        Ok(())
    }

    /// # Safety
    /// The plan must be the one last started, its steps before this one must have run, and the
    /// addresses must still be valid for its layouts, the outputs for this lane alone. The context
    /// must have the device, instruction set and count of threads of the plan's.
    pub unsafe fn run_step(&mut self, plan: &Plan, step: usize, context: &Context) -> Result<()> {
        let bindings = Bindings { context, bases: &self.bases, workspace: self.workspace, seed: 0 };
        // SAFETY: the caller vouches for all but the arena, which `start` sized.
        unsafe { plan.run_step(step, bindings, &mut self.addresses) }
    }

    /// Copies of the values that a plan which reuses no memory has left behind.
    ///
    /// # Safety
    /// As for [`Self::run_step`], after the last step.
    pub unsafe fn values(&self, plan: &Plan) -> Result<Vec<(Arc<str>, Tensor)>> {
        let mut copies = Vec::new();
        for (name, place, (dtype, layout)) in &plan.readable {
            let (shape, strides) = (&layout.shape, Some(&layout.strides[..]));
            let data = place.address(&self.bases).cast_mut();
            let parts = RawParts { data, dtype: *dtype, shape, strides, read_only: true };
            // SAFETY: the plan put the value there, and the view is gone when this returns.
            let view = unsafe { Tensor::from_raw_parts(parts, Arc::new(())) }?;
            copies.push((name.clone(), view.copy(&plan.context)?));
        }
        Ok(copies)
    }
}

impl Plan {
    /// One of some runs of steps that take about as long as each other.
    pub fn stage(&self, stage: usize, stages: usize) -> Range<usize> {
        let total = self.steps.last().map_or(0, |last| last.cycles.end);
        // A step belongs to the stage that its middle falls in.
        let start = |stage: usize| {
            self.steps.partition_point(|step| {
                let middle = step.cycles.start.midpoint(step.cycles.end);
                u128::from(middle) * (stages as u128) < u128::from(total) * stage as u128
            })
        };
        start(stage)..if stage + 1 == stages { self.steps.len() } else { start(stage + 1) }
    }
}
