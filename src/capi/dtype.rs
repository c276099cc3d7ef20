//! Element types

// Rust code takes the numbers from `DType`; a test holds the constants to them.
#![allow(dead_code)]

use std::ffi::c_char;

use super::ffi;
use super::status::guard_answer;
use crate::error::{Result, error};
use crate::tensor::DType;

/// The type of a tensor's elements, numbered as in ONNX.
pub type tenon_dtype = i32;
pub const TENON_DTYPE_UNKNOWN: tenon_dtype = 0;
pub const TENON_DTYPE_F32: tenon_dtype = 1;
pub const TENON_DTYPE_U8: tenon_dtype = 2;
pub const TENON_DTYPE_I8: tenon_dtype = 3;
pub const TENON_DTYPE_U16: tenon_dtype = 4;
pub const TENON_DTYPE_I16: tenon_dtype = 5;
pub const TENON_DTYPE_I32: tenon_dtype = 6;
pub const TENON_DTYPE_I64: tenon_dtype = 7;
pub const TENON_DTYPE_BOOL: tenon_dtype = 9;
pub const TENON_DTYPE_F16: tenon_dtype = 10;
pub const TENON_DTYPE_F64: tenon_dtype = 11;
pub const TENON_DTYPE_U32: tenon_dtype = 12;
pub const TENON_DTYPE_U64: tenon_dtype = 13;
pub const TENON_DTYPE_BF16: tenon_dtype = 16;

/// The bytes in one element, or 0 if the dtype is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_dtype_bytes(dtype: tenon_dtype) -> usize {
    guard_answer(|| DType::from_code(dtype.into()).map(DType::size))
}

/// A dtype's name as numpy spells it, such as "float32", or NULL if it is unknown. The string is
/// never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_dtype_name(dtype: tenon_dtype) -> *const c_char {
    guard_answer(|| DType::from_code(dtype.into()).map(DType::name).map(ffi::permanent_string))
}

pub(super) fn dtype(code: tenon_dtype) -> Result<DType> {
    DType::from_code(code.into()).ok_or_else(|| {
        error!(InvalidArgument, "dtype is {code}; expected a known one, such as TENON_DTYPE_F32")
    })
}

/// The dtype of an option, where TENON_DTYPE_UNKNOWN leaves the choice to Tenon.
pub(super) fn optional(code: tenon_dtype) -> Result<Option<DType>> {
    (code != TENON_DTYPE_UNKNOWN).then(|| dtype(code)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_has_a_constant_for_each_dtype() {
        let header = include_str!(concat!(env!("OUT_DIR"), "/tenon.h"));
        for &dtype in DType::ALL {
            let name = format!("TENON_DTYPE_{dtype:?}").to_uppercase();
            assert!(header.contains(&format!("#define {name} {}\n", dtype as i32)), "{name}");
        }
    }
}
