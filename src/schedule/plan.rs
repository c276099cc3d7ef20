//! A program made ready for one set of input shapes.

use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use super::gpu::GpuPlan;
use super::lifetimes::ArenaLayout;
use super::lowering::{Block, BlockId, Lowered, Slot, SlotId, Task};
use super::packer::Effort;
use super::{dependencies, workspace};
use crate::context::Context;
use crate::error::{Error, Result, error};
use crate::graph::{Program, blame};
use crate::log::log;
use crate::memory::{ALIGNMENT, Ration};
use crate::ops::{Inputs, Io, Kernel, Site, TensorType, Tuning};
use crate::tensor::{DType, Layout, Tensor};

/// Cycles of work for each thread, below which a step that has company is not worth sharing out.
const SHARED_WORK: u64 = 1 << 17;

#[derive(Clone, Debug)]
pub struct PlanOptions {
    pub parallel: bool,
    pub reuse_memory: bool,
    pub wrap_around: bool,
    pub plan_weights: bool,
    pub poison: bool,
    pub effort: Effort,
    /// The layouts of the outputs that only a second phase computes, which are the last.
    pub backward_outputs: Vec<Layout>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            parallel: false,
            reuse_memory: true,
            wrap_around: false,
            plan_weights: false,
            poison: false,
            effort: Effort::Quick,
            backward_outputs: Vec::new(),
        }
    }
}

/// The memory that a run needs, apart from its inputs and outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The size of the arena that holds all intermediate values.
    pub peak_bytes: usize,
    /// The greatest sum of the sizes of values that are live at once. Only wrap-around goes lower.
    pub lower_bound_bytes: usize,
    /// The kernels' scratch memory, which comes on top of the arena.
    pub workspace_bytes: usize,
    /// The packed weights and other constants, which all runs share.
    pub weight_bytes: usize,
}

/// One call of a kernel. Views need none, and fusion gives several nodes one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedStep {
    /// The name of its first node, or for a copy, of the value.
    pub name: Arc<str>,
    /// The types of the nodes that it does the work of, as in `Conv+Add+Relu`, or `Copy`.
    pub op_type: Arc<str>,
    /// The position in the graph of that node, or of the node that it is the gradient of.
    pub node: Option<usize>,
    /// The kernel that runs.
    pub kernel: &'static str,
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    pub flops: u64,
    /// Its place in time. Only steps that a parallel executor may run together share one.
    pub time: usize,
    /// Whether it is part of backward.
    pub is_backward: bool,
}

/// A value's place in the arena. Its views, and the parts that it is joined from, lie within it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// The value's. A copy of it in another layout has the same.
    pub name: Arc<str>,
    /// From the start of the arena.
    pub bytes: Range<usize>,
    /// The [`PlannedStep::time`]s from its first use to its last.
    pub times: Range<usize>,
}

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
    const NULL: Self = Self { base: 0, byte_offset: 0 };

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

/// What a plan's kernels are made from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub program: &'a Program,
    pub lowered: &'a Lowered,
    pub tuning: &'a Tuning,
}

impl Source<'_> {
    pub fn with_site<T>(
        &self,
        context: &Context,
        task: &Task,
        visit: impl FnOnce(&Site) -> T,
    ) -> T {
        let outputs = task.outputs.iter().map(|&slot| Some(self.lowered.operand(slot)));
        let outputs = &Inputs(outputs.collect());
        let site = Site {
            context,
            inputs: &self.lowered.operands(&task.inputs),
            output: outputs[0].layout,
            outputs,
            activation: task.operation.activation,
            budget: &self.program.budget,
            tuning: self.tuning,
        };
        // A kernel may transform weights, which no limit on a run's memory counts.
        Ration::UNLIMITED.apply(|| visit(&site))
    }

    /// The most that any of the kernels would need.
    fn workspace_bytes(&self, context: &Context) -> Result<usize> {
        self.lowered.tasks.iter().try_fold(0, |most, task @ Task { operation, .. }| {
            let bytes =
                self.with_site(context, task, |site| operation.operator.workspace_bytes(site));
            Ok(bytes.map_err(|error| operation.blame(error))?.max(most))
        })
    }
}

impl Plan {
    /// `program` has its shapes, its order and its fusions.
    pub fn new(context: &Context, program: &Program, options: &PlanOptions) -> Result<Self> {
        let mut lowered = Lowered::new(context, program, options)?;
        if options.parallel {
            dependencies::share_times(&mut lowered);
        }
        let described =
            |&value: &usize| (program.operand(value).dtype, program.operand(value).layout.clone());
        let mut plan = Self {
            context: context.clone(),
            steps: Vec::new(),
            descriptions: Vec::new(),
            forward_steps: lowered.forward_tasks,
            places: Vec::new(),
            arena: ArenaLayout::default(),
            workspace_bytes: 0,
            inputs: program.inputs.iter().map(described).collect(),
            outputs: lowered.outputs.clone(),
            branches: None,
            blocks_used: None,
            readable: Vec::new(),
            blocks: Vec::new(),
            on_gpu: None,
        };
        match &program.tuning.gpu {
            Some(setup) => GpuPlan::complete(&mut plan, (program, setup), lowered, options)?,
            None => plan.complete(program, lowered, options)?,
        }
        Ok(plan)
    }

    /// Fills in a plan for the CPU that has no steps yet.
    fn complete(
        &mut self,
        program: &Program,
        lowered: Lowered,
        options: &PlanOptions,
    ) -> Result<()> {
        let (context, arena) = (&self.context.clone(), ArenaLayout::new(&lowered, options)?);
        let branches = options.parallel.then(|| -> Result<_> {
            let successors = dependencies::successors(&lowered, &arena);
            Ok(Branches { one_thread: context.on_one_thread()?, workspace_stride: 0, successors })
        });
        let used =
            |task| [lowered.blocks_read(task).collect(), lowered.blocks_written(task).collect()];
        (self.arena, self.branches) = (arena, branches.transpose()?);
        self.blocks_used = options.poison.then(|| lowered.tasks.iter().map(used).collect());
        let tuning = &*workspace::aim(&program.tuning, |tuning| {
            Source { program, lowered: &lowered, tuning }.workspace_bytes(context)
        })?;
        let source = Source { program, lowered: &lowered, tuning };
        for (index, task) in lowered.tasks.iter().enumerate() {
            self.add_step(source, index).map_err(|error| task.operation.blame(error))?;
        }
        if !options.reuse_memory {
            self.note_readable(program, &lowered);
        }
        self.blocks = lowered.blocks;
        let (steps, arena, workspace) = (self.steps.len(), self.arena.bytes, self.workspace_bytes);
        log!(
            Info,
            "planned {steps} steps in an arena of {arena} bytes and {workspace} of workspace"
        );
        Ok(())
    }

    fn note_readable(&mut self, program: &Program, lowered: &Lowered) {
        for &value in program.operations.iter().flat_map(|operation| &operation.outputs) {
            if let Some(slot) = lowered.slot_of[value] {
                let Slot { dtype, layout, .. } = lowered.slots[slot].clone();
                let name = program.values[value].name.clone();
                self.readable.push((name, self.place(lowered, slot), (dtype, layout)));
            }
        }
    }

    fn add_step(&mut self, source: Source, index: usize) -> Result<()> {
        let Source { program, lowered, tuning } = source;
        let task @ Task { operation, .. } = &lowered.tasks[index];
        let (kernel, is_narrow) = self.make_kernel(source, index)?;
        workspace::check(&program.tuning, tuning, operation, kernel.workspace_bytes())?;
        self.reserve_workspace(kernel.workspace_bytes(), is_narrow)?;
        let start = self.places.len();
        for slot in task.inputs.iter().copied().chain(task.outputs.iter().copied().map(Some)) {
            self.places.push(slot.map_or(Place::NULL, |slot| self.place(lowered, slot)));
        }
        self.describe(task, kernel.name(), kernel.flops());
        let began = self.steps.last().map_or(0, |last| last.cycles.end);
        self.steps.push(Step {
            cycles: began..began.saturating_add(cycles(lowered, task, &*kernel)),
            kernel,
            places: start..self.places.len(),
            inputs: task.inputs.len(),
            salt: task.salt(),
            is_narrow,
        });
        Ok(())
    }

    /// Adds the description of the next step.
    pub(super) fn describe(&mut self, task: &Task, kernel: &'static str, flops: u64) {
        let Task { operation, time, .. } = task;
        log!(Debug, "{} node {:?} runs as {kernel}", operation.op_type, operation.name);
        self.descriptions.push(PlannedStep {
            name: operation.name.clone(),
            op_type: operation.op_type.clone(),
            node: operation.origin.map(|origin| origin.node),
            kernel,
            flops,
            time: *time,
            is_backward: self.descriptions.len() >= self.forward_steps,
        });
    }

    pub fn on_gpu(&self) -> Option<&GpuPlan> {
        self.on_gpu.as_deref()
    }

    /// A task's kernel, and whether it is for one thread, to run beside others.
    fn make_kernel(&self, source: Source, index: usize) -> Result<(Box<dyn Kernel>, bool)> {
        let (lowered, task @ Task { operation, .. }) =
            (source.lowered, &source.lowered.tasks[index]);
        let make = |context| {
            source.with_site(context, task, |site| match self.arena.wrapped.get(&index) {
                Some(bands) => bands.kernel(site),
                None => operation.operator.kernel(site),
            })
        };
        let kernel = make(&self.context)?;
        let Some(branches) = &self.branches else { return Ok((kernel, false)) };
        let cycles = cycles(lowered, task, &*kernel);
        let neighbours = [index.wrapping_sub(1), index + 1].map(|other| lowered.tasks.get(other));
        let has_company = neighbours.iter().flatten().any(|other| other.time == task.time);
        if !operation.operator.uses_threads()
            || has_company && cycles < SHARED_WORK * self.context.threads() as u64
        {
            return Ok((make(&branches.one_thread)?, true));
        }
        Ok((kernel, false))
    }

    fn reserve_workspace(&mut self, mut bytes: usize, is_narrow: bool) -> Result<()> {
        if let Some(branches) = self.branches.as_mut().filter(|_| is_narrow) {
            branches.workspace_stride =
                branches.workspace_stride.max(bytes.next_multiple_of(ALIGNMENT));
            let all = branches.workspace_stride.checked_mul(self.context.threads());
            bytes = all.ok_or_else(|| error!(OutOfMemory, "the workspace's size overflows"))?;
        }
        self.workspace_bytes = self.workspace_bytes.max(bytes);
        Ok(())
    }

    fn place(&self, lowered: &Lowered, slot: SlotId) -> Place {
        let slot = &lowered.slots[slot];
        let (base, start) = match &lowered.blocks[slot.block] {
            Block::Constant(tensor) => (0, tensor.as_ptr().expose_provenance()),
            Block::Arena { .. } => (Place::ARENA, self.arena.offsets[slot.block]),
            Block::Input(index) => (Place::FIRST_INPUT + index, 0),
            Block::Output(index) => (Place::FIRST_INPUT + self.inputs.len() + index, 0),
        };
        Place { base, byte_offset: start as isize + slot.offset * slot.dtype.size() as isize }
    }

    pub fn steps(&self) -> &[PlannedStep] {
        &self.descriptions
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

    pub fn memory(&self, weight_bytes: usize) -> MemoryPlan {
        let (peak_bytes, lower_bound_bytes) = (self.arena.bytes, self.arena.lower_bound);
        MemoryPlan {
            peak_bytes,
            lower_bound_bytes,
            workspace_bytes: self.workspace_bytes,
            weight_bytes,
        }
    }

    pub fn allocations(&self) -> Vec<Allocation> {
        let allocation = |(index, block): (BlockId, &Block)| {
            let (Block::Arena { name, .. }, bytes) = (block, self.arena.bytes_of(index)) else {
                return None;
            };
            let times = self.arena.lifetimes[index].times.clone();
            (!bytes.is_empty()).then(|| Allocation { name: name.clone(), bytes, times })
        };
        self.blocks.iter().enumerate().filter_map(allocation).collect()
    }

    pub fn output_types(&self) -> impl Iterator<Item = TensorType> {
        self.outputs.iter().map(type_of)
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

/// A guess at a kernel's time on one thread, from its arithmetic and its traffic.
fn cycles(lowered: &Lowered, task: &Task, kernel: &dyn Kernel) -> u64 {
    let slots = task.inputs.iter().flatten().chain(&task.outputs);
    let elements = slots.map(|&slot| lowered.slots[slot].layout.count() as u64);
    kernel.flops() / 32 + elements.fold(0, u64::saturating_add) / 2
}

fn type_of((dtype, layout): &(DType, Layout)) -> TensorType {
    TensorType { dtype: *dtype, shape: layout.shape.clone() }
}
