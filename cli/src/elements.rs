//! Reads and makes tensors whose dtype is known only at run time.

use anyhow::{Context as _, Result, bail};
use fastrand::Rng;
use half::{bf16, f16};
use tenon::tensor::{Bool, Element, Scalar};
use tenon::{DType, Tensor};

/// Calls a generic function with the Rust type of a dtype's elements.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident $arguments:tt) => {
        for_dtype!($dtype, $function $arguments,
            [Bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64])
    };
    ($dtype:expr, $function:ident $arguments:tt, [$($type:ty),+]) => {
        match $dtype {
            $(<$type>::DTYPE => $function::<$type> $arguments,)+
            other => bail!("the command cannot handle {other}"),
        }
    };
}

/// The elements in row-major order.
pub fn to_f64(tensor: &Tensor) -> Result<Vec<f64>> {
    fn widen<T: Element>(tensor: &Tensor) -> Result<Vec<f64>> {
        Ok(tensor.to_vec::<T>()?.into_iter().map(|value| value.to_scalar().to_f64()).collect())
    }
    for_dtype!(tensor.dtype(), widen(tensor))
}

/// Floats from -1 to 1, or zeros and ones, which are valid as indices and as masks.
pub fn random(dtype: DType, shape: &[usize], generator: &mut Rng) -> Result<Tensor> {
    fn draw<T: Element>(shape: &[usize], generator: &mut Rng) -> Result<Tensor> {
        let too_large = || format!("shape {shape:?} is too large");
        let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        let count = count.with_context(too_large)?;
        let mut values = Vec::new();
        values.try_reserve_exact(count).with_context(too_large)?;
        values.resize_with(count, || {
            T::from_scalar(if T::DTYPE.is_float() {
                Scalar::Float(generator.f64() * 2.0 - 1.0)
            } else {
                Scalar::Int(generator.bool().into())
            })
        });
        Ok(Tensor::from_vec(shape, values)?)
    }
    for_dtype!(dtype, draw(shape, generator))
}
