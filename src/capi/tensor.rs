//! Tensors

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::context::{self, tenon_context};
use super::device::{self, TENON_DEVICE_CPU, tenon_device_type};
use super::dtype::{self, TENON_DTYPE_UNKNOWN, tenon_dtype};
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::user_data::{UserData, tenon_release_fn};
use crate::error::{Result, ensure};
use crate::tensor::{RawParts, Tensor, checked_shape};

/// An array of up to 32 axes. Several handles, maps and graphs may share its memory, which lives
/// as long as any of them does. Do not write to that memory while a call is reading it.
///
/// A tensor is contiguous if it is row-major, has no gaps, and is aligned for its dtype.
pub struct tenon_tensor(pub(super) Tensor);

/// Where a tensor's elements are, and what they are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_tensor_info {
    pub struct_size: usize,
    /// The element whose indices are all 0. With no elements, NULL will do. It need not be aligned,
    /// except on a GPU.
    pub data: *mut c_void,
    /// The size of each axis.
    pub shape: *const i64,
    /// The distance between neighbours along each axis, in elements; it may be 0 or negative. You
    /// may give NULL for row-major order without gaps. Tenon always gives an array.
    pub strides: *const i64,
    /// The number of axes. A scalar has none.
    pub rank: usize,
    pub dtype: tenon_dtype,
    /// Not 0 if the memory must not be written.
    pub read_only: i32,
    /// The default is the CPU.
    pub device_type: tenon_device_type,
    pub device_index: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_tensor_info {}

impl Default for tenon_tensor_info {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            data: ptr::null_mut(),
            shape: ptr::null(),
            strides: ptr::null(),
            rank: 0,
            dtype: TENON_DTYPE_UNKNOWN,
            read_only: 0,
            device_type: TENON_DEVICE_CPU,
            device_index: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_info_init(info: *mut tenon_tensor_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Allocates a contiguous tensor of zeros on the context's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_create(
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
            (out, context::read(context)?, ffi::axes(shape, rank, "shape")?)
        };
        let tensor = Tensor::zeros(&context, dtype::dtype(dtype)?, &checked_shape(shape)?)?;
        out.give(tenon_tensor(tensor));
        Ok(())
    })
}

/// Makes a tensor of your memory, without a copy. Keep the memory valid until `release` is called,
/// which is when the tensor and all that share it are gone. A GPU's memory is checked to be that
/// GPU's, and the last of them waits for Tenon's work on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_wrap(
    info: *const tenon_tensor_info,
    user_data: *mut c_void,
    release: tenon_release_fn,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, info, shape, strides) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            let info = sized::read(info, "info")?;
            let axes = |first, name| ffi::axes(first, info.rank, name);
            let strides = (!info.strides.is_null()).then(|| axes(info.strides, "info->strides"));
            (out, info, axes(info.shape, "info->shape")?, strides.transpose()?)
        };
        let device = device::device(info.device_type, info.device_index)?;
        let parts = RawParts {
            data: info.data.cast(),
            dtype: dtype::dtype(info.dtype)?,
            shape: &checked_shape(shape)?,
            strides: strides.map(bytemuck::cast_slice),
            read_only: info.read_only != 0,
        };
        let owner = Arc::new(UserData::new(user_data, release));
        // SAFETY: the caller keeps the memory valid until the owner releases it.
        let tensor = unsafe { Tensor::from_device_parts(device, parts, owner.clone()) }?;
        owner.adopt();
        out.give(tenon_tensor(tensor));
        Ok(())
    })
}

/// Copies the elements of `source` into a new tensor that is contiguous and writable, on the
/// context's device. That is how a tensor moves to a GPU, and back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_copy(
    context: *const tenon_context,
    source: *const tenon_tensor,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, source) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::borrow_anywhere(source, "source")?)
        };
        out.give(tenon_tensor(source.0.copy(&context)?));
        Ok(())
    })
}

/// As tenon_tensor_copy, but the new tensor holds `dtype`. Integers wrap, and floats are cut
/// towards zero to become integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_cast(
    context: *const tenon_context,
    source: *const tenon_tensor,
    dtype: tenon_dtype,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, source) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, context::read(context)?, ffi::borrow_anywhere(source, "source")?)
        };
        out.give(tenon_tensor(source.0.cast(&context, dtype::dtype(dtype)?)?));
        Ok(())
    })
}

/// Overwrites the elements of `target` with those of `source`. The two have one shape, and any
/// dtypes, strides and devices, and may overlap. Work on a GPU other than the context's goes to
/// that GPU's shared context. The CPU's memory is done with when the call returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_copy_into(
    context: *const tenon_context,
    source: *const tenon_tensor,
    target: *mut tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules, and so lets no other call use the target.
    guard(|| unsafe {
        let (context, source) = (context::read(context)?, ffi::borrow_anywhere(source, "source")?);
        ffi::borrow_anywhere(target, "target")?.0.copy_from(&context, &source.0)
    })
}

/// Frees a handle, and the memory too if nothing else shares it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_destroy(tensor: *mut tenon_tensor) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(tensor) }
}

/// Describes a tensor. The pointers are valid until this handle is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_describe(
    tensor: *const tenon_tensor,
    out_info: *mut tenon_tensor_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (tensor, out) = unsafe {
            (&ffi::borrow_anywhere(tensor, "tensor")?.0, sized::out(out_info, "out_info")?)
        };
        let (device_type, device_index) = device::device_codes(tensor.device());
        out.set(tenon_tensor_info {
            data: ptr::with_exposed_provenance_mut(tensor.address()),
            shape: tensor.shape().as_ptr().cast(),
            strides: tensor.strides().as_ptr().cast(),
            rank: tensor.shape().len(),
            dtype: tensor.dtype() as tenon_dtype,
            read_only: tensor.is_read_only().into(),
            device_type,
            device_index,
            ..Default::default()
        });
        Ok(())
    })
}

/// Gives the elements as a plain array, with their count. It fails unless the tensor is on the CPU,
/// is contiguous and holds `dtype`. The array is valid until this handle is destroyed, and you may
/// write to it unless the tensor is read-only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_data(
    tensor: *const tenon_tensor,
    dtype: tenon_dtype,
    out_data: *mut *mut c_void,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (tensor, out_data, out_count) = unsafe {
            let tensor = &ffi::borrow(tensor, "tensor")?.0;
            (tensor, ffi::out(out_data, "out_data")?, ffi::out(out_count, "out_count")?)
        };
        let (held, wanted) = (tensor.dtype(), dtype::dtype(dtype)?);
        ensure!(held == wanted, InvalidArgument, "the tensor holds {held}; expected {wanted}");
        ensure!(
            tensor.is_contiguous(),
            InvalidArgument,
            "the tensor of shape {:?} has strides {:?} and starts at {:p}; \
             expected a contiguous one, such as its copy",
            tensor.shape(),
            tensor.strides(),
            tensor.as_ptr()
        );
        out_data.set(tensor.as_ptr().cast());
        out_count.set(tensor.element_count());
        Ok(())
    })
}

/// The tensor of an argument that may be NULL. It must be on the CPU.
pub(super) unsafe fn optional<'a>(
    tensor: *const tenon_tensor,
    name: &str,
) -> Result<Option<&'a Tensor>> {
    // SAFETY: the caller vouches for the handle.
    Ok(unsafe { ffi::borrow_optional(tensor, name) }?.map(|tensor| &tensor.0))
}

/// As [`optional`], on any device.
pub(super) unsafe fn optional_anywhere<'a>(
    tensor: *const tenon_tensor,
    name: &str,
) -> Result<Option<&'a Tensor>> {
    // SAFETY: the caller vouches for the handle.
    Ok(unsafe { ffi::borrow_optional_anywhere(tensor, name) }?.map(|tensor| &tensor.0))
}
