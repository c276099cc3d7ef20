//! A network as a model file or a program describes it: nodes joined by the names of their values.

use std::collections::{BTreeMap, HashSet};
use std::ffi::CString;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::{Result, ensure, error};
use crate::ops::{self, Attribute, CustomOperator, TensorType};
use crate::tensor::{DType, Tensor, TensorMap, element_count};

/// The versions of ONNX's default operator set that a graph may follow.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

/// How deep graphs may lie within nodes. Each level takes some of the stack.
const MAX_NESTING: usize = 32;
/// The most nodes that a graph may have, with those of the graphs within it. Large language models
/// have some tens of thousands.
const MAX_NODES: usize = 1 << 20;

/// What is known of a graph's input or output before it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// The name that it goes by in a run.
    pub name: String,
    /// Its dtype. That of an input is always known.
    pub dtype: Option<DType>,
    /// Its shape, if the rank is known, with `None` for an axis whose size may change.
    pub shape: Option<Vec<Option<usize>>>,
}

impl ValueInfo {
    /// Describes a value.
    pub fn new(name: &str, dtype: Option<DType>, shape: Option<Vec<Option<usize>>>) -> Self {
        Self { name: name.to_owned(), dtype, shape }
    }

    /// Describes a value whose dtype and shape are both fixed.
    pub fn fixed(name: &str, dtype: DType, shape: &[usize]) -> Self {
        Self::new(name, Some(dtype), Some(shape.iter().copied().map(Some).collect()))
    }

    /// Whether it may have this shape.
    pub(crate) fn admits(&self, shape: &[usize]) -> bool {
        let size_fits = |(wanted, &size): (&Option<usize>, _)| wanted.is_none_or(|w| w == size);
        let fits =
            |sizes: &Vec<_>| sizes.len() == shape.len() && sizes.iter().zip(shape).all(size_fits);
        self.shape.as_ref().is_none_or(fits)
    }

    /// Its shape, if no part of that may change.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().copied().collect()
    }
}

/// Writes the dtype and shape, as in `float32 [?, 3, 224, 224]`.
impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.dtype.map_or("any dtype", DType::name))?;
        let Some(shape) = &self.shape else { return f.write_str(" of any shape") };
        let size = |size: &Option<usize>| size.map_or("?".to_owned(), |size| size.to_string());
        write!(f, " [{}]", Vec::from_iter(shape.iter().map(size)).join(", "))
    }
}

/// One use of an operator.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Node {
    /// The operator's name in ONNX, such as `Conv`; outside the default domain, `domain.Name`.
    pub op_type: String,
    /// What messages and profiles call the node. If empty, they use its first output's name.
    pub name: String,
    /// The values that it reads. An empty name leaves an optional input out.
    pub inputs: Vec<String>,
    /// The values that it defines. An empty name leaves an optional output out.
    pub outputs: Vec<String>,
    /// Its settings.
    pub attributes: BTreeMap<String, Attribute>,
    /// The host's own operator. The node then has no attributes, and its type is just a label.
    pub custom: Option<Arc<dyn CustomOperator>>,
}

impl Node {
    /// A node with no name and no attributes.
    pub fn new(op_type: &str, inputs: &[&str], outputs: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let op_type = op_type.to_owned();
        Self { op_type, inputs: owned(inputs), outputs: owned(outputs), ..Self::default() }
    }

    /// The node with one attribute set.
    pub fn with(mut self, name: &str, value: Attribute) -> Self {
        self.attributes.insert(name.to_owned(), value);
        self
    }

    pub(crate) fn label(&self) -> &str {
        let first_output = self.outputs.first().filter(|_| self.name.is_empty());
        first_output.unwrap_or(&self.name)
    }
}

/// A network. Its parts may be added in any order, and a call that fails changes nothing.
///
/// Connections, attributes and shapes are checked when a session is made from it.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) opset: i64,
    pub(super) inputs: Vec<ValueInfo>,
    pub(super) outputs: Vec<ValueInfo>,
    pub(super) constants: Vec<(String, Tensor)>,
    pub(super) nodes: Vec<Node>,
    metadata: Vec<[CString; 2]>,
    defined: HashSet<String>,
    output_names: HashSet<String>,
    /// How many levels of graphs lie within it.
    nesting: usize,
    /// Its nodes and theirs. Nodes may share a graph, so a few can stand for very many.
    pub(super) total_nodes: usize,
}

impl Graph {
    /// An empty graph, whose nodes will mean what that version of ONNX's operator set says.
    pub fn new(opset: i64) -> Result<Self> {
        let (oldest, newest) = OPSETS.into_inner();
        ensure!(
            OPSETS.contains(&opset),
            Unsupported,
            "opset {opset} is not supported; expected {oldest} to {newest}"
        );
        let (inputs, outputs, constants, nodes, metadata, defined, output_names) =
            Default::default();
        Ok(Self {
            opset,
            inputs,
            outputs,
            constants,
            nodes,
            metadata,
            defined,
            output_names,
            nesting: 0,
            total_nodes: 0,
        })
    }

    /// The keys and values that its model file has about itself, in the file's order. They are
    /// UTF-8, with U+FFFD for a NUL and for any bytes that were not.
    pub fn metadata(&self) -> &[[CString; 2]] {
        &self.metadata
    }

    pub(crate) fn add_metadata(&mut self, key: &[u8], value: &[u8]) {
        let text = |bytes| String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}");
        self.metadata.push([key, value].map(|bytes| CString::new(text(bytes)).unwrap_or_default()));
    }

    /// Declares a value that each run supplies.
    pub fn add_input(&mut self, input: ValueInfo) -> Result<()> {
        let name = &input.name;
        ensure!(input.dtype.is_some(), InvalidArgument, "input {name:?} has no dtype");
        self.add_body_input(input)
    }

    /// The same for a graph within a node, whose inputs need declare nothing.
    pub(crate) fn add_body_input(&mut self, input: ValueInfo) -> Result<()> {
        let name = &input.name;
        let least = input.shape.iter().flatten().map(|size| size.unwrap_or(1));
        element_count(&Vec::from_iter(least)).map_err(|e| e.about(format!("input {name:?}")))?;
        self.define(&[name])?;
        self.inputs.push(input);
        Ok(())
    }

    /// Defines a value, such as a layer's weights. The graph shares the tensor's memory.
    pub fn add_constant(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        tensor.ensure_on_host(format_args!("constant {name:?}"))?;
        self.define(&[name])?;
        self.constants.push((name.to_owned(), tensor));
        Ok(())
    }

    /// Adds a node, which defines its outputs.
    pub fn add_node(&mut self, node: Node) -> Result<()> {
        ops::ensure_supported(node.custom.is_none().then_some(node.op_type.as_str()))?;
        for (name, attribute) in &node.attributes {
            if let Attribute::Tensor(tensor) = attribute {
                tensor.ensure_on_host(format_args!("attribute {name}"))?;
            }
        }
        let nesting = node.graphs().map(|graph| graph.nesting + 1).fold(self.nesting, usize::max);
        ensure!(nesting <= MAX_NESTING, Unsupported, "graphs are nested over {MAX_NESTING} deep");
        let total_nodes =
            self.total_nodes + 1 + node.graphs().map(|graph| graph.total_nodes).sum::<usize>();
        ensure!(total_nodes <= MAX_NODES, Unsupported, "the graph has over {MAX_NODES} nodes");
        let named = node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        self.define(&Vec::from_iter(named))?;
        (self.nesting, self.total_nodes) = (nesting, total_nodes);
        self.nodes.push(node);
        Ok(())
    }

    /// Marks a value as a result. A dtype or shape given here is only passed on to those who ask.
    pub fn add_output(&mut self, output: ValueInfo) -> Result<()> {
        let name = &output.name;
        ensure!(!name.is_empty(), InvalidArgument, "an output's name is empty");
        let is_new = self.output_names.insert(name.clone());
        ensure!(is_new, InvalidArgument, "{name:?} is an output already");
        self.outputs.push(output);
        Ok(())
    }

    /// As [`Self::add_output`], for a graph within a node. Its outputs go by position, so one value
    /// may be several of them.
    pub(crate) fn add_body_output(&mut self, output: ValueInfo) -> Result<()> {
        self.output_names.remove(&output.name);
        self.add_output(output)
    }

    /// Puts tensors, such as trained weights, in the place of the constants of their names. Each
    /// must have its constant's dtype and shape. The graph shares their memory.
    pub fn replace_constants(&mut self, tensors: &TensorMap) -> Result<()> {
        tensors.ensure_on_host()?;
        let old = TensorMap::from_iter(self.constants.iter().cloned());
        check_replacements("constant", &old, tensors)?;
        for (name, constant) in &mut self.constants {
            *constant = tensors.get(name).unwrap_or(constant).clone();
        }
        Ok(())
    }

    /// The version of ONNX's operator set that it follows.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The values that each run supplies.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// The values that each run gives.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// The named constants.
    pub fn constants(&self) -> &[(String, Tensor)] {
        &self.constants
    }

    /// The nodes, in the order they were added.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn defines(&self, name: &str) -> bool {
        self.defined.contains(name)
    }

    fn define(&mut self, names: &[&str]) -> Result<()> {
        let mut new = HashSet::new();
        for &name in names {
            ensure!(!name.is_empty(), InvalidArgument, "a value's name is empty");
            let is_new = !self.defined.contains(name) && new.insert(name.to_owned());
            ensure!(is_new, InvalidArgument, "value {name:?} is defined twice");
        }
        self.defined.extend(new);
        Ok(())
    }
}

/// Checks that each new tensor has an old one of its name, dtype and shape.
pub(crate) fn check_replacements(role: &str, old: &TensorMap, new: &TensorMap) -> Result<()> {
    for (name, tensor) in new.iter() {
        let replaced =
            old.get(name).ok_or_else(|| error!(InvalidArgument, "there is no {role} {name:?}"))?;
        let (given, expected) = (TensorType::of(tensor), TensorType::of(replaced));
        ensure!(
            given == expected,
            InvalidArgument,
            "{role} {name:?} is {given}; expected {expected}"
        );
    }
    Ok(())
}
