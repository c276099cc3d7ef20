//! Sample queues
//!
//! A call that may wait takes `timeout_ms`: 0 not to wait, or TENON_WAIT_FOREVER. It gives
//! TENON_TIMED_OUT when that has passed, and TENON_INTERRUPTED if a signal's handler runs while it
//! sleeps, as `poll` does. Either way nothing was sent or received, and you may call again.

use std::time::Duration;

use super::context::{self, tenon_context};
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor_map::tenon_tensor_map;
use crate::error::{Result, bail};
use crate::queue::SampleQueue;

/// A timeout that never passes.
pub const TENON_WAIT_FOREVER: i64 = -1;

/// A first-in first-out queue of tensor maps, in memory that any number of sending and receiving
/// processes share. Only its user can attach it, and it goes when the last process lets go of it.
/// A process that is killed takes with it only the messages that it was sending or had received.
pub struct tenon_sample_queue(pub(super) SampleQueue);

/// Makes a queue in which at most `capacity` messages wait, in `buffer_bytes` of shared memory. A
/// forked child may use the handle, and other processes attach by id. It needs Linux.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_create(
    context: *const tenon_context,
    capacity: usize,
    buffer_bytes: usize,
    out_queue: *mut *mut tenon_sample_queue,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) =
            unsafe { (ffi::out_handle(out_queue, "out_queue")?, context::read(context)?) };
        out.give(tenon_sample_queue(SampleQueue::new(&context, capacity, buffer_bytes)?));
        Ok(())
    })
}

/// Opens the queue whose tenon_sample_queue_info has this id. Some process must still have it open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_attach(
    context: *const tenon_context,
    id: u64,
    out_queue: *mut *mut tenon_sample_queue,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) =
            unsafe { (ffi::out_handle(out_queue, "out_queue")?, context::read(context)?) };
        out.give(tenon_sample_queue(SampleQueue::attach(&context, id)?));
        Ok(())
    })
}

/// Frees a handle. Tensors that were received stay valid, and other handles go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_destroy(queue: *mut tenon_sample_queue) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(queue) }
}

/// Pins the queue's buffer in this process, so that GPUs copy received views without staging them.
/// `context` is of any GPU. The pin lasts until this handle and its views have been destroyed, and
/// a second call does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_pin(
    context: *const tenon_context,
    queue: *const tenon_sample_queue,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (context, queue) = unsafe { (context::read(context)?, ffi::borrow(queue, "queue")?) };
        queue.0.pin(&context)
    })
}

/// Copies a map's tensors, of any strides and devices, and its metadata into the queue, once there
/// is room. A message that is larger than the buffer is refused at once. Each tensor is padded to
/// 64 bytes, and so is the description of them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_send(
    queue: *const tenon_sample_queue,
    message: *const tenon_tensor_map,
    timeout_ms: i64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (queue, message) =
            unsafe { (ffi::borrow(queue, "queue")?, ffi::borrow_anywhere(message, "message")?) };
        queue.0.send(&message.tensors, timeout(timeout_ms)?)
    })
}

/// Takes the oldest message. Its tensors are contiguous, writable and aligned to 64 bytes.
///
/// They are views of the queue's memory, which is used again when the map and all its tensors have
/// been destroyed. A child that you fork can read them only until then. If views would leave
/// senders too little room, as when you keep many messages, you get a copy from the context's
/// allocator instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_receive(
    queue: *const tenon_sample_queue,
    timeout_ms: i64,
    out_message: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, queue) =
            unsafe { (ffi::out_handle(out_message, "out_message")?, ffi::borrow(queue, "queue")?) };
        out.give(tenon_tensor_map::new(queue.0.receive(timeout(timeout_ms)?)?)?);
        Ok(())
    })
}

/// A queue's settings, and what it holds at one moment.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_sample_queue_info {
    pub struct_size: usize,
    /// What another process needs to attach. It is below 2^63.
    pub id: u64,
    pub capacity: usize,
    pub buffer_bytes: usize,
    /// Messages that senders are copying in.
    pub sending: usize,
    /// Messages that wait for a receiver.
    pub ready: usize,
    /// Messages that receivers are using in place. They take bytes, but none of the capacity.
    pub held: usize,
    pub used_bytes: usize,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_sample_queue_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_info_init(
    info: *mut tenon_sample_queue_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Describes a queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_describe(
    queue: *const tenon_sample_queue,
    out_info: *mut tenon_sample_queue_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (queue, out) =
            unsafe { (&ffi::borrow(queue, "queue")?.0, sized::out(out_info, "out_info")?) };
        let usage = queue.usage()?;
        out.set(tenon_sample_queue_info {
            id: queue.id(),
            capacity: queue.capacity(),
            buffer_bytes: queue.buffer_bytes(),
            sending: usage.sending,
            ready: usage.ready,
            held: usage.held,
            used_bytes: usage.used_bytes,
            ..Default::default()
        });
        Ok(())
    })
}

pub(super) fn timeout(timeout_ms: i64) -> Result<Option<Duration>> {
    match timeout_ms {
        TENON_WAIT_FOREVER => Ok(None),
        0.. => Ok(Some(Duration::from_millis(timeout_ms as u64))),
        _ => bail!(
            InvalidArgument,
            "timeout_ms is {timeout_ms}; expected 0 or more, or TENON_WAIT_FOREVER"
        ),
    }
}
