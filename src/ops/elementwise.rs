//! What operators that work element by element share: a choice of layout, and a vector loop.

use super::Inputs;
use crate::device::cpu::simd::{Simd, Vector};
use crate::gemm::{Activate, Activation};
use crate::tensor::{Layout, Patch};

/// The layout for an output of `shape`: that of the first input to have all its elements, so that
/// channels-last data stays channels-last.
pub fn output_layout(inputs: &Inputs, shape: &[usize]) -> Layout {
    let is_whole = |layout: &Layout| {
        layout.shape.iter().zip(&layout.strides).all(|(&size, &stride)| size == 1 || stride != 0)
    };
    let mut layouts = inputs
        .present()
        .filter(|input| input.constant.is_none())
        .map(|input| input.layout.broadcast_to(shape));
    layouts
        .find(is_whole)
        .map_or_else(|| Layout::row_major(shape), |layout| Layout::dense(shape, &layout.order()))
}

/// The stride of `layout` along the innermost axis of `output`, which it broadcasts to.
pub fn inner_stride(layout: &Layout, output: &Layout) -> isize {
    let innermost = output.order().into_iter().rfind(|&axis| output.shape[axis] > 1);
    innermost.map_or(1, |axis| layout.broadcast_to(&output.shape).strides[axis])
}

/// Asks for a copy of an input that [`map_patch`] could not read beside an output of `shape`.
pub fn required_for_vectors(inputs: &Inputs, index: usize, shape: &[usize]) -> Option<Layout> {
    let (output, input) = (output_layout(inputs, shape), inputs[index].layout);
    let missing_axes = shape.len() - input.rank();
    let own_order = output.order().into_iter().filter_map(|axis| axis.checked_sub(missing_axes));
    let copy = || Layout::dense(&input.shape, &Vec::from_iter(own_order));
    (!matches!(inner_stride(input, &output), 0 | 1)).then(copy)
}

/// Asks for a copy of the first input unless its rows are contiguous beside an output of `shape`.
pub fn required_for_rows(inputs: &Inputs, shape: &[usize]) -> Option<Layout> {
    let layout = output_layout(inputs, shape);
    (inner_stride(inputs[0].layout, &layout) != 1).then_some(layout)
}

/// The addresses of an output, first, and its inputs.
pub type Addresses<const N: usize> = [*const f32; N];

/// Sets the first tensor of a patch to `activation(function(vectors))`, where `vectors` has one
/// from each of the other tensors, in their places.
///
/// # Safety
/// The patch must lie within the tensors, with column strides of 1, or of 0 for an input.
#[inline(always)]
pub unsafe fn map_patch<S: Simd, const N: usize>(
    simd: S,
    (addresses, patch): (Addresses<N>, Patch<N>),
    activation: Activation,
    function: impl Fn([S::Vector; N]) -> S::Vector,
) {
    let (clamp, activation) = activation.split();
    let [low, high] = clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
    let (low, high, output) = (simd.splat(low), simd.splat(high), addresses[0].cast_mut());
    for row in 0..patch.rows {
        let offsets = patch.at(row, 0);
        for column in (0..patch.columns).step_by(S::LANES) {
            let (mut vectors, left) = ([low; N], patch.columns - column);
            // SAFETY: no access goes beyond the row's `columns` elements, or its one if broadcast.
            unsafe {
                for i in 1..N {
                    let start = addresses[i].offset(offsets[i]);
                    vectors[i] = match patch.column_strides[i] {
                        0 => simd.splat(*start),
                        _ => simd.load_up_to(start.add(column), left),
                    };
                }
                let result = function(vectors).at_least(low).at_most(high);
                result.store_up_to(output.offset(offsets[0]).add(column), left);
            }
        }
    }
    // SAFETY: this is the part of the output that was just written.
    unsafe {
        let (written, size) = (output.offset(patch.offsets[0]), [patch.rows, patch.columns]);
        if let Some(activate) = Activate::in_place(activation, written, size, patch.row_strides[0])
        {
            simd.run(activate);
        }
    }
}
