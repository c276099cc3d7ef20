//! Dropout. Each element's fate follows from the run's seed and its place in memory alone.

use std::ops::Range;
use std::sync::Arc;

use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients};
use super::inputs::ensure_f32;
use super::operator::{Io, Kernel, Operator, Placement, Prepared, Site, View};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::context::Context;
use crate::device::cpu::simd::{Routine, Simd};
use crate::device::cuda::kernels;
use crate::error::{Result, ensure};
use crate::sampling::Key;
use crate::tensor::{Bool, DType, Element, Layout, Scalar, Tensor};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Dropout", 1..=3, dropout)
    .attributes(&["ratio", "seed"])
    .outputs(2)
    .dtypes(Dtypes::Other("any, but float32 or halves when it drops or gives its mask"))
    .gradient("yes, but not for `ratio`")
    .limits("see [below](#dropout)")];

const RATIO: usize = 1;
const MODE: usize = 2;
/// The gradient's further input.
const MASK: usize = 3;

/// Elements that share a key, and are worth a task.
const BLOCK: usize = 1 << 13;

fn dropout(spec: &NodeSpec) -> Built {
    let shows_mask = spec.used_outputs > 1;
    ensure!(
        !shows_mask || spec.attributes.opset >= 10,
        Unsupported,
        "the mask needs opset 10 or later"
    );
    let (may_train, seed) = (spec.has_input(MODE), spec.attributes.int("seed")?.unwrap_or(0));
    built(Dropout { may_train, shows_mask, seed })
}

/// Given a mask as a fourth input, it applies that one, which makes it its own gradient.
#[derive(Clone, Copy, Debug)]
struct Dropout {
    may_train: bool,
    shows_mask: bool,
    seed: i64,
}

fn is_off(mode: Option<&Tensor>) -> bool {
    let values = mode.filter(|mode| mode.element_count() == 1).map(Tensor::to_vec::<Bool>);
    values.is_some_and(|values| values.is_ok_and(|values| values[0].to_scalar() == Scalar::Int(0)))
}

/// The least random number that keeps an element.
fn threshold(ratio: f32) -> u32 {
    (ratio * 2_f32.powi(32)) as u32
}

impl Dropout {
    fn key(&self, run_seed: u64) -> Key {
        Key::default().child(run_seed as usize).child(self.seed as usize)
    }

    fn trains(&self, inputs: &Inputs) -> bool {
        self.may_train && !is_off(inputs[MODE].constant)
    }
}

fn without_gaps(inputs: &Inputs) -> Layout {
    let leader = inputs.get(MASK).unwrap_or(inputs[0]);
    Layout::dense(leader.shape(), &leader.layout.order())
}

impl Operator for Dropout {
    /// Only a program for inference is prepared, where dropping would be a silent mistake.
    fn prepare(
        &self,
        _: &Context,
        _: &super::Tuning,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        ensure!(
            !self.may_train || is_off(constants[MODE]),
            Unsupported,
            "training_mode needs a scheduler, unless it is the constant false"
        );
        Ok(None)
    }

    fn can_fold(&self) -> bool {
        !self.may_train
    }

    fn for_inference(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self { may_train: false, ..*self }))
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        if !self.trains(inputs) && !self.shows_mask {
            return Ok(vec![inputs[0].tensor_type()]);
        }
        ensure_f32(inputs[0].dtype)?;
        for (index, name, dtype) in
            [(RATIO, "ratio", DType::F32), (MODE, "training_mode", DType::Bool)]
        {
            if let Some(input) = inputs.get(index).filter(|_| self.may_train) {
                let fits = input.dtype == dtype && input.layout.count() == 1;
                ensure!(
                    fits,
                    InvalidArgument,
                    "{name} is {}; expected one {dtype}",
                    input.tensor_type()
                );
            }
        }
        let mask = TensorType { dtype: DType::Bool, shape: inputs[0].shape().to_vec() };
        Ok([inputs[0].tensor_type()]
            .into_iter()
            .chain(inputs.get(MASK).is_none().then_some(mask))
            .collect())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let gradient = backward.gradient(0)?;
        if !self.trains(&backward.operands()) {
            return Ok(vec![Some(gradient)]);
        }
        let mask = Some(backward.outputs[1]);
        let inputs = vec![Some(gradient), backward.inputs[RATIO], backward.inputs[MODE], mask];
        Ok(vec![Some(backward.builder.add("DropoutGrad", Arc::new(*self), inputs)?[0])])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let has_kernel = self.trains(inputs) || self.shows_mask;
        Some(without_gaps(inputs))
            .filter(|dense| has_kernel && index == 0 && !inputs[0].layout.matches(dense))
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let layout = inputs[0].layout.clone();
        Ok(if !self.trains(inputs) && !self.shows_mask {
            Placement::Views(vec![View { layout, offset: 0 }])
        } else if inputs.get(MASK).is_some() {
            Placement::Fresh(without_gaps(inputs))
        } else {
            Placement::Several(vec![without_gaps(inputs); 2])
        })
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        const _: () = assert!(BLOCK == kernels::DROPOUT_BLOCK as usize);
        // Settings that vary, or that are wrong, are for the CPU's kernel to read.
        site.inputs.get(MODE).filter(|_| self.trains(site.inputs))?.constant?;
        let ratio = site.inputs.get(RATIO).map_or(Some(0.5), |ratio| ratio.float());
        let ratio = ratio.filter(|ratio| (0.0..1.0).contains(ratio))?;
        let (operator, count, draws) =
            (*self, site.output.count(), site.inputs.get(MASK).is_none());
        GpuKernel::of("cuda dropout", |kernel| {
            kernel.launch((kernels::DROP_ELEMENTS, count), move |io| kernels::DropoutParams {
                output: io.outputs[0],
                input: io.inputs[0],
                mask: if draws { io.outputs[1] } else { io.inputs[MASK] },
                key: operator.key(io.seed).bits(),
                count: count as u32,
                threshold: threshold(ratio),
                scale: 1.0 / (1.0 - ratio),
                draws,
            });
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(DropoutKernel { operator: *self, count: site.output.count() }))
    }
}

struct DropoutKernel {
    operator: Dropout,
    count: usize,
}

impl Kernel for DropoutKernel {
    fn name(&self) -> &'static str {
        "dropout"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: where it may train, the mode and any ratio were checked to be one element each.
        let ratio = unsafe {
            let trains = self.operator.may_train && *io.input::<u8>(MODE) != 0;
            if trains { io.optional_input::<f32>(RATIO).map_or(0.5, |ratio| *ratio) } else { 0.0 }
        };
        ensure!(
            (0.0..1.0).contains(&ratio),
            InvalidArgument,
            "ratio is {ratio}; expected at least 0 and below 1"
        );
        let key = self.operator.key(io.seed);
        io.context.pool().for_each(self.count.div_ceil(BLOCK), |block, _| {
            let positions = block * BLOCK..self.count.min((block + 1) * BLOCK);
            let key = key.child(block).stream().below(u64::MAX);
            // SAFETY: the tensors share one layout without gaps, and tasks take separate blocks.
            unsafe { io.context.cpu().run(Block { io, positions, key, ratio }) }
        })
    }
}

struct Block<'a> {
    io: Io<'a>,
    positions: Range<usize>,
    key: u64,
    ratio: f32,
}

/// A keyed hash of 32 bits, whose multiplications every instruction set has in its vectors.
#[inline(always)]
fn random(key: u64, counter: u32) -> u32 {
    let value = counter.wrapping_add(key as u32);
    let value = (value ^ (value >> 16)).wrapping_mul(0x7feb_352d) ^ (key >> 32) as u32;
    let value = (value ^ (value >> 15)).wrapping_mul(0x846c_a68b);
    value ^ (value >> 16)
}

/// These are plain loops, which the compiler vectorises for the instruction set.
impl Routine for Block<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, _: S) {
        let Self { io, positions: Range { start, end }, key, ratio } = self;
        let (threshold, scale) = (threshold(ratio), 1.0 / (1.0 - ratio));
        // SAFETY: the caller vouches for the positions. The output may be the first input's memory,
        // but neither is the mask's.
        unsafe {
            if io.optional_input::<u8>(MASK).is_none() {
                let mask =
                    std::slice::from_raw_parts_mut(io.output_at::<u8>(1).add(start), end - start);
                for (counter, kept) in mask.iter_mut().enumerate() {
                    *kept = u8::from(random(key, counter as u32) >= threshold);
                }
            }
            let mask = io.optional_input::<u8>(MASK).unwrap_or_else(|| io.output_at(1));
            let mask = std::slice::from_raw_parts(mask.add(start), end - start);
            let (source, target) = (io.input::<f32>(0).add(start), io.output::<f32>().add(start));
            // With a single pointer to go through, no test for overlap sends the loop a slow way.
            if source != target {
                source.copy_to_nonoverlapping(target, mask.len());
            }
            for (value, &kept) in
                std::slice::from_raw_parts_mut(target, mask.len()).iter_mut().zip(mask)
            {
                *value *= if kept != 0 { scale } else { 0.0 };
            }
        }
    }
}
