//! From a program with shapes to steps that run: layouts, one planned arena, and the executor.

mod lifetimes;
mod lowering;
mod packer;
mod plan;

pub(crate) use plan::{Arena, Plan};
