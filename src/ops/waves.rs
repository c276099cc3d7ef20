//! The sine and the cosine of `float32`, in a loop that compiles to vectors.

use std::f64::consts::{FRAC_1_PI, PI};

/// Below this, the number of half turns has an exact product with `PI_HIGH`.
const LIMIT: f32 = 1e6;
/// Pi in two parts, the first of 33 bits.
const PI_HIGH: f64 = f64::from_bits(PI.to_bits() & !0 << 20);
const PI_LOW: f64 = PI - PI_HIGH + 1.224_646_799_147_353_2e-16;
/// A sum with this is rounded to an integer, which its low bits then hold.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// The divisors of the sine's series, from the highest power's down to the cube's.
const DIVISORS: [f64; 6] = [6_227_020_800.0, -39_916_800.0, 362_880.0, -5040.0, 120.0, -6.0];

/// The sine of an angle and a phase, which is in half turns.
#[derive(Clone, Copy, Debug)]
pub struct Wave(f64);

impl Wave {
    pub const SINE: Self = Self(0.0);
    pub const COSINE: Self = Self(0.5);

    /// Replaces each angle with its value, to within an `f32`'s last place. `exact` gives the values
    /// for huge angles.
    pub fn apply(self, angles: &mut [f32], exact: &dyn Fn(f32) -> f32) {
        if angles.iter().fold(true, |all, x| all & (x.abs() < LIMIT)) {
            return angles.iter_mut().for_each(|x| *x = self.at(*x));
        }
        angles.iter_mut().for_each(|x| *x = if x.abs() < LIMIT { self.at(*x) } else { exact(*x) });
    }

    #[inline(always)]
    fn at(self, angle: f32) -> f32 {
        let angle = f64::from(angle);
        let rounded = angle * FRAC_1_PI + self.0 + ROUNDER;
        let half_turns = rounded - ROUNDER - self.0;
        let rest = angle - half_turns * PI_HIGH - half_turns * PI_LOW;
        let square = rest * rest;
        let series = DIVISORS.iter().fold(0.0, |sum, divisor| (sum + 1.0 / divisor) * square);
        // Each half turn changes the sign.
        f64::from_bits((rest * (1.0 + series)).to_bits() ^ rounded.to_bits() << 63) as f32
    }
}
