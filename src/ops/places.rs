//! The entries of a tensor that another's indices name, and the operators that gather them.

use std::ops::Range;

use smallvec::smallvec;

use super::builder::{Builder, Value};
use super::composite::{Arguments, Composite};
use super::indices::{
    IndexList, Indices, checked_index, ensure_integers, require_row_major, try_ranges,
};
use super::operator::{Io, Kernel, Operator, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use super::{Inputs, TensorType};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GatherElements", 2..=2, gather_elements)
        .attributes(&["axis"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("GatherND", 2..=2, gather_tuples)
        .attributes(&["batch_dims"])
        .dtypes(Dtypes::Any)
        .differentiable(),
];

fn gather_elements(spec: &NodeSpec) -> Built {
    let axis = spec.attributes.int("axis")?.unwrap_or(0);
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let (values, axis) =
            ([inputs.at(0), inputs.at(1)], builder.operand(inputs.at(0)).axis(axis)?);
        let [data, indices] = values.map(|value| builder.shape(value));
        let fit = Places::elements_fit(&data, &indices, axis);
        ensure!(
            fit,
            InvalidArgument,
            "indices of shape {indices:?} do not fit data of shape {data:?}"
        );
        Places::of_elements(&data, &indices, axis).gather(builder, values, &indices)
    };
    Composite::new(rule).moving().built()
}

fn gather_tuples(spec: &NodeSpec) -> Built {
    let stated = spec.attributes.int("batch_dims")?.unwrap_or(0);
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let (values, batch) = ([inputs.at(0), inputs.at(1)], stated as usize);
        let [data, indices] = values.map(|value| builder.shape(value));
        let fit = batch < data.len().min(indices.len())
            && data[..batch] == indices[..batch]
            && indices[indices.len() - 1] <= data.len() - batch;
        ensure!(
            fit,
            InvalidArgument,
            "indices of shape {indices:?} do not fit data of shape {data:?} with batch_dims {stated}"
        );
        let (list, depth) = indices.split_at(indices.len() - 1);
        let shape = [list, &data[batch + depth[0]..]].concat();
        Places::of_tuples(&data, &indices, batch).gather(builder, values, &shape)
    };
    Composite::new(rule).moving().built()
}

/// Which entry of the data each update goes to. As an operator, it lists them for given indices.
#[derive(Clone, Debug)]
pub struct Places {
    /// The entry that each update would go to if its indices were zero.
    starts: Layout,
    /// For each of an update's indices, its axis's size and stride in entries.
    axes: Vec<(usize, usize)>,
    /// How many entries there are, and how many elements each has.
    pub entries: [usize; 2],
}

impl Places {
    pub fn elements_fit(data: &[usize], indices: &[usize], axis: usize) -> bool {
        indices.len() == data.len()
            && (0..data.len()).all(|other| other == axis || indices[other] <= data[other])
    }

    /// Each index stands for its own position, but for its value along `axis`.
    pub fn of_elements(data: &[usize], indices: &[usize], axis: usize) -> Self {
        let mut strides = Layout::row_major(data).strides;
        let step = std::mem::take(&mut strides[axis]) as usize;
        let starts = Layout { shape: indices.into(), strides };
        Self { starts, axes: vec![(data[axis], step)], entries: [data.iter().product(), 1] }
    }

    /// Each row of indices is a position along the axes that follow the `batch` shared ones.
    pub fn of_tuples(data: &[usize], indices: &[usize], batch: usize) -> Self {
        let count = |shape: &[usize]| shape.iter().product::<usize>();
        let (list, depth) = indices.split_at(indices.len() - 1);
        let (indexed, entry) = data[batch..].split_at(depth[0]);
        let steps = Layout::row_major(indexed).strides.into_iter().map(|step| step as usize);
        // Tuples of no indices take no memory, so there may be any number, all naming empty entries.
        let is_idle = indexed.is_empty() && count(entry) == 0;
        let shape =
            smallvec![count(&list[..batch]), if is_idle { 0 } else { count(&list[batch..]) }];
        Self {
            entries: [shape[0] * count(indexed), count(entry)],
            starts: Layout { shape, strides: smallvec![count(indexed) as isize, 0] },
            axes: indexed.iter().copied().zip(steps).collect(),
        }
    }

    /// The entries of some data at some indices, in a given shape.
    pub fn gather(
        self,
        builder: &mut dyn Builder,
        [data, indices]: [Value; 2],
        shape: &[usize],
    ) -> Result<Value> {
        let table = builder.reshape(data, &self.entries)?;
        let entries = builder.apply("Places", self, &[indices])?;
        let picked = builder.node("Gather", &[table, entries], &[])?;
        builder.reshape(picked, shape)
    }

    /// Calls `visit(update, entry)` for each update in turn, until an index is out of range.
    ///
    /// # Safety
    /// The indices must be the kernel's.
    pub unsafe fn for_each(
        &self,
        io: Io,
        indices: Indices,
        visit: impl Fn(usize, usize),
    ) -> Result<()> {
        // SAFETY: the caller vouches for the indices, and these are all the updates.
        unsafe { self.for_each_of(0..self.starts.count(), indices.in_run(io), visit) }
    }

    /// The same for some of the updates.
    unsafe fn for_each_of(
        &self,
        mut updates: Range<usize>,
        indices: IndexList,
        visit: impl Fn(usize, usize),
    ) -> Result<()> {
        let ((length, stride), axes) = (self.starts.axis(self.starts.rank() - 1), &self.axes[..]);
        while !updates.is_empty() {
            let row = updates.start..updates.end.min((updates.start + 1).next_multiple_of(length));
            let (first, start) = (row.start, self.starts.offset_of(row.start) as usize);
            updates.start = row.end;
            for update in row {
                let mut entry = start + (update - first) * stride as usize;
                for (place, &(size, step)) in axes.iter().enumerate() {
                    // SAFETY: each update has an index for each of these axes.
                    let index = unsafe { indices.get(update * axes.len() + place) };
                    entry += checked_index(index, size)? * step;
                }
                visit(update, entry);
            }
        }
        Ok(())
    }
}

impl Operator for Places {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_integers("the indices", inputs[0])?;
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
        "places"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        /// Updates that are worth a task.
        const GRAIN: usize = 1 << 12;
        try_ranges(io, [self.places.starts.count(), GRAIN], &|updates| {
            let output = io.output::<i64>();
            // SAFETY: these are the kernel's indices, the output has an element for each update, and
            // tasks take separate ones.
            unsafe {
                self.places.for_each_of(updates, self.indices.in_run(io), |update, entry| {
                    *output.add(update) = entry as i64;
                })
            }
        })
    }
}
