//! Static schedules, and the shapes that they follow.

use super::*;
use crate::Attribute;
use crate::schedule::Order;

/// A long branch and a short one.
fn diamond() -> Graph {
    let unary = [("x", "a"), ("a", "d"), ("a", "b"), ("b", "c")]
        .map(|(input, output)| Node::new("Neg", &[input], &[output]));
    let mut graph =
        graph(&[], [&unary[..], &[Node::new("Add", &["c", "d"], &["e"])]].concat(), &["e"]);
    graph.add_input(ValueInfo::new("x", Some(DType::F32), None)).unwrap();
    graph
}

#[test]
fn slots_and_the_orders_that_follow_them() {
    for (order, expected) in [(Order::Earliest, "xadbce"), (Order::Latest, "xabdce")] {
        let options = SchedulerOptions { order, ..Default::default() };
        let mut scheduler = Scheduler::new(&context(1), &diamond(), &options).unwrap();
        scheduler.generate().unwrap();
        let mut slots = Vec::from_iter(
            scheduler
                .entries(0)
                .unwrap()
                .iter()
                .map(|entry| (entry.name.to_string(), entry.early, entry.late)),
        );
        assert_eq!(String::from_iter(slots.iter().map(|slot| &*slot.0)), expected);
        slots.sort();
        let slots = Vec::from_iter(slots.into_iter().map(|(_, early, late)| [early, late]));
        assert_eq!(slots, [[1, 1], [2, 2], [3, 3], [2, 3], [4, 4], [0, 0]]);
        forward(&mut scheduler, &[("x", floats(&[1], &[1.0]))]).unwrap();
        assert_eq!(
            String::from_iter(scheduler.planned_steps().unwrap().iter().map(|step| &*step.name)),
            expected[1..]
        );
    }
}

#[test]
fn steps_are_appended_and_dropped() {
    let mut scheduler = scheduler(&diamond());
    assert_refused(scheduler.entries(0), &["step 0", "0 have"]);
    forward(&mut scheduler, &[("x", floats(&[1], &[1.0]))]).unwrap();
    scheduler.generate().unwrap();
    assert_eq!((scheduler.steps(), scheduler.entries(1).unwrap().len()), (2, 6));
    assert_refused(scheduler.entries(2), &["step 2"]);
    scheduler.reset();
    assert_eq!(scheduler.steps(), 0);
    assert_refused(scheduler.memory_plan(), &["no plan yet"]);
}

#[test]
fn shapes_are_inferred_again_or_kept() {
    let mut scheduler = scheduler(&diamond());
    let [short, long] =
        [1, 100].map(|size| TensorMap::from_iter([("x", floats(&[size], &vec![1.0; size]))]));
    let keeping = ForwardOptions { keep_shapes: true, inference: false };
    scheduler.forward(&short, keeping).unwrap();
    assert_refused(scheduler.forward(&long, keeping), &["\"x\"", "[100]", "kept as float32 [1]"]);
    scheduler.forward(&short, keeping).unwrap();
    assert_eq!(
        values(&scheduler.forward(&long, ForwardOptions::default()).unwrap(), "e"),
        [0.0; 100]
    );
}

#[test]
fn a_shape_conflict_and_an_unconnected_input_name_their_nodes() {
    let mut conflict = graph(&[("x", &[2])], vec![Node::new("Add", &["x", "z"], &["y"])], &["y"]);
    assert_refused(
        Scheduler::new(&context(1), &conflict, &Default::default()),
        &["Add node \"y\"", "\"z\""],
    );
    conflict.add_input(ValueInfo::new("z", Some(DType::F32), None)).unwrap();
    let (mut scheduler, x) = (scheduler(&conflict), floats(&[2], &[1.0, 2.0]));
    assert_refused(
        forward(&mut scheduler, &[("x", x.clone()), ("z", floats(&[3], &[0.0; 3]))]),
        &["Add node \"y\"", "broadcast"],
    );
    assert_eq!(
        values(&forward(&mut scheduler, &[("x", x.clone()), ("z", x)]).unwrap(), "y"),
        [2.0, 4.0]
    );
}

#[test]
fn each_wide_branch_is_finished_before_the_next_begins() {
    let names = |prefix: &str| Vec::from_iter((0..8).map(|branch| format!("{prefix}{branch}")));
    let (wide, narrow) = (names("wide"), names("narrow"));
    let mut nodes = Vec::from_iter(wide.iter().map(|wide| Node::new("Neg", &["x"], &[wide])));
    nodes.extend(
        wide.iter().zip(&narrow).map(|(wide, narrow)| Node::new("ReduceSum", &[wide], &[narrow])),
    );
    nodes.push(Node {
        inputs: narrow,
        ..Node::new("Concat", &[], &["y"]).with("axis", Attribute::Int(0))
    });
    let graph = graph(&[("x", &[1024])], nodes, &["y"]);
    let session = crate::Session::new(&context(1), &graph, &Default::default()).unwrap();
    for memory in [
        scheduler(&graph).plan(&TensorMap::new(), ForwardOptions::default()),
        session.memory_plan(),
    ] {
        assert!(memory.unwrap().peak_bytes < 2 * 4096);
    }
}

#[test]
fn a_long_graph_needs_no_deep_stack() {
    let names = Vec::from_iter(
        (0..if cfg!(emulated) { 2_000 } else { 20_000 }).map(|index| index.to_string()),
    );
    let nodes =
        names.windows(2).rev().map(|pair| Node::new("Neg", &[&pair[0]], &[&pair[1]])).collect();
    let graph = graph(&[("0", &[1])], nodes, &[names.last().unwrap()]);
    let run = move || forward(&mut scheduler(&graph), &[("0", floats(&[1], &[3.0]))]).unwrap();
    let outputs =
        std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
    assert_eq!(values(&outputs, names.last().unwrap()), [-3.0]);
}

#[test]
fn a_failed_forward_leaves_the_kept_shapes() {
    let mut scheduler = scheduler(&diamond());
    let [short, long] =
        [1, 100].map(|size| TensorMap::from_iter([("x", floats(&[size], &vec![1.0; size]))]));
    let peak = scheduler.plan(&short, ForwardOptions::default()).unwrap().peak_bytes;
    // SAFETY: only the scheduler has the tensor.
    unsafe { scheduler.set_arena(Some(Tensor::zeros(&context(1), DType::U8, &[peak]).unwrap())) }
        .unwrap();
    assert_refused(scheduler.forward(&long, ForwardOptions::default()), &["the plan needs"]);
    scheduler.forward(&short, ForwardOptions { keep_shapes: true, inference: false }).unwrap();
}

#[test]
fn it_keeps_nothing_of_a_constant_node() {
    let shape = Tensor::from_vec(&[2], vec![1_i64, 2]).unwrap().copy(&context(1)).unwrap();
    let nodes = vec![
        Node::new("Constant", &[], &["shape"]).with("value", Attribute::Tensor(shape.clone())),
        Node::new("Reshape", &["x", "shape"], &["y"]),
    ];
    let mut scheduler = scheduler(&graph(&[("x", &[2])], nodes, &["y"]));
    assert!(shape.is_private());
    assert_eq!(
        forward(&mut scheduler, &[("x", floats(&[2], &[1.0; 2]))])
            .unwrap()
            .get("y")
            .unwrap()
            .shape(),
        [1, 2]
    );
}
