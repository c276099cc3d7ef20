//! Tensor maps

use std::ffi::{CString, c_char};

use indexmap::IndexMap;

use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::error::{Error, Result, error};
use crate::tensor::TensorMap;

/// Named tensors in the order they were added: a run's inputs or outputs, or a file of weights.
/// Its metadata is pairs of strings that travel with them in a safetensors file.
///
/// A string that a map gives out is valid until the map is changed or destroyed.
pub struct tenon_tensor_map {
    pub(super) tensors: TensorMap,
    // The same names and metadata again, with the NULs that C needs.
    names: Vec<CString>,
    metadata: IndexMap<CString, CString>,
}

impl tenon_tensor_map {
    pub(super) fn new(tensors: TensorMap) -> Result<Self> {
        let names = tensors.iter().map(|(name, _)| ffi::exact_string(name));
        let pairs = tensors.metadata().iter();
        let pairs = pairs.map(|(k, v)| Ok((ffi::exact_string(k)?, ffi::exact_string(v)?)));
        let (names, metadata) = (names.collect::<Result<_>>()?, pairs.collect::<Result<_>>()?);
        Ok(Self { tensors, names, metadata })
    }
}

/// Makes an empty map.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_create(
    out_map: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out_handle(out_map, "out_map") }?;
        out.give(tenon_tensor_map::new(TensorMap::new())?);
        Ok(())
    })
}

/// Frees a map. Tensors that you got from it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_destroy(map: *mut tenon_tensor_map) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(map) }
}

/// Adds a tensor, or replaces the one of that name in its place. The map shares its memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_set(
    map: *mut tenon_tensor_map,
    name: *const c_char,
    tensor: *const tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, name, tensor) = unsafe {
            (
                ffi::borrow_mut_anywhere(map, "map")?,
                ffi::text(name, "name")?,
                ffi::borrow_anywhere(tensor, "tensor")?,
            )
        };
        if map.tensors.get(name).is_none() {
            map.names.push(ffi::exact_string(name)?);
        }
        map.tensors.insert(name, tensor.0.clone());
        Ok(())
    })
}

/// Gives a new handle to the tensor of that name, without a copy. It fails if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_get(
    map: *const tenon_tensor_map,
    name: *const c_char,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, map, name) = unsafe {
            let out = ffi::out_handle(out_tensor, "out_tensor")?;
            (out, ffi::borrow_anywhere(map, "map")?, ffi::text(name, "name")?)
        };
        let tensor = map.tensors.get(name);
        let tensor = tensor.ok_or_else(|| missing("tensor", name, map.names.iter()))?;
        out.give(tenon_tensor(tensor.clone()));
        Ok(())
    })
}

/// Counts the tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_count(
    map: *const tenon_tensor_map,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, out) =
            unsafe { (ffi::borrow_anywhere(map, "map")?, ffi::out(out_count, "out_count")?) };
        out.set(map.tensors.len());
        Ok(())
    })
}

/// Gives the name at a position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_name_at(
    map: *const tenon_tensor_map,
    index: usize,
    out_name: *mut *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, out) =
            unsafe { (ffi::borrow_anywhere(map, "map")?, ffi::out(out_name, "out_name")?) };
        out.set(ffi::at(&map.names, index, "tensors")?.as_ptr());
        Ok(())
    })
}

/// Gives a new handle to the tensor at a position, without a copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_get_at(
    map: *const tenon_tensor_map,
    index: usize,
    out_tensor: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, map) = unsafe {
            (ffi::out_handle(out_tensor, "out_tensor")?, ffi::borrow_anywhere(map, "map")?)
        };
        let entry = map.tensors.get_index(index);
        let (_, tensor) = entry.ok_or_else(|| ffi::past_end(index, map.names.len(), "tensors"))?;
        out.give(tenon_tensor(tensor.clone()));
        Ok(())
    })
}

/// Adds a pair to the metadata, or replaces the value of that key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_set_metadata(
    map: *mut tenon_tensor_map,
    key: *const c_char,
    value: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules. The strings may be the map's own, so they
        // are copied before it changes.
        let (map, key, value) = unsafe {
            let map = ffi::borrow_mut_anywhere(map, "map")?;
            (map, ffi::text(key, "key")?.to_owned(), ffi::text(value, "value")?.to_owned())
        };
        map.metadata.insert(ffi::exact_string(&key)?, ffi::exact_string(&value)?);
        map.tensors.metadata_mut().insert(key, value);
        Ok(())
    })
}

/// Gives the metadata's value for a key. It fails if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_get_metadata(
    map: *const tenon_tensor_map,
    key: *const c_char,
    out_value: *mut *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, key, out) = unsafe {
            (
                ffi::borrow_anywhere(map, "map")?,
                ffi::text(key, "key")?,
                ffi::out(out_value, "out_value")?,
            )
        };
        let value = map.metadata.get(&ffi::exact_string(key)?);
        out.set(value.ok_or_else(|| missing("metadata key", key, map.metadata.keys()))?.as_ptr());
        Ok(())
    })
}

/// Counts the metadata's pairs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_metadata_count(
    map: *const tenon_tensor_map,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, out) =
            unsafe { (ffi::borrow_anywhere(map, "map")?, ffi::out(out_count, "out_count")?) };
        out.set(map.metadata.len());
        Ok(())
    })
}

/// Gives the key and the value of the metadata's pair at a position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_map_metadata_at(
    map: *const tenon_tensor_map,
    index: usize,
    out_key: *mut *const c_char,
    out_value: *mut *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (map, out_key, out_value) = unsafe {
            let map = ffi::borrow_anywhere(map, "map")?;
            (map, ffi::out(out_key, "out_key")?, ffi::out(out_value, "out_value")?)
        };
        let pair = map.metadata.get_index(index);
        let (key, value) = pair.ok_or_else(|| ffi::past_end(index, map.metadata.len(), "keys"))?;
        out_key.set(key.as_ptr());
        out_value.set(value.as_ptr());
        Ok(())
    })
}

fn missing<'a>(what: &str, name: &str, known: impl ExactSizeIterator<Item = &'a CString>) -> Error {
    /// Enough for a model's outputs, and a sample of a file of weights.
    const MOST_LISTED: usize = 8;
    let rest = match known.len().saturating_sub(MOST_LISTED) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let listed = Vec::from_iter(known.take(MOST_LISTED).map(|name| name.to_string_lossy()));
    error!(InvalidArgument, "the map has no {what} {name:?}; it has {listed:?}{rest}")
}
