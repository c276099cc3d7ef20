//! How a plan packs its weights, once or for each run.

use std::fmt;

use super::edge::{Edge, Encoding, Fit, Form};
use super::transfer::transfer;
use crate::context::Context;
use crate::conv::packing::Packing;
use crate::conv::phases::{Taps, select_taps};
use crate::conv::{FilterShape, Mode, Operator, cuda};
use crate::device::Device;
use crate::error::Result;
use crate::gemm::Unpacked;
use crate::memory::{Buffer, DeviceBuffer, Region, Scratch};
use crate::tensor::{DType, Layout, RawParts, Tensor};

/// Weights in the form that a plan's kernel reads. They serve every plan that packs alike, which
/// those that differ only in batch or image size do, so long as they choose the same kernel.
pub struct PackedWeights {
    pub(super) kernel_name: String,
    pub(super) packed: Packed,
}

pub enum Packed {
    Cpu(Format, Buffer),
    Gpu(cuda::Packing, DeviceBuffer),
}

impl PackedWeights {
    /// The memory that they hold.
    pub fn bytes(&self) -> usize {
        match &self.packed {
            Packed::Cpu(_, buffer) => buffer.size(),
            Packed::Gpu(_, buffer) => buffer.size(),
        }
    }

    pub(super) fn device(&self) -> Device {
        match &self.packed {
            Packed::Cpu(..) => Device::CPU,
            Packed::Gpu(_, buffer) => buffer.gpu().device(),
        }
    }
}

impl fmt::Debug for PackedWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedWeights({}, {} bytes)", self.kernel_name, self.bytes())
    }
}

/// Everything that packed weights depend on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    pub operator: Operator,
    pub mode: Mode,
    pub shape: FilterShape,
    /// That of the weights as they are given.
    pub dtype: DType,
    pub encoding: Encoding,
    pub parts: Parts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parts {
    /// The taps of each forward pass, and how they are packed.
    Passes(Vec<([Taps; 2], Packing)>),
    /// A plain array by tap and then by channel, for the integer depthwise kernel.
    ByTap,
}

/// A format, with the place of each of its parts in a buffer.
#[derive(Debug)]
pub struct Packer {
    pub format: Format,
    pub bytes: usize,
    pub parts: Vec<Region<f32>>,
    /// Each filter's sum, where the kernel leaves the input's zero point in.
    pub sums: Option<Region<i32>>,
}

impl Packer {
    pub fn new(format: Format) -> Result<Self> {
        let (mut buffer, shape) = (Scratch::default(), format.shape);
        let parts = match &format.parts {
            Parts::Passes(passes) => passes
                .iter()
                .map(|(_, packing)| buffer.reserve(&[packing.size]))
                .collect::<Result<_>>()?,
            Parts::ByTap => vec![buffer.reserve(&[(shape.taps() * shape.filters).div_ceil(2)])?],
        };
        let sums = (format.encoding.dtype == DType::I8)
            .then(|| buffer.reserve(&[shape.filters]))
            .transpose()?;
        Ok(Self { format, bytes: buffer.bytes(), parts, sums })
    }

    /// The edge at which weights become 32-bit words, unless they are packed as they come.
    pub fn edge(&self, scratch: &mut Scratch) -> Result<Option<Edge>> {
        let Format { dtype, encoding, shape, .. } = self.format;
        if dtype == DType::F32 || self.format.parts == Parts::ByTap {
            return Ok(None);
        }
        let krsc = Layout::row_major(&[
            shape.filters,
            shape.size[0],
            shape.size[1],
            shape.group_channels(),
        ]);
        let form = Form {
            shape: &self.before_encoding(&krsc).shape,
            groups: 1,
            encoding,
            fit: Fit::Contiguous,
        };
        Edge::new(form, dtype == encoding.dtype && !self.swaps_first(), scratch).map(Some)
    }

    /// # Safety
    /// `buffer` must be aligned and writable for its bytes, and the workspace be the edge's.
    pub unsafe fn pack(
        &self,
        context: &Context,
        krsc: &Tensor,
        (edge, workspace): (Option<&Edge>, *mut u8),
        buffer: *mut u8,
    ) -> Result<()> {
        let weights = krsc.view(self.before_encoding(krsc.layout()), 0);
        // SAFETY: the caller vouches for both, each part has its region, and views stay inside.
        unsafe {
            let Parts::Passes(passes) = &self.format.parts else {
                return self.pack_by_tap(context, &weights, buffer);
            };
            let encoded = match edge {
                Some(edge) => edge.admit(context, weights, workspace)?,
                None => weights,
            };
            if let Some(sums) = self.sums {
                sum_filters(
                    encoded.as_slice().expect("the edge gives contiguous bytes"),
                    sums.slice(buffer, 0),
                );
            }
            let words = self.after_encoding(encoded.layout());
            for (&(taps, packing), region) in passes.iter().zip(&self.parts) {
                let (layout, offset) = self.select(&words, taps);
                packing.pack(
                    context,
                    &Unpacked::of(&layout),
                    encoded.as_ptr().cast::<f32>().offset(offset),
                    region.at(buffer, 0),
                )?;
            }
        }
        Ok(())
    }

    /// Dgrad sums over filters, so those are what its words must hold side by side.
    fn swaps_first(&self) -> bool {
        self.format.operator == Operator::Dgrad && self.format.encoding.per_word > 1
    }

    fn before_encoding(&self, krsc: &Layout) -> Layout {
        let shape = self.format.shape;
        let by_group = krsc.reshape(&[
            shape.groups,
            shape.group_filters(),
            shape.size[0],
            shape.size[1],
            shape.group_channels(),
        ]);
        swap_if(self.swaps_first(), by_group.expect("splitting an axis is a view"))
    }

    /// The layout of the words, by group, column, row of taps, tap and depth.
    fn after_encoding(&self, encoded: &Layout) -> Layout {
        let (mut words, per_word) = (encoded.clone(), self.format.encoding.per_word);
        if per_word > 1 {
            words.shape[4] /= per_word;
            words = Layout::row_major(&words.shape);
        }
        swap_if(self.format.operator == Operator::Dgrad && !self.swaps_first(), words)
    }

    /// Some taps of the filter as it lies on the image, and the offset of the first.
    fn select(&self, weights: &Layout, mut taps: [Taps; 2]) -> (Layout, isize) {
        if self.format.mode == Mode::Convolution {
            for (taps, size) in taps.iter_mut().zip(self.format.shape.size) {
                (taps.first, taps.step) = (size - 1 - taps.first, -taps.step);
            }
        }
        select_taps(weights, taps)
    }

    unsafe fn pack_by_tap(
        &self,
        context: &Context,
        weights: &Tensor,
        buffer: *mut u8,
    ) -> Result<()> {
        let (layout, offset) = self.select(
            weights.layout(),
            self.format.shape.size.map(|count| Taps { first: 0, count, step: 1 }),
        );
        let source = weights.view(layout.select(&[2, 3, 0]), offset);
        let parts = RawParts {
            data: buffer,
            dtype: self.format.encoding.dtype,
            shape: source.shape(),
            strides: None,
            read_only: false,
        };
        // SAFETY: the buffer holds these values, and outlives the tensor.
        unsafe {
            transfer(context, &Tensor::from_raw_parts(parts, std::sync::Arc::new(()))?, &source, 0)
        }
    }
}

fn swap_if(swaps: bool, layout: Layout) -> Layout {
    if swaps { layout.select(&[0, 4, 2, 3, 1]) } else { layout }
}

fn sum_filters(weights: &[i8], sums: &mut [i32]) {
    for (filter, sum) in weights.chunks_exact(weights.len() / sums.len()).zip(sums) {
        *sum = filter.iter().map(|&weight| i32::from(weight)).sum();
    }
}
