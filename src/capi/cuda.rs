//! CUDA: streams, peers and other processes
//!
//! Work on a GPU is queued on its context's stream, and a call returns without waiting for it.
//! Tenon keeps its own uses of a tensor in order, across contexts too, and you may destroy a tensor
//! at any time. A `stream` below is your cudaStream_t or CUstream, where NULL is the legacy default
//! stream. The functions that take one do nothing to a tensor on the CPU.

use std::ffi::c_void;

use super::context::{self, tenon_context};
use super::device::{self, TENON_DEVICE_CUDA};
use super::dtype::{self, tenon_dtype};
use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::device::CudaStream;
use crate::tensor::{Tensor, checked_shape};

/// Waits for the work that is queued on a context's stream, and reports its failure. A context of
/// the CPU has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_synchronize(context: *const tenon_context) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { context::read(context) }?.synchronize())
}

/// Waits for Tenon's work on a tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_synchronize(tensor: *const tenon_tensor) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { ffi::borrow_anywhere(tensor, "tensor") }?.0.synchronize())
}

/// Has Tenon's later work on a tensor wait for what you have queued on `stream` so far. Call it
/// after you write to the tensor on another stream than the context's. The host does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_wait_for_stream(
    tensor: *const tenon_tensor,
    stream: *mut c_void,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and the stream is not kept.
    guard(|| unsafe {
        ffi::borrow_anywhere(tensor, "tensor")?.0.wait_for_stream(CudaStream::from_raw(stream))
    })
}

/// Has what you queue next on `stream` wait for Tenon's work on a tensor so far. The host does not
/// wait now. But unless the stream is the default one or the context's, Tenon then waits for the
/// whole GPU before it frees the memory, since the stream may be gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_hand_to_stream(
    tensor: *const tenon_tensor,
    stream: *mut c_void,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and only a stream that lasts is kept.
    guard(|| unsafe {
        ffi::borrow_anywhere(tensor, "tensor")?.0.hand_to_stream(CudaStream::from_raw(stream))
    })
}

/// Says whether the kernels of one GPU can be given the memory of another. Copies need no access.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cuda_can_access_peer(
    device_index: i32,
    peer_index: i32,
    out_can_access: *mut bool,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out(out_can_access, "out_can_access") }?;
        let gpu = |index| device::device(TENON_DEVICE_CUDA, index);
        out.set(gpu(device_index)?.can_access(gpu(peer_index)?)?);
        Ok(())
    })
}

/// Names a shareable tensor to other processes. The bytes are a cudaIpcMemHandle_t, so this one
/// struct never grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_ipc_handle {
    pub bytes: [u8; 64],
}

/// As tenon_tensor_create for a GPU's context, but other processes can open the tensor. It is not
/// from the context's pool, so it is slower to make and to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_create_shareable(
    context: *const tenon_context,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, shape) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, checked_shape(ffi::axes(shape, rank, "shape")?)?)
        };
        out.give(tenon_tensor(Tensor::shareable_zeros(&context, dtype::dtype(dtype)?, &shape)?));
        Ok(())
    })
}

/// Waits for Tenon's work on a shareable tensor, and gives its handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_ipc_handle(
    tensor: *const tenon_tensor,
    out_handle: *mut tenon_ipc_handle,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (tensor, out) = unsafe {
            (ffi::borrow_anywhere(tensor, "tensor")?, ffi::out(out_handle, "out_handle")?)
        };
        out.set(tenon_ipc_handle { bytes: tensor.0.ipc_handle()? });
        Ok(())
    })
}

/// Opens another process's shareable tensor on the context's GPU, which must hold it or have peer
/// access to the one that does. That process must keep its tensor until this one is gone. Nothing
/// orders the work of the two processes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_open_ipc(
    context: *const tenon_context,
    handle: *const tenon_ipc_handle,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and the other process its tensor.
    guard(|| unsafe {
        let out = ffi::out_handle(out_tensor, "out_tensor")?;
        let (context, handle) = (context::read(context)?, ffi::borrow(handle, "handle")?);
        let (dtype, shape) =
            (dtype::dtype(dtype)?, checked_shape(ffi::axes(shape, rank, "shape")?)?);
        out.give(tenon_tensor(Tensor::open_ipc(&context, &handle.bytes, dtype, &shape)?));
        Ok(())
    })
}
