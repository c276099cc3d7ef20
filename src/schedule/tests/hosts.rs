//! Custom operators, under both executors and in backward.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::error::ensure;
use crate::schedule::Training;
use crate::{Buffers, CustomOperator, Saved, TensorType};

struct SumAndProduct;

impl CustomOperator for SumAndProduct {
    fn infer(&self, inputs: &[Option<TensorType>], outputs: usize) -> Result<Vec<TensorType>> {
        ensure!(inputs[0] == inputs[1], InvalidArgument, "the two differ");
        Ok(vec![inputs[0].clone().unwrap(); outputs])
    }

    fn forward(&self, inputs: &Buffers, outputs: &mut Buffers) -> Result<()> {
        let [a, b] = [0, 1].map(|index| inputs.get::<f32>(index).unwrap());
        for i in 0..a.len() {
            outputs.get_mut(0).unwrap()[i] = a[i] + b[i];
            outputs.get_mut(1).unwrap()[i] = a[i] * b[i];
        }
        Ok(())
    }

    fn has_backward(&self) -> bool {
        true
    }

    fn backward(&self, saved: &Saved, gradients: &mut Buffers) -> Result<()> {
        let [of_sum, of_product] =
            [0, 1].map(|index| saved.output_gradients.get::<f32>(index).unwrap());
        for input in 0..2 {
            assert_eq!(gradients.as_ptr(input).is_null(), gradients.types()[input].is_none());
            let other = saved.inputs.get::<f32>(1 - input).unwrap();
            for (i, gradient) in gradients.get_mut::<f32>(input).into_iter().flatten().enumerate() {
                *gradient = of_sum[i] + of_product[i] * other[i];
            }
        }
        Ok(())
    }
}

pub fn sum_and_product(inputs: [&str; 2], outputs: &[&str]) -> Node {
    Node { custom: Some(Arc::new(SumAndProduct)), ..Node::new("SumAndProduct", &inputs, outputs) }
}

/// Calls a function, and then copies its input if that says to.
struct Calling<F>(F);

impl<F: Fn() -> Result<bool> + Send + Sync> CustomOperator for Calling<F> {
    fn infer(&self, inputs: &[Option<TensorType>], _: usize) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone().unwrap()])
    }

    fn forward(&self, inputs: &Buffers, outputs: &mut Buffers) -> Result<()> {
        if self.0()? {
            outputs.get_mut::<f32>(0).unwrap().copy_from_slice(inputs.get(0).unwrap());
        }
        Ok(())
    }
}

/// Its label is that of an operator which passes remove, and must not get it removed.
fn calling(
    input: &str,
    output: &str,
    function: impl Fn() -> Result<bool> + Send + Sync + 'static,
) -> Node {
    Node { custom: Some(Arc::new(Calling(function))), ..Node::new("Identity", &[input], &[output]) }
}

fn trainer(graph: &Graph, losses: &[&str], variables: &[&str]) -> Result<Scheduler> {
    let [losses, variables] =
        [losses, variables].map(|names| names.iter().map(|&name| name.into()).collect());
    let options = SchedulerOptions {
        training: Some(Training { losses, variables }),
        poison: true,
        ..Default::default()
    };
    Scheduler::new(&context(1), graph, &options)
}

/// `y = (x + w) * (x * w)`, whose gradient for `x` is `2xw + w^2`, and likewise for `w`.
fn two_nodes() -> Graph {
    let nodes =
        vec![sum_and_product(["x", "w"], &["s", "p"]), sum_and_product(["s", "p"], &["", "y"])];
    let mut graph = graph(&[("x", &[2])], nodes, &["y"]);
    graph.add_constant("w", floats(&[2], &[2.0, 5.0])).unwrap();
    graph
}

#[test]
fn gradients_pass_through_a_hosts_operators() {
    let mut scheduler = trainer(&two_nodes(), &[], &["x", "w", "p"]).unwrap();
    let seeds = TensorMap::from_iter([("y", floats(&[2], &[1.0, 10.0]))]);
    for _ in 0..2 {
        let outputs = forward(&mut scheduler, &[("x", floats(&[2], &[3.0, 1.0]))]).unwrap();
        let gradients = scheduler.backward(&seeds).unwrap();
        assert_eq!(values(&outputs, "y"), [30.0, 30.0]);
        assert_eq!(
            ["x", "w", "p"].map(|name| values(&gradients, name)),
            [[16.0, 350.0], [21.0, 110.0], [5.0, 60.0]]
        );
    }
}

#[test]
fn backward_needs_its_own_forward_and_fitting_gradients() {
    let (mut scheduler, inputs) =
        (trainer(&two_nodes(), &[], &[]).unwrap(), [("x", floats(&[2], &[3.0, 1.0]))]);
    let (seeds, target) =
        (TensorMap::from_iter([("y", floats(&[2], &[1.0; 2]))]), floats(&[2], &[0.0; 2]));
    assert_refused(scheduler.backward(&seeds), &["\"y\"", "forward first"]);
    forward(&mut scheduler, &inputs).unwrap();
    assert_refused(scheduler.backward(&TensorMap::new()), &["\"y\" is missing"]);
    // SAFETY: nothing else uses the target.
    unsafe {
        assert_refused(
            scheduler.backward_into(&seeds, &TensorMap::from_iter([("x", target.clone())])),
            &["\"x\" has no gradient"],
        );
        scheduler.backward_into(&seeds, &TensorMap::from_iter([("w", target.clone())])).unwrap();
    }
    assert_eq!(target.to_vec::<f32>().unwrap(), [21.0, 11.0]);
    assert_refused(scheduler.backward(&seeds), &["forward first"]);
    forward(&mut scheduler, &inputs).unwrap();
    scheduler
        .forward(
            &inputs.into_iter().collect(),
            ForwardOptions { inference: true, keep_shapes: true },
        )
        .unwrap();
    assert_refused(scheduler.backward(&seeds), &["forward first"]);
    assert_refused(trainer(&two_nodes(), &["s"], &[]), &["no output \"s\""]);
    assert_refused(trainer(&two_nodes(), &[], &["v"]), &["no value \"v\""]);
}

#[test]
fn weights_are_snapshots_and_load_whole_or_not_at_all() {
    let mut scheduler = trainer(&two_nodes(), &[], &[]).unwrap();
    let (before, ones) = (scheduler.weights().unwrap(), floats(&[2], &[1.0; 2]));
    assert_refused(
        scheduler.load_weights(&TensorMap::from_iter([("w", ones.clone()), ("v", ones.clone())])),
        &["no weight \"v\""],
    );
    assert_eq!(values(&scheduler.weights().unwrap(), "w"), [2.0, 5.0]);
    scheduler.load_weights(&TensorMap::from_iter([("w", ones.clone())])).unwrap();
    assert_eq!(values(&forward(&mut scheduler, &[("x", ones)]).unwrap(), "y"), [2.0; 2]);
    assert_eq!(values(&before, "w"), [2.0, 5.0]);
}

#[test]
fn an_operator_with_no_gradient_is_named_and_still_runs_for_inference() {
    let graph = graph(&[("x", &[1])], vec![calling("x", "y", || Ok(true))], &["y"]);
    let (mut scheduler, inputs) =
        (trainer(&graph, &[], &["x"]).unwrap(), [("x", floats(&[1], &[4.0]))]);
    assert_refused(forward(&mut scheduler, &inputs), &["Identity node \"y\"", "no gradient"]);
    let outputs = scheduler.forward(
        &inputs.into_iter().collect(),
        ForwardOptions { inference: true, keep_shapes: false },
    );
    assert_eq!(values(&outputs.unwrap(), "y"), [4.0]);
}

#[test]
fn a_failure_names_its_node_and_the_next_run_works() {
    for parallel in [false, true] {
        let fails = Arc::new(AtomicBool::new(true));
        let fail_once = move || {
            ensure!(!fails.swap(false, Ordering::Relaxed), InvalidArgument, "not today");
            Ok(true)
        };
        let nodes = vec![
            calling("x", "a", || Ok(true)),
            calling("x", "b", fail_once),
            Node::new("Add", &["a", "b"], &["y"]),
        ];
        let options = SchedulerOptions { parallel, ..Default::default() };
        let mut scheduler =
            Scheduler::new(&context(2), &graph(&[("x", &[1])], nodes, &["y"]), &options).unwrap();
        let inputs = [("x", floats(&[1], &[4.0]))];
        assert_refused(forward(&mut scheduler, &inputs), &["Identity node \"b\": not today"]);
        assert_eq!(values(&forward(&mut scheduler, &inputs).unwrap(), "y"), [8.0]);
    }
}

#[test]
fn branches_really_run_side_by_side() {
    let arrived = Arc::new(AtomicUsize::new(0));
    let meet = move || {
        arrived.fetch_add(1, Ordering::SeqCst);
        while arrived.load(Ordering::SeqCst) < 2 {
            std::thread::yield_now();
        }
        Ok(true)
    };
    let nodes = vec![
        calling("x", "a", meet.clone()),
        calling("x", "b", meet),
        Node::new("Add", &["a", "b"], &["y"]),
    ];
    let options = SchedulerOptions { parallel: true, timing: true, ..Default::default() };
    let mut scheduler =
        Scheduler::new(&context(2), &graph(&[("x", &[1])], nodes, &["y"]), &options).unwrap();
    forward(&mut scheduler, &[("x", floats(&[1], &[4.0]))]).unwrap();
    let [first, second, sum] = scheduler.timings() else { panic!("{:?}", scheduler.timings()) };
    assert_ne!(first.thread, second.thread);
    assert!(sum.span.start >= first.span.end.max(second.span.end));
}

#[test]
fn poison_shows_an_operator_that_writes_nothing() {
    // Unpoisoned, `c` would find in its place the values that `a` had.
    let copy = |input, output| calling(input, output, || Ok(true));
    let nodes =
        vec![copy("x", "a"), copy("a", "b"), calling("b", "c", || Ok(false)), copy("c", "y")];
    let outputs = forward(
        &mut scheduler(&graph(&[("x", &[1])], nodes, &["y"])),
        &[("x", floats(&[1], &[4.0]))],
    );
    assert!(values(&outputs.unwrap(), "y")[0].is_nan());
}
