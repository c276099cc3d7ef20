//! Makes a plan: lowers a program, and for the CPU lays out the arena and makes the kernels.

use super::gpu::GpuPlan;
use super::lifetimes::ArenaLayout;
use super::lowering::{Block, Lowered, Slot, SlotId, Task};
use super::packer::Effort;
use super::plan::{Branches, Place, Plan, Step};
use super::{PlannedStep, dependencies, workspace};
use crate::context::Context;
use crate::error::{Result, error};
use crate::graph::Program;
use crate::log::log;
use crate::memory::{ALIGNMENT, Ration};
use crate::ops::{Inputs, Kernel, Site, Tuning};
use crate::tensor::Layout;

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
}

/// A guess at a kernel's time on one thread, from its arithmetic and its traffic.
fn cycles(lowered: &Lowered, task: &Task, kernel: &dyn Kernel) -> u64 {
    let slots = task.inputs.iter().flatten().chain(&task.outputs);
    let elements = slots.map(|&slot| lowered.slots[slot].layout.count() as u64);
    kernel.flops() / 32 + elements.fold(0, u64::saturating_add) / 2
}
