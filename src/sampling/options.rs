//! The law by which neighbours are drawn, and what a sample reports.

use super::csr::Csr;
use crate::error::{Result, ensure};

/// The fanout that takes every neighbour once.
pub const ALL_NEIGHBORS: i64 = -1;

/// Whether a result names its edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeIds {
    /// If the graph has edge ids.
    #[default]
    IfStored,
    /// Not even then.
    Never,
    /// By their positions in `indices` if the graph has no edge ids.
    Always,
}

impl EdgeIds {
    pub(super) fn wanted_of(self, csr: &Csr) -> bool {
        self == Self::Always || self == Self::IfStored && csr.edge_data().edge_ids.is_some()
    }
}

/// How neighbours are drawn: by default uniformly, without replacement. Start from `default()` and
/// set fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SamplerOptions {
    /// The same seed gives the same sequence of samples.
    pub seed: u64,
    /// Each draw takes an edge in proportion to its weight. One of weight 0 is never taken.
    pub weighted: bool,
    /// An edge may be drawn again, so every node with an edge gets the whole fanout.
    pub replace: bool,
    /// A row no longer than the fanout is taken whole and once, despite `replace` and weights of 0.
    pub keep_short_rows: bool,
    /// Takes only edges from strictly before the seed's time, at every hop. It implies `disjoint`.
    pub temporal: bool,
    /// Takes the most recent of those edges, and draws nothing.
    pub latest: bool,
    /// Gives each seed a subgraph of its own, so that a node appears once for each that reaches it.
    pub disjoint: bool,
    /// Whether a sample names its edges.
    pub edge_ids: EdgeIds,
}

impl SamplerOptions {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !self.latest || self.temporal && !self.weighted && !self.replace,
            InvalidArgument,
            "latest is on; expected it with temporal, and with neither weighted nor replace"
        );
        ensure!(
            !(self.keep_short_rows && self.temporal),
            InvalidArgument,
            "keep_short_rows and temporal are both on; expected only one of them"
        );
        Ok(())
    }
}

/// A checked fanout, in which the largest number stands for all.
pub(super) fn fanout(given: i64) -> Result<usize> {
    ensure!(
        given >= ALL_NEIGHBORS,
        InvalidArgument,
        "a fanout is {given}; expected 0 or more, or -1 for all neighbours"
    );
    Ok(given as usize)
}
