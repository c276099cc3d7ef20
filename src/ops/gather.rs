//! Picks entries along an axis by index.

use super::indices::checked_index;
use super::operator::{Io, Kernel, Operator, Placement, Site, View};
use super::table::{Definition, built};
use super::{Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Gather", 2..=2, |spec| {
    built(Gather { axis: spec.attributes.int("axis")?.unwrap_or(0) })
})
.attributes(&["axis"])];

#[derive(Debug)]
struct Gather {
    axis: i64,
}

/// Whether the index is one known number, as in `x[:, 0]`, which makes the result a view.
fn selects_one(inputs: &Inputs) -> bool {
    inputs[1].constant.is_some() && inputs[1].rank() == 0
}

impl Operator for Gather {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (data, indices, axis) = (inputs[0], inputs[1], inputs[0].axis(self.axis)?);
        let are_integers = matches!(indices.dtype, DType::I32 | DType::I64);
        ensure!(
            are_integers,
            InvalidArgument,
            "the indices are {}; expected int32 or int64",
            indices.dtype
        );
        let shape = [&data.shape()[..axis], indices.shape(), &data.shape()[axis + 1..]].concat();
        TensorType::single(data.dtype, shape)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        (!selects_one(inputs) && !layout.is_row_major()).then(|| Layout::row_major(&layout.shape))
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

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (data, indices, axis) =
            (site.inputs[0], site.inputs[1], site.inputs[0].axis(self.axis)?);
        Ok(Box::new(GatherKernel {
            tables: data.shape()[..axis].iter().product(),
            entries: data.shape()[axis],
            entry_bytes: data.shape()[axis + 1..].iter().product::<usize>() * data.dtype.size(),
            indices: indices.layout.count(),
            index_dtype: indices.dtype,
        }))
    }
}

struct GatherKernel {
    tables: usize,
    entries: usize,
    entry_bytes: usize,
    indices: usize,
    index_dtype: DType,
}

impl Kernel for GatherKernel {
    fn name(&self) -> &'static str {
        "gather"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        for position in 0..self.indices {
            // SAFETY: the indices are contiguous, and read as their own dtype.
            let index = unsafe {
                match self.index_dtype {
                    DType::I32 => i64::from(*io.input::<i32>(1).add(position)),
                    _ => *io.input::<i64>(1).add(position),
                }
            };
            let entry = checked_index(index, self.entries)?;
            for table in 0..self.tables {
                // SAFETY: both tensors are row-major, and the entry has just been checked.
                unsafe {
                    let source =
                        io.input::<u8>(0).add((table * self.entries + entry) * self.entry_bytes);
                    let target =
                        io.output::<u8>().add((table * self.indices + position) * self.entry_bytes);
                    source.copy_to_nonoverlapping(target, self.entry_bytes);
                }
            }
        }
        Ok(())
    }
}
