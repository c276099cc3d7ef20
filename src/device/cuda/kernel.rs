//! Kernels, which are loaded on a GPU when they are first launched there.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::io::Read;
use std::marker::PhantomData;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::{self, CUjit_option};
use lzma_rust2::Lzma2Reader;

use super::driver::driver;
use super::kernels::{ENTRIES, MODULES, WINDOW_BYTES};
use super::{Gpu, Stream};
use crate::error::{Result, error};
use crate::fork::Lock;

/// The PTX of one source file.
pub(super) struct Module {
    pub name: &'static str,
    pub packed: &'static [u8],
}

pub(super) struct Entry {
    pub name: &'static CStr,
    pub module: usize,
}

/// A struct of `kernels/params` that kernels take as their argument.
pub trait Params: Copy + 'static {}

/// A kernel that takes a `P`.
#[derive(Clone, Copy)]
pub struct Kernel<P> {
    entry: usize,
    params: PhantomData<P>,
}

impl<P: Params> Kernel<P> {
    pub(super) const fn at(entry: usize) -> Self {
        Self { entry, params: PhantomData }
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ENTRIES[self.entry].name.fmt(f)
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// How many blocks. With none along any axis, nothing is launched.
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    /// The size of `dynamic_shared`.
    pub shared_bytes: usize,
}

impl Launch {
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }

    /// Blocks of 256, for a kernel that loops over `count` items with `first_item` and `item_step`.
    pub fn for_items(gpu: &Gpu, count: usize) -> Self {
        const THREADS: usize = 256;
        // Several waves of blocks, so that the last one leaves little of the GPU idle.
        Self::new(count.div_ceil(THREADS).min(32 * gpu.multiprocessors), THREADS)
    }
}

impl Stream {
    /// Queues a kernel. `params` is copied.
    ///
    /// # Safety
    /// The kernel must touch only memory that it may, which stays valid until it is done.
    pub unsafe fn launch<P: Params>(
        &self,
        kernel: Kernel<P>,
        launch: Launch,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the build script has paired the kernel with `P`.
        unsafe { self.launch_entry(kernel.entry, launch, ptr::from_ref(params).cast()) }
    }

    unsafe fn launch_entry(
        &self,
        entry: usize,
        launch: Launch,
        params: *const c_void,
    ) -> Result<()> {
        if launch.blocks.contains(&0) {
            return Ok(());
        }
        // The driver refuses what is too large, as it does the largest number.
        let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
        let ([x, y, z], [width, height, depth]) =
            (launch.blocks.map(narrow), launch.threads.map(narrow));
        let (gpu, shared, mut arguments) =
            (self.gpu(), narrow(launch.shared_bytes), [params.cast_mut()]);
        let (arguments, none) = (arguments.as_mut_ptr(), null_mut());
        // SAFETY: the driver only reads the argument, and the caller vouches for the rest.
        let queue = |function| unsafe {
            let Some(chain) = self.chain() else {
                let raw = self.raw()?;
                return driver!(cuLaunchKernel(
                    function, x, y, z, width, height, depth, shared, raw, arguments, none
                ));
            };
            chain.add_kernel(&sys::CUDA_KERNEL_NODE_PARAMS {
                func: function,
                gridDimX: x,
                gridDimY: y,
                gridDimZ: z,
                blockDimX: width,
                blockDimY: height,
                blockDimZ: depth,
                sharedMemBytes: shared,
                kernelParams: arguments,
                extra: none,
                kern: null_mut(),
                ctx: null_mut(),
            })
        };
        let name = ENTRIES[entry].name;
        gpu.enter(|| {
            queue(gpu.loaded.function(gpu, entry)?)
                .map_err(|error| error.about(format_args!("{name:?} with {launch:?}")))
        })
    }
}

/// The modules and functions that one GPU has loaded. NULL stands for those that it has not.
pub(super) struct Loaded {
    modules: Lock<Vec<sys::CUmodule>>,
    functions: Vec<AtomicPtr<sys::CUfunc_st>>,
}

impl Loaded {
    pub fn new() -> Self {
        let functions = ENTRIES.iter().map(|_| AtomicPtr::default()).collect();
        Self { modules: Lock::new(vec![null_mut(); MODULES.len()]), functions }
    }

    /// The GPU's context must be current.
    fn function(&self, gpu: &Gpu, entry: usize) -> Result<sys::CUfunction> {
        let known = self.functions[entry].load(Ordering::Acquire);
        if !known.is_null() {
            return Ok(known);
        }
        let Entry { name, module } = ENTRIES[entry];
        let function = self.modules.with(|modules| {
            if modules[module].is_null() {
                modules[module] = load(&MODULES[module])?;
            }
            find_function(gpu, modules[module], name)
        })?;
        self.functions[entry].store(function, Ordering::Release);
        Ok(function)
    }
}

fn load(module: &Module) -> Result<sys::CUmodule> {
    let mut ptx = Vec::new();
    let unpacked = Lzma2Reader::new(module.packed, WINDOW_BYTES, None).read_to_end(&mut ptx);
    unpacked.map_err(|error| error!(Internal, "the PTX of {}: {error}", module.name))?;
    ptx.push(0);

    let (mut loaded, mut log) = (null_mut(), [0_u8; 1024]);
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
    // SAFETY: the text ends with a NUL, and the log has the size that is given.
    let outcome = unsafe {
        driver!(cuModuleLoadDataEx(&mut loaded, ptx.as_ptr().cast(), 2, options, values))
    };
    outcome.map(|()| loaded).map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        error.about(format_args!("loading {}.cu (the driver's log is {log:?})", module.name))
    })
}

/// Also lifts the limit of 48 KB on its shared memory. That costs a launch with less nothing.
fn find_function(gpu: &Gpu, module: sys::CUmodule, name: &CStr) -> Result<sys::CUfunction> {
    let (mut function, mut fixed) = (null_mut(), 0);
    // SAFETY: the module is loaded in the current context, and never unloaded.
    unsafe {
        driver!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        driver!(cuFuncGetAttribute(&mut fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))?;
        let room = gpu.max_shared_bytes as i32 - fixed;
        driver!(cuFuncSetAttribute(
            function,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            room
        ))?;
    }
    Ok(function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_ptx_stays_small() {
        let bytes: usize = MODULES.iter().map(|module| module.packed.len()).sum();
        assert!(bytes < 700_000, "{bytes} bytes");
    }
}
