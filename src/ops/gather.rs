//! Picks entries along an axis by index.

use std::ops::Range;

use super::gpu::{Entries, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::indices::{
    Indices, checked_index, ensure_integers, out_of_range, require_row_major, try_ranges,
};
use super::operator::{Io, Kernel, Operator, Placement, Site, View};
use super::segment::Segments;
use super::table::{Definition, Dtypes, built};
use super::{Halves, Inputs, TensorType};
use crate::error::Result;
use crate::tensor::Layout;

pub const DEFINITIONS: &[Definition] = &[Definition::new("Gather", 2..=2, |spec| {
    built(Gather { axis: spec.attributes.int("axis")?.unwrap_or(0) })
})
.attributes(&["axis"])
.dtypes(Dtypes::Any)
.differentiable()];

#[derive(Debug)]
pub struct Gather {
    pub axis: i64,
}

/// Whether the index is one known number, as in `x[:, 0]`, which makes the result a view.
fn selects_one(inputs: &Inputs) -> bool {
    inputs[1].constant.is_some() && inputs[1].rank() == 0
}

impl Operator for Gather {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (data, indices, axis) = (inputs[0], inputs[1], inputs[0].axis(self.axis)?);
        ensure_integers("the indices", indices)?;
        let shape = [&data.shape()[..axis], indices.shape(), &data.shape()[axis + 1..]].concat();
        TensorType::single(data.dtype, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (mut shape, indices) = (backward.shape(backward.input(0)), backward.input(1));
        let (axis, gradient) = (backward.operands()[0].axis(self.axis)?, backward.gradient(0)?);
        let count = backward.operands()[1].layout.count();
        let scatter = Segments::scatter(axis, std::mem::replace(&mut shape[axis], count));
        let flat = [backward.reshape(gradient, &shape)?, backward.reshape(indices, &[count])?];
        Ok(vec![Some(backward.apply("GatherGrad", scatter, &flat)?)])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index]).filter(|_| !selects_one(inputs))
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        if !selects_one(inputs) {
            return Ok(Placement::Fresh(Layout::row_major(&output.shape)));
        }
        let (data, axis) = (inputs[0].layout, inputs[0].axis(self.axis)?);
        let index = inputs.ints(1, "the index")?.unwrap_or_default()[0];
        let offset = checked_index(index, data.shape[axis])? as isize * data.strides[axis];
        let others = Vec::from_iter((0..data.rank()).filter(|&other| other != axis));
        Ok(Placement::Views(vec![View { layout: data.select(&others), offset }]))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let (data, axis) = (site.inputs[0], site.inputs[0].axis(self.axis).ok()?);
        let size = data.shape()[axis];
        GpuKernel::of("cuda gather", |kernel| {
            let sources = kernel.list((site, 1), size, move |index| out_of_range(index, size));
            kernel.take(Entries {
                tables: data.shape()[..axis].iter().product(),
                positions: site.inputs[1].layout.count(),
                width: data.shape()[axis + 1..].iter().product::<usize>() * data.dtype.size(),
                sources: sources.wrapping(),
            })
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (data, indices, axis) =
            (site.inputs[0], site.inputs[1], site.inputs[0].axis(self.axis)?);
        Ok(Box::new(GatherKernel {
            tables: data.shape()[..axis].iter().product(),
            entries: data.shape()[axis],
            entry_bytes: data.shape()[axis + 1..].iter().product::<usize>() * data.dtype.size(),
            indices: Indices::new(1, indices),
        }))
    }
}

struct GatherKernel {
    tables: usize,
    entries: usize,
    entry_bytes: usize,
    indices: Indices,
}

impl Kernel for GatherKernel {
    fn name(&self) -> &'static str {
        "gather"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        /// Bytes that are worth a task, counting a cache line for finding each entry.
        const GRAIN: usize = 1 << 15;
        let grain = GRAIN / (self.tables * (self.entry_bytes + 64));
        // SAFETY: the positions are below the count, and tasks take separate ones.
        try_ranges(io, [self.indices.count, grain], &|positions| unsafe {
            self.copy(io, positions)
        })
    }
}

impl GatherKernel {
    unsafe fn copy(&self, io: Io, positions: Range<usize>) -> Result<()> {
        let Self { tables, entries, entry_bytes: bytes, indices } = *self;
        let (list, data, output) = (indices.in_run(io), io.input::<u8>(0), io.output::<u8>());
        for table in 0..tables {
            for position in positions.clone() {
                // SAFETY: all tensors are row-major, the caller vouches for the position, and the
                // entry is checked.
                unsafe {
                    let entry = checked_index(list.get(position), entries)?;
                    let source = data.add((table * entries + entry) * bytes);
                    let target = output.add((table * indices.count + position) * bytes);
                    // A copy of a known size is one move, and any other a call.
                    match bytes {
                        4 => source.copy_to_nonoverlapping(target, 4),
                        8 => source.copy_to_nonoverlapping(target, 8),
                        _ => source.copy_to_nonoverlapping(target, bytes),
                    }
                }
            }
        }
        Ok(())
    }
}
