//! Plans that run on GPUs, with the CPU for the steps that have no kernel there.
//!
//! They start from the same tasks as the CPU's plans. Each task is given a *space*, which is the
//! host or one stage's GPU; transfers are added between spaces; and each space gets an arena.

mod arena;
mod binding;
mod copies;
mod frame;
mod placing;
mod plan;
mod steps;
mod transfers;
mod watcher;

pub use arena::GpuArena;
pub use copies::Copies;
pub use frame::GpuFrame;
pub use plan::GpuPlan;
pub use watcher::{Timed, Watcher};

/// [`HOST`], or one more than a stage.
type Space = usize;

const HOST: Space = 0;

/// What profiles call a copy from one space to another.
fn transfer_type(from_host: bool, to_host: bool) -> &'static str {
    match (from_host, to_host) {
        (true, false) => "Upload",
        (false, true) => "Download",
        (false, false) => "DeviceCopy",
        (true, true) => "Copy",
    }
}
