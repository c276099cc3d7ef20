//! A context's device, and what that of a GPU has besides threads: a stream and its pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Context, ContextOptions};
use crate::device::cuda::{Gpu, Stream};
use crate::device::{CudaStream, Device, DeviceType};
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::memory::{DeviceBuffer, DevicePool, Heap, PinnedPool};

#[derive(Clone)]
pub(super) struct GpuPools {
    device: Arc<DevicePool>,
    pinned: Arc<PinnedPool>,
}

impl ContextOptions {
    pub(super) fn gpu_pools(&self, heap: &Heap) -> Result<Option<GpuPools>> {
        let (device, reserve) = (self.device, self.device_reserve_bytes);
        if device.device_type == DeviceType::Cpu {
            ensure!(
                self.stream.is_none() && reserve == 0,
                InvalidArgument,
                "a stream and a reserve of device memory are for a GPU, but the device is {device}"
            );
            return device.ensure_present().map(|()| None);
        }
        ensure!(
            self.stream != Some(CudaStream::PER_THREAD),
            InvalidArgument,
            "the stream is the per-thread default one; expected one that is the same on all threads"
        );
        let gpu = Gpu::get(device.index)?;
        let stream =
            self.stream.map_or_else(|| Stream::new(gpu), |own| Stream::borrowed(gpu, own))?;
        let device = DevicePool::new(stream, &heap.account, reserve)?;
        Ok(Some(GpuPools { device, pinned: PinnedPool::new(&heap.account) }))
    }
}

impl Context {
    /// The process's own context for a device. All have the threads of [`Self::shared`].
    pub fn shared_on(device: Device) -> Result<Self> {
        static SHARED: Lock<BTreeMap<usize, Context>> = Lock::new(BTreeMap::new());
        if device.device_type == DeviceType::Cpu {
            return device.ensure_present().and_then(|()| Self::shared());
        }
        // A forked child must not be handed its parent's.
        Gpu::get(device.index)?;
        let resources = Self::shared()?.resources;
        SHARED.with(|shared| {
            if let Some(context) = shared.get(&device.index) {
                return Ok(context.clone());
            }
            let options = ContextOptions { device, ..Default::default() };
            let heap = options.heap()?.following_default();
            let gpu = options.gpu_pools(&heap)?;
            let context = Self { resources, heap: Arc::new(heap), gpu };
            Ok(shared.entry(device.index).or_insert(context).clone())
        })
    }

    /// Where its tensors live and its kernels run.
    pub fn device(&self) -> Device {
        self.gpu.as_ref().map_or(Device::CPU, |pools| pools.device.stream().gpu().device())
    }

    /// The stream that its work is queued on, if its device is a GPU.
    pub fn cuda_stream(&self) -> Option<CudaStream> {
        self.gpu.as_ref().map(|pools| pools.device.stream().handle())
    }

    /// Waits for the work that is queued on its stream, if it has one.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.as_ref().map_or(Ok(()), |pools| pools.device.stream().synchronize())
    }

    /// The CPU's context with the same threads and heap, for the part of a GPU's work that runs
    /// there.
    pub(crate) fn host(&self) -> Self {
        Self { resources: self.resources.clone(), heap: self.heap.clone(), gpu: None }
    }

    /// This context or its host's if either is of `device`, and else the process's own for that.
    pub(crate) fn on(&self, device: Device) -> Result<Self> {
        match device {
            Device::CPU => Ok(self.host()),
            _ if device == self.device() => Ok(self.clone()),
            _ => Self::shared_on(device),
        }
    }

    /// For work that has no kernels for a GPU.
    pub(crate) fn ensure_cpu(&self) -> Result<()> {
        let device = self.device();
        ensure!(
            device == Device::CPU,
            Unsupported,
            "the context is of {device}, but this runs only on the CPU"
        );
        Ok(())
    }

    /// It fails for the CPU, as do the other methods that need a GPU.
    pub(crate) fn stream(&self) -> Result<&Stream> {
        Ok(self.gpu_pools()?.device.stream())
    }

    /// Unwritten memory of its GPU, which work on its stream may use at once.
    pub(crate) fn allocate_on_gpu(&self, size: usize) -> Result<DeviceBuffer> {
        DeviceBuffer::new(&self.gpu_pools()?.device, &self.heap().account, size)
    }

    /// Has its GPU's pool hold at least this much, until a release.
    pub(crate) fn reserve_on_gpu(&self, size: usize) -> Result<()> {
        self.gpu_pools()?.device.reserve(size)
    }

    /// A context with the same threads and heap, and a stream and pools of its own on some GPU.
    pub(crate) fn beside(&self, device: Device) -> Result<Self> {
        let gpu = ContextOptions { device, ..Default::default() }.gpu_pools(self.heap())?;
        Ok(Self { gpu, ..self.host() })
    }

    pub(crate) fn pinned_pool(&self) -> Result<&PinnedPool> {
        Ok(&self.gpu_pools()?.pinned)
    }

    fn gpu_pools(&self) -> Result<&GpuPools> {
        self.gpu
            .as_ref()
            .ok_or_else(|| error!(InvalidArgument, "the context is of cpu:0; expected a GPU"))
    }
}
