//! The kernels that there are for each operator and dtype.

use super::geometry::Geometry;
use super::parameters::CHUNK_BYTES;
use crate::conv::{Operator, PlanOptions};
use crate::device::cuda::Kernel;
use crate::device::cuda::kernels::*;
use crate::tensor::DType;

/// What a kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    F16,
    Bf16,
    Tf32,
    F32,
    Bytes,
}

/// A kernel, with the rows and columns of the product that each of its blocks computes.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub kernel: Kernel<ConvProduct>,
    pub size: [usize; 2],
}

impl Numbers {
    pub fn new(geometry: &Geometry, options: &PlanOptions) -> Self {
        match options.dtype {
            DType::F16 => Self::F16,
            DType::BF16 => Self::Bf16,
            DType::F32 if options.allow_tf32 && !geometry.is_depthwise() => Self::Tf32,
            DType::F32 => Self::F32,
            _ => Self::Bytes,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::Tf32 => "tf32",
            Self::F32 => "f32",
            Self::Bytes => "i8",
        }
    }
}

macro_rules! tiles {
    ($($kernel:ident: $rows:literal x $columns:literal),+) => {
        &[$(Tile { kernel: $kernel, size: [$rows, $columns] }),+]
    };
}

/// The kernels of the matrix product. Dgrad of 32-bit numbers is fprop with transposed weights.
#[rustfmt::skip]
pub fn products(operator: Operator, numbers: Numbers) -> &'static [Tile] {
    use {Numbers::*, Operator::*};
    match (operator, numbers) {
        (Fprop, F16) => tiles![CONV_FPROP_F16_128X128: 128 x 128, CONV_FPROP_F16_128X64: 128 x 64,
            CONV_FPROP_F16_64X64: 64 x 64],
        (Dgrad, F16) => tiles![CONV_DGRAD_F16_128X128: 128 x 128, CONV_DGRAD_F16_128X64: 128 x 64,
            CONV_DGRAD_F16_64X64: 64 x 64],
        (Wgrad, F16) => tiles![CONV_WGRAD_F16_128X128: 128 x 128, CONV_WGRAD_F16_64X128: 64 x 128,
            CONV_WGRAD_F16_64X64: 64 x 64],
        (Fprop, Bf16) => tiles![CONV_FPROP_BF16_128X128: 128 x 128, CONV_FPROP_BF16_64X64: 64 x 64],
        (Dgrad, Bf16) => tiles![CONV_DGRAD_BF16_128X128: 128 x 128, CONV_DGRAD_BF16_64X64: 64 x 64],
        (Wgrad, Bf16) => tiles![CONV_WGRAD_BF16_128X128: 128 x 128, CONV_WGRAD_BF16_64X64: 64 x 64],
        (Wgrad, Tf32) => tiles![CONV_WGRAD_TF32_128X128: 128 x 128, CONV_WGRAD_TF32_64X64: 64 x 64],
        (_, Tf32) => tiles![CONV_FPROP_TF32_128X128: 128 x 128, CONV_FPROP_TF32_64X64: 64 x 64],
        (Wgrad, F32) => tiles![CONV_WGRAD_F32_64X128: 64 x 128, CONV_WGRAD_F32_64X64: 64 x 64],
        (_, F32) => tiles![CONV_FPROP_F32_128X64: 128 x 64, CONV_FPROP_F32_64X64: 64 x 64],
        (_, Bytes) => tiles![CONV_FPROP_BYTES_128X128: 128 x 128, CONV_FPROP_BYTES_64X64: 64 x 64],
    }
}

/// For fprop and dgrad, its tile is that of a thread.
pub fn depthwise(operator: Operator, numbers: Numbers) -> Tile {
    use Numbers::*;
    if operator == Operator::Wgrad {
        let kernel = match numbers {
            F16 => CONV_DEPTHWISE_WGRAD_F16,
            Bf16 => CONV_DEPTHWISE_WGRAD_BF16,
            _ => CONV_DEPTHWISE_WGRAD_F32,
        };
        let size = [CONV_DEPTHWISE_TAPS, 4 * CONV_DEPTHWISE_QUADS];
        return Tile { kernel, size: size.map(|size| size as usize) };
    }
    let kernel = match numbers {
        F16 => CONV_DEPTHWISE_FORWARD_F16,
        Bf16 => CONV_DEPTHWISE_FORWARD_BF16,
        Tf32 | F32 => CONV_DEPTHWISE_FORWARD_F32,
        Bytes => CONV_DEPTHWISE_FORWARD_BYTES,
    };
    Tile { kernel, size: [1, 4] }
}

impl Tile {
    /// What the pipeline of a matrix product takes.
    pub fn shared_bytes(&self) -> usize {
        (CONV_STAGES * CONV_STAGE_BYTES) as usize * (self.size[0] + self.size[1])
    }

    /// How many it takes to cover `rows` and `columns`, along each.
    pub fn counts(&self, rows: usize, columns: usize) -> [usize; 2] {
        [rows.div_ceil(self.size[0]), columns.div_ceil(self.size[1])]
    }
}

/// The stages of the pipeline in a whole sum. Unless it is wgrad's, that has so many `taps`.
pub fn stages(geometry: &Geometry, taps: usize) -> usize {
    let (stage, a) = (CONV_STAGE_BYTES as usize, &geometry.forms[0]);
    match (geometry.operator == Operator::Wgrad, geometry.is_depthwise()) {
        (true, true) => geometry.pixels().div_ceil((CONV_THREADS / CONV_DEPTHWISE_QUADS) as usize),
        (true, false) => geometry.pixels().div_ceil(stage / a.element_bytes),
        (false, true) => 1,
        (false, false) => (taps * a.chunks()).div_ceil(stage / CHUNK_BYTES).max(1),
    }
}
