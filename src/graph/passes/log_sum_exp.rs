//! Finds `log(sum(exp(x)))`, which overflows and loses its small terms when it is done in steps.

use super::matcher::{Matcher, rewrite};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program};
use crate::ops::{Function, Reduce, Unary};

pub fn recognize(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, find);
    Ok(())
}

fn find(matcher: &Matcher, log: &Operation) -> Option<Operation> {
    log.operator_as::<Function>().filter(|_| &*log.op_type == "Log")?;
    let sum = matcher.sole_producer(log.input(0)?)?;
    let exp = matcher.sole_producer(sum.input(0)?)?;
    exp.operator_as::<Unary>().filter(|unary| unary.0 == Activation::Exp)?;
    Some(Operation {
        op_type: "ReduceLogSumExp".into(),
        operator: sum.operator_as::<Reduce>()?.as_log_sum_exp()?,
        inputs: vec![exp.input(0), sum.input(1)],
        ..log.clone()
    })
}
