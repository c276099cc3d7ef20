//! Appends operations to a program whose shapes are known.

use std::sync::Arc;

use super::passes::infer_one;
use super::program::{Content, Operation, Program, Recipe, ValueId};
use crate::context::Context;
use crate::error::Result;
use crate::ops::{Builder, Operand, Operator};
use crate::tensor::Tensor;

/// Each new value is named after at most this many characters of the source's name.
const LONGEST_NAME: usize = 256;

/// Adds the operations that one other, the source, gives rise to.
pub struct Appender<'a> {
    pub context: &'a Context,
    pub program: &'a mut Program,
    pub source: &'a Operation,
}

impl Appender<'_> {
    /// An operation with a new value for its output. It is not in the program yet.
    pub fn new_part(&mut self, op_type: &str, recipe: Recipe) -> Operation {
        let name = format!("{op_type} of {:.LONGEST_NAME$}", self.source.name);
        self.source.part(op_type, recipe, self.program.add_value(&name, Content::Unknown))
    }
}

impl Builder for Appender<'_> {
    fn operand(&self, value: ValueId) -> Operand<'_> {
        self.program.operand(value)
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        let name = format!("{:.LONGEST_NAME$}", self.source.name);
        self.program.add_value(&name, Content::Constant(tensor))
    }

    fn add(
        &mut self,
        op_type: &str,
        operator: Arc<dyn Operator>,
        inputs: Vec<Option<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        if let Some(composite) = operator.as_composite() {
            return Ok(vec![composite.expand(self, &inputs)?]);
        }
        let mut operation = self.new_part(op_type, (operator, inputs));
        infer_one(self.context, self.program, &mut operation)?;
        let outputs = operation.outputs.clone();
        if self.program.constant(outputs[0]).is_none() {
            self.program.operations.push(operation);
        }
        Ok(outputs)
    }
}
