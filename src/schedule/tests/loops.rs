//! Recurrent graphs.

use super::*;
use crate::schedule::Training;
use crate::{Attribute, Session};

fn memorize(inputs: [&str; 2], outputs: [&str; 2], end_step: i64) -> Node {
    Node::new("tenon.Memorize", &inputs, &outputs).with("end_step", Attribute::Int(end_step))
}

/// `state = state + pop(x)`, for a sequence of any length.
fn running_sum(end_step: i64) -> Graph {
    let nodes = vec![
        memorize(["sum", "start"], ["state", "feedback"], end_step),
        Node::new("tenon.Pop", &["x"], &["element"]),
        Node::new("Add", &["element", "feedback"], &["sum"]),
        Node::new("tenon.Stack", &["sum"], &["sums"]),
    ];
    let mut graph = graph(&[], nodes, &["state", "sums"]);
    graph.add_input(ValueInfo::new("x", Some(DType::F32), Some(vec![None]))).unwrap();
    graph.add_constant("start", floats(&[], &[10.0])).unwrap();
    graph
}

fn sequence(length: usize) -> [(&'static str, Tensor); 1] {
    [("x", floats(&[length], &Vec::from_iter((1..=length).map(|value| value as f32))))]
}

#[test]
fn a_loop_ends_at_its_end_step_or_with_its_sequence() {
    for (end_step, sums) in
        [(1, &[11.0][..]), (2, &[11.0, 13.0]), (3, &[11.0, 13.0, 16.0]), (0, &[11.0, 13.0, 16.0])]
    {
        let mut scheduler = scheduler(&running_sum(end_step));
        for _ in 0..2 {
            let outputs = forward(&mut scheduler, &sequence(3)).unwrap();
            assert_eq!(values(&outputs, "state"), sums[sums.len() - 1..]);
            assert_eq!(values(&outputs, "sums"), sums);
        }
    }
}

#[test]
fn a_session_runs_sequences_of_any_length() {
    let session = Session::new(&context(1), &running_sum(0), &Default::default()).unwrap();
    for length in [1, 4, 2000] {
        let outputs = session.run(&sequence(length).into_iter().collect()).unwrap();
        assert_eq!(values(&outputs, "state"), [(10 + length * (length + 1) / 2) as f32]);
    }
}

#[test]
fn a_loop_is_scheduled_with_no_shapes_and_each_run_waits_for_the_readers_of_the_last() {
    let mut scheduler = scheduler(&running_sum(2));
    scheduler.generate().unwrap();
    let runs = scheduler.entries(0).unwrap().iter().filter(|entry| entry.node.is_some());
    let runs = Vec::from_iter(runs.map(|entry| (&*entry.name, entry.run, entry.early)));
    let turns = [
        ("state", 0, 1),
        ("element", 0, 1),
        ("sum", 0, 2),
        ("state", 1, 3),
        ("element", 1, 3),
        ("sum", 1, 4),
    ];
    assert_eq!(runs, [&turns[..], &[("state", 2, 5), ("sums", 0, 5)]].concat());
}

#[test]
fn a_sequence_that_is_too_short_is_refused_by_name() {
    let mut scheduler = scheduler(&running_sum(4));
    assert_refused(
        forward(&mut scheduler, &sequence(3)),
        &["Memorize node \"state\"", "end_step is 4", "3 times"],
    );
    assert_refused(forward(&mut scheduler, &sequence(0)), &["Pop node \"element\"", "[0]"]);
    assert_eq!(values(&forward(&mut scheduler, &sequence(4)).unwrap(), "state"), [20.0]);
}

#[test]
fn loops_that_cannot_end_or_start_are_refused() {
    let endless = vec![
        memorize(["next", "x"], ["y", "feedback"], 0),
        Node::new("Neg", &["feedback"], &["next"]),
    ];
    assert_refused(
        scheduler(&graph(&[("x", &[])], endless, &["y"])).generate(),
        &["Memorize node \"y\"", "no end"],
    );
    let stuck = vec![
        memorize(["all", "x"], ["y", "feedback"], 2),
        Node::new("tenon.Stack", &["feedback"], &["all"]),
    ];
    assert_refused(scheduler(&graph(&[("x", &[])], stuck, &["y"])).generate(), &["node"]);
    let cycle = graph(
        &[("x", &[])],
        vec![Node::new("Add", &["x", "b"], &["a"]), Node::new("Neg", &["a"], &["b"])],
        &["b"],
    );
    assert_refused(
        Scheduler::new(&context(1), &cycle, &Default::default()),
        &["node", "no Memorize"],
    );
}

const TURNS: usize = 5;
const WIDTH: usize = 3;

/// Adds a layer that reads the sequence `input`, and gives the sequence `layer`.
fn add_lstm(graph: &mut Graph, input: &str, layer: &str) {
    let named = |op_type, inputs: &[&str], outputs: &[&str]| {
        let own = |name: &&str| name.replace('#', layer);
        Node {
            inputs: inputs.iter().map(own).collect(),
            outputs: outputs.iter().map(own).collect(),
            ..Node::new(op_type, &[], &[])
        }
    };
    let nodes = [
        named("tenon.Pop", &[input], &["#x"]),
        named("tenon.Memorize", &["#h+", "zeros"], &["", "#h"]),
        named("tenon.Memorize", &["#c+", "zeros"], &["", "#c"]),
        named("Concat", &["#x", "#h"], &["#both"]).with("axis", Attribute::Int(1)),
        named("MatMul", &["#both", "#weights"], &["#gates"]),
        named("Split", &["#gates"], &["#i", "#f", "#o", "#g"]).with("axis", Attribute::Int(1)),
        named("Sigmoid", &["#i"], &["#input"]),
        named("Sigmoid", &["#f"], &["#forget"]),
        named("Sigmoid", &["#o"], &["#output"]),
        named("Tanh", &["#g"], &["#new"]),
        named("Mul", &["#forget", "#c"], &["#kept"]),
        named("Mul", &["#input", "#new"], &["#added"]),
        named("Add", &["#kept", "#added"], &["#c+"]),
        named("Tanh", &["#c+"], &["#squashed"]),
        named("Mul", &["#output", "#squashed"], &["#h+"]),
        named("tenon.Stack", &["#h+"], &["#"]),
    ];
    nodes.into_iter().for_each(|node| graph.add_node(node).unwrap());
}

fn plain_lstm(sequence: &[f64], weights: &[f64]) -> Vec<f64> {
    let (mut h, mut c, mut all) = ([0.0; WIDTH], [0.0; WIDTH], Vec::new());
    for x in sequence.chunks(WIDTH) {
        let both = [x, &h].concat();
        let gate = |column: usize| {
            both.iter()
                .enumerate()
                .map(|(row, value)| value * weights[row * 4 * WIDTH + column])
                .sum::<f64>()
        };
        for unit in 0..WIDTH {
            let [i, f, o] = [0, 1, 2].map(|part| 1.0 / (1.0 + (-gate(part * WIDTH + unit)).exp()));
            c[unit] = f * c[unit] + i * gate(3 * WIDTH + unit).tanh();
            h[unit] = o * c[unit].tanh();
        }
        all.extend(h);
    }
    all
}

/// Two layers, and the input and each layer's weights.
fn deep_lstm() -> (Graph, [Tensor; 3]) {
    let (mut rng, shape) = (fastrand::Rng::with_seed(2), [TURNS, 1, WIDTH]);
    let tensors = [&shape[..], &[2 * WIDTH, 4 * WIDTH], &[2 * WIDTH, 4 * WIDTH]]
        .map(|shape| noise(&mut rng, shape));
    let mut graph = graph(&[("x", &shape)], Vec::new(), &["b"]);
    add_lstm(&mut graph, "a", "b");
    add_lstm(&mut graph, "x", "a");
    for (name, tensor) in [
        ("aweights", tensors[1].clone()),
        ("bweights", tensors[2].clone()),
        ("zeros", floats(&[1, WIDTH], &[0.0; WIDTH])),
    ] {
        graph.add_constant(name, tensor).unwrap();
    }
    (graph, tensors)
}

fn wide(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect()
}

#[test]
fn two_layers_of_lstm_match_plain_loops() {
    let (graph, [x, first, second]) = deep_lstm();
    let expected = plain_lstm(&plain_lstm(&wide(&x), &wide(&first)), &wide(&second));
    for parallel in [false, true] {
        let options = SchedulerOptions { parallel, poison: true, ..Default::default() };
        let outputs = forward(
            &mut Scheduler::new(&context(2), &graph, &options).unwrap(),
            &[("x", x.clone())],
        )
        .unwrap();
        assert_close(
            &values(&outputs, "b"),
            &Vec::from_iter(expected.iter().map(|&value| value as f32)),
            "b",
        );
    }
}

#[test]
fn their_gradients_through_time_match_finite_differences() {
    let ((graph, [x, first, second]), step) = (deep_lstm(), 1e-6);
    let loss = |first: &[f64]| {
        1000.0 * plain_lstm(&plain_lstm(&wide(&x), first), &wide(&second)).iter().sum::<f64>()
    };
    let slopes = (0..first.element_count()).map(|index| {
        let mut moved = wide(&first);
        moved[index] += step;
        ((loss(&moved) - loss(&wide(&first))) / step) as f32
    });
    let options = SchedulerOptions {
        training: Some(Training::default()),
        poison: true,
        ..Default::default()
    };
    let mut scheduler = Scheduler::new(&context(1), &graph, &options).unwrap();
    forward(&mut scheduler, &[("x", x.clone())]).unwrap();
    let gradients = scheduler
        .backward(&TensorMap::from_iter([("b", floats(x.shape(), &[1000.0; TURNS * WIDTH]))]))
        .unwrap();
    assert_close(&values(&gradients, "aweights"), &Vec::from_iter(slopes), "aweights");
}
