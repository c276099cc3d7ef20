//! Checks a run's tensors against what the graph declares.

use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::graph::ValueInfo;
use crate::ops::TensorType;
use crate::tensor::{Tensor, TensorMap};

/// The given tensors in the declared order, each contiguous.
pub fn in_order(
    context: &Context,
    declared: &[ValueInfo],
    given: &TensorMap,
) -> Result<Vec<Tensor>> {
    let is_declared = |name: &str| declared.iter().any(|input| input.name == name);
    if let Some((name, _)) = given.iter().find(|(name, _)| !is_declared(name)) {
        let names = Vec::from_iter(declared.iter().map(|input| &input.name));
        bail!(InvalidArgument, "there is no input {name:?}; the inputs are {names:?}");
    }
    let checked = declared.iter().map(|input| {
        let name = &input.name;
        let Some(tensor) = given.get(name) else {
            bail!(InvalidArgument, "input {name:?} is missing; expected {input}");
        };
        ensure!(
            fits(input, tensor),
            InvalidArgument,
            "input {name:?} is {}; expected {input}",
            TensorType::of(tensor)
        );
        tensor.to_contiguous(context)
    });
    checked.collect()
}

fn fits(declared: &ValueInfo, tensor: &Tensor) -> bool {
    let shape_fits = |sizes: &Vec<Option<usize>>| {
        let size_fits =
            |(wanted, &size): (&Option<usize>, &usize)| wanted.is_none_or(|wanted| wanted == size);
        sizes.len() == tensor.shape().len() && sizes.iter().zip(tensor.shape()).all(size_fits)
    };
    declared.dtype == Some(tensor.dtype()) && declared.shape.as_ref().is_none_or(shape_fits)
}
