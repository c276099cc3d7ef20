//! Keeps the memory of GPUs from code that would read it as the host's.
//!
//! Every handle passes through [`ensure_on_host`] unless its function asks for it with
//! `ffi::borrow_anywhere`, so a function that knows nothing of GPUs refuses their tensors.

use std::any::Any;

use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::Result;

pub fn ensure_on_host(handle: &dyn Any, name: &str) -> Result<()> {
    if let Some(tensor) = handle.downcast_ref::<tenon_tensor>() {
        tensor.0.ensure_on_host(name)
    } else if let Some(map) = handle.downcast_ref::<tenon_tensor_map>() {
        map.tensors.ensure_on_host().map_err(|error| error.about(name))
    } else {
        Ok(())
    }
}
