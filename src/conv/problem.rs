//! The sizes of a 2-D convolution, and of any window that slides over an image.

use std::ops::Range;

use crate::error::{Result, ensure};

/// How a filter or a pooling window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before the first element and after the last.
    pub padding: [usize; 2],
}

impl Window {
    /// A window that leaves its axis as it is.
    pub const UNIT: Self = Self { size: 1, stride: 1, dilation: 1, padding: [0, 0] };

    /// Each setting is at most this, so that their products cannot overflow.
    pub const LIMIT: usize = i32::MAX as usize;

    pub fn check(&self) -> Result<()> {
        let Self { size, stride, dilation, padding } = *self;
        let settings = [("window size", size), ("stride", stride), ("dilation", dilation)];
        for (name, value) in settings {
            let in_range = (1..=Self::LIMIT).contains(&value);
            ensure!(
                in_range,
                InvalidArgument,
                "the {name} is {value}; expected 1 to {}",
                Self::LIMIT
            );
        }
        let in_range = padding.iter().all(|&side| side <= Self::LIMIT);
        ensure!(
            in_range,
            InvalidArgument,
            "the padding is {padding:?}; expected at most {}",
            Self::LIMIT
        );
        Ok(())
    }

    /// The distance that the window covers, its gaps included.
    pub fn extent(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// How many whole windows fit in `input` elements and their padding.
    pub fn output_size(&self, input: usize) -> Result<usize> {
        self.check()?;
        let (padded, extent) = (input + self.padding[0] + self.padding[1], self.extent());
        ensure!(
            extent <= padded,
            InvalidArgument,
            "the window covers {extent} elements, but the padded input has only {padded}"
        );
        Ok((padded - extent) / self.stride + 1)
    }

    /// The input position that a tap reads for an output. It is out of range in the padding.
    #[inline(always)]
    pub fn position(&self, output: usize, tap: usize) -> isize {
        (output * self.stride + tap * self.dilation) as isize - self.padding[0] as isize
    }

    /// The taps that fall inside `input` elements for an output.
    #[inline(always)]
    pub fn taps_inside(&self, output: usize, input: usize) -> Range<usize> {
        steps_inside(self.position(output, 0), self.dilation, self.size, input)
    }
}

/// The `i` below `count` for which `first + i * step` is in `0..limit`.
#[inline(always)]
pub fn steps_inside(first: isize, step: usize, count: usize, limit: usize) -> Range<usize> {
    // Most windows touch no edge, and then nothing is divided.
    if first >= 0 && first as usize + (count - 1) * step < limit {
        return 0..count;
    }
    let steps_to = |position: isize| ((position - first).max(0) as usize).div_ceil(step).min(count);
    steps_to(0)..steps_to(limit as isize)
}

/// The part of a convolution that does not depend on the size of its input.
#[derive(Clone, Copy, Debug)]
pub struct FilterShape {
    /// Input channels, over all groups.
    pub channels: usize,
    /// Output channels, over all groups.
    pub filters: usize,
    pub groups: usize,
    /// The height and the width.
    pub size: [usize; 2],
}

impl FilterShape {
    /// From weights of shape `[filters, channels / groups, height, width]`, or with no height.
    pub fn new(weights: &[usize], groups: usize) -> Self {
        let size =
            if let [_, _, height, width] = *weights { [height, width] } else { [1, weights[2]] };
        Self { channels: weights[1] * groups, filters: weights[0], groups, size }
    }

    /// Whether the input may have any strides. Other filters need a pixel's channels side by side.
    pub fn reads_any_layout(&self) -> bool {
        /// Below this many channels, a filter tap is too short a run for the microkernel.
        const FEW_CHANNELS: usize = 8;
        self.groups == 1 && self.channels < FEW_CHANNELS
    }

    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn group_channels(&self) -> usize {
        self.channels / self.groups
    }

    pub fn group_filters(&self) -> usize {
        self.filters / self.groups
    }

    /// Whether each output channel reads just the input channel of its own number.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.channels && self.groups == self.filters
    }
}

/// A window's path over a batch of images. Pairs are the height and the width.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub batch: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub windows: [Window; 2],
}

impl Sweep {
    /// Output pixels in the whole batch.
    pub fn pixels(&self) -> usize {
        self.batch * self.output[0] * self.output[1]
    }
}

/// The distances in elements between neighbours in a batch of images.
#[derive(Clone, Copy, Debug)]
pub struct ImageStrides {
    pub image: isize,
    pub row: isize,
    pub pixel: isize,
    pub channel: isize,
}

impl ImageStrides {
    /// The offset of a pixel's first channel.
    #[inline(always)]
    pub fn offset(&self, image: usize, y: isize, x: isize) -> isize {
        // Positions far into the padding may wrap, but those offsets are never followed.
        let within = y.wrapping_mul(self.row).wrapping_add(x.wrapping_mul(self.pixel));
        within.wrapping_add(image as isize * self.image)
    }
}
