//! The operator graph: as users describe it, and as passes rewrite it.

mod description;

pub use description::{Graph, Node, OPSETS, ValueInfo};
