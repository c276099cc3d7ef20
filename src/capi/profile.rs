//! Profiles

use std::ffi::{CString, c_char};

use super::ffi;
use super::session::tenon_session;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor_map::tenon_tensor_map;
use crate::session::{StepProfile, Turn};

/// The steps of one run, in order, with the time that each took.
pub struct tenon_profile(Vec<Step>);

/// Runs the network once, as tenon_session_run does, and gives its times instead of its outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_profile(
    session: *const tenon_session,
    inputs: *const tenon_tensor_map,
    out_profile: *mut *mut tenon_profile,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, session, inputs) = unsafe {
            let out = ffi::out_handle(out_profile, "out_profile")?;
            (out, ffi::borrow(session, "session")?, ffi::borrow_anywhere(inputs, "inputs")?)
        };
        let steps = session.session.profile(&inputs.tensors)?;
        out.give(tenon_profile(steps.iter().map(Step::new).collect()));
        Ok(())
    })
}

/// Frees a profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_profile_destroy(profile: *mut tenon_profile) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(profile) }
}

/// One step: a node, with any that were fused into it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_step_info {
    pub struct_size: usize,
    /// The name of its first node, or for a change of layout, of the value.
    pub name: *const c_char,
    /// The types of the nodes that it does the work of, as in "Conv+Add+Relu", or "Copy".
    pub op_type: *const c_char,
    /// Which code ran it. These names are for people, and may change between versions.
    pub kernel: *const c_char,
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    pub flops: u64,
    pub seconds: f64,
    /// When it began, from the start of the run.
    pub start_seconds: f64,
    /// The part of the batch that it worked on, and the group of threads that did. All count from 0.
    pub micro_batch: usize,
    pub replica: usize,
    pub stage: usize,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_step_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_step_info_init(info: *mut tenon_step_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts the steps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_profile_step_count(
    profile: *const tenon_profile,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (profile, out) =
            unsafe { (ffi::borrow(profile, "profile")?, ffi::out(out_count, "out_count")?) };
        out.set(profile.0.len());
        Ok(())
    })
}

/// Describes the step at a position. The strings are valid until the profile is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_profile_step_at(
    profile: *const tenon_profile,
    index: usize,
    out_info: *mut tenon_step_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (profile, out) =
            unsafe { (ffi::borrow(profile, "profile")?, sized::out(out_info, "out_info")?) };
        out.set(ffi::at(&profile.0, index, "steps")?.info());
        Ok(())
    })
}

/// A [`StepProfile`] in the form that a [`tenon_step_info`] points into.
struct Step {
    name: CString,
    op_type: CString,
    kernel: CString,
    flops: u64,
    seconds: f64,
    start_seconds: f64,
    turn: Turn,
}

impl Step {
    fn new(step: &StepProfile) -> Self {
        Self {
            name: ffi::readable_string(&step.name),
            op_type: ffi::readable_string(&step.op_type),
            kernel: ffi::readable_string(&step.kernel),
            flops: step.flops,
            seconds: step.seconds,
            start_seconds: step.start_seconds,
            turn: step.turn,
        }
    }

    fn info(&self) -> tenon_step_info {
        tenon_step_info {
            name: self.name.as_ptr(),
            op_type: self.op_type.as_ptr(),
            kernel: self.kernel.as_ptr(),
            flops: self.flops,
            seconds: self.seconds,
            start_seconds: self.start_seconds,
            micro_batch: self.turn.micro_batch,
            replica: self.turn.replica,
            stage: self.turn.stage,
            ..Default::default()
        }
    }
}
