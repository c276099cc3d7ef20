//! `LpPool`, and the forms of maximum and average pooling that have no vector kernel.

use super::{ByPixel, Pixels, Place, Side, channels, for_each_tap, number, start};
use crate::error::{Result, ensure};
use crate::ops::image::{self, Slide, WindowAttributes};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, Definition, NodeSpec, built};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout};

pub const GLOBAL_LP_POOL: Definition =
    Definition::new("GlobalLpPool", 1..=1, |spec| lp_pool(spec, true)).attributes(&["p"]);

pub const LP_POOL: Definition = Definition::new("LpPool", 1..=1, |spec| lp_pool(spec, false))
    .attributes(&["auto_pad", "ceil_mode", "dilations", "kernel_shape", "p", "pads", "strides"]);

fn lp_pool(spec: &NodeSpec, is_global: bool) -> Built {
    let (window, p) =
        (WindowAttributes::new(spec.attributes)?, spec.attributes.int("p")?.unwrap_or(2));
    ensure!(
        is_global || !window.size.is_empty(),
        InvalidArgument,
        "attribute kernel_shape is missing"
    );
    let power = i32::try_from(p).unwrap_or(0);
    ensure!(power > 0, InvalidArgument, "p is {p}; expected 1 to {}", i32::MAX);
    built(LpPool { window, power })
}

#[derive(Debug)]
struct LpPool {
    /// With no size, it covers the image.
    window: WindowAttributes,
    power: i32,
}

impl LpPool {
    fn slides(&self, shape: &[usize]) -> Result<Vec<Slide>> {
        image::ensure_image(shape)?;
        let size = &self.window.size;
        self.window.slides(shape, if size.is_empty() { &shape[2..] } else { size })
    }
}

impl Operator for LpPool {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let shape = inputs[0].shape();
        let slides = self.slides(shape)?;
        TensorType::single(DType::F32, image::output_shape(shape[0], shape[1], &slides))
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(pool(site, self.slides(site.inputs[0].shape())?, Reduction::Norm(self.power)))
    }
}

#[derive(Clone, Copy)]
pub enum Reduction {
    /// If there are indices, whether they count in column-major order.
    Maximum {
        indices: Option<bool>,
    },
    Average {
        counts_padding: bool,
    },
    Norm(i32),
}

/// The outputs' channels must be side by side. Only a maximum may be of `int8` or `uint8`.
pub fn pool(site: &Site, slides: Vec<Slide>, reduction: Reduction) -> Box<dyn Kernel> {
    let taps = slides.iter().fold(1, |taps, slide| slide.window.size.saturating_mul(taps));
    let (input, dtype) = (site.inputs[0].layout.clone(), site.inputs[0].dtype);
    let outputs = site.outputs.present().map(|output| output.layout.clone()).collect();
    let pixels = Pool { slides, reduction, dtype, input, outputs };
    Box::new(ByPixel::new("plain_pool", site.output, taps, pixels))
}

struct Pool {
    slides: Vec<Slide>,
    reduction: Reduction,
    dtype: DType,
    input: Layout,
    outputs: Vec<Layout>,
}

impl Pool {
    /// Sums a function of the window's values, and gives the output pixel that it has put them in.
    unsafe fn sum<'a>(
        &self,
        io: Io,
        (image, place): (usize, &Place),
        power: Option<i32>,
    ) -> &'a mut [f32] {
        // SAFETY: the caller vouches for the pixel, and its taps are inside the input.
        unsafe {
            let sums = channels(io.output(), &self.outputs[0], image, place);
            sums.fill(0.0);
            for_each_tap(&self.slides, (Side::Output, place), &mut |_, source| {
                let first = io.input::<f32>(0).offset(start(&self.input, image, source));
                for (channel, sum) in (0..).zip(&mut *sums) {
                    let value = *first.offset(channel * self.input.strides[1]);
                    *sum += power.map_or(value, |power| value.abs().powi(power));
                }
            });
            sums
        }
    }

    unsafe fn maximum<T: Copy + PartialOrd>(
        &self,
        io: Io,
        (image, place): (usize, &Place),
        (lowest, by_columns): (T, Option<bool>),
    ) {
        let (input, mut is_first) = (&self.input, true);
        let sizes = || input.shape[2..].iter().copied();
        let area: usize = sizes().product();
        // SAFETY: the caller vouches for the pixel, and its taps are inside the input.
        unsafe {
            let maxima = channels(io.output(), &self.outputs[0], image, place);
            let mut indices =
                by_columns.map(|_| channels(io.output_at(1), &self.outputs[1], image, place));
            maxima.fill(lowest);
            indices.iter_mut().for_each(|indices| indices.fill(-1_i64));
            for_each_tap(&self.slides, (Side::Output, place), &mut |_, source| {
                let position = match by_columns {
                    Some(true) => {
                        sizes().zip(source).rfold(0, |sum, (size, index)| sum * size + index)
                    }
                    _ => number(sizes(), source),
                };
                let first = io.input::<T>(0).offset(start(input, image, source));
                for (channel, most) in maxima.iter_mut().enumerate() {
                    let value = *first.offset(channel as isize * input.strides[1]);
                    let is_nan = value.partial_cmp(&value).is_none();
                    if is_first || value > *most || is_nan {
                        *most = value;
                        if let Some(indices) = &mut indices {
                            indices[channel] =
                                ((image * input.shape[1] + channel) * area + position) as i64;
                        }
                    }
                }
                is_first = false;
            });
        }
    }
}

impl Pixels for Pool {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let pixel = (image, place);
        // SAFETY: the caller vouches for the tensors, which have this dtype.
        unsafe {
            match self.reduction {
                Reduction::Maximum { indices } => match self.dtype {
                    DType::I8 => self.maximum(io, pixel, (i8::MIN, indices)),
                    DType::U8 => self.maximum(io, pixel, (u8::MIN, indices)),
                    _ => self.maximum(io, pixel, (f32::NEG_INFINITY, indices)),
                },
                Reduction::Average { counts_padding } => {
                    let counted = |(slide, &index): (&Slide, _)| {
                        image::averaged_taps(slide.window, index, slide.input, counts_padding)
                            as f32
                    };
                    let count: f32 = self.slides.iter().zip(place).map(counted).product();
                    self.sum(io, pixel, None).iter_mut().for_each(|sum| *sum /= count);
                }
                Reduction::Norm(power) => {
                    let sums = self.sum(io, pixel, Some(power));
                    sums.iter_mut().for_each(|sum| *sum = sum.powf(1.0 / power as f32));
                }
            }
        }
    }
}
