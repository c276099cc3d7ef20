//! Computes `float16` and `bfloat16` in `float32`.
//!
//! Each such value that an operator makes or reads gets a wide twin. Operators pass the twins on,
//! so a value is rounded only where something needs it as it is: a `Cast`, or an output.

use std::collections::HashMap;
use std::sync::Arc;

use super::infer_one;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::{self, Cast, Halves};
use crate::tensor::DType;

/// Widens weights once for all shapes, and before they are packed. An operator's first input stays,
/// since its outputs take their dtype from that.
pub fn widen_weights(context: &Context, program: &mut Program) -> Result<()> {
    let mut widener = Widener { context, program, twins: HashMap::new() };
    let mut use_counts = widener.program.use_counts();
    for mut operation in std::mem::take(&mut widener.program.operations) {
        let is_widened = operation.operator.halves() == Halves::Widened;
        for index in (1..operation.inputs.len()).filter(|_| is_widened) {
            let Some(value) = operation.input(index) else { continue };
            if widener.program.constant(value).is_some_and(|tensor| tensor.dtype().is_half()) {
                let twin = widener.twin(value).map_err(|error| operation.blame(error))?;
                operation.inputs[index] = Some(twin);
                widener.program.release(value, &mut use_counts);
            }
        }
        widener.program.operations.push(operation);
    }
    Ok(())
}

pub fn widen(context: &Context, program: &mut Program) -> Result<()> {
    let mut widener = Widener { context, program, twins: HashMap::new() };
    for operation in std::mem::take(&mut widener.program.operations) {
        if widener.is_wanted(&operation) {
            widener.add_widened(&operation).map_err(|error| operation.blame(error))?;
        } else {
            widener.see_through_idle_cast(&operation);
            widener.program.operations.push(operation);
        }
    }
    Ok(())
}

struct Widener<'a> {
    context: &'a Context,
    program: &'a mut Program,
    twins: HashMap<ValueId, ValueId>,
}

impl Widener<'_> {
    fn is_wanted(&self, operation: &Operation) -> bool {
        let is_wide_already = |&value: &ValueId| {
            self.twins.contains_key(&value) && self.program.constant(value).is_none()
        };
        let mut inputs = operation.inputs.iter().flatten();
        match operation.operator.halves() {
            Halves::Moved => inputs.any(is_wide_already),
            halves => {
                inputs.any(|&value| self.program.operand(value).dtype.is_half())
                    && halves.widens(&self.program.operands(operation))
            }
        }
    }

    /// A cast to the dtype that a value has already is no reason to round it.
    fn see_through_idle_cast(&mut self, operation: &Operation) {
        let Some(input) = operation.operator_as::<Cast>().and(operation.input(0)) else { return };
        let [from, to] =
            [input, operation.outputs[0]].map(|value| self.program.operand(value).dtype);
        if let Some(&twin) = self.twins.get(&input).filter(|_| from == to) {
            self.twins.insert(operation.outputs[0], twin);
        }
    }

    fn add_widened(&mut self, original: &Operation) -> Result<()> {
        let mut operation = original.clone();
        for input in operation.inputs.iter_mut().flatten() {
            if self.program.operand(*input).dtype.is_half() {
                *input = self.twin(*input)?;
            }
        }
        let types = operation.operator.infer(&self.program.operands(&operation))?;
        let mut casts = Vec::new();
        for (output, computed) in operation.outputs.iter_mut().zip(&types) {
            let dtype = self.program.operand(*output).dtype;
            if dtype != computed.dtype {
                let name = self.program.values[*output].name.clone();
                let twin = self.program.add_namesake(*output, Content::typed(computed));
                casts.push(cast(&name, dtype, [twin, *output]));
                self.twins.insert(std::mem::replace(output, twin), twin);
            }
        }
        self.program.operations.push(operation);
        self.program.operations.append(&mut casts);
        Ok(())
    }

    fn twin(&mut self, value: ValueId) -> Result<ValueId> {
        if let Some(&twin) = self.twins.get(&value) {
            return Ok(twin);
        }
        let name = self.program.values[value].name.clone();
        let twin = self.program.add_namesake(value, Content::Unknown);
        if let Some(tensor) = self.program.constant(value) {
            let widened = ops::converted(self.context, tensor.clone(), DType::F32)?;
            self.program.values[twin].content = Content::Constant(widened);
        } else {
            let mut operation = cast(&name, DType::F32, [value, twin]);
            infer_one(self.context, self.program, &mut operation)?;
            self.program.operations.push(operation);
        }
        self.twins.insert(value, twin);
        Ok(twin)
    }
}

fn cast(name: &str, dtype: DType, [from, to]: [ValueId; 2]) -> Operation {
    let operation = Operation::new(name, "Cast", Arc::new(Cast(Some(dtype))));
    Operation { inputs: vec![Some(from)], outputs: vec![to], ..operation }
}
