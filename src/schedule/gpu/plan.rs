//! The steps of a plan for GPUs, and where everything that they touch is.

use std::ops::Range;
use std::sync::Arc;

use super::steps::Builder;
use super::{HOST, Space, placing, transfers};
use crate::context::Context;
use crate::device::cuda::DevicePtr;
use crate::device::cuda::kernels::IndexFault;
use crate::error::Result;
use crate::graph::Program;
use crate::ops::Kernel;
use crate::ops::gpu::{GpuKernel, GpuSetup, MOST_ELEMENTS, Resident};
use crate::schedule::lifetimes::ArenaLayout;
use crate::schedule::lowering::{Block, Lowered, Slot, SlotId, Task};
use crate::schedule::plan::Plan;
use crate::schedule::planning::{PlanOptions, Source};
use crate::tensor::{DType, Layout};

pub struct GpuPlan {
    pub(super) setup: Arc<GpuSetup>,
    pub(super) spaces: Vec<Room>,
    pub(super) steps: Vec<Step>,
    pub(super) ports: Vec<Port>,
    /// The runs of steps that may be replayed, in order. They touch no tensor of the caller's, so
    /// only the arena's address is fixed in their graphs.
    pub(super) replays: Vec<Range<usize>>,
    /// If no memory is reused, every value that a run leaves behind.
    pub(super) readable: Vec<(Arc<str>, Place, (DType, Layout))>,
    pub(super) residents: Vec<Arc<Resident>>,
}

/// A space's arena holds its values, its workspace and then its faults.
pub(super) struct Room {
    pub context: Context,
    pub value_bytes: usize,
    pub workspace_bytes: usize,
    pub faults: usize,
}

impl Room {
    pub fn fault_bytes(&self) -> Range<usize> {
        let start = self.value_bytes + self.workspace_bytes;
        start..start + self.faults * size_of::<IndexFault>()
    }
}

/// One of the plan's inputs or outputs in one space. An input has one for each that reads it.
#[derive(PartialEq)]
pub(super) struct Port {
    /// Its position among the inputs and then the outputs.
    pub position: usize,
    pub space: Space,
    pub name: Arc<str>,
}

pub(super) struct Step {
    pub work: Work,
    pub space: Space,
    /// Those of its inputs, and then of its outputs.
    pub places: Vec<Place>,
    pub inputs: usize,
    pub salt: u64,
}

pub(super) enum Work {
    Host(Box<dyn Kernel>),
    Gpu { kernel: Box<GpuKernel>, table: DevicePtr, first_fault: usize },
    Transfer { from: Space, bytes: usize },
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// That of a constant, or null.
    Fixed(usize),
    /// Some bytes into one of a frame's tensors: the arena of each space, and then each port.
    Within(usize, usize),
}

impl GpuPlan {
    /// Fills in a plan that has no steps yet.
    pub(in crate::schedule) fn complete(
        plan: &mut Plan,
        (program, setup): (&Program, &Arc<GpuSetup>),
        mut lowered: Lowered,
        options: &PlanOptions,
    ) -> Result<()> {
        let source = Source { program, lowered: &lowered, tuning: &program.tuning };
        let kernel = |task| gpu_kernel(&plan.context, source, task);
        let mut kernels = Vec::from_iter(lowered.tasks.iter().map(kernel));
        let spaces = placing::place(&lowered, &mut kernels, setup.contexts.len());
        let spread = transfers::add(program, &mut lowered, spaces.into_iter().zip(kernels));
        let contexts = [&plan.context].into_iter().chain(&setup.contexts);
        let arenas = (0..=setup.contexts.len()).map(|space| {
            let blocks = only_in(space, &lowered.blocks, &spread.homes);
            let all = std::mem::replace(&mut lowered.blocks, blocks);
            let arena = ArenaLayout::new(&lowered, options);
            lowered.blocks = all;
            arena
        });
        let mut arenas = arenas.collect::<Result<Vec<_>>>()?;
        let room = |(context, arena): (&Context, &ArenaLayout)| Room {
            context: context.clone(),
            value_bytes: arena.bytes,
            workspace_bytes: 0,
            faults: 0,
        };
        let (steps, ports, replays, readable, residents) = Default::default();
        let spaces = contexts.zip(&arenas).map(room).collect();
        let mut builder = Builder {
            made: Self { setup: setup.clone(), spaces, steps, ports, replays, readable, residents },
            source: Source { program, lowered: &lowered, tuning: &program.tuning },
            arenas: &arenas,
            homes: &spread.homes,
        };
        plan.forward_steps = lowered.forward_tasks;
        for (task, (space, role)) in lowered.tasks.iter().zip(spread.tasks) {
            let step = builder.add_step(task, space, role).map_err(|e| task.operation.blame(e))?;
            plan.describe(task, step.work.name(), step.work.flops());
        }
        if !options.reuse_memory {
            builder.note_readable()?;
        }
        let made = builder.finish();
        let total = |part: fn(&ArenaLayout) -> usize| arenas.iter().map(part).sum();
        let (bytes, lower_bound) = (total(|arena| arena.bytes), total(|arena| arena.lower_bound));
        // The first GPU's arena is the one that is drawn.
        plan.arena = ArenaLayout { bytes, lower_bound, ..arenas.swap_remove(HOST + 1) };
        plan.workspace_bytes = made.spaces.iter().map(|room| room.workspace_bytes).sum();
        (plan.blocks, plan.on_gpu) = (lowered.blocks, Some(Arc::new(made)));
        Ok(())
    }
}

impl Work {
    fn name(&self) -> &'static str {
        match self {
            Self::Host(kernel) => kernel.name(),
            Self::Gpu { kernel, .. } => kernel.name,
            Self::Transfer { .. } => "transfer",
        }
    }

    fn flops(&self) -> u64 {
        match self {
            Self::Host(kernel) => kernel.flops(),
            Self::Gpu { kernel, .. } => kernel.flops,
            Self::Transfer { .. } => 0,
        }
    }
}

fn gpu_kernel(context: &Context, source: Source, task: &Task) -> Option<GpuKernel> {
    let (lowered, operation) = (source.lowered, &task.operation);
    let fits = |&slot: &SlotId| {
        let Slot { block, dtype, layout, .. } = &lowered.slots[slot];
        let around = match lowered.blocks[*block] {
            Block::Arena { bytes, .. } => bytes / dtype.size(),
            Block::Output(index) => lowered.outputs[index].1.count(),
            Block::Input(_) | Block::Constant(_) => layout.extent().len(),
        };
        layout.count() > 0 && layout.count().max(around) <= MOST_ELEMENTS
    };
    let is_allowed = !source.tuning.excludes(&operation.name, &operation.op_type)
        && task.data_inputs().chain(&task.outputs).all(fits);
    is_allowed.then_some(())?;
    source.with_site(context, task, |site| {
        let is_f32 = site.inputs.get(0)?.dtype == DType::F32;
        operation.operator.gpu_kernel(site).filter(|kernel| is_f32 || kernel.takes_any_dtype)
    })
}

/// The blocks, with those of other spaces' arenas made to take no room.
fn only_in(space: Space, blocks: &[Block], homes: &[Space]) -> Vec<Block> {
    let kept = |(block, &home): (&Block, &Space)| match block {
        Block::Arena { .. } if home == space => block.clone(),
        _ => Block::Input(0),
    };
    blocks.iter().zip(homes).map(kept).collect()
}
