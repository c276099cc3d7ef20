//! Resizable buffers

use std::ffi::c_void;
use std::ptr;

use super::context::{self, tenon_context};
use super::ffi;
use super::policy::{self, tenon_buffer_policy};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::tensor::{BufferOptions, ResizableBuffer};

/// Host memory with a size in bytes, and a capacity that is no less. The contents stay for as long
/// as the capacity does. A new block holds zeros, and starts at a multiple of 64 bytes.
pub struct tenon_buffer(ResizableBuffer);

/// How a buffer behaves.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_buffer_options {
    pub struct_size: usize,
    /// NULL, the default, for the context's.
    pub buffer_policy: *const tenon_buffer_policy,
    /// Not 0 to wait for the policy's `shrink_delay` before it shrinks, as an arena does.
    pub delay_shrinking: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_buffer_options {}

impl Default for tenon_buffer_options {
    fn default() -> Self {
        let struct_size = size_of::<Self>();
        Self { struct_size, buffer_policy: ptr::null(), delay_shrinking: 0, reserved: 0 }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_options_init(
    options: *mut tenon_buffer_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Makes an empty buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_create(
    context: *const tenon_context,
    options: *const tenon_buffer_options,
    out_buffer: *mut *mut tenon_buffer,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, given, buffer_policy) = unsafe {
            let out = ffi::out_handle(out_buffer, "out_buffer")?;
            let given = sized::read_optional(options, "options")?.unwrap_or_default();
            (out, context::read(context)?, given, policy::read_optional(given.buffer_policy)?)
        };
        sized::ensure_unreserved(given.reserved, "options")?;
        let options = BufferOptions { buffer_policy, delay_shrinking: given.delay_shrinking != 0 };
        out.give(tenon_buffer(ResizableBuffer::new(&context, &options)?));
        Ok(())
    })
}

/// Frees a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_destroy(buffer: *mut tenon_buffer) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(buffer) }
}

/// Sets the size. Past the capacity, that grows by the policy's factor, or to the size if that is
/// more. Below the policy's threshold it shrinks to the size, unless that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_resize(
    buffer: *mut tenon_buffer,
    size_bytes: usize,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow_mut(buffer, "buffer") }?.0.resize(size_bytes))
}

/// Grows the capacity to exactly `capacity_bytes`, unless it is as large. The size stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_reserve(
    buffer: *mut tenon_buffer,
    capacity_bytes: usize,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow_mut(buffer, "buffer") }?.0.reserve(capacity_bytes))
}

/// Lets go of the memory, borrowed or not. The buffer is then empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_reset(buffer: *mut tenon_buffer) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow_mut(buffer, "buffer") }.map(|buffer| buffer.0.reset()))
}

/// Has a buffer use the bytes of a contiguous, writable tensor, such as one from
/// tenon_tensor_wrap, until it is reset. They are its size and its capacity, and asking for more
/// is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_borrow(
    buffer: *mut tenon_buffer,
    memory: *const tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (buffer, memory) =
            unsafe { (ffi::borrow_mut(buffer, "buffer")?, ffi::borrow(memory, "memory")?) };
        buffer.0.borrow(&memory.0)
    })
}

/// A buffer's state.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_buffer_info {
    pub struct_size: usize,
    /// NULL while it has no memory. Valid until the capacity changes, or a reset or a borrow.
    pub data: *mut c_void,
    pub size_bytes: usize,
    pub capacity_bytes: usize,
    pub is_borrowed: i32,
    pub reserved: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_buffer_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_info_init(info: *mut tenon_buffer_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Describes a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_describe(
    buffer: *const tenon_buffer,
    out_info: *mut tenon_buffer_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, buffer) =
            unsafe { (sized::out(out_info, "out_info")?, &ffi::borrow(buffer, "buffer")?.0) };
        out.set(tenon_buffer_info {
            data: buffer.as_ptr().cast(),
            size_bytes: buffer.size(),
            capacity_bytes: buffer.capacity(),
            is_borrowed: buffer.is_borrowed().into(),
            ..Default::default()
        });
        Ok(())
    })
}

/// Gives the bytes in use as a uint8 tensor, without a copy. It keeps them alive after the buffer
/// has moved to another block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_tensor(
    buffer: *const tenon_buffer,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, buffer) =
            unsafe { (ffi::out_handle(out_tensor, "out_tensor")?, ffi::borrow(buffer, "buffer")?) };
        out.give(tenon_tensor(buffer.0.tensor()?));
        Ok(())
    })
}
