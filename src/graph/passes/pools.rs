//! Averages pixels before a 1x1 convolution rather than after it, which leaves it fewer to do.

use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Operation, Program};
use crate::ops::{Conv, Pool};

pub fn move_before_convolutions(_: &Context, program: &mut Program) -> Result<()> {
    let (producers, use_counts) = (program.producers(), program.use_counts());
    for later in 0..program.operations.len() {
        let pool = &program.operations[later];
        let input =
            pool.input(0).filter(|_| pool.operator_as().is_some_and(Pool::shrinks_by_means));
        let earlier = input.filter(|&value| use_counts[value] == 1).and_then(|v| producers[v]);
        if let Some(earlier) = earlier.filter(|&index| index < later)
            && is_pointwise(program, &program.operations[earlier])
        {
            exchange(program, earlier, later);
        }
    }
    Ok(())
}

/// Whether it gives each pixel the same linear function of that pixel alone.
fn is_pointwise(program: &Program, operation: &Operation) -> bool {
    let weights = operation.input(1).and_then(|weights| program.constant(weights));
    let conv = operation.operator_as::<Conv>();
    conv.zip(weights).is_some_and(|(conv, weights)| conv.is_pointwise(weights.shape()))
}

/// The value between the two is a new one, since its name would promise other contents.
fn exchange(program: &mut Program, earlier: usize, later: usize) {
    let name = program.operations[later].name.clone();
    let pooled = program.add_value(&name, Content::Unknown);
    program.operations.swap(earlier, later);
    let [pool, conv] = program.operations.get_disjoint_mut([earlier, later]).expect("they are two");
    pool.inputs[0] = conv.inputs[0].replace(pooled);
    conv.outputs[0] = std::mem::replace(&mut pool.outputs[0], pooled);
}
