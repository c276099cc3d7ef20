//! Writes Paddle's operators as ONNX's, and as Tenon's own where ONNX has no exact form.

mod arithmetic;
mod call;
mod creation;
mod detection;
mod emit;
mod images;
mod indexing;
mod layers;
mod pools;
mod recurrent;
mod reductions;
mod rule;
mod shapes;

use std::collections::{HashMap, HashSet};

use self::call::Call;
use self::emit::Emitted;
use self::rule::Rule;
use super::program::{Operation, Output, Program, damaged};
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::formats::expansion::Expansion;
use crate::graph::{Graph, Node, ValueInfo};
use crate::ops;
use crate::tensor::Scalar;

/// The version of ONNX's operator set that the translation follows.
const OPSET: i64 = 21;

/// The graph, but for the constants that are the program's parameters.
pub fn to_graph(context: &Context, program: &Program) -> Result<Graph> {
    let rules = rule::find_all(program)?;
    ensure!(!program.outputs.is_empty(), InvalidData, "it is not for inference: it has no outputs");
    let mut translator = Translator::new(program);
    for (operation, rule) in program.operations.iter().zip(rules) {
        translator.translate(operation, rule)?;
    }
    let outputs = program.outputs.iter().map(|output| translator.output(output));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    let Emitted { nodes, constants } = translator.emitted;
    ops::ensure_supported(nodes.iter().map(|node| node.op_type.as_str()))?;
    let mut graph = Graph::new(OPSET)?;
    for name in &program.inputs {
        let input = program.variable(name)?;
        ensure!(input.dtype.is_some(), Unsupported, "input {name:?} has a dtype that Tenon lacks");
        graph.add_input(input.clone())?;
    }
    for constant in constants {
        graph.add_constant(&constant.name, constant.tensor(context)?)?;
    }
    nodes.into_iter().try_for_each(|node| graph.add_node(node))?;
    outputs.into_iter().try_for_each(|output| graph.add_output(output))?;
    Ok(graph)
}

/// What a variable holds at some point of the program.
enum Binding<'a> {
    /// A value of the graph, with its elements if the program spells them out.
    Value { name: String, elements: Option<Vec<Scalar>> },
    /// An output of that operator which the translation leaves out.
    Absent(&'a str),
}

struct Translator<'a> {
    program: &'a Program,
    bindings: HashMap<&'a str, Binding<'a>>,
    /// The names that values have, or that are kept for outputs.
    taken: HashSet<String>,
    emitted: Emitted,
    expansion: Expansion,
}

impl<'a> Translator<'a> {
    fn new(program: &'a Program) -> Self {
        let given = program.inputs.iter().chain(&program.parameters);
        let bind =
            |name: &'a String| (&**name, Binding::Value { name: name.clone(), elements: None });
        let outputs = program.outputs.iter().map(|output| &output.name);
        Self {
            program,
            bindings: given.clone().map(bind).collect(),
            taken: given.chain(outputs).cloned().collect(),
            emitted: Emitted::default(),
            // That is room for the most nodes that a graph may have, with a constant each.
            expansion: Expansion::of("operations", 2048),
        }
    }

    fn translate(&mut self, operation: &'a Operation, rule: &'static Rule) -> Result<()> {
        let variables = rule.output_variables(operation);
        let names = Vec::from_iter(variables.iter().map(|variable| self.new_name(variable)));
        let first = variables.first().copied().unwrap_or_default();
        let label = names.first().cloned().unwrap_or_default();
        let call = Call::new(self, operation, rule, label);
        let results = rule.apply(&call);
        let mut results = results.map_err(|e| e.about(format!("{} {first:?}", operation.kind)))?;
        let mut emitted = call.into_emitted()?;
        for variable in operation.outputs.iter().flat_map(|slot| &slot.variables) {
            // Batch normalisation names its statistics as outputs too, and they stay as they are.
            self.bindings.entry(variable).or_insert(Binding::Absent(&operation.kind));
        }
        for ((variable, name), result) in variables.into_iter().zip(names).zip(&mut results) {
            if result.is_empty() {
                continue;
            }
            if emitted.rename(result, &name) {
                *result = name;
            }
            self.expansion.spend(result.len())?;
            let elements = emitted.elements(result);
            self.bindings.insert(variable, Binding::Value { name: result.clone(), elements });
        }
        self.emitted.nodes.append(&mut emitted.nodes);
        self.emitted.constants.append(&mut emitted.constants);
        Ok(())
    }

    /// The variable's own name, unless it is written more than once.
    fn new_name(&mut self, variable: &str) -> String {
        let mut name = variable.to_owned();
        while name.is_empty() || !self.taken.insert(name.clone()) {
            name = format!("{name}#{}", self.taken.len());
        }
        name
    }

    fn value(&self, variable: &str) -> Result<(&str, Option<&[Scalar]>)> {
        match self.bindings.get(variable) {
            Some(Binding::Value { name, elements }) => Ok((name, elements.as_deref())),
            Some(Binding::Absent(kind)) => {
                bail!(
                    Unsupported,
                    "{variable:?} is an output of {kind} that Tenon does not compute"
                )
            }
            None => Err(damaged(format!("{variable:?} is read, but nothing before gives it"))),
        }
    }

    fn output(&mut self, Output { name, variable }: &Output) -> Result<ValueInfo> {
        let (value, _) = self.value(variable)?;
        if value != name {
            self.expansion.spend(value.len())?;
            let node = Node::new("Identity", &[value], &[name]);
            self.emitted.nodes.push(node);
        }
        let declared = self.program.variable(variable)?;
        Ok(ValueInfo::new(name, declared.dtype, declared.shape.clone()))
    }
}
