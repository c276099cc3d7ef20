//! Operators that are written as a few others, from which they get their kernels and gradients.

use std::fmt;
use std::sync::Arc;

use super::builder::{Builder, Value};
use super::quantized::Role;
use super::table::{Built, built};
use super::{Halves, Inputs, Operand, Operator, TensorType, evaluate, infer};
use crate::context::Context;
use crate::error::Result;
use crate::tensor::{DType, Layout, Tensor, element_count};

type Rule = dyn Fn(&mut dyn Builder, &Arguments) -> Result<Value> + Send + Sync;

/// An operator with one output.
pub struct Composite {
    rule: Box<Rule>,
    deciding_inputs: &'static [usize],
    halves: Halves,
    role: Option<Role>,
}

impl Composite {
    /// `rule` checks the inputs, and adds the operations that give the output.
    pub fn new(
        rule: impl Fn(&mut dyn Builder, &Arguments) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { rule: Box::new(rule), deciding_inputs: &[], halves: Halves::Either, role: None }
    }

    /// Names the inputs whose values the rule reads.
    pub fn deciding(self, deciding_inputs: &'static [usize]) -> Self {
        Self { deciding_inputs, ..self }
    }

    /// Says that it only moves elements.
    pub fn moving(self) -> Self {
        Self { halves: Halves::Moved, ..self }
    }

    /// Says that it must see half types as they are.
    pub fn exact(self) -> Self {
        Self { halves: Halves::Exact, ..self }
    }

    /// Says what it does in a quantised network.
    pub fn in_role(self, role: Option<Role>) -> Self {
        Self { role, ..self }
    }

    pub fn role(&self) -> Option<&Role> {
        self.role.as_ref()
    }

    pub fn built(self) -> Built {
        built(self)
    }

    pub fn expand(&self, builder: &mut dyn Builder, inputs: &[Option<Value>]) -> Result<Value> {
        (self.rule)(builder, &Arguments(inputs))
    }

    /// Its output, for inputs that are all constants.
    pub fn evaluate(&self, context: &Context, inputs: &Inputs) -> Result<Tensor> {
        let (sketch, output) = self.sketch(Some(context), inputs)?;
        Ok(sketch.operand(output).constant.expect("constants give constants").clone())
    }

    fn sketch<'a>(
        &self,
        context: Option<&'a Context>,
        inputs: &Inputs,
    ) -> Result<(Sketch<'a>, Value)> {
        let mut sketch = Sketch { context, values: Vec::new() };
        let add = |input: &Option<Operand>| {
            let Operand { dtype, layout, constant } = (*input)?;
            let typed = || Sketched::Typed(dtype, layout.clone());
            Some(sketch.push(constant.cloned().map_or_else(typed, Sketched::Constant)))
        };
        let inputs = Vec::from_iter(inputs.0.iter().map(add));
        let output = self.expand(&mut sketch, &inputs)?;
        Ok((sketch, output))
    }
}

impl fmt::Debug for Composite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Composite")
    }
}

impl Operator for Composite {
    fn deciding_inputs(&self) -> &'static [usize] {
        self.deciding_inputs
    }

    fn as_composite(&self) -> Option<&Composite> {
        Some(self)
    }

    fn halves(&self) -> Halves {
        self.halves
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (sketch, output) = self.sketch(None, inputs)?;
        Ok(vec![sketch.operand(output).tensor_type()])
    }
}

/// A composite's inputs, with `None` for optional ones that are left out.
pub struct Arguments<'a>(&'a [Option<Value>]);

impl Arguments<'_> {
    /// A required one.
    pub fn at(&self, index: usize) -> Value {
        self.0[index].expect("required inputs are checked when an operator is built")
    }

    pub fn get(&self, index: usize) -> Option<Value> {
        *self.0.get(index)?
    }

    pub fn all(&self) -> &[Option<Value>] {
        self.0
    }

    pub fn present(&self) -> Vec<Value> {
        self.0.iter().flatten().copied().collect()
    }

    pub fn operands<'a>(&self, builder: &'a dyn Builder) -> Inputs<'a> {
        Inputs(self.0.iter().map(|&input| Some(builder.operand(input?))).collect())
    }
}

/// A builder that keeps no operations: only their results' types, or with a context, their values.
struct Sketch<'a> {
    context: Option<&'a Context>,
    values: Vec<Sketched>,
}

enum Sketched {
    Typed(DType, Layout),
    Constant(Tensor),
}

impl Sketch<'_> {
    fn push(&mut self, value: Sketched) -> Value {
        self.values.push(value);
        self.values.len() - 1
    }
}

impl Builder for Sketch<'_> {
    fn operand(&self, value: Value) -> Operand<'_> {
        match &self.values[value] {
            Sketched::Typed(dtype, layout) => Operand { dtype: *dtype, layout, constant: None },
            Sketched::Constant(tensor) => Operand::constant(tensor),
        }
    }

    fn constant(&mut self, tensor: Tensor) -> Value {
        self.push(Sketched::Constant(tensor))
    }

    fn add(
        &mut self,
        _: &str,
        operator: Arc<dyn Operator>,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        let inputs = Arguments(&inputs).operands(self);
        let outputs = if let Some(context) = self.context {
            let tensors = inputs.0.iter().map(|&input| input?.constant.cloned()).collect();
            evaluate(context, &*operator, tensors)?.into_iter().map(Sketched::Constant).collect()
        } else {
            let typed = |TensorType { dtype, shape }| {
                element_count(&shape).map(|_| Sketched::Typed(dtype, Layout::row_major(&shape)))
            };
            infer(&*operator, &inputs)?.into_iter().map(typed).collect::<Result<Vec<_>>>()?
        };
        Ok(outputs.into_iter().map(|output| self.push(output)).collect())
    }
}
