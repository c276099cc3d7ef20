//! Convolution as its definition reads, to check the kernels against.

use super::{Mode, Operand, Operator, Problem};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::tensor::{DType, Element, Tensor, with_element};

/// Computes an operator's sums in `F64`, with plain loops on the calling thread. The operands are
/// NHWC or KRSC, with any strides and dtypes.
pub fn reference(
    context: &Context,
    problem: &Problem,
    operator: Operator,
    a: &Tensor,
    b: &Tensor,
) -> Result<Tensor> {
    context.ensure_cpu()?;
    let widened = |operand: Operand, tensor: &Tensor| {
        let (name, shape, expected) =
            (operator.tensor_name(operand), tensor.shape(), problem.extent(operator, operand)?);
        ensure!(
            shape == expected,
            InvalidArgument,
            "{name} has shape {shape:?}; expected {expected:?}"
        );
        tensor.ensure_on_host(name)?;
        widen(context, tensor)
    };
    let (a, b) = (widened(Operand::A, a)?, widened(Operand::B, b)?);
    let (a, b): (&[f64], &[f64]) =
        (a.as_slice().expect("it was just made"), b.as_slice().expect("it was just made"));
    Tensor::filled_by(context, &problem.extent(operator, Operand::C)?, |sums: &mut [f64]| {
        for_each_product(problem, |[x, w, y]| match operator {
            Operator::Fprop => sums[y] += a[x] * b[w],
            Operator::Dgrad => sums[x] += a[y] * b[w],
            Operator::Wgrad => sums[w] += a[y] * b[x],
        })
    })
}

fn widen(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    ensure!(
        tensor.dtype() != DType::Bool,
        Unsupported,
        "the dtype is bool; expected a numeric one"
    );
    Tensor::filled_by(context, tensor.shape(), |wide: &mut [f64]| {
        with_element!(tensor.dtype(), T => {
            for (wide, value) in wide.iter_mut().zip(tensor.to_vec::<T>()?) {
                *wide = value.to_scalar().to_f64();
            }
        });
        Ok(())
    })
}

/// Visits the indices into `x`, `w` and `y` of every term of `y = sum(x * w)`.
fn for_each_product(problem: &Problem, mut visit: impl FnMut([usize; 3])) -> Result<()> {
    let Problem {
        batch, input: [height, width], channels, filters, filter_size: size, groups, ..
    } = *problem;
    let (output, group_channels) = (problem.output_size()?, channels / groups);
    let position = |axis: usize, output: usize, tap: usize| {
        let tap = if problem.mode == Mode::Convolution { size[axis] - 1 - tap } else { tap };
        let padded = output * problem.stride[axis] + tap * problem.dilation[axis];
        padded
            .checked_sub(problem.padding[axis][0])
            .filter(|&position| position < problem.input[axis])
    };
    for pixel in 0..batch * output[0] * output[1] {
        let (n, p, q) =
            (pixel / output[1] / output[0], pixel / output[1] % output[0], pixel % output[1]);
        for tap in 0..size[0] * size[1] {
            let (Some(h), Some(w)) = (position(0, p, tap / size[1]), position(1, q, tap % size[1]))
            else {
                continue;
            };
            for k in 0..filters {
                let x = ((n * height + h) * width + w) * channels
                    + k / (filters / groups) * group_channels;
                let w = (k * size[0] * size[1] + tap) * group_channels;
                (0..group_channels).for_each(|c| visit([x + c, w + c, pixel * filters + k]));
            }
        }
    }
    Ok(())
}
