//! Concatenation. Where the planner has had an input written into its place, nothing is copied.

use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{ANY_NUMBER, Definition, Dtypes, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{Layout, StridedCopy};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Concat", 1..=ANY_NUMBER, |spec| {
    built(Concat { axis: spec.attributes.required_int("axis")? })
})
.attributes(&["axis"])
.dtypes(Dtypes::Any)
.differentiable()];

#[derive(Debug)]
struct Concat {
    axis: i64,
}

impl Operator for Concat {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (axis, first) = (inputs[0].axis(self.axis)?, inputs[0].shape());
        let mut shape = first.to_vec();
        for other in inputs.present().skip(1).map(|input| input.shape()) {
            let fits = other.len() == first.len()
                && (0..first.len()).all(|i| i == axis || other[i] == first[i]);
            ensure!(
                fits,
                InvalidArgument,
                "shapes {first:?} and {other:?} cannot be joined on axis {axis}"
            );
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        TensorType::single(inputs.common_dtype()?, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (axis, gradient) = (backward.operands()[0].axis(self.axis)?, backward.gradient(0)?);
        let mut bounds = vec![0];
        for (index, input) in backward.operands().present().enumerate() {
            bounds.push(bounds[index] + input.shape()[axis]);
        }
        backward.for_each_input(&|backward, index| {
            let (start, end) =
                (backward.ints([bounds[index]])?, backward.ints([bounds[index + 1]])?);
            let axis = backward.ints([axis])?;
            backward.node("Slice", &[gradient, start, end, axis], &[])
        })
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let largest =
            inputs.present().rev().max_by_key(|input| input.layout.count()).unwrap_or(inputs[0]);
        Ok(Placement::Fresh(Layout::dense(&output.shape, &largest.layout.order())))
    }

    fn joins_along(&self, inputs: &Inputs) -> Option<usize> {
        inputs[0].axis(self.axis).ok()
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let (axis, mut end) = (site.inputs[0].axis(self.axis).ok()?, 0);
        GpuKernel::of("cuda copy", |kernel| {
            for index in 0..site.inputs.0.len() {
                let size = site.inputs.get(index)?.shape()[axis];
                let (part, offset) = site.output.slice(axis, end..end + size);
                kernel.copy_input(site, index, (&part, offset));
                end += size;
            }
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (axis, mut end) = (site.inputs[0].axis(self.axis)?, 0);
        let slices = site.inputs.present().map(|input| {
            end += input.shape()[axis];
            site.output.slice(axis, end - input.shape()[axis]..end)
        });
        Ok(join_kernel(site, slices))
    }
}

/// Copies each input to a slice of the output, which is given as its layout and offset.
pub fn join_kernel(site: &Site, slices: impl Iterator<Item = (Layout, isize)>) -> Box<dyn Kernel> {
    let parts = site.inputs.present().zip(slices).map(|(input, (slice, offset))| Part {
        byte_offset: offset * input.dtype.size() as isize,
        copy: StridedCopy::new(input.dtype, &slice, input.layout),
    });
    Box::new(ConcatKernel(parts.collect()))
}

struct Part {
    byte_offset: isize,
    copy: StridedCopy,
}

struct ConcatKernel(Vec<Part>);

impl Kernel for ConcatKernel {
    fn name(&self) -> &'static str {
        "concat"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        for (part, &source) in self.0.iter().zip(io.inputs) {
            let target = io.output::<u8>().wrapping_offset(part.byte_offset);
            if source != target {
                // SAFETY: the part is a slice of the output, and its input lies elsewhere.
                unsafe { part.copy.run(io.context.pool(), target, source) }?;
            }
        }
        Ok(())
    }
}
