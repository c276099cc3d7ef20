//! Chooses an order of operations in which few bytes are live at once.
//!
//! The best order is NP-hard to find. This tries two rules that suit different graphs, and keeps
//! the graph's own order unless one of them beats it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::graph::{Content, Operation, Program};
use crate::ops::Placement;
use crate::sort;

pub fn keep_memory_low(program: &mut Program) {
    let flow = Flow::new(program);
    let given = Vec::from_iter(0..flow.nodes.len());
    let orders = [given, flow.depth_first(), flow.greedy()];
    let best = orders.iter().min_by_key(|order| flow.peak(order));
    program.reorder(best.expect("there are three"));
}

/// Sizes are wide enough that no sum of them overflows.
type Bytes = i128;

/// Most nodes have so few neighbours, which then allocate nothing.
type Nodes = SmallVec<[usize; 4]>;

#[derive(Default)]
struct Node {
    parents: Nodes,
    children: Nodes,
    /// The nodes whose memory it reads, perhaps through views, and those that read its own.
    reads: Nodes,
    readers: Nodes,
    /// The memory of its outputs, which is 0 for views.
    size: Bytes,
    can_overwrite: bool,
}

struct Flow {
    nodes: Vec<Node>,
}

impl Flow {
    fn new(program: &Program) -> Self {
        let (producers, mut owners) = (program.producers(), vec![None; program.values.len()]);
        let mut nodes: Vec<Node> = Vec::with_capacity(program.operations.len());
        for (index, operation) in program.operations.iter().enumerate() {
            let [parents, reads] = [&producers, &owners].map(|makers| {
                let mut found = Nodes::from_iter(
                    operation.inputs.iter().flatten().filter_map(|&value| makers[value]),
                );
                found.sort_unstable();
                found.dedup();
                found
            });
            parents.iter().for_each(|&parent| nodes[parent].children.push(index));
            reads.iter().for_each(|&owner| nodes[owner].readers.push(index));
            let size = allocated_by(program, operation);
            let owner = if size.is_some() {
                Some(index)
            } else {
                operation.input(0).and_then(|base| owners[base])
            };
            operation.outputs.iter().for_each(|&value| owners[value] = owner);
            let can_overwrite = operation.operator.can_overwrite(0);
            nodes.push(Node {
                parents,
                reads,
                size: size.unwrap_or(0),
                can_overwrite,
                ..Node::default()
            });
        }
        // Outputs are not in the arena.
        program
            .outputs
            .iter()
            .filter_map(|&value| owners[value])
            .for_each(|owner| nodes[owner].size = 0);
        Self { nodes }
    }

    fn unread_counts(&self) -> Vec<usize> {
        self.nodes.iter().map(|node| node.readers.len()).collect()
    }

    fn peak(&self, order: &[usize]) -> Bytes {
        let (mut unread, mut live, mut peak) = (self.unread_counts(), 0, 0);
        for node in order.iter().map(|&index| &self.nodes[index]) {
            let (mut freed, mut is_in_place) = (0, false);
            for &owner in &node.reads {
                unread[owner] -= 1;
                if unread[owner] == 0 {
                    freed += self.nodes[owner].size;
                    is_in_place |= node.can_overwrite && self.nodes[owner].size == node.size;
                }
            }
            peak = peak.max(live + if is_in_place { 0 } else { node.size });
            live += node.size - freed;
        }
        peak
    }

    /// Finishes one branch before it starts the next, and starts with the branch whose peak is
    /// furthest above what it leaves behind. That is the best order for most trees.
    fn depth_first(&self) -> Vec<usize> {
        let (mut needs, mut branches): (Vec<Bytes>, Vec<Nodes>) = Default::default();
        for node in &self.nodes {
            let mut parents = node.parents.clone();
            sort::by_key(&mut parents, |&parent| self.nodes[parent].size - needs[parent]);
            let (mut held, mut need) = (0, 0);
            for &parent in &parents {
                need = need.max(held + needs[parent]);
                held += self.nodes[parent].size;
            }
            needs.push(need.max(held + node.size));
            parents.reverse();
            branches.push(parents);
        }
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut path = Vec::from_iter(
            (0..self.nodes.len()).rev().filter(|&index| self.nodes[index].children.is_empty()),
        );
        while let Some(&index) = path.last() {
            match branches[index].pop() {
                Some(parent) if std::mem::replace(&mut is_seen[parent], true) => {}
                Some(parent) => path.push(parent),
                None => order.extend(path.pop()),
            }
        }
        order
    }

    /// Always runs the node that frees the most for what it takes, and of those the latest to have
    /// become ready.
    fn greedy(&self) -> Vec<usize> {
        let mut waiting = Vec::from_iter(self.nodes.iter().map(|node| node.parents.len()));
        let (mut unread, mut is_done, mut order) =
            (self.unread_counts(), vec![false; waiting.len()], Vec::new());
        let mut gains = Vec::from_iter(self.nodes.iter().map(|node| -node.size));
        for node in self.nodes.iter().filter(|node| node.readers.len() == 1) {
            gains[node.readers[0]] += node.size;
        }
        let sources = (0..waiting.len()).filter(|&index| waiting[index] == 0);
        let mut ready =
            BinaryHeap::from_iter(sources.map(|index| (gains[index], 0, Reverse(index))));
        while let Some((_, _, Reverse(index))) = ready.pop() {
            if std::mem::replace(&mut is_done[index], true) {
                continue;
            }
            order.push(index);
            let node = &self.nodes[index];
            let mut changed = node.children.clone();
            node.children.iter().for_each(|&child| waiting[child] -= 1);
            for &owner in &node.reads {
                unread[owner] -= 1;
                if unread[owner] == 1
                    && let Some(&last) =
                        self.nodes[owner].readers.iter().find(|&&reader| !is_done[reader])
                {
                    gains[last] += self.nodes[owner].size;
                    changed.push(last);
                }
            }
            changed.retain(|other| waiting[*other] == 0);
            ready.extend(
                changed.into_iter().map(|other| (gains[other], order.len(), Reverse(other))),
            );
        }
        order
    }
}

/// The bytes of an operation's outputs, or `None` if they are views. A value with no shape counts 1.
fn allocated_by(program: &Program, operation: &Operation) -> Option<Bytes> {
    let Content::Typed(..) = program.values[operation.outputs[0]].content else {
        return Some(program.constant(operation.outputs[0]).is_none().into());
    };
    let first = program.operand(operation.outputs[0]).tensor_type();
    if let Ok(Placement::Views(_)) =
        operation.operator.placement(&program.operands(operation), &first)
    {
        return None;
    }
    let bytes = |&value: &usize| match &program.values[value].content {
        Content::Typed(dtype, layout) => (layout.count() * dtype.size()) as Bytes,
        _ => 0,
    };
    Some(operation.outputs.iter().map(bytes).sum())
}
