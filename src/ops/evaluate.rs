//! Runs one operator on constants, with the kernel that a plan would use.

use super::halves::{converted, narrowed_dtype};
use super::{Inputs, Io, Operand, Operator, Placement, Site, TensorType, Tuning, next_copy};
use crate::context::Context;
use crate::conv::WeightBudget;
use crate::error::Result;
use crate::gemm::Activation;
use crate::tensor::{DType, Layout, Tensor, element_count};

/// Computes an operator's outputs, which may be views of its first input.
pub fn evaluate(
    context: &Context,
    operator: &dyn Operator,
    inputs: Vec<Option<Tensor>>,
) -> Result<Vec<Tensor>> {
    if !operator.halves().widens(&operands(&inputs)) {
        return evaluate_as_given(context, operator, inputs);
    }
    let first = operands(&inputs)[0].dtype;
    let widened = |input: Tensor| {
        if input.dtype().is_half() { converted(context, input, DType::F32) } else { Ok(input) }
    };
    let inputs = inputs.into_iter().map(|input| input.map(widened).transpose());
    let outputs = evaluate_as_given(context, operator, inputs.collect::<Result<_>>()?)?;
    let narrowed = |(index, output): (usize, Tensor)| {
        let dtype = narrowed_dtype(operator, first, (index, output.dtype()));
        converted(context, output, dtype)
    };
    outputs.into_iter().enumerate().map(narrowed).collect()
}

fn evaluate_as_given(
    context: &Context,
    operator: &dyn Operator,
    mut inputs: Vec<Option<Tensor>>,
) -> Result<Vec<Tensor>> {
    if let Some(eager) = operator.as_eager() {
        let contiguous = |input: &Option<Tensor>| {
            input.as_ref().map(|input| input.to_contiguous(context)).transpose()
        };
        return eager.compute(context, &inputs.iter().map(contiguous).collect::<Result<Vec<_>>>()?);
    }
    if let Some(composite) = operator.as_composite() {
        return Ok(vec![composite.evaluate(context, &operands(&inputs))?]);
    }
    if let Some(constant) = operator.constant(&operands(&inputs))? {
        return Ok(vec![constant]);
    }
    let types = operator.infer(&operands(&inputs))?;
    for output in &types {
        element_count(&output.shape)?;
    }
    let output = &types[0];
    let mut settled = 0;
    while let Some((index, layout)) = next_copy(operator, &operands(&inputs), settled, output) {
        inputs[index] =
            inputs[index].as_ref().map(|input| input.copy_in(context, layout)).transpose()?;
        settled = index + 1;
    }
    match operator.placement(&operands(&inputs), output)? {
        Placement::Views(views) => {
            let base = inputs[0].as_ref().expect("a view has an input");
            Ok(views.into_iter().map(|view| base.view(view.layout, view.offset)).collect())
        }
        placement => {
            let allocate = |(layout, output): (_, &TensorType)| {
                Tensor::zeros_in(context, output.dtype, layout).map(Some)
            };
            let results = placement
                .layouts(&types)
                .into_iter()
                .zip(&types)
                .map(allocate)
                .collect::<Result<Vec<_>>>()?;
            if results.iter().flatten().any(|result| result.element_count() > 0) {
                run(context, operator, &inputs, &results)?;
            }
            Ok(results.into_iter().flatten().collect())
        }
    }
}

fn operands(tensors: &[Option<Tensor>]) -> Inputs<'_> {
    Inputs(tensors.iter().map(|tensor| tensor.as_ref().map(Operand::constant)).collect())
}

fn run(
    context: &Context,
    operator: &dyn Operator,
    inputs: &[Option<Tensor>],
    outputs: &[Option<Tensor>],
) -> Result<()> {
    let aligned =
        inputs.iter().map(|input| input.as_ref().map(|input| align(context, input)).transpose());
    let inputs = aligned.collect::<Result<Vec<_>>>()?;
    let results = &operands(outputs);
    let site = Site {
        budget: &WeightBudget::default(),
        tuning: &Tuning::default(),
        context,
        inputs: &operands(&inputs),
        output: results[0].layout,
        outputs: results,
        activation: Activation::Identity,
    };
    let kernel = operator.kernel(&site)?;
    let workspace = context.allocate(kernel.workspace_bytes())?;
    let address = |input: &Option<Tensor>| {
        input.as_ref().map_or(std::ptr::null(), |input| input.as_ptr().cast_const())
    };
    let [inputs, outputs] =
        &[&inputs[..], outputs].map(|all| Vec::from_iter(all.iter().map(address)));
    // SAFETY: the site describes these aligned tensors, and the outputs and workspace are new.
    unsafe { kernel.run(Io { context, inputs, outputs, workspace: workspace.as_ptr(), seed: 0 }) }
}

/// Model files put weights at any offset. This moves them, keeping the strides already agreed on.
fn align(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    if tensor.is_aligned() {
        return Ok(tensor.clone());
    }
    let extent = tensor.layout().extent();
    let whole = tensor.view(Layout::row_major(&[extent.len()]), extent.start).copy(context)?;
    tensor.evict();
    Ok(whole.view(tensor.layout().clone(), -extent.start))
}
