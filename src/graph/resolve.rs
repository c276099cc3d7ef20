//! Turns a described graph into a program: builds its operators, joins its names, and orders it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use super::program::{Content, Operation, Origin, Program, ValueId, blame};
use super::{Graph, Nested, Node};
use crate::error::{Error, Result, ensure, error};
use crate::memory::ensure_room;
use crate::ops::{self, Attributes, Control, Custom, NodeSpec};

/// A refusal describes this many faulty nodes, and counts the rest.
const FAULTS_LISTED: usize = 20;
/// What a node's records come to once it is planned, as `make bench-scale` measures.
const NODE_BYTES: usize = 3000;

pub fn resolve(graph: &Graph) -> Result<Program> {
    ensure!(!graph.outputs.is_empty(), InvalidArgument, "the graph has no outputs");
    let nodes = graph.total_nodes;
    ensure_room(nodes * NODE_BYTES, &format!("for its {nodes} nodes"))?;
    let mut resolver = Resolver::new(graph);
    let mut faults = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        match resolver.operation(index, node) {
            Ok(operation) => resolver.program.operations.push(operation),
            Err(fault) => faults.push(blame(&node.op_type, node.label(), fault)),
        }
    }
    report_together(&faults)?;
    let outputs = graph.outputs.iter().map(|output| resolver.find("output", &output.name));
    let outputs = outputs.collect::<Result<_>>()?;
    let mut program = Program { outputs, ..resolver.program };
    sort(&mut program)?;
    Ok(program)
}

/// One error for all the faults, so that they need not be found one load at a time.
fn report_together(faults: &[Error]) -> Result<()> {
    let Some(first) = faults.first() else { return Ok(()) };
    let mut messages = Vec::from_iter(faults.iter().take(FAULTS_LISTED).map(Error::to_string));
    if faults.len() > FAULTS_LISTED {
        messages.push(format!("and {} more nodes", faults.len() - FAULTS_LISTED));
    }
    Err(Error::new(first.kind(), messages.join("\n")))
}

struct Resolver<'a> {
    program: Program,
    opset: i64,
    ids: HashMap<&'a str, ValueId>,
    /// The names that some node or output reads.
    read: HashSet<&'a String>,
}

impl<'a> Resolver<'a> {
    fn new(graph: &'a Graph) -> Self {
        let read = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(node.captured()));
        let read = read.chain(graph.outputs.iter().map(|output| &output.name));
        let read = read.filter(|name| !name.is_empty()).collect();
        let mut resolver =
            Self { program: Program::default(), opset: graph.opset, ids: HashMap::new(), read };
        for input in &graph.inputs {
            let value = resolver.define(&input.name, Content::Unknown);
            resolver.program.inputs.push(value);
        }
        for (name, tensor) in &graph.constants {
            resolver.define(name, Content::Constant(tensor.clone()));
        }
        for name in
            graph.nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty())
        {
            resolver.define(name, Content::Unknown);
        }
        resolver
    }

    fn define(&mut self, name: &'a str, content: Content) -> ValueId {
        let value = self.program.add_value(name, content);
        self.ids.insert(name, value);
        value
    }

    fn find(&self, role: &str, name: &str) -> Result<ValueId> {
        let missing = || {
            error!(
                InvalidArgument,
                "{role} {name:?} is not an input, a constant or a node's output"
            )
        };
        self.ids.get(name).copied().ok_or_else(missing)
    }

    fn operation(&mut self, index: usize, node: &Node) -> Result<Operation> {
        let spec = NodeSpec {
            attributes: Attributes { values: &node.attributes, opset: self.opset },
            inputs: &node.inputs,
            outputs: node.outputs.len(),
            used_outputs: node
                .outputs
                .iter()
                .rposition(|name| self.read.contains(name))
                .map_or(0, |last| last + 1),
        };
        let operator = match &node.custom {
            Some(host) => {
                ensure!(
                    node.attributes.is_empty(),
                    InvalidArgument,
                    "it has attributes, which its custom operator cannot read"
                );
                Arc::new(Custom::new(host.clone(), node.outputs.len())?)
            }
            None => ops::build(&node.op_type, &spec)?,
        };
        let input =
            |name: &String| (!name.is_empty()).then(|| self.find("input", name)).transpose();
        let inputs = node.inputs.iter().map(input).collect::<Result<_>>()?;
        let output = |name: &String| match self.ids.get(name.as_str()) {
            Some(&value) => value,
            None => self.program.add_value(name, Content::Unknown),
        };
        let operation = Operation {
            inputs,
            outputs: node.outputs.iter().map(output).collect(),
            origin: Some(Origin { node: index, run: 0 }),
            ..Operation::new(node.label(), &node.op_type, operator)
        };
        self.with_bodies(operation, node)
    }

    /// Gives an `If`, a `Loop` or a `Scan` its graphs, and the values that they capture as inputs.
    fn with_bodies(&self, mut operation: Operation, node: &Node) -> Result<Operation> {
        let Some(control) = operation.operator_as::<Control>() else { return Ok(operation) };
        let constant = |name: &str| self.program.constant(*self.ids.get(name)?);
        let (nested, captured) = Nested::new(control.clone(), node, constant)?;
        for name in captured {
            operation.inputs.push(Some(self.find("its graph's value", name)?));
        }
        Ok(Operation { operator: Arc::new(nested), ..operation })
    }
}

/// Puts each operation after those that it reads from, and otherwise keeps their order.
fn sort(program: &mut Program) -> Result<()> {
    let operations = &program.operations;
    let producers = program.producers();
    let mut waiting_for = vec![0_usize; operations.len()];
    let mut readers = vec![Vec::new(); operations.len()];
    for (index, operation) in operations.iter().enumerate() {
        for producer in operation.prerequisites().filter_map(|value| producers[value]) {
            waiting_for[index] += 1;
            readers[producer].push(index);
        }
    }
    let mut ready = BinaryHeap::from_iter(
        (0..operations.len()).filter(|&index| waiting_for[index] == 0).map(Reverse),
    );
    let mut sorted = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        sorted.push(index);
        for &reader in &readers[index] {
            waiting_for[reader] -= 1;
            if waiting_for[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    if let Some(stuck) = waiting_for.iter().position(|&count| count > 0) {
        // Going back through stuck operations for long enough must end inside a cycle.
        let stuck_source = |index: usize| {
            let mut sources =
                operations[index].prerequisites().filter_map(|value| producers[value]);
            sources.find(|&source| waiting_for[source] > 0).unwrap_or(index)
        };
        let on_cycle = (0..operations.len()).fold(stuck, |index, _| stuck_source(index));
        return Err(operations[on_cycle].blame(error!(
            InvalidArgument,
            "it depends on its own output, with no Memorize in the cycle"
        )));
    }
    program.reorder(&sorted);
    Ok(())
}
