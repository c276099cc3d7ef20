//! A graph whose names are resolved and whose nodes are in an order that can run.

use std::any::Any;
use std::sync::Arc;

use crate::conv::WeightBudget;
use crate::error::Error;
use crate::gemm::Activation;
use crate::ops::{Inputs, Operand, Operator, TensorType};
use crate::tensor::{DType, Layout, Tensor};

/// A position in [`Program::values`].
pub type ValueId = usize;

/// Cloning is cheap: operators, packed weights and constants are shared.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub values: Vec<Value>,
    /// Each comes after those that make its inputs.
    pub operations: Vec<Operation>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Its plans draw on this, for weights that they then share.
    pub budget: Arc<WeightBudget>,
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
}

impl Operation {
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
    pub fn add_value(&mut self, name: &str, content: Content) -> ValueId {
        self.values.push(Value { name: name.into(), content });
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

    /// Drops the operations and constants that no output depends on.
    pub fn prune(&mut self) {
        let mut needed = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&value| needed[value] = true);
        self.operations.reverse();
        self.operations.retain(|operation| {
            let is_needed = operation.outputs.iter().any(|&value| needed[value]);
            if is_needed {
                operation.inputs.iter().flatten().for_each(|&value| needed[value] = true);
            }
            is_needed
        });
        self.operations.reverse();
        for (value, is_needed) in self.values.iter_mut().zip(needed) {
            if !is_needed && matches!(value.content, Content::Constant(_)) {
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
