//! Inference sessions: a graph with its weights packed, and a plan for each shape of input.

mod cache;
mod inputs;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use cache::PlanCache;

use crate::context::Context;
use crate::conv::WeightBudget;
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::graph::{Graph, Program, ValueInfo};
use crate::ops::TensorType;
use crate::schedule::{Arena, Plan};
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
        Self { plan_cache_size: 16, winograd_budget_bytes: 128 << 20 }
    }
}

/// The memory that a run needs, apart from its inputs and outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The size of the arena that holds all intermediate values.
    pub peak_bytes: usize,
    /// The greatest sum of the sizes of values that are live at once.
    pub lower_bound_bytes: usize,
    /// The kernels' scratch memory, which comes on top of the arena.
    pub workspace_bytes: usize,
    /// The packed weights and other constants, which all runs share.
    pub weight_bytes: usize,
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
            program: Program { budget, ..Program::new(context, graph)? },
            inputs: graph.inputs().to_vec(),
            outputs: graph.outputs().to_vec(),
            plans: PlanCache::new(options.plan_cache_size),
            arenas: Lock::default(),
        };
        let fixed_type = |input: &ValueInfo| {
            Some(TensorType { dtype: input.dtype?, shape: input.fixed_shape()? })
        };
        if let Some(types) = graph.inputs().iter().map(fixed_type).collect::<Option<Vec<_>>>() {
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
        let (_, outputs) = self.execute(inputs, || ())?;
        Ok(self.outputs.iter().map(|output| &output.name).zip(outputs).collect())
    }

    /// Runs once, and times each step.
    pub fn profile(&self, inputs: &TensorMap) -> Result<Vec<StepProfile>> {
        let mut marks = Vec::new();
        let (plan, _) = self.execute(inputs, || marks.push(Instant::now()))?;
        let steps = plan.steps().iter().zip(marks.windows(2)).map(|(step, times)| StepProfile {
            name: step.operation.name.to_string(),
            op_type: step.operation.op_type.to_string(),
            kernel: step.kernel.name().to_owned(),
            flops: step.kernel.flops(),
            seconds: (times[1] - times[0]).as_secs_f64(),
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
        let plan = self.plans.latest().ok_or_else(missing)?;
        Ok(MemoryPlan {
            peak_bytes: plan.arena().bytes,
            lower_bound_bytes: plan.arena().lower_bound,
            workspace_bytes: plan.workspace_bytes(),
            weight_bytes: self.program.weight_bytes(),
        })
    }

    fn execute(&self, inputs: &TensorMap, mark: impl FnMut()) -> Result<(Arc<Plan>, Vec<Tensor>)> {
        let inputs = inputs::in_order(&self.context, &self.inputs, inputs)?;
        let plan = match self.plans.find(&inputs) {
            Some(plan) => plan,
            None => self.make_plan(&Vec::from_iter(inputs.iter().map(TensorType::of)))?,
        };
        let mut arena = self.arenas.with(Vec::pop).unwrap_or_default();
        let outputs = plan.run(&inputs, &mut arena, mark);
        self.arenas.with(|arenas| arenas.push(arena));
        Ok((plan, outputs?))
    }

    fn make_plan(&self, input_types: &[TensorType]) -> Result<Arc<Plan>> {
        let plan = Arc::new(Plan::new(&self.context, &self.program, input_types)?);
        self.plans.insert(plan.clone());
        Ok(plan)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
