//! DLPack: tensors to and from other libraries, without a copy

use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::tensor::{DLManagedTensor, DLManagedTensorVersioned, Tensor};

/// Takes over a DLPack 1.x tensor of the CPU or a GPU. On success Tenon calls its deleter, on any
/// thread, when the new tensor and all that share it are gone. On failure it is still yours. The
/// struct names no stream: see tenon_tensor_wait_for_stream, and tenon_tensor_hand_to_stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_from_dlpack(
    managed: *mut DLManagedTensorVersioned,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and DLPack's.
    guard(|| unsafe {
        let out = ffi::out_handle(out_tensor, "out_tensor")?;
        out.give(tenon_tensor(Tensor::from_dlpack(ffi::non_null(managed, "managed")?)?));
        Ok(())
    })
}

/// Shares a tensor's memory as a DLPack 1.x tensor. That is yours: call its deleter once, or hand
/// it to a library that will.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_to_dlpack(
    tensor: *const tenon_tensor,
    out_managed: *mut *mut DLManagedTensorVersioned,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, tensor) = unsafe {
            (ffi::out_handle(out_managed, "out_managed")?, ffi::borrow_anywhere(tensor, "tensor")?)
        };
        out.set(tensor.0.to_dlpack().as_ptr());
        Ok(())
    })
}

/// As tenon_tensor_from_dlpack, for the struct of DLPack 0.x.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_from_dlpack_legacy(
    managed: *mut DLManagedTensor,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and DLPack's.
    guard(|| unsafe {
        let out = ffi::out_handle(out_tensor, "out_tensor")?;
        out.give(tenon_tensor(Tensor::from_dlpack_legacy(ffi::non_null(managed, "managed")?)?));
        Ok(())
    })
}

/// As tenon_tensor_to_dlpack, for the struct of DLPack 0.x. That has no read-only flag, so a
/// read-only tensor is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_to_dlpack_legacy(
    tensor: *const tenon_tensor,
    out_managed: *mut *mut DLManagedTensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, tensor) = unsafe {
            (ffi::out_handle(out_managed, "out_managed")?, ffi::borrow_anywhere(tensor, "tensor")?)
        };
        out.set(tensor.0.to_dlpack_legacy()?.as_ptr());
        Ok(())
    })
}
