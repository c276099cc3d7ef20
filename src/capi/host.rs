//! Your own threads and memory
//!
//! Both are optional, and are given to a context. Tensors and sessions go on using them after the
//! context is destroyed; `release` tells you when the last has gone.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use super::sized::{self, Growable};
use super::status::guard;
use super::user_data::{UserData, tenon_release_fn};
use crate::device::cpu::HostPool;
use crate::error::{Result, error};
use crate::memory::{ALIGNMENT, Allocator};

/// One share of a kernel's work.
pub type tenon_job_fn = unsafe extern "C" fn(job_data: *mut c_void, index: usize);

/// Calls `job(job_data, index)` exactly once for each index below `count`, on any threads and in
/// any order, and returns when all have returned. Jobs never wait for one another.
pub type tenon_parallel_for_fn = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        count: usize,
        job: tenon_job_fn,
        job_data: *mut c_void,
    ),
>;

/// Threads to use in place of Tenon's, which then starts none but a loader's workers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_thread_pool {
    pub struct_size: usize,
    /// Its `count` is at most the context's `threads`.
    pub parallel_for: tenon_parallel_for_fn,
    pub user_data: *mut c_void,
    pub release: tenon_release_fn,
}

// SAFETY: it holds only integers and pointers that may be NULL, without padding.
unsafe impl Growable for tenon_thread_pool {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_thread_pool_init(pool: *mut tenon_thread_pool, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(pool, struct_size) }
}

/// Returns a block at a multiple of `alignment`, or NULL if there is no room. `size_bytes` is never
/// 0, and need not be a multiple of `alignment`, which is a power of two.
pub type tenon_allocate_fn = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        size_bytes: usize,
        alignment: usize,
    ) -> *mut c_void,
>;

/// Takes back a block, with the size that it was allocated with.
pub type tenon_deallocate_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, block: *mut c_void, size_bytes: usize)>;

/// The source of memory for tensors, weights and arenas. Small records still come from malloc.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_allocator {
    pub struct_size: usize,
    pub allocate: tenon_allocate_fn,
    pub deallocate: tenon_deallocate_fn,
    pub user_data: *mut c_void,
    pub release: tenon_release_fn,
}

// SAFETY: it holds only integers and pointers that may be NULL, without padding.
unsafe impl Growable for tenon_allocator {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_allocator_init(allocator: *mut tenon_allocator, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(allocator, struct_size) }
}

pub(super) struct ForeignPool {
    parallel_for: unsafe extern "C" fn(*mut c_void, usize, tenon_job_fn, *mut c_void),
    pub user_data: UserData,
}

impl ForeignPool {
    pub fn new(given: tenon_thread_pool) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            parallel_for: required(given.parallel_for, "thread_pool->parallel_for")?,
            user_data: UserData::new(given.user_data, given.release),
        }))
    }
}

type Job<'a> = &'a (dyn Fn(usize) + Sync);

// SAFETY: the header asks of `parallel_for` what the trait asks of `run`.
unsafe impl HostPool for ForeignPool {
    fn run(&self, count: usize, mut job: Job<'_>) {
        // SAFETY: `job` outlives the call, which returns only when every use of it has.
        unsafe {
            (self.parallel_for)(self.user_data.pointer(), count, run_job, (&raw mut job).cast());
        }
    }
}

unsafe extern "C" fn run_job(job_data: *mut c_void, index: usize) {
    guard(|| {
        // SAFETY: the host passes on the pointer that `run` gave it.
        let job = unsafe { *job_data.cast::<Job<'_>>() };
        job(index);
        Ok(())
    });
}

pub(super) struct ForeignAllocator {
    allocate: unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut c_void,
    deallocate: unsafe extern "C" fn(*mut c_void, *mut c_void, usize),
    pub user_data: UserData,
}

impl ForeignAllocator {
    pub fn new(given: tenon_allocator) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            allocate: required(given.allocate, "allocator->allocate")?,
            deallocate: required(given.deallocate, "allocator->deallocate")?,
            user_data: UserData::new(given.user_data, given.release),
        }))
    }
}

// SAFETY: the header asks of the two callbacks what the trait asks of its methods.
unsafe impl Allocator for ForeignAllocator {
    fn allocate(&self, size: usize) -> Option<NonNull<u8>> {
        // SAFETY: the host gave this function for this pointer.
        NonNull::new(unsafe { (self.allocate)(self.user_data.pointer(), size, ALIGNMENT) }.cast())
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, size: usize) {
        // SAFETY: as above, and the caller vouches for the block.
        unsafe { (self.deallocate)(self.user_data.pointer(), block.as_ptr().cast(), size) };
    }
}

fn required<F>(callback: Option<F>, name: &str) -> Result<F> {
    callback.ok_or_else(|| error!(InvalidArgument, "{name} is NULL"))
}
