//! The layouts of CUTLASS's int8 kernels, in which channels come in blocks.

use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::tensor::{Layout, Tensor};

/// Which kind of tensor has its channels in blocks of some width `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interleaved {
    /// `[N, C / x, H, W, x]`, from NHWC.
    Activations,
    /// `[C / x, R, S, K, x]`, from KRSC.
    Filters,
}

/// Copies an NHWC or KRSC tensor of any dtype into blocks of `width` channels.
pub fn interleave(
    context: &Context,
    tensor: &Tensor,
    kind: Interleaved,
    width: usize,
) -> Result<Tensor> {
    let &[outer, height, columns, channels] = tensor.shape() else {
        bail!(InvalidArgument, "the tensor has shape {:?}; expected 4 axes", tensor.shape());
    };
    ensure!(
        width > 0 && channels.is_multiple_of(width),
        InvalidArgument,
        "{channels} channels do not divide into blocks of {width}"
    );
    let order = if kind == Interleaved::Activations { [0, 3, 1, 2, 4] } else { [3, 1, 2, 0, 4] };
    let blocks = split(tensor, &[outer, height, columns, channels / width, width])?.select(&order);
    tensor.view(blocks, 0).copy(context)
}

/// Undoes [`interleave`].
pub fn deinterleave(context: &Context, tensor: &Tensor, kind: Interleaved) -> Result<Tensor> {
    ensure!(
        tensor.shape().len() == 5,
        InvalidArgument,
        "the tensor has shape {:?}; expected 5 axes",
        tensor.shape()
    );
    let order = if kind == Interleaved::Activations { [0, 2, 3, 1, 4] } else { [3, 1, 2, 0, 4] };
    let plain = tensor.view(tensor.layout().select(&order), 0).copy(context)?;
    let shape = plain.shape();
    Ok(plain.view(Layout::row_major(&[shape[0], shape[1], shape[2], shape[3] * shape[4]]), 0))
}

/// Permutes interleaved filters as CUTLASS's `reorder_convK` does for fprop: within each 32, filter
/// `8a + 2b + e` goes to `8b + 2a + e`. Doing so twice gives the input back.
pub fn reorder_filters(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    let &[blocks, height, width, filters, channels @ 32] = tensor.shape() else {
        bail!(
            InvalidArgument,
            "the tensor has shape {:?}; expected [C / 32, R, S, K, 32]",
            tensor.shape()
        );
    };
    ensure!(
        filters.is_multiple_of(32),
        InvalidArgument,
        "there are {filters} filters; expected a multiple of 32"
    );
    let digits = split(tensor, &[blocks, height, width, filters / 32, 4, 4, 2, channels])?;
    let reordered = tensor.view(digits.select(&[0, 1, 2, 3, 5, 4, 6, 7]), 0).copy(context)?;
    Ok(reordered.view(Layout::row_major(tensor.shape()), 0))
}

/// A tensor's layout with some axes cut into several.
fn split(tensor: &Tensor, shape: &[usize]) -> Result<Layout> {
    // An empty tensor can be cut into parts of any size, so this may still overflow.
    Layout::checked(shape, None)?;
    Ok(tensor.layout().reshape(shape).expect("splitting an axis is a view"))
}
