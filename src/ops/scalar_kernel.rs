//! Applies a function to the elements of tensors of any dtypes, one value at a time.

use std::sync::atomic::{self, AtomicBool};

use super::elements::{Read, Write, read_function, write_function};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, Scalar, Walk};

/// Takes a value from each input, the first standing in for any that is absent. `None` means an
/// integer division by zero.
pub type Function = fn([Scalar; 3]) -> Option<Scalar>;

/// The same for real numbers.
pub type Rule = fn([f64; 3]) -> f64;

/// Applies a function with broadcasting, for a result of a given dtype.
#[derive(Debug)]
pub struct Mapped {
    pub dtype: DType,
    pub function: Function,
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
        Ok(Box::new(ScalarKernel::new(site, self.dtype, self.function)))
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
