//! Graphs

use std::ffi::{c_char, c_void};

use super::context::{self, tenon_context};
use super::dtype::{self, tenon_dtype};
use super::ffi;
use super::node::tenon_node;
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::ensure;
use crate::formats::{self, Access, onnx, paddle};
use crate::{Graph, ValueInfo};

/// A network: nodes joined by the names of their values. Its parts may be added in any order, and
/// their connections, attributes and shapes are checked when a session is made from it.
pub struct tenon_graph(pub(super) Graph);

/// In the shape of a graph's input or output, an axis whose size may change from run to run.
pub const TENON_ANY_SIZE: i64 = -1;

/// Makes an empty graph, whose nodes mean what that version of ONNX's operator set, such as 17,
/// says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_create(
    opset: i64,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { ffi::out_handle(out_graph, "out_graph") }?;
        out.give(tenon_graph(Graph::new(opset)?));
        Ok(())
    })
}

/// Loads a model: as tenon_graph_load_paddle does if the path is a folder or ends in ".pdmodel" or
/// ".json", and else as tenon_graph_load_onnx does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_load(
    context: *const tenon_context,
    path: *const c_char,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path) = unsafe {
            let out = ffi::out_handle(out_graph, "out_graph")?;
            (out, context::read(context)?, ffi::path(path)?)
        };
        out.give(tenon_graph(formats::load_model(&context, path, Access::Map)?));
        Ok(())
    })
}

/// Loads an ONNX model. Its weights stay in the mapped file, which must not be changed in place
/// while the graph lives. If Tenon lacks some of its operators, the message lists them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_load_onnx(
    context: *const tenon_context,
    path: *const c_char,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path) = unsafe {
            let out = ffi::out_handle(out_graph, "out_graph")?;
            (out, context::read(context)?, ffi::path(path)?)
        };
        out.give(tenon_graph(onnx::load(&context, path, Access::Map)?));
        Ok(())
    })
}

/// Loads an ONNX model from memory, and copies what it keeps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_load_onnx_bytes(
    context: *const tenon_context,
    model: *const c_void,
    model_bytes: usize,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, bytes) = unsafe {
            let out = ffi::out_handle(out_graph, "out_graph")?;
            (out, context::read(context)?, ffi::array(model.cast::<u8>(), model_bytes, "model")?)
        };
        out.give(tenon_graph(onnx::load_bytes(&context, bytes)?));
        Ok(())
    })
}

/// Loads a Paddle inference model, from its ".pdmodel" or ".json" file or from a folder that holds
/// just one. If `parameters_path` is NULL, the weights are in the ".pdiparams" file of the model's
/// name. They stay in that mapped file, which must not be changed in place while the graph lives. If
/// Tenon lacks some of the model's operators, the message lists them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_load_paddle(
    context: *const tenon_context,
    path: *const c_char,
    parameters_path: *const c_char,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path, parameters) = unsafe {
            let out = ffi::out_handle(out_graph, "out_graph")?;
            let parameters = (!parameters_path.is_null()).then(|| ffi::path(parameters_path));
            (out, context::read(context)?, ffi::path(path)?, parameters.transpose()?)
        };
        out.give(tenon_graph(paddle::load(&context, path, parameters, Access::Map)?));
        Ok(())
    })
}

/// Loads a Paddle inference model from the bytes of its two files, and copies what it keeps. For a
/// model with no weights, `parameters_bytes` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_load_paddle_bytes(
    context: *const tenon_context,
    model: *const c_void,
    model_bytes: usize,
    parameters: *const c_void,
    parameters_bytes: usize,
    out_graph: *mut *mut tenon_graph,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, bytes, parameters) = unsafe {
            (
                ffi::out_handle(out_graph, "out_graph")?,
                context::read(context)?,
                ffi::array(model.cast::<u8>(), model_bytes, "model")?,
                ffi::array(parameters.cast::<u8>(), parameters_bytes, "parameters")?,
            )
        };
        out.give(tenon_graph(paddle::load_bytes(&context, bytes, parameters)?));
        Ok(())
    })
}

/// Frees a graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_destroy(graph: *mut tenon_graph) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(graph) }
}

/// Counts the entries that the model's file has about itself, such as a text recogniser's alphabet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_metadata_count(
    graph: *const tenon_graph,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, out) =
            unsafe { (ffi::borrow(graph, "graph")?, ffi::out(out_count, "out_count")?) };
        out.set(graph.0.metadata().len());
        Ok(())
    })
}

/// Gives the key and the value of the entry at a position. Both live as long as the graph. They
/// are UTF-8, with U+FFFD for a NUL and for any bytes that were not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_metadata_at(
    graph: *const tenon_graph,
    index: usize,
    out_key: *mut *const c_char,
    out_value: *mut *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, out_key, out_value) = unsafe {
            let graph = ffi::borrow(graph, "graph")?;
            (graph, ffi::out(out_key, "out_key")?, ffi::out(out_value, "out_value")?)
        };
        let [key, value] = ffi::at(graph.0.metadata(), index, "metadata entries")?;
        out_key.set(key.as_ptr());
        out_value.set(value.as_ptr());
        Ok(())
    })
}

/// Declares a value that each run supplies. Any of its sizes may be TENON_ANY_SIZE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_add_input(
    graph: *mut tenon_graph,
    name: *const c_char,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, name, shape) = unsafe {
            let graph = ffi::borrow_mut(graph, "graph")?;
            (graph, ffi::text(name, "name")?, ffi::axes(shape, rank, "shape")?)
        };
        ensure!(
            shape.iter().all(|&size| size >= TENON_ANY_SIZE),
            InvalidArgument,
            "input {name:?} has shape {shape:?}; expected sizes from 0, or -1 for any size"
        );
        let shape = shape.iter().map(|&size| usize::try_from(size).ok()).collect();
        graph.0.add_input(ValueInfo::new(name, Some(dtype::dtype(dtype)?), Some(shape)))
    })
}

/// Defines a value that never changes, such as a layer's weights. The graph shares the tensor's
/// memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_add_constant(
    graph: *mut tenon_graph,
    name: *const c_char,
    tensor: *const tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, name, tensor) = unsafe {
            let graph = ffi::borrow_mut(graph, "graph")?;
            (graph, ffi::text(name, "name")?, ffi::borrow(tensor, "tensor")?)
        };
        graph.0.add_constant(name, tensor.0.clone())
    })
}

/// Adds a copy of a node, which defines its outputs. It fails if Tenon lacks the operator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_add_node(
    graph: *mut tenon_graph,
    node: *const tenon_node,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, node) =
            unsafe { (ffi::borrow_mut(graph, "graph")?, ffi::borrow(node, "node")?) };
        graph.0.add_node(node.0.clone())
    })
}

/// Marks a value as a result of each run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_add_output(
    graph: *mut tenon_graph,
    name: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, name) = unsafe { (ffi::borrow_mut(graph, "graph")?, ffi::text(name, "name")?) };
        graph.0.add_output(ValueInfo::new(name, None, None))
    })
}

/// Sets a node's attribute, such as the "body" of a Loop, to a copy of a graph as it is now. That
/// graph may read the values of the graphs around it by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_graph(
    node: *mut tenon_node,
    name: *const c_char,
    value: *const tenon_graph,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let graph = ffi::borrow(value, "value")?.0.clone();
        super::node::set(node, name, crate::Attribute::Graph(std::sync::Arc::new(graph)))
    })
}

/// Puts tensors, such as trained weights, in the place of the constants of their names. Each must
/// have its constant's dtype and shape. The graph shares their memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_replace_constants(
    graph: *mut tenon_graph,
    tensors: *const tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (graph, tensors) =
            unsafe { (ffi::borrow_mut(graph, "graph")?, ffi::borrow(tensors, "tensors")?) };
        graph.0.replace_constants(&tensors.tensors)
    })
}
