//! Nodes that hold graphs, which may read the values of the graphs around them by name.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Graph, Node, Program, Rewrites, ValueInfo};
use crate::context::Context;
use crate::error::{Result, bail, error};
use crate::gemm::Storage;
use crate::ops::{Attribute, Control, Halves, Inputs, Operator, Subgraph, TensorType};
use crate::tensor::Tensor;

impl Subgraph for Graph {
    fn input_count(&self) -> usize {
        self.inputs.len()
    }

    fn declared_outputs(&self) -> Vec<Option<TensorType>> {
        let declared = |output: &ValueInfo| {
            let sizes = output.shape.iter().flatten().map(|size| size.unwrap_or(0));
            Some(TensorType { dtype: output.dtype?, shape: sizes.collect() })
        };
        self.outputs.iter().map(declared).collect()
    }
}

fn as_graph(attribute: &Attribute) -> Option<&Graph> {
    let Attribute::Graph(graph) = attribute else { return None };
    (&**graph as &dyn Any).downcast_ref()
}

impl Node {
    /// The graphs among its attributes.
    pub(crate) fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.values().filter_map(as_graph)
    }

    /// The names that its graphs read and do not define.
    pub(crate) fn captured(&self) -> IndexSet<&String> {
        self.graphs().flat_map(Graph::captured).collect()
    }
}

impl Graph {
    fn captured(&self) -> IndexSet<&String> {
        let read = self.nodes.iter().flat_map(|node| node.inputs.iter().chain(node.captured()));
        let read = read.chain(self.outputs.iter().map(|output| &output.name));
        read.filter(|name| !name.is_empty() && !self.defines(name)).collect()
    }
}

/// A [`Control`] with its graphs. The operation's inputs are the node's, and then `captured` more,
/// which each body takes after its own.
#[derive(Debug)]
pub struct Nested {
    pub control: Control,
    pub bodies: Vec<Program>,
    pub captured: usize,
}

impl Nested {
    /// Also gives the names of the further inputs. The constants that its graphs capture become
    /// their own instead, so that they can be folded and packed.
    pub fn new<'a, 'b>(
        control: Control,
        node: &'a Node,
        constant: impl Fn(&str) -> Option<&'b Tensor>,
    ) -> Result<(Self, Vec<&'a String>)> {
        let varying = Vec::from_iter(node.captured().into_iter().filter(|n| constant(n).is_none()));
        let body = |name: &&str| {
            let graph = node.attributes.get(*name).and_then(as_graph);
            let graph = graph.ok_or_else(|| error!(InvalidArgument, "{name} is not a Graph"))?;
            let (mut closed, read) = (graph.clone(), HashSet::<_>::from_iter(graph.captured()));
            for &name in &varying {
                // One that only the other branch reads may have its name taken here.
                let name = if read.contains(name) { name } else { "" };
                closed.inputs.push(ValueInfo::new(name, None, None));
            }
            for name in graph.captured() {
                constant(name)
                    .map(|tensor| closed.add_constant(name, tensor.clone()))
                    .transpose()?;
            }
            Program::new(&closed).map_err(|error| error.about(name))
        };
        let bodies = control.body_names().iter().map(body).collect::<Result<_>>()?;
        Ok((Self { control, bodies, captured: varying.len() }, varying))
    }
}

impl Operator for Nested {
    /// Its bodies decide what to widen.
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn weight_bytes(&self) -> usize {
        self.bodies.iter().map(Program::weight_bytes).sum()
    }

    fn can_fold(&self) -> bool {
        false
    }

    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        bail!(Unsupported, "what it runs depends on its inputs' values; run it in a session")
    }
}

impl Program {
    /// Whether any operator, here or in a graph within, holds its weights as `f16`.
    pub fn has_half_weights(&self) -> bool {
        self.operations.iter().any(|operation| match operation.operator_as::<Nested>() {
            Some(nested) => nested.bodies.iter().any(Self::has_half_weights),
            None => operation.operator.storage() == Storage::Half,
        })
    }
}

/// Takes the graphs within a program through the first stage of passes, with its settings.
pub fn prepare_bodies(context: &Context, program: &mut Program) -> Result<()> {
    let settings = program.without_contents();
    for operation in &mut program.operations {
        let Some(nested) = operation.operator_as::<Nested>() else { continue };
        let prepare = |body: &Program| {
            let Program { values, operations, inputs, outputs, .. } = body.clone();
            Program { values, operations, inputs, outputs, ..settings.clone() }
                .prepare(context, Rewrites::ALL)
        };
        let bodies = nested.bodies.iter().map(prepare).collect::<Result<_>>();
        let bodies = bodies.map_err(|error| operation.blame(error))?;
        operation.operator =
            Arc::new(Nested { control: nested.control.clone(), bodies, ..*nested });
    }
    Ok(())
}
