//! What an operator's gradient rule works with. The graph's layer supplies the [`Builder`].

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Attribute, Attributes, Inputs, NodeSpec, Operand, Operator, table};
use crate::error::Result;
use crate::tensor::{Layout, Tensor};

/// The version of ONNX's operator set that [`Backward::node`] follows.
const OPSET: i64 = 18;

/// A value of the program that is being differentiated.
pub type Value = usize;

/// The gradient of each input, in that input's shape. One that is missing or `None` is zero.
pub type Gradients = Result<Vec<Option<Value>>>;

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

/// One operation, on the way back from the loss.
pub struct Backward<'a> {
    pub builder: &'a mut dyn Builder,
    pub inputs: &'a [Option<Value>],
    pub outputs: &'a [Value],
    /// For each output. At least one is there.
    pub output_gradients: &'a [Option<Value>],
    /// For each input, whether anything needs its gradient.
    pub wanted: &'a [bool],
}

impl Backward<'_> {
    /// A required input.
    pub fn input(&self, index: usize) -> Value {
        self.inputs[index].expect("required inputs are checked when an operator is built")
    }

    pub fn operands(&self) -> Inputs<'_> {
        Inputs(self.inputs.iter().map(|&input| Some(self.builder.operand(input?))).collect())
    }

    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.builder.operand(value).shape().to_vec()
    }

    /// The gradient of an output, which is zeros if the loss does not depend on it.
    pub fn gradient(&mut self, output: usize) -> Result<Value> {
        match self.output_gradients[output] {
            Some(gradient) => Ok(gradient),
            None => Ok(self.builder.constant(zeros(&self.shape(self.outputs[output]))?)),
        }
    }

    /// A constant list, such as of axes or of sizes.
    pub fn ints(&mut self, values: impl IntoIterator<Item = usize>) -> Result<Value> {
        let values = Vec::from_iter(values.into_iter().map(|value| value as i64));
        Ok(self.builder.constant(Tensor::from_vec(&[values.len()], values)?))
    }

    /// Adds an operation, and gives its first output.
    pub fn apply(
        &mut self,
        op_type: &str,
        operator: impl Operator,
        inputs: &[Value],
    ) -> Result<Value> {
        let inputs = inputs.iter().copied().map(Some).collect();
        Ok(self.builder.add(op_type, Arc::new(operator), inputs)?[0])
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
        Ok(self.builder.add(op_type, table::build(op_type, &spec)?, inputs)?[0])
    }

    /// A constant with no axes.
    pub fn float(&mut self, value: f32) -> Result<Value> {
        Ok(self.builder.constant(Tensor::from_vec(&[], vec![value])?))
    }

    pub fn scale(&mut self, value: Value, factor: f32) -> Result<Value> {
        if factor == 1.0 {
            return Ok(value);
        }
        let factor = self.float(factor)?;
        self.node("Mul", &[value, factor], &[])
    }

    pub fn reshape(&mut self, value: Value, shape: &[usize]) -> Result<Value> {
        if self.shape(value) == shape {
            return Ok(value);
        }
        let shape = self.ints(shape.iter().copied())?;
        self.node("Reshape", &[value, shape], &[("allowzero", Attribute::Int(1))])
    }

    /// Adds up a value over the axes along which `shape` was broadcast to it.
    pub fn sum_to(&mut self, mut value: Value, shape: &[usize]) -> Result<Value> {
        let whole = self.shape(value);
        let padded = [&vec![1; whole.len() - shape.len()], shape].concat();
        if padded != whole {
            let axes = self.ints((0..whole.len()).filter(|&axis| padded[axis] != whole[axis]))?;
            value = self.node("ReduceSum", &[value, axes], &[])?;
        }
        self.reshape(value, shape)
    }

    /// Asks `rule` for the gradient of each input that is wanted, and undoes any broadcasting.
    pub fn for_each_input(
        &mut self,
        rule: &dyn Fn(&mut Self, usize) -> Result<Value>,
    ) -> Gradients {
        let mut gradients = vec![None; self.inputs.len()];
        for index in (0..self.inputs.len()).filter(|&index| self.wanted[index]) {
            let gradient = rule(self, index)?;
            gradients[index] = Some(self.sum_to(gradient, &self.shape(self.input(index)))?);
        }
        Ok(gradients)
    }
}

/// Zeros of `f32` that take no memory.
pub fn zeros(shape: &[usize]) -> Result<Tensor> {
    let zero = Tensor::from_vec(&[], vec![0.0_f32])?;
    Ok(zero.view(Layout::row_major(&[]).broadcast_to(shape), 0))
}
