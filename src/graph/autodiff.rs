//! Backward as a transform: it appends the operations that compute gradients, which are then fused,
//! planned and run like any others.

use std::sync::Arc;

use super::appender::Appender;
use super::program::{Content, Operation, Program, ValueId};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::ops::{Arithmetic, Backward, Builder};
use crate::tensor::DType;

impl Program {
    /// Adds an input for the gradient of each of `losses`, and gives the gradient of each of
    /// `variables`, or `None` where no loss depends on it. Its shapes must be known, and none of its
    /// epilogues fused.
    pub fn differentiate(
        &mut self,
        context: &Context,
        losses: &[ValueId],
        variables: &[ValueId],
    ) -> Result<Vec<Option<ValueId>>> {
        let (varies, forward) = (self.depending_on(variables), self.operations.clone());
        let mut gradients = vec![None; self.values.len()];
        for &loss in losses {
            let name = format!("gradient of {}", self.values[loss].name);
            let seed = self.add_value(&name, Content::typed(&self.operand(loss).tensor_type()));
            self.inputs.push(seed);
            let source = Operation::new(&name, "Add", Arc::new(Arithmetic::Add));
            Appender { context, program: self, source: &source }
                .accumulate(&mut gradients[loss], seed)?;
        }
        for source in forward.iter().rev() {
            let mut appender = Appender { context, program: self, source };
            appender.go_back(&varies, &mut gradients).map_err(|error| source.blame(error))?;
        }
        Ok(variables.iter().map(|&variable| gradients[variable]).collect())
    }

    /// Marks the `f32` values that change with some.
    fn depending_on(&self, variables: &[ValueId]) -> Vec<bool> {
        let mut varies = vec![false; self.values.len()];
        variables.iter().for_each(|&variable| varies[variable] = true);
        for operation in &self.operations {
            if operation.inputs.iter().flatten().any(|&input| varies[input]) {
                for &output in &operation.outputs {
                    // Other floats count too, so that their operators say that they have no gradient.
                    let content = &self.values[output].content;
                    varies[output] |=
                        matches!(content, Content::Typed(dtype, _) if dtype.is_float());
                }
            }
        }
        varies
    }
}

impl Appender<'_> {
    fn go_back(&mut self, varies: &[bool], gradients: &mut [Option<ValueId>]) -> Result<()> {
        let Operation { operator, inputs, outputs, activation, .. } = self.source;
        assert_eq!(*activation, Activation::Identity);
        let output_gradients = &Vec::from_iter(outputs.iter().map(|&output| gradients[output]));
        let wanted =
            &Vec::from_iter(inputs.iter().map(|input| input.is_some_and(|input| varies[input])));
        if output_gradients.iter().all(Option::is_none) || !wanted.contains(&true) {
            return Ok(());
        }
        let wanted_inputs =
            || inputs.iter().zip(wanted).map(|(input, &is_wanted)| input.filter(|_| is_wanted));
        for input in wanted_inputs().flatten() {
            let dtype = self.program.operand(input).dtype;
            ensure!(
                dtype == DType::F32,
                Unsupported,
                "an input is {dtype}; only float32 has gradients"
            );
        }
        let found = operator.gradient(&mut Backward {
            builder: self,
            inputs,
            outputs,
            output_gradients,
            wanted,
        })?;
        for (input, gradient) in wanted_inputs().zip(found) {
            if let (Some(input), Some(gradient)) = (input, gradient) {
                let [expected, given] =
                    [input, gradient].map(|value| self.program.operand(value).tensor_type());
                ensure!(given == expected, Internal, "a gradient is {given}; expected {expected}");
                self.accumulate(&mut gradients[input], gradient)?;
            }
        }
        Ok(())
    }

    fn accumulate(&mut self, total: &mut Option<ValueId>, part: ValueId) -> Result<()> {
        *total = Some(match *total {
            Some(earlier) => {
                self.add("Add", Arc::new(Arithmetic::Add), vec![Some(earlier), Some(part)])?[0]
            }
            None => part,
        });
        Ok(())
    }
}
