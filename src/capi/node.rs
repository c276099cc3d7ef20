//! Nodes, for building a graph by hand

use std::ffi::c_char;

use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use crate::error::Result;
use crate::{Attribute, Node};

/// One use of an operator. ONNX defines each operator's inputs, outputs and attributes. Setting any
/// of them again replaces what was set before.
pub struct tenon_node(pub(super) Node);

/// Makes a node of an operator type such as "Conv". Messages and profiles call it `name`, or, if
/// that is NULL, by the name of its first output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_create(
    op_type: *const c_char,
    name: *const c_char,
    out_node: *mut *mut tenon_node,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, op_type, name) = unsafe {
            let out = ffi::out_handle(out_node, "out_node")?;
            let name = ffi::optional_text(name, "name")?.unwrap_or_default();
            (out, ffi::text(op_type, "op_type")?, name)
        };
        out.give(tenon_node(Node { name: name.to_owned(), ..Node::new(op_type, &[], &[]) }));
        Ok(())
    })
}

/// Frees a node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_destroy(node: *mut tenon_node) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(node) }
}

/// Names the values that the node reads. "" leaves an optional input out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_inputs(
    node: *mut tenon_node,
    names: *const *const c_char,
    count: usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (node, names) =
            unsafe { (ffi::borrow_mut(node, "node")?, ffi::texts(names, count, "names")?) };
        node.0.inputs = names;
        Ok(())
    })
}

/// Names the values that the node defines. "" leaves an optional output out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_outputs(
    node: *mut tenon_node,
    names: *const *const c_char,
    count: usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (node, names) =
            unsafe { (ffi::borrow_mut(node, "node")?, ffi::texts(names, count, "names")?) };
        node.0.outputs = names;
        Ok(())
    })
}

/// Sets an attribute to an integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_int(
    node: *mut tenon_node,
    name: *const c_char,
    value: i64,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Int(value)) })
}

/// Sets an attribute to a list of integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_ints(
    node: *mut tenon_node,
    name: *const c_char,
    values: *const i64,
    count: usize,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Ints(ffi::vector(values, count, "values")?)) })
}

/// Sets an attribute to a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_float(
    node: *mut tenon_node,
    name: *const c_char,
    value: f32,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Float(value)) })
}

/// Sets an attribute to a list of floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_floats(
    node: *mut tenon_node,
    name: *const c_char,
    values: *const f32,
    count: usize,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Floats(ffi::vector(values, count, "values")?)) })
}

/// Sets an attribute to a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_string(
    node: *mut tenon_node,
    name: *const c_char,
    value: *const c_char,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::String(ffi::text(value, "value")?.to_owned())) })
}

/// Sets an attribute to a list of strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_strings(
    node: *mut tenon_node,
    name: *const c_char,
    values: *const *const c_char,
    count: usize,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Strings(ffi::texts(values, count, "values")?)) })
}

/// Sets an attribute to a tensor. The node shares its memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_tensor(
    node: *mut tenon_node,
    name: *const c_char,
    value: *const tenon_tensor,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { set(node, name, Attribute::Tensor(ffi::borrow(value, "value")?.0.clone())) })
}

pub(super) unsafe fn set(
    node: *mut tenon_node,
    name: *const c_char,
    value: Attribute,
) -> Result<()> {
    // SAFETY: the caller vouches for the pointers.
    let (node, name) = unsafe { (ffi::borrow_mut(node, "node")?, ffi::text(name, "name")?) };
    node.0.attributes.insert(name.to_owned(), value);
    Ok(())
}
