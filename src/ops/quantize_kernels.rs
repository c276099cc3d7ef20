//! The arithmetic of quantisation, with loops that compile to vectors for 8-bit tensors.

use std::slice;

use super::Inputs;
use super::plain::Work;
use super::scalar::{Function, Mapped, Row};
use crate::device::cpu::simd::bytes::ROUNDER;
use crate::error::{Result, bail};
use crate::tensor::{DType, Scalar};

/// Rounds to the nearest integer or the even one, adds the zero point, and saturates.
#[inline(always)]
fn quantized<const LOW: i32, const HIGH: i32>(x: f64, zero: f64) -> i32 {
    /// A sum with this is rounded to an integer, which its low bits then hold.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let (low, high) = (f64::from(LOW) - zero, f64::from(HIGH) - zero);
    let raised = if x > low { x } else { low };
    ((if raised < high { raised } else { high }) + ROUNDER + zero).to_bits() as i32
}

/// The same in `f32`, which has twice the lanes.
#[inline(always)]
fn quantized_single<const LOW: i32, const HIGH: i32>(x: f32, zero: f32) -> i32 {
    let (low, high) = (LOW as f32 - zero, HIGH as f32 - zero);
    let raised = if x > low { x } else { low };
    let rounded = (if raised < high { raised } else { high }) + ROUNDER + zero;
    rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

/// A [`Row`] of `function`. The addresses must hold `count` elements each, and not overlap.
#[inline(always)]
unsafe fn map<From: Copy, To>(
    target: *mut u8,
    source: *const u8,
    count: usize,
    function: impl Fn(From) -> To,
) {
    // SAFETY: the caller vouches for both.
    let (target, source) = unsafe {
        (
            slice::from_raw_parts_mut(target.cast(), count),
            slice::from_raw_parts(source.cast(), count),
        )
    };
    target.iter_mut().zip(source).for_each(|(to, &from)| *to = function(from));
}

/// Quantises the product of its first two inputs, with the third as the zero point.
pub fn quantizer(source: DType, dtype: DType) -> Result<Mapped> {
    fn one<const LOW: i32, const HIGH: i32>([x, factor, zero]: [Scalar; 3]) -> Option<Scalar> {
        Some(Scalar::Int(
            quantized::<LOW, HIGH>(x.to_f64() * factor.to_f64(), zero.to_f64()).into(),
        ))
    }
    fn bytes<const LOW: i32, const HIGH: i32>() -> Row {
        // SAFETY: a row's caller vouches for the addresses.
        |to, from, count, [factor, zero]| unsafe {
            map(to, from, count, |x: i32| quantized::<LOW, HIGH>(f64::from(x) * factor, zero) as u8)
        }
    }
    let function = match dtype {
        DType::U8 => one::<0, 255>,
        DType::I8 => one::<-128, 127>,
        DType::U16 => one::<0, 65535>,
        DType::I16 => one::<-32768, 32767>,
        _ => bail!(Unsupported, "it quantises to {dtype}; expected integers of 8 or 16 bits"),
    };
    let row = match (source, dtype) {
        (DType::I32, DType::U8) => Some(bytes::<0, 255>()),
        (DType::I32, DType::I8) => Some(bytes::<-128, 127>()),
        _ => None,
    };
    Ok(Mapped { dtype, function, row })
}

/// Quantises the `float32` quotient of its first two inputs in one pass, if `dtype` has 8 bits.
pub fn dividing_quantizer(dtype: DType) -> Option<Mapped> {
    fn mapped<const LOW: i32, const HIGH: i32>(dtype: DType) -> Mapped {
        let function: Function = |values| {
            let [x, scale, zero] = values.map(|value| value.to_f64() as f32);
            Some(Scalar::Int(quantized_single::<LOW, HIGH>(x / scale, zero).into()))
        };
        // SAFETY: a row's caller vouches for the addresses.
        let row: Row = |to, from, count, settings| unsafe {
            let [scale, zero] = settings.map(|value| value as f32);
            map(to, from, count, |x: f32| quantized_single::<LOW, HIGH>(x / scale, zero) as u8)
        };
        Mapped { dtype, function, row: Some(row) }
    }
    match dtype {
        DType::U8 => Some(mapped::<0, 255>(dtype)),
        DType::I8 => Some(mapped::<-128, 127>(dtype)),
        _ => None,
    }
}

/// Takes the integers, their scales and their zero points.
pub fn dequantizer(source: DType, dtype: DType) -> Mapped {
    fn bytes<T: Copy + Into<f32>>() -> Row {
        // SAFETY: a row's caller vouches for the addresses.
        |to, from, count, [scale, zero]| unsafe {
            map(to, from, count, |x: T| (x.into() - zero as f32) * scale as f32)
        }
    }
    let function: Function =
        |[x, scale, zero]| Some(Scalar::Float((x.to_f64() - zero.to_f64()) * scale.to_f64()));
    let row = match (source, dtype) {
        (DType::U8, DType::F32) => Some(bytes::<u8>()),
        (DType::I8, DType::F32) => Some(bytes::<i8>()),
        _ => None,
    };
    Mapped { dtype, function, row }
}

/// `DynamicQuantizeLinear`.
pub fn dynamic(inputs: &Inputs) -> Result<Work> {
    inputs.ensure_f32()?;
    let work = Work::new(DType::U8, inputs[0].shape(), |run, _| {
        let values = run.input(0).as_slice::<f32>().unwrap_or_default();
        let [low, high] = [-reach(values, -1.0), reach(values, 1.0)];
        let scale = if high == low { 1.0 } else { (high - low) / 255.0 };
        let zero = quantized_single::<0, 255>(-low / scale, 0.0);
        run.output(0).map(values, |x| quantized_single::<0, 255>(x / scale, zero as f32) as u8);
        run.output(1).set_float(0, scale.into());
        run.output(2).set_int(0, zero);
        Ok(())
    });
    Ok(work.and_output(DType::F32, []).and_output(DType::U8, []))
}

/// How far the values go from zero in one direction.
fn reach(values: &[f32], sign: f32) -> f32 {
    let further = |most: f32, x: f32| if x > most { x } else { most };
    let (mut lanes, (chunks, rest)) = ([0.0; 16], values.as_chunks::<16>());
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(most, x)| *most = further(*most, x * sign));
    }
    rest.iter().map(|x| x * sign).chain(lanes).fold(0.0, further)
}
