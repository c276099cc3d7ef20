//! Replaces each composite operator with the operations that do its work.

use crate::context::Context;
use crate::error::Result;
use crate::graph::appender::Appender;
use crate::graph::{Content, Operation, Program};
use crate::ops::Builder;

pub fn expand(context: &Context, program: &mut Program) -> Result<()> {
    for source in std::mem::take(&mut program.operations) {
        if source.operator.as_composite().is_some() {
            expand_one(Appender { context, program, source: &source })
                .map_err(|error| source.blame(error))?;
        } else {
            program.operations.push(source);
        }
    }
    Ok(())
}

fn expand_one(mut appender: Appender) -> Result<()> {
    let Operation { op_type, operator, inputs, outputs, .. } = appender.source;
    let before = appender.program.operations.len();
    let result = appender.add(op_type, operator.clone(), inputs.clone())?[0];
    if let Some(constant) = appender.program.constant(result) {
        appender.program.values[outputs[0]].content = Content::Constant(constant.clone());
        return Ok(());
    }
    if appender.program.operations[before..].last().is_none_or(|last| last.outputs[0] != result) {
        (&mut appender as &mut dyn Builder).node("Identity", &[result], &[])?;
    }
    // Messages and profiles should show the node's own type too.
    for part in &mut appender.program.operations[before..] {
        part.op_type = format!("{op_type}/{}", part.op_type).into();
    }
    let last = appender.program.operations.last_mut().expect("one has been added");
    last.outputs[0] = outputs[0];
    Ok(())
}
