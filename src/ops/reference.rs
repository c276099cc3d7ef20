//! The reference kernels: each operator as its definition reads, summed in `f64` on one thread.
//!
//! They read any strides, need no workspace, and share no code with the tuned kernels.

use std::num::Wrapping;

use super::elements::{read_function, write_function};
use super::operator::{Io, Kernel, Site};
use crate::conv::{FilterShape, Sweep};
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::tensor::{DType, Element, Layout, Scalar};

/// Reads an element of an input.
///
/// # Safety
/// The offset must be that of one of its elements.
unsafe fn read(io: Io, input: usize, offset: isize) -> f64 {
    // SAFETY: the caller vouches for the offset.
    unsafe { io.input::<f32>(input).offset(offset).read() }.into()
}

fn ensure_unfused(site: &Site, addend: Option<usize>) -> Result<()> {
    let has_addend = addend.is_some_and(|index| site.inputs.get(index).is_some());
    let is_plain = site.activation == Activation::Identity && !has_addend;
    ensure!(is_plain, Internal, "a reference kernel was given the work of other nodes");
    Ok(())
}

/// The strides of a 1-D or 2-D image or filter, as if it had a height.
fn strides_of(layout: &Layout) -> [isize; 4] {
    match layout.strides[..] {
        [outer, channel, x] => [outer, channel, 0, x],
        [outer, channel, y, x] => [outer, channel, y, x],
        _ => unreachable!("the shape rule accepts only 1-D and 2-D"),
    }
}

fn offset(strides: [isize; 4], index: [usize; 4]) -> isize {
    strides.iter().zip(index).map(|(stride, index)| stride * index as isize).sum()
}

/// For the inputs of ONNX's `Conv`: the image, the weights and perhaps a bias.
pub struct Convolution {
    shape: FilterShape,
    sweep: Sweep,
    input: [isize; 4],
    weights: [isize; 4],
    bias: Option<isize>,
    output: [isize; 4],
}

impl Convolution {
    pub fn kernel(site: &Site, shape: FilterShape, sweep: Sweep) -> Result<Box<dyn Kernel>> {
        ensure_unfused(site, Some(3))?;
        Ok(Box::new(Self {
            shape,
            sweep,
            input: strides_of(site.inputs[0].layout),
            weights: strides_of(site.inputs[1].layout),
            bias: site.inputs.get(2).map(|bias| bias.layout.strides[0]),
            output: strides_of(site.output),
        }))
    }

    /// # Safety
    /// As for [`Kernel::run`], and the index must be that of an output.
    unsafe fn sum(&self, io: Io, [image, filter, y, x]: [usize; 4]) -> f64 {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.sweep;
        let channels = self.shape.group_channels();
        let first_channel = filter / self.shape.group_filters() * channels;
        // SAFETY: the bias has a value for each filter.
        let mut sum = self.bias.map_or(0.0, |step| unsafe { read(io, 2, filter as isize * step) });
        for r in 0..down.size {
            for s in 0..across.size {
                let (h, w) = (down.position(y, r) as usize, across.position(x, s) as usize);
                if h >= height || w >= width {
                    continue;
                }
                let pixel = offset(self.input, [image, first_channel, h, w]);
                let tap = offset(self.weights, [filter, 0, r, s]);
                for c in 0..channels as isize {
                    let (pixel, tap) = (pixel + c * self.input[1], tap + c * self.weights[1]);
                    // SAFETY: the pixel is inside the image, and the channel is of this group.
                    sum += unsafe { read(io, 0, pixel) * read(io, 1, tap) };
                }
            }
        }
        sum
    }
}

impl Kernel for Convolution {
    fn name(&self) -> &'static str {
        "reference_conv"
    }

    fn flops(&self) -> u64 {
        self.shape.flops(&self.sweep)
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        for pixel in 0..self.sweep.pixels() {
            let [image, y, x] = self.sweep.locate(pixel);
            for filter in 0..self.shape.filters {
                let index = [image, filter, y, x];
                // SAFETY: this is an element of the output.
                unsafe {
                    *io.output::<f32>().offset(offset(self.output, index)) =
                        self.sum(io, index) as f32
                };
            }
        }
        Ok(())
    }
}

/// Computes `alpha * left * right + beta * addend` from the first three inputs. Each layout has the
/// shape of the stack of products, and says where that output's terms start.
pub struct Product {
    left: Layout,
    right: Layout,
    /// Its layout has the output's own shape. Without the box, the compiler tests an absent one's
    /// fields ahead of the loop, which is harmless, but which valgrind reports.
    addend: Option<Box<Layout>>,
    output: Layout,
    depth: usize,
    /// Along the depth, in the left and the right operand.
    steps: [isize; 2],
    alpha: f64,
    beta: f64,
    /// It also serves every dtype that has no tuned kernel.
    dtype: DType,
}

impl Product {
    /// The operands are stacks of matrices, and `shape` is that of their stack of products.
    pub fn kernel(
        site: &Site,
        [left, right]: [&Layout; 2],
        shape: &[usize],
        [alpha, beta]: [f32; 2],
    ) -> Result<Box<dyn Kernel>> {
        ensure_unfused(site, None)?;
        let (left_axis, right_axis) = (left.rank() - 1, right.rank() - 2);
        let starts = |operand: &Layout, depth_axis: usize| {
            let mut first = operand.clone();
            first.shape[depth_axis] = 1;
            first.broadcast_to(shape)
        };
        let addend = site.inputs.get(2).filter(|_| beta != 0.0);
        Ok(Box::new(Self {
            left: starts(left, left_axis),
            right: starts(right, right_axis),
            addend: addend.map(|addend| addend.layout.broadcast_to(&site.output.shape).into()),
            output: site.output.clone(),
            depth: left.shape[left_axis],
            steps: [left.strides[left_axis], right.strides[right_axis]],
            alpha: alpha.into(),
            beta: beta.into(),
            dtype: site.inputs[0].dtype,
        }))
    }

    /// Adds up `term(left offset, right offset)` along the depth of one output.
    fn sum<T: std::iter::Sum>(&self, index: usize, term: impl Fn(isize, isize) -> T) -> T {
        let (row, column) = (self.left.offset_of(index), self.right.offset_of(index));
        let [across, down] = self.steps;
        (0..self.depth as isize).map(|k| term(row + k * across, column + k * down)).sum()
    }

    /// # Safety
    /// `index` must count through the output.
    unsafe fn dot(&self, io: Io, index: usize) -> Scalar {
        let element = read_function(self.dtype);
        // SAFETY: the offsets are those of the operands' elements, which are read as their dtype.
        unsafe {
            match self.dtype {
                DType::F32 => {
                    Scalar::Float(self.sum(index, |a, b| read(io, 0, a) * read(io, 1, b)))
                }
                DType::F64 => Scalar::Float(self.sum(index, |a, b| {
                    *io.input::<f64>(0).offset(a) * *io.input::<f64>(1).offset(b)
                })),
                _ => {
                    let whole =
                        |input, at| Wrapping(i64::from_scalar(element(io.input(input), at)));
                    let sum = self.sum(index, |a, b| whole(0, a) * whole(1, b)).0;
                    Scalar::Int(if self.dtype == DType::U64 {
                        (sum as u64).into()
                    } else {
                        sum.into()
                    })
                }
            }
        }
    }
}

impl Kernel for Product {
    fn name(&self) -> &'static str {
        "reference_matmul"
    }

    fn flops(&self) -> u64 {
        (2 * self.output.count() as u64).saturating_mul(self.depth as u64)
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (element, write) = (read_function(self.dtype), write_function(self.dtype));
        // Integers stay exact unless a factor is a fraction.
        let scaled = |value: Scalar, factor: f64| match value {
            Scalar::Int(value) if factor.fract() == 0.0 => {
                Scalar::Int(value.wrapping_mul(factor as i128))
            }
            _ => Scalar::Float(value.to_f64() * factor),
        };
        for index in 0..self.output.count() {
            // SAFETY: every layout comes from this site. An addend that is the output too has each
            // element read before it is written.
            unsafe {
                let mut sum = scaled(self.dot(io, index), self.alpha);
                if let Some(addend) = &self.addend {
                    let addend = scaled(element(io.input(2), addend.offset_of(index)), self.beta);
                    sum = match (sum, addend) {
                        (Scalar::Int(sum), Scalar::Int(addend)) => {
                            Scalar::Int(sum.wrapping_add(addend))
                        }
                        _ => Scalar::Float(sum.to_f64() + addend.to_f64()),
                    };
                }
                write(io.output(), self.output.offset_of(index), sum);
            }
        }
        Ok(())
    }
}
