//! Folds a batch normalisation into the weights and bias of the convolution before it.

use crate::context::Context;
use crate::error::Result;
use crate::graph::program::Content;
use crate::graph::{Operation, Program};
use crate::ops::{self, Arithmetic, BatchNorm, Conv};
use crate::tensor::{DType, Tensor};

pub fn fold(context: &Context, program: &mut Program) -> Result<()> {
    let (producers, mut use_counts) = (program.producers(), program.use_counts());
    for index in 0..program.operations.len() {
        let norm = &program.operations[index];
        let source = norm
            .input(0)
            .filter(|&value| use_counts[value] == 1)
            .and_then(|value| producers[value]);
        let Some(conv) = source.map(|source| &program.operations[source]) else { continue };
        let Some(pair) = Pair::find(program, conv, norm) else { continue };
        let [weights, bias] = pair.folded(context).map_err(|error| norm.blame(error))?;
        let mut folded = Operation { outputs: vec![norm.outputs[0]], ..conv.clone() };
        for (input, tensor) in [(1, weights), (2, bias)] {
            if let Some(old) = folded.input(input) {
                program.release(old, &mut use_counts);
            }
            folded
                .set_input(input, Some(program.add_value(&folded.name, Content::Constant(tensor))));
            use_counts.push(1);
        }
        program.operations[index] = folded;
    }
    Ok(())
}

/// A convolution and a normalisation whose parameters are all constants that fit together. Any
/// others are left for shape inference to accept or to explain.
struct Pair<'a> {
    weights: &'a Tensor,
    bias: Vec<f32>,
    norm: BatchNorm,
    statistics: [Vec<f32>; 4],
}

impl<'a> Pair<'a> {
    fn find(program: &'a Program, conv: &'a Operation, norm: &'a Operation) -> Option<Self> {
        let operator = conv.operator_as::<Conv>().and(norm.operator_as::<BatchNorm>())?;
        operator.is_plain().then_some(())?;
        let weights = program.constant(conv.input(1)?)?;
        let filters = *weights
            .shape()
            .first()
            .filter(|_| weights.dtype() == DType::F32 && weights.element_count() > 0)?;
        let per_filter = |value| {
            program.constant(value).filter(|tensor| tensor.shape() == [filters])?.to_vec().ok()
        };
        let [scale, shift, mean, variance] =
            [1, 2, 3, 4].map(|index| per_filter(norm.input(index)?));
        let statistics = [scale?, shift?, mean?, variance?];
        let bias = conv.input(2).map_or_else(|| Some(vec![0.0; filters]), per_filter)?;
        Some(Self { weights, bias, norm: *operator, statistics })
    }

    /// The new weights and bias.
    fn folded(&self, context: &Context) -> Result<[Tensor; 2]> {
        let (mut factors, mut bias) = (Vec::new(), Vec::new());
        for (filter, old_bias) in self.bias.iter().enumerate() {
            let [factor, shift] =
                self.norm.line(self.statistics.each_ref().map(|values| values[filter]));
            factors.push(factor);
            bias.push(old_bias * factor + shift);
        }
        let mut shape = vec![1; self.weights.shape().len()];
        shape[0] = factors.len();
        let operands = vec![Some(self.weights.clone()), Some(Tensor::from_vec(&shape, factors)?)];
        let weights = ops::evaluate(context, &Arithmetic::Mul, operands)?.remove(0);
        Ok([weights, Tensor::from_vec(&shape[..1], bias)?])
    }
}
