//! Tensors in the memory of a GPU.

use std::ptr;
use std::sync::Arc;

use super::{DType, Layout, Owner, RawParts, Tensor};
use crate::context::Context;
use crate::device::cuda::{DevicePtr, Gpu, Stream};
use crate::device::{CudaStream, Device, DeviceType, IpcHandle};
use crate::error::{Result, ensure, error};
use crate::memory::DeviceBuffer;

impl Tensor {
    /// Wraps the memory of any device without a copy. On a GPU it must be aligned for the dtype,
    /// and dropping the last tensor that shares it waits for Tenon's work on it.
    ///
    /// # Safety
    /// As for [`Self::from_raw_parts`].
    pub unsafe fn from_device_parts(
        device: Device,
        parts: RawParts<'_>,
        owner: Owner,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the memory, and only a host's is read through this view.
        let view = unsafe { Self::from_raw_parts(parts, owner.clone()) }?;
        if device.device_type == DeviceType::Cpu {
            return device.ensure_present().map(|()| view);
        }
        let (gpu, addresses) = (Gpu::get(device.index)?, view.addresses());
        if !addresses.is_empty() {
            let (data, dtype) = (view.data, view.dtype);
            ensure!(
                view.is_aligned(),
                InvalidArgument,
                "data is {data:p}; expected an address on {device} that is aligned for {dtype}"
            );
            gpu.ensure_holds(addresses.clone())?;
        }
        let start = DevicePtr(addresses.start as u64);
        let buffer = DeviceBuffer::foreign(gpu, start, addresses.len(), owner);
        Ok(Self { owner: Arc::new(buffer), ..view })
    }

    /// Allocates a tensor on the context's GPU, in a layout that has no gaps, and does not clear
    /// it.
    pub(crate) fn unwritten_on_gpu(
        context: &Context,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let buffer = context.allocate_on_gpu(layout.count() * dtype.size());
        let buffer = buffer.map_err(|e| e.about(format_args!("{dtype} {:?}", layout.shape)))?;
        Ok(Self::in_device_buffer(Arc::new(buffer), 0, dtype, layout))
    }

    /// The elements that start `offset` bytes into a buffer.
    pub(crate) fn in_device_buffer(
        buffer: Arc<DeviceBuffer>,
        offset: usize,
        dtype: DType,
        layout: Layout,
    ) -> Self {
        let data = ptr::without_provenance_mut(buffer.start().plus(offset).0 as usize);
        let (start, size) = (buffer.start().0 as usize, buffer.size());
        let tensor = Self { data, dtype, layout, read_only: false, owner: buffer };
        let own = tensor.addresses();
        assert!(start <= own.start && own.end <= start + size, "a tensor must lie in its buffer");
        tensor
    }

    /// Allocates a row-major tensor of zeros on the context's GPU, which has an
    /// [`Self::ipc_handle`].
    pub fn shareable_zeros(context: &Context, dtype: DType, shape: &[usize]) -> Result<Self> {
        let (gpu, layout) = (context.stream()?.gpu(), Layout::checked(shape, None)?);
        let size = layout.count() * dtype.size();
        let buffer = DeviceBuffer::shareable(gpu, &context.heap().account, size)?;
        Self::in_device_buffer(Arc::new(buffer), 0, dtype, layout).cleared(context.stream()?)
    }

    /// Waits for the work on a shareable tensor, and gives what another process needs to open it.
    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        let buffer = self.device_buffer().ok_or_else(|| {
            error!(InvalidArgument, "the tensor is on {}; expected a GPU", self.device())
        })?;
        let handle = buffer.ipc_handle()?;
        ensure!(
            self.first_element() == buffer.start() && self.is_contiguous(),
            InvalidArgument,
            "the tensor is a view of a shareable one; expected that one"
        );
        buffer.synchronize().map(|()| handle)
    }

    /// Maps another process's shareable tensor for the context's GPU, which must hold it or have
    /// peer access to the one that does.
    ///
    /// # Safety
    /// That process must keep its tensor for as long as the result lives.
    pub unsafe fn open_ipc(
        context: &Context,
        handle: &IpcHandle,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let (gpu, layout) = (context.stream()?.gpu(), Layout::checked(shape, None)?);
        let buffer = DeviceBuffer::open(gpu, handle, layout.count() * dtype.size())?;
        Ok(Self::in_device_buffer(Arc::new(buffer), 0, dtype, layout))
    }

    /// Queues the clearing of a tensor that has no gaps.
    pub(super) fn cleared(self, stream: &Stream) -> Result<Self> {
        // SAFETY: these are the tensor's bytes, and its buffer outlives the work on it.
        unsafe { stream.fill(self.write_on(stream)?, 0, self.addresses().len()) }?;
        Ok(self)
    }

    /// Its memory, if that is a GPU's.
    pub(crate) fn device_buffer(&self) -> Option<&DeviceBuffer> {
        self.owner.downcast_ref()
    }

    /// The first element, for work about to be queued on `stream`, which waits for the last write.
    /// The tensor must be on the stream's GPU, and may be dropped once the work is queued.
    pub(crate) fn read_on(&self, stream: &Stream) -> Result<DevicePtr> {
        self.buffer_on(stream.gpu())?.read_on(stream).map(|_| self.first_element())
    }

    /// As [`Self::read_on`], for work that writes, which waits for earlier reads too.
    pub(crate) fn write_on(&self, stream: &Stream) -> Result<DevicePtr> {
        ensure!(!self.read_only, InvalidArgument, "the tensor is read-only");
        self.buffer_on(stream.gpu())?.write_on(stream).map(|_| self.first_element())
    }

    /// As [`Self::read_on`], for a tensor on any GPU. Only a copy needs no peer access.
    pub(crate) fn read_from_peer_on(&self, stream: &Stream) -> Result<DevicePtr> {
        let buffer = self.device_buffer().map_or_else(|| self.buffer_on(stream.gpu()), Ok)?;
        buffer.read_on(stream).map(|_| self.first_element())
    }

    /// Has Tenon's later work on the tensor wait for what is queued on the host's stream so far.
    pub fn wait_for_stream(&self, stream: CudaStream) -> Result<()> {
        self.device_buffer().map_or(Ok(()), |buffer| buffer.wait_for(stream))
    }

    /// Has what the host queues next on its stream wait for Tenon's work on the tensor so far.
    pub fn hand_to_stream(&self, stream: CudaStream) -> Result<()> {
        self.device_buffer().map_or(Ok(()), |buffer| buffer.hand_to(stream))
    }

    /// Waits for Tenon's work on the tensor.
    pub fn synchronize(&self) -> Result<()> {
        self.device_buffer().map_or(Ok(()), DeviceBuffer::synchronize)
    }

    fn first_element(&self) -> DevicePtr {
        DevicePtr(self.data.addr() as u64)
    }

    fn buffer_on(&self, gpu: &Gpu) -> Result<&DeviceBuffer> {
        self.device_buffer().filter(|buffer| buffer.gpu() == gpu).ok_or_else(|| {
            error!(InvalidArgument, "the tensor is on {}; expected {}", self.device(), gpu.device())
        })
    }
}
