//! Files of tensors: npy and safetensors
//!
//! A file is saved under a temporary name and then renamed, so a failure leaves the old one whole.

use std::ffi::c_char;

use super::context::{self, tenon_context};
use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::{Result, bail};
use crate::formats::{Access, npy, safetensors};

/// How a file's elements reach a tensor.
pub type tenon_access = i32;
/// They are read into memory of the tensor's own, which is writable.
pub const TENON_ACCESS_COPY: tenon_access = 0;
/// The tensor is a read-only view of the mapped file, which must not be changed in place meanwhile.
pub const TENON_ACCESS_MAP: tenon_access = 1;

/// Loads a file of numpy's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_load_npy(
    context: *const tenon_context,
    path: *const c_char,
    access: tenon_access,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::path(path)?)
        };
        out.give(tenon_tensor(npy::load(&context, path, checked(access)?)?));
        Ok(())
    })
}

/// Saves a tensor as a file of numpy's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_save_npy(
    tensor: *const tenon_tensor,
    path: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (tensor, path) = unsafe { (ffi::borrow(tensor, "tensor")?, ffi::path(path)?) };
        npy::save(path, &tensor.0)
    })
}

/// Loads the tensors and metadata of a safetensors file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_load_safetensors(
    context: *const tenon_context,
    path: *const c_char,
    access: tenon_access,
    out_map: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path) = unsafe {
            (ffi::out_handle(out_map, "out_map")?, context::read(context)?, ffi::path(path)?)
        };
        let tensors = safetensors::load(&context, path, checked(access)?)?;
        out.give(tenon_tensor_map::new(tensors).map_err(|error| error.about(path.display()))?);
        Ok(())
    })
}

/// Saves a map's tensors and metadata as a safetensors file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_save_safetensors(
    map: *const tenon_tensor_map,
    path: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, path) = unsafe { (ffi::borrow(map, "map")?, ffi::path(path)?) };
        safetensors::save(path, &map.tensors)
    })
}

pub(super) fn checked(access: tenon_access) -> Result<Access> {
    match access {
        TENON_ACCESS_COPY => Ok(Access::Copy),
        TENON_ACCESS_MAP => Ok(Access::Map),
        _ => bail!(
            InvalidArgument,
            "access is {access}; expected TENON_ACCESS_COPY or TENON_ACCESS_MAP"
        ),
    }
}
