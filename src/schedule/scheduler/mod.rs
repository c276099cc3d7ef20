//! The scheduler: a graph's static order, its memory plan, and its runs forward and backward.

mod executor;
mod model;
mod options;
mod training;
mod weights;

use std::fmt;
use std::sync::Arc;

use executor::Executor;
use model::{Compiled, Model, Shapes};
pub use options::{ForwardOptions, SchedulerOptions, Training};
use weights::Weights;

use super::frame::mix;
use super::timeline::Timeline;
use super::{
    Allocation, Arena, Entry, Frame, GpuArena, MemoryPlan, Phase, PlannedStep, Timing, inputs,
};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::graph::{Graph, ValueInfo};
use crate::memory::{HeldPolicy, Idle};
use crate::ops::TensorType;
use crate::tensor::{Tensor, TensorMap};

/// Schedules, plans, runs and differentiates one graph, for one caller at a time.
///
/// A call that fails leaves it usable, with its weights as they were.
pub struct Scheduler {
    model: Model,
    weights: Weights,
    /// The latest input shapes, with the plans for them.
    shapes: Option<Shapes>,
    /// The plan that was last made or run.
    latest: Option<Arc<Compiled>>,
    /// How many steps have been generated, and what each of them is.
    steps: usize,
    timeline: Arc<Timeline>,
    /// The arena, while it is the caller's or a run needs it.
    arena: Option<Arena>,
    /// Otherwise it waits here, where a release of unused memory can free it.
    idle_arena: Idle<Arena>,
    /// A GPU's is here unless a pending forward has it.
    idle_gpu_arena: Idle<GpuArena>,
    policy: HeldPolicy,
    /// A forward whose backward has not run yet.
    pending: Option<Executor>,
    /// The last backward's, which the next writes into again if the caller has let them go.
    gradients: Vec<Tensor>,
    timings: Vec<Timing>,
    /// How many forwards have trained.
    runs: u64,
}

impl Scheduler {
    /// Checks a graph and takes copies of its weights. It schedules nothing yet.
    pub fn new(context: &Context, graph: &Graph, options: &SchedulerOptions) -> Result<Self> {
        let (model, weights) = Model::new(context, graph, options)?;
        let (shapes, latest, steps, timeline, arena, pending, gradients, timings, runs) =
            Default::default();
        Ok(Self {
            model,
            weights,
            shapes,
            latest,
            steps,
            timeline,
            arena,
            idle_arena: context.new_idle(),
            idle_gpu_arena: context.new_idle(),
            policy: context.heap().policy(),
            pending,
            gradients,
            timings,
            runs,
        })
    }

    /// The context that it runs in.
    pub fn context(&self) -> &Context {
        &self.model.context
    }

    /// The tensors that each forward needs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.model.inputs
    }

    /// The tensors that each forward gives, as the graph declares them.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.model.outputs
    }

    /// Appends a step to the static schedule. A step runs the whole graph once, with its loops.
    ///
    /// It needs no shapes, but takes account of them if they are fixed or a plan has been made.
    pub fn generate(&mut self) -> Result<()> {
        if self.shapes.is_none() {
            match inputs::fixed_types(self.inputs()) {
                Some(types) => self.set_shapes(self.new_shapes(types, true)?),
                None => self.timeline = Arc::new(self.model.timeline(None)?),
            }
        }
        self.steps += 1;
        Ok(())
    }

    /// Drops all steps, shapes, plans and timings, and starts its random numbers again. The weights
    /// and the arena stay.
    pub fn reset(&mut self) {
        (self.shapes, self.latest, self.steps, self.pending, self.timings, self.runs) =
            Default::default();
        self.rest_arena();
    }

    /// How many steps have been generated. Planning or running generates one if there is none.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The entries of a step, in order. They follow the latest shapes.
    pub fn entries(&self, step: usize) -> Result<&[Entry]> {
        ensure!(
            step < self.steps,
            InvalidArgument,
            "step {step} is out of range: {} have been generated",
            self.steps
        );
        Ok(&self.timeline.entries)
    }

    /// Makes the plan that a forward would, without running it. `inputs` needs to give only the
    /// shapes that the graph leaves open, and its elements are not read.
    pub fn plan(&mut self, inputs: &TensorMap, options: ForwardOptions) -> Result<MemoryPlan> {
        let types = inputs::types_in_order(self.inputs(), inputs)?;
        let (shapes, compiled) = self.compile(types, options, true)?;
        self.adopt(shapes, compiled);
        self.memory_plan()
    }

    /// The memory of the plan that was last made or run.
    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        Ok(self.latest()?.plan.memory(self.weights.bytes() + self.model.inference.weight_bytes()))
    }

    /// The kernel calls of that plan, in order.
    pub fn planned_steps(&self) -> Result<&[PlannedStep]> {
        Ok(self.latest()?.plan.steps())
    }

    /// Where that plan has each value in its arena.
    pub fn allocations(&self) -> Result<Vec<Allocation>> {
        Ok(self.latest()?.plan.allocations())
    }

    /// Those of that plan's last forward and of the backward after it, in the order they ended.
    /// There are none without [`SchedulerOptions::timing`].
    pub fn timings(&self) -> &[Timing] {
        &self.timings
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.model.options.timing
    }

    /// Has runs use the caller's memory as their arena, or with `None`, the scheduler's own again.
    /// It must start at a multiple of 64 bytes, and a run fails unless it holds the plan's peak.
    ///
    /// # Safety
    /// Nothing else may use that memory during a run, or between a forward and its backward.
    pub unsafe fn set_arena(&mut self, memory: Option<Tensor>) -> Result<()> {
        self.context().ensure_cpu()?;
        memory.iter().try_for_each(|memory| memory.ensure_on_host("the arena"))?;
        // SAFETY: the caller vouches for the memory.
        let arena = memory.map(|memory| unsafe { Arena::in_memory_of(memory) }).transpose()?;
        (self.pending, self.arena) = (None, arena);
        drop(self.idle_arena.take());
        Ok(())
    }

    /// Computes the outputs, as new contiguous tensors in the graph's order. When it trains, it also
    /// updates running statistics, and backward reads the inputs and outputs again.
    pub fn forward(&mut self, inputs: &TensorMap, options: ForwardOptions) -> Result<TensorMap> {
        let mut inputs = inputs::in_order(self.context(), self.inputs(), inputs)?;
        let (shapes, compiled) =
            self.compile(inputs.iter().map(TensorType::of).collect(), options, false)?;
        let trainer = self.model.trainer.as_ref().filter(|_| !options.inference);
        let updates = trainer.map(|trainer| trainer.updates.clone());
        let (plan, count) = (compiled.plan.clone(), self.outputs().len());
        let mut outputs = plan.new_outputs(
            inputs::home_of([self.context(), &self.model.host], inputs.iter()),
            0..count,
        )?;
        outputs.extend(
            plan.new_outputs(self.context(), count..count + updates.as_ref().map_or(0, Vec::len))?,
        );
        let mut frame = self.start(&plan)?;
        self.adopt(shapes, compiled);
        inputs.extend(self.weights.all().cloned());
        // SAFETY: the outputs are new, and the arena serves no other frame.
        self.timings = unsafe { frame.run(Phase::Forward, (0, &inputs), (0, &outputs)) }?;
        if let Some(updates) = updates {
            for (name, tensor) in updates.iter().zip(outputs.split_off(self.model.outputs.len())) {
                self.weights.tensors.insert(name, tensor);
            }
            (self.pending, self.runs) = (Some(frame), self.runs + 1);
        } else {
            self.retire(Some(frame));
        }
        self.rest_arena();
        Ok(self.outputs().iter().map(|output| &output.name).zip(outputs).collect())
    }

    fn latest(&self) -> Result<&Arc<Compiled>> {
        self.latest.as_ref().ok_or_else(|| {
            error!(InvalidArgument, "there is no plan yet: plan or run forward first")
        })
    }

    fn new_shapes(&self, types: Vec<TensorType>, are_settled: bool) -> Result<Shapes> {
        let timeline = Arc::new(self.model.timeline(Some(&types))?);
        Ok(Shapes { types, timeline, are_settled, plans: Default::default() })
    }

    fn set_shapes(&mut self, shapes: Shapes) {
        (self.timeline, self.shapes) = (shapes.timeline.clone(), Some(shapes));
    }

    /// Finds or makes the plan for such inputs, and changes nothing yet.
    fn compile(
        &self,
        types: Vec<TensorType>,
        options: ForwardOptions,
        is_ahead: bool,
    ) -> Result<(Shapes, Arc<Compiled>)> {
        if let Some(kept) = self.shapes.as_ref().filter(|_| options.keep_shapes) {
            for ((input, given), kept) in self.model.inputs.iter().zip(&types).zip(&kept.types) {
                ensure!(
                    given == kept,
                    InvalidArgument,
                    "input {:?} is {given}, but its shape is kept as {kept}",
                    input.name
                );
            }
        }
        let mut shapes = match &self.shapes {
            Some(shapes) if shapes.types == types && (shapes.are_settled || !is_ahead) => {
                shapes.clone()
            }
            _ => {
                // An arena that was sized by planning ahead must be enough whenever that shape comes.
                let needs_search = self.arena.as_ref().is_some_and(Arena::is_given)
                    || self.model.options.wrap_around;
                self.new_shapes(
                    types,
                    is_ahead || needs_search || inputs::fixed_types(self.inputs()).is_some(),
                )?
            }
        };
        let trainer = self.model.trainer.as_ref().filter(|_| !options.inference);
        let compiled = match &shapes.plans[usize::from(trainer.is_some())] {
            Some(compiled) => compiled.clone(),
            None => Arc::new(self.model.compile(trainer, &shapes, &self.weights)?),
        };
        shapes.plans[usize::from(trainer.is_some())] = Some(compiled.clone());
        Ok((shapes, compiled))
    }

    /// Makes a plan the latest.
    fn adopt(&mut self, shapes: Shapes, compiled: Arc<Compiled>) {
        self.set_shapes(shapes);
        if self.latest.replace(compiled.clone()).is_none_or(|old| !Arc::ptr_eq(&old, &compiled)) {
            (self.pending, self.timings) = Default::default();
        }
        self.steps = self.steps.max(1);
    }

    /// Drops any pending forward, and gives the arena to a new one.
    fn start(&mut self, plan: &Arc<super::Plan>) -> Result<Executor> {
        let (seed, is_timed) = (mix(self.model.options.seed, self.runs), self.model.options.timing);
        let pending = self.pending.take();
        self.retire(pending);
        if plan.on_gpu().is_none() {
            return Frame::new(plan.clone(), self.wake_arena(), seed, is_timed).map(Executor::Cpu);
        }
        let arena =
            self.idle_gpu_arena.take().unwrap_or_else(|| GpuArena::new(self.policy, true, None));
        Executor::on_gpu(plan, arena, seed, is_timed)
    }

    fn retire(&self, executor: Option<Executor>) {
        if let Some(Executor::Gpu(on_gpu)) = executor {
            self.idle_gpu_arena.put(on_gpu.arena);
        }
    }

    fn wake_arena(&mut self) -> &mut Arena {
        let idle = || self.idle_arena.take().unwrap_or_else(|| Arena::new(self.policy, None));
        self.arena.get_or_insert_with(idle)
    }

    fn rest_arena(&mut self) {
        if let Some(arena) = self.arena.take_if(|arena| self.pending.is_none() && !arena.is_given())
        {
            self.idle_arena.put(arena);
        }
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
