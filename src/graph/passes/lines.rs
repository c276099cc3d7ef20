//! Folds constant scales and shifts into the convolution or the activation before them.

use std::sync::Arc;

use super::matcher::rewrite;
use super::ranks::{float_ranks, is_convolution};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::memory::ensure_room;
use crate::ops::{self, Arithmetic, BatchNorm, ConvTranspose, Unary};
use crate::tensor::{DType, Tensor};

/// `[factor, shift]`, which stands for `x * factor + shift`.
type Line = [f32; 2];

const UNIT: Line = [1.0, 0.0];
/// The most that a chain takes for each channel, with a normalisation's statistics.
const CHANNEL_BYTES: usize = 64;

fn compose([factor, shift]: Line, [next_factor, next_shift]: Line) -> Line {
    [factor * next_factor, shift * next_factor + next_shift]
}

pub fn fold_batch_norm(context: &Context, program: &mut Program) -> Result<()> {
    fold(context, program, |operation, _| operation.operator_as::<BatchNorm>().is_some())
}

/// This takes in any normalisation that the arithmetic had kept from the convolution.
pub fn fold_arithmetic(context: &Context, program: &mut Program) -> Result<()> {
    fold(context, program, |operation, place| {
        place > 0 || operation.operator_as::<Arithmetic>().is_some()
    })
}

/// Has a hard-swish do the arithmetic with single numbers that follows it.
pub fn scale_activations(_: &Context, program: &mut Program) -> Result<()> {
    let ranks = float_ranks(program);
    rewrite(program, |matcher, operation| {
        let input = varying_input(matcher.program, operation)?;
        let producer = matcher.sole_producer(input)?;
        let (slope, offset, line) = match producer.operator_as::<Unary>()?.0 {
            Activation::HardSwish { slope, offset } => (slope, offset, UNIT),
            Activation::ScaledHardSwish { slope, offset, scale, shift } => {
                (slope, offset, [scale, shift])
            }
            _ => return None,
        };
        let image = Image { rank: ranks[input]?, channels: 1 };
        let [scale, shift] = compose(line, image.of_arithmetic(matcher.program, operation)?[0]);
        let operator = Arc::new(Unary(Activation::ScaledHardSwish { slope, offset, scale, shift }));
        (scale.is_finite() && shift.is_finite()).then(|| Operation {
            operator,
            outputs: operation.outputs.clone(),
            ..producer.clone()
        })
    });
    Ok(())
}

/// Folds into each convolution the chain of operations after it, for as long as `accepts` does
/// each in its place. Whatever does not fit is left for shape inference to accept or to explain.
fn fold(
    context: &Context,
    program: &mut Program,
    accepts: fn(&Operation, usize) -> bool,
) -> Result<()> {
    let (mut use_counts, mut readers) = (program.use_counts(), vec![None; program.values.len()]);
    for (index, operation) in program.operations.iter().enumerate() {
        operation.inputs.iter().flatten().for_each(|&value| readers[value] = Some(index));
    }
    let mut is_moved = vec![false; program.operations.len()];
    for index in 0..program.operations.len() {
        let conv = &program.operations[index];
        let Some(mut chain) = Chain::new(program, conv).filter(|_| !is_moved[index]) else {
            continue;
        };
        let (mut last, mut place) = (index, 0);
        while let value = program.operations[last].outputs[0]
            && let Some(next) = readers[value].filter(|&next| use_counts[value] == 1 && next > last)
            && accepts(&program.operations[next], place)
            && chain.extend(program, &program.operations[next]).is_some()
        {
            (last, place) = (next, place + 1);
        }
        if last == index {
            continue;
        }
        let [weights, bias] = chain.folded(context).map_err(|error| conv.blame(error))?;
        let outputs = vec![program.operations[last].outputs[0]];
        let mut folded = Operation { outputs, ..conv.clone() };
        for (input, tensor) in [(1, weights), (2, bias)] {
            let Some(tensor) = tensor else { continue };
            if let Some(old) = folded.input(input) {
                program.release(old, &mut use_counts);
            }
            let value = program.add_value(&folded.name, Content::Constant(tensor));
            folded.set_input(input, Some(value));
            use_counts.push(1);
        }
        (program.operations[last], is_moved[last]) = (folded, true);
    }
    Ok(())
}

/// The operand of an operation on two that is not a constant.
fn varying_input(program: &Program, operation: &Operation) -> Option<ValueId> {
    operation.inputs.iter().flatten().copied().find(|&value| program.constant(value).is_none())
}

/// As much of a value's shape as weights tell.
#[derive(Clone, Copy)]
struct Image {
    rank: usize,
    channels: usize,
}

impl Image {
    /// A line for each channel.
    fn of_arithmetic(self, program: &Program, operation: &Operation) -> Option<Vec<Line>> {
        let arithmetic =
            operation.operator_as::<Arithmetic>().filter(|_| operation.inputs.len() == 2)?;
        let (place, constant) =
            (0..2).find_map(|i| Some((i, program.constant(operation.input(i)?)?)))?;
        let missing = self.rank.checked_sub(constant.shape().len())?;
        let fits = |(axis, &size): (usize, &usize)| size == 1 || axis == 1 && size == self.channels;
        (missing..).zip(constant.shape()).all(fits).then_some(())?;
        let line = |number: f32| match (arithmetic, place) {
            (Arithmetic::Add, _) => Some([1.0, number]),
            (Arithmetic::Mul, _) => Some([number, 0.0]),
            (Arithmetic::Sub, 0) => Some([-1.0, number]),
            (Arithmetic::Sub, _) => Some([1.0, -number]),
            (Arithmetic::Div, 1) => Some([1.0 / number, 0.0]),
            _ => None,
        };
        constant.to_vec().ok()?.into_iter().cycle().take(self.channels).map(line).collect()
    }

    fn of_norm(self, program: &Program, operation: &Operation) -> Option<Vec<Line>> {
        let norm = operation.operator_as::<BatchNorm>().filter(|norm| norm.is_plain())?;
        let [scale, shift, mean, variance] =
            [1, 2, 3, 4].map(|index| self.per_channel(program, operation.input(index)?));
        let statistics = [scale?, shift?, mean?, variance?];
        let line = |channel: usize| norm.line(statistics.each_ref().map(|values| values[channel]));
        Some((0..self.channels).map(line).collect())
    }

    fn per_channel(self, program: &Program, value: ValueId) -> Option<Vec<f32>> {
        program.constant(value).filter(|tensor| tensor.shape() == [self.channels])?.to_vec().ok()
    }
}

/// A convolution with constant weights, and what has been done to its sums so far.
struct Chain<'a> {
    weights: &'a Tensor,
    /// The number of groups, if it is transposed.
    transposed: Option<usize>,
    output: Image,
    lines: Vec<Line>,
}

impl<'a> Chain<'a> {
    fn new(program: &'a Program, conv: &Operation) -> Option<Self> {
        let weights = program.constant(conv.input(1).filter(|_| is_convolution(conv))?)?;
        let (shape, transposed) = (weights.shape(), conv.operator_as::<ConvTranspose>());
        (weights.dtype() == DType::F32 && weights.element_count() > 0 && shape.len() > 2)
            .then_some(())?;
        let transposed = transposed.map(|operator| operator.groups);
        let channels = match transposed {
            Some(groups) => shape[0].is_multiple_of(groups).then(|| shape[1] * groups)?,
            None => shape[0],
        };
        // The weights may be one number that is broadcast to any shape.
        let factors = if transposed.is_some() { shape[0] * shape[1] } else { channels };
        ensure_room(channels * CHANNEL_BYTES + 3 * factors * size_of::<f32>(), "to fold it")
            .ok()?;
        let output = Image { rank: shape.len(), channels };
        let lines = match conv.input(2) {
            Some(bias) => output.per_channel(program, bias)?.iter().map(|&b| [1.0, b]).collect(),
            None => vec![UNIT; channels],
        };
        Some(Self { weights, transposed, output, lines })
    }

    /// Takes in the next operation, if it is a line. One that is not finite would not distribute.
    fn extend(&mut self, program: &Program, next: &Operation) -> Option<()> {
        let output = self.output;
        let lines =
            output.of_arithmetic(program, next).or_else(|| output.of_norm(program, next))?;
        let lines = Vec::from_iter(self.lines.iter().zip(lines).map(|(&a, b)| compose(a, b)));
        lines.as_flattened().iter().all(|number| number.is_finite()).then(|| self.lines = lines)
    }

    /// The new weights, if they change, and the new bias.
    fn folded(&self, context: &Context) -> Result<[Option<Tensor>; 2]> {
        let [mut factors, bias] =
            [0, 1].map(|i| Vec::from_iter(self.lines.iter().map(|line| line[i])));
        let bias = Some(Tensor::from_vec(&[bias.len()], bias)?);
        if factors.iter().all(|&factor| factor == 1.0) {
            return Ok([None, bias]);
        }
        let (whole, mut shape) = (self.weights.shape(), vec![1; self.output.rank]);
        shape[0] = whole[0];
        if let Some(groups) = self.transposed {
            shape[1] = whole[1];
            let rows = factors.chunks(whole[1]).flat_map(|group| group.repeat(whole[0] / groups));
            factors = rows.collect();
        }
        let operands = vec![Some(self.weights.clone()), Some(Tensor::from_vec(&shape, factors)?)];
        Ok([ops::evaluate(context, &Arithmetic::Mul, operands)?.pop(), bias])
    }
}
