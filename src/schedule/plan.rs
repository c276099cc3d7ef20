//! A program made ready for one set of input shapes.

use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use super::PlannedStep;
use super::gpu::GpuPlan;
use super::lifetimes::ArenaLayout;
use super::lowering::{Block, BlockId};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::graph::blame;
use crate::ops::{Io, Kernel};
use crate::tensor::{DType, Layout, Tensor};

/// Kernels in order, with the place of everything that they read and write. Any number of threads
/// may run it at once, each with a [`super::Frame`] of its own.
pub struct Plan {
    pub(super) context: Context,
    pub(super) steps: Vec<Step>,
    pub(super) descriptions: Vec<PlannedStep>,
    pub(super) forward_steps: usize,
    /// Those of each step's inputs and then its outputs, side by side so that a run reads them fast.
    pub(super) places: Vec<Place>,
    pub(super) arena: ArenaLayout,
    pub(super) workspace_bytes: usize,
    pub(super) inputs: Vec<(DType, Layout)>,
    pub(super) outputs: Vec<(DType, Layout)>,
    pub(super) branches: Option<Branches>,
    /// If dead memory is to be poisoned, the blocks that each step reads and those that it writes.
    pub(super) blocks_used: Option<Vec<[Vec<BlockId>; 2]>>,
    /// If no memory is reused, every value that a run leaves behind.
    pub(super) readable: Vec<(Arc<str>, Place, (DType, Layout))>,
    /// This keeps the constants alive.
    pub(super) blocks: Vec<Block>,
    /// For GPUs, this has the steps and their places instead.
    pub(super) on_gpu: Option<Arc<GpuPlan>>,
}

/// What the parallel executor needs.
pub(super) struct Branches {
    /// For the steps that run beside others.
    pub one_thread: Context,
    pub workspace_stride: usize,
    pub successors: Vec<Vec<usize>>,
}

pub(super) struct Step {
    pub kernel: Box<dyn Kernel>,
    pub places: Range<usize>,
    pub inputs: usize,
    /// What sets its random numbers apart from other steps', whatever their order.
    pub salt: u64,
    /// Whether it was planned for [`Branches::one_thread`].
    pub is_narrow: bool,
    /// Roughly when it would run on one thread, from the start of the plan.
    pub cycles: Range<u64>,
}

/// An address, from one of a frame's bases: null, the arena, each input and then each output.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: usize,
    pub byte_offset: isize,
}

impl Place {
    pub const ARENA: usize = 1;
    pub const FIRST_INPUT: usize = 2;
    pub const NULL: Self = Self { base: 0, byte_offset: 0 };

    pub fn address(self, bases: &[*mut u8]) -> *const u8 {
        match self.base {
            0 => with_exposed_provenance(self.byte_offset as usize),
            base => bases[base].wrapping_offset(self.byte_offset).cast_const(),
        }
    }
}

/// What a step runs on.
pub(super) struct Bindings<'a> {
    pub context: &'a Context,
    pub bases: &'a [*mut u8],
    pub workspace: *mut u8,
    pub seed: u64,
}

impl Plan {
    pub fn on_gpu(&self) -> Option<&GpuPlan> {
        self.on_gpu.as_deref()
    }

    /// `addresses` is only room to work in.
    ///
    /// # Safety
    /// The bindings must be valid for this plan, and the steps that this one waits for over.
    #[inline]
    pub(super) unsafe fn run_step(
        &self,
        index: usize,
        bindings: Bindings,
        addresses: &mut Vec<*const u8>,
    ) -> Result<()> {
        let (step, Bindings { context, bases, workspace, seed }) = (&self.steps[index], bindings);
        addresses.clear();
        addresses.extend(self.places[step.places.clone()].iter().map(|place| place.address(bases)));
        let (inputs, outputs) = addresses.split_at(step.inputs);
        // SAFETY: every block has the size that the kernels were planned for, and the arena's
        // layout keeps apart those that are live together.
        unsafe { step.kernel.run(Io { context, inputs, outputs, workspace, seed }) }
            .map_err(|error| self.blame(index, error))
    }

    /// What a run needs for its values and its workspace together.
    pub fn arena_bytes(&self) -> usize {
        self.arena.bytes.saturating_add(self.workspace_bytes)
    }

    /// The dtype and shape of each output.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (DType, &[usize])> {
        self.outputs.iter().map(|(dtype, layout)| (*dtype, &layout.shape[..]))
    }

    /// Allocates some of its outputs, on the context's device.
    pub fn new_outputs(&self, context: &Context, which: Range<usize>) -> Result<Vec<Tensor>> {
        self.outputs[which]
            .iter()
            .map(|(dtype, layout)| Tensor::to_be_written(context, *dtype, layout.clone()))
            .collect()
    }

    pub(super) fn blame(&self, step: usize, error: Error) -> Error {
        blame(&self.descriptions[step].op_type, &self.descriptions[step].name, error)
    }
}
