//! Picks entries along an axis by index.

use super::gpu::{Entries, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::indices::{Indices, checked_index, ensure_integers, out_of_range, require_row_major};
use super::operator::{Io, Kernel, Operator, Placement, Site, View};
use super::segment::Segments;
use super::table::{Definition, Dtypes, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Error, Result};
use crate::fork::Lock;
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
        let (count, failure) = (self.indices.count, Lock::new(None));
        let grain = GRAIN / (self.tables * (self.entry_bytes + 64));
        io.context.pool().for_ranges(count, grain, |mut positions, _| {
            // SAFETY: the positions are below the count, and tasks take separate ones.
            if let Err(error) = positions.try_for_each(|at| unsafe { self.copy(io, at) }) {
                // The earliest wins, so that the message does not depend on the threads.
                failure.with(|first: &mut Option<(usize, Error)>| {
                    if first.as_ref().is_none_or(|(at, _)| positions.start < *at) {
                        *first = Some((positions.start, error));
                    }
                });
            }
        })?;
        failure.with(Option::take).map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl GatherKernel {
    unsafe fn copy(&self, io: Io, position: usize) -> Result<()> {
        // SAFETY: all tensors are row-major, the caller vouches for the position, and the entry is
        // checked.
        unsafe {
            let entry = checked_index(self.indices.get(io, position), self.entries)?;
            for table in 0..self.tables {
                let source = (table * self.entries + entry) * self.entry_bytes;
                let target = io
                    .output::<u8>()
                    .add((table * self.indices.count + position) * self.entry_bytes);
                io.input::<u8>(0).add(source).copy_to_nonoverlapping(target, self.entry_bytes);
            }
        }
        Ok(())
    }
}
