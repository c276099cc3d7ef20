//! What an operator's gradient rule works with. The graph's layer supplies the [`Builder`].

pub use super::builder::{Builder, Value};
use super::{Attribute, Inputs, Operator};
use crate::error::Result;
use crate::tensor::{Layout, Tensor};

/// The gradient of each input, in that input's shape. One that is missing or `None` is zero.
pub type Gradients = Result<Vec<Option<Value>>>;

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

    /// The gradient of an output, which is zeros if the loss does not depend on it.
    pub fn gradient(&mut self, output: usize) -> Result<Value> {
        match self.output_gradients[output] {
            Some(gradient) => Ok(gradient),
            None => Ok(self.builder.constant(zeros(&self.shape(self.outputs[output]))?)),
        }
    }

    // These five are the builder's.

    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.builder.shape(value)
    }

    pub fn ints(&mut self, values: impl IntoIterator<Item = usize>) -> Result<Value> {
        self.builder.ints(values)
    }

    pub fn apply(
        &mut self,
        op_type: &str,
        operator: impl Operator,
        inputs: &[Value],
    ) -> Result<Value> {
        self.builder.apply(op_type, operator, inputs)
    }

    pub fn node(
        &mut self,
        op_type: &str,
        inputs: &[Value],
        attributes: &[(&str, Attribute)],
    ) -> Result<Value> {
        self.builder.node(op_type, inputs, attributes)
    }

    pub fn reshape(&mut self, value: Value, shape: &[usize]) -> Result<Value> {
        self.builder.reshape(value, shape)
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
