//! Sessions

use std::ffi::{CString, c_char};
use std::ptr;

use super::context::{self, tenon_context};
use super::dtype::{TENON_DTYPE_UNKNOWN, tenon_dtype};
use super::ffi;
use super::graph::{TENON_ANY_SIZE, tenon_graph};
use super::session_options::{self, tenon_session_options};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::error::Result;
use crate::schedule::MemoryPlan;
use crate::{Session, ValueInfo};

/// A graph made ready to run: optimised, with its weights packed. Many threads may run it at once.
pub struct tenon_session {
    pub(super) session: Session,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

/// Makes a session. It keeps nothing of the graph or of its tensors, so destroy those to get their
/// memory back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_create(
    context: *const tenon_context,
    graph: *const tenon_graph,
    options: *const tenon_session_options,
    out_session: *mut *mut tenon_session,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, graph, options) = unsafe {
            let out = ffi::out_handle(out_session, "out_session")?;
            let options = session_options::read(options)?;
            (out, context::read(context)?, ffi::borrow(graph, "graph")?, options)
        };
        let session = Session::new(&context, &graph.0, &options)?;
        let inputs = session.inputs().iter().map(Value::new).collect::<Result<_>>()?;
        let outputs = session.outputs().iter().map(Value::new).collect::<Result<_>>()?;
        out.give(tenon_session { session, inputs, outputs });
        Ok(())
    })
}

/// Frees a session. The outputs of its runs stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_destroy(session: *mut tenon_session) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(session) }
}

/// What is known of an input or output before a run.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_value_info {
    pub struct_size: usize,
    pub name: *const c_char,
    /// The size of each axis, or TENON_ANY_SIZE.
    pub shape: *const i64,
    pub rank: usize,
    /// That of an output may be TENON_DTYPE_UNKNOWN.
    pub dtype: tenon_dtype,
    /// 0 if not even the rank is known; `rank` is then 0 too.
    pub has_shape: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_value_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_info_init(info: *mut tenon_value_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts the inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_input_count(
    session: *const tenon_session,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) =
            unsafe { (ffi::borrow(session, "session")?, ffi::out(out_count, "out_count")?) };
        out.set(session.inputs.len());
        Ok(())
    })
}

/// Describes the input at a position. The pointers are valid until the session is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_input_at(
    session: *const tenon_session,
    index: usize,
    out_info: *mut tenon_value_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) =
            unsafe { (ffi::borrow(session, "session")?, sized::out(out_info, "out_info")?) };
        out.set(ffi::at(&session.inputs, index, "inputs")?.info());
        Ok(())
    })
}

/// Counts the outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_output_count(
    session: *const tenon_session,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) =
            unsafe { (ffi::borrow(session, "session")?, ffi::out(out_count, "out_count")?) };
        out.set(session.outputs.len());
        Ok(())
    })
}

/// Describes the output at a position. The pointers are valid until the session is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_output_at(
    session: *const tenon_session,
    index: usize,
    out_info: *mut tenon_value_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) =
            unsafe { (ffi::borrow(session, "session")?, sized::out(out_info, "out_info")?) };
        out.set(ffi::at(&session.outputs, index, "outputs")?.info());
        Ok(())
    })
}

/// The memory that one run needs.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_memory_plan {
    pub struct_size: usize,
    /// The size of the arena that holds the values between the inputs and the outputs.
    pub peak_bytes: usize,
    /// The greatest sum of those values that are live at once.
    pub lower_bound_bytes: usize,
    /// The kernels' scratch memory, which is counted in neither.
    pub workspace_bytes: usize,
    /// The packed weights and other constants, which all runs share.
    pub weight_bytes: usize,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_memory_plan {}

impl From<MemoryPlan> for tenon_memory_plan {
    fn from(plan: MemoryPlan) -> Self {
        Self {
            peak_bytes: plan.peak_bytes,
            lower_bound_bytes: plan.lower_bound_bytes,
            workspace_bytes: plan.workspace_bytes,
            weight_bytes: plan.weight_bytes,
            ..Default::default()
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_memory_plan_init(plan: *mut tenon_memory_plan, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(plan, struct_size) }
}

/// Gives the memory plan of the latest run. Before any run it fails, unless every input has a fixed
/// shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_memory_plan(
    session: *const tenon_session,
    out_plan: *mut tenon_memory_plan,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) =
            unsafe { (ffi::borrow(session, "session")?, sized::out(out_plan, "out_plan")?) };
        out.set(session.session.memory_plan()?.into());
        Ok(())
    })
}

/// A [`ValueInfo`] in the form that a [`tenon_value_info`] points into.
pub(super) struct Value {
    name: CString,
    dtype: tenon_dtype,
    shape: Option<Vec<i64>>,
}

impl Value {
    pub fn new(info: &ValueInfo) -> Result<Self> {
        let size = |size: &Option<usize>| size.map_or(TENON_ANY_SIZE, |size| size as i64);
        Ok(Self {
            name: ffi::exact_string(&info.name)?,
            dtype: info.dtype.map_or(TENON_DTYPE_UNKNOWN, |dtype| dtype as tenon_dtype),
            shape: info.shape.as_ref().map(|shape| shape.iter().map(size).collect()),
        })
    }

    pub fn info(&self) -> tenon_value_info {
        tenon_value_info {
            name: self.name.as_ptr(),
            shape: self.shape.as_ref().map_or(ptr::null(), Vec::as_ptr),
            rank: self.shape.as_ref().map_or(0, Vec::len),
            dtype: self.dtype,
            has_shape: self.shape.is_some().into(),
            ..Default::default()
        }
    }
}
