//! Schedulers

use super::context::{self, tenon_context};
use super::ffi;
use super::graph::tenon_graph;
use super::schedule::Listings;
use super::scheduler_options::{self, tenon_forward_options, tenon_scheduler_options};
use super::session::{Value, tenon_memory_plan, tenon_value_info};
use super::sized;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::Result;
use crate::{Scheduler, TensorMap};

/// Schedules, plans, runs and differentiates one graph, and lays open what a session hides. A call
/// that fails leaves it usable, with its weights as they were.
pub struct tenon_scheduler {
    pub(super) scheduler: Scheduler,
    pub(super) listings: Listings,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

impl tenon_scheduler {
    /// For a call that may change the plan.
    fn replanning(&mut self) -> &mut Scheduler {
        self.listings.forget_plan();
        &mut self.scheduler
    }
}

/// Checks a graph and takes copies of its weights. It schedules nothing yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_create(
    context: *const tenon_context,
    graph: *const tenon_graph,
    options: *const tenon_scheduler_options,
    out_scheduler: *mut *mut tenon_scheduler,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, graph, options) = unsafe {
            (
                ffi::out_handle(out_scheduler, "out_scheduler")?,
                context::read(context)?,
                ffi::borrow(graph, "graph")?,
                scheduler_options::read(options)?,
            )
        };
        let scheduler = Scheduler::new(&context, &graph.0, &options)?;
        let inputs = scheduler.inputs().iter().map(Value::new).collect::<Result<_>>()?;
        let outputs = scheduler.outputs().iter().map(Value::new).collect::<Result<_>>()?;
        out.give(tenon_scheduler { scheduler, listings: Listings::new(), inputs, outputs });
        Ok(())
    })
}

/// Frees a scheduler. The tensors that it gave stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_destroy(scheduler: *mut tenon_scheduler) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(scheduler) }
}

/// Gives a new handle to the context that it runs in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_context(
    scheduler: *const tenon_scheduler,
    out_context: *mut *mut tenon_context,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, handle) = unsafe {
            (ffi::out_handle(out_context, "out_context")?, ffi::borrow(scheduler, "scheduler")?)
        };
        out.give(tenon_context(handle.scheduler.context().clone()));
        Ok(())
    })
}

/// Counts the inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_input_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.inputs.len());
        Ok(())
    })
}

/// Describes the input at a position. The pointers are valid until the scheduler is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_input_at(
    scheduler: *const tenon_scheduler,
    index: usize,
    out_info: *mut tenon_value_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        out.set(ffi::at(&handle.inputs, index, "inputs")?.info());
        Ok(())
    })
}

/// Counts the outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_output_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.outputs.len());
        Ok(())
    })
}

/// Describes the output at a position. The pointers are valid until the scheduler is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_output_at(
    scheduler: *const tenon_scheduler,
    index: usize,
    out_info: *mut tenon_value_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        out.set(ffi::at(&handle.outputs, index, "outputs")?.info());
        Ok(())
    })
}

/// Appends a step to the static schedule. A step runs the whole graph once, with its loops. It
/// needs no shapes, but takes account of them if they are fixed or a plan has been made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_generate(scheduler: *mut tenon_scheduler) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let handle = unsafe { ffi::borrow_mut(scheduler, "scheduler") }?;
        handle.replanning().generate()
    })
}

/// Drops all steps, shapes, plans and timings, and starts the random numbers again. The weights
/// and the arena stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_reset(scheduler: *mut tenon_scheduler) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let handle = unsafe { ffi::borrow_mut(scheduler, "scheduler") }?;
        handle.replanning().reset();
        Ok(())
    })
}

/// Makes the plan that a forward would, without running it. `inputs` needs to give only the shapes
/// that the graph leaves open, and may be NULL. Its elements are not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_plan(
    scheduler: *mut tenon_scheduler,
    inputs: *const tenon_tensor_map,
    options: *const tenon_forward_options,
    out_plan: *mut tenon_memory_plan,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, inputs, options, out) = unsafe {
            (
                ffi::borrow_mut(scheduler, "scheduler")?,
                or_empty(inputs, "inputs")?,
                scheduler_options::read_forward(options)?,
                sized::out(out_plan, "out_plan")?,
            )
        };
        out.set(handle.replanning().plan(&inputs, options)?.into());
        Ok(())
    })
}

/// Gives the memory of the plan that was last made or run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_memory_plan(
    scheduler: *const tenon_scheduler,
    out_plan: *mut tenon_memory_plan,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_plan, "out_plan")?) };
        out.set(handle.scheduler.memory_plan()?.into());
        Ok(())
    })
}

/// Has runs use a contiguous tensor's memory as their arena, or with NULL, the scheduler's own
/// again. It must start at a multiple of 64 bytes, and a run fails unless it holds the plan's peak.
/// Nothing else may use it during a run, or between a forward and its backward.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_set_arena(
    scheduler: *mut tenon_scheduler,
    arena: *const tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, arena) = unsafe {
            (ffi::borrow_mut(scheduler, "scheduler")?, ffi::borrow_optional(arena, "arena")?)
        };
        // SAFETY: the caller keeps to what is asked above.
        unsafe { handle.scheduler.set_arena(arena.map(|arena| arena.0.clone())) }
    })
}

/// Computes the outputs, as new contiguous tensors in the graph's order. In training it also
/// updates running statistics, and neither inputs nor outputs may change before backward.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_forward(
    scheduler: *mut tenon_scheduler,
    inputs: *const tenon_tensor_map,
    options: *const tenon_forward_options,
    out_outputs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, handle, inputs, options) = unsafe {
            (
                ffi::out_handle(out_outputs, "out_outputs")?,
                ffi::borrow_mut(scheduler, "scheduler")?,
                ffi::borrow_anywhere(inputs, "inputs")?,
                scheduler_options::read_forward(options)?,
            )
        };
        out.give(tenon_tensor_map::new(handle.replanning().forward(&inputs.tensors, options)?)?);
        Ok(())
    })
}

/// Gives the variables' gradients for the last forward, which it uses up. Each has the strides of
/// its weight. `loss_gradients` may leave out a loss of one element, whose gradient is then 1, and
/// may be NULL. Destroy the gradients before the next backward, and it reuses their memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_backward(
    scheduler: *mut tenon_scheduler,
    loss_gradients: *const tenon_tensor_map,
    out_gradients: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, handle, seeds) = unsafe {
            (
                ffi::out_handle(out_gradients, "out_gradients")?,
                ffi::borrow_mut(scheduler, "scheduler")?,
                or_empty(loss_gradients, "loss_gradients")?,
            )
        };
        out.give(tenon_tensor_map::new(handle.scheduler.backward(&seeds)?)?);
        Ok(())
    })
}

/// The same, but it writes gradients into those of your tensors that have their names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_backward_into(
    scheduler: *mut tenon_scheduler,
    loss_gradients: *const tenon_tensor_map,
    gradients: *const tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, seeds, targets) = unsafe {
            (
                ffi::borrow_mut(scheduler, "scheduler")?,
                or_empty(loss_gradients, "loss_gradients")?,
                ffi::borrow_anywhere(gradients, "gradients")?,
            )
        };
        // SAFETY: by the header's rules, nothing else uses memory that a call is writing.
        unsafe { handle.scheduler.backward_into(&seeds, &targets.tensors) }
    })
}

/// In training, gives a read-only snapshot of the weights, running statistics included. It costs no
/// copy unless it is still held when they next change. A convolution's filter has its channels last
/// in memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_weights(
    scheduler: *const tenon_scheduler,
    out_weights: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, handle) = unsafe {
            (ffi::out_handle(out_weights, "out_weights")?, ffi::borrow(scheduler, "scheduler")?)
        };
        out.give(tenon_tensor_map::new(handle.scheduler.weights()?)?);
        Ok(())
    })
}

/// In training, replaces some weights by copies of the tensors of their names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_load_weights(
    scheduler: *mut tenon_scheduler,
    weights: *const tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, weights) = unsafe {
            (ffi::borrow_mut(scheduler, "scheduler")?, ffi::borrow_anywhere(weights, "weights")?)
        };
        handle.scheduler.load_weights(&weights.tensors)
    })
}

unsafe fn or_empty(map: *const tenon_tensor_map, name: &str) -> Result<TensorMap> {
    // SAFETY: the caller vouches for the pointer.
    let map = unsafe { ffi::borrow_optional_anywhere(map, name) }?;
    Ok(map.map(|map| map.tensors.clone()).unwrap_or_default())
}
