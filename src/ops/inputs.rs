//! What is known of a node's inputs while a plan is made, and the checks that operators share.

use std::fmt;
use std::ops::Index;

use crate::error::{Result, bail, ensure, error};
use crate::tensor::{DType, Element, Layout, Scalar, Tensor, with_element};

/// A value's dtype and shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// Those of a tensor.
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec() }
    }

    /// The outputs of an operator that has just one.
    pub(crate) fn single(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Vec<Self>> {
        Ok(vec![Self { dtype, shape: shape.into() }])
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)
    }
}

/// One input. Until layouts are chosen, its strides are only those of row-major order.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub dtype: DType,
    pub layout: &'a Layout,
    pub constant: Option<&'a Tensor>,
}

impl<'a> Operand<'a> {
    pub fn constant(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), layout: tensor.layout(), constant: Some(tensor) }
    }

    pub fn shape(&self) -> &'a [usize] {
        &self.layout.shape
    }

    pub fn tensor_type(&self) -> TensorType {
        TensorType { dtype: self.dtype, shape: self.shape().to_vec() }
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// Its value, if it is a constant of one `f32`.
    pub fn float(&self) -> Option<f32> {
        let scalar = self.constant.filter(|tensor| tensor.element_count() == 1)?;
        Some(scalar.to_vec().ok()?[0])
    }

    /// Checks an axis, which counts from the end if negative.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        checked_axis(axis, self.rank())
    }
}

/// A node's inputs, with `None` for optional ones that are left out. Indexing is for required ones.
pub struct Inputs<'a>(pub Vec<Option<Operand<'a>>>);

impl<'a> Index<usize> for Inputs<'a> {
    type Output = Operand<'a>;

    fn index(&self, index: usize) -> &Operand<'a> {
        self.0[index].as_ref().expect("required inputs are checked when an operator is built")
    }
}

impl<'a> Inputs<'a> {
    pub fn get(&self, index: usize) -> Option<Operand<'a>> {
        *self.0.get(index)?
    }

    pub fn present(&self) -> impl DoubleEndedIterator<Item = Operand<'a>> {
        self.0.iter().flatten().copied()
    }

    /// Just the first, for an operator whose other inputs are only parameters.
    pub fn first(&self) -> Self {
        Self(vec![self.get(0)])
    }

    /// The dtype that all inputs must share.
    pub fn common_dtype(&self) -> Result<DType> {
        let dtype = self[0].dtype;
        match self.present().find(|input| input.dtype != dtype) {
            Some(other) => bail!(InvalidArgument, "the inputs mix {dtype} and {}", other.dtype),
            None => Ok(dtype),
        }
    }

    pub fn ensure_f32(&self) -> Result<()> {
        ensure_f32(self.common_dtype()?)
    }

    /// The shape that all inputs broadcast to.
    pub fn broadcast_shape(&self) -> Result<Vec<usize>> {
        self.present().try_fold(Vec::new(), |shape, input| broadcast(&shape, input.shape()))
    }

    /// An optional input that decides the output's shape, so it must be known before a run.
    pub fn known(&self, index: usize, name: &str) -> Result<Option<&'a Tensor>> {
        let Some(input) = self.get(index) else { return Ok(None) };
        let Some(tensor) = input.constant else {
            bail!(
                Unsupported,
                "{name} must follow from constants and shapes, not from an input's values"
            );
        };
        Ok(Some(tensor))
    }

    /// The same, for a required input that is one number.
    pub fn required_number(&self, index: usize, name: &str) -> Result<Scalar> {
        let tensor = self.known(index, name)?.filter(|tensor| tensor.element_count() == 1);
        let tensor = tensor.ok_or_else(|| error!(InvalidArgument, "{name} is not a scalar"))?;
        with_element!(tensor.dtype(), T => Ok(tensor.to_vec::<T>()?[0].to_scalar()))
    }

    /// The same, for one integer.
    pub fn required_int(&self, index: usize, name: &str) -> Result<i64> {
        match self.required_number(index, name)? {
            Scalar::Int(value) => Ok(value.min(i64::MAX.into()) as i64),
            Scalar::Float(value) => {
                bail!(InvalidArgument, "{name} is {value:?}; expected an integer")
            }
        }
    }

    /// The same, where the input is optional.
    pub fn int(&self, index: usize, name: &str) -> Result<Option<i64>> {
        self.get(index).map(|_| self.required_int(index, name)).transpose()
    }

    /// The same, for a short list of integers such as a shape or some axes.
    pub fn ints(&self, index: usize, name: &str) -> Result<Option<Vec<i64>>> {
        /// Far more than any list of axes or of a `Split`'s sizes.
        const MOST: usize = 1 << 20;
        let Some(tensor) = self.known(index, name)? else { return Ok(None) };
        let is_list = tensor.shape().len() <= 1 && tensor.element_count() <= MOST;
        match tensor.dtype() {
            DType::I64 if is_list => tensor.to_vec().map(Some),
            DType::I32 if is_list => {
                Ok(Some(tensor.to_vec::<i32>()?.into_iter().map(i64::from).collect()))
            }
            _ => bail!(
                InvalidArgument,
                "{name} is {}; expected a list of int64",
                TensorType::of(tensor)
            ),
        }
    }
}

/// A list of integers that older opsets give as an attribute, and newer ones as an input.
#[derive(Clone, Debug)]
pub struct IntList {
    name: &'static str,
    attribute: Option<Vec<i64>>,
    input: usize,
}

impl IntList {
    pub fn new(spec: &super::NodeSpec, name: &'static str, input: usize) -> Result<Self> {
        let attribute = spec.attributes.ints(name)?.map(<[i64]>::to_vec);
        let twice = attribute.is_some() && spec.has_input(input);
        ensure!(!twice, InvalidArgument, "{name} is given both as an attribute and as an input");
        Ok(Self { name, attribute, input })
    }

    pub fn get(&self, inputs: &Inputs) -> Result<Option<Vec<i64>>> {
        Ok(inputs.ints(self.input, self.name)?.or_else(|| self.attribute.clone()))
    }

    pub fn require(&self, inputs: &Inputs) -> Result<Vec<i64>> {
        self.get(inputs)?.ok_or_else(|| error!(InvalidArgument, "{} is missing", self.name))
    }
}

pub fn ensure_f32(dtype: DType) -> Result<()> {
    ensure!(
        dtype == DType::F32,
        Unsupported,
        "the input is {dtype}; only float32 is supported here"
    );
    Ok(())
}

/// Checks an axis, which counts from the end if negative.
pub fn checked_axis(axis: i64, rank: usize) -> Result<usize> {
    let in_range = (-(rank as i64)..rank as i64).contains(&axis);
    ensure!(in_range, InvalidArgument, "axis {axis} is out of range for rank {rank}");
    Ok(axis.rem_euclid(rank as i64) as usize)
}

/// Checks axes, of which none may repeat.
pub fn checked_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut checked = Vec::new();
    for &axis in axes {
        let axis = checked_axis(axis, rank)?;
        ensure!(!checked.contains(&axis), InvalidArgument, "axes {axes:?} name one axis twice");
        checked.push(axis);
    }
    Ok(checked)
}

/// Broadcasts two shapes as numpy does.
pub fn broadcast(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if first.len() >= second.len() { (first, second) } else { (second, first) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *size == other || *size == 1 || other == 1;
        ensure!(fits, InvalidArgument, "shapes {first:?} and {second:?} do not broadcast");
        if other != 1 {
            *size = other;
        }
    }
    Ok(shape)
}

/// Checks that `input` broadcasts to `shape` without enlarging it.
pub fn ensure_fits(name: &str, input: &[usize], shape: &[usize]) -> Result<()> {
    let fits = broadcast(input, shape).is_ok_and(|both| both == shape);
    ensure!(
        fits,
        InvalidArgument,
        "{name} has shape {input:?}, which does not broadcast to {shape:?}"
    );
    Ok(())
}
