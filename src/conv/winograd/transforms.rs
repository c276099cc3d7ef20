//! The three transforms, in one dimension and in two, on vectors of channels.
//!
//! `SIDE` is the side of a tile's output, 2 or 4, and its input has two more. Arrays have the size
//! for 4, and the compiler drops what 2 does not use.

use crate::device::cpu::simd::{Simd, Vector};

pub const MAX_SPAN: usize = 6;

pub type Row<S> = [<S as Simd>::Vector; MAX_SPAN];

/// F(4, 3) interpolates at 0, ±A, ±B and infinity. The usual 1 and 2 make coefficients so unequal
/// that the error is several times as large. All powers of these are exact in `f32`.
const A: f32 = 0.625;
const B: f32 = 1.5;

#[derive(Clone, Copy)]
pub enum Stage {
    Weights,
    Input,
    Output,
}

/// Transforms a square, first down its columns and then along its rows. It gets each value from
/// `load(row, column)`, and gives each result to `store(row, column, value)`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
pub fn square<S: Simd, const SIDE: usize>(
    simd: S,
    stage: Stage,
    load: impl Fn(usize, usize) -> S::Vector,
    mut store: impl FnMut(usize, usize, S::Vector),
) {
    let (before, after) = match stage {
        Stage::Weights => (3, SIDE + 2),
        Stage::Input => (SIDE + 2, SIDE + 2),
        Stage::Output => (SIDE + 2, SIDE),
    };
    let mut columns = [std::mem::MaybeUninit::<Row<S>>::uninit(); MAX_SPAN];
    for column in 0..before {
        let mut values = [simd.splat(0.0); MAX_SPAN];
        for row in 0..before {
            values[row] = load(row, column);
        }
        columns[column].write(line::<S, SIDE>(simd, stage, values));
    }
    for row in 0..after {
        let mut values = [simd.splat(0.0); MAX_SPAN];
        for column in 0..before {
            // SAFETY: the loop above wrote these columns.
            values[column] = unsafe { columns[column].assume_init_ref() }[row];
        }
        let results = line::<S, SIDE>(simd, stage, values);
        for column in 0..after {
            store(row, column, results[column]);
        }
    }
}

#[inline(always)]
fn line<S: Simd, const SIDE: usize>(simd: S, stage: Stage, v: Row<S>) -> Row<S> {
    let unused = simd.splat(0.0);
    match (SIDE, stage) {
        (2, Stage::Weights) => {
            let (even, odd) = ((v[0] + v[2]) * simd.splat(0.5), v[1] * simd.splat(0.5));
            [v[0], even + odd, even - odd, v[2], unused, unused]
        }
        (2, Stage::Input) => [v[0] - v[2], v[1] + v[2], v[2] - v[1], v[3] - v[1], unused, unused],
        (2, Stage::Output) => {
            [v[0] + v[1] + v[2], v[1] - v[2] + v[3], unused, unused, unused, unused]
        }
        (_, Stage::Weights) => weights_of_four(simd, v),
        (_, Stage::Input) => input_of_four(simd, v),
        (_, Stage::Output) => output_of_four(simd, v),
    }
}

/// `base + factor * value`.
#[inline(always)]
fn add_times<S: Simd>(simd: S, base: S::Vector, factor: f32, value: S::Vector) -> S::Vector {
    value.mul_add(simd.splat(factor), base)
}

/// The filter as a polynomial at each point, over the product of that point's distances from the rest.
#[inline(always)]
fn weights_of_four<S: Simd>(simd: S, g: Row<S>) -> Row<S> {
    let mut results = [g[0] * simd.splat(1.0 / (A * A * B * B)), g[2], g[2], g[2], g[2], g[2]];
    for (index, point, other) in [(1, A, B), (3, B, A)] {
        let scale = simd.splat(1.0 / (2.0 * point * point * (point * point - other * other)));
        let even = add_times(simd, g[0], point * point, g[2]);
        results[index] = add_times(simd, even, point, g[1]) * scale;
        results[index + 1] = add_times(simd, even, -point, g[1]) * scale;
    }
    results
}

/// Each result has the coefficients of the polynomial that is zero at all the other points.
#[inline(always)]
fn input_of_four<S: Simd>(simd: S, d: Row<S>) -> Row<S> {
    let (even_a, odd_a) =
        (add_times(simd, d[4], -B * B, d[2]), add_times(simd, d[3], -B * B, d[1]));
    let (even_b, odd_b) =
        (add_times(simd, d[4], -A * A, d[2]), add_times(simd, d[3], -A * A, d[1]));
    [
        add_times(simd, even_a, -A * A, add_times(simd, d[2], -B * B, d[0])),
        add_times(simd, even_a, A, odd_a),
        add_times(simd, even_a, -A, odd_a),
        add_times(simd, even_b, B, odd_b),
        add_times(simd, even_b, -B, odd_b),
        add_times(simd, add_times(simd, d[5], -B * B, d[3]), -A * A, odd_a),
    ]
}

/// Output `i` weighs each product by the `i`th power of its point.
#[inline(always)]
fn output_of_four<S: Simd>(simd: S, m: Row<S>) -> Row<S> {
    let (even_a, odd_a, even_b, odd_b) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
    [
        m[0] + even_a + even_b,
        add_times(simd, odd_a * simd.splat(A), B, odd_b),
        add_times(simd, even_a * simd.splat(A * A), B * B, even_b),
        add_times(simd, add_times(simd, m[5], A * A * A, odd_a), B * B * B, odd_b),
        simd.splat(0.0),
        simd.splat(0.0),
    ]
}
