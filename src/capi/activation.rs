//! Activations

use crate::conv::Activation;
use crate::error::{Result, bail, ensure};

/// A function of one number that a kernel applies to its results. Some have a first parameter p and
/// a second q. One that is left as NAN has the value in brackets.
pub type tenon_activation = i32;
pub const TENON_ACTIVATION_IDENTITY: tenon_activation = 0;
pub const TENON_ACTIVATION_RELU: tenon_activation = 1;
/// x, but at least p (-INFINITY) and at most q (INFINITY).
pub const TENON_ACTIVATION_CLAMP: tenon_activation = 2;
/// Below 0, x times p (0.01).
pub const TENON_ACTIVATION_LEAKY_RELU: tenon_activation = 3;
/// Below 0, exp(x) - 1 times p (1).
pub const TENON_ACTIVATION_ELU: tenon_activation = 4;
pub const TENON_ACTIVATION_SIGMOID: tenon_activation = 5;
pub const TENON_ACTIVATION_SILU: tenon_activation = 6;
/// x times p (1/6) plus q (1/2), clamped between 0 and 1.
pub const TENON_ACTIVATION_HARD_SIGMOID: tenon_activation = 7;
/// x times its hard sigmoid, with the same parameters.
pub const TENON_ACTIVATION_HARD_SWISH: tenon_activation = 8;
pub const TENON_ACTIVATION_TANH: tenon_activation = 9;
pub const TENON_ACTIVATION_GELU: tenon_activation = 10;
/// The approximation of GELU that uses tanh.
pub const TENON_ACTIVATION_GELU_TANH: tenon_activation = 11;

pub(super) fn activation(code: tenon_activation, parameters: [f32; 2]) -> Result<Activation> {
    let p = |usual| if parameters[0].is_nan() { usual } else { parameters[0] };
    let q = |usual| if parameters[1].is_nan() { usual } else { parameters[1] };
    let (low, high) = (p(f32::NEG_INFINITY), q(f32::INFINITY));
    let (slope, offset) = (p(1.0 / 6.0), q(0.5));
    let (activation, taken) = match code {
        TENON_ACTIVATION_IDENTITY => (Activation::Identity, 0),
        TENON_ACTIVATION_RELU => (Activation::RELU, 0),
        TENON_ACTIVATION_CLAMP => (Activation::Clamp { low, high }, 2),
        TENON_ACTIVATION_LEAKY_RELU => (Activation::LeakyRelu { slope: p(0.01) }, 1),
        TENON_ACTIVATION_ELU => (Activation::Elu { scale: p(1.0) }, 1),
        TENON_ACTIVATION_SIGMOID => (Activation::Sigmoid, 0),
        TENON_ACTIVATION_SILU => (Activation::Silu, 0),
        TENON_ACTIVATION_HARD_SIGMOID => (Activation::HardSigmoid { slope, offset }, 2),
        TENON_ACTIVATION_HARD_SWISH => (Activation::HardSwish { slope, offset }, 2),
        TENON_ACTIVATION_TANH => (Activation::Tanh, 0),
        TENON_ACTIVATION_GELU => (Activation::Gelu, 0),
        TENON_ACTIVATION_GELU_TANH => (Activation::GeluTanh, 0),
        _ => bail!(InvalidArgument, "activation is {code}; expected a TENON_ACTIVATION_ constant"),
    };
    ensure!(
        parameters[taken..].iter().all(|parameter| parameter.is_nan()),
        InvalidArgument,
        "the activation's parameters are {parameters:?}, but {} takes {taken}",
        activation.name()
    );
    Ok(activation)
}
