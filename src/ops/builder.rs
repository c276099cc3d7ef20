//! Adds operations for a rule: a gradient's, or a composite operator's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Attribute, Attributes, Cast, NodeSpec, Operand, Operator, table};
use crate::error::Result;
use crate::tensor::{DType, Element, Scalar, Tensor, with_element};

/// The version of ONNX's operator set that rules follow.
const OPSET: i64 = 18;

/// A value of the program that is being added to.
pub type Value = usize;

/// Adds operations to a program whose shapes are known.
pub trait Builder {
    fn operand(&self, value: Value) -> Operand<'_>;

    fn constant(&mut self, tensor: Tensor) -> Value;

    /// Gives the new operation's outputs.
    fn add(
        &mut self,
        op_type: &str,
        operator: Arc<dyn Operator>,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>>;
}

impl dyn Builder + '_ {
    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.operand(value).shape().to_vec()
    }

    /// A constant list, such as of axes or of sizes.
    pub fn ints(&mut self, values: impl IntoIterator<Item = usize>) -> Result<Value> {
        let values = Vec::from_iter(values.into_iter().map(|value| value as i64));
        Ok(self.constant(Tensor::from_vec(&[values.len()], values)?))
    }

    /// Adds an operation, and gives its first output.
    pub fn apply(
        &mut self,
        op_type: &str,
        operator: impl Operator,
        inputs: &[Value],
    ) -> Result<Value> {
        let inputs = inputs.iter().copied().map(Some).collect();
        Ok(self.add(op_type, Arc::new(operator), inputs)?[0])
    }

    /// Adds one of ONNX's operators that has one output.
    pub fn node(
        &mut self,
        op_type: &str,
        inputs: &[Value],
        attributes: &[(&str, Attribute)],
    ) -> Result<Value> {
        let named = attributes.iter().map(|(name, value)| (name.to_string(), value.clone()));
        let spec = NodeSpec {
            attributes: Attributes { values: &BTreeMap::from_iter(named), opset: OPSET },
            inputs: &Vec::from_iter(inputs.iter().map(Value::to_string)),
            outputs: 1,
            used_outputs: 1,
        };
        let inputs = inputs.iter().copied().map(Some).collect();
        Ok(self.add(op_type, table::build(op_type, &spec)?, inputs)?[0])
    }

    pub fn reshape(&mut self, value: Value, shape: &[usize]) -> Result<Value> {
        if self.shape(value) == shape {
            return Ok(value);
        }
        let shape = self.ints(shape.iter().copied())?;
        self.node("Reshape", &[value, shape], &[("allowzero", Attribute::Int(1))])
    }

    /// A constant with no axes and the dtype of `like`.
    pub fn number(&mut self, number: f64, like: Value) -> Result<Value> {
        let tensor = with_element!(self.operand(like).dtype, T => {
            Tensor::from_vec(&[], vec![T::from_scalar(Scalar::Float(number))])
        });
        Ok(self.constant(tensor?))
    }

    /// The constant list of the numbers from 0 up to `count`.
    pub fn positions(&mut self, count: usize) -> Result<Value> {
        let bounds = [self.ints([0])?, self.ints([count])?, self.ints([1])?];
        self.node("Range", &bounds, &[])
    }

    pub fn cast(&mut self, value: Value, dtype: DType) -> Result<Value> {
        if self.operand(value).dtype == dtype {
            return Ok(value);
        }
        self.apply("Cast", Cast(Some(dtype)), &[value])
    }

    pub fn transpose(&mut self, value: Value, order: &[usize]) -> Result<Value> {
        let order = order.iter().map(|&axis| axis as i64).collect();
        self.node("Transpose", &[value], &[("perm", Attribute::Ints(order))])
    }
}
