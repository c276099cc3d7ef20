//! Packed messages
//!
//! These send or receive a whole message in one call, for languages in which each call into C is
//! costly. They mix freely with the calls above. Two arrays describe row-major tensors:
//!
//! - `layouts` has, for each tensor in turn, its address, its dtype, its rank and then its sizes.
//! - `names` has the name of each, with a NUL after it, which `names_bytes` counts.

use std::ffi::c_char;

use super::ffi;
use super::queue::{tenon_sample_queue, timeout};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::queue::{Incoming, Outgoing, Packed};

/// As tenon_sample_queue_send. The elements need not be aligned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_send_packed(
    queue: *const tenon_sample_queue,
    layouts: *const i64,
    layout_count: usize,
    names: *const c_char,
    names_bytes: usize,
    timeout_ms: i64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules, for the addresses in the layouts too.
        let (queue, message) = unsafe {
            let queue = ffi::borrow(queue, "queue")?;
            let layouts = ffi::array(layouts, layout_count, "layouts")?;
            let names = ffi::array(names.cast(), names_bytes, "names")?;
            (queue, Outgoing::of_packed(Packed { layouts, names })?)
        };
        queue.0.send_message(&message, timeout(timeout_ms)?)
    })
}

/// Keeps a received message's description and elements valid.
pub struct tenon_packed_message(Incoming);

/// The description of a received message. Its tensors lie in one block, at ascending addresses.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_packed_message_info {
    pub struct_size: usize,
    pub layouts: *const i64,
    pub layout_count: usize,
    pub names: *const c_char,
    pub names_bytes: usize,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_packed_message_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_packed_message_info_init(
    info: *mut tenon_packed_message_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// As tenon_sample_queue_receive, but leaves out any metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sample_queue_receive_packed(
    queue: *const tenon_sample_queue,
    timeout_ms: i64,
    out_info: *mut tenon_packed_message_info,
    out_message: *mut *mut tenon_packed_message,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, queue, out_info) = unsafe {
            let out = ffi::out_handle(out_message, "out_message")?;
            (out, ffi::borrow(queue, "queue")?, sized::out(out_info, "out_info")?)
        };
        let message = tenon_packed_message(queue.0.receive_message(timeout(timeout_ms)?)?);
        let Packed { layouts, names } = message.0.packed();
        out_info.set(tenon_packed_message_info {
            layouts: layouts.as_ptr(),
            layout_count: layouts.len(),
            names: names.as_ptr().cast(),
            names_bytes: names.len(),
            ..Default::default()
        });
        out.give(message);
        Ok(())
    })
}

/// Frees a message, whose memory the queue may then use again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_packed_message_destroy(message: *mut tenon_packed_message) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(message) }
}
