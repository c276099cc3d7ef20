//! Deals a batch out as micro-batches to replicas, and passes each through its replica's stages.
//!
//! Work goes in rounds, in each of which every stage takes at most one micro-batch. No task then
//! waits for another, which a host's pool would not allow. By default all of this comes to one round.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::SessionOptions;
use super::planner::Planner;
use super::run::{Run, Turn, Work, bytes_of};
use super::signature::Signature;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, bail, ensure};
use crate::fork::Lock;
use crate::log::log;
use crate::schedule::Plan;
use crate::tensor::{DType, Tensor};

pub struct Pipeline {
    micro_batch_size: Option<usize>,
    replicas: usize,
    stages: usize,
    in_flight: usize,
    /// The threads of each stage of each replica.
    groups: Vec<Context>,
    /// Whether the outputs have been seen to gain a row when the inputs do.
    rows_follow: AtomicBool,
}

/// The plans for one batch.
pub struct Job {
    plan: Arc<Plan>,
    split: Option<Split>,
}

struct Split {
    rows: usize,
    /// The rows of each micro-batch but the last, which has its own plan if it has fewer.
    size: usize,
    last: Arc<Plan>,
}

impl Pipeline {
    pub fn new(context: &Context, options: &SessionOptions) -> Result<Self> {
        let &SessionOptions { micro_batch_size, replicas, stages, .. } = options;
        // A GPU's stages are other GPUs, and one thread queues the work of them all.
        let count = if context.device() == Device::CPU { replicas * stages } else { 1 };
        let (context, threads) = (&context.host(), context.threads());
        if count > threads {
            log!(Warning, "{replicas} replicas of {stages} stages must share {threads} threads");
        }
        let asked = options.micro_batches_in_flight.unwrap_or(stages);
        if asked > stages {
            log!(Warning, "micro_batches_in_flight is {asked}, but {stages} stages hold {stages}");
        }
        if stages > 1 && micro_batch_size.is_none() {
            log!(Warning, "the {stages} stages never overlap, since micro_batch_size is not set");
        }
        // A host's pool need not take a loop from within one of its own.
        let share = if context.pool().allows_waiting() { (threads / count).max(1) } else { 1 };
        let group = |_| if count == 1 { Ok(context.clone()) } else { context.with_threads(share) };
        let groups = (0..count).map(group).collect::<Result<_>>()?;
        let (in_flight, rows_follow) = (asked.min(stages), false.into());
        Ok(Self { micro_batch_size, replicas, stages, in_flight, groups, rows_follow })
    }

    /// A context like the one that each kernel gets.
    pub fn group(&self) -> &Context {
        &self.groups[0]
    }

    pub fn lane_count(&self) -> usize {
        self.replicas * self.in_flight
    }

    pub fn splits_batches(&self) -> bool {
        self.micro_batch_size.is_some() || self.replicas > 1
    }

    /// Whether it runs a plan whole, on all threads.
    pub fn is_plain(&self) -> bool {
        !self.splits_batches() && self.stages == 1
    }

    /// This leaves `inputs` as those of a micro-batch.
    pub fn plan(&self, planner: &Planner, inputs: &mut Signature) -> Result<Job> {
        let rows = if self.splits_batches() { common_rows(inputs)? } else { 0 };
        let size = self.micro_batch_size.unwrap_or(rows.div_ceil(self.replicas));
        if rows <= size {
            return Ok(Job { plan: planner.plan(inputs)?, split: None });
        }
        let mut plan_for = |rows: usize| {
            inputs.set_rows(rows);
            planner.plan(inputs).map_err(|e| e.about(format_args!("a micro-batch of {rows} rows")))
        };
        let rest = (rows - 1) % size + 1;
        let (last, plan) = (plan_for(rest)?, plan_for(size)?);
        ensure_rows_follow((&plan, size), (last.outputs(), rest))?;
        // One count of rows may match an axis by chance. A model that takes no other is let be.
        if rest == size && !self.rows_follow.load(Ordering::Relaxed) {
            inputs.set_rows(size + 1);
            if let Ok(program) = planner.with_shapes(inputs) {
                let outputs = program.outputs.iter().map(|&value| program.operand(value));
                let outputs = outputs.map(|output| (output.dtype, &output.layout.shape[..]));
                ensure_rows_follow((&plan, size), (outputs, size + 1))?;
            }
            inputs.set_rows(size);
            self.rows_follow.store(true, Ordering::Relaxed);
        }
        Ok(Job { plan, split: Some(Split { rows, size, last }) })
    }

    /// The memory of the lanes that a job keeps busy.
    pub fn arena_bytes(&self, job: &Job) -> usize {
        job.lane_bytes().saturating_mul(self.lanes_used(job))
    }

    pub fn lanes_used(&self, job: &Job) -> usize {
        self.lane_count().min(job.count())
    }

    /// # Safety
    /// `tensors` must be contiguous, of the types of the job's inputs and then of its outputs, and
    /// nothing else may use the outputs.
    pub unsafe fn run<'a>(
        &self,
        run: &Run,
        job: &Job,
        tensors: impl Iterator<Item = &'a Tensor> + Clone + Sync,
    ) -> Result<()> {
        let failure = Lock::new(None);
        let take_turn = |turn: Turn, group: &Context| {
            let plan = job.plan_for(turn.micro_batch);
            let mut lane = run.room.lanes[turn.micro_batch % self.lane_count()].lock();
            if turn.stage == 0 {
                let parts = tensors.clone().map(|tensor| job.part_of(tensor, turn.micro_batch));
                lane.start(plan, turn.micro_batch < self.lane_count(), parts)?;
            }
            let work = Work { plan, steps: plan.stage(turn.stage, self.stages), turn };
            // SAFETY: the caller vouches for the tensors, of which micro-batches share no row. This
            // one has been through the stages before, and keeps its lane until it leaves the last.
            unsafe { run.watch.run(&mut lane, work, group) }
        };
        for round in 0..self.rounds(job) {
            run.context.pool().for_each(self.groups.len(), |group, _| {
                let turn = self.turn(round, group).filter(|turn| turn.micro_batch < job.count());
                if let Some(Err(error)) = turn.map(|turn| take_turn(turn, &self.groups[group])) {
                    failure.with(|failure| *failure = Some(error));
                }
            })?;
            failure.with(Option::take).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// In every `stages` rounds, `in_flight` micro-batches enter a replica, one after the other.
    fn turn(&self, round: usize, group: usize) -> Option<Turn> {
        let (replica, stage) = (group / self.stages, group % self.stages);
        let entered = round.checked_sub(stage)?;
        let (wave, place) = (entered / self.stages, entered % self.stages);
        let micro_batch = (wave * self.in_flight + place) * self.replicas + replica;
        (place < self.in_flight).then_some(Turn { micro_batch, replica, stage })
    }

    fn rounds(&self, job: &Job) -> usize {
        let last = (job.count() - 1) / self.replicas;
        (last / self.in_flight + 1) * self.stages + last % self.in_flight
    }
}

/// Checks that the outputs for two counts of rows have those counts first, and differ in no more.
fn ensure_rows_follow<'a>(
    (plan, rows): (&Plan, usize),
    (others, other_rows): (impl Iterator<Item = (DType, &'a [usize])>, usize),
) -> Result<()> {
    for (index, ((dtype, shape), (other_dtype, other))) in plan.outputs().zip(others).enumerate() {
        let row = shape.strip_prefix(&[rows]);
        ensure!(
            row.is_some() && (dtype, row) == (other_dtype, other.strip_prefix(&[other_rows])),
            InvalidArgument,
            "the batch cannot be split: output {index} has shape {shape:?} for {rows} rows, and {other:?} for {other_rows}"
        );
    }
    Ok(())
}

fn common_rows(inputs: &Signature) -> Result<usize> {
    let mut rows = inputs.types().map(|input| input.shape.first());
    match rows.next().flatten() {
        Some(first) if rows.all(|other| other == Some(first)) => Ok(*first),
        _ => bail!(
            InvalidArgument,
            "the batch cannot be split: the inputs {inputs} do not share a first axis"
        ),
    }
}

impl Job {
    /// Each output's dtype and the sizes of its axes, for the whole batch.
    pub fn outputs(&self) -> impl Iterator<Item = (DType, impl Iterator<Item = usize> + Clone)> {
        let rows = self.split.as_ref().map(|split| split.rows);
        self.plan.outputs().map(move |(dtype, shape)| {
            (dtype, rows.into_iter().chain(shape.iter().copied().skip(rows.is_some().into())))
        })
    }

    pub fn lane_bytes(&self) -> usize {
        self.plan.arena_bytes().max(self.plan_for(self.count() - 1).arena_bytes())
    }

    pub fn count(&self) -> usize {
        self.split.as_ref().map_or(1, |split| split.rows.div_ceil(split.size))
    }

    pub fn plan_for(&self, micro_batch: usize) -> &Arc<Plan> {
        match &self.split {
            Some(split) if micro_batch + 1 == self.count() => &split.last,
            _ => &self.plan,
        }
    }

    /// A micro-batch's part of a tensor of the whole batch.
    pub fn rows_of(&self, tensor: &Tensor, micro_batch: usize) -> Tensor {
        let Some(Split { rows, size, .. }) = self.split else { return tensor.clone() };
        let (layout, offset) =
            tensor.layout().slice(0, micro_batch * size..rows.min((micro_batch + 1) * size));
        tensor.view(layout, offset)
    }

    fn part_of(&self, tensor: &Tensor, micro_batch: usize) -> *mut u8 {
        let step = |split: &Split| bytes_of([tensor]) / split.rows * split.size;
        tensor.as_ptr().wrapping_add(micro_batch * self.split.as_ref().map_or(0, step))
    }
}
