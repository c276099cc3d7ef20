//! The operator graph: as users describe it, and as passes rewrite it.

mod appender;
mod autodiff;
mod description;
mod nested;
mod passes;
mod program;
mod recompute;
mod resolve;
mod segments;
mod unroll;

pub(crate) use description::check_replacements;
pub use description::{Graph, Node, OPSETS, ValueInfo};
pub(crate) use nested::Nested;
pub(crate) use passes::Rewrites;
pub use passes::passes;
pub(crate) use program::{Content, Operation, Origin, Program, ValueId, blame};
pub(crate) use segments::cut;
