//! The form in which a kernel reads an operand, and the copy that gives it to any other.

use super::View;
use super::parameters::CHUNK_BYTES;
use super::phases::Line;
use crate::device::cuda::DevicePtr;
use crate::device::cuda::kernels::{ConvSource, ConvStaging, Divisor};

/// Which of a view's axes a kernel takes as what. The last is the one that must be contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Image, row, column, group, channel.
    Images,
    /// The same, but with evenly spaced pixels.
    Pixels,
    /// Filter, row, column, group, channel.
    ByFilter,
    /// Channel, row, column, group, filter.
    ByChannel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub order: Order,
    pub outer: [usize; 3],
    pub groups: usize,
    /// The size of the last axis.
    pub run: usize,
    pub element_bytes: usize,
    /// If there is one, each column holds the runs of all the taps of one of its outputs.
    pub unrolled: Option<Line>,
}

/// A view's strides in bytes, in the order of a form's axes.
struct Strides {
    outer: [isize; 3],
    group: isize,
    element: isize,
}

impl Form {
    fn line(&self) -> Line {
        self.unrolled.unwrap_or(Line::pointwise(self.outer[2]))
    }

    /// The chunks of one group at one column, the last of which may be padded.
    pub fn chunks(&self) -> usize {
        (self.line().taps * self.run * self.element_bytes).div_ceil(CHUNK_BYTES)
    }

    /// The chunks of a copy.
    pub fn total_chunks(&self) -> usize {
        let sizes = [self.outer[0], self.outer[1], self.line().output, self.groups, self.chunks()];
        sizes.into_iter().fold(1, usize::saturating_mul)
    }

    /// The stride of an axis of size 1 means nothing, and becomes one that suits any kernel.
    fn strides(&self, view: &View) -> Strides {
        let [first, row, column, last] =
            view.strides.map(|stride| stride.wrapping_mul(self.element_bytes as isize));
        let (outer, group, element) = match self.order {
            Order::Images | Order::Pixels => (first, last.wrapping_mul(self.run as isize), last),
            Order::ByFilter => (first, first.wrapping_mul(self.outer[0] as isize), last),
            Order::ByChannel => (last, first.wrapping_mul(self.run as isize), first),
        };
        let real = |size: usize, stride: isize| if size > 1 { stride } else { 0 };
        Strides {
            outer: [0, 1, 2].map(|axis| real(self.outer[axis], [outer, row, column][axis])),
            group: real(self.groups, group),
            element,
        }
    }

    /// The view as it is, if a kernel can read that.
    pub fn direct(&self, view: &View) -> Option<ConvSource> {
        let Strides { outer, group, element } = self.strides(view);
        let is_whole = |bytes: usize| bytes.is_multiple_of(CHUNK_BYTES);
        let has_chunks = self.unrolled.is_none()
            && element == self.element_bytes as isize
            && is_whole(self.run * self.element_bytes)
            && is_whole(view.address.0 as usize);
        let in_chunks = |stride: isize| {
            let bytes = usize::try_from(stride).ok().filter(|&bytes| is_whole(bytes))?;
            u32::try_from(bytes / CHUNK_BYTES).ok()
        };
        let mut strides = [in_chunks(outer[0])?, in_chunks(outer[1])?, in_chunks(outer[2])?];
        let group_stride = in_chunks(group)?;
        let axes = self.outer.into_iter().zip(strides).chain([(self.groups, group_stride)]);
        let span =
            axes.fold(self.chunks(), |span, (size, stride)| span + (size - 1) * stride as usize);
        if self.order == Order::Pixels {
            strides[2] = self.pixel_stride(strides)?;
        }
        let source = ConvSource { data: view.address, strides, group_stride };
        (has_chunks && u32::try_from(span).is_ok()).then_some(source)
    }

    /// The distance between pixels, if it is always the same.
    fn pixel_stride(&self, strides: [u32; 3]) -> Option<u32> {
        let mut axes = self.outer.into_iter().zip(strides).rev().filter(|&(size, _)| size > 1);
        let (mut pixels, step) = axes.next().unwrap_or((1, 0));
        for (size, stride) in axes {
            if stride as usize != pixels * step as usize {
                return None;
            }
            pixels *= size;
        }
        Some(step)
    }

    /// The copy at an address.
    pub fn copied(&self, address: DevicePtr) -> ConvSource {
        let column = self.groups * self.chunks();
        let row = self.line().output * column;
        let strides = [self.outer[1] * row, row, column].map(|stride| stride as u32);
        ConvSource { data: address, strides, group_stride: self.chunks() as u32 }
    }

    /// What makes that copy. `padding` has the bits of an element that counts as zero.
    pub fn staging(&self, view: &View, target: DevicePtr, padding: u32) -> ConvStaging {
        let (Strides { outer, group, element }, line) = (self.strides(view), self.line());
        ConvStaging {
            source: view.address,
            target,
            strides: outer.map(|stride| stride as i64),
            group_stride: group as i64,
            channel_stride: element as i64,
            chunks: Divisor::new(self.chunks()),
            groups: Divisor::new(self.groups),
            columns: Divisor::new(line.output),
            rows: Divisor::new(self.outer[1]),
            channels: Divisor::new(self.run),
            count: self.total_chunks() as u32,
            taps: line.taps as u32,
            width: line.input as u32,
            stride: line.stride as u32,
            origin: line.origin as i32,
            dilation: line.dilation as i32,
            padding,
        }
    }
}
