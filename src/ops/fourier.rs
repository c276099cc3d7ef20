//! Discrete Fourier transforms, computed in `f64`. A tensor's last axis holds a real part, and
//! perhaps an imaginary one.

use std::f64::consts::TAU;

use super::attributes::positive;
use super::elements::Reader;
use super::plain::{Plain, Run, Work, around, words_as};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use super::{Inputs, Operand};
use crate::error::{Result, bail, ensure};

const SLOW_PRIMES: &str = "the time grows with the length's prime factors";

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("DFT", 1..=3, dft)
        .attributes(&["axis", "inverse", "onesided"])
        .dtypes(Dtypes::Floats)
        .limits(SLOW_PRIMES),
    Definition::new("STFT", 2..=4, |spec| {
        let one_sided = spec.attributes.flag("onesided", true)?;
        Plain::new("fourier", move |inputs| stft(inputs, one_sided)).deciding(&[1, 3]).built()
    })
    .attributes(&["onesided"])
    .dtypes(Dtypes::Floats)
    .limits(SLOW_PRIMES),
];

type Complex = [f64; 2];

/// How many parts a signal's numbers have.
fn parts(signal: Operand) -> Result<usize> {
    match *signal.shape() {
        [.., _, parts @ (1 | 2)] if signal.dtype.is_float() => Ok(parts),
        _ => bail!(
            InvalidArgument,
            "the signal is {}; expected floats with a last axis of 1 or 2",
            signal.tensor_type()
        ),
    }
}

fn read(signal: &Reader, at: usize, parts: usize) -> Complex {
    [signal.float(at * parts), if parts == 2 { signal.float(at * 2 + 1) } else { 0.0 }]
}

/// The axis is an attribute before opset 20, and has another default.
fn dft(spec: &NodeSpec) -> Built {
    let default = if spec.attributes.opset < 20 { 1 } else { -2 };
    let axis = spec.attributes.int("axis")?.unwrap_or(default);
    let inverse = spec.attributes.flag("inverse", false)?;
    let one_sided = spec.attributes.flag("onesided", false)?;
    let rule = move |inputs: &Inputs| {
        let (parts, mut shape) = (parts(inputs[0])?, inputs[0].shape().to_vec());
        let (axis, last) =
            (inputs[0].axis(inputs.int(2, "the axis")?.unwrap_or(axis))?, shape.len() - 1);
        ensure!(
            axis != last,
            InvalidArgument,
            "the axis is the last, which holds the numbers' parts"
        );
        let fits = !one_sided || parts == 1 + usize::from(inverse);
        ensure!(
            fits,
            InvalidArgument,
            "a one-sided transform is of real numbers, and its inverse of complex ones"
        );
        let ([outer, given, inner], to_real) = (around(&shape[..last], axis), one_sided && inverse);
        let usual = if to_real { 2 * (given as i64 - 1) } else { given as i64 };
        let length = positive("the length", inputs.int(1, "dft_length")?.unwrap_or(usual))?;
        let kept = if one_sided && !inverse { length / 2 + 1 } else { length };
        let results = 2 - usize::from(to_real);
        (shape[axis], shape[last]) = (kept, results);
        let work = Work::new(inputs[0].dtype, shape, move |run, words| {
            let (input, output, mut fourier) =
                (run.input(0), run.output(0), Fourier::new(words, inverse));
            let scale = if inverse { 1.0 / length as f64 } else { 1.0 };
            for line in run.pieces() {
                let place = |size, at| (line / inner * size + at) * inner + line % inner;
                let sample =
                    |at| if at < given { read(&input, place(given, at), parts) } else { [0.0; 2] };
                let spectrum = fourier.transform(|at| match to_real && at > length / 2 {
                    true => [sample(length - at)[0], -sample(length - at)[1]],
                    false => sample(at),
                });
                for (at, number) in spectrum[..kept].iter().enumerate() {
                    (0..results).for_each(|part| {
                        output.set_float(place(kept, at) * results + part, number[part] * scale)
                    });
                }
            }
            Ok(())
        });
        // SAFETY: lines share no element.
        Ok(unsafe { work.with_scratch(&Fourier::scratch(length)).in_pieces(outer * inner, length) })
    };
    Plain::new("fourier", rule).deciding(&[1, 2]).built()
}

fn stft(inputs: &Inputs, one_sided: bool) -> Result<Work> {
    let (signal, window) = (inputs[0], inputs.get(2).map(|window| window.shape()));
    let (&[batch, samples, _], parts) = (signal.shape(), parts(signal)?) else {
        bail!(InvalidArgument, "the signal has shape {:?}; expected 3 axes", signal.shape());
    };
    let step = positive("frame_step", inputs.required_int(1, "frame_step")?)?;
    let usual = window.and_then(|window| window.first()).unwrap_or(&samples);
    let length = positive("frame_length", inputs.int(3, "frame_length")?.unwrap_or(*usual as i64))?;
    ensure!(
        length <= samples && window.is_none_or(|window| window == [length]),
        InvalidArgument,
        "frame_length is {length}; expected the window's length, and at most the signal's {samples}"
    );
    let (frames, bins) =
        ((samples - length) / step + 1, if one_sided { length / 2 + 1 } else { length });
    let work = Work::new(signal.dtype, [batch, frames, bins, 2], move |run: &Run, words| {
        let (signal, window, output) = (run.input(0), run.optional(2), run.output(0));
        let mut fourier = Fourier::new(words, false);
        for frame in run.pieces() {
            let first = frame / frames * samples + frame % frames * step;
            let weight = |at| window.map_or(1.0, |window| window.float(at));
            let spectrum =
                fourier.transform(|at| read(&signal, first + at, parts).map(|x| x * weight(at)));
            (frame * bins * 2..)
                .zip(spectrum[..bins].as_flattened())
                .for_each(|(at, &x)| output.set_float(at, x));
        }
        Ok(())
    });
    // SAFETY: each frame has its own elements of the output.
    Ok(unsafe { work.with_scratch(&Fourier::scratch(length)).in_pieces(batch * frames, length) })
}

/// Stockham's algorithm, with a pass for each prime factor of the length.
struct Fourier<'a> {
    roots: &'a [Complex],
    buffers: [&'a mut [Complex]; 2],
}

impl<'a> Fourier<'a> {
    fn scratch(length: usize) -> [usize; 3] {
        [3, length, 2]
    }

    fn new(words: &'a mut [u64], inverse: bool) -> Self {
        let numbers = words_as::<Complex>(words);
        let length = numbers.len() / 3;
        let (roots, rest) = numbers.split_at_mut(length);
        for (index, root) in roots.iter_mut().enumerate() {
            let (sin, cos) = (TAU * index as f64 / length as f64).sin_cos();
            *root = [cos, if inverse { sin } else { -sin }];
        }
        Self { roots, buffers: rest.split_at_mut(length).into() }
    }

    fn transform(&mut self, sample: impl Fn(usize) -> Complex) -> &[Complex] {
        self.buffers[0].iter_mut().enumerate().for_each(|(at, number)| *number = sample(at));
        let mut left = self.roots.len();
        while left > 1 {
            let radix =
                (2..=left.isqrt()).find(|&factor| left.is_multiple_of(factor)).unwrap_or(left);
            left /= radix;
            self.join(radix, left);
            self.buffers.swap(0, 1);
        }
        self.buffers[0]
    }

    /// The first buffer interleaves the spectra of `radix * count` evenly spaced subsequences. This
    /// joins them, `radix` at a time, into `count` longer ones in the second.
    fn join(&mut self, radix: usize, count: usize) {
        let ([source, target], length) = (&mut self.buffers, self.roots.len());
        let short = length / (radix * count);
        for (bin, sums) in target.chunks_exact_mut(count).enumerate() {
            let parts = source[bin % short * radix * count..].chunks_exact(count).take(radix);
            let mut turn = 0;
            sums.fill([0.0; 2]);
            for part in parts {
                let [cos, sin] = self.roots[turn];
                for (sum, [re, im]) in sums.iter_mut().zip(part) {
                    *sum = [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos];
                }
                turn += bin * count;
                turn -= if turn >= length { length } else { 0 };
            }
        }
    }
}
