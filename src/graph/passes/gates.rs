//! Squeeze-and-excite, where an image is multiplied by a gate with one value for each channel.

use std::sync::Arc;

use super::matcher::{operands_of, rewrite};
use super::ranks::{as_activation, float_ranks};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::{Arithmetic, Resize};
use crate::sort;
use crate::tensor::Tensor;

/// Turns `x + x * gate` into `x * (gate + 1)`, which passes over `x` only once.
pub fn merge_residuals(_: &Context, program: &mut Program) -> Result<()> {
    let (producers, use_counts, ranks) =
        (program.producers(), program.use_counts(), float_ranks(program));
    for index in 0..program.operations.len() {
        let is_gate = |value: ValueId| {
            let producer = producers[value].map(|index| &program.operations[index]);
            let activation = producer.and_then(|producer| as_activation(program, producer));
            matches!(activation, Some(Activation::Sigmoid | Activation::HardSigmoid { .. }))
        };
        let Some([a, b]) = operands_of(&program.operations[index], Arithmetic::Add) else {
            continue;
        };
        let found = [(a, b), (b, a)].into_iter().find_map(|(x, product): (ValueId, ValueId)| {
            let place = (*producers.get(product)?).filter(|_| use_counts[product] == 1)?;
            let factors = operands_of(&program.operations[place], Arithmetic::Mul)?;
            let gate = factors[1 - factors.iter().position(|&factor| factor == x)?];
            (is_gate(gate) && ranks[gate].is_some()).then_some((place, gate))
        });
        let Some((place, gate)) = found else { continue };
        let one = Content::Constant(Tensor::from_vec(&[], vec![1.0_f32])?);
        let one = program.add_value("one", one);
        let raise = &mut program.operations[place];
        raise.inputs = vec![Some(gate), Some(one)];
        (raise.op_type, raise.operator) = ("Add".into(), Arc::new(Arithmetic::Add));
        let multiply = &mut program.operations[index];
        (multiply.op_type, multiply.operator) = ("Mul".into(), Arc::new(Arithmetic::Mul));
    }
    Ok(())
}

/// Where a `Resize` adds a product to its result, has it do the multiplication too.
pub fn fuse_into_resize(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let addend = operation.operator_as::<Resize>().and(operation.input(Resize::ADDEND))?;
        let product =
            matcher.sole_producer(addend).filter(|p| p.activation == Activation::Identity)?;
        let mut factors = operands_of(product, Arithmetic::Mul)?;
        // The output can take the place of the addend, so that should be the larger.
        sort::by_key(&mut factors, |&factor| matcher.program.operand(factor).layout.count());
        let mut fused =
            Operation { op_type: format!("{}+Mul", operation.op_type).into(), ..operation.clone() };
        fused.set_input(Resize::ADDEND, Some(factors[1]));
        fused.set_input(Resize::ADDEND_FACTOR, Some(factors[0]));
        Some(fused)
    });
    Ok(())
}
