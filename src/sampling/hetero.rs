//! A graph with several types of node and of edge.

use indexmap::IndexMap;

use super::csr::Csr;
use crate::error::{Result, ensure, error};

/// A CSR for each type of edge. Each type of node has its own ids, from 0.
#[derive(Clone, Debug, Default)]
pub struct HeteroCsr {
    /// How many nodes each type has.
    pub(super) node_types: IndexMap<String, usize>,
    pub(super) edge_types: IndexMap<String, EdgeType>,
}

#[derive(Clone, Debug)]
pub(super) struct EdgeType {
    /// The positions of the node types of its rows and of its columns.
    pub source: usize,
    pub target: usize,
    pub csr: Csr,
}

impl HeteroCsr {
    /// A graph with no types.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a type of edge, whose rows are nodes of type `source` and whose neighbours are nodes of
    /// type `target`. A type has as many nodes as the most that any of its CSRs gives it.
    pub fn add(&mut self, name: &str, source: &str, target: &str, csr: &Csr) -> Result<()> {
        ensure!(
            !(name.is_empty() || source.is_empty() || target.is_empty()),
            InvalidArgument,
            "edge type {name:?} goes from {source:?} to {target:?}; expected no empty name"
        );
        ensure!(
            !self.edge_types.contains_key(name),
            InvalidArgument,
            "edge type {name:?} is there already; expected a new name"
        );
        if let Some((first, edges)) = self.edge_types.first() {
            let (device, expected) = (csr.device(), edges.csr.device());
            ensure!(
                device == expected,
                InvalidArgument,
                "edge type {name:?} is on {device}; expected {expected}, like {first:?}"
            );
        }
        self.insert(name, source, target, csr);
        Ok(())
    }

    /// A graph whose one type of node and of edge have no names.
    pub(super) fn homogeneous(csr: &Csr) -> Self {
        let mut graph = Self::new();
        graph.insert("", "", "", csr);
        graph
    }

    pub(super) fn is_homogeneous(&self) -> bool {
        self.node_types.contains_key("")
    }

    fn insert(&mut self, name: &str, source: &str, target: &str, csr: &Csr) {
        let mut grow = |node_type: &str, count: usize| {
            let entry = self.node_types.entry(node_type.to_owned());
            let index = entry.index();
            entry.and_modify(|known| *known = count.max(*known)).or_insert(count);
            index
        };
        let (source, target) = (grow(source, csr.row_count()), grow(target, csr.column_count()));
        self.edge_types.insert(name.to_owned(), EdgeType { source, target, csr: csr.clone() });
    }

    /// The position of a type of node.
    pub(super) fn node_type(&self, name: &str) -> Result<usize> {
        self.node_types.get_index_of(name).ok_or_else(|| {
            let known = Vec::from_iter(self.node_types.keys());
            error!(InvalidArgument, "the node type is {name:?}; expected one of {known:?}")
        })
    }
}

/// The name of a type's array in a result, such as "paper.nodes".
pub(super) fn entry_name(type_name: &str, array: &str) -> String {
    if type_name.is_empty() { array.to_owned() } else { format!("{type_name}.{array}") }
}
