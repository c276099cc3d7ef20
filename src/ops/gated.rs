//! Activations that multiply a value by a gate.

use super::activation::{self, Unary};
use super::builder::{Builder, Value};
use super::composite::Composite;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use crate::error::{Result, ensure};
use crate::gemm::Activation;

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GeGLU", 2..=2, |spec| {
        let gelu = activation::gelu_form(spec)?;
        linear_unit(move |builder, gate| builder.apply("Gelu", Unary(gelu), &[gate]))
    })
    .attributes(&["approximate"])
    .dtypes(Dtypes::Floats)
    .differentiable(),
    Definition::new("SwiGLU", 2..=2, |spec| {
        let alpha = alpha(spec)?;
        linear_unit(move |builder, gate| swish(builder, gate, alpha))
    })
    .attributes(&["alpha"])
    .dtypes(Dtypes::Floats)
    .differentiable(),
    Definition::new("Swish", 1..=1, |spec| match alpha(spec)? {
        1.0 => built(Unary(Activation::Silu)),
        alpha => Composite::new(move |builder, inputs| swish(builder, inputs.at(0), alpha)).built(),
    })
    .attributes(&["alpha"])
    .dtypes(Dtypes::Floats)
    .differentiable(),
];

fn alpha(spec: &NodeSpec) -> Result<f32> {
    Ok(spec.attributes.float("alpha")?.unwrap_or(1.0))
}

fn swish(builder: &mut dyn Builder, x: Value, alpha: f32) -> Result<Value> {
    if alpha == 1.0 {
        return builder.apply("Swish", Unary(Activation::Silu), &[x]);
    }
    let alpha = builder.number(alpha.into(), x)?;
    let scaled = builder.node("Mul", &[x, alpha], &[])?;
    let gate = builder.node("Sigmoid", &[scaled], &[])?;
    builder.node("Mul", &[x, gate], &[])
}

fn linear_unit(
    activate: impl Fn(&mut dyn Builder, Value) -> Result<Value> + Send + Sync + 'static,
) -> Built {
    Composite::new(move |builder, inputs| {
        let [gate, value] = [0, 1].map(|index| builder.shape(inputs.at(index)));
        ensure!(
            gate == value,
            InvalidArgument,
            "the inputs' shapes differ: {gate:?} and {value:?}"
        );
        let gate = activate(builder, inputs.at(0))?;
        builder.node("Mul", &[gate, inputs.at(1)], &[])
    })
    .built()
}
