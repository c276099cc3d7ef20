//! Running a session

use std::ptr;

use super::ffi;
use super::session::tenon_session;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor_map::tenon_tensor_map;
use crate::error::{Result, ensure};
use crate::{CancelToken, RunOptions, Session, TensorMap};

/// Runs the network. `inputs` holds a tensor for each of its inputs and no others; one that is not
/// contiguous is copied first. The outputs are new contiguous tensors, in the graph's order.
///
/// A session on a GPU takes inputs there or on the host. If any is on the GPU, so are the outputs,
/// and the call may return before they are written. Bound outputs may be in either place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_run(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    out_outputs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { give(session, inputs, (out_outputs, "out_outputs"), Session::run) })
}

/// A switch that any thread can throw to stop the runs that were given it.
pub struct tenon_cancel_token(CancelToken);

/// Makes a token that is not cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cancel_token_create(
    out_token: *mut *mut tenon_cancel_token,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out_handle(out_token, "out_token") }?;
        out.give(tenon_cancel_token(CancelToken::default()));
        Ok(())
    })
}

/// Frees a token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cancel_token_destroy(token: *mut tenon_cancel_token) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(token) }
}

/// Has the runs that were given it, and any that are given it later, fail with TENON_CANCELLED
/// before their next step. It does not wait for them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cancel_token_cancel(
    token: *const tenon_cancel_token,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow(token, "token") }.map(|token| token.0.cancel()))
}

/// Lets later runs go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cancel_token_reset(
    token: *const tenon_cancel_token,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow(token, "token") }.map(|token| token.0.reset()))
}

/// How one run goes. Either field may be NULL.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_run_options {
    pub struct_size: usize,
    /// Your own tensors, for some or all of the outputs to be written to. Each must be writable,
    /// contiguous and of the output's dtype and shape, and share no memory with another or with an
    /// input. A run that fails in the middle may leave them half written.
    pub outputs: *const tenon_tensor_map,
    pub cancel_token: *const tenon_cancel_token,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_run_options {}

impl Default for tenon_run_options {
    fn default() -> Self {
        Self { struct_size: size_of::<Self>(), outputs: ptr::null(), cancel_token: ptr::null() }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_run_options_init(
    options: *mut tenon_run_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// As tenon_session_run, but gives only the outputs that `options` does not bind. If it binds all
/// of them, `out_outputs` may be NULL, which saves allocating the empty map.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_run_with(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    options: *const tenon_run_options,
    out_outputs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and so leaves the bound outputs to this call.
    guard(|| unsafe {
        let out = (!out_outputs.is_null()).then(|| ffi::out_handle(out_outputs, "out_outputs"));
        let (out, none) = (out.transpose()?, TensorMap::new());
        let session = &ffi::borrow(session, "session")?.session;
        let inputs = &ffi::borrow_anywhere(inputs, "inputs")?.tensors;
        let given = sized::read_optional(options, "options")?.unwrap_or_default();
        let bound = ffi::borrow_optional_anywhere(given.outputs, "options->outputs")?;
        let bound = bound.map_or(&none, |bound| &bound.tensors);
        let token = ffi::borrow_optional(given.cancel_token, "options->cancel_token")?;
        ensure!(
            out.is_some() || bound.len() >= session.outputs().len(),
            InvalidArgument,
            "out_outputs is NULL, but not every output is bound"
        );
        let options = RunOptions { cancel_token: token.map(|token| token.0.clone()) };
        let made = session.run_into(inputs, bound, &options)?;
        out.map_or(Ok(()), |out| tenon_tensor_map::new(made).map(|made| out.give(made)))
    })
}

/// Plans for such inputs, and gives new tensors of the outputs' types to bind, without running. It
/// fails if those types are known only after a run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_allocate_outputs(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    out_outputs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    let out = (out_outputs, "out_outputs");
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { give(session, inputs, out, Session::allocate_outputs) })
}

/// Runs the network, and gives a copy of each value that it computes, by name. That leaves out
/// constants, and values within fused steps. The session's `reuse_memory` must be off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_intermediates(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    out_values: *mut *mut tenon_tensor_map,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { give(session, inputs, (out_values, "out_values"), Session::intermediates) })
}

unsafe fn give(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    (out, out_name): (*mut *mut tenon_tensor_map, &str),
    method: fn(&Session, &TensorMap) -> Result<TensorMap>,
) -> Result<()> {
    // SAFETY: the caller vouches for the pointers.
    let (out, session, inputs) = unsafe {
        let out = ffi::out_handle(out, out_name)?;
        (out, ffi::borrow(session, "session")?, ffi::borrow_anywhere(inputs, "inputs")?)
    };
    out.give(tenon_tensor_map::new(method(&session.session, &inputs.tensors)?)?);
    Ok(())
}
