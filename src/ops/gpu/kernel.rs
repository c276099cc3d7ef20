//! An operator's work on a GPU, as launches whose addresses are filled in when they are queued.

use super::residents::Packer;
use crate::device::cuda::kernels::IndexFault;
use crate::device::cuda::{DevicePtr, Kernel, Launch, Params, Stream};
use crate::error::{Error, Result};
use crate::memory::ALIGNMENT;
use crate::tensor::Tensor;

/// Kernels keep offsets in 32 bits. A step with a tensor that spans more runs on the CPU.
pub const MOST_ELEMENTS: usize = (1 << 31) - 1;

/// One of a kernel's addresses.
#[derive(Clone, Copy, Debug)]
pub enum At {
    Null,
    /// Null if that input is left out.
    Input(usize),
    Output(usize),
    /// Some bytes into the workspace.
    Workspace(usize),
    Table,
    Fault(usize),
}

/// The addresses for one run of a kernel.
#[derive(Clone, Copy)]
pub struct GpuIo<'a> {
    pub inputs: &'a [DevicePtr],
    pub outputs: &'a [DevicePtr],
    pub table: DevicePtr,
    pub workspace: DevicePtr,
    /// A cleared [`IndexFault`] for each of [`GpuKernel::faults`].
    pub faults: DevicePtr,
    pub seed: u64,
}

impl GpuIo<'_> {
    pub fn at(&self, at: At) -> DevicePtr {
        match at {
            At::Null => DevicePtr::NULL,
            At::Input(index) => self.inputs.get(index).copied().unwrap_or_default(),
            At::Output(index) => self.outputs[index],
            At::Workspace(offset) => self.workspace.plus(offset),
            At::Table => self.table,
            At::Fault(index) => self.faults.plus(index * size_of::<IndexFault>()),
        }
    }
}

type Queue = dyn Fn(&Stream, &GpuIo) -> Result<()> + Send + Sync;
type Measure = dyn Fn(&GpuIo) -> Result<usize> + Send + Sync;
type Explain = dyn Fn(i64) -> Error + Send + Sync;

/// Making one takes no memory of a GPU, and queuing it neither allocates nor waits.
#[derive(Default)]
pub struct GpuKernel {
    /// What profiles call it.
    pub name: &'static str,
    /// Two for each multiply-add of a convolution or matrix product.
    pub flops: u64,
    /// Whether it takes any dtype. Otherwise it is used only where the first input is `f32`.
    pub takes_any_dtype: bool,
    /// The constant input that it wants packed, and how.
    pub packer: Option<(usize, Packer)>,
    /// A constant of its own.
    pub table: Option<Tensor>,
    /// For each list of indices that it checks, the error that a bad one is.
    pub faults: Vec<Box<Explain>>,
    launches: Vec<Box<Queue>>,
    scratch_bytes: usize,
    /// The workspace that comes after the scratch, and depends on how the operands are aligned.
    pub(super) further_bytes: Option<Box<Measure>>,
}

impl GpuKernel {
    /// The kernel that `build` makes, unless that gives up.
    pub fn of(name: &'static str, build: impl FnOnce(&mut Self) -> Option<()>) -> Option<Self> {
        let mut kernel = Self { name, ..Self::default() };
        build(&mut kernel).map(|()| kernel)
    }

    /// Room in the workspace for this many `f32`s.
    pub fn scratch(&mut self, floats: usize) -> At {
        let offset = self.scratch_bytes;
        self.scratch_bytes += (floats * size_of::<f32>()).next_multiple_of(ALIGNMENT);
        At::Workspace(offset)
    }

    /// The addresses count only modulo 16, and that of the workspace is a multiple.
    pub fn workspace_bytes(&self, io: &GpuIo) -> Result<usize> {
        let further = self.further_bytes.as_ref().map_or(Ok(0), |measure| measure(io))?;
        Ok(self.scratch_bytes + further)
    }

    /// # Safety
    /// The addresses must be on the stream's GPU, valid for the site's layouts until the work is
    /// done, and aligned as those that [`Self::workspace_bytes`] was given.
    pub unsafe fn queue(&self, stream: &Stream, io: &GpuIo) -> Result<()> {
        self.launches.iter().try_for_each(|launch| launch(stream, io))
    }

    /// Adds work that is called only from [`Self::queue`], and so may rely on what that demands.
    pub(super) fn add(
        &mut self,
        queue: impl Fn(&Stream, &GpuIo) -> Result<()> + Send + Sync + 'static,
    ) {
        self.launches.push(Box::new(queue));
    }

    pub(super) fn skip_last_if(
        &mut self,
        is_idle: impl Fn(&GpuIo) -> bool + Send + Sync + 'static,
    ) {
        if let Some(last) = self.launches.pop() {
            self.add(move |stream, io| if is_idle(io) { Ok(()) } else { last(stream, io) });
        }
    }

    /// Adds a kernel that shares out `items`, and whose parameters keep it within the site.
    pub fn launch<P: Params + Send + Sync>(
        &mut self,
        (kernel, items): (Kernel<P>, usize),
        params: impl Fn(&GpuIo) -> P + Send + Sync + 'static,
    ) {
        self.add(move |stream, io| {
            // SAFETY: `queue` demands addresses that are valid for the site.
            unsafe { stream.launch(kernel, Launch::for_items(stream.gpu(), items), &params(io)) }
        });
    }

    /// Adds the zeroing of some of the site's floats.
    pub fn clear(&mut self, target: At, floats: usize) {
        // SAFETY: `queue` demands addresses that are valid for the site.
        self.add(move |stream, io| unsafe {
            stream.fill(io.at(target), 0, floats * size_of::<f32>())
        });
    }
}
