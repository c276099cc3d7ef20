//! Moves the constants into memory of the program's own, packed where a kernel wants that.

use super::ranks::is_convolution;
use crate::context::Context;
use crate::error::Result;
use crate::gemm::{Storage, flush_subnormals};
use crate::graph::{Content, Operation, Program};
use crate::log::log;
use crate::tensor::Tensor;

/// Packing flushes a convolution's subnormal weights. A filter that has no others would still pass
/// such a bias on to the next layer.
pub fn flush_biases(_: &Context, program: &mut Program) -> Result<()> {
    for index in 0..program.operations.len() {
        let operation = &program.operations[index];
        let bias = operation.input(2).filter(|_| is_convolution(operation));
        let Some(bias) = bias.and_then(|bias| program.constant(bias)) else { continue };
        let mut values = bias.to_vec::<f32>().unwrap_or_default();
        if values.iter().any(|value| value.is_subnormal()) {
            flush_subnormals(&mut values);
            let flushed = Content::Constant(Tensor::from_vec(bias.shape(), values)?);
            let value = program.add_value(&operation.name.clone(), flushed);
            program.operations[index].set_input(2, Some(value));
        }
    }
    Ok(())
}

pub fn pack(context: &Context, program: &mut Program) -> Result<()> {
    let mut use_counts = program.use_counts();
    for mut operation in std::mem::take(&mut program.operations) {
        if program.tuning.gpu.is_some()
            && operation.operator.packs_on_gpu()
            && !program.tuning.excludes(&operation.name, &operation.op_type)
        {
            program.operations.push(operation);
            continue;
        }
        let constants =
            Vec::from_iter(operation.inputs.iter().map(|&input| program.constant(input?)));
        let prepared = operation.operator.prepare(context, &program.tuning, &constants);
        if let Some(prepared) = prepared.map_err(|error| operation.blame(error))? {
            operation.operator = prepared.operator;
            if program.tuning.half_storage {
                warn_unless_half(&operation);
            }
            for &index in prepared.absorbed {
                if let Some(value) = operation.inputs.get_mut(index).and_then(Option::take) {
                    program.release(value, &mut use_counts);
                }
            }
        }
        program.operations.push(operation);
    }
    Ok(())
}

fn warn_unless_half(Operation { op_type, name, operator, .. }: &Operation) {
    let reason = match operator.storage() {
        Storage::OutOfRange(greatest) => {
            format!("the greatest in magnitude, {greatest:e}, is outside float16's range")
        }
        Storage::Single if operator.weight_bytes() > 0 => "its kernel reads no float16".to_owned(),
        Storage::Single | Storage::Half => return,
    };
    log!(Warning, "{op_type} node {name:?} keeps its weights in float32: {reason}");
}

/// Copies the constants that are still in a file or in the caller's memory, either of which may
/// change once the session is made.
pub fn own_constants(context: &Context, program: &mut Program) -> Result<()> {
    for value in &mut program.values {
        if let Content::Constant(tensor) = &mut value.content
            && !tensor.is_private()
        {
            let copy = tensor
                .copy(context)
                .map_err(|error| error.about(format_args!("constant {:?}", value.name)))?;
            std::mem::replace(tensor, copy).evict();
        }
    }
    Ok(())
}
