//! Makes the smaller structs of `kernels/params`.

use crate::device::cuda::kernels::{self, ActivationParams, Divisor};
use crate::gemm::Activation;

pub const CHUNK_BYTES: usize = kernels::CONV_CHUNK_BYTES as usize;

impl Divisor {
    /// For a `value` from 1 to 2^31.
    pub fn new(value: usize) -> Self {
        let (value, shift) = (value as u64, value.next_power_of_two().trailing_zeros());
        let multiplier = (((1 << shift) - value) << 32) / value + 1;
        Self { value: value as u32, multiplier: multiplier as u32, shift }
    }
}

impl From<Activation> for ActivationParams {
    fn from(activation: Activation) -> Self {
        use Activation::*;
        let (kind, p, q) = match activation {
            Identity => (kernels::ACTIVATION_IDENTITY, 0.0, 0.0),
            Clamp { low, high } => (kernels::ACTIVATION_CLAMP, low, high),
            LeakyRelu { slope } => (kernels::ACTIVATION_LEAKY_RELU, slope, 0.0),
            Elu { scale } => (kernels::ACTIVATION_ELU, scale, 0.0),
            Sigmoid => (kernels::ACTIVATION_SIGMOID, 0.0, 0.0),
            Silu => (kernels::ACTIVATION_SILU, 0.0, 0.0),
            HardSigmoid { slope, offset } => (kernels::ACTIVATION_HARD_SIGMOID, slope, offset),
            HardSwish { slope, offset } | ScaledHardSwish { slope, offset, .. } => {
                (kernels::ACTIVATION_HARD_SWISH, slope, offset)
            }
            Tanh => (kernels::ACTIVATION_TANH, 0.0, 0.0),
            Gelu => (kernels::ACTIVATION_GELU, 0.0, 0.0),
            GeluTanh => (kernels::ACTIVATION_GELU_TANH, 0.0, 0.0),
            Erf => (kernels::ACTIVATION_ERF, 0.0, 0.0),
            Exp => (kernels::ACTIVATION_EXP, 0.0, 0.0),
            Sqrt => (kernels::ACTIVATION_SQRT, 0.0, 0.0),
            Square => (kernels::ACTIVATION_SQUARE, 0.0, 0.0),
            Reciprocal => (kernels::ACTIVATION_RECIPROCAL, 0.0, 0.0),
            Neg => (kernels::ACTIVATION_NEG, 0.0, 0.0),
            Abs => (kernels::ACTIVATION_ABS, 0.0, 0.0),
        };
        // Adding -0 changes nothing, not even the sign of a zero.
        let (scale, shift) = match activation {
            ScaledHardSwish { scale, shift, .. } => (scale, shift),
            _ => (1.0, -0.0),
        };
        Self { kind, p, q, scale, shift }
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn divisors_are_exact_up_to_the_largest_index() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in (1..=31).cycle().take(10_000) {
            let value = random.u32(1..=1 << bits);
            let Divisor { multiplier, shift, .. } = Divisor::new(value as usize);
            let multiple = random.u32(..1 << 31) / value * value;
            for number in [multiple, multiple.saturating_sub(1), i32::MAX as u32] {
                let high = (u64::from(number) * u64::from(multiplier)) >> 32;
                assert_eq!((high as u32 + number) >> shift, number / value, "{number} / {value}");
            }
        }
    }
}
