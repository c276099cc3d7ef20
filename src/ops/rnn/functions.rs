//! The activations that a recurrent layer may name for its gates.

use crate::device::cpu::simd::Cpu;
use crate::error::{Result, bail, ensure};
use crate::gemm::{Activate, Activation};
use crate::ops::Attributes;

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Vector(Activation),
    /// A rare one, with its alpha and beta.
    Scalar(fn(f32, [f32; 2]) -> f32, [f32; 2]),
}

impl Function {
    pub fn apply(self, cpu: Cpu, values: &mut [f32]) {
        match self {
            Self::Vector(activation) => {
                let size = [1, values.len()];
                if let Some(work) = Activate::in_place(activation, values.as_mut_ptr(), size, 0) {
                    // SAFETY: its one row is the slice.
                    unsafe { cpu.run(work) }
                }
            }
            Self::Scalar(rule, parameters) => {
                values.iter_mut().for_each(|x| *x = rule(*x, parameters));
            }
        }
    }
}

/// Each direction's functions, which are as many as the `usual` ones.
pub fn read(
    attributes: Attributes,
    usual: &[&str],
    directions: usize,
) -> Result<Vec<Vec<Function>>> {
    let names = match attributes.strings("activations")? {
        Some(names) => names.iter().map(String::as_str).collect(),
        None => usual.repeat(directions),
    };
    // ONNX's own default lists two directions' even for one.
    let (given, expected) = (names.len(), usual.len() * directions);
    ensure!(
        given == expected || given == usual.len() * 2,
        InvalidArgument,
        "activations has {given} names; expected {expected}"
    );
    let mut parameters = Parameters {
        alphas: attributes.floats("activation_alpha")?.unwrap_or_default().iter(),
        betas: attributes.floats("activation_beta")?.unwrap_or_default().iter(),
    };
    let of_direction =
        |names: &[&str]| names.iter().map(|name| parameters.function(name)).collect();
    names.chunks(usual.len()).map(of_direction).collect()
}

/// Each function that has an alpha or a beta takes the next one.
struct Parameters<'a> {
    alphas: std::slice::Iter<'a, f32>,
    betas: std::slice::Iter<'a, f32>,
}

impl Parameters<'_> {
    fn function(&mut self, name: &str) -> Result<Function> {
        use Function::{Scalar, Vector};
        let mut alpha = |default| self.alphas.next().copied().unwrap_or(default);
        let mut beta = |default| self.betas.next().copied().unwrap_or(default);
        Ok(match name.to_ascii_lowercase().as_str() {
            "relu" => Vector(Activation::RELU),
            "tanh" => Vector(Activation::Tanh),
            "sigmoid" => Vector(Activation::Sigmoid),
            "leakyrelu" => Vector(Activation::LeakyRelu { slope: alpha(0.01) }),
            "elu" => Vector(Activation::Elu { scale: alpha(1.0) }),
            "hardsigmoid" => {
                Vector(Activation::HardSigmoid { slope: alpha(0.2), offset: beta(0.5) })
            }
            "affine" => Scalar(|x, [a, b]| a * x + b, [alpha(1.0), beta(0.0)]),
            "scaledtanh" => Scalar(|x, [a, b]| a * (b * x).tanh(), [alpha(1.0), beta(1.0)]),
            "thresholdedrelu" => Scalar(|x, [a, _]| if x > a { x } else { 0.0 }, [alpha(1.0), 0.0]),
            "softsign" => Scalar(|x, _| x / (1.0 + x.abs()), [0.0; 2]),
            "softplus" => Scalar(|x, _| x.max(0.0) + (-x.abs()).exp().ln_1p(), [0.0; 2]),
            _ => bail!(
                InvalidArgument,
                "unknown activation {name:?}; expected Affine, Elu, HardSigmoid, LeakyRelu, Relu, \
                 ScaledTanh, Sigmoid, Softplus, Softsign, Tanh or ThresholdedRelu"
            ),
        })
    }
}
