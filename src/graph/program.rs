//! A graph whose names are resolved and whose nodes are in an order that can run.

use std::any::Any;
use std::sync::Arc;

use crate::conv::WeightBudget;
use crate::error::Error;
use crate::gemm::Activation;
use crate::ops::{Inputs, Operand, Operator, Recurrence, TensorType, Tuning};
use crate::tensor::{DType, Layout, Tensor};

/// A position in [`Program::values`].
pub type ValueId = usize;

/// Cloning is cheap: operators, packed weights and constants are shared.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub values: Vec<Value>,
    /// Each comes after those that make its [`Operation::prerequisites`].
    pub operations: Vec<Operation>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Its plans draw on this, for weights that they then share.
    pub budget: Arc<WeightBudget>,
    /// Set before the first pass.
    pub tuning: Arc<Tuning>,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub name: Arc<str>,
    pub content: Content,
}

/// What is known of a value.
#[derive(Clone, Debug)]
pub enum Content {
    Unknown,
    /// Its dtype and shape; the strides mean nothing yet.
    Typed(DType, Layout),
    Constant(Tensor),
}

impl Content {
    pub fn typed(tensor_type: &TensorType) -> Self {
        Self::Typed(tensor_type.dtype, Layout::row_major(&tensor_type.shape))
    }
}

/// A node, or several that fusion has made one.
#[derive(Clone, Debug)]
pub struct Operation {
    pub name: Arc<str>,
    /// The types of those nodes, as in `Conv+Add+Relu`.
    pub op_type: Arc<str>,
    pub operator: Arc<dyn Operator>,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    /// Applied to the operator's result.
    pub activation: Activation,
    pub origin: Option<Origin>,
}

/// An operator and its inputs.
pub type Recipe = (Arc<dyn Operator>, Vec<Option<ValueId>>);

/// The node that an operation does the work of, or the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Its position in the graph.
    pub node: usize,
    /// How often it has run before, in a loop.
    pub run: usize,
}

impl Operation {
    /// One that is not connected yet.
    pub fn new(name: &str, op_type: &str, operator: Arc<dyn Operator>) -> Self {
        let (inputs, outputs, activation, origin) = Default::default();
        Self {
            name: name.into(),
            op_type: op_type.into(),
            operator,
            inputs,
            outputs,
            activation,
            origin,
        }
    }

    /// One that does part of this one's work, or all of it in another way.
    pub fn part(&self, op_type: &str, (operator, inputs): Recipe, output: ValueId) -> Self {
        let Self { activation, origin, .. } = *self;
        let (name, op_type, outputs) = (self.name.clone(), op_type.into(), vec![output]);
        Self { name, op_type, operator, inputs, outputs, activation, origin }
    }

    pub fn recurrence(&self) -> Option<Recurrence> {
        self.operator_as().copied()
    }

    /// Its inputs, but for the one through which a loop feeds back.
    pub fn prerequisites(&self) -> impl Iterator<Item = ValueId> {
        let is_fed_back = matches!(self.recurrence(), Some(Recurrence::Memorize { .. }));
        self.inputs.iter().skip(is_fed_back.into()).flatten().copied()
    }

    /// Its operator, if that is a `T`.
    pub fn operator_as<T: Operator>(&self) -> Option<&T> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.inputs.get(index)?
    }

    pub fn set_input(&mut self, index: usize, value: Option<ValueId>) {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = value;
    }

    /// Makes an error name this operation.
    pub fn blame(&self, error: Error) -> Error {
        blame(&self.op_type, &self.name, error)
    }
}

pub fn blame(op_type: &str, name: &str, error: Error) -> Error {
    error.about(format_args!("{op_type} node {name:?}"))
}

impl Program {
    /// An empty program with the same settings.
    pub fn without_contents(&self) -> Self {
        Self { budget: self.budget.clone(), tuning: self.tuning.clone(), ..Self::default() }
    }

    pub fn add_value(&mut self, name: &str, content: Content) -> ValueId {
        self.values.push(Value { name: name.into(), content });
        self.values.len() - 1
    }

    /// Adds a value that shares another's name, however long that is.
    pub fn add_namesake(&mut self, value: ValueId, content: Content) -> ValueId {
        self.values.push(Value { name: self.values[value].name.clone(), content });
        self.values.len() - 1
    }

    pub fn constant(&self, value: ValueId) -> Option<&Tensor> {
        match &self.values[value].content {
            Content::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// A value whose shape has been inferred.
    pub fn operand(&self, value: ValueId) -> Operand<'_> {
        match &self.values[value].content {
            Content::Constant(tensor) => Operand::constant(tensor),
            Content::Typed(dtype, layout) => Operand { dtype: *dtype, layout, constant: None },
            Content::Unknown => unreachable!("shapes are inferred in the order of the operations"),
        }
    }

    pub fn operands(&self, operation: &Operation) -> Inputs<'_> {
        Inputs(
            operation.inputs.iter().map(|input| input.map(|value| self.operand(value))).collect(),
        )
    }

    /// For each value, how many operations' inputs and graph outputs it is.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        let reads = self.operations.iter().flat_map(|operation| operation.inputs.iter().flatten());
        reads.chain(&self.outputs).for_each(|&value| counts[value] += 1);
        counts
    }

    /// Counts one use of a value as over. A constant's memory goes with its last use, so that
    /// weights are not held twice while they are transformed.
    pub fn release(&mut self, value: ValueId, use_counts: &mut [usize]) {
        use_counts[value] -= 1;
        if let Some(tensor) = self.constant(value).filter(|_| use_counts[value] == 0) {
            tensor.evict();
            self.values[value].content = Content::Unknown;
        }
    }

    pub fn is_recurrent(&self) -> bool {
        self.operations.iter().any(|operation| operation.recurrence().is_some())
    }

    /// For each value, the position of the operation that makes it, or of the last that does.
    pub fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.values.len()];
        for (index, operation) in self.operations.iter().enumerate() {
            operation.outputs.iter().for_each(|&value| producers[value] = Some(index));
        }
        producers
    }

    /// Keeps only the operations at these positions, in this order.
    pub fn reorder(&mut self, order: &[usize]) {
        let mut old = Vec::from_iter(self.operations.drain(..).map(Some));
        self.operations.extend(order.iter().filter_map(|&index| old[index].take()));
    }

    /// Marks the operations that some values depend on. A constant depends on none.
    pub fn needed_for(&self, values: &[ValueId]) -> Vec<bool> {
        let (producers, mut needed) = (self.producers(), vec![false; self.operations.len()]);
        let mut reached = values.to_vec();
        while let Some(value) = reached.pop() {
            if let Some(index) =
                producers[value].filter(|&index| !needed[index] && self.constant(value).is_none())
            {
                needed[index] = true;
                reached.extend(self.operations[index].inputs.iter().flatten());
            }
        }
        needed
    }

    /// Drops the operations and constants that no output depends on.
    pub fn prune(&mut self) {
        let mut needed = self.needed_for(&self.outputs).into_iter();
        self.operations.retain(|_| needed.next() == Some(true));
        for (uses, value) in self.use_counts().into_iter().zip(&mut self.values) {
            if uses == 0 && matches!(value.content, Content::Constant(_)) {
                value.content = Content::Unknown;
            }
        }
    }

    /// The memory of its packed weights and remaining constants.
    pub fn weight_bytes(&self) -> usize {
        let constants = (0..self.values.len()).filter_map(|value| self.constant(value));
        let constants =
            constants.map(|tensor| tensor.layout().extent().len() * tensor.dtype().size());
        constants
            .chain(self.operations.iter().map(|operation| operation.operator.weight_bytes()))
            .sum()
    }
}
