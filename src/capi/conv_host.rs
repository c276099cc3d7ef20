//! Convolution helpers
//!
//! Each gives a new contiguous tensor.

use super::context::{self, tenon_context};
use super::conv_problem::{self, tenon_conv_operator, tenon_conv_problem};
use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::conv::{self, Interleaved};
use crate::error::{Result, bail};

/// Computes an operator's sums in plain loops, to check other code against. A and B are channels
/// last, in any numeric dtypes, and the result is F64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_reference(
    context: *const tenon_context,
    problem: *const tenon_conv_problem,
    op: tenon_conv_operator,
    a: *const tenon_tensor,
    b: *const tenon_tensor,
    out_sums: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, problem, a, b) = unsafe {
            let out = ffi::out_handle(out_sums, "out_sums")?;
            let (context, problem) = (context::read(context)?, conv_problem::read(problem)?);
            (out, context, problem, ffi::borrow(a, "a")?, ffi::borrow(b, "b")?)
        };
        let operator = conv_problem::operator(op)?;
        out.give(tenon_tensor(conv::reference(&context, &problem, operator, &a.0, &b.0)?));
        Ok(())
    })
}

/// A layout of 5 axes that keeps x channels together, as GPUs want for int8.
pub type tenon_conv_interleaved = i32;
/// NC/xHWx: N, C/x, H, W, x.
pub const TENON_CONV_INTERLEAVED_ACTIVATIONS: tenon_conv_interleaved = 0;
/// C/xRSKx: C/x, R, S, K, x.
pub const TENON_CONV_INTERLEAVED_FILTERS: tenon_conv_interleaved = 1;

/// Copies an NHWC or KRSC tensor into an interleaved layout. `width` is x, and must divide C.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_interleave(
    context: *const tenon_context,
    source: *const tenon_tensor,
    kind: tenon_conv_interleaved,
    width: usize,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, source) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::borrow_anywhere(source, "source")?)
        };
        out.give(tenon_tensor(conv::interleave(&context, &source.0, interleaved(kind)?, width)?));
        Ok(())
    })
}

/// Copies an interleaved tensor back into NHWC or KRSC.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_deinterleave(
    context: *const tenon_context,
    source: *const tenon_tensor,
    kind: tenon_conv_interleaved,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, source) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::borrow_anywhere(source, "source")?)
        };
        out.give(tenon_tensor(conv::deinterleave(&context, &source.0, interleaved(kind)?)?));
        Ok(())
    })
}

/// Permutes the K axis of C/32RSK32 filters as CUTLASS's reorder_convK does: in each block of 32,
/// position 8a + 2b + e moves to 8b + 2a + e. Doing so twice restores them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_reorder_filters(
    context: *const tenon_context,
    source: *const tenon_tensor,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, source) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::borrow_anywhere(source, "source")?)
        };
        out.give(tenon_tensor(conv::reorder_filters(&context, &source.0)?));
        Ok(())
    })
}

fn interleaved(code: tenon_conv_interleaved) -> Result<Interleaved> {
    Ok(match code {
        TENON_CONV_INTERLEAVED_ACTIVATIONS => Interleaved::Activations,
        TENON_CONV_INTERLEAVED_FILTERS => Interleaved::Filters,
        _ => bail!(InvalidArgument, "kind is {code}; expected a TENON_CONV_INTERLEAVED_ constant"),
    })
}
