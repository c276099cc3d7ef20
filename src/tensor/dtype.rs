//! Element types, and the Rust types that stand for them.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::error::{Result, error};

/// The type of a tensor's elements. The numbers are those of ONNX's `TensorProto.DataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    /// One byte; any value but 0 is true.
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    BF16 = 16,
}

/// Evaluates `$body` with `$T` as the Rust type of a dtype's elements.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_element!(@match $dtype, $T, $body,
            F32 f32, U8 u8, I8 i8, U16 u16, I16 i16, I32 i32, I64 i64, Bool $crate::tensor::Bool,
            F16 half::f16, F64 f64, U32 u32, U64 u64, BF16 half::bf16)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $($crate::tensor::DType::$variant => {
                type $T = $type;
                $body
            })+
        }
    };
}

pub(crate) use with_element;

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = {
        use DType::*;
        &[F32, U8, I8, U16, I16, I32, I64, Bool, F16, F64, U32, U64, BF16]
    };

    /// The dtype with this ONNX number, if Tenon has it.
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.iter().copied().find(|&dtype| dtype as i64 == code)
    }

    /// The same, with an error that says what the number stands for.
    pub(crate) fn from_onnx(code: i64) -> Result<Self> {
        let family = match code {
            8 => "strings",
            14 | 15 => "complex numbers",
            17..=20 | 24 => "8-bit floats",
            21..=23 => "4-bit numbers",
            25 | 26 => "2-bit numbers",
            _ => "an unknown type",
        };
        Self::from_code(code).ok_or_else(|| {
            error!(
                Unsupported,
                "its dtype is ONNX's type {code} ({family}), which Tenon does not have"
            )
        })
    }

    /// Bytes in one element.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is `float16` or `bfloat16`.
    pub(crate) fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Its name, spelled as numpy and PyTorch do.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::U16 => "uint16",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::Bool => "bool",
            Self::F16 => "float16",
            Self::F64 => "float64",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::BF16 => "bfloat16",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An element of a [`DType::Bool`] tensor. Unlike `bool` it may hold any byte that a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Bool(pub u8);

// SAFETY: it is a transparent wrapper of a byte.
unsafe impl Zeroable for Bool {}
// SAFETY: as above.
unsafe impl Pod for Bool {}

/// A value of any dtype, held without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer, or a truth value as 0 or 1.
    Int(i128),
    /// A floating-point number.
    Float(f64),
}

impl Scalar {
    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            // The processor converts an `i64` itself, but a wider integer takes a call.
            Self::Int(value) if i64::try_from(value).is_ok() => value as i64 as f64,
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Keeps [`Element`] to the types here: tensors trust each to have its dtype's size and alignment.
pub trait Sealed {}

/// A Rust type that tensors can hold. Other crates cannot implement it.
pub trait Element: Sealed + Pod + Send + Sync {
    /// The dtype that it stands for.
    const DTYPE: DType;

    /// Widens the value.
    fn to_scalar(self) -> Scalar;

    /// Narrows a value: integers wrap, and floats are cut towards zero to become integers.
    fn from_scalar(value: Scalar) -> Self;
}

macro_rules! integer_elements {
    ($($type:ident $dtype:ident),+) => {$(
        impl Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::Int(self.into())
            }

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Int(value) => value as Self,
                    Scalar::Float(value) if value.abs() < i64::MAX as f64 => value as i64 as Self,
                    Scalar::Float(value) => value as i128 as Self,
                }
            }
        }
    )+};
}

macro_rules! float_elements {
    ($($type:ident $dtype:ident $narrow:expr),+) => {$(
        impl Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::Float(self.into())
            }

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                $narrow(value.to_f64())
            }
        }
    )+};
}

integer_elements!(u8 U8, i8 I8, u16 U16, i16 I16, u32 U32, i32 I32, u64 U64, i64 I64);
float_elements!(f16 F16 f16::from_f64, bf16 BF16 bf16::from_f64);
float_elements!(f32 F32 |value| value as f32, f64 F64 f64::from);

impl Sealed for Bool {}

impl Element for Bool {
    const DTYPE: DType = DType::Bool;

    #[inline]
    fn to_scalar(self) -> Scalar {
        Scalar::Int((self.0 != 0).into())
    }

    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        Self((value.to_f64() != 0.0).into())
    }
}
