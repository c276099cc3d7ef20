//! Contexts

use std::ffi::c_void;
use std::ptr;

use super::device::{self, TENON_DEVICE_CPU, TENON_ISA_AUTO, tenon_device_type, tenon_isa};
use super::ffi;
use super::host::{ForeignAllocator, ForeignPool, tenon_allocator, tenon_thread_pool};
use super::policy::{self, tenon_buffer_policy};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::device::CudaStream;
use crate::error::Result;
use crate::{Context, ContextOptions};

/// A device with its threads and allocator, which any number of sessions may share. Most programs
/// need none of their own: NULL stands for a shared one with the default options.
pub struct tenon_context(pub(super) Context);

/// What a context is made of.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_context_options {
    pub struct_size: usize,
    /// Where tensors live and kernels run. The default is the CPU.
    pub device_type: tenon_device_type,
    pub device_index: i32,
    /// How many threads share a kernel's work, the calling one included. The default, 0, means as
    /// many as the process's affinity mask and CPU quota allow.
    pub threads: usize,
    pub isa: tenon_isa,
    /// Must stay 0.
    pub reserved: i32,
    /// NULL, the default, for Tenon's own threads.
    pub thread_pool: *const tenon_thread_pool,
    /// NULL, the default, for the system's memory.
    pub allocator: *const tenon_allocator,
    /// For its own buffers, and for handles that are given none. NULL, the default, for the
    /// process's.
    pub buffer_policy: *const tenon_buffer_policy,
    /// For a GPU: your cudaStream_t or CUstream, which must outlive the context and every tensor
    /// that it touches. Give cudaStreamLegacy for the default stream. NULL, the default, for one of
    /// Tenon's, which takes turns with the legacy default stream.
    pub stream: *mut c_void,
    /// For a GPU: how much of its memory the pool takes at the start, and keeps until a release.
    pub device_reserve_bytes: usize,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_context_options {}

impl Default for tenon_context_options {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            device_type: TENON_DEVICE_CPU,
            device_index: 0,
            threads: 0,
            isa: TENON_ISA_AUTO,
            reserved: 0,
            thread_pool: ptr::null(),
            allocator: ptr::null(),
            buffer_policy: ptr::null(),
            stream: ptr::null_mut(),
            device_reserve_bytes: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_options_init(
    options: *mut tenon_context_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Makes a context. No thread starts until there is work for it, and idle threads sleep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_create(
    options: *const tenon_context_options,
    out_context: *mut *mut tenon_context,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, given, pool, allocator) = unsafe {
            let out = ffi::out_handle(out_context, "out_context")?;
            let given = sized::read_optional(options, "options")?.unwrap_or_default();
            let pool = sized::read_optional(given.thread_pool, "thread_pool")?;
            (out, given, pool, sized::read_optional(given.allocator, "allocator")?)
        };
        sized::ensure_unreserved(given.reserved, "options")?;
        let pool = pool.map(ForeignPool::new).transpose()?;
        let allocator = allocator.map(ForeignAllocator::new).transpose()?;
        let context = Context::new(ContextOptions {
            device: device::device(given.device_type, given.device_index)?,
            threads: Some(given.threads).filter(|&threads| threads != 0),
            isa: device::chosen_isa(given.isa)?,
            pool: pool.clone().map(|pool| pool as _),
            allocator: allocator.clone().map(|allocator| allocator as _),
            // SAFETY: as above.
            buffer_policy: unsafe { policy::read_optional(given.buffer_policy) }?,
            // SAFETY: the caller keeps the stream for as long as the options ask.
            stream: (!given.stream.is_null())
                .then(|| unsafe { CudaStream::from_raw(given.stream) }),
            device_reserve_bytes: given.device_reserve_bytes,
        })?;
        pool.inspect(|pool| pool.user_data.adopt());
        allocator.inspect(|allocator| allocator.user_data.adopt());
        out.give(tenon_context(context));
        Ok(())
    })
}

/// Gives a handle to the process's own context for a device. That of the CPU is the one that NULL
/// stands for. Destroy the handle as any other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_shared(
    device_type: tenon_device_type,
    device_index: i32,
    out_context: *mut *mut tenon_context,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out_handle(out_context, "out_context") }?;
        out.give(tenon_context(Context::shared_on(device::device(device_type, device_index)?)?));
        Ok(())
    })
}

/// Frees a context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_destroy(context: *mut tenon_context) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(context) }
}

/// What a context's options came to, with each default replaced by its value.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_context_info {
    pub struct_size: usize,
    pub device_type: tenon_device_type,
    pub device_index: i32,
    pub threads: usize,
    pub isa: tenon_isa,
    pub reserved: i32,
    /// The cudaStream_t that its work is queued on, or NULL for the CPU.
    pub stream: *mut c_void,
}

// SAFETY: it holds only integers and a pointer, without padding.
unsafe impl Growable for tenon_context_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_info_init(
    info: *mut tenon_context_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Describes a context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_describe(
    context: *const tenon_context,
    out_info: *mut tenon_context_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) = unsafe { (sized::out(out_info, "out_info")?, read(context)?) };
        let (device_type, device_index) = device::device_codes(context.device());
        out.set(tenon_context_info {
            device_type,
            device_index,
            threads: context.threads(),
            isa: device::isa_code(context.isa()),
            stream: context.cuda_stream().map_or(ptr::null_mut(), CudaStream::as_raw),
            ..Default::default()
        });
        Ok(())
    })
}

/// Gives the buffer policy that holds for a context now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_buffer_policy(
    context: *const tenon_context,
    out_policy: *mut tenon_buffer_policy,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) = unsafe { (sized::out(out_policy, "out_policy")?, read(context)?) };
        out.set(context.buffer_policy().into());
        Ok(())
    })
}

/// The context that an argument stands for, which for NULL is the shared one.
pub(super) unsafe fn read(context: *const tenon_context) -> Result<Context> {
    if context.is_null() {
        return Context::shared();
    }
    // SAFETY: the caller vouches for the pointer.
    Ok(unsafe { ffi::borrow(context, "context") }?.0.clone())
}
