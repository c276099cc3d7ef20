//! Convolution plans

use std::ffi::c_char;

use super::context::{self, tenon_context};
use super::conv_options::{self, tenon_conv_algorithm, tenon_conv_options, tenon_conv_split_k};
use super::conv_problem::{self, tenon_conv_problem};
use super::dtype::tenon_dtype;
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::conv::{Operand, PackedWeights, Plan};

/// A convolution that has been checked and given a kernel. It holds no weights, and many threads
/// may run it at once.
pub struct tenon_conv_plan {
    pub(super) plan: Plan,
    /// Those of A, B and C, for a `tenon_conv_plan_info` to point at.
    shapes: [[i64; 4]; 3],
}

/// Says whether a plan can be made. If not, tenon_last_error gives the reason:
/// TENON_INVALID_ARGUMENT is for an impossible problem or option, TENON_UNSUPPORTED for one that is
/// beyond the algorithm's limits, and TENON_OUT_OF_MEMORY for a workspace whose size overflows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_can_implement(
    context: *const tenon_context,
    problem: *const tenon_conv_problem,
    options: *const tenon_conv_options,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (context, problem, options) = unsafe {
            let context = context::read(context)?;
            (context, conv_problem::read(problem)?, conv_options::read(options)?)
        };
        Plan::can_implement(&context, &problem, &options)
    })
}

/// Makes a plan that runs on the context's device, or fails as tenon_conv_can_implement does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_create(
    context: *const tenon_context,
    problem: *const tenon_conv_problem,
    options: *const tenon_conv_options,
    out_plan: *mut *mut tenon_conv_plan,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, problem, options) = unsafe {
            let out = ffi::out_handle(out_plan, "out_plan")?;
            let context = context::read(context)?;
            (out, context, conv_problem::read(problem)?, conv_options::read(options)?)
        };
        let plan = Plan::new(&context, &problem, &options)?;
        let shape = |operand| conv_problem::signed(plan.shape(operand));
        let shapes = [Operand::A, Operand::B, Operand::C].map(shape);
        out.give(tenon_conv_plan { plan, shapes });
        Ok(())
    })
}

/// Frees a plan. The weights that it packed stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_destroy(plan: *mut tenon_conv_plan) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(plan) }
}

/// What a plan chose, and what its runs need.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_conv_plan_info {
    pub struct_size: usize,
    /// Which code runs it. These names are for people, and may change between versions.
    pub kernel: *const c_char,
    /// Two for each multiply-add of the direct method, whatever the algorithm.
    pub flops: u64,
    /// The scratch memory that is enough for any run, at any alignment.
    pub workspace_bytes: usize,
    /// The same for a run with packed weights.
    pub packed_workspace_bytes: usize,
    /// 4 sizes each, in the plan's layout. D is like C.
    pub a_shape: *const i64,
    pub b_shape: *const i64,
    pub c_shape: *const i64,
    pub split_k_slices: usize,
    /// Neither of these is AUTO, and with one slice the first is NONE.
    pub split_k: tenon_conv_split_k,
    pub algorithm: tenon_conv_algorithm,
    pub a_dtype: tenon_dtype,
    pub b_dtype: tenon_dtype,
    pub c_dtype: tenon_dtype,
    pub reserved: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_conv_plan_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_info_init(
    info: *mut tenon_conv_plan_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Describes a plan. The pointers are valid until it is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_describe(
    plan: *const tenon_conv_plan,
    out_info: *mut tenon_conv_plan_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (tenon_conv_plan { plan, shapes }, out) =
            unsafe { (ffi::borrow(plan, "plan")?, sized::out(out_info, "out_info")?) };
        out.set(tenon_conv_plan_info {
            kernel: ffi::permanent_string(plan.kernel_name()),
            flops: plan.flops(),
            workspace_bytes: plan.workspace_bytes(),
            packed_workspace_bytes: plan.packed_workspace_bytes(),
            a_shape: shapes[0].as_ptr(),
            b_shape: shapes[1].as_ptr(),
            c_shape: shapes[2].as_ptr(),
            split_k_slices: plan.split_k_slices(),
            split_k: conv_options::split_k_code(plan.split_k()),
            algorithm: conv_options::algorithm_code(plan.algorithm()),
            a_dtype: plan.dtype(Operand::A) as tenon_dtype,
            b_dtype: plan.dtype(Operand::B) as tenon_dtype,
            c_dtype: plan.dtype(Operand::C) as tenon_dtype,
            ..Default::default()
        });
        Ok(())
    })
}

/// A copy of a filter in the form that a kernel reads. It serves every plan that packs alike,
/// whatever the size of its images, and any other plan refuses it.
pub struct tenon_conv_weights(pub(super) PackedWeights);

/// Packs the B of an fprop or dgrad plan, which saves each run from doing so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_plan_pack_weights(
    plan: *const tenon_conv_plan,
    weights: *const tenon_tensor,
    out_weights: *mut *mut tenon_conv_weights,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, plan, weights) = unsafe {
            let out = ffi::out_handle(out_weights, "out_weights")?;
            (out, ffi::borrow(plan, "plan")?, ffi::borrow_anywhere(weights, "weights")?)
        };
        out.give(tenon_conv_weights(plan.plan.pack_weights(&weights.0)?));
        Ok(())
    })
}

/// Frees packed weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_weights_destroy(weights: *mut tenon_conv_weights) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(weights) }
}

/// Gives the memory that packed weights take.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_weights_bytes(
    weights: *const tenon_conv_weights,
    out_bytes: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (weights, out) =
            unsafe { (ffi::borrow(weights, "weights")?, ffi::out(out_bytes, "out_bytes")?) };
        out.set(weights.0.bytes());
        Ok(())
    })
}
