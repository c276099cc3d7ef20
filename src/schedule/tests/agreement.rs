//! Every way to plan and run a graph gives the same results, in exactly the arena that it asks for.

use std::sync::Arc;

use super::random::Grower;
use super::*;
use crate::schedule::{MemoryPlan, Order, Training};
use crate::tensor::RawParts;
use crate::testing::{Guard, Guarded};
use crate::{Attribute, Session};

const GRAPHS: u64 = if cfg!(emulated) { 6 } else { 120 };

fn unplanned() -> SchedulerOptions {
    SchedulerOptions { fuse: false, reuse_memory: false, ..Default::default() }
}

/// The options that the bits of `choice` stand for.
fn chosen(choice: u64) -> SchedulerOptions {
    let bit = |index: u64| choice >> index & 1 == 1;
    SchedulerOptions {
        wrap_around: bit(0),
        parallel: bit(1),
        fuse: bit(2),
        plan_weights: bit(3) && bit(4),
        order: [Order::LowMemory, Order::Earliest, Order::Latest][(choice >> 5) as usize % 3],
        poison: true,
        ..Default::default()
    }
}

/// Runs in an arena of exactly the plan's size, and gives the outputs and any gradients.
fn run_guarded(
    context: &Context,
    (graph, inputs): &(Graph, TensorMap),
    options: &SchedulerOptions,
) -> (TensorMap, MemoryPlan) {
    let mut scheduler = Scheduler::new(context, graph, options).unwrap();
    let memory = scheduler.plan(&TensorMap::new(), ForwardOptions::default()).unwrap();
    let mut arena = Guarded::new(memory.peak_bytes, Guard::Behind);
    let (data, shape) = (arena.bytes().as_mut_ptr(), &[memory.peak_bytes]);
    let parts = RawParts { data, dtype: DType::U8, shape, strides: None, read_only: false };
    // SAFETY: the tensor owns the memory, and only the scheduler has the tensor.
    unsafe { scheduler.set_arena(Some(Tensor::from_raw_parts(parts, Arc::new(arena)).unwrap())) }
        .unwrap();
    let mut results = scheduler.forward(inputs, ForwardOptions::default()).unwrap();
    if options.training.is_some() {
        // With each output as its own gradient, the loss is half their sum of squares.
        for (name, gradient) in scheduler.backward(&results).unwrap().iter() {
            results.insert(format!("gradient of {name}"), gradient.clone());
        }
    }
    (results, memory)
}

fn assert_same(given: &TensorMap, expected: &TensorMap, label: &str) {
    assert_eq!(given.len(), expected.len());
    for (name, _) in expected.iter() {
        assert_close(&values(given, name), &values(expected, name), &format!("{name} of {label}"));
    }
}

#[test]
fn random_graphs_agree_however_they_are_run() {
    let (context, mut shrunk) = (context(3), 0);
    for seed in 0..GRAPHS {
        let case = Grower::grow(seed);
        let (expected, _) = run_guarded(&context, &case, &unplanned());
        let session = Session::new(&context, &case.0, &Default::default()).unwrap();
        assert_same(
            &session.run(&case.1).unwrap(),
            &expected,
            &format!("graph {seed} in a session"),
        );
        for choice in [0, 2].map(|parallel| seed << 2 | parallel) {
            let [plain, wrapped] = [choice, choice + 1].map(|choice| {
                let (results, memory) = run_guarded(&context, &case, &chosen(choice));
                assert_same(
                    &results,
                    &expected,
                    &format!("graph {seed} with {:?}", chosen(choice)),
                );
                memory
            });
            assert!(
                plain.lower_bound_bytes <= plain.peak_bytes
                    && wrapped.peak_bytes <= plain.peak_bytes
            );
            shrunk += u64::from(wrapped.peak_bytes < plain.lower_bound_bytes);
        }
    }
    assert!(shrunk >= GRAPHS / 6, "wrap-around was used in only {shrunk} plans");
}

#[test]
fn so_do_their_gradients() {
    let context = context(3);
    for seed in 0..GRAPHS / 2 {
        let case = Grower::grow(seed);
        let losses = case.0.outputs().iter().map(|output| output.name.clone()).collect();
        let floats = case.0.constants().iter().filter(|(_, tensor)| tensor.dtype() == DType::F32);
        let variables = floats.map(|(name, _)| name.clone()).chain(["x".into()]).collect();
        // Winograd's rounding could move a maximum, and with it a gradient.
        let trained = |options| SchedulerOptions {
            training: Some(Training {
                losses: Vec::clone(&losses),
                variables: Vec::clone(&variables),
            }),
            winograd_budget_bytes: 0,
            ..options
        };
        let (expected, _) = run_guarded(&context, &case, &trained(unplanned()));
        for choice in (0..4).map(|low| seed << 2 | low) {
            let (results, _) = run_guarded(&context, &case, &trained(chosen(choice)));
            assert_same(&results, &expected, &format!("graph {seed} with {:?}", chosen(choice)));
        }
    }
}

/// Two convolutions, whose large middle is all that a wrap-around plan needs room for.
fn bottleneck() -> (Graph, TensorMap) {
    let (mut rng, shape) = (fastrand::Rng::with_seed(1), [1, 8, 64, 16]);
    let nodes = vec![
        Node::new("Conv", &["x", "narrow"], &["a"]),
        Node::new("Conv", &["a", "wide"], &["b"]),
        Node::new("Conv", &["b", "deep"], &["c"])
            .with("group", Attribute::Int(32))
            .with("pads", Attribute::Ints(vec![1; 4])),
        Node::new("GlobalAveragePool", &["c"], &["y"]),
    ];
    let mut graph = graph(&[("x", &shape)], nodes, &["y"]);
    for (name, shape) in
        [("narrow", [16, 8, 1, 1]), ("wide", [32, 16, 1, 1]), ("deep", [32, 1, 3, 3])]
    {
        graph.add_constant(name, noise(&mut rng, &shape)).unwrap();
    }
    (graph, TensorMap::from_iter([("x", noise(&mut rng, &shape))]))
}

#[test]
fn wrap_around_nearly_halves_a_chain() {
    let (case, context, middle) = (bottleneck(), context(2), 32 * 64 * 16 * 4);
    let (expected, plain) = run_guarded(&context, &case, &chosen(0));
    let (results, wrapped) = run_guarded(&context, &case, &chosen(1));
    assert_eq!([plain.peak_bytes, plain.lower_bound_bytes], [2 * middle; 2]);
    assert!(wrapped.peak_bytes < middle * 6 / 5, "{wrapped:?}");
    assert_same(&results, &expected, "the chain");
}

#[test]
fn planned_weights_are_in_the_arena_only_while_they_are_needed() {
    for parallel in [false, true] {
        let options = SchedulerOptions { plan_weights: true, parallel, ..Default::default() };
        let mut scheduler = Scheduler::new(&context(1), &bottleneck().0, &options).unwrap();
        scheduler.plan(&TensorMap::new(), ForwardOptions::default()).unwrap();
        let allocations = scheduler.allocations().unwrap();
        let [narrow, deep] = ["narrow", "deep"]
            .map(|name| allocations.iter().find(|found| &*found.name == name).unwrap());
        assert_eq!([narrow.bytes.len(), deep.bytes.len()], [16 * 8 * 4, 32 * 9 * 4]);
        assert!(narrow.times.end <= deep.times.start);
    }
}

#[test]
fn an_unfit_arena_is_refused_and_the_scheduler_goes_on() {
    let ((graph, inputs), context) = (bottleneck(), context(1));
    let (mut scheduler, small) =
        (scheduler(&graph), Tensor::zeros(&context, DType::U8, &[128]).unwrap());
    // SAFETY: nothing else uses the tensor.
    unsafe {
        assert_refused(
            scheduler.set_arena(Some(small.view(small.layout().slice(0, 1..9).0, 1))),
            &["multiple of 64"],
        );
        assert_refused(scheduler.set_arena(Some(small.to_read_only())), &["read-only"]);
        scheduler.set_arena(Some(small)).unwrap();
        assert_refused(
            scheduler.forward(&inputs, ForwardOptions::default()),
            &["128 bytes", "needs"],
        );
        scheduler.set_arena(None).unwrap();
    }
    scheduler.forward(&inputs, ForwardOptions::default()).unwrap();
}

#[test]
fn a_clip_works_in_place_with_no_fusion() {
    let nodes = vec![
        Node::new("Neg", &["x"], &["a"]),
        Node::new("Clip", &["a", "", "six"], &["b"]),
        Node::new("Neg", &["b"], &["c"]),
        Node::new("ReduceSum", &["c"], &["y"]),
    ];
    let mut graph = graph(&[("x", &[1024])], nodes, &["y"]);
    graph.add_constant("six", floats(&[], &[6.0])).unwrap();
    let case = (graph, TensorMap::from_iter([("x", floats(&[1024], &[-7.0; 1024]))]));
    let (results, memory) = run_guarded(&context(1), &case, &chosen(0));
    assert_eq!((values(&results, "y"), memory.peak_bytes), (vec![-6144.0], 4096));
}
