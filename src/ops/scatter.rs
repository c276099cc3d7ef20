//! Writes entries into a copy of a tensor by index, which is how `x[...] = y` is exported.

use super::indices::checked_index;
use super::operator::{Io, Kernel, Operator, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, StridedCopy};

pub const DEFINITIONS: &[Definition] =
    &[Definition::new("ScatterND", 3..=3, scatter).attributes(&["reduction"])];

fn scatter(spec: &NodeSpec) -> Built {
    let reduction = spec.attributes.string("reduction")?.unwrap_or("none");
    ensure!(reduction == "none", Unsupported, "reduction {reduction:?} is not supported");
    built(Scatter)
}

#[derive(Debug)]
struct Scatter;

impl Operator for Scatter {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (data, indices, updates) =
            (inputs[0].tensor_type(), inputs[1].tensor_type(), inputs[2].tensor_type());
        let entries = indices
            .shape
            .split_last()
            .and_then(|(&depth, list)| Some([list, data.shape.get(depth..)?].concat()));
        ensure!(
            indices.dtype == DType::I64
                && updates.dtype == data.dtype
                && entries.as_ref() == Some(&updates.shape),
            InvalidArgument,
            "indices {indices} and updates {updates} do not fit data {data}"
        );
        Ok(vec![data])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        (index > 0 && !layout.is_row_major()).then(|| Layout::row_major(&layout.shape))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (data, indices) = (site.inputs[0], site.inputs[1]);
        let (list, depth) = indices.shape().split_at(indices.rank() - 1);
        let (indexed, entry) = data.shape().split_at(depth[0]);
        Ok(Box::new(ScatterKernel {
            copy: StridedCopy::new(data.dtype, site.output, data.layout),
            updates: list.iter().product(),
            indexed: indexed.to_vec(),
            entry_bytes: entry.iter().product::<usize>() * data.dtype.size(),
        }))
    }
}

struct ScatterKernel {
    copy: StridedCopy,
    updates: usize,
    /// The sizes of the axes that each update has an index for.
    indexed: Vec<usize>,
    entry_bytes: usize,
}

impl Kernel for ScatterKernel {
    fn name(&self) -> &'static str {
        "scatter"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the copy was planned for these tensors, the others are row-major, and each index
        // is checked before it is used.
        unsafe {
            self.copy.run(io.context.pool(), io.output(), io.input(0))?;
            for update in 0..self.updates {
                let mut entry = 0;
                for (axis, &size) in self.indexed.iter().enumerate() {
                    entry = entry * size
                        + checked_index(
                            *io.input::<i64>(1).add(update * self.indexed.len() + axis),
                            size,
                        )?;
                }
                let source = io.input::<u8>(2).add(update * self.entry_bytes);
                source.copy_to_nonoverlapping(
                    io.output::<u8>().add(entry * self.entry_bytes),
                    self.entry_bytes,
                );
            }
        }
        Ok(())
    }
}
