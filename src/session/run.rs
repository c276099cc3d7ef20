//! One run under way: its memory, its limit, and who is watching it.

use std::ops::Range;
use std::time::Instant;

use super::options::CancelToken;
use super::planner::Planner;
use super::signature::Signature;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::fork::Lock;
use crate::graph::Operation;
use crate::mutex::Mutex;
use crate::schedule::{Copies, GpuArena, Lane, Plan, PlannedStep};
use crate::tensor::{Tensor, TensorMap};

/// One step of a timed run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepProfile {
    /// The name of its first node, or for a change of layout, of the value.
    pub name: String,
    /// The types of the nodes that it does the work of, as in `Conv+Add+Relu`, or `Copy`.
    pub op_type: String,
    /// The kernel that ran.
    pub kernel: String,
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    pub flops: u64,
    /// How long it took.
    pub seconds: f64,
    /// When it began, from the start of the run.
    pub start_seconds: f64,
    /// The part of the batch that it worked on, and where.
    pub turn: Turn,
}

impl StepProfile {
    pub(super) fn of(step: &PlannedStep) -> Self {
        Self {
            name: step.name.to_string(),
            op_type: step.op_type.to_string(),
            kernel: step.kernel.to_owned(),
            flops: step.flops,
            ..Default::default()
        }
    }
}

/// Which part of a batch is worked on by which group of threads. All count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Turn {
    pub micro_batch: usize,
    pub replica: usize,
    pub stage: usize,
}

/// What one run at a time works in. A session has as many as have ever run at once.
pub struct Room {
    pub signature: Signature,
    /// One for each micro-batch in flight. No two threads ever want the same.
    pub lanes: Vec<Mutex<Lane>>,
    /// A session on a GPU has these instead.
    pub gpu_arenas: Vec<GpuArena>,
}

#[derive(Default)]
pub struct Watch<'a> {
    pub cancel_token: Option<&'a CancelToken>,
    /// When the run began, and its steps so far.
    pub profile: Option<(Instant, Lock<Vec<StepProfile>>)>,
    pub values: Option<Lock<TensorMap>>,
}

pub struct Run<'a> {
    /// The host's, and the session's own. They differ only for a GPU.
    pub context: &'a Context,
    pub home: &'a Context,
    pub room: &'a mut Room,
    pub watch: &'a Watch<'a>,
    pub limit_bytes: usize,
    /// The memory of the tensors that the run has made and still needs.
    pub held_bytes: usize,
    pub copies: Copies,
}

pub fn bytes_of<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> usize {
    tensors.into_iter().map(|tensor| tensor.element_count() * tensor.dtype().size()).sum()
}

impl Run<'_> {
    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held_bytes = bytes;
        self.ensure_room_for(0)
    }

    pub fn ensure_room_for(&self, bytes: usize) -> Result<()> {
        let (need, limit) = (self.held_bytes.saturating_add(bytes), self.limit_bytes);
        ensure!(
            need <= limit,
            OutOfMemory,
            "the run needs {need} bytes; memory_limit_bytes is {limit}"
        );
        Ok(())
    }

    /// Runs a segment other than the last on contiguous inputs.
    pub fn plan_and_run(&mut self, planner: &Planner, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.room.signature.set(inputs.iter(), &planner.is_deciding)?;
        let plan = planner.plan(&self.room.signature)?;
        let sizes =
            plan.outputs().map(|(dtype, shape)| shape.iter().product::<usize>() * dtype.size());
        self.ensure_room_for(sizes.fold(plan.arena_bytes(), usize::saturating_add))?;
        if plan.on_gpu().is_some() {
            return self.run_segment_on_gpu(&plan, inputs);
        }
        let outputs = plan.new_outputs(self.context, 0..plan.outputs().len())?;
        let lane = self.room.lanes[0].get_mut();
        lane.start(&plan, false, inputs.iter().chain(&outputs).map(Tensor::as_ptr))?;
        let work = Work { plan: &plan, steps: 0..plan.steps().len(), turn: Turn::default() };
        // SAFETY: the plan is for these inputs and this context, and the outputs are new.
        unsafe { self.watch.run(lane, work, self.context) }?;
        Ok(outputs)
    }

    /// The tensor, or if it is on a GPU, a copy that may be one from earlier in the run.
    pub fn on_host(&mut self, name: &str, tensor: &Tensor) -> Result<Tensor> {
        if tensor.device() == Device::CPU {
            return Ok(tensor.clone());
        }
        let copy = self
            .copies
            .find(tensor, Device::CPU)
            .map_or_else(|| self.download(name, tensor), Ok)?;
        self.copies.note(tensor, copy.clone());
        Ok(copy)
    }

    /// Puts a tensor's copy on the host in its place. Later plans still find the one on the GPU.
    pub fn move_to_host(&mut self, name: &str, tensor: &mut Tensor) -> Result<()> {
        if tensor.device() != Device::CPU {
            let original = std::mem::replace(tensor, self.download(name, tensor)?);
            self.copies.note(tensor, original);
        }
        Ok(())
    }

    fn download(&self, name: &str, tensor: &Tensor) -> Result<Tensor> {
        self.watch.step(
            || tensor.copy(self.context),
            || StepProfile {
                name: name.to_owned(),
                op_type: "Download".to_owned(),
                kernel: "transfer".to_owned(),
                ..Default::default()
            },
        )
    }

    /// Runs an operation that no plan holds, as one step.
    pub fn time<T>(&self, operation: &Operation, body: impl FnOnce() -> Result<T>) -> Result<T> {
        self.watch.step(body, || StepProfile {
            name: operation.name.to_string(),
            op_type: operation.op_type.to_string(),
            kernel: "unplanned".to_owned(),
            ..Default::default()
        })
    }
}

/// Some steps of a plan.
pub struct Work<'a> {
    pub plan: &'a Plan,
    pub steps: Range<usize>,
    pub turn: Turn,
}

impl Watch<'_> {
    /// # Safety
    /// As for [`Lane::run_step`].
    pub unsafe fn run(&self, lane: &mut Lane, work: Work, context: &Context) -> Result<()> {
        let Work { plan, steps, turn } = work;
        // A loop's body may have no step at all.
        self.ensure_not_cancelled()?;
        for index in steps.clone() {
            let describe = || StepProfile { turn, ..StepProfile::of(&plan.steps()[index]) };
            // SAFETY: the caller vouches for the first step, and the others follow in order.
            self.step(|| unsafe { lane.run_step(plan, index, context) }, describe)?;
        }
        if self.values.is_some() && steps.end == plan.steps().len() {
            // SAFETY: as above, and the last step has run.
            unsafe { lane.values(plan) }?.into_iter().for_each(|(name, v)| self.keep(&name, &v));
        }
        Ok(())
    }

    /// Notes a value for a caller who asked for all of them.
    pub fn keep(&self, name: &str, value: &Tensor) {
        if let Some(values) = self.values.as_ref().filter(|_| !name.is_empty()) {
            // The one that it replaces may call the host's allocator, so it outlives the lock.
            let _earlier = values.with(|values| values.get(name).cloned());
            values.with(|values| values.insert(name, value.clone()));
        }
    }

    fn step<T>(
        &self,
        body: impl FnOnce() -> Result<T>,
        describe: impl FnOnce() -> StepProfile,
    ) -> Result<T> {
        self.ensure_not_cancelled()?;
        let Some((clock, steps)) = &self.profile else { return body() };
        let start_seconds = clock.elapsed().as_secs_f64();
        let result = body()?;
        let seconds = clock.elapsed().as_secs_f64() - start_seconds;
        let step = StepProfile { seconds, start_seconds, ..describe() };
        steps.with(|steps| steps.push(step));
        Ok(result)
    }

    pub fn ensure_not_cancelled(&self) -> Result<()> {
        let is_cancelled = self.cancel_token.is_some_and(CancelToken::is_cancelled);
        ensure!(!is_cancelled, Cancelled, "the run was cancelled");
        Ok(())
    }
}
