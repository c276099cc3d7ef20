//! Writes or merges entries into a copy of a tensor by index, which is how `x[...] = y` is exported.

use super::elements::{read_function, write_function};
use super::gradient::{Backward, Gradients, zeros};
use super::indices::{Indices, ensure_integers, require_row_major};
use super::operator::{Io, Kernel, Operator, Site};
use super::places::Places;
use super::scalar::{maximum, minimum, product, sum};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, Operand, TensorType};
use crate::error::{Result, bail, ensure};
use crate::memory::{Region, Scratch};
use crate::tensor::{DType, Layout, Scalar, StridedCopy};

const GRADIENT: &str = "where `reduction` is `add`, or `none` with no index twice";

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Scatter", 3..=3, scatter_elements)
        .attributes(&["axis"])
        .dtypes(Dtypes::Any)
        .gradient(GRADIENT),
    Definition::new("ScatterElements", 3..=3, scatter_elements)
        .attributes(&["axis", "reduction"])
        .dtypes(Dtypes::Any)
        .gradient(GRADIENT),
    Definition::new("ScatterND", 3..=3, |spec| scatter(spec, None))
        .attributes(&["reduction"])
        .dtypes(Dtypes::Any)
        .gradient(GRADIENT),
];

fn scatter_elements(spec: &NodeSpec) -> Built {
    scatter(spec, Some(spec.attributes.int("axis")?.unwrap_or(0)))
}

fn scatter(spec: &NodeSpec, axis: Option<i64>) -> Built {
    let merge = match spec.attributes.string("reduction")?.unwrap_or("none") {
        "none" => Merge::Replace,
        "add" => Merge::Add,
        "mul" => Merge::With(product),
        "max" => Merge::With(maximum),
        "min" => Merge::With(minimum),
        "mean" => Merge::Mean,
        other => bail!(
            InvalidArgument,
            "reduction is {other:?}; expected none, add, mul, max, min or mean"
        ),
    };
    built(Scatter { axis, merge })
}

/// How an update joins what is there.
#[derive(Clone, Copy, Debug)]
enum Merge {
    Replace,
    Add,
    With(fn(Scalar, Scalar) -> Scalar),
    /// The data's own value counts as one.
    Mean,
}

#[derive(Clone, Copy, Debug)]
struct Scatter {
    /// Each element's index is along this. With none, a tuple of indices names each entry.
    axis: Option<i64>,
    merge: Merge,
}

impl Scatter {
    fn fits(data: &[usize], indices: &[usize], updates: &[usize], axis: Option<usize>) -> bool {
        let Some(axis) = axis else {
            let entries = indices
                .split_last()
                .and_then(|(&depth, list)| Some([list, data.get(depth..)?].concat()));
            return entries.as_deref() == Some(updates);
        };
        indices == updates && Places::elements_fit(data, indices, axis)
    }

    fn axis(&self, data: Operand) -> Result<Option<usize>> {
        self.axis.map(|axis| data.axis(axis)).transpose()
    }

    fn places(&self, inputs: &Inputs) -> Result<Places> {
        let (data, indices) = (inputs[0].shape(), inputs[1].shape());
        Ok(match self.axis(inputs[0])? {
            Some(axis) => Places::of_elements(data, indices, axis),
            None => Places::of_tuples(data, indices, 0),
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
        Ok(vec![data])
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let is_linear = matches!(self.merge, Merge::Replace | Merge::Add);
        ensure!(is_linear, Unsupported, "it has a gradient only where reduction is none or add");
        let (indices, gradient) = (backward.input(1), backward.gradient(0)?);
        let updates = backward.shape(backward.input(2));
        backward.for_each_input(&|backward, index| match index {
            0 if matches!(self.merge, Merge::Add) => Ok(gradient),
            0 => {
                let zeros = backward.builder.constant(zeros(&updates)?);
                backward.apply("Scatter", *self, &[gradient, indices, zeros])
            }
            _ => {
                let places = self.places(&backward.operands())?;
                places.gather(backward.builder, [gradient, indices], &updates)
            }
        })
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index]).filter(|_| index > 0)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let data = site.inputs[0];
        let mut scratch = Scratch::default();
        let totals =
            scratch.reserve(&[site.output.count(), matches!(self.merge, Merge::Mean).into()])?;
        Ok(Box::new(ScatterKernel {
            copy: StridedCopy::new(data.dtype, site.output, data.layout),
            places: self.places(site.inputs)?,
            indices: Indices::new(1, site.inputs[1]),
            dtype: data.dtype,
            count: site.output.count(),
            merge: self.merge,
            totals,
            workspace_bytes: scratch.bytes(),
        }))
    }
}

struct ScatterKernel {
    copy: StridedCopy,
    places: Places,
    indices: Indices,
    dtype: DType,
    count: usize,
    merge: Merge,
    /// For a mean, each element's sum and number of terms.
    totals: Region<(Scalar, usize)>,
    workspace_bytes: usize,
}

impl ScatterKernel {
    /// Calls `visit(to, from)` with the place of each element in the output and in the updates.
    unsafe fn for_each_element(&self, io: Io, visit: impl Fn(usize, usize)) -> Result<()> {
        let length = self.places.entries[1];
        // SAFETY: the caller gives the kernel's addresses.
        unsafe {
            self.places.for_each(io, self.indices, |update, entry| {
                (0..length).for_each(|at| visit(entry * length + at, update * length + at));
            })
        }
    }

    /// The output must hold the data already.
    unsafe fn merge(&self, io: Io, step: fn(Scalar, Scalar) -> Scalar) -> Result<()> {
        let (read, write) = (read_function(self.dtype), write_function(self.dtype));
        // SAFETY: the places are those of elements, each accessed as its own dtype.
        unsafe {
            self.for_each_element(io, |to, from| {
                let old = read(io.output::<u8>(), to as isize);
                write(io.output(), to as isize, step(old, read(io.input(2), from as isize)));
            })
        }
    }

    /// The same for a mean, which for integers is rounded down.
    unsafe fn average(&self, io: Io) -> Result<()> {
        let (read, write) = (read_function(self.dtype), write_function(self.dtype));
        let totals = self.totals.at(io.workspace, 0);
        // SAFETY: as above, and each element has a total, which is written before it is read.
        unsafe {
            (0..self.count)
                .for_each(|at| totals.add(at).write((read(io.output::<u8>(), at as isize), 1)));
            self.for_each_element(io, |to, from| {
                let (total, terms) = *totals.add(to);
                *totals.add(to) = (sum(total, read(io.input(2), from as isize)), terms + 1);
            })?;
            for at in 0..self.count {
                write(
                    io.output(),
                    at as isize,
                    match *totals.add(at) {
                        (Scalar::Int(total), terms) => Scalar::Int(total.div_euclid(terms as i128)),
                        (Scalar::Float(total), terms) => Scalar::Float(total / terms as f64),
                    },
                );
            }
        }
        Ok(())
    }
}

impl Kernel for ScatterKernel {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let bytes = self.places.entries[1] * self.dtype.size();
        // SAFETY: the copy was planned for these tensors, the others are row-major, and each index
        // is checked before it is used.
        unsafe {
            self.copy.run(io.context.pool(), io.output(), io.input(0))?;
            match self.merge {
                Merge::Replace => self.places.for_each(io, self.indices, |update, entry| {
                    let source = io.input::<u8>(2).add(update * bytes);
                    source.copy_to_nonoverlapping(io.output::<u8>().add(entry * bytes), bytes);
                }),
                Merge::Add if self.dtype == DType::F32 => self.for_each_element(io, |to, from| {
                    *io.output::<f32>().add(to) += *io.input::<f32>(2).add(from);
                }),
                Merge::Add => self.merge(io, sum),
                Merge::With(step) => self.merge(io, step),
                Merge::Mean => self.average(io),
            }
        }
    }
}
