//! One run of a plan on GPUs. The host waits only for what it reads.

use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use std::time::Duration;

use super::plan::{GpuPlan, Place, Step, Work};
use super::{GpuArena, HOST, Space, Timed, Watcher};
use crate::context::Context;
use crate::device::cuda::kernels::IndexFault;
use crate::device::cuda::{DevicePtr, Stream};
use crate::error::Result;
use crate::ops::Io;
use crate::ops::gpu::GpuIo;
use crate::schedule::frame::mix;
use crate::schedule::plan::Plan;
use crate::tensor::{DType, Layout, RawParts, Tensor};

/// A plan with a tensor for everything, which it keeps alive.
pub struct GpuFrame {
    pub(super) plan: Arc<Plan>,
    pub(super) steps: Arc<GpuPlan>,
    /// Each space's arena, and then each port's tensor.
    pub(super) tensors: Vec<Option<Tensor>>,
    seed: u64,
}

impl GpuFrame {
    /// `plan` is one for GPUs. For `ends_run`, see [`GpuArena::reserve`].
    pub fn new(plan: &Arc<Plan>, arena: &mut GpuArena, ends_run: bool, seed: u64) -> Result<Self> {
        let steps = plan.on_gpu.clone().expect("the plan is for GPUs");
        let mut tensors = Vec::from_iter(arena.reserve(&steps, ends_run)?.into_iter().map(Some));
        tensors.resize(tensors.len() + steps.ports.len(), None);
        Ok(Self { plan: plan.clone(), steps, tensors, seed })
    }

    /// Queues some steps. If any of them checks indices, it then waits to hear of a bad one.
    ///
    /// # Safety
    /// All that they touch must be bound, the outputs to tensors that nothing else uses. The steps
    /// before them must have run, and the arena must have served no other frame since this one.
    pub unsafe fn run(
        &self,
        steps: Range<usize>,
        arena: &mut GpuArena,
        watcher: Watcher,
    ) -> Result<()> {
        for (space, room) in
            self.steps.spaces.iter().enumerate().filter(|(_, room)| room.faults > 0)
        {
            let bytes = room.fault_bytes();
            let start = DevicePtr(self.address(Place::Within(space, bytes.start)) as u64);
            // SAFETY: these bytes are in the arena.
            unsafe { room.context.stream()?.fill(start, 0, bytes.len()) }?;
        }
        // SAFETY: the caller vouches for the steps.
        let outcome = unsafe { self.queue(steps.clone(), arena, watcher) };
        arena.note_end(&self.steps)?;
        // The zeros that stand in for a bad index may be why a later step failed.
        self.report_faults(steps).and(outcome)
    }

    unsafe fn queue(
        &self,
        steps: Range<usize>,
        arena: &mut GpuArena,
        watcher: Watcher,
    ) -> Result<()> {
        let mut replays = self.steps.replays.iter().filter(|_| watcher.note.is_none()).peekable();
        let (mut index, mut addresses) = (steps.start, Vec::new());
        while index < steps.end {
            let (step, copy) = (&self.steps.steps[index], [""; 2]);
            let space = match step.work {
                Work::Transfer { from, .. } if step.space == HOST => from,
                _ => step.space,
            };
            let (context, replay) = (
                &self.steps.spaces[space].context,
                replays.next_if(|replay| replay.start == index),
            );
            let timed = Timed {
                step: Some(index),
                copy,
                stage: space.saturating_sub(1),
                took: Duration::ZERO,
            };
            // SAFETY: the caller vouches for the frame, and the steps are queued in order.
            watcher.watch(context, timed, || unsafe {
                let Some(replay) = replay else {
                    return self.run_step(index, None, &mut addresses);
                };
                arena.replay((&self.steps, replay), context.stream()?, |stream| {
                    replay
                        .clone()
                        .try_for_each(|index| self.run_step(index, Some(stream), &mut addresses))
                })
            })?;
            index = replay.map_or(index + 1, |replay| replay.end);
        }
        Ok(())
    }

    /// A step on a GPU goes on `stream` if there is one. `addresses` is only room to work in.
    unsafe fn run_step(
        &self,
        index: usize,
        stream: Option<&Stream>,
        addresses: &mut Vec<DevicePtr>,
    ) -> Result<()> {
        let Step { work, space, places, inputs, salt } = &self.steps.steps[index];
        let (room, seed) = (&self.steps.spaces[*space], mix(self.seed, *salt));
        let in_arena = |offset| self.address(Place::Within(*space, offset));
        let (context, workspace) = (&room.context, in_arena(room.value_bytes));
        let found = places.iter().map(|&place| self.address(place));
        // SAFETY: every block has the size that the kernels were planned for, and the arenas'
        // layouts keep apart those that are live together.
        let outcome = unsafe {
            match work {
                Work::Host(kernel) => {
                    let pointers = Vec::from_iter(found.map(with_exposed_provenance));
                    let ((inputs, outputs), workspace) =
                        (pointers.split_at(*inputs), with_exposed_provenance_mut(workspace));
                    kernel.run(Io { context, inputs, outputs, workspace, seed })
                }
                &Work::Gpu { ref kernel, table, first_fault } => {
                    addresses.clear();
                    addresses.extend(found.map(|address| DevicePtr(address as u64)));
                    let (inputs, outputs) = addresses.split_at(*inputs);
                    let faults =
                        in_arena(room.fault_bytes().start + first_fault * size_of::<IndexFault>());
                    let [workspace, faults] = [workspace, faults].map(|at| DevicePtr(at as u64));
                    let io = GpuIo { inputs, outputs, table, workspace, faults, seed };
                    kernel.queue(stream.map_or_else(|| context.stream(), Ok)?, &io)
                }
                &Work::Transfer { from, bytes } => self.transfer([from, *space], places, bytes),
            }
        };
        outcome.map_err(|error| self.plan.blame(index, error))
    }

    unsafe fn transfer(&self, spaces: [Space; 2], places: &[Place], bytes: usize) -> Result<()> {
        let [from, to] = spaces.map(|space| &self.steps.spaces[space].context);
        let view = |place| self.view(place, DType::U8, Layout::row_major(&[bytes]));
        let (source, target) = (view(places[0])?, view(places[1])?);
        let (Ok(sender), Ok(receiver)) = (from.stream(), to.stream()) else {
            // SAFETY: the target is this frame's.
            return unsafe { target.copy_from(if spaces[0] == HOST { to } else { from }, &source) };
        };
        // Marking the target as written would have this GPU wait for later stages' other work.
        let start = source.read_from_peer_on(receiver)?;
        receiver.follow(sender)?;
        // SAFETY: both blocks have these bytes, and the sender's next run waits for this one's end.
        unsafe {
            receiver.copy_from_peer(
                DevicePtr(target.address() as u64),
                (sender.gpu(), start),
                bytes,
            )
        }
    }

    fn report_faults(&self, steps: Range<usize>) -> Result<()> {
        let mut read: Vec<Option<Vec<i64>>> = vec![None; self.steps.spaces.len()];
        for index in steps {
            let Step { work: Work::Gpu { kernel, first_fault, .. }, space, .. } =
                &self.steps.steps[index]
            else {
                continue;
            };
            for (fault, explain) in (*first_fault..).zip(&kernel.faults) {
                let words = match &mut read[*space] {
                    Some(words) => words,
                    unread => unread.insert(self.faults_of(*space)?),
                };
                if let [value, 1] = words[2 * fault..][..2] {
                    return Err(self.plan.blame(index, explain(value)));
                }
            }
        }
        Ok(())
    }

    /// Each [`IndexFault`] as its two words.
    fn faults_of(&self, space: Space) -> Result<Vec<i64>> {
        let room = &self.steps.spaces[space];
        let (mut words, start) =
            (vec![0; 2 * room.faults], Place::Within(space, room.fault_bytes().start));
        let (target, source) =
            (bytemuck::cast_slice_mut(&mut words), DevicePtr(self.address(start) as u64));
        // SAFETY: the arena has that many.
        unsafe { room.context.stream()?.download(target, source) }?;
        Ok(words)
    }

    /// Copies, made in `context`, of the values that a plan which reuses no memory has left behind.
    pub fn values(&self, context: &Context) -> Result<Vec<(Arc<str>, Tensor)>> {
        let mut copies = Vec::new();
        for (name, place, (dtype, layout)) in &self.steps.readable {
            copies.push((name.clone(), self.view(*place, *dtype, layout.clone())?.copy(context)?));
        }
        Ok(copies)
    }

    fn address(&self, place: Place) -> usize {
        match place {
            Place::Fixed(address) => address,
            Place::Within(base, offset) => self.tensor(base).address() + offset,
        }
    }

    /// A fixed place must be on the host.
    fn view(&self, place: Place, dtype: DType, layout: Layout) -> Result<Tensor> {
        match place {
            Place::Within(base, offset) => {
                Ok(self.tensor(base).reinterpreted(offset, dtype, layout))
            }
            Place::Fixed(address) => {
                let (shape, strides) = (&layout.shape, Some(&layout.strides[..]));
                let data = with_exposed_provenance_mut(address);
                let parts = RawParts { data, dtype, shape, strides, read_only: true };
                // SAFETY: this is a constant's memory, which the plan keeps.
                unsafe { Tensor::from_raw_parts(parts, self.plan.clone()) }
            }
        }
    }

    fn tensor(&self, base: usize) -> &Tensor {
        self.tensors[base].as_ref().expect("all that a step touches is bound before it runs")
    }
}
