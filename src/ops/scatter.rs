//! Writes or adds entries into a copy of a tensor by index, which is how `x[...] = y` is exported.

use super::gradient::{Backward, Gradients, zeros};
use super::indices::{Indices, checked_index, ensure_integers, require_row_major};
use super::inputs::ensure_f32;
use super::operator::{Io, Kernel, Operator, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Halves, Inputs, Operand, TensorType};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Layout, StridedCopy};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("ScatterElements", 3..=3, |spec| {
        scatter(spec, Some(spec.attributes.int("axis")?.unwrap_or(0)))
    })
    .attributes(&["axis", "reduction"]),
    Definition::new("ScatterND", 3..=3, |spec| scatter(spec, None)).attributes(&["reduction"]),
];

fn scatter(spec: &NodeSpec, axis: Option<i64>) -> Built {
    match spec.attributes.string("reduction")?.unwrap_or("none") {
        reduction @ ("none" | "add") => built(Scatter { axis, adds: reduction == "add" }),
        other => bail!(Unsupported, "reduction {other:?} is not supported"),
    }
}

#[derive(Clone, Copy, Debug)]
struct Scatter {
    /// Each element's index is along this. With none, a tuple of indices names each entry.
    axis: Option<i64>,
    adds: bool,
}

impl Scatter {
    fn fits(data: &[usize], indices: &[usize], updates: &[usize], axis: Option<usize>) -> bool {
        let Some(axis) = axis else {
            let entries = indices
                .split_last()
                .and_then(|(&depth, list)| Some([list, data.get(depth..)?].concat()));
            return entries.as_deref() == Some(updates);
        };
        indices == updates
            && indices.len() == data.len()
            && (0..data.len()).all(|other| other == axis || indices[other] <= data[other])
    }

    fn axis(&self, data: Operand) -> Result<Option<usize>> {
        self.axis.map(|axis| data.axis(axis)).transpose()
    }

    fn places(&self, inputs: &Inputs) -> Result<Places> {
        let (data, indices) = (inputs[0].shape(), inputs[1].shape());
        Ok(match self.axis(inputs[0])? {
            Some(axis) => {
                let mut strides = Layout::row_major(data).strides;
                let step = std::mem::take(&mut strides[axis]) as usize;
                let starts = Layout { shape: indices.to_vec(), strides };
                Places {
                    starts,
                    axes: vec![(data[axis], step)],
                    entries: [data.iter().product(), 1],
                }
            }
            None => {
                let (list, depth) = indices.split_at(indices.len() - 1);
                let (indexed, entry) = data.split_at(depth[0]);
                let steps =
                    Layout::row_major(indexed).strides.into_iter().map(|step| step as usize);
                Places {
                    starts: Layout::row_major(&[]).broadcast_to(&[list.iter().product()]),
                    axes: indexed.iter().copied().zip(steps).collect(),
                    entries: [indexed.iter().product(), entry.iter().product()],
                }
            }
        })
    }
}

impl Operator for Scatter {
    fn halves(&self) -> Halves {
        Halves::Either
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let [data, indices, updates] = [0, 1, 2].map(|index| inputs[index].tensor_type());
        ensure_integers("the indices", inputs[1])?;
        ensure!(
            updates.dtype == data.dtype
                && Self::fits(&data.shape, &indices.shape, &updates.shape, self.axis(inputs[0])?),
            InvalidArgument,
            "indices {indices} and updates {updates} do not fit data {data}"
        );
        if self.adds {
            ensure_f32(data.dtype)?;
        }
        Ok(vec![data])
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (indices, gradient) = (backward.input(1), backward.gradient(0)?);
        let updates = backward.shape(backward.input(2));
        backward.for_each_input(&|backward, index| match index {
            0 if self.adds => Ok(gradient),
            0 => {
                let zeros = backward.builder.constant(zeros(&updates)?);
                backward.apply("Scatter", *self, &[gradient, indices, zeros])
            }
            _ => {
                let places = self.places(&backward.operands())?;
                let table = backward.reshape(gradient, &places.entries)?;
                let entries = backward.apply("Places", places, &[indices])?;
                let picked = backward.node("Gather", &[table, entries], &[])?;
                backward.reshape(picked, &updates)
            }
        })
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index]).filter(|_| index > 0)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let data = site.inputs[0];
        Ok(Box::new(ScatterKernel {
            copy: StridedCopy::new(data.dtype, site.output, data.layout),
            places: self.places(site.inputs)?,
            indices: Indices::new(1, site.inputs[1]),
            element_bytes: data.dtype.size(),
            adds: self.adds,
        }))
    }
}

/// Which entry of the data each update goes to. As an operator, it lists them for given indices.
#[derive(Clone, Debug)]
struct Places {
    /// The entry that each update would go to if its indices were zero.
    starts: Layout,
    /// For each of an update's indices, its axis's size and stride in entries.
    axes: Vec<(usize, usize)>,
    /// How many entries there are, and how many elements each has.
    entries: [usize; 2],
}

impl Places {
    /// Calls `visit(update, entry)` for each update in turn, until an index is out of range.
    ///
    /// # Safety
    /// The indices must be the kernel's.
    unsafe fn for_each(
        &self,
        io: Io,
        indices: Indices,
        visit: impl Fn(usize, usize),
    ) -> Result<()> {
        let (length, stride) = self.starts.axis(self.starts.rank() - 1);
        for first in (0..self.starts.count()).step_by(length.max(1)) {
            let start = self.starts.offset_of(first) as usize;
            for update in first..first + length {
                let mut entry = start + (update - first) * stride as usize;
                for (place, &(size, step)) in self.axes.iter().enumerate() {
                    // SAFETY: each update has an index for each of these axes.
                    let index = unsafe { indices.get(io, update * self.axes.len() + place) };
                    entry += checked_index(index, size)? * step;
                }
                visit(update, entry);
            }
        }
        Ok(())
    }
}

impl Operator for Places {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::I64, [self.starts.count()])
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[0])
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(PlacesKernel {
            places: self.clone(),
            indices: Indices::new(0, site.inputs[0]),
        }))
    }
}

struct PlacesKernel {
    places: Places,
    indices: Indices,
}

impl Kernel for PlacesKernel {
    fn name(&self) -> &'static str {
        "scatter places"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: these are the kernel's indices, and the output has an element for each update.
        unsafe {
            self.places.for_each(io, self.indices, |update, entry| {
                *io.output::<i64>().add(update) = entry as i64;
            })
        }
    }
}

struct ScatterKernel {
    copy: StridedCopy,
    places: Places,
    indices: Indices,
    element_bytes: usize,
    adds: bool,
}

impl Kernel for ScatterKernel {
    fn name(&self) -> &'static str {
        "scatter"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let length = self.places.entries[1];
        let bytes = length * self.element_bytes;
        // SAFETY: the copy was planned for these tensors, the others are row-major, each index is
        // checked before it is used, and only `f32` is added.
        unsafe {
            self.copy.run(io.context.pool(), io.output(), io.input(0))?;
            self.places.for_each(io, self.indices, |update, entry| {
                let source = io.input::<u8>(2).add(update * bytes);
                let target = io.output::<u8>().add(entry * bytes);
                if self.adds {
                    let (source, target) = (source.cast::<f32>(), target.cast::<f32>());
                    (0..length).for_each(|index| *target.add(index) += *source.add(index));
                } else {
                    source.copy_to_nonoverlapping(target, bytes);
                }
            })
        }
    }
}
