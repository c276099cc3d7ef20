//! Chooses the space that each task runs in.

use super::{HOST, Space};
use crate::ops::gpu::GpuKernel;
use crate::schedule::lowering::{Lowered, Slot, SlotId, Task};

/// The CPU makes about this many bytes of cheap results in the time that one byte takes to cross.
const WORK_PER_BYTE_CROSSED: usize = 8;
/// A crossing also stops both sides, for as long as this many more bytes would take.
const CROSSING_BYTES: usize = 1 << 16;

/// `kernels` has each task's for a GPU, and loses those of the tasks that are better on the host.
pub fn place(lowered: &Lowered, kernels: &mut [Option<GpuKernel>], stages: usize) -> Vec<Space> {
    let mut writers = vec![Vec::new(); lowered.blocks.len()];
    for (index, task) in lowered.tasks.iter().enumerate() {
        lowered.blocks_written(task).for_each(|block| writers[block].push(index));
    }
    keep_islands_on_host(lowered, &writers, kernels);
    cut_into_stages(lowered, &writers, kernels, stages)
}

/// Cheap tasks that feed one another.
#[derive(Clone, Copy, Default)]
struct Island {
    /// Whether it feeds or is fed by a convolution or a matrix product on the GPU.
    is_anchored: bool,
    made_bytes: usize,
    /// What would cross between it and the host's tasks.
    crossing_bytes: usize,
}

/// An island that has only the host's tasks around it is not worth the journey, unless it is large.
fn keep_islands_on_host(
    lowered: &Lowered,
    writers: &[Vec<usize>],
    kernels: &mut [Option<GpuKernel>],
) {
    let is_cheap = |task: usize| kernels[task].as_ref().is_some_and(|kernel| kernel.flops == 0);
    let edges = lowered.tasks.iter().enumerate().flat_map(|(reader, task)| {
        let slots = task.inputs.iter().flatten().map(|&slot| &lowered.slots[slot]);
        slots.flat_map(move |slot| {
            writers[slot.block].iter().map(move |&writer| ([writer, reader], slot.bytes()))
        })
    });
    let mut leaders = Vec::from_iter(0..kernels.len());
    for ([writer, reader], _) in edges.clone().filter(|(ends, _)| ends.map(is_cheap) == [true; 2]) {
        let [first, second] = [writer, reader].map(|task| leader(&mut leaders, task));
        leaders[second] = first;
    }
    let island_of = Vec::from_iter((0..kernels.len()).map(|task| leader(&mut leaders, task)));
    let mut islands = vec![Island::default(); kernels.len()];
    for ([writer, reader], bytes) in edges {
        for [own, other] in [[writer, reader], [reader, writer]] {
            let island = &mut islands[island_of[own]];
            island.is_anchored |= !is_cheap(own) || kernels[other].is_some() && !is_cheap(other);
            if kernels[other].is_none() {
                island.crossing_bytes =
                    island.crossing_bytes.saturating_add(bytes + CROSSING_BYTES);
            }
        }
    }
    for (task, &island) in lowered.tasks.iter().zip(&island_of) {
        let (island, output) = (&mut islands[island], &lowered.slots[task.outputs[0]]);
        island.made_bytes = island.made_bytes.saturating_add(output.bytes());
        if steers(output) {
            island.crossing_bytes = island.crossing_bytes.saturating_add(CROSSING_BYTES);
        }
    }
    for (kernel, island) in kernels.iter_mut().zip(island_of) {
        let Island { is_anchored, made_bytes, crossing_bytes } = islands[island];
        if !is_anchored && made_bytes < crossing_bytes.saturating_mul(WORK_PER_BYTE_CROSSED) {
            *kernel = None;
        }
    }
}

/// Whether a value looks like a flag, a counter or a shape, which it is the host that reads.
fn steers(Slot { dtype, layout, .. }: &Slot) -> bool {
    const MOST_AXES: usize = 8;
    !dtype.is_float() && layout.rank() <= 1 && layout.count() <= MOST_AXES
}

fn leader(leaders: &mut [usize], mut task: usize) -> usize {
    while leaders[task] != task {
        leaders[task] = leaders[leaders[task]];
        task = leaders[task];
    }
    task
}

/// Stages take runs of tasks of about equal cost, so values pass only to later ones. No cut falls
/// between the writers of one block.
fn cut_into_stages(
    lowered: &Lowered,
    writers: &[Vec<usize>],
    kernels: &[Option<GpuKernel>],
    stages: usize,
) -> Vec<Space> {
    let tasks = lowered.tasks.iter().zip(kernels);
    let costs =
        tasks.map(|(task, kernel)| kernel.as_ref().map_or(0.0, |it| cost(lowered, task, it)));
    let (total, mut spent, mut stage, mut open_until) = (costs.clone().sum::<f64>(), 0.0, 0, 0);
    let space = |(index, cost): (usize, f64)| {
        if index >= open_until {
            stage = (((spent + cost / 2.0) / total * stages as f64) as usize).min(stages - 1);
        }
        spent += cost;
        let written = lowered.blocks_written(&lowered.tasks[index]);
        open_until =
            written.flat_map(|block| &writers[block]).fold(open_until, |end, &at| end.max(at + 1));
        if kernels[index].is_some() { stage + 1 } else { HOST }
    };
    costs.enumerate().map(space).collect()
}

/// A guess at a kernel's time, in that of moving one float.
fn cost(lowered: &Lowered, task: &Task, kernel: &GpuKernel) -> f64 {
    const FLOPS_PER_FLOAT: f64 = 64.0;
    let count = |&slot: &SlotId| lowered.slots[slot].layout.count() as f64;
    let moved: f64 = task.inputs.iter().flatten().chain(&task.outputs).map(count).sum();
    moved + kernel.flops as f64 / FLOPS_PER_FLOAT
}
