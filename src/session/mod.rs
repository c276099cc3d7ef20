//! Inference sessions: a graph with its weights packed, and a plan for each shape of input.

mod cache;

use std::fmt;
use std::sync::Arc;

use cache::PlanCache;

use crate::context::Context;
use crate::conv::WeightBudget;
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::graph::{Content, Graph, Program, Rewrites, ValueInfo};
use crate::ops::TensorType;
pub use crate::schedule::MemoryPlan;
use crate::schedule::{self, Arena, Frame, Phase, Plan, PlanOptions, Timing};
use crate::tensor::{Tensor, TensorMap};

/// How a [`Session`] behaves. Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionOptions {
    /// How many sets of input shapes keep their plans, at least 1. The least recently used goes.
    pub plan_cache_size: usize,
    /// The most memory for Winograd's transformed weights, which come on top of the direct ones and
    /// are shared by all shapes. Layers get theirs in order until it is spent. 0 forbids Winograd.
    pub winograd_budget_bytes: usize,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self { plan_cache_size: 16, winograd_budget_bytes: WeightBudget::USUAL_BYTES }
    }
}

/// One step of a timed run.
#[derive(Clone, Debug)]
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
}

/// A network that is ready to run, on any number of threads at once.
pub struct Session {
    context: Context,
    program: Program,
    inputs: Vec<ValueInfo>,
    outputs: Vec<ValueInfo>,
    plans: PlanCache,
    /// Those that no run is using. There are as many in all as have ever run at once.
    arenas: Lock<Vec<Arena>>,
}

impl Session {
    /// Checks a graph and packs its weights, keeping no reference to it or to its tensors. If the
    /// inputs' shapes are fixed it also makes their plan; otherwise each new shape's first run does.
    pub fn new(context: &Context, graph: &Graph, options: &SessionOptions) -> Result<Self> {
        ensure!(
            options.plan_cache_size > 0,
            InvalidArgument,
            "plan_cache_size is 0; expected at least 1"
        );
        let budget = Arc::new(WeightBudget::new(options.winograd_budget_bytes));
        let mut session = Self {
            context: context.clone(),
            program: Program { budget, ..Program::new(graph)?.prepare(context, Rewrites::ALL)? },
            inputs: graph.inputs().to_vec(),
            outputs: graph.outputs().to_vec(),
            plans: PlanCache::new(options.plan_cache_size),
            arenas: Lock::default(),
        };
        if let Some(types) = schedule::fixed_types(graph.inputs()) {
            let plan = session.make_plan(&types)?;
            for (output, inferred) in session.outputs.iter_mut().zip(plan.output_types()) {
                *output = ValueInfo::fixed(&output.name, inferred.dtype, &inferred.shape);
            }
        }
        Ok(session)
    }

    /// The context that it runs in.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The tensors that each run needs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// The tensors that each run gives: exactly, if the inputs' shapes are fixed, and otherwise as
    /// the graph declares them.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// Computes the outputs, as new contiguous tensors in the graph's order. An input that is not
    /// contiguous is copied first.
    pub fn run(&self, inputs: &TensorMap) -> Result<TensorMap> {
        let outputs = self.execute(inputs, false)?.outputs;
        Ok(self.outputs.iter().map(|output| &output.name).zip(outputs).collect())
    }

    /// Runs once, and times each step.
    pub fn profile(&self, inputs: &TensorMap) -> Result<Vec<StepProfile>> {
        let Run { plan, timings, .. } = self.execute(inputs, true)?;
        let steps = plan.steps().iter().zip(timings).map(|(step, timing)| StepProfile {
            name: step.name.to_string(),
            op_type: step.op_type.to_string(),
            kernel: step.kernel.to_owned(),
            flops: step.flops,
            seconds: (timing.span.end - timing.span.start).as_secs_f64(),
        });
        Ok(steps.collect())
    }

    /// The memory for the shapes of the last run, or before any run, for the inputs' fixed shapes.
    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        let missing = || {
            error!(
                InvalidArgument,
                "there is no plan yet: the input shapes may change, so run once first"
            )
        };
        Ok(self.plans.latest().ok_or_else(missing)?.memory(self.program.weight_bytes()))
    }

    fn execute(&self, inputs: &TensorMap, is_timed: bool) -> Result<Run> {
        let inputs = schedule::in_order(&self.context, &self.inputs, inputs)?;
        let plan = match self.plans.find(&inputs) {
            Some(plan) => plan,
            None => self.make_plan(&Vec::from_iter(inputs.iter().map(TensorType::of)))?,
        };
        let outputs = plan.new_outputs(0..self.outputs.len())?;
        let mut arena = self.arenas.with(Vec::pop).unwrap_or_default();
        let timings = Frame::new(plan.clone(), &mut arena, 0, is_timed).and_then(|mut frame| {
            frame.bind_inputs(0, &inputs);
            frame.bind_outputs(0, &outputs);
            // SAFETY: the outputs are new, and no other run has this arena.
            unsafe { frame.run(Phase::Forward) }
        });
        self.arenas.with(|arenas| arenas.push(arena));
        Ok(Run { plan, outputs, timings: timings? })
    }

    fn make_plan(&self, input_types: &[TensorType]) -> Result<Arc<Plan>> {
        let context = &self.context;
        let mut program =
            self.program.with_shapes(context, input_types.iter().map(Content::typed))?;
        program.prune();
        schedule::keep_memory_low(&mut program);
        let program = program.simplify(context, Rewrites::ALL)?.fuse(context, Rewrites::ALL)?;
        let plan = Arc::new(Plan::new(context, &program, &PlanOptions::default())?);
        self.plans.insert(plan.clone());
        Ok(plan)
    }
}

struct Run {
    plan: Arc<Plan>,
    outputs: Vec<Tensor>,
    timings: Vec<Timing>,
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
