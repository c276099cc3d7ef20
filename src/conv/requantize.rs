//! The epilogue of an integer convolution, which is the only place where a value may saturate.

use std::ops::Range;

use crate::device::cpu::simd::bytes::ROUNDER;
use crate::device::cpu::simd::{Routine, Simd};
use crate::gemm::{Activate, Activation, Sums};
use crate::tensor::DType;

/// `activation(scale * sum + bias + beta * (addend - zero_point)) + zero_point`, rounded to the
/// nearest even integer. Each slice has a value for each filter.
#[derive(Clone, Copy)]
pub struct Requantize<'a> {
    /// What each sum lacks for the input's zero point.
    pub corrections: &'a [i32],
    pub scales: &'a [f32],
    pub bias: &'a [f32],
    pub beta: f32,
    pub activation: Activation,
    pub zero_point: i32,
    /// That of the addend and the output.
    pub dtype: DType,
    /// These two are the first row, and the distance in elements to the next.
    pub addend: Option<(*const u8, isize)>,
    pub output: (*mut u8, isize),
    /// Whether every step of the formula would leave the sums as they are.
    pub is_identity: bool,
}

/// Finishes `i32` sums. The plain loops are vectorised for the instruction set that runs them.
impl Routine for (&Requantize<'_>, Sums) {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (epilogue, mut sums) = (*self.0, self.1);
        if epilogue.addend.is_none() && epilogue.activation.split().1 == Activation::Identity {
            // SAFETY: the caller vouches for the sums and the output.
            unsafe {
                match epilogue.dtype {
                    DType::I32 => {}
                    DType::I8 => epilogue.finish_strips::<i8>(&mut sums),
                    DType::U8 => epilogue.finish_strips::<u8>(&mut sums),
                    _ => epilogue.finish_strips::<f32>(&mut sums),
                }
            }
        }
        let Sums { data, stride, rows, columns } = sums;
        if columns.is_empty() {
            return;
        }
        for (index, row) in rows.enumerate() {
            // SAFETY: the caller vouches for the sums, the addend and the output.
            unsafe {
                let sums =
                    std::slice::from_raw_parts_mut(data.add(index * stride).cast(), columns.len());
                let row =
                    Row { epilogue: &epilogue, row: row as isize, columns: columns.clone(), sums };
                match epilogue.dtype {
                    DType::I32 => row.finish_wide(),
                    DType::I8 => row.finish::<S, i8>(simd),
                    DType::U8 => row.finish::<S, u8>(simd),
                    _ => row.finish::<S, f32>(simd),
                }
            }
        }
    }
}

impl Requantize<'_> {
    /// The usual case, with only a clamp: strips of columns whose constants stay in registers. It
    /// leaves in `sums` the columns that fill no strip.
    #[inline(always)]
    unsafe fn finish_strips<T: Narrow>(&self, sums: &mut Sums) {
        const STRIP: usize = 16;
        let (narrowing, (output, output_stride)) = (self.narrowing::<T>(), self.output);
        while sums.columns.len() >= STRIP {
            let first = sums.columns.start;
            let corrections: [i32; STRIP] =
                std::array::from_fn(|i| self.corrections[first..][..STRIP][i]);
            let [scales, bias]: [[f32; STRIP]; 2] = [self.scales, self.bias]
                .map(|all| std::array::from_fn(|i| all[first..][..STRIP][i]));
            for (index, row) in sums.rows.clone().enumerate() {
                // SAFETY: the caller vouches for these columns of both rows.
                unsafe {
                    let values = sums.data.add(index * sums.stride).cast::<[i32; STRIP]>().read();
                    let mut results = [T::from_value(0.0, 0); STRIP];
                    for i in 0..STRIP {
                        results[i] =
                            narrowing.apply(scaled(values[i], corrections[i], scales[i], bias[i]));
                    }
                    output
                        .cast::<T>()
                        .offset(row as isize * output_stride)
                        .add(first)
                        .cast::<[T; STRIP]>()
                        .write(results);
                }
            }
            (sums.data, sums.columns.start) = (sums.data.wrapping_add(STRIP), first + STRIP);
        }
    }

    #[inline(always)]
    fn narrowing<T: Narrow>(&self) -> Narrowing {
        let (clamp, zero) =
            (self.activation.split().0.unwrap_or(f32::RANGE), self.zero_point as f32);
        let [low, high] = clamp.map(|bound| bound.max(T::RANGE[0] - zero).min(T::RANGE[1] - zero));
        Narrowing { low, high, zero_point: self.zero_point }
    }
}

#[inline(always)]
fn scaled(sum: i32, correction: i32, scale: f32, bias: f32) -> f32 {
    sum.wrapping_add(correction) as f32 * scale + bias
}

/// The activation's clamp and the output's range as one, and then the zero point.
#[derive(Clone, Copy)]
struct Narrowing {
    low: f32,
    high: f32,
    zero_point: i32,
}

impl Narrowing {
    #[inline(always)]
    fn apply<T: Narrow>(self, value: f32) -> T {
        let raised = if value < self.low { self.low } else { value };
        T::from_value(if raised > self.high { self.high } else { raised }, self.zero_point)
    }
}

/// A type of output that `f32` can compute.
trait Narrow: Copy + Into<f32> {
    const RANGE: [f32; 2];

    /// `value + zero_point`, which is in range or NaN.
    fn from_value(value: f32, zero_point: i32) -> Self;
}

impl Narrow for f32 {
    const RANGE: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

    #[inline(always)]
    fn from_value(value: f32, _: i32) -> Self {
        value
    }
}

macro_rules! narrow_integers {
    ($($type:ty),+) => {$(
        impl Narrow for $type {
            const RANGE: [f32; 2] = [<$type>::MIN as f32, <$type>::MAX as f32];

            #[inline(always)]
            fn from_value(value: f32, zero_point: i32) -> Self {
                (value + ROUNDER).to_bits().wrapping_add_signed(zero_point) as Self
            }
        }
    )+};
}

narrow_integers!(i8, u8);

struct Row<'a> {
    epilogue: &'a Requantize<'a>,
    row: isize,
    columns: Range<usize>,
    sums: &'a mut [i32],
}

impl<'a> Row<'a> {
    /// The output may be the addend, so the two slices must not be used at the same time.
    #[inline(always)]
    unsafe fn output<T>(&self) -> &'a mut [T] {
        let (data, stride) = self.epilogue.output;
        // SAFETY: the caller vouches for these columns of the row.
        unsafe {
            std::slice::from_raw_parts_mut(
                data.cast::<T>().offset(self.row * stride).add(self.columns.start),
                self.sums.len(),
            )
        }
    }

    #[inline(always)]
    fn addend<T>(&self) -> Option<*const T> {
        self.epilogue.addend.map(|(data, stride)| {
            data.cast::<T>().wrapping_offset(self.row * stride).wrapping_add(self.columns.start)
        })
    }

    /// Each column's correction, scale and bias.
    #[inline(always)]
    fn constants(&self) -> impl Iterator<Item = ((&'a i32, &'a f32), &'a f32)> + use<'a> {
        let (Requantize { corrections, scales, bias, .. }, columns) =
            (*self.epilogue, &self.columns);
        corrections[columns.clone()]
            .iter()
            .zip(&scales[columns.clone()])
            .zip(&bias[columns.clone()])
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, T: Narrow>(self, simd: S) {
        let Requantize { beta, activation, zero_point, .. } = *self.epilogue;
        let (activation, zero) = (activation.split().1, zero_point as f32);
        let (narrowing, constants, addend) =
            (self.epilogue.narrowing::<T>(), self.constants(), self.addend::<T>());
        // SAFETY: the caller vouches for the rows, and the addend is read before the output is made.
        unsafe {
            for (sum, ((&correction, &scale), &bias)) in self.sums.iter_mut().zip(constants) {
                *sum = bytemuck::cast(scaled(*sum, correction, scale, bias));
            }
            let values: &mut [f32] = bytemuck::cast_slice_mut(self.sums);
            if let Some(addend) = addend {
                let addend = std::slice::from_raw_parts(addend, values.len());
                for (value, &addend) in values.iter_mut().zip(addend) {
                    *value += beta * (addend.into() - zero);
                }
            }
            if let Some(activate) =
                Activate::in_place(activation, values.as_mut_ptr(), [1, values.len()], 0)
            {
                simd.run(activate);
            }
            for (output, &value) in self.output::<T>().iter_mut().zip(&*self.sums) {
                *output = narrowing.apply(bytemuck::cast(value));
            }
        }
    }

    /// Computes an `i32` output in `f64`, since `f32` cannot hold every sum.
    #[inline(always)]
    unsafe fn finish_wide(self) {
        let Requantize { beta, activation, is_identity, .. } = *self.epilogue;
        let [low, high] = activation.split().0.unwrap_or(f32::RANGE).map(f64::from);
        let (constants, addend) = (self.constants(), self.addend::<i32>());
        for (column, (sum, ((&correction, &scale), &bias))) in
            self.sums.iter_mut().zip(constants).enumerate()
        {
            *sum = sum.wrapping_add(correction);
            if !is_identity {
                let addend = addend.map_or(0.0, |addend| {
                    // SAFETY: the caller vouches for the addend.
                    f64::from(beta) * f64::from(unsafe { *addend.add(column) })
                });
                let value = f64::from(*sum) * f64::from(scale) + f64::from(bias) + addend;
                *sum = value.max(low).min(high).round_ties_even() as i32;
            }
        }
        // SAFETY: the caller vouches for the output.
        unsafe { self.output().copy_from_slice(self.sums) };
    }
}
