//! Maximum and average pooling over windows, with vectors running across channels.

use std::ops::Range;
use std::sync::Arc;

use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients};
use super::image::{self, WindowAttributes};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::volume::{self, Reduction};
use super::{Inputs, TensorType, pool_gradient, quantized};
use crate::context::Context;
use crate::conv::{ImageStrides, Sweep, Window};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, ensure, error};
use crate::tensor::{DType, Layout};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("AveragePool", 1..=1, |spec| {
        pool(
            spec,
            Mode::Average { counts_padding: spec.attributes.flag("count_include_pad", false)? },
        )
    })
    .attributes(&[
        "auto_pad",
        "ceil_mode",
        "count_include_pad",
        "dilations",
        "kernel_shape",
        "pads",
        "strides",
    ])
    .limits("beyond two axes, `count_include_pad` with `ceil_mode` needs `pads`")
    .gradient("yes, for one or two spatial axes"),
    Definition::new("MaxPool", 1..=1, |spec| pool(spec, Mode::Maximum))
        .attributes(&[
            "auto_pad",
            "ceil_mode",
            "dilations",
            "kernel_shape",
            "pads",
            "storage_order",
            "strides",
        ])
        .outputs(2)
        .dtypes(Dtypes::Other("float32, halves, int8, uint8"))
        .gradient("yes, for one or two spatial axes"),
];

/// Values read that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 15;

/// Vectors reduced side by side, which hides the latency of each one's chain.
const CHAINS: usize = 4;

fn pool(spec: &NodeSpec, mode: Mode) -> Built {
    let window = WindowAttributes::new(spec.attributes)?;
    ensure!(!window.size.is_empty(), InvalidArgument, "attribute kernel_shape is missing");
    let by_columns = spec.attributes.flag("storage_order", false)?;
    built(Pool { window, mode, indices: (spec.used_outputs > 1).then_some(by_columns) })
}

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Maximum,
    Average { counts_padding: bool },
}

impl Mode {
    /// Each element's share of the average for an output pixel.
    #[inline(always)]
    pub fn share(self, sweep: &Sweep, [y, x]: [usize; 2]) -> f32 {
        let counts_padding = matches!(self, Self::Average { counts_padding: true });
        let counted = |axis: usize, output| {
            image::averaged_taps(sweep.windows[axis], output, sweep.input[axis], counts_padding)
        };
        1.0 / (counted(0, y) * counted(1, x)) as f32
    }
}

#[derive(Debug)]
pub struct Pool {
    pub window: WindowAttributes,
    pub mode: Mode,
    /// If it gives the maxima's indices, whether they count in column-major order.
    indices: Option<bool>,
}

impl Pool {
    /// Whether it gives fewer pixels than it takes, each a mean of some of those and of no padding.
    pub fn shrinks_by_means(&self) -> bool {
        let Mode::Average { counts_padding } = self.mode else { return false };
        let may_overhang = counts_padding && self.window.ceil_mode;
        self.window.has_strides() && !self.window.has_padding() && !may_overhang
    }

    pub fn sweep(&self, inputs: &Inputs) -> Result<Sweep> {
        self.window.sweep(inputs[0].shape(), &self.window.size)
    }
}

impl Operator for Pool {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (dtype, shape) = (inputs[0].dtype, inputs[0].shape());
        if !matches!((self.mode, dtype), (Mode::Maximum, DType::I8 | DType::U8)) {
            inputs.ensure_f32()?;
        }
        let slides = self.window.slides(shape, &self.window.size)?;
        // ONNX's reference then counts what overhangs as padding, and other runtimes do not.
        let is_disputed = matches!(self.mode, Mode::Average { counts_padding: true })
            && slides.len() > 2
            && self.window.overhangs_without_pads(&slides);
        ensure!(
            !is_disputed,
            Unsupported,
            "with count_include_pad and ceil_mode, pads must be given"
        );
        let shape = image::output_shape(shape[0], shape[1], &slides);
        let dtypes = [dtype].into_iter().chain(self.indices.map(|_| DType::I64));
        Ok(dtypes.map(|dtype| TensorType { dtype, shape: shape.clone() }).collect())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let sweep = self.window.sweep(&backward.shape(backward.input(0)), &self.window.size)?;
        pool_gradient::gradients(self.mode, sweep, backward)
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, _: &TensorType) -> Option<Layout> {
        image::require_adjacent_channels(inputs[0].layout)
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        let layout = image::channels_last(&output.shape);
        Ok(match self.indices {
            Some(_) => Placement::Several(vec![layout; 2]),
            None => Placement::Fresh(layout),
        })
    }

    fn can_write(&self, layout: &Layout) -> bool {
        image::pixel_stride(layout).is_some()
    }

    fn row_window(&self, inputs: &Inputs) -> Option<Window> {
        Some(self.sweep(inputs).ok()?.windows[0])
    }

    fn for_rows(&self, inputs: &Inputs, padding: [usize; 2]) -> Option<Arc<dyn Operator>> {
        let window = self.window.for_rows(&self.sweep(inputs).ok()?, padding);
        Some(Arc::new(Self { window, ..*self }))
    }

    fn chained_sweep(&self, _: &Context, inputs: &Inputs) -> Option<Sweep> {
        self.sweep(inputs).ok().filter(|_| self.indices.is_none())
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let is_plain = site.inputs[0].dtype == DType::F32 && self.indices.is_none();
        GpuKernel::pooling(site, self.mode, &self.sweep(site.inputs).ok().filter(|_| is_plain)?)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let input = site.inputs[0];
        if input.rank() <= 4 && input.dtype == DType::U8 && self.indices.is_none() {
            return quantized::maximum_kernel(site, self.sweep(site.inputs)?);
        }
        let has_vectors = input.rank() <= 4 && input.dtype == DType::F32 && self.indices.is_none();
        if !has_vectors || input.layout.count() == 0 {
            let reduction = match self.mode {
                Mode::Maximum => Reduction::Maximum { indices: self.indices },
                Mode::Average { counts_padding } => Reduction::Average { counts_padding },
            };
            return Ok(volume::pool(
                site,
                self.window.slides(input.shape(), &self.window.size)?,
                reduction,
            ));
        }
        Ok(Box::new(PoolKernel {
            mode: self.mode,
            channels: input.shape()[1],
            sweep: self.sweep(site.inputs)?,
            strides: image::strides(input.layout),
            output_stride: image::pixel_stride(site.output)
                .ok_or_else(|| error!(Internal, "the pixels are not evenly spaced"))?,
        }))
    }
}

struct PoolKernel {
    mode: Mode,
    channels: usize,
    sweep: Sweep,
    strides: ImageStrides,
    output_stride: isize,
}

impl Kernel for PoolKernel {
    fn name(&self) -> &'static str {
        "pool"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Sweep { batch, output: [height, width], windows: [down, across], .. } = self.sweep;
        let grain = TASK_WORK / (width * self.channels).saturating_mul(down.size * across.size);
        io.context.pool().for_ranges(batch * height, grain, |rows, _| {
            // SAFETY: the caller vouches for the tensors, and tasks write separate rows.
            unsafe { io.context.cpu().run(PoolRows { kernel: self, io, rows }) }
        })
    }
}

struct PoolRows<'a> {
    kernel: &'a PoolKernel,
    io: Io<'a>,
    /// Output rows, counted through the whole batch.
    rows: Range<usize>,
}

impl Routine for PoolRows<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the tensors.
        unsafe {
            match self.kernel.mode {
                Mode::Maximum => self.pool::<S, true>(simd),
                Mode::Average { .. } => self.pool::<S, false>(simd),
            }
        }
    }
}

impl PoolRows<'_> {
    #[inline(always)]
    unsafe fn pool<S: Simd, const MAXIMUM: bool>(&self, simd: S) {
        let kernel = self.kernel;
        let Sweep { input, output: [height, width], windows: [down, across], .. } = kernel.sweep;
        for row in self.rows.clone() {
            let (image, y) = (row / height, row % height);
            let rows = down.taps_inside(y, input[0]);
            for x in 0..width {
                let columns = across.taps_inside(x, input[1]);
                let corner = kernel.strides.offset(
                    image,
                    down.position(y, rows.start),
                    across.position(x, columns.start),
                );
                let window = Region::<MAXIMUM> {
                    corner: self.io.input::<f32>(0).wrapping_offset(corner),
                    size: [rows.len(), columns.len()],
                    steps: [
                        kernel.strides.offset(0, down.dilation as isize, 0),
                        kernel.strides.offset(0, 0, across.dilation as isize),
                    ],
                    scale: if MAXIMUM { 1.0 } else { kernel.mode.share(&kernel.sweep, [y, x]) },
                    output: self
                        .io
                        .output::<f32>()
                        .wrapping_offset((row * width + x) as isize * kernel.output_stride),
                };
                // SAFETY: the region holds only pixels inside the image.
                unsafe { window.reduce(simd, kernel.channels) };
            }
        }
    }
}

/// The part of one window that is inside the image, and the pixel that it reduces to.
struct Region<const MAXIMUM: bool> {
    corner: *const f32,
    size: [usize; 2],
    steps: [isize; 2],
    scale: f32,
    output: *mut f32,
}

impl<const MAXIMUM: bool> Region<MAXIMUM> {
    #[inline(always)]
    unsafe fn reduce<S: Simd>(&self, simd: S, channels: usize) {
        let mut channel = 0;
        // SAFETY: each call stays within `channels`.
        unsafe {
            while channel + CHAINS * S::LANES <= channels {
                self.reduce_vectors::<S, CHAINS>(simd, channel, S::LANES);
                channel += CHAINS * S::LANES;
            }
            while channel < channels {
                self.reduce_vectors::<S, 1>(simd, channel, channels - channel);
                channel += S::LANES;
            }
        }
    }

    /// Reduces `N` vectors, each of up to `count` channels.
    #[inline(always)]
    unsafe fn reduce_vectors<S: Simd, const N: usize>(
        &self,
        simd: S,
        channel: usize,
        count: usize,
    ) {
        let mut results = [simd.splat(if MAXIMUM { f32::NEG_INFINITY } else { 0.0 }); N];
        for row in 0..self.size[0] as isize {
            for column in 0..self.size[1] as isize {
                for (i, result) in results.iter_mut().enumerate() {
                    let offset = row * self.steps[0]
                        + column * self.steps[1]
                        + (channel + i * S::LANES) as isize;
                    // SAFETY: these are channels of a pixel in the region.
                    let values =
                        unsafe { simd.load_up_to(self.corner.wrapping_offset(offset), count) };
                    *result = if MAXIMUM { result.maximum(values) } else { *result + values };
                }
            }
        }
        for (i, &result) in results.iter().enumerate() {
            let result = if MAXIMUM { result } else { result * simd.splat(self.scale) };
            // SAFETY: these are the same channels of the output pixel.
            unsafe { result.store_up_to(self.output.add(channel + i * S::LANES), count) };
        }
    }
}
