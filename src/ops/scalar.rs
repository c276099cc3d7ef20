//! Elementwise operators for any dtype, one value at a time: comparisons, logic, and the integer
//! arithmetic that exporters write for shapes.

use std::cmp::Ordering;
use std::sync::atomic::{self, AtomicBool};

use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Element, Layout, Scalar, Walk, with_element};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("And", 2..=2, |_| logic(|[x, y, _]| truth(is_true(x) && is_true(y)))),
    Definition::new("Ceil", 1..=1, |_| real(|[x, ..]| x.ceil(), |_| 0.0)),
    Definition::new("Equal", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_eq))),
    Definition::new("Floor", 1..=1, |_| real(|[x, ..]| x.floor(), |_| 0.0)),
    Definition::new("Greater", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_gt))),
    Definition::new("GreaterOrEqual", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_ge))),
    Definition::new("Less", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_lt))),
    Definition::new("LessOrEqual", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_le))),
    Definition::new("Log", 1..=1, |_| real(|[x, ..]| x.ln(), |[x, g, _]| g / x)),
    Definition::new("Mish", 1..=1, |_| real(|[x, ..]| x * softplus(x).tanh(), mish_gradient)),
    Definition::new("Mod", 2..=2, modulo).attributes(&["fmod"]),
    Definition::new("Not", 1..=1, |_| logic(|[x, ..]| truth(!is_true(x)))),
    Definition::new("Or", 2..=2, |_| logic(|[x, y, _]| truth(is_true(x) || is_true(y)))),
    Definition::new("Softplus", 1..=1, |_| real(|[x, ..]| softplus(x), |[x, g, _]| g * sigmoid(x))),
    Definition::new("Where", 3..=3, |_| {
        built(ScalarMap {
            types: Types::Choice,
            function: |[test, x, y]| Some(if is_true(test) { x } else { y }),
        })
    }),
];

/// Takes a value from each input, the first standing in for any that is absent. `None` means an
/// integer division by zero.
pub type Function = fn([Scalar; 3]) -> Option<Scalar>;

/// The same for real numbers.
pub type Rule = fn([f64; 3]) -> f64;

fn logic(function: Function) -> Built {
    built(ScalarMap { types: Types::Logic, function })
}

fn test(function: Function) -> Built {
    built(ScalarMap { types: Types::Comparison, function })
}

fn real(value: Rule, gradient: Rule) -> Built {
    built(Real { value, gradient })
}

/// With `fmod` the result has the dividend's sign, as in C; without, the divisor's, as in Python.
fn modulo(spec: &NodeSpec) -> Built {
    let as_in_c: Function = |[x, y, _]| combine(x, y, i128::checked_rem, |x, y| x % y);
    let as_in_python: Function = |[x, y, _]| {
        let float =
            |x: f64, y: f64| if x % y != 0.0 && (x < 0.0) != (y < 0.0) { x % y + y } else { x % y };
        combine(x, y, |x, y| (x.checked_rem(y)? + y).checked_rem(y), float)
    };
    let function = if spec.attributes.flag("fmod", false)? { as_in_c } else { as_in_python };
    built(ScalarMap { types: Types::Remainder, function })
}

fn truth(value: bool) -> Option<Scalar> {
    Some(Scalar::Int(value.into()))
}

fn is_true(value: Scalar) -> bool {
    value != Scalar::Int(0)
}

fn compare(x: Scalar, y: Scalar) -> Option<Ordering> {
    match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => Some(x.cmp(&y)),
        _ => x.to_f64().partial_cmp(&y.to_f64()),
    }
}

fn holds(x: Scalar, y: Scalar, relation: fn(Ordering) -> bool) -> Option<Scalar> {
    truth(compare(x, y).is_some_and(relation))
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn mish_gradient([x, gradient, _]: [f64; 3]) -> f64 {
    let gate = softplus(x).tanh();
    gradient * (gate + x * (1.0 - gate * gate) * sigmoid(x))
}

/// The greater value, or NaN if either is.
pub fn maximum(x: Scalar, y: Scalar) -> Scalar {
    compare(x, y).map_or(Scalar::Float(f64::NAN), |order| if order.is_lt() { y } else { x })
}

/// The lesser value, or NaN if either is.
pub fn minimum(x: Scalar, y: Scalar) -> Scalar {
    compare(x, y).map_or(Scalar::Float(f64::NAN), |order| if order.is_gt() { y } else { x })
}

/// Applies one function to two integers, and the other to any other pair.
pub fn combine(
    x: Scalar,
    y: Scalar,
    int: fn(i128, i128) -> Option<i128>,
    float: fn(f64, f64) -> f64,
) -> Option<Scalar> {
    match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => int(x, y).map(Scalar::Int),
        _ => Some(Scalar::Float(float(x.to_f64(), y.to_f64()))),
    }
}

/// How the output's dtype follows from the inputs'.
#[derive(Clone, Copy, Debug)]
enum Types {
    Remainder,
    Logic,
    Comparison,
    Choice,
}

#[derive(Debug)]
struct ScalarMap {
    types: Types,
    function: Function,
}

impl ScalarMap {
    fn output_dtype(&self, inputs: &Inputs) -> Result<DType> {
        let first = inputs[0].dtype;
        let needs_bool = matches!(self.types, Types::Logic | Types::Choice);
        ensure!(
            !needs_bool || first == DType::Bool,
            InvalidArgument,
            "the first input is {first}; expected bool"
        );
        match self.types {
            Types::Remainder | Types::Logic => inputs.common_dtype(),
            Types::Comparison => inputs.common_dtype().and(Ok(DType::Bool)),
            Types::Choice => Inputs(inputs.0[1..].to_vec()).common_dtype(),
        }
    }
}

impl Operator for ScalarMap {
    fn halves(&self) -> Halves {
        if matches!(self.types, Types::Choice) { Halves::Moved } else { Halves::Exact }
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(self.output_dtype(inputs)?, inputs.broadcast_shape()?)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (first, gradient) = (backward.input(0), backward.gradient(0)?);
        backward.for_each_input(&|backward, index| match (self.types, index) {
            (Types::Choice, _) => {
                let mut values = [first, backward.float(0.0)?, backward.float(0.0)?];
                values[index] = gradient;
                backward.node("Where", &values, &[])
            }
            (Types::Remainder, 0) => Ok(gradient),
            (Types::Remainder, _) => {
                let multiple = backward.node("Sub", &[first, backward.outputs[0]], &[])?;
                let rule = Formula(|[multiple, y, g]| -g * (multiple / y).round());
                backward.apply("ModGrad", rule, &[multiple, backward.input(1), gradient])
            }
            (Types::Logic | Types::Comparison, _) => unreachable!("a bool has no gradient"),
        })
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ScalarKernel::new(site, self.output_dtype(site.inputs)?, self.function)))
    }
}

/// A function of one float.
#[derive(Debug)]
struct Real {
    value: Rule,
    /// Takes the input and the output's gradient.
    gradient: Rule,
}

impl Operator for Real {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = inputs[0].dtype;
        ensure!(dtype.is_float(), InvalidArgument, "the input is {dtype}; expected a float");
        Formula(self.value).infer(inputs)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let values = [backward.input(0), backward.gradient(0)?];
        Ok(vec![Some(backward.apply("Slope", Formula(self.gradient), &values)?)])
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Formula(self.value).placement(inputs, output)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Formula(self.value).kernel(site)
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

type Read = unsafe fn(*const u8, isize) -> Scalar;
type Write = unsafe fn(*mut u8, isize, Scalar);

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
            sources: indices
                .map(|index| (index, with_element!(inputs[index].dtype, T => read::<T> as Read))),
            write: with_element!(output, T => write::<T> as Write),
            body,
        }
    }
}

unsafe fn read<T: Element>(data: *const u8, offset: isize) -> Scalar {
    // SAFETY: the caller gives the offset of an element.
    unsafe { *data.cast::<T>().offset(offset) }.to_scalar()
}

unsafe fn write<T: Element>(data: *mut u8, offset: isize, value: Scalar) {
    // SAFETY: the caller gives the offset of an element.
    unsafe { *data.cast::<T>().offset(offset) = T::from_scalar(value) }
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
