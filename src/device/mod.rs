//! The hardware: which devices exist, and how they are driven.

pub mod cpu;
pub(crate) mod cuda;

use std::fmt;

pub use cuda::{
    CudaStream, IpcHandle, cuda_address_device, cuda_stream_device, current_cuda_device,
    set_current_cuda_device,
};

use crate::error::{Result, ensure};

/// A family of devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceType {
    /// The host's processors and memory, which count as one device.
    #[default]
    Cpu,
    /// NVIDIA GPUs.
    Cuda,
}

impl DeviceType {
    /// How many such devices this process can use. With no CUDA driver there are no GPUs.
    pub fn count(self) -> Result<usize> {
        match self {
            Self::Cpu => Ok(1),
            Self::Cuda => cuda::device_count(),
        }
    }
}

/// Where memory lives and kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The device's family.
    pub device_type: DeviceType,
    /// Its number within that family, from 0.
    pub index: usize,
}

impl Device {
    /// The host.
    pub const CPU: Self = Self { device_type: DeviceType::Cpu, index: 0 };

    /// The GPU with this number.
    pub const fn cuda(index: usize) -> Self {
        Self { device_type: DeviceType::Cuda, index }
    }

    /// Whether its kernels can be given the memory of `owner`, as a GPU's can that of its peers.
    pub fn can_access(self, owner: Self) -> Result<bool> {
        match (self.device_type, owner.device_type) {
            (DeviceType::Cuda, DeviceType::Cuda) => {
                cuda::Gpu::get(self.index)?.can_access(cuda::Gpu::get(owner.index)?)
            }
            _ => Ok(self == owner),
        }
    }

    /// The maker's name for the device.
    pub fn name(self) -> Result<String> {
        self.ensure_present()?;
        match self.device_type {
            DeviceType::Cpu => Ok(cpu::model_name()),
            DeviceType::Cuda => cuda::device_name(self.index),
        }
    }

    pub(crate) fn ensure_present(self) -> Result<()> {
        let count = self.device_type.count()?;
        ensure!(count > 0, Device, "there is no device {self}: {}", cuda::absence());
        ensure!(self.index < count, Device, "there is no device {self}: found {count} of its type");
        Ok(())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device_type {
            DeviceType::Cpu => write!(f, "cpu:{}", self.index),
            DeviceType::Cuda => write!(f, "cuda:{}", self.index),
        }
    }
}
