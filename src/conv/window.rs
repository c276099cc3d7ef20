//! The sizes that kernels work with: a filter's, and those of any window that slides over an image.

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

    /// What some outputs read of `input` rows.
    pub fn reading(&self, outputs: Range<usize>, input: usize) -> Reading {
        let top = self.position(outputs.start, 0);
        let bottom = self.position(outputs.end - 1, self.size - 1) + 1;
        // A last window may overhang the padding, and an average must know where that ends.
        let below = ((bottom - input as isize).max(0) as usize).min(self.padding[1]);
        Reading {
            rows: top.max(0) as usize..bottom.clamp(0, input as isize) as usize,
            padding: [(-top).max(0) as usize, below],
        }
    }

    /// The taps that fall inside `input` elements for an output.
    #[inline(always)]
    pub fn taps_inside(&self, output: usize, input: usize) -> Range<usize> {
        steps_inside(self.position(output, 0), self.dilation, self.size, input)
    }
}

/// The input of a band of outputs.
#[derive(Debug)]
pub struct Reading {
    pub rows: Range<usize>,
    /// Above and below those rows.
    pub padding: [usize; 2],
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Two for each multiply-add of a direct convolution, those with padding included.
    pub fn flops(&self, sweep: &Sweep) -> u64 {
        let sizes = [sweep.pixels(), self.filters, self.taps(), self.group_channels()];
        sizes.into_iter().fold(2, |flops, size| flops.saturating_mul(size as u64))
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

    /// The image, row and column of an output pixel that is counted through the batch.
    #[inline(always)]
    pub fn locate(&self, pixel: usize) -> [usize; 3] {
        let [height, width] = self.output;
        [pixel / width / height, pixel / width % height, pixel % width]
    }

    /// Whether each output pixel reads just the input pixel in its own place.
    pub fn is_pointwise(&self) -> bool {
        self.windows == [Window::UNIT; 2] && self.output == self.input
    }

    /// The height and width that the windows pass over, padding included.
    pub fn reach(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            (self.output[axis] - 1) * self.windows[axis].stride + self.windows[axis].extent()
        })
    }
}
