//! The gradients of `MaxPool` and `AveragePool`.
//!
//! Windows overlap, so a task takes some channels of a whole image, and adds each window's part in
//! turn. A maximum's gradient goes to the first of its equals, as in PyTorch.

use std::ops::Range;

use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::pool::Mode;
use super::{Inputs, TensorType, image};
use crate::conv::{ImageStrides, Images, Sweep};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::tensor::{DType, Layout};

/// The channels of a task, whose pixels are then runs of four whole cache lines.
const TASK_CHANNELS: usize = 64;
/// Values written that are worth a task: some microseconds.
const TASK_WORK: usize = 1 << 13;

pub fn gradients(mode: Mode, sweep: Sweep, backward: &mut Backward) -> Gradients {
    let (x, mut inputs) = (backward.input(0), vec![backward.gradient(0)?]);
    let operator = PoolGradient { mode, sweep, shape: backward.shape(x) };
    let op_type = match mode {
        Mode::Maximum => {
            inputs.push(x);
            "MaxPoolGradient"
        }
        Mode::Average { .. } => "AveragePoolGradient",
    };
    Ok(vec![Some(backward.apply(op_type, operator, &inputs)?)])
}

/// Takes the output's gradient, and for a maximum, the input.
#[derive(Debug)]
struct PoolGradient {
    mode: Mode,
    sweep: Sweep,
    shape: Vec<usize>,
}

impl Operator for PoolGradient {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, self.shape.clone())
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let (layout, dense) = (inputs[index].layout, image::channels_last(&self.shape));
        match index {
            0 => image::require_adjacent_channels(layout),
            _ => (!layout.matches(&dense)).then_some(dense),
        }
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&self.shape)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        GpuKernel::pooling_gradient(site, self.mode, &self.sweep)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(GradientKernel {
            mode: self.mode,
            sweep: self.sweep,
            channels: self.shape[1],
            dy: image::strides(site.inputs[0].layout),
            strides: image::strides(site.output),
        }))
    }
}

struct GradientKernel {
    mode: Mode,
    sweep: Sweep,
    channels: usize,
    dy: ImageStrides,
    /// Those of the input and of its gradient.
    strides: ImageStrides,
}

impl Kernel for GradientKernel {
    fn name(&self) -> &'static str {
        "pool_gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (Sweep { batch, input: [height, width], .. }, kernel) = (self.sweep, self);
        let blocks = self.channels.div_ceil(TASK_CHANNELS);
        let grain = TASK_WORK / (height * width * self.channels.min(TASK_CHANNELS));
        io.context.pool().for_ranges(batch * blocks, grain, |tasks, _| {
            for (image, first) in tasks.map(|task| (task / blocks, task % blocks * TASK_CHANNELS)) {
                let channels = first..self.channels.min(first + TASK_CHANNELS);
                // SAFETY: the caller vouches for the tensors, and tasks write separate parts.
                unsafe { io.context.cpu().run(Scatter { kernel, io, image, channels }) }
            }
        })
    }
}

struct Scatter<'a> {
    kernel: &'a GradientKernel,
    io: Io<'a>,
    image: usize,
    channels: Range<usize>,
}

impl Routine for Scatter<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Sweep { input, output, windows: [down, _], .. } = self.kernel.sweep;
        let mut cleared = 0;
        // SAFETY: the caller vouches for the tensors, and these are the image's rows and windows.
        unsafe {
            for y in 0..output[0] {
                // Rows are cleared just before their first window, which finds them in the cache.
                let reach = (down.position(y, down.size - 1) + 1).clamp(0, input[0] as isize);
                self.clear(simd, cleared..reach as usize);
                cleared = reach as usize;
                for x in 0..output[1] {
                    self.add_window(simd, [y, x]);
                }
            }
            self.clear(simd, cleared..input[0]);
        }
    }
}

impl Scatter<'_> {
    #[inline(always)]
    unsafe fn clear<S: Simd>(&self, simd: S, rows: Range<usize>) {
        let dx = Images { data: self.io.output::<f32>(), strides: self.kernel.strides };
        for y in rows {
            for x in 0..self.kernel.sweep.input[1] {
                for channel in self.channels.clone().step_by(S::LANES) {
                    let target = dx.at([self.image, y, x], channel);
                    // SAFETY: these are the task's channels of one of the image's pixels.
                    unsafe { simd.splat(0.0).store_up_to(target, self.channels.end - channel) };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn add_window<S: Simd>(&self, simd: S, [y, x]: [usize; 2]) {
        let GradientKernel { mode, sweep, strides, .. } = self.kernel;
        let Sweep { input, windows: [down, across], .. } = *sweep;
        let (rows, columns) = (down.taps_inside(y, input[0]), across.taps_inside(x, input[1]));
        let [top, left] = [down.position(y, rows.start), across.position(x, columns.start)];
        let dy = Images { data: self.io.input::<f32>(0), strides: self.kernel.dy };
        for channel in self.channels.clone().step_by(S::LANES) {
            let taps = Taps {
                corner: strides.offset(self.image, top, left).wrapping_add(channel as isize),
                size: [rows.len(), columns.len()],
                steps: [
                    strides.offset(0, down.dilation as isize, 0),
                    strides.offset(0, 0, across.dilation as isize),
                ],
                count: self.channels.end - channel,
            };
            // SAFETY: the taps are the task's channels of pixels inside the image.
            unsafe {
                let gradient = simd.load_up_to(dy.at([self.image, y, x], channel), taps.count);
                if let Mode::Maximum = mode {
                    taps.add_to_greatest(simd, gradient, self.io.input(1), self.io.output());
                } else {
                    let part = gradient * simd.splat(mode.share(sweep, [y, x]));
                    taps.add_to_all(simd, part, self.io.output());
                }
            }
        }
    }
}

/// The part of one window that is inside the image, for up to `count` channels.
struct Taps {
    corner: isize,
    size: [usize; 2],
    steps: [isize; 2],
    count: usize,
}

impl Taps {
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(isize)) {
        for row in 0..self.size[0] as isize {
            for column in 0..self.size[1] as isize {
                visit(self.corner + row * self.steps[0] + column * self.steps[1]);
            }
        }
    }

    #[inline(always)]
    unsafe fn add<S: Simd>(&self, simd: S, part: S::Vector, target: *mut f32) {
        // SAFETY: the caller vouches for the channels at the target.
        unsafe { (simd.load_up_to(target, self.count) + part).store_up_to(target, self.count) }
    }

    #[inline(always)]
    unsafe fn add_to_all<S: Simd>(&self, simd: S, part: S::Vector, dx: *mut f32) {
        self.for_each(
            // SAFETY: the caller vouches for the taps.
            #[inline(always)]
            |offset| unsafe { self.add(simd, part, dx.offset(offset)) },
        );
    }

    #[inline(always)]
    unsafe fn add_to_greatest<S: Simd>(
        &self,
        simd: S,
        mut unclaimed: S::Vector,
        x: *const f32,
        dx: *mut f32,
    ) {
        let (mut greatest, zero) = (simd.splat(f32::NEG_INFINITY), simd.splat(0.0));
        // SAFETY: the caller vouches for the taps.
        unsafe {
            self.for_each(
                #[inline(always)]
                |offset| {
                    greatest = simd.load_up_to(x.offset(offset), self.count).at_least(greatest)
                },
            );
            self.for_each(
                #[inline(always)]
                |offset| {
                    let value = simd.load_up_to(x.offset(offset), self.count);
                    self.add(simd, value.if_less(greatest, zero, unclaimed), dx.offset(offset));
                    unclaimed = value.if_less(greatest, unclaimed, zero);
                },
            );
        }
    }
}
