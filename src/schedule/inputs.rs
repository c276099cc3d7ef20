//! Checks a run's tensors against what the graph declares.

use crate::context::Context;
use crate::device::Device;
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
    ensure_declared(declared, given)?;
    check_devices(context, given)?;
    declared.iter().map(|input| checked(input, given)?.compacted(context)).collect()
}

/// Checks that each tensor is on the host or on the context's device.
pub fn check_devices(context: &Context, given: &TensorMap) -> Result<()> {
    let own = context.device();
    for (name, tensor) in given.iter().filter(|(_, tensor)| tensor.device() != own) {
        let device = tensor.device();
        if own == Device::CPU {
            tensor.ensure_on_host(format_args!("tensor {name:?}"))?;
        }
        ensure!(
            device == Device::CPU,
            InvalidArgument,
            "tensor {name:?} is on {device}; expected {own} or the CPU"
        );
    }
    Ok(())
}

/// Of a handle's context and its host's, the one that new outputs are made in: the first if any
/// input is on a GPU.
pub fn home_of<'a, 'b>(
    [own, host]: [&'a Context; 2],
    mut inputs: impl Iterator<Item = &'b Tensor>,
) -> &'a Context {
    if inputs.any(|input| input.device() != Device::CPU) { own } else { host }
}

/// Checks that the given tensors are just the declared ones.
pub fn check_inputs(declared: &[ValueInfo], given: &TensorMap) -> Result<()> {
    ensure_declared(declared, given)?;
    declared.iter().try_for_each(|input| checked(input, given).map(drop))
}

/// The types of the given tensors, or of the declared ones where those are left out and fixed.
pub fn types_in_order(declared: &[ValueInfo], given: &TensorMap) -> Result<Vec<TensorType>> {
    ensure_declared(declared, given)?;
    let type_of =
        |input: &ValueInfo| match fixed_type(input).filter(|_| given.get(&input.name).is_none()) {
            Some(fixed) => Ok(fixed),
            None => checked(input, given).map(TensorType::of),
        };
    declared.iter().map(type_of).collect()
}

/// The inputs' types, if none may change.
pub fn fixed_types(declared: &[ValueInfo]) -> Option<Vec<TensorType>> {
    declared.iter().map(fixed_type).collect()
}

fn fixed_type(input: &ValueInfo) -> Option<TensorType> {
    Some(TensorType { dtype: input.dtype?, shape: input.fixed_shape()? })
}

fn ensure_declared(declared: &[ValueInfo], given: &TensorMap) -> Result<()> {
    if declared.iter().filter(|input| given.get(&input.name).is_some()).count() == given.len() {
        return Ok(());
    }
    let names = Vec::from_iter(declared.iter().map(|input| input.name.as_str()));
    let stranger = given.iter().map(|(name, _)| name).find(|name| !names.contains(name));
    bail!(
        InvalidArgument,
        "there is no input {:?}; the inputs are {names:?}",
        stranger.unwrap_or_default()
    )
}

fn checked<'a>(input: &ValueInfo, given: &'a TensorMap) -> Result<&'a Tensor> {
    let name = &input.name;
    let Some(tensor) = given.get(name) else {
        bail!(InvalidArgument, "input {name:?} is missing; expected {input}");
    };
    ensure!(
        input.dtype == Some(tensor.dtype()) && input.admits(tensor.shape()),
        InvalidArgument,
        "input {name:?} is {}; expected {input}",
        TensorType::of(tensor)
    );
    Ok(tensor)
}
