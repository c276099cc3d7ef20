//! One run of a plan: its operands are brought into the kernels' forms, and the kernels called.

use super::engine::{Kernels, Passes};
use super::on_cpu::{OnCpu, Right, flips_result};
use super::transfer::transfer;
use super::weights::{Packed, Packer};
use super::{Arguments, PackedWeights, Plan, Weights};
use crate::conv::depthwise::{Bytes, Depthwise, Pass};
use crate::conv::requantize::Requantize;
use crate::conv::{Activation, ImageStrides, Images, Operand, Operator, Sink, Source, Target};
use crate::device::cpu::simd::Word;
use crate::error::Result;
use crate::gemm::Epilogue;
use crate::tensor::{DType, Tensor};

/// Its arguments have been checked, and its workspace is aligned and large enough.
pub struct Run<'a> {
    pub plan: &'a Plan,
    pub kernels: &'a OnCpu,
    pub arguments: &'a Arguments<'a>,
    pub workspace: *mut u8,
}

/// The operands in the kernels' forms.
struct Operands<'a> {
    a: Tensor,
    b: RightOperand<'a>,
    bias: Option<Tensor>,
    scales: Option<Tensor>,
    addend: Option<Tensor>,
    output: Tensor,
}

enum RightOperand<'a> {
    Images(Tensor),
    /// The packer, and a buffer that it has filled.
    Weights(&'a Packer, *mut u8),
}

impl<'a> Run<'a> {
    /// # Safety
    /// `d` must have been checked, and nothing else may use it or the workspace meanwhile.
    pub unsafe fn compute(&self, d: &Tensor) -> Result<()> {
        let (context, edge, d) = (&self.plan.context, &self.kernels.d, self.result_view(d));
        let is_direct = edge.accepts(&d);
        // SAFETY: the caller vouches for both, and each edge has its own part of the workspace.
        unsafe {
            let mut operands = Operands {
                a: self.kernels.a.admit(
                    context,
                    self.plan.channels_last(self.arguments.a),
                    self.workspace,
                )?,
                b: self.right_operand()?,
                bias: self.arguments.bias.map(|bias| self.for_each_column(bias)).transpose()?,
                scales: self
                    .arguments
                    .scales
                    .map(|scales| self.for_each_column(scales))
                    .transpose()?,
                addend: self.arguments.addend().map(|c| self.result_view(c)),
                output: if is_direct { d.clone() } else { edge.room(context, self.workspace)? },
            };
            // Nothing is allocated from here on, so D is not left half written.
            if let Some(addend) = operands.addend.as_mut().filter(|addend| !edge.accepts(addend)) {
                transfer(context, &operands.output, addend, 0)?;
                *addend = operands.output.clone();
            }
            if self.plan.options.is_integer() {
                self.run_integers(&operands)
            } else {
                self.run_floats(&operands)
            }?;
            if is_direct { Ok(()) } else { transfer(context, &d, &operands.output, 0) }
        }
    }

    /// C or D as the kernels index it.
    fn result_view(&self, tensor: &Tensor) -> Tensor {
        let tensor = self.plan.channels_last(tensor);
        if !flips_result(&self.plan.problem, &self.plan.options) {
            return tensor;
        }
        let (mut layout, mut offset) = (tensor.layout().clone(), 0);
        for axis in [1, 2] {
            offset += (layout.shape[axis] as isize - 1) * layout.strides[axis];
            layout.strides[axis] = layout.strides[axis].wrapping_neg();
        }
        tensor.view(layout, offset)
    }

    /// Values for each of D's channels as contiguous `f32`. Wgrad's columns repeat them for each tap.
    fn for_each_column(&self, vector: &Tensor) -> Result<Tensor> {
        let Plan { context, problem, options, .. } = self.plan;
        let taps = if options.operator == Operator::Wgrad {
            problem.filter_size.iter().product()
        } else {
            1
        };
        if taps == 1 && vector.dtype() == DType::F32 {
            return vector.to_contiguous(context);
        }
        let columns = Tensor::zeros(context, DType::F32, &[taps, vector.element_count()])?;
        // SAFETY: the target is new.
        unsafe { transfer(context, &columns, vector, 0) }.map(|()| columns)
    }

    unsafe fn right_operand(&self) -> Result<RightOperand<'a>> {
        let Self { plan, workspace, .. } = *self;
        // SAFETY: the workspace has these regions, since the weights are not packed.
        unsafe {
            match (&self.kernels.b, self.arguments.b) {
                (Right::Images(edge), Weights::Tensor(x)) => edge
                    .admit(&plan.context, plan.channels_last(x), workspace)
                    .map(RightOperand::Images),
                (Right::Weights { packer, edge, region }, Weights::Tensor(w)) => {
                    let buffer = region.at(workspace, 0);
                    packer.pack(
                        &plan.context,
                        &plan.channels_last(w),
                        (edge.as_ref(), workspace),
                        buffer,
                    )?;
                    Ok(RightOperand::Weights(packer, buffer))
                }
                (
                    Right::Weights { packer, .. },
                    Weights::Packed(PackedWeights { packed: Packed::Cpu(_, buffer), .. }),
                ) => Ok(RightOperand::Weights(packer, buffer.as_ptr())),
                (_, Weights::Packed(_)) => {
                    unreachable!("these weights have been refused")
                }
            }
        }
    }

    unsafe fn run_floats(&self, operands: &Operands) -> Result<()> {
        let (context, engine) = (&self.plan.context, &self.kernels.engine);
        let Arguments { alpha, beta, activation, .. } = *self.arguments;
        let bias = operands.bias.as_ref().map(floats);
        let target = Target {
            output: self.result_images(&operands.output),
            addend: operands.addend.as_ref().map(|addend| self.result_images(addend).read_only()),
            epilogue: Epilogue { alpha, bias, beta, activation },
        };
        let a = words(&operands.a, self.kernels.a.encoding().per_word).read_only();
        // SAFETY: the edges have given each operand the form that these kernels were planned for.
        unsafe {
            match (&engine.kernels, &operands.b) {
                (Kernels::Passes(passes), &RightOperand::Weights(packer, buffer)) => {
                    self.run_passes(passes, a, (packer, buffer), target)
                }
                (Kernels::Wgrad(wgrad), RightOperand::Images(x)) => {
                    wgrad.run(context, [a, words(x, 1).read_only()], target, self.workspace)
                }
                (Kernels::DepthwiseWgrad(wgrad), RightOperand::Images(x)) => {
                    wgrad.run(context, [a, words(x, 1).read_only()], target, self.workspace)
                }
                _ => unreachable!("the kernels and B were planned together"),
            }
        }
    }

    /// For wgrad, that is one row of pixels, each a whole filter.
    fn result_images(&self, tensor: &Tensor) -> Images<*mut f32> {
        if self.plan.options.operator != Operator::Wgrad {
            return words(tensor, 1);
        }
        let filters = tensor.shape()[0];
        Images {
            data: tensor.as_ptr().cast(),
            strides: ImageStrides::even([1, filters], (tensor.element_count() / filters) as isize),
        }
    }

    unsafe fn run_passes(
        &self,
        passes: &Passes,
        input: Images<*const f32>,
        (packer, buffer): (&Packer, *mut u8),
        target: Target,
    ) -> Result<()> {
        let context = &self.plan.context;
        let mut depthwise = Vec::new();
        // SAFETY: each phase's sweep stays within its samples of the input and the target.
        unsafe {
            for ((phase, pass), weights) in passes.list.iter().zip(&packer.parts) {
                let (input, weights) =
                    (input.sample(phase.input_origin, [1, 1]), weights.at(buffer, 0).cast_const());
                let target = target.sample(phase.output_origin, passes.step);
                match pass.as_depthwise() {
                    Some(kernel) => depthwise.push(Pass { kernel, input, weights, target }),
                    None => pass.run(
                        context,
                        input.into(),
                        weights,
                        Sink::Target(target),
                        self.workspace,
                    )?,
                }
            }
            Depthwise::run(context, &depthwise, self.workspace)?;
            passes.gaps.as_ref().map_or(Ok(()), |gaps| gaps.fill(context, target))
        }
    }

    unsafe fn run_integers(&self, operands: &Operands) -> Result<()> {
        let (Plan { context, options, .. }, engine) = (self.plan, &self.kernels.engine);
        let RightOperand::Weights(packer, buffer) = operands.b else {
            unreachable!("only fprop takes integers");
        };
        // Signed bytes are read as unsigned ones that are 128 greater.
        let flip = if options.dtype == DType::I8 { 0x80 } else { 0 };
        let zero = options.input_zero_point as u8 ^ flip;
        let (input, weights) = (
            words(&operands.a, self.kernels.a.encoding().per_word).read_only(),
            packer.parts[0].at(buffer, 0),
        );
        // SAFETY: the edges have given each operand the form that these kernels were planned for.
        unsafe {
            let epilogue = self.requantize(
                operands,
                packer.sums.map(|sums| sums.at(buffer, 0).cast_const()),
                zero,
            );
            let finish = |sums| context.cpu().run((&epilogue, sums));
            match &engine.kernels {
                Kernels::IntegerDepthwise(kernel) => {
                    let input = Bytes {
                        data: input.data.cast(),
                        strides: input.strides,
                        flip,
                        zero: zero.into(),
                    };
                    kernel.run(context, input, weights.cast(), &finish, self.workspace)
                }
                Kernels::Passes(passes) => {
                    let padding = if engine.word == Some(Word::ByteQuad) {
                        u32::from_le_bytes([zero; 4])
                    } else {
                        0
                    };
                    passes.list[0].1.run(
                        context,
                        Source { images: input, padding },
                        weights,
                        Sink::Function(&finish),
                        self.workspace,
                    )
                }
                _ => unreachable!("only fprop takes integers"),
            }
        }
    }

    /// `weight_sums` is there if the kernel multiplies bytes that are `zero` too great.
    unsafe fn requantize(
        &self,
        operands: &Operands,
        weight_sums: Option<*const i32>,
        zero: u8,
    ) -> Requantize<'a> {
        let Arguments { alpha, beta, activation, .. } = *self.arguments;
        // SAFETY: these three are the run's own, and there is a weight sum for each filter.
        let [corrections, scales, bias] =
            [0, 1, 2].map(|copy| unsafe { self.kernels.constants.slice(self.workspace, copy) });
        let corrections: &mut [i32] = bytemuck::cast_slice_mut(corrections);
        for (filter, correction) in corrections.iter_mut().enumerate() {
            // SAFETY: as above.
            *correction = weight_sums
                .map_or(0, |sums| unsafe { *sums.add(filter) }.wrapping_mul(-i32::from(zero)));
        }
        match &operands.scales {
            Some(given) => scales
                .iter_mut()
                .zip(floats(given))
                .for_each(|(scale, given)| *scale = alpha * given),
            None => scales.fill(alpha),
        }
        match &operands.bias {
            Some(given) => bias.copy_from_slice(floats(given)),
            None => bias.fill(0.0),
        }
        let has_terms =
            [&operands.scales, &operands.bias, &operands.addend].into_iter().any(Option::is_some);
        Requantize {
            corrections,
            scales,
            bias,
            beta,
            activation,
            zero_point: self.plan.options.output_zero_point,
            dtype: self.plan.dtype(Operand::C),
            addend: operands
                .addend
                .as_ref()
                .map(|addend| (addend.as_ptr().cast_const(), row_stride(addend))),
            output: (operands.output.as_ptr(), row_stride(&operands.output)),
            is_identity: !has_terms && alpha == 1.0 && activation == Activation::Identity,
        }
    }
}

fn floats(vector: &Tensor) -> &[f32] {
    vector.as_slice().expect("it was made contiguous f32")
}

fn row_stride(tensor: &Tensor) -> isize {
    tensor.layout().row_stride().expect("an edge gives evenly spaced pixels")
}

/// An NHWC tensor from an edge, with strides that count words.
fn words(tensor: &Tensor, per_word: usize) -> Images<*mut f32> {
    let size = [tensor.shape()[1], tensor.shape()[2]];
    Images {
        data: tensor.as_ptr().cast(),
        strides: ImageStrides::even(size, row_stride(tensor) / per_word as isize),
    }
}
