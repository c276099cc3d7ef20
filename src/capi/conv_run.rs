//! Running a convolution
//!
//! For each element, where k is its channel and z is the plan's `output_zero_point`:
//!
//! `D = activation(alpha * scales[k] * sum + bias[k] + beta * (C - z)) + z`
//!
//! Only then is it converted to D's dtype. Integers round to the nearest even one, and saturate.

use std::ffi::c_void;
use std::ptr;

use super::activation::{self, TENON_ACTIVATION_IDENTITY, tenon_activation};
use super::conv_plan::{tenon_conv_plan, tenon_conv_weights};
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::conv::{Arguments, Weights};
use crate::error::{Result, bail, ensure};

/// What one run reads. The tensors have the plan's shapes, dtypes and device, and any strides. By
/// default every pointer is NULL, and D is just the sums.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_conv_arguments {
    pub struct_size: usize,
    pub a: *const tenon_tensor,
    /// Set one of these two.
    pub b: *const tenon_tensor,
    pub packed_weights: *const tenon_conv_weights,
    /// Needed unless `beta` is 0, and otherwise not read. It may be D itself.
    pub c: *const tenon_tensor,
    /// Optional: one value for each of D's channels, in F32 or the plan's own float dtype.
    pub bias: *const tenon_tensor,
    /// Optional, for integers only: one F32 value for each of D's channels.
    pub scales: *const tenon_tensor,
    /// 1 and 0 by default.
    pub alpha: f32,
    pub beta: f32,
    /// An I32 result takes only a clamp or RELU.
    pub activation: tenon_activation,
    /// The activation's parameters, both NAN by default.
    pub activation_p: f32,
    pub activation_q: f32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_conv_arguments {}

impl Default for tenon_conv_arguments {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            a: ptr::null(),
            b: ptr::null(),
            packed_weights: ptr::null(),
            c: ptr::null(),
            bias: ptr::null(),
            scales: ptr::null(),
            alpha: 1.0,
            beta: 0.0,
            activation: TENON_ACTIVATION_IDENTITY,
            activation_p: f32::NAN,
            activation_q: f32::NAN,
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_arguments_init(
    arguments: *mut tenon_conv_arguments,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(arguments, struct_size) }
}

/// Runs a plan, and gives D as a new tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_run(
    plan: *const tenon_conv_plan,
    arguments: *const tenon_conv_arguments,
    out_d: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, plan, arguments) = unsafe {
            let out = ffi::out_handle(out_d, "out_d")?;
            (out, ffi::borrow(plan, "plan")?, read(arguments)?)
        };
        out.give(tenon_tensor(plan.plan.run(&arguments)?));
        Ok(())
    })
}

/// Runs a plan, and writes to the elements of `d`. No other call may use those, or the workspace,
/// until it returns. With a `workspace` of NULL and 0 bytes, Tenon finds its own.
///
/// On a GPU it only queues the work. The workspace is then that GPU's memory, and must be left to
/// the context's stream until the work is done.
///
/// It refuses a workspace that is smaller than tenon_conv_plan_describe asks for, a `d` that is
/// read-only, and a `d` or workspace that overlaps another argument, unless that is a `c` which is
/// exactly `d`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_run_into(
    plan: *const tenon_conv_plan,
    arguments: *const tenon_conv_arguments,
    workspace: *mut c_void,
    workspace_bytes: usize,
    d: *mut tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and leaves `d` and the workspace to this call.
    guard(|| unsafe {
        let (plan, arguments) = (ffi::borrow(plan, "plan")?, read(arguments)?);
        let (workspace, d) = (bytes(workspace, workspace_bytes)?, ffi::borrow_anywhere(d, "d")?);
        plan.plan.run_into_raw(&arguments, &d.0, workspace)
    })
}

unsafe fn read<'a>(arguments: *const tenon_conv_arguments) -> Result<Arguments<'a>> {
    // SAFETY: the caller vouches for the pointer.
    let given = unsafe { sized::read(arguments, "arguments") }?;
    sized::ensure_unreserved(given.reserved, "arguments")?;
    // SAFETY: the caller vouches for the pointers in the struct too.
    let tensor =
        |handle: *const tenon_tensor, name| Ok(&unsafe { ffi::borrow_anywhere(handle, name) }?.0);
    // SAFETY: as above.
    let optional = |handle, name| unsafe { super::tensor::optional_anywhere(handle, name) };
    let a = tensor(given.a, "arguments->a")?;
    let b = if given.packed_weights.is_null() {
        Weights::Tensor(tensor(given.b, "arguments->b")?)
    } else if given.b.is_null() {
        // SAFETY: as above.
        let packed = unsafe { ffi::borrow(given.packed_weights, "arguments->packed_weights") }?;
        Weights::Packed(&packed.0)
    } else {
        bail!(InvalidArgument, "arguments has both b and packed_weights; expected one of them");
    };
    let parameters = [given.activation_p, given.activation_q];
    Ok(Arguments {
        a,
        b,
        c: optional(given.c, "arguments->c")?,
        alpha: given.alpha,
        beta: given.beta,
        bias: optional(given.bias, "arguments->bias")?,
        scales: optional(given.scales, "arguments->scales")?,
        activation: activation::activation(given.activation, parameters)?,
    })
}

/// The caller's workspace, if there is one.
fn bytes(workspace: *mut c_void, size: usize) -> Result<Option<*mut [u8]>> {
    if workspace.is_null() && size == 0 {
        return Ok(None);
    }
    let start = ffi::non_null(workspace.cast::<u8>(), "workspace")?;
    let fits = isize::try_from(size).is_ok() && start.addr().checked_add(size).is_some();
    ensure!(
        fits,
        InvalidArgument,
        "workspace_bytes is {size}; expected a size that memory can have"
    );
    Ok(Some(ptr::slice_from_raw_parts_mut(start.as_ptr(), size)))
}
