//! Test operands in awkward places.

use std::sync::Arc;

use fastrand::Rng;

use crate::tensor::{DType, Element, Layout, RawParts, Scalar, Tensor, with_element};
use crate::testing::{Guard, Guarded};

/// How a tensor lies in memory.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    Contiguous,
    /// With the channels innermost, and unused room after each pixel's.
    Gapped,
    /// With the axes in any order, and some of them backwards.
    Shuffled,
    Unaligned,
}

impl Placement {
    pub fn random(rng: &mut Rng) -> Self {
        match rng.usize(..10) {
            0 | 1 => Self::Gapped,
            2 => Self::Shuffled,
            3 => Self::Unaligned,
            _ => Self::Contiguous,
        }
    }

    /// The layout of a tensor whose channels are along `channel_axis`.
    fn layout(self, shape: &[usize], channel_axis: usize, rng: &mut Rng) -> Layout {
        let (mut order, mut padded) = (Vec::from_iter(0..shape.len()), shape.to_vec());
        match self {
            Self::Contiguous | Self::Unaligned => {}
            Self::Gapped => {
                order.sort_by_key(|&axis| axis == channel_axis);
                padded[channel_axis] += rng.usize(1..=4);
            }
            Self::Shuffled => rng.shuffle(&mut order),
        }
        let mut strides = Layout::dense(&padded, &order).strides;
        if let Self::Shuffled = self {
            strides.iter_mut().filter(|_| rng.bool()).for_each(|stride| *stride = -*stride);
        }
        Layout { shape: shape.into(), strides }
    }
}

/// What to make a tensor of.
pub struct Recipe<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub channel_axis: usize,
    pub placement: Placement,
    pub guard: Guard,
}

impl Recipe<'_> {
    /// A tensor of `value()`s, between whose elements every byte is 0xFF.
    pub fn make(&self, rng: &mut Rng, mut value: impl FnMut(&mut Rng) -> f64) -> Tensor {
        let (layout, size) =
            (self.placement.layout(self.shape, self.channel_axis, rng), self.dtype.size());
        let (extent, shift) =
            (layout.extent(), usize::from(matches!(self.placement, Placement::Unaligned)));
        let mut memory = Guarded::new(extent.len() * size + 2 * shift, self.guard);
        let bytes = &mut memory.bytes()[shift..];
        for index in 0..layout.count() {
            let place =
                &mut bytes[(layout.offset_of(index) - extent.start) as usize * size..][..size];
            with_element!(self.dtype, T => place.copy_from_slice(bytemuck::bytes_of(&T::from_scalar(Scalar::Float(value(rng))))));
        }
        let data = bytes[-extent.start as usize * size..].as_mut_ptr();
        let parts = RawParts {
            data,
            dtype: self.dtype,
            shape: self.shape,
            strides: Some(&layout.strides),
            read_only: false,
        };
        // SAFETY: the memory covers the layout's extent, and the tensor keeps it.
        unsafe { Tensor::from_raw_parts(parts, Arc::new(memory)) }.unwrap()
    }
}

/// The elements in row-major order.
pub fn values(tensor: &Tensor) -> Vec<f64> {
    with_element!(tensor.dtype(), T => tensor.to_vec::<T>().unwrap().iter().map(|value| value.to_scalar().to_f64()).collect())
}

/// Whether all the bytes between a tensor's elements are still 0xFF.
pub fn gaps_are_untouched(tensor: &Tensor) -> bool {
    let (layout, size) = (tensor.layout(), tensor.dtype().size());
    let start = layout.extent().start;
    // SAFETY: a recipe's tensor owns every byte of its extent.
    let mut bytes = unsafe {
        std::slice::from_raw_parts(
            tensor.as_ptr().offset(start * size as isize),
            tensor.addresses().len(),
        )
    }
    .to_vec();
    (0..layout.count()).for_each(|index| {
        bytes[(layout.offset_of(index) - start) as usize * size..][..size].fill(0xFF)
    });
    bytes.iter().all(|&byte| byte == 0xFF)
}

/// A contiguous `f32` tensor of numbers between `low` and 1.
pub fn uniform(shape: [usize; 4], low: f32, rng: &mut Rng) -> Tensor {
    let values = (0..shape.iter().product()).map(|_: usize| low + rng.f32() * (1.0 - low));
    Tensor::from_vec(&shape, values.collect()).unwrap()
}
