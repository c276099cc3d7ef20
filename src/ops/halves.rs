//! How operators take `float16` and `bfloat16`: for the most part, as `float32`.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Cast, Inputs, Operand, Operator, TensorType, evaluate};
use crate::context::Context;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

/// What an operator does about inputs of a half type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halves {
    /// If its first input is a float, it gets them as `float32`, and its `float32` outputs are
    /// rounded to that input's dtype.
    Widened,
    /// The same, for speed alone: it can check their dtypes as they are.
    Either,
    /// It only moves elements, so it takes them in whichever form is at hand.
    Moved,
    /// It must see them as they are.
    Exact,
}

impl Halves {
    /// Whether these inputs are always widened.
    pub fn widens(self, inputs: &Inputs) -> bool {
        matches!(self, Self::Widened | Self::Either)
            && inputs.get(0).is_some_and(|first| first.dtype.is_float())
            && inputs.present().any(|input| input.dtype.is_half())
    }
}

/// The dtype of an output that was computed as `dtype`, from a first input that was `first`.
pub fn narrowed_dtype(
    operator: &dyn Operator,
    first: DType,
    (index, dtype): (usize, DType),
) -> DType {
    let narrows = dtype == DType::F32 && first.is_half() && !operator.stays_float32(index);
    if narrows { first } else { dtype }
}

/// [`Operator::infer`], for inputs that may have half types.
pub fn infer(operator: &dyn Operator, inputs: &Inputs) -> Result<Vec<TensorType>> {
    if operator.halves() != Halves::Widened || !Halves::Widened.widens(inputs) {
        return operator.infer(inputs);
    }
    // Rules read only short constants, such as scales.
    const MOST_READ: usize = 64;
    let constant = |input: &Option<Operand>| {
        let tensor = input.and_then(|input| input.constant);
        let tensor = tensor.filter(|it| it.dtype().is_half() && it.element_count() <= MOST_READ);
        tensor.map(widened_copy).transpose()
    };
    let constants = inputs.0.iter().map(constant).collect::<Result<Vec<_>>>()?;
    let widened = inputs.0.iter().zip(&constants).map(|(&input, constant)| match input? {
        Operand { dtype, layout, .. } if dtype.is_half() => {
            Some(Operand { dtype: DType::F32, layout, constant: constant.as_ref() })
        }
        other => Some(other),
    });
    let mut outputs = operator.infer(&Inputs(widened.collect()))?;
    for (index, output) in outputs.iter_mut().enumerate() {
        output.dtype = narrowed_dtype(operator, inputs[0].dtype, (index, output.dtype));
    }
    Ok(outputs)
}

fn widened_copy(tensor: &Tensor) -> Result<Tensor> {
    let values = match tensor.dtype() {
        DType::F16 => tensor.to_vec::<f16>()?.to_f32_vec(),
        _ => tensor.to_vec::<bf16>()?.to_f32_vec(),
    };
    Tensor::from_vec(tensor.shape(), values)
}

/// The tensor's values in another dtype, or the tensor itself if it has that one.
pub fn converted(context: &Context, tensor: Tensor, dtype: DType) -> Result<Tensor> {
    Ok(evaluate(context, &Cast(Some(dtype)), vec![Some(tensor)])?.remove(0))
}
