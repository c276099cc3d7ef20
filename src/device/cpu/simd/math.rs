//! Transcendental functions on vectors, accurate to a few units in the last place.

use super::{Simd, Vector};

/// Adding this rounds a small float to an integer, which lands in the low bits of the mantissa.
/// It carries the exponent's bias, so shifting those bits into the exponent gives a power of two.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
/// Beyond these, `e^x` is not a normal number: it is given as 0 or infinity.
const EXP_LOWEST: f32 = -88.0;
const EXP_HIGHEST: f32 = 89.0;

/// Evaluates a polynomial whose coefficients start with the highest power's.
#[inline(always)]
fn polynomial<S: Simd>(simd: S, x: S::Vector, coefficients: &[f32]) -> S::Vector {
    let mut sum = simd.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, simd.splat(coefficient));
    }
    sum
}

/// Splits `e^x` into `2^n` and `e^r - 1`, where `x = n ln 2 + r`. `x` must be within the range
/// above; at its ends `2^n` is 0 or infinity.
#[inline(always)]
fn exp_parts<S: Simd>(simd: S, x: S::Vector) -> (S::Vector, S::Vector) {
    /// A minimax fit of `(e^r - 1) / r` for `|r| <= ln 2 / 2`.
    const FIT: [f32; 6] =
        [1.3888879e-03, 8.3690975e-03, 4.1667137e-02, 1.6666506e-01, 0.49999997, 1.0];
    let rounded = x.mul_add(simd.splat(std::f32::consts::LOG2_E), simd.splat(ROUNDER));
    let n = rounded - simd.splat(ROUNDER);
    let r = n.mul_add(simd.splat(-LN_2_LOW), n.mul_add(simd.splat(-LN_2_HIGH), x));
    (rounded.shift_into_exponent(), polynomial(simd, r, &FIT) * r)
}

/// `e^x` for `x` up to 88.37, and infinity above that, a little sooner than `f32` overflows.
#[inline(always)]
pub fn exp_early_overflow<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let x = x.at_least(simd.splat(EXP_LOWEST)).at_most(simd.splat(EXP_HIGHEST));
    let (power, rest) = exp_parts(simd, x);
    power * (rest + simd.splat(1.0))
}

/// `e^x` for `x <= 0`.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let (power, rest) = exp_parts(simd, x.at_least(simd.splat(EXP_LOWEST)));
    power.mul_add(rest, power)
}

/// `e^x` over the whole range of normal results.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    // The largest results are reached as e^(x - 1) * e.
    let (one, large) = (simd.splat(1.0), simd.splat(64.0));
    let result = exp_early_overflow(simd, x.if_less(large, x, x - one));
    result * x.if_less(large, one, simd.splat(std::f32::consts::E))
}

/// `e^x - 1` for `x <= 0`, without cancellation near 0.
#[inline(always)]
pub fn exp_minus_one<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let (power, rest) = exp_parts(simd, x.at_least(simd.splat(EXP_LOWEST)));
    power.mul_add(rest, power - simd.splat(1.0))
}

/// `scale / (1 + e^-x)`. Every value of a network with SiLU passes through this, so it has a shorter
/// exponential of its own, with the sign and both ones folded in.
#[inline(always)]
pub fn scaled_sigmoid<S: Simd>(simd: S, x: S::Vector, scale: S::Vector) -> S::Vector {
    /// A minimax fit of `e^-r` for `|r| <= ln 2 / 2`, to within 1e-7.
    const FIT: [f32; 6] = [-8.290229e-03, 4.189839e-02, -0.1666764, 0.49999145, -0.9999997, 1.0];
    let x = x.at_least(simd.splat(-EXP_HIGHEST)).at_most(simd.splat(-EXP_LOWEST));
    let rounded = x.mul_add(simd.splat(-std::f32::consts::LOG2_E), simd.splat(ROUNDER));
    let n = rounded - simd.splat(ROUNDER);
    let r = n.mul_add(simd.splat(LN_2_LOW), n.mul_add(simd.splat(LN_2_HIGH), x));
    scale / rounded.shift_into_exponent().mul_add(polynomial(simd, r, &FIT), simd.splat(1.0))
}

#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let t = exp_minus_one(simd, x.abs() * simd.splat(-2.0));
    let negative = t / (t + simd.splat(2.0));
    x.if_less(simd.splat(0.0), negative, negative.abs())
}

#[inline(always)]
pub fn erf<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    /// A minimax fit of `ln(1 - erf(x)) / x` for `0 <= x <= 4`, weighted by its effect on `erf`.
    const FIT: [f32; 8] = [
        -4.070292e-05,
        3.8096294e-04,
        -1.2516369e-03,
        -2.0587299e-04,
        1.9321831e-02,
        -1.0281445e-01,
        -6.3661647e-01,
        -1.1283792e+00,
    ];
    // From 4 on, erf is 1 in `f32`.
    let size = x.abs().at_most(simd.splat(4.0));
    let negative = exp_minus_one(simd, polynomial(simd, size, &FIT) * size);
    x.if_less(simd.splat(0.0), negative, negative.abs())
}

/// `x` times the normal distribution's mass below it, to within about 3e-7.
///
/// That is `max(x, 0) - |x| tail(|x|)`. The eighth root of the tail is nearly a polynomial, so three
/// squarings take the place of an exponential, and halve the cost of going through `erf`.
#[inline(always)]
pub fn gelu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    /// A minimax fit of that root from 0 to `END`, weighted by its effect on the result.
    const FIT: [f32; 8] = [
        3.4302636e-06,
        -3.8126793e-05,
        -2.7739063e-05,
        1.5995596e-03,
        -7.508012e-04,
        -3.1895887e-02,
        -9.146254e-02,
        9.1700417e-01,
    ];
    const END: f32 = 6.0;
    /// What the fit leaves of the tail from there on.
    const FLOOR: f32 = 7.548024e-09;
    let size = x.abs().at_most(simd.splat(END));
    let root = polynomial(simd, size, &FIT);
    let square = root * root;
    let fourth = square * square;
    let tail = fourth.mul_add(fourth, simd.splat(-FLOOR));
    (size * simd.splat(-1.0)).mul_add(tail, x.at_least(simd.splat(0.0)))
}
