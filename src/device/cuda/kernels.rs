//! What the build script makes of `kernels`: a constant for each kernel, named in capitals, and the
//! structs and constants of `kernels/params`.

// The structs hold only numbers, so zeros are valid in them.
#![allow(unused_parens, clippy::all, clippy::undocumented_unsafe_blocks)]

use super::DevicePtr;
use super::kernel::{Entry, Kernel, Module, Params};

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
