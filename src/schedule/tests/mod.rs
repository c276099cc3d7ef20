//! Tests of the scheduler as a whole, and what they share.

mod agreement;
mod hosts;
mod loops;
mod orders;
mod random;

use super::{ForwardOptions, Scheduler, SchedulerOptions};
use crate::{Context, ContextOptions, DType, Graph, Node, Result, Tensor, TensorMap, ValueInfo};

fn context(threads: usize) -> Context {
    Context::new(ContextOptions { threads: Some(threads), ..Default::default() }).unwrap()
}

/// A graph whose inputs have fixed shapes.
fn graph(inputs: &[(&str, &[usize])], nodes: Vec<Node>, outputs: &[&str]) -> Graph {
    let mut graph = Graph::new(18).unwrap();
    for (name, shape) in inputs {
        graph.add_input(ValueInfo::fixed(name, DType::F32, shape)).unwrap();
    }
    nodes.into_iter().for_each(|node| graph.add_node(node).unwrap());
    outputs.iter().for_each(|name| graph.add_output(ValueInfo::new(name, None, None)).unwrap());
    graph
}

fn scheduler(graph: &Graph) -> Scheduler {
    let options = SchedulerOptions { poison: true, ..Default::default() };
    Scheduler::new(&context(1), graph, &options).unwrap()
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

fn noise(rng: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    floats(shape, &Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() - 0.5)))
}

fn forward(scheduler: &mut Scheduler, inputs: &[(&str, Tensor)]) -> Result<TensorMap> {
    scheduler.forward(&inputs.iter().cloned().collect(), ForwardOptions::default())
}

fn values(tensors: &TensorMap, name: &str) -> Vec<f32> {
    tensors.get(name).unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_close(given: &[f32], expected: &[f32], label: &str) {
    let scale = expected.iter().fold(1.0_f32, |most, value| most.max(value.abs()));
    assert_eq!(given.len(), expected.len(), "{label}");
    for (given, expected) in given.iter().zip(expected) {
        assert!((given - expected).abs() <= 1e-4 * scale, "{label}: {given} is not {expected}");
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, phrases: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}
