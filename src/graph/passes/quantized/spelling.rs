//! Spells `QLinear` nodes out, and folds every constant but the bytes that are to be dequantised.

use std::sync::Arc;

use super::role;
use crate::context::Context;
use crate::error::Result;
use crate::graph::appender::Appender;
use crate::graph::passes::constants::fold_one;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::quantized::{Form, Part, Role};
use crate::ops::{Builder, Operand, Operator};
use crate::tensor::{DType, Tensor};

pub fn spell_out(context: &Context, program: &mut Program) -> Result<()> {
    for source in std::mem::take(&mut program.operations) {
        let mut speller = Speller(Appender { context, program, source: &source });
        let outcome = match role(&source) {
            Some(Role::Whole(form)) if speller.is_plain(form) => speller.spell_out(form),
            _ => speller.push(source.clone()),
        };
        outcome.map_err(|error| source.blame(error))?;
    }
    Ok(())
}

/// Appends operations to a program whose shapes are not known, and expands no composite.
struct Speller<'a>(Appender<'a>);

impl Speller<'_> {
    /// Whether its scales are constants of `float32`, with several only for a list of filters, and
    /// the output's dtype is known. A node that is all constants is left to be folded.
    fn is_plain(&self, form: &Form) -> bool {
        let Appender { program, source, .. } = &self.0;
        let constant_input = |index| program.constant(source.input(index)?);
        let has_coding = |scale: usize, may_be_list: bool| {
            let fits = |tensor: &Tensor| {
                tensor.element_count() == 1 || may_be_list && tensor.shape().len() == 1
            };
            constant_input(scale).is_some_and(|scale| fits(scale) && scale.dtype() == DType::F32)
                && (source.input(scale + 1).is_none()
                    || constant_input(scale + 1).is_some_and(fits))
        };
        let parts_are_plain = form.parts.iter().all(|&part| match part {
            Part::Coded(at) => has_coding(at + 1, false),
            Part::Weights(at, _) => has_coding(at + 1, true),
            Part::Plain(_) | Part::Bias(_) => true,
        });
        let varies = source.inputs.iter().flatten().any(|&input| program.constant(input).is_none());
        let [scale, zero] = [form.output, form.output + 1].map(|index| source.input(index));
        let output_is_plain =
            if zero.is_some() { has_coding(form.output, false) } else { scale.is_none() };
        varies && parts_are_plain && output_is_plain
    }

    fn spell_out(&mut self, form: &Form) -> Result<()> {
        let source = self.0.source;
        form.spell_out(self, &source.inputs)?;
        let last =
            self.0.program.operations.last_mut().expect("an input varies, so the result does");
        last.outputs[0] = source.outputs[0];
        Ok(())
    }

    fn push(&mut self, operation: Operation) -> Result<()> {
        let first = operation.input(0).and_then(|first| self.0.program.constant(first));
        let is_kept = matches!(role(&operation), Some(Role::Dequantize { .. }))
            && first.is_some_and(|first| first.dtype().size() == 1);
        if is_kept || !fold_one(self.0.context, self.0.program, &operation)? {
            self.0.program.operations.push(operation);
        }
        Ok(())
    }
}

impl Builder for Speller<'_> {
    fn operand(&self, value: ValueId) -> Operand<'_> {
        self.0.operand(value)
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.0.constant(tensor)
    }

    fn add(
        &mut self,
        op_type: &str,
        operator: Arc<dyn Operator>,
        inputs: Vec<Option<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let operation = self.0.new_part(op_type, (operator, inputs));
        let outputs = operation.outputs.clone();
        self.push(operation)?;
        Ok(outputs)
    }
}
