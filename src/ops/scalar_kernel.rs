//! Applies a function to the elements of tensors of any dtypes, one value at a time.

use std::sync::atomic::{self, AtomicBool};

use super::elements::{Read, Write, read_function, write_function};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, Patch, Scalar, Walk};

/// Takes a value from each input, the first standing in for any that is absent. `None` means an
/// integer division by zero.
pub type Function = fn([Scalar; 3]) -> Option<Scalar>;

/// The same for real numbers.
pub type Rule = fn([f64; 3]) -> f64;

/// A faster form of a [`Function`], for a run of adjacent elements over which its second and third
/// arguments do not change. It takes the output's address, the first input's, and their length.
pub type Row = unsafe fn(*mut u8, *const u8, usize, [f64; 2]);

/// Applies a function with broadcasting, for a result of a given dtype.
#[derive(Debug)]
pub struct Mapped {
    pub dtype: DType,
    pub function: Function,
    pub row: Option<Row>,
}

impl Operator for Mapped {
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(self.dtype, inputs.broadcast_shape()?)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ScalarKernel {
            row: self.row,
            ..ScalarKernel::new(site, self.dtype, self.function)
        }))
    }
}

/// Applies a rule with broadcasting. The result has the dtype of the first input.
#[derive(Debug)]
pub struct Formula(pub Rule);

impl Operator for Formula {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(inputs[0].dtype, inputs.broadcast_shape()?)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ScalarKernel::with(site, site.inputs[0].dtype, Body::Real(self.0))))
    }
}

#[derive(Clone, Copy)]
enum Body {
    Any(Function),
    Real(Rule),
}

impl Body {
    fn apply(self, values: [Scalar; 3]) -> Option<Scalar> {
        match self {
            Self::Any(function) => function(values),
            Self::Real(rule) => Some(Scalar::Float(rule(values.map(Scalar::to_f64)))),
        }
    }
}

/// Applies a [`Function`] to up to three inputs of any dtypes and strides.
pub struct ScalarKernel {
    walk: Walk<4>,
    /// For each of the function's arguments, an input and how to read it.
    sources: [(usize, Read); 3],
    write: Write,
    body: Body,
    row: Option<Row>,
    /// Of an element of the output, and of the first input.
    sizes: [isize; 2],
}

impl ScalarKernel {
    pub fn new(site: &Site, output: DType, function: Function) -> Self {
        Self::with(site, output, Body::Any(function))
    }

    fn with(site: &Site, output: DType, body: Body) -> Self {
        let inputs = site.inputs;
        let indices = [0, 1, 2].map(|index| if inputs.get(index).is_some() { index } else { 0 });
        let scalar = Layout::row_major(&[]);
        let [x, y, z] = indices
            .map(|index| inputs[index].layout)
            .map(|layout| if layout.count() == 1 { &scalar } else { layout });
        Self {
            walk: Walk::new([site.output, x, y, z]),
            sources: indices.map(|index| (index, read_function(inputs[index].dtype))),
            write: write_function(output),
            body,
            row: None,
            sizes: [output, inputs[0].dtype].map(|dtype| dtype.size() as isize),
        }
    }

    /// The patch must be one of the walk's, with columns as [`Row`] needs.
    unsafe fn apply_to_rows(&self, row: Row, patch: Patch<4>, io: Io) {
        for at in (0..patch.rows).map(|index| patch.at(index, 0)) {
            // SAFETY: the walk gives offsets of elements, and each is accessed as its own dtype.
            unsafe {
                let read =
                    |i: usize| self.sources[i].1(io.input(self.sources[i].0), at[i + 1]).to_f64();
                let target = io.output::<u8>().offset(at[0] * self.sizes[0]);
                let source = io.input::<u8>(0).offset(at[1] * self.sizes[1]);
                row(target, source, patch.columns, [read(1), read(2)]);
            }
        }
    }
}

impl Kernel for ScalarKernel {
    fn name(&self) -> &'static str {
        "scalar"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let failed = AtomicBool::new(false);
        self.walk.in_parallel(io.context.pool(), |patch| {
            if let Some(row) = self.row.filter(|_| patch.column_strides == [1, 1, 0, 0]) {
                // SAFETY: the columns were just checked.
                return unsafe { self.apply_to_rows(row, patch, io) };
            }
            // SAFETY: the walk gives offsets of elements, and each is accessed as its own dtype.
            patch.for_each(|offsets| unsafe {
                let read =
                    |i: usize| self.sources[i].1(io.input(self.sources[i].0), offsets[i + 1]);
                match self.body.apply([read(0), read(1), read(2)]) {
                    Some(value) => (self.write)(io.output(), offsets[0], value),
                    None => failed.store(true, atomic::Ordering::Relaxed),
                }
            });
        })?;
        ensure!(!failed.into_inner(), InvalidArgument, "an integer is divided by zero");
        Ok(())
    }
}
