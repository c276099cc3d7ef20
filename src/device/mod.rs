//! The hardware: which devices exist, and how the CPU is driven.

pub mod cpu;
mod cuda;

use std::fmt;

pub use cuda::{cuda_stream_device, current_cuda_device, set_current_cuda_device};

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
