//! Concatenation. Where the planner has had an input written into its place, nothing is copied.

use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{ANY_NUMBER, Definition, built};
use super::{Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{Layout, StridedCopy};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Concat", 1..=ANY_NUMBER, |spec| {
    built(Concat { axis: spec.attributes.required_int("axis")? })
})
.attributes(&["axis"])];

#[derive(Debug)]
struct Concat {
    axis: i64,
}

impl Operator for Concat {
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

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let largest =
            inputs.present().rev().max_by_key(|input| input.layout.count()).unwrap_or(inputs[0]);
        Ok(Placement::Fresh(Layout::dense(&output.shape, &largest.layout.order())))
    }

    fn joins_along(&self, inputs: &Inputs) -> Option<usize> {
        inputs[0].axis(self.axis).ok()
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (axis, dtype) = (site.inputs[0].axis(self.axis)?, site.inputs[0].dtype);
        let (mut parts, mut start) = (Vec::new(), 0);
        for input in site.inputs.present() {
            let (slice, offset) = site.output.slice(axis, start..start + input.shape()[axis]);
            let copy = StridedCopy::new(dtype, &slice, input.layout);
            parts.push(Part { byte_offset: offset * dtype.size() as isize, copy });
            start += input.shape()[axis];
        }
        Ok(Box::new(ConcatKernel(parts)))
    }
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
            let target = io.output.wrapping_offset(part.byte_offset);
            if source != target {
                // SAFETY: the part is a slice of the output, and its input lies elsewhere.
                unsafe { part.copy.run(io.context.pool(), target, source) }?;
            }
        }
        Ok(())
    }
}
