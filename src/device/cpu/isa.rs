//! The instruction sets that kernels are compiled for, and the choice among them.

use std::fmt;
use std::str::FromStr;

use super::simd::Cpu;
use crate::error::{Error, Result, error};

/// An instruction set with kernels of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, which runs everywhere.
    Portable,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 F and BW.
    Avx512,
    /// 64-bit Arm.
    Neon,
}

impl Isa {
    /// Every instruction set; of those that one machine has, the later is the faster.
    pub const ALL: &[Self] = &[Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];

    /// The name that `TENON_ISA` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }

    /// Whether this machine can run it.
    pub fn is_available(self) -> bool {
        Cpu::new(self).is_ok()
    }

    /// The one that `TENON_ISA` names, or else the fastest available.
    pub(crate) fn preferred() -> Result<Self> {
        let Some(name) = std::env::var_os("TENON_ISA").filter(|name| !name.is_empty()) else {
            let fastest = Self::ALL.iter().rfind(|isa| isa.is_available());
            return Ok(*fastest.unwrap_or(&Self::Portable));
        };
        let forced = name.to_string_lossy().parse().and_then(Cpu::new);
        forced.map(Cpu::isa).map_err(|error| error.about("TENON_ISA"))
    }
}

impl FromStr for Isa {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|isa| isa.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|isa| isa.name()).collect();
            error!(InvalidArgument, "unknown instruction set {name:?}; expected one of {known:?}")
        })
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
