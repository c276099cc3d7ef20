//! Convolutions and matrix products. A product with one right-hand matrix is a 1x1 convolution.

use std::sync::Arc;

use smallvec::smallvec;

use super::residents::Packer;
use super::{At, GpuIo, GpuKernel, Map};
use crate::conv::cuda::{Convolution, Operands, Right, Values, View};
use crate::conv::{Geometry, Operator, PlanOptions, Problem};
use crate::device::cuda::Launch;
use crate::device::cuda::kernels::{self, Divisor, StackOperand, StackParams};
use crate::gemm::Activation;
use crate::log::log;
use crate::ops::{Site, image};
use crate::tensor::{DType, Layout, Tensor};

/// A tensor `[N, C, W]` or `[N, C, H, W]` with its axes as N, H, W and C.
pub fn as_images(layout: &Layout) -> Layout {
    let (strides, shape) = (image::strides(layout), &layout.shape);
    let height = if shape.len() == 4 { shape[2] } else { 1 };
    Layout {
        shape: smallvec![shape[0], height, shape[shape.len() - 1], shape[1]],
        strides: smallvec![strides.image, strides.row, strides.pixel, strides.channel],
    }
}

/// `output = activation(alpha * conv(a, b) + bias + beta * addend)`. Each operand is the position of
/// one of the site's inputs, with a layout as [`as_images`] gives.
pub struct Convolve {
    pub operator: Operator,
    pub problem: Problem,
    pub operands: [(usize, Layout); 2],
    pub addend: Option<(usize, Layout)>,
    /// It is contiguous, if the site has it.
    pub bias: Option<usize>,
    pub output: Layout,
    pub factors: [f32; 2],
}

impl Convolve {
    /// That of a site whose first two inputs are A and B, and which may have an addend.
    pub fn new(site: &Site, operator: Operator, geometry: Geometry, addend: Option<usize>) -> Self {
        let Geometry { shape, sweep } = geometry;
        let addend = addend.and_then(|index| {
            Some((
                index,
                as_images(&site.inputs.get(index)?.layout.broadcast_to(&site.output.shape)),
            ))
        });
        let problem = Problem {
            batch: sweep.batch,
            input: sweep.input,
            channels: shape.channels,
            filters: shape.filters,
            filter_size: shape.size,
            padding: sweep.windows.map(|window| window.padding),
            stride: sweep.windows.map(|window| window.stride),
            dilation: sweep.windows.map(|window| window.dilation),
            groups: shape.groups,
            output: Some(sweep.output),
            ..Problem::default()
        };
        let operands = [0, 1].map(|index| (index, as_images(site.inputs[index].layout)));
        let output = as_images(site.output);
        Self { operator, problem, operands, addend, bias: None, output, factors: [1.0; 2] }
    }

    pub fn kernel(self, site: &Site) -> Option<GpuKernel> {
        let (setup, (b, b_layout)) = (site.tuning.gpu.as_ref()?, &self.operands[1]);
        // A view of a constant is rare, and is read as any other input.
        let weights = site.inputs[*b].constant.filter(|tensor| {
            self.operator != Operator::Wgrad && tensor.layout() == site.inputs[*b].layout
        });
        // A depthwise layer has too few weights and too little arithmetic to gain from `f16`.
        let is_half = weights.filter(|_| site.tuning.half_storage && b_layout.shape[3] > 1);
        let is_half = is_half.map(|weights| weights.view(b_layout.clone(), 0));
        let is_half = is_half.is_some_and(|it| setup.residents.has_half(&it) || fits_half(&it));
        let dtype = if is_half { DType::F16 } else { DType::F32 };
        let options = PlanOptions {
            operator: self.operator,
            dtype,
            output_dtype: Some(DType::F32),
            allow_tf32: setup.allow_tf32 && !is_half,
            ..PlanOptions::default()
        };
        let gpu = setup.contexts[0].stream().ok()?.gpu();
        let convolution = Arc::new(Convolution::new(gpu, &self.problem, &options).ok()?);
        let name = match convolution.name() {
            name if name.contains("depthwise") => "cuda depthwise",
            name if name.contains("tf32") => "cuda gemm tf32",
            _ if is_half => "cuda gemm f16",
            _ => "cuda gemm f32",
        };
        let size = self.problem.gemm_size(self.operator).ok()?;
        GpuKernel::of(name, |kernel| {
            kernel.flops =
                size.iter().fold(2, |flops: u64, &size| flops.saturating_mul(size as u64));
            let layout = self.operands[1].1.clone();
            let packer = Packer { convolution: convolution.clone(), layout, dtype };
            kernel.packer = weights.map(|_| (self.operands[1].0, packer));
            self.add_to(kernel, convolution, site.activation);
            Some(())
        })
    }

    fn add_to(self, kernel: &mut GpuKernel, convolution: Arc<Convolution>, activation: Activation) {
        let Self { operands: [(a, a_layout), b], addend, bias, output, factors, .. } = self;
        let (mut a, packer) = ((At::Input(a), a_layout), kernel.packer.as_ref());
        let is_packed = packer.is_some();
        if packer.is_some_and(|(_, packer)| packer.dtype == DType::F16) {
            a = kernel.halved(a);
        }
        let workspace = kernel.scratch(0);
        let operands = Arc::new(move |io: &GpuIo| {
            let view = |at: At, layout: &Layout| View {
                address: io.at(at),
                strides: [0, 1, 2, 3].map(|axis| layout.strides[axis]),
            };
            let b = view(At::Input(b.0), &b.1);
            let b = if is_packed { Right::Packed(b.address) } else { Right::View(b) };
            let bias = bias.map(|index| io.at(At::Input(index))).filter(|address| address.0 != 0);
            Operands {
                c: addend.as_ref().map(|(index, layout)| view(At::Input(*index), layout)),
                bias: bias.map(|address| Values { address, stride: 1, dtype: DType::F32 }),
                alpha: factors[0],
                beta: factors[1],
                activation,
                ..Operands::new(view(a.0, &a.1), b, view(At::Output(0), &output))
            }
        });
        let (same, same_operands) = (convolution.clone(), operands.clone());
        kernel.further_bytes = Some(Box::new(move |io| {
            let Operands { a, b, .. } = same_operands(io);
            same.workspace_bytes(&a, &b)
        }));
        // SAFETY: the views are the site's, and the workspace was measured for their alignments.
        kernel.add(move |stream, io| unsafe {
            convolution.launch(stream, &operands(io), io.at(workspace))
        });
    }
}

fn fits_half(weights: &Tensor) -> bool {
    let Ok(values) = weights.to_vec::<f32>() else { return false };
    let greatest = values.iter().fold(0.0_f32, |most, value| most.max(value.abs()));
    let (least, most) = (half::f16::MIN_POSITIVE.to_f32(), half::f16::MAX.to_f32());
    let fits = greatest == 0.0 || (least..=most).contains(&greatest);
    if !fits {
        log!(
            Warning,
            "a layer keeps its weights in float32: {greatest:e} is outside float16's range"
        );
    }
    fits
}

/// `alpha * left * right + bias + beta * addend`, where the first two inputs are stacks of matrices.
pub struct Matrices<'a> {
    pub left: &'a Layout,
    pub right: &'a Layout,
    /// That of the stack of products, which the output has in row-major order.
    pub shape: &'a [usize],
    /// With a layout of that shape.
    pub addend: Option<(usize, Layout)>,
    pub bias: usize,
    pub factors: [f32; 2],
}

impl Matrices<'_> {
    pub fn kernel(&self, site: &Site) -> Option<GpuKernel> {
        self.as_convolution().and_then(|it| it.kernel(site)).or_else(|| self.stacked(site))
    }

    fn as_convolution(&self) -> Option<Convolve> {
        let (&columns, others) = self.shape.split_last()?;
        let (rows, depth) = (others.iter().product::<usize>(), *self.left.shape.last()?);
        (self.right.count() == depth * columns).then_some(())?;
        let left = self.left.reshape(&[1, 1, rows, depth])?;
        let right = self.right.reshape(&[1, 1, depth, columns])?;
        let pointwise = Problem { filter_size: [1, 1], ..Problem::default() };
        // A layer's gradient sums down the rows of both operands, as a filter's does.
        let is_turned = rows > 1 && left.strides[2] == 1 && depth > 1 && right.strides[3] == 1;
        let (operator, problem, operands, shape) = if is_turned {
            let problem =
                Problem { input: [1, depth], channels: columns, filters: rows, ..pointwise };
            (Operator::Wgrad, problem, [left.select(&[0, 1, 3, 2]), right], [rows, 1, 1, columns])
        } else {
            let problem =
                Problem { input: [1, rows], channels: depth, filters: columns, ..pointwise };
            (Operator::Fprop, problem, [left, right.select(&[3, 0, 1, 2])], [1, 1, rows, columns])
        };
        let ([a, b], addend) = (operands, self.addend.as_ref());
        let addend = match addend {
            Some((index, layout)) => Some((*index, layout.reshape(&shape)?)),
            None => None,
        };
        Some(Convolve {
            operator,
            problem,
            operands: [(0, a), (1, b)],
            addend,
            bias: Some(self.bias),
            output: Layout::row_major(&shape),
            factors: self.factors,
        })
    }

    fn stacked(&self, site: &Site) -> Option<GpuKernel> {
        const TILE: usize = kernels::STACK_TILE as usize;
        let (stack, &[rows, columns]) = self.shape.split_last_chunk()?;
        let (depth, output) = (*self.left.shape.last()?, Layout::row_major(self.shape));
        let mut sizes = [1; kernels::STACK_AXES as usize];
        (stack.len() <= sizes.len()).then_some(())?;
        sizes.iter_mut().zip(stack.iter().rev()).for_each(|(size, &given)| *size = given);
        let operand = |layout: &Layout| {
            let layout = layout.broadcast_to(&[stack, &layout.shape[layout.rank() - 2..]].concat());
            let mut strides = layout.strides.iter().rev().map(|&stride| stride as i32);
            let [column, row, stack @ ..] = [0; 5].map(|none| strides.next().unwrap_or(none));
            StackOperand { stack, row, column, ..Default::default() }
        };
        let params = StackParams {
            result: operand(&output),
            left: operand(self.left),
            right: operand(self.right),
            addend: self.addend.as_ref().map(|(_, layout)| operand(layout)).unwrap_or_default(),
            sizes: sizes.map(Divisor::new),
            column_tiles: Divisor::new(columns.div_ceil(TILE)),
            row_tiles: Divisor::new(rows.div_ceil(TILE)),
            rows: rows as i32,
            columns: columns as i32,
            depth: depth as i32,
            alpha: self.factors[0],
            beta: self.factors[1],
        };
        let blocks = sizes.iter().product::<usize>() * rows.div_ceil(TILE) * columns.div_ceil(TILE);
        let launch = Launch::new(blocks, kernels::STACK_THREADS as usize);
        let addend = self.addend.as_ref().map_or(At::Null, |&(index, _)| At::Input(index));
        GpuKernel::of("cuda stacked gemm", |kernel| {
            kernel.flops = 2 * output.count() as u64 * depth as u64;
            kernel.add(move |stream, io| {
                let mut params = params;
                (params.left.data, params.right.data) = (io.inputs[0], io.inputs[1]);
                (params.result.data, params.addend.data) = (io.outputs[0], io.at(addend));
                // SAFETY: `queue` demands addresses that are valid for these layouts.
                unsafe { stream.launch(kernels::MULTIPLY_STACKS, launch, &params) }
            });
            if site.inputs.get(self.bias).is_none() && site.activation == Activation::Identity {
                return Some(());
            }
            let (result, row) = ((At::Output(0), &output), Layout::row_major(&[columns]));
            let add = Map::new(kernels::MAP_ADD).then(site.activation);
            kernel.map(add, result, &[result, (At::Input(self.bias), &row)])
        })
    }
}
