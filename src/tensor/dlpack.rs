//! Tensors to and from other libraries, without a copy. The structs are those of `dlpack.h` 1.x.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::{Arc, OnceLock};

use super::{DType, MAX_RANK, Owner, RawParts, Tensor, checked_shape};
use crate::device::{Device, DeviceType};
use crate::error::{Result, bail, ensure, error};
use crate::panic;

const VERSION: Version = Version { major: 1, minor: 0 };
const FLAG_READ_ONLY: u64 = 1;
const DEVICE_CPU: i32 = 1;
const DEVICE_CUDA: i32 = 2;
/// Pinned memory, which the CPU reads like any other.
const DEVICE_CUDA_HOST: i32 = 3;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Version {
    major: u32,
    minor: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[derive(Debug)]
#[repr(C)]
struct DLTensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// A tensor with its deleter, as DLPack has passed them since version 1.0.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    version: Version,
    manager_ctx: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    dl_tensor: DLTensor,
}

/// A tensor with its deleter, as DLPack passed them before version 1.0.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    dl_tensor: DLTensor,
    manager_ctx: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

impl Tensor {
    /// Takes over another library's tensor. After a failure it still belongs to the caller.
    ///
    /// # Safety
    /// `managed` must be a valid DLPack tensor, whose deleter any thread may call. Its elements
    /// must not change while Tenon reads them.
    pub unsafe fn from_dlpack(managed: NonNull<DLManagedTensorVersioned>) -> Result<Self> {
        // SAFETY: every version of the struct begins with this field.
        let Version { major, minor } = unsafe { managed.cast::<Version>().read() };
        ensure!(
            major == VERSION.major,
            Unsupported,
            "the DLPack version is {major}.{minor}; expected {}.x",
            VERSION.major
        );
        // SAFETY: the caller vouches for the tensor.
        unsafe {
            let DLManagedTensorVersioned { dl_tensor, flags, deleter, .. } = managed.as_ref();
            Imported::adopt(managed, *deleter, |owner| {
                dl_tensor.view(flags & FLAG_READ_ONLY != 0, owner)
            })
        }
    }

    /// As [`Self::from_dlpack`], for the older struct.
    ///
    /// # Safety
    /// As for [`Self::from_dlpack`].
    pub unsafe fn from_dlpack_legacy(managed: NonNull<DLManagedTensor>) -> Result<Self> {
        // SAFETY: the caller vouches for the tensor.
        unsafe {
            let DLManagedTensor { dl_tensor, deleter, .. } = managed.as_ref();
            Imported::adopt(managed, *deleter, |owner| dl_tensor.view(false, owner))
        }
    }

    /// Shares the memory with another library. It stays alive until the result's deleter is called.
    pub fn to_dlpack(&self) -> NonNull<DLManagedTensorVersioned> {
        export(self, |tensor| DLManagedTensorVersioned {
            version: VERSION,
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete_exported),
            flags: if tensor.read_only { FLAG_READ_ONLY } else { 0 },
            dl_tensor: DLTensor::of(tensor),
        })
    }

    /// As [`Self::to_dlpack`], for the older struct, which cannot carry a read-only tensor.
    pub fn to_dlpack_legacy(&self) -> Result<NonNull<DLManagedTensor>> {
        ensure!(
            !self.read_only,
            Unsupported,
            "the tensor is read-only, which DLPack before 1.0 cannot say; export a copy"
        );
        Ok(export(self, |tensor| DLManagedTensor {
            dl_tensor: DLTensor::of(tensor),
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete_exported),
        }))
    }
}

impl DataType {
    fn of(dtype: DType) -> Self {
        let code = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }

    fn to_dtype(self) -> Result<DType> {
        let Self { code, bits, lanes } = self;
        DType::ALL.iter().copied().find(|&dtype| Self::of(dtype) == self).ok_or_else(|| {
            error!(
                Unsupported,
                "the DLPack dtype has code {code}, {bits} bits and {lanes} lanes; \
                 expected one lane of bool, or of an integer or float of whole bytes"
            )
        })
    }
}

impl DLTensor {
    /// The result points into the tensor's shape and strides.
    fn of(tensor: &Tensor) -> Self {
        let device = tensor.device();
        Self {
            data: tensor.data,
            device_type: match device.device_type {
                DeviceType::Cpu => DEVICE_CPU,
                DeviceType::Cuda => DEVICE_CUDA,
            },
            device_id: device.index as i32,
            ndim: tensor.shape().len() as i32,
            dtype: DataType::of(tensor.dtype),
            shape: tensor.shape().as_ptr().cast(),
            strides: tensor.strides().as_ptr().cast(),
            byte_offset: 0,
        }
    }

    fn device(&self) -> Result<Device> {
        match (self.device_type, usize::try_from(self.device_id)) {
            (DEVICE_CPU | DEVICE_CUDA_HOST, _) => Ok(Device::CPU),
            (DEVICE_CUDA, Ok(index)) => Ok(Device::cuda(index)),
            (DEVICE_CUDA, _) => {
                bail!(
                    InvalidArgument,
                    "the DLPack device_id is {}; expected 0 or more",
                    self.device_id
                )
            }
            (other, _) => bail!(
                Unsupported,
                "the DLPack device type is {other}; \
                 expected the CPU ({DEVICE_CPU}) or CUDA ({DEVICE_CUDA})"
            ),
        }
    }

    /// Checks the description, and gives its tensor.
    unsafe fn view(&self, read_only: bool, owner: Owner) -> Result<Tensor> {
        let (device, &Self { data, ndim, byte_offset, .. }) = (self.device()?, self);
        let rank = usize::try_from(ndim).ok().filter(|&rank| rank <= MAX_RANK);
        let rank = rank.ok_or_else(|| {
            error!(InvalidArgument, "the DLPack ndim is {ndim}; expected 0 to {MAX_RANK}")
        })?;
        ensure!(
            rank == 0 || !self.shape.is_null(),
            InvalidArgument,
            "the DLPack shape is NULL, but ndim is {ndim}"
        );
        ensure!(
            isize::try_from(byte_offset).is_ok(),
            InvalidArgument,
            "the DLPack byte_offset is {byte_offset}, which overflows an address"
        );
        // SAFETY: the caller vouches that each array is NULL or holds `ndim` values.
        let axes = |array: *const i64| unsafe {
            (!array.is_null() && rank > 0).then(|| slice::from_raw_parts(array, rank))
        };
        let parts = RawParts {
            data: if data.is_null() { data } else { data.wrapping_add(byte_offset as usize) },
            dtype: self.dtype.to_dtype()?,
            shape: &checked_shape(axes(self.shape).unwrap_or_default())?,
            strides: axes(self.strides).map(bytemuck::cast_slice),
            read_only,
        };
        // SAFETY: the caller vouches for the memory.
        unsafe { Tensor::from_device_parts(device, parts, owner) }
    }
}

/// Another library's tensor, which is handed back when this is dropped.
struct Imported<M> {
    managed: NonNull<M>,
    /// Unset until the import has succeeded.
    deleter: OnceLock<Option<unsafe extern "C" fn(*mut M)>>,
}

impl<M: 'static> Imported<M> {
    fn adopt(
        managed: NonNull<M>,
        deleter: Option<unsafe extern "C" fn(*mut M)>,
        view: impl FnOnce(Owner) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let owner = Arc::new(Self { managed, deleter: OnceLock::new() });
        let tensor = view(owner.clone())?;
        owner.deleter.get_or_init(|| deleter);
        Ok(tensor)
    }
}

// SAFETY: it is only ever dropped, and the importer vouched that any thread may do that.
unsafe impl<M> Send for Imported<M> {}
// SAFETY: as above.
unsafe impl<M> Sync for Imported<M> {}

impl<M> Drop for Imported<M> {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter.take().flatten() {
            // SAFETY: this is the tensor's only owner.
            unsafe { deleter(self.managed.as_ptr()) };
        }
    }
}

/// A DLPack struct, followed by the tensor that it points into.
#[repr(C)]
struct Exported<M> {
    managed: M,
    tensor: Arc<Tensor>,
}

fn export<M>(tensor: &Tensor, describe: impl FnOnce(&Tensor) -> M) -> NonNull<M> {
    // The description points into the tensor, so that must not move afterwards.
    let tensor = Arc::new(tensor.clone());
    NonNull::from(Box::leak(Box::new(Exported { managed: describe(&tensor), tensor }))).cast()
}

unsafe extern "C" fn delete_exported<M>(managed: *mut M) {
    if managed.is_null() {
        return;
    }
    // A deleter has no way to report a failure.
    let _ = panic::catch(|| {
        // SAFETY: `export` made this box, and DLPack calls a deleter once.
        drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) });
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::{Context, ErrorKind};

    static VALUES: [i16; 7] = [-1, 0, 1, 2, 3, 4, 5];

    /// A 2 x 3 tensor of `VALUES[1..]`, whose deleter counts its calls.
    fn foreign(deletions: &AtomicUsize) -> DLManagedTensorVersioned {
        unsafe extern "C" fn count(managed: *mut DLManagedTensorVersioned) {
            // SAFETY: the context is the counter, which outlives the tensor.
            unsafe { &*(*managed).manager_ctx.cast::<AtomicUsize>() }
                .fetch_add(1, Ordering::SeqCst);
        }
        DLManagedTensorVersioned {
            version: Version { major: 1, minor: 9 },
            manager_ctx: ptr::from_ref(deletions).cast_mut().cast(),
            deleter: Some(count),
            flags: FLAG_READ_ONLY,
            dl_tensor: DLTensor {
                data: VALUES.as_ptr().cast_mut().cast(),
                device_type: DEVICE_CPU,
                device_id: 0,
                ndim: 2,
                dtype: DataType { code: 0, bits: 16, lanes: 1 },
                shape: [2, 3].as_ptr(),
                strides: ptr::null(),
                byte_offset: 2,
            },
        }
    }

    #[test]
    fn an_import_honours_the_offset_and_flags_and_deletes_once() {
        let deletions = AtomicUsize::new(0);
        let mut managed = foreign(&deletions);
        // SAFETY: the description is valid, and outlives the tensor.
        let tensor = unsafe { Tensor::from_dlpack(NonNull::from(&mut managed)) }.unwrap();
        assert_eq!(tensor.as_slice::<i16>().unwrap(), &VALUES[1..]);
        assert_eq!(tensor.strides(), [3, 1]);
        assert!(tensor.is_read_only());
        assert_eq!(tensor.to_dlpack_legacy().unwrap_err().kind(), ErrorKind::Unsupported);
        drop(tensor.clone());
        assert_eq!(deletions.load(Ordering::SeqCst), 0);
        drop(tensor);
        assert_eq!(deletions.load(Ordering::SeqCst), 1);
    }

    #[test]
    fn a_refused_tensor_stays_with_the_caller() {
        type Damage = fn(&mut DLManagedTensorVersioned);
        let cases: &[(Damage, &str)] = &[
            (|m| m.version.major = 2, "version is 2.9"),
            (|m| m.dl_tensor.device_type = 4, "device type is 4"),
            (|m| m.dl_tensor.dtype.lanes = 4, "4 lanes"),
            (|m| m.dl_tensor.dtype.code = 5, "code 5"),
            (|m| m.dl_tensor.ndim = -1, "ndim is -1"),
            (|m| m.dl_tensor.ndim = 33, "ndim is 33"),
            (|m| m.dl_tensor.shape = ptr::null(), "shape is NULL"),
            (|m| m.dl_tensor.shape = [2, -3].as_ptr(), "negative"),
            (|m| m.dl_tensor.strides = [i64::MAX, 1].as_ptr(), "overflow"),
            (|m| m.dl_tensor.byte_offset = u64::MAX, "byte_offset"),
            (|m| m.dl_tensor.data = ptr::null_mut(), "data is NULL"),
        ];
        let deletions = AtomicUsize::new(0);
        for (damage, expected) in cases {
            let mut managed = foreign(&deletions);
            damage(&mut managed);
            // SAFETY: each fault is one that the import must find before it reads any element.
            let error = unsafe { Tensor::from_dlpack(NonNull::from(&mut managed)) }.unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        assert_eq!(deletions.load(Ordering::SeqCst), 0);
    }

    #[test]
    fn every_dtype_comes_back_as_the_same_memory() {
        for &dtype in DType::ALL {
            for shape in [&[][..], &[0], &[2, 3]] {
                let tensor = Tensor::zeros(&Context::shared().unwrap(), dtype, shape).unwrap();
                // SAFETY: each export is fresh, and is imported once.
                let back = unsafe {
                    let once = Tensor::from_dlpack(tensor.to_dlpack()).unwrap();
                    Tensor::from_dlpack_legacy(once.to_dlpack_legacy().unwrap()).unwrap()
                };
                assert_eq!((back.dtype, back.data), (dtype, tensor.data));
                assert_eq!(back.layout, tensor.layout);
                assert!(!tensor.is_private());
                drop(back);
                assert!(tensor.is_private());
            }
        }
    }
}
