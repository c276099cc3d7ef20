//! The loss for regression.

use super::gpu::{At, Fold, GpuKernel, Map};
use super::gradient::{Backward, Gradients};
use super::loss::Reduction;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Definition, built};
use super::{Inputs, TensorType, elementwise};
use crate::device::cuda::kernels;
use crate::error::{Result, ensure};
use crate::tensor::Layout;

pub const DEFINITIONS: &[Definition] =
    &[Definition::new("tenon.MeanSquaredError", 2..=2, |spec| {
        built(SquaredError(Reduction::of(spec)?))
    })
    .attributes(&["reduction"])
    .differentiable()];

/// Values that one task sums. It is fixed, so that the total does not depend on the threads.
const CHUNK: usize = 1 << 13;

#[derive(Debug)]
struct SquaredError(Reduction);

fn common_layout(inputs: &Inputs) -> Layout {
    elementwise::output_layout(inputs, inputs[0].shape())
}

impl Operator for SquaredError {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        // Broadcasting [N, 1] against [N] would give a wrong loss that still trains.
        let (shape, target) = (inputs[0].shape(), inputs[1].shape());
        ensure!(
            shape == target,
            InvalidArgument,
            "the target has shape {target:?}; expected {shape:?}"
        );
        Ok(vec![self.0.output(shape)])
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let count =
            if self.0 == Reduction::Mean { backward.operands()[0].layout.count() } else { 1 };
        let gradient = backward.gradient(0)?;
        let factor = backward.scale(gradient, 2.0 / count as f32)?;
        backward.for_each_input(&|backward, index| {
            let error =
                backward.node("Sub", &[backward.input(index), backward.input(1 - index)], &[])?;
            backward.node("Mul", &[error, factor], &[])
        })
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        Some(common_layout(inputs)).filter(|layout| !inputs[index].layout.matches(layout))
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let is_reduced = self.0 != Reduction::None;
        Ok(Placement::Fresh(if is_reduced {
            Layout::row_major(&[])
        } else {
            common_layout(inputs)
        }))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let (layout, map) = (site.inputs[0].layout, Map::new(kernels::MAP_SQUARED_DISTANCE));
        if self.0 == Reduction::None {
            return map.kernel(site, 2);
        }
        let count = layout.count();
        GpuKernel::of("cuda squared error", |kernel| {
            let squares = kernel.scratch(count);
            kernel.map(map, (squares, layout), &[0, 1].map(|index| (At::Input(index), layout)))?;
            let divisor = if self.0 == Reduction::Mean { count as f32 } else { 1.0 };
            kernel.fold(Fold { divisor, ..Fold::sum(squares, [1, count, 1]) }, At::Output(0));
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ErrorKernel { reduction: self.0, count: site.inputs[0].layout.count() }))
    }
}

struct ErrorKernel {
    reduction: Reduction,
    count: usize,
}

impl Kernel for ErrorKernel {
    fn name(&self) -> &'static str {
        "squared error"
    }

    fn workspace_bytes(&self) -> usize {
        self.count.div_ceil(CHUNK) * size_of::<f64>()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let chunks = self.count.div_ceil(CHUNK);
        // SAFETY: the tensors share one layout without gaps, and each chunk has its own sum.
        io.context.pool().for_each(chunks, |chunk, _| unsafe {
            let square = |at| (*io.input::<f32>(0).add(at) - *io.input::<f32>(1).add(at)).powi(2);
            let positions = chunk * CHUNK..self.count.min((chunk + 1) * CHUNK);
            if self.reduction == Reduction::None {
                positions.for_each(|at| *io.output::<f32>().add(at) = square(at));
            } else {
                *io.workspace::<f64>().add(chunk) = positions.map(square).map(f64::from).sum();
            }
        })?;
        let divisor = match self.reduction {
            Reduction::None => return Ok(()),
            Reduction::Sum => 1.0,
            Reduction::Mean => self.count as f64,
        };
        // SAFETY: every chunk's sum is written by now, and the output has one element.
        unsafe {
            let total = (0..chunks).fold(0.0, |sum, chunk| sum + *io.workspace::<f64>().add(chunk));
            *io.output::<f32>() = (total / divisor) as f32;
        }
        Ok(())
    }
}
