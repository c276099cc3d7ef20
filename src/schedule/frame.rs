//! One run of a plan: the memory that it is bound to, and the sequential executor.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::arena::Arena;
use super::parallel;
use super::plan::{Bindings, Place, Plan};
use crate::error::Result;
use crate::tensor::{DType, Layout, Tensor};

/// A byte of which any float is NaN.
const POISON: u8 = 0xFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Forward,
    Backward,
}

/// When and where a step ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// Its position among the [`super::PlannedStep`]s.
    pub step: usize,
    /// The thread, where 0 is the caller's.
    pub thread: usize,
    /// From the start of forward.
    pub span: Range<Duration>,
}

/// A plan with an address for everything. It keeps the tensors that it is given alive.
pub struct Frame {
    pub(super) plan: Arc<Plan>,
    bases: Vec<*mut u8>,
    tensors: Vec<Tensor>,
    workspace: *mut u8,
    seed: u64,
    /// When it started, if its steps are to be timed.
    clock: Option<Instant>,
    /// If dead memory is to be poisoned, how many uses of each block are still to come.
    uses_left: Vec<AtomicUsize>,
}

// SAFETY: addresses are harmless to share and to send; each use of one is `unsafe`.
unsafe impl Sync for Frame {}
// SAFETY: as above.
unsafe impl Send for Frame {}

impl Frame {
    /// `seed` is for operators that draw random numbers.
    pub fn new(plan: Arc<Plan>, arena: &mut Arena, seed: u64, is_timed: bool) -> Result<Self> {
        let [values, workspace] = arena.reserve(&plan)?;
        let mut bases =
            vec![null_mut(); Place::FIRST_INPUT + plan.inputs.len() + plan.outputs.len()];
        bases[Place::ARENA] = values;
        let mut uses_left = Vec::new();
        if let Some(steps) = &plan.blocks_used {
            uses_left.resize_with(plan.arena.offsets.len(), AtomicUsize::default);
            steps.iter().flatten().flatten().for_each(|&block| *uses_left[block].get_mut() += 1);
            // SAFETY: the arena has this size, and is borrowed mutably.
            unsafe { values.write_bytes(POISON, plan.arena.bytes) };
        }
        Ok(Self {
            plan,
            bases,
            tensors: Vec::new(),
            workspace,
            seed,
            clock: is_timed.then(Instant::now),
            uses_left,
        })
    }

    /// Binds the plan's inputs from `first` on.
    pub fn bind_inputs(&mut self, first: usize, tensors: &[Tensor]) {
        let plan = self.plan.clone();
        self.bind(Place::FIRST_INPUT + first, &plan.inputs[first..], tensors);
    }

    /// Likewise for its outputs.
    pub fn bind_outputs(&mut self, first: usize, tensors: &[Tensor]) {
        let plan = self.plan.clone();
        self.bind(Place::FIRST_INPUT + plan.inputs.len() + first, &plan.outputs[first..], tensors);
    }

    fn bind(&mut self, first_base: usize, expected: &[(DType, Layout)], tensors: &[Tensor]) {
        for (index, tensor) in tensors.iter().enumerate() {
            let (dtype, layout) = &expected[index];
            assert!(
                tensor.dtype() == *dtype && tensor.layout().matches(layout) && tensor.is_aligned()
            );
            self.bases[first_base + index] = tensor.as_ptr();
        }
        self.tensors.extend_from_slice(tensors);
    }

    /// Runs the steps of a phase, and gives their timings if it is timed.
    ///
    /// # Safety
    /// All that the phase reads and writes must be bound, its outputs to tensors that nothing else
    /// uses. The arena must still be the frame's alone, and backward follow forward, once.
    pub unsafe fn run(&self, phase: Phase) -> Result<Vec<Timing>> {
        let plan = &*self.plan;
        let steps = if phase == Phase::Forward {
            0..plan.forward_steps
        } else {
            plan.forward_steps..plan.steps.len()
        };
        if plan.branches.is_some() {
            // SAFETY: the caller vouches for the frame.
            return unsafe { parallel::run(self, steps) };
        }
        let (mut timings, mut addresses) = (Vec::new(), Vec::new());
        for step in steps {
            // SAFETY: as above, and the steps run in the order that the arena was planned for.
            timings.extend(unsafe { self.run_step(step, 0, &mut addresses) }?);
        }
        Ok(timings)
    }

    /// `addresses` is only room to work in.
    ///
    /// # Safety
    /// As for [`Self::run`]. The steps that this one waits for must be over, and no other step may
    /// be running unless both are narrow and on different threads.
    #[inline]
    pub(super) unsafe fn run_step(
        &self,
        index: usize,
        thread: usize,
        addresses: &mut Vec<*const u8>,
    ) -> Result<Option<Timing>> {
        let (plan, step) = (&*self.plan, &self.plan.steps[index]);
        let (context, workspace) = match plan.branches.as_ref().filter(|_| step.is_narrow) {
            Some(branches) => (
                &branches.one_thread,
                self.workspace.wrapping_add(thread * branches.workspace_stride),
            ),
            None => (&plan.context, self.workspace),
        };
        let seed = mix(self.seed, step.salt);
        let bindings = Bindings { context, bases: &self.bases, workspace, seed };
        let start = self.clock.map(|clock| clock.elapsed());
        // SAFETY: the caller vouches for the frame and the step.
        unsafe { plan.run_step(index, bindings, addresses) }?;
        let timing = start.zip(self.clock).map(|(start, clock)| Timing {
            step: index,
            thread,
            span: start..clock.elapsed(),
        });
        if let Some(steps) = &plan.blocks_used {
            // SAFETY: the step is over.
            unsafe { self.poison_after(&steps[index]) };
        }
        Ok(timing)
    }

    /// Poisons the blocks that a step was the last to use, but for what its output has taken over.
    unsafe fn poison_after(&self, [read, written]: &[Vec<usize>; 2]) {
        let taken = self.plan.arena.bytes_of(written[0]);
        for &block in read.iter().chain(written) {
            if self.uses_left[block].fetch_sub(1, Ordering::AcqRel) > 1 {
                continue;
            }
            let (dead, kept) = (
                self.plan.arena.bytes_of(block),
                if block == written[0] { 0..0 } else { taken.clone() },
            );
            for part in [dead.start..dead.end.min(kept.start), dead.start.max(kept.end)..dead.end] {
                // SAFETY: these bytes are in the arena, and what gets them next waits for this step.
                unsafe {
                    self.bases[Place::ARENA]
                        .wrapping_add(part.start)
                        .write_bytes(POISON, part.len())
                };
            }
        }
    }
}

/// A number that changes thoroughly with both. The masks that a seed gives dropout depend on its
/// bits, so the sampler's `Key::child` cannot take its place.
pub fn mix(first: u64, second: u64) -> u64 {
    /// 2^64 over the golden ratio, and then over the square root of 2; both are odd.
    const FACTORS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xB504_F333_F9DE_6485];
    let fold = |value: u64, factor: u64| {
        let product = u128::from(value) * u128::from(factor);
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(!first, FACTORS[0]) ^ second, FACTORS[1])
}
