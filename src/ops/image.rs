//! What convolution and pooling share: ONNX's window attributes, and tensors seen as images.
//!
//! A tensor `[N, C, W]` is taken as images of height 1.

use super::Attributes;
use crate::conv::{ImageStrides, Sweep, Window};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Padding {
    Explicit,
    /// Enough that the output's size is the input's over the stride, with any odd element last.
    SameUpper,
    /// The same, with any odd element first.
    SameLower,
}

/// A node's window attributes. An empty list stands for the default.
#[derive(Clone, Debug)]
pub struct WindowAttributes {
    pub size: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
    padding: Padding,
    /// Whether a last window that overhangs the padding counts.
    ceil_mode: bool,
}

impl WindowAttributes {
    pub fn new(attributes: Attributes) -> Result<Self> {
        let list = |name| -> Result<Vec<usize>> {
            let values = attributes.ints(name)?.unwrap_or_default();
            let sizes: Result<_, _> = values.iter().map(|&value| usize::try_from(value)).collect();
            sizes.map_err(|_| {
                error!(InvalidArgument, "{name} is {values:?}; expected no negative value")
            })
        };
        let (size, pads) = (list("kernel_shape")?, list("pads")?);
        ensure!(
            size.len() <= 2,
            Unsupported,
            "a window of {} axes is not supported, only of 1 or 2",
            size.len()
        );
        let auto_pad = attributes.string("auto_pad")?.unwrap_or("NOTSET");
        let padding = match auto_pad {
            "NOTSET" | "VALID" | "" => Padding::Explicit,
            "SAME_UPPER" => Padding::SameUpper,
            "SAME_LOWER" => Padding::SameLower,
            other => bail!(
                InvalidArgument,
                "auto_pad is {other:?}; expected NOTSET, VALID, SAME_UPPER or SAME_LOWER"
            ),
        };
        let agrees = matches!(auto_pad, "NOTSET" | "") || pads.iter().all(|&pad| pad == 0);
        ensure!(
            agrees,
            InvalidArgument,
            "pads {pads:?} cannot be combined with auto_pad {auto_pad}"
        );
        let ceil_mode = attributes.flag("ceil_mode", false)? && padding == Padding::Explicit;
        Ok(Self {
            size,
            strides: list("strides")?,
            dilations: list("dilations")?,
            pads,
            padding,
            ceil_mode,
        })
    }

    /// The same window on an input that is short of `zeros` on each side of each spatial axis.
    pub fn with_more_padding(&self, zeros: &[[usize; 2]]) -> Option<Self> {
        let mut pads = Vec::from_iter(
            [0, 1].into_iter().flat_map(|side| zeros.iter().map(move |axis| axis[side])),
        );
        pads.iter_mut().zip(&self.pads).for_each(|(pad, own)| *pad += own);
        let within_limits = pads.iter().all(|&pad| pad <= Window::LIMIT);
        (self.padding == Padding::Explicit && within_limits).then(|| Self { pads, ..self.clone() })
    }

    /// The same window for a band of the rows of `sweep`, with this padding above and below it.
    pub fn for_rows(&self, sweep: &Sweep, [top, bottom]: [usize; 2]) -> Self {
        let [left, right] = sweep.windows[1].padding;
        Self { pads: vec![top, left, bottom, right], padding: Padding::Explicit, ..self.clone() }
    }

    /// The path of a window of `size` over an input of `shape`.
    pub fn sweep(&self, shape: &[usize], size: &[usize]) -> Result<Sweep> {
        let axes = size.len();
        ensure!(
            shape.len() == axes + 2,
            InvalidArgument,
            "the input has shape {shape:?}; expected {} axes",
            axes + 2
        );
        for (name, values, expected) in [
            ("strides", &self.strides, axes),
            ("dilations", &self.dilations, axes),
            ("pads", &self.pads, 2 * axes),
        ] {
            let fits = values.is_empty() || values.len() == expected;
            ensure!(fits, InvalidArgument, "{name} is {values:?}; expected {expected} values");
        }
        let mut sweep =
            Sweep { batch: shape[0], input: [1; 2], output: [1; 2], windows: [Window::UNIT; 2] };
        for (axis, place) in (2 - axes..2).enumerate() {
            let (input, mut window) = (shape[axis + 2], self.window(axis, size));
            window.check()?;
            self.pad_automatically(&mut window, input);
            (sweep.input[place], sweep.windows[place]) = (input, window);
            sweep.output[place] = self
                .output_size(window, input)
                .map_err(|e| e.about(format_args!("input shape {shape:?}")))?;
        }
        Ok(sweep)
    }

    fn window(&self, axis: usize, size: &[usize]) -> Window {
        let pad = |index: usize| self.pads.get(index).copied().unwrap_or(0);
        Window {
            size: size[axis],
            stride: self.strides.get(axis).copied().unwrap_or(1),
            dilation: self.dilations.get(axis).copied().unwrap_or(1),
            padding: [pad(axis), pad(axis + size.len())],
        }
    }

    fn pad_automatically(&self, window: &mut Window, input: usize) {
        let last_start = input.saturating_sub(1) / window.stride * window.stride;
        let total = (last_start + window.extent()).saturating_sub(input);
        match self.padding {
            Padding::Explicit => {}
            Padding::SameUpper => window.padding = [total / 2, total.div_ceil(2)],
            Padding::SameLower => window.padding = [total.div_ceil(2), total / 2],
        }
    }

    fn output_size(&self, window: Window, input: usize) -> Result<usize> {
        if !self.ceil_mode {
            return window.output_size(input);
        }
        let rounded_up = window.output_size(input + window.stride - 1)?;
        let last_starts_beyond = window.position(rounded_up - 1, 0) >= input as isize;
        Ok(rounded_up - usize::from(last_starts_beyond))
    }
}

/// The shape of a sweep's result with that many channels and axes.
pub fn output_shape(sweep: &Sweep, channels: usize, rank: usize) -> Vec<usize> {
    [&[sweep.batch, channels], &sweep.output[4 - rank..]].concat()
}

pub fn strides(layout: &Layout) -> ImageStrides {
    let stride = |axis: usize| if layout.shape[axis] > 1 { layout.strides[axis] } else { 0 };
    let last = layout.rank() - 1;
    ImageStrides {
        image: stride(0),
        channel: stride(1),
        row: if last == 3 { stride(2) } else { 0 },
        pixel: stride(last),
    }
}

fn channels_last_order(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

pub fn channels_last(shape: &[usize]) -> Layout {
    Layout::dense(shape, &channels_last_order(shape.len()))
}

/// Asks for a channels-last copy unless each pixel's channels are side by side.
pub fn require_adjacent_channels(layout: &Layout) -> Option<Layout> {
    (layout.shape[1] > 1 && layout.strides[1] != 1).then(|| channels_last(&layout.shape))
}

/// The distance between pixels, if it is even through the batch and their channels are adjacent.
pub fn pixel_stride(layout: &Layout) -> Option<isize> {
    layout.select(&channels_last_order(layout.rank())).row_stride()
}
