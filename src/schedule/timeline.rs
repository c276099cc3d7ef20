//! The static schedule of a graph: every run of every node, with the slots that it may take.

use std::collections::HashMap;
use std::sync::Arc;

use crate::graph::{Origin, Program};
use crate::sort;

/// The order that a scheduler runs nodes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// One in which few bytes are live at once.
    #[default]
    LowMemory,
    /// By each node's earliest slot.
    Earliest,
    /// By each node's latest slot.
    Latest,
}

/// One run of a node, or one of the graph's inputs or constants, which come before their readers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// That of the node, or of the input or constant.
    pub name: Arc<str>,
    /// The node's, or else `Input` or `Constant`.
    pub op_type: Arc<str>,
    /// The node's position in the graph.
    pub node: Option<usize>,
    /// How often the node has run before in this step, which only those in a loop have.
    pub run: usize,
    /// The first slot after all that it waits for, if each entry takes one slot.
    pub early: usize,
    /// The last slot that delays nothing. An entry is critical if the two are equal.
    pub late: usize,
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub entries: Vec<Entry>,
}

impl Timeline {
    /// From a program with no loops left, whose order it keeps but for the sake of `order`.
    pub fn new(program: &Program, order: Order) -> Self {
        let (mut entries, predecessors) = entries_of(program);
        for (index, before) in predecessors.iter().enumerate() {
            entries[index].early =
                before.iter().map(|&other| entries[other].early + 1).max().unwrap_or(0);
        }
        let last = entries.iter().map(|entry| entry.early).max().unwrap_or(0);
        entries.iter_mut().for_each(|entry| entry.late = last);
        for (index, before) in predecessors.iter().enumerate().rev() {
            for &other in before {
                entries[other].late = entries[other].late.min(entries[index].late - 1);
            }
        }
        match order {
            Order::LowMemory => {}
            Order::Earliest => sort::by_key(&mut entries, |entry| entry.early),
            Order::Latest => sort::by_key(&mut entries, |entry| entry.late),
        }
        Self { entries }
    }

    /// Puts the operations of another program for the same graph and shapes in its order.
    pub fn impose_on(&self, program: &mut Program) {
        let origin = |entry: &Entry| entry.node.map(|node| Origin { node, run: entry.run });
        let places: HashMap<_, _> = self.entries.iter().map(origin).zip(0_usize..).collect();
        let mut times = Vec::from_iter(program.operations.iter().map(|it| places[&it.origin]));
        // A pass may have an operation read from one whose node comes later.
        let producers = program.producers();
        for (index, operation) in program.operations.iter().enumerate().rev() {
            for maker in operation.inputs.iter().flatten().filter_map(|&value| producers[value]) {
                times[maker] = times[maker].min(times[index]);
            }
        }
        let mut order = Vec::from_iter(0..times.len());
        sort::by_key(&mut order, |&index| times[index]);
        program.reorder(&order);
    }
}

/// The entries, and for each the earlier ones that it waits for.
fn entries_of(program: &Program) -> (Vec<Entry>, Vec<Vec<usize>>) {
    let (mut entries, mut predecessors) = (Vec::new(), Vec::new());
    let (mut makers, mut source_types) =
        (vec![None; program.values.len()], vec![1; program.values.len()]);
    let types: [Arc<str>; 2] = ["Input".into(), "Constant".into()];
    program.inputs.iter().for_each(|&value| source_types[value] = 0);
    // For each node, its latest run and those that have read from it since.
    let mut users: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    let has_loops = program
        .operations
        .iter()
        .any(|operation| operation.origin.is_some_and(|origin| origin.run > 0));
    for operation in &program.operations {
        let mut before = Vec::from_iter(operation.inputs.iter().flatten().map(|&value| {
            *makers[value].get_or_insert_with(|| {
                let (name, op_type) =
                    (program.values[value].name.clone(), types[source_types[value]].clone());
                entries.push(Entry { name, op_type, node: None, run: 0, early: 0, late: 0 });
                predecessors.push(Vec::new());
                entries.len() - 1
            })
        }));
        let (index, node) = (entries.len(), operation.origin.map(|origin| origin.node));
        if has_loops {
            before
                .iter()
                .for_each(|&parent| users.entry(entries[parent].node).or_default().push(index));
            // A node's next run takes the place of its last, so it waits for that one's readers.
            before.extend(
                users.insert(node, vec![index]).into_iter().flatten().filter(|&user| user != index),
            );
        }
        operation.outputs.iter().for_each(|&value| makers[value] = Some(index));
        let run = operation.origin.map_or(0, |origin| origin.run);
        entries.push(Entry {
            name: operation.name.clone(),
            op_type: operation.op_type.clone(),
            node,
            run,
            early: 0,
            late: 0,
        });
        predecessors.push(before);
    }
    (entries, predecessors)
}
