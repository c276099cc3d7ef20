//! What the image operators share: ONNX's window attributes, and tensors seen as images.
//!
//! A tensor `[N, C, W]` is taken as images of height 1.

use super::{Attributes, Operand};
use crate::conv::{ImageStrides, Sweep, Window};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::Layout;
use crate::tensor::{Axes, in_order};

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
    pub ceil_mode: bool,
}

/// A window's path along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub window: Window,
    pub input: usize,
    pub output: usize,
}

impl WindowAttributes {
    pub fn new(attributes: Attributes) -> Result<Self> {
        let list = |name| sizes(attributes, name);
        let (size, pads) = (list("kernel_shape")?, list("pads")?);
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

    pub fn has_strides(&self) -> bool {
        self.strides.iter().any(|&stride| stride > 1)
    }

    pub fn has_padding(&self) -> bool {
        self.padding != Padding::Explicit || self.pads.iter().any(|&pad| pad > 0)
    }

    /// Checks the shape of a convolution's weights. `axes` names its first two, for the messages.
    pub fn check_weights(&self, shape: &[usize], groups: usize, axes: [&str; 2]) -> Result<()> {
        let ([first, second], size) = (axes, &self.size);
        ensure!(
            shape.len() >= 3 && !shape.contains(&0),
            InvalidArgument,
            "the weights have shape {shape:?}; expected [{first}, {second} / group, height, width], none of them 0"
        );
        ensure!(
            shape[0].is_multiple_of(groups),
            InvalidArgument,
            "{} {first} do not divide into {groups} groups",
            shape[0]
        );
        ensure!(
            size.is_empty() || *size == shape[2..],
            InvalidArgument,
            "kernel_shape is {size:?}, but the weights have shape {shape:?}"
        );
        Ok(())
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

    /// The path of a window of `size`, of one or two axes, over an input of `shape`.
    pub fn sweep(&self, shape: &[usize], size: &[usize]) -> Result<Sweep> {
        let axes = size.len();
        ensure!(axes <= 2, Unsupported, "a window of {axes} axes is not supported here");
        let slides = self.slides(shape, size)?;
        Ok(sweep_of(shape[0], &slides))
    }

    /// The same along each of any number of axes.
    pub fn slides(&self, shape: &[usize], size: &[usize]) -> Result<Vec<Slide>> {
        ensure_rank(shape, size.len())?;
        let slide = |(mut window, &input)| {
            self.pad_automatically(&mut window, input);
            let output = self.output_size(window, input);
            let output = output.map_err(|e| e.about(format_args!("input shape {shape:?}")))?;
            Ok(Slide { window, input, output })
        };
        self.windows(size)?.into_iter().zip(&shape[2..]).map(slide).collect()
    }

    /// Whether it has no `pads`, and `ceil_mode` takes a last window past the input's end.
    pub fn overhangs_without_pads(&self, slides: &[Slide]) -> bool {
        let overhangs = |&Slide { window, input, output }: &Slide| {
            output > 0 && window.position(output - 1, window.size - 1) >= input as isize
        };
        self.ceil_mode && self.pads.is_empty() && slides.iter().any(overhangs)
    }

    /// Its windows, before any automatic padding.
    pub fn windows(&self, size: &[usize]) -> Result<Vec<Window>> {
        ensure_count("strides", &self.strides, size.len())?;
        ensure_count("dilations", &self.dilations, size.len())?;
        ensure_count("pads", &self.pads, 2 * size.len())?;
        let checked = |window: Window| window.check().map(|()| window);
        (0..size.len()).map(|axis| checked(self.window(axis, size))).collect()
    }

    /// The slide that ends with `output` elements. Its input has the `wanted` size, or else the
    /// least that would do and `extra` more.
    pub fn transposed(
        &self,
        mut window: Window,
        output: usize,
        extra: usize,
        wanted: Option<usize>,
    ) -> Result<Slide> {
        let full = output
            .checked_sub(1)
            .and_then(|steps| steps.checked_mul(window.stride))
            .and_then(|start| start.checked_add(window.extent())?.checked_add(extra))
            .filter(|&full| full <= Window::LIMIT)
            .ok_or_else(|| error!(InvalidArgument, "an axis of {output} elements cannot be enlarged by a stride of {} and {extra} more", window.stride))?;
        let same = (self.padding != Padding::Explicit).then_some(output * window.stride);
        if let Some(total) = wanted.or(same).map(|wanted| full.saturating_sub(wanted)) {
            let first =
                if self.padding == Padding::SameUpper { total / 2 } else { total.div_ceil(2) };
            window.padding = [first, total - first];
        }
        let input = wanted.unwrap_or(full.saturating_sub(window.padding[0] + window.padding[1]));
        let padding = window.padding;
        ensure!(
            input > 0,
            InvalidArgument,
            "padding of {padding:?} leaves none of {full} elements"
        );
        Ok(Slide { window, input, output })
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

/// An attribute that lists sizes. It is empty if it is absent.
pub fn sizes(attributes: Attributes, name: &str) -> Result<Vec<usize>> {
    let values = attributes.ints(name)?.unwrap_or_default();
    let sizes: Result<_, _> = values.iter().map(|&value| usize::try_from(value)).collect();
    sizes.map_err(|_| error!(InvalidArgument, "{name} is {values:?}; expected no negative value"))
}

/// Checks the length of such a list, unless it is empty.
pub fn ensure_count(name: &str, values: &[usize], expected: usize) -> Result<()> {
    let fits = values.is_empty() || values.len() == expected;
    ensure!(fits, InvalidArgument, "{name} is {values:?}; expected {expected} values");
    Ok(())
}

pub fn ensure_rank(shape: &[usize], spatial_axes: usize) -> Result<()> {
    let rank = spatial_axes + 2;
    ensure!(
        shape.len() == rank,
        InvalidArgument,
        "the input has shape {shape:?}; expected {rank} axes"
    );
    Ok(())
}

/// Checks that a tensor has a batch, channels and at least one spatial axis.
pub fn ensure_image(shape: &[usize]) -> Result<()> {
    ensure!(
        shape.len() > 2,
        InvalidArgument,
        "the input has shape {shape:?}; expected [N, C, ...]"
    );
    Ok(())
}

pub fn ensure_shape(name: &str, shape: &[usize], expected: &[usize]) -> Result<()> {
    ensure!(
        shape == expected,
        InvalidArgument,
        "{name} has shape {shape:?}; expected {expected:?}"
    );
    Ok(())
}

pub fn ensure_bias(bias: Option<Operand>, filters: usize) -> Result<()> {
    bias.map_or(Ok(()), |bias| ensure_shape("the bias", bias.shape(), &[filters]))
}

/// One or two windows as those of an image.
pub fn as_pair(windows: &[Window]) -> [Window; 2] {
    if let [down, across] = *windows { [down, across] } else { [Window::UNIT, windows[0]] }
}

/// The same for slides.
pub fn sweep_of(batch: usize, slides: &[Slide]) -> Sweep {
    let flat = Slide { window: Window::UNIT, input: 1, output: 1 };
    let pair = if let [down, across] = *slides { [down, across] } else { [flat, slides[0]] };
    let (input, output) = (pair.map(|slide| slide.input), pair.map(|slide| slide.output));
    Sweep { batch, input, output, windows: pair.map(|slide| slide.window) }
}

/// The shape of the slides' result.
pub fn output_shape(batch: usize, channels: usize, slides: &[Slide]) -> Vec<usize> {
    [batch, channels].into_iter().chain(slides.iter().map(|slide| slide.output)).collect()
}

/// How many of a window's elements along an axis an average divides by.
#[inline(always)]
pub fn averaged_taps(window: Window, output: usize, input: usize, counts_padding: bool) -> usize {
    if !counts_padding {
        return window.taps_inside(output, input).len();
    }
    let padded = input + window.padding[0] + window.padding[1];
    Window { padding: [0; 2], ..window }.taps_inside(output, padded).len()
}

/// The weight of a sample at some distance, in Keys' cubic interpolation.
pub fn cubic_weight(coefficient: f32, x: f32) -> f32 {
    match x {
        ..=1.0 => ((coefficient + 2.0) * x - (coefficient + 3.0)) * x * x + 1.0,
        ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * coefficient,
        _ => 0.0,
    }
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

fn channels_last_order(rank: usize) -> Axes<usize> {
    let mut order = in_order(rank);
    order[1..].rotate_left(1);
    order
}

pub fn channels_last(shape: &[usize]) -> Layout {
    Layout::dense(shape, &channels_last_order(shape.len()))
}

/// Asks for a channels-last copy unless each pixel's channels are side by side.
pub fn require_adjacent_channels(layout: &Layout) -> Option<Layout> {
    (layout.shape[1] > 1 && layout.strides[1] != 1).then(|| channels_last(&layout.shape))
}

/// Asks for a channels-last copy unless an input, as broadcast to `shape`, has evenly spaced pixels.
pub fn require_even_pixels(layout: &Layout, shape: &[usize]) -> Option<Layout> {
    pixel_stride(&layout.broadcast_to(shape)).is_none().then(|| channels_last(shape))
}

/// The distance between pixels, if it is even through the batch and their channels are adjacent.
pub fn pixel_stride(layout: &Layout) -> Option<isize> {
    layout.select(&channels_last_order(layout.rank())).row_stride()
}
