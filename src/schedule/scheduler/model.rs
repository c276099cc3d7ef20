//! A scheduler's programs, and how each becomes a plan once its inputs' shapes are known.

use std::collections::HashMap;
use std::sync::Arc;

use super::weights::Weights;
use super::{SchedulerOptions, Training};
use crate::context::Context;
use crate::conv::WeightBudget;
use crate::error::{Result, bail, ensure, error};
use crate::graph::{Content, Graph, Program, Rewrites, ValueId, ValueInfo};
use crate::ops::{self, BatchNorm, Inputs, TensorType};
use crate::schedule::packer::Effort;
use crate::schedule::timeline::Timeline;
use crate::schedule::{Order, Plan, PlanOptions, keep_memory_low};
use crate::tensor::{DType, Layout};

/// Floats in a larger constant decide no shape.
const SMALL_CONSTANT: usize = 64;

pub struct Model {
    pub context: Context,
    /// Passes and plans are made in this one, which differs only for a GPU.
    pub host: Context,
    pub options: SchedulerOptions,
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    /// Every node as it was given, with only the shapes of its weights.
    outline: Program,
    pub inference: Program,
    pub trainer: Option<Trainer>,
}

/// Its program's inputs are the graph's and then the weights. Its outputs are the graph's, the
/// updates, and then the variables, which are there only so that passes keep them.
pub struct Trainer {
    program: Program,
    /// Positions among the outputs.
    pub losses: Vec<usize>,
    /// The weights that forward gives new values, such as running statistics.
    pub updates: Vec<String>,
    variables: Vec<String>,
    /// Whether the variables were named, so that even one with no gradient gets zeros.
    are_named: bool,
}

/// A plan for training has a further input for each loss, and a last output for each gradient.
pub struct Compiled {
    pub plan: Arc<Plan>,
    pub gradients: Vec<String>,
}

impl Model {
    pub fn new(
        context: &Context,
        graph: &Graph,
        options: &SchedulerOptions,
    ) -> Result<(Self, Weights)> {
        let budget = Arc::new(WeightBudget::new(options.winograd_budget_bytes));
        let (home, context, tuning) =
            (context, &context.host(), Arc::new(options.tuning(context)?));
        let mut program = Program { budget, tuning, ..Program::new(graph)? };
        let (mut outline, rewrites) = (outline_of(context, &program)?, rewrites(options));
        let (mut trainer, mut weights) = Default::default();
        if let Some(training) = &options.training {
            let (mut made, taken) = Trainer::new(home, &mut program, graph, training)?;
            outline
                .outputs
                .extend(&made.program.outputs[made.program.outputs.len() - made.variables.len()..]);
            made.program = made.program.prepare(context, rewrites)?;
            (trainer, weights) = (Some(made), taken);
        }
        outline.prune();
        for operation in &mut program.operations {
            operation.operator =
                operation.operator.for_inference().unwrap_or_else(|| operation.operator.clone());
        }
        let model = Self {
            context: home.clone(),
            host: context.clone(),
            options: options.clone(),
            inputs: graph.inputs().to_vec(),
            outputs: graph.outputs().to_vec(),
            outline,
            inference: program.prepare(context, rewrites)?,
            trainer,
        };
        Ok((model, weights))
    }

    pub fn timeline(&self, types: Option<&[TensorType]>) -> Result<Timeline> {
        let mut program = match types {
            Some(types) => {
                self.outline.with_shapes(&self.host, types.iter().map(Content::typed))?
            }
            None => self.outline.without_shapes()?,
        };
        // A loop's turns are best left one after another.
        if self.options.order == Order::LowMemory && !self.outline.is_recurrent() {
            keep_memory_low(&mut program);
        }
        Ok(Timeline::new(&program, self.options.order))
    }

    /// With a trainer, the plan has a backward phase.
    pub fn compile(
        &self,
        trainer: Option<&Trainer>,
        shapes: &Shapes,
        weights: &Weights,
    ) -> Result<Compiled> {
        let (context, rewrites) = (&self.host, rewrites(&self.options));
        let typed = shapes.types.iter().map(Content::typed);
        let inputs = typed.chain(
            weights.all().map(|weight| Content::Typed(weight.dtype(), weight.layout().clone())),
        );
        let mut program = trainer
            .map_or(&self.inference, |trainer| &trainer.program)
            .with_shapes(context, inputs)?;
        shapes.timeline.impose_on(&mut program);
        let mut program = program.simplify(context, rewrites)?;
        let (gradients, backward_outputs) = match trainer {
            Some(trainer) => trainer.append_backward(context, &mut program)?.into_iter().unzip(),
            None => Default::default(),
        };
        let SchedulerOptions { parallel, reuse_memory, wrap_around, plan_weights, poison, .. } =
            self.options;
        let effort = if shapes.are_settled { Effort::Thorough } else { Effort::Quick };
        let options = PlanOptions {
            parallel,
            reuse_memory,
            wrap_around,
            plan_weights,
            poison,
            effort,
            backward_outputs,
        };
        let mut program = program.fuse(context, rewrites)?;
        if reuse_memory && trainer.is_some() {
            program.recompute_cheap_values(options.backward_outputs.len());
        }
        let plan = Plan::new(context, &program, &options)?;
        Ok(Compiled { plan: Arc::new(plan), gradients })
    }
}

/// What follows from one set of input shapes.
#[derive(Clone)]
pub struct Shapes {
    pub types: Vec<TensorType>,
    pub timeline: Arc<Timeline>,
    /// Whether they are meant to last, which makes a longer search for a small arena worth while.
    pub are_settled: bool,
    /// For inference, and for training.
    pub plans: [Option<Arc<Compiled>>; 2],
}

fn rewrites(options: &SchedulerOptions) -> Rewrites {
    let pack = options.training.is_none() && !options.plan_weights;
    // Its callers order and watch the layers themselves.
    Rewrites { fuse: options.fuse, pack, chain: false }
}

fn outline_of(context: &Context, program: &Program) -> Result<Program> {
    let mut outline = program.clone();
    for value in &mut outline.values {
        let Content::Constant(tensor) = &value.content else { continue };
        value.content = if tensor.dtype().is_float() && tensor.element_count() > SMALL_CONSTANT {
            Content::typed(&TensorType::of(tensor))
        } else {
            Content::Constant(tensor.copy(context)?)
        };
    }
    // A `Constant` node's tensor may lie in a file or in the caller's memory too.
    for operation in outline.operations.iter_mut().filter(|operation| operation.inputs.is_empty()) {
        if let Some(tensor) = operation.operator.constant(&Inputs(Vec::new()))? {
            operation.operator = ops::fixed(tensor.copy(context)?)?;
        }
    }
    Ok(outline)
}

impl Trainer {
    /// Also turns the weights of `program` into inputs.
    fn new(
        context: &Context,
        program: &mut Program,
        graph: &Graph,
        training: &Training,
    ) -> Result<(Self, Weights)> {
        let ids: HashMap<_, _> = program.values.iter().map(|value| &*value.name).zip(0..).collect();
        let named = positions("value", &training.variables, |name| ids.get(name).copied())?;
        let mut losses = positions("output", &training.losses, |name| {
            graph.outputs().iter().position(|output| output.name == name)
        })?;
        losses.extend(losses.is_empty().then_some(0));
        let weights = Weights::take_from(context, program, &named)?;
        let variables =
            if named.is_empty() { learnt(program, graph.inputs().len()) } else { named };
        let mut program = program.clone();
        let updates = add_updates(&mut program, &weights);
        program.outputs.extend(&variables);
        let variables =
            variables.iter().map(|&value| program.values[value].name.to_string()).collect();
        Ok((
            Self { program, losses, updates, variables, are_named: !training.variables.is_empty() },
            weights,
        ))
    }

    /// Puts the gradients in the variables' place among the outputs, and gives each one's name and
    /// layout, which is its variable's.
    fn append_backward(
        &self,
        context: &Context,
        program: &mut Program,
    ) -> Result<Vec<(String, Layout)>> {
        let variables = program.outputs.split_off(program.outputs.len() - self.variables.len());
        let losses = Vec::from_iter(self.losses.iter().map(|&output| program.outputs[output]));
        for &value in losses.iter().chain(&variables) {
            let name = &program.values[value].name;
            match program.values[value].content {
                Content::Typed(DType::F32, _) => {}
                Content::Typed(dtype, _) => {
                    bail!(InvalidArgument, "{name:?} is {dtype}; only float32 has gradients")
                }
                Content::Constant(_) => bail!(
                    InvalidArgument,
                    "{name:?} depends on no input or weight, so it has no gradient"
                ),
                Content::Unknown => bail!(
                    Unsupported,
                    "{name:?} is an optional output that its node does not compute"
                ),
            }
        }
        let (gradients, mut described) =
            (program.differentiate(context, &losses, &variables)?, Vec::new());
        for ((name, variable), gradient) in self.variables.iter().zip(variables).zip(gradients) {
            let layout = program.operand(variable).layout.clone();
            let gradient = match gradient {
                Some(gradient) => gradient,
                None if self.are_named => {
                    program.add_value(name, Content::Constant(ops::zeros(&layout.shape)?))
                }
                None => continue,
            };
            program.outputs.push(gradient);
            described.push((name.clone(), layout));
        }
        Ok(described)
    }
}

/// The inputs from `first` on, but for batch normalisation's statistics.
fn learnt(program: &Program, first: usize) -> Vec<ValueId> {
    let mut is_statistic = vec![false; program.values.len()];
    for operation in &program.operations {
        if operation.operator_as::<BatchNorm>().is_some() {
            let statistics = BatchNorm::STATISTICS.map(|index| operation.input(index));
            statistics.into_iter().flatten().for_each(|value| is_statistic[value] = true);
        }
    }
    program.inputs[first..].iter().copied().filter(|&value| !is_statistic[value]).collect()
}

fn positions(
    role: &str,
    names: &[String],
    find: impl Fn(&str) -> Option<usize>,
) -> Result<Vec<usize>> {
    let mut seen = std::collections::HashSet::new();
    let position = |name: &String| {
        ensure!(seen.insert(name.clone()), InvalidArgument, "{role} {name:?} is named twice");
        find(name)
            .filter(|_| !name.is_empty())
            .ok_or_else(|| error!(InvalidArgument, "the graph has no {role} {name:?}"))
    };
    names.iter().map(position).collect()
}

/// Makes an output of each weight's next value, where an operator has one, and names those weights.
fn add_updates(program: &mut Program, weights: &Weights) -> Vec<String> {
    let (needed, mut names) = (program.needed_for(&program.outputs), Vec::new());
    for index in (0..program.operations.len()).filter(|&index| needed[index]) {
        for &[output, input] in program.operations[index].operator.state_updates() {
            let state: Option<ValueId> = program.operations[index].input(input);
            let name = state.map(|state| program.values[state].name.clone());
            let Some(name) = name.filter(|name| weights.tensors.get(name).is_some()) else {
                continue;
            };
            while program.operations[index].outputs.len() <= output {
                let added = program.add_value(&name, Content::Unknown);
                program.operations[index].outputs.push(added);
            }
            program.outputs.push(program.operations[index].outputs[output]);
            names.push(name.to_string());
        }
    }
    names
}
