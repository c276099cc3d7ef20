//! Makes a session from a file of shape ranges, and runs it.

#![no_main]

use tenon::{DType, Graph, Node, SessionOptions, Tensor, TensorMap, ValueInfo};
use tenon_fuzz::{file_of, model};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut options = SessionOptions::default();
    options.shape_ranges_path = Some(file_of(file));
    options.collect_shape_ranges = true;
    let inputs = TensorMap::from_iter([("x", ones(&[1, 2, 4, 4])), ("y", ones(&[1]))]);
    model::serve(&network().unwrap(), &options, &inputs);
});

fn network() -> tenon::Result<Graph> {
    let mut graph = Graph::new(17)?;
    graph.add_input(ValueInfo::new(
        "x",
        Some(DType::F32),
        Some(vec![None, Some(2), None, None]),
    ))?;
    graph.add_input(ValueInfo::new("y", Some(DType::F32), None))?;
    graph.add_constant("w", ones(&[2, 2, 3, 3]))?;
    graph.add_node(Node::new("Conv", &["x", "w"], &["sums"]))?;
    graph.add_node(Node::new("Add", &["sums", "y"], &["z"]))?;
    graph.add_output(ValueInfo::new("z", None, None))?;
    Ok(graph)
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, vec![1.0_f32; shape.iter().product()]).unwrap()
}
