//! The operator graph: as users describe it, and as passes rewrite it.

mod description;
mod passes;
mod program;
mod resolve;

pub use description::{Graph, Node, OPSETS, ValueInfo};
pub(crate) use program::{Operation, Program, ValueId};
