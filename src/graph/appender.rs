//! Appends operations to a program whose shapes are known.

use std::sync::Arc;

use super::passes::infer_one;
use super::program::{Content, Operation, Program, ValueId};
use crate::context::Context;
use crate::error::Result;
use crate::ops::{Builder, Operand, Operator};
use crate::tensor::Tensor;

/// Adds the operations that one other, the source, gives rise to.
pub struct Appender<'a> {
    pub context: &'a Context,
    pub program: &'a mut Program,
    pub source: &'a Operation,
}

impl Builder for Appender<'_> {
    fn operand(&self, value: ValueId) -> Operand<'_> {
        self.program.operand(value)
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.program.add_value(&self.source.name, Content::Constant(tensor))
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
        let first = self
            .program
            .add_value(&format!("{} of {}", op_type, self.source.name), Content::Unknown);
        let mut operation = Operation {
            op_type: op_type.into(),
            operator,
            inputs,
            outputs: vec![first],
            ..self.source.clone()
        };
        infer_one(self.context, self.program, &mut operation)?;
        let outputs = operation.outputs.clone();
        if self.program.constant(first).is_none() {
            self.program.operations.push(operation);
        }
        Ok(outputs)
    }
}
