//! From a program to steps that run: their order, their layouts, one planned arena, and the
//! executors. A [`Scheduler`] lays all this open, and a session uses the same parts.

mod arena;
mod bands;
mod dependencies;
mod diagram;
mod frame;
mod gpu;
mod inputs;
mod lane;
mod lifetimes;
mod lowering;
mod order;
mod packer;
mod parallel;
mod plan;
mod planning;
mod report;
mod scheduler;
#[cfg(test)]
mod tests;
mod timeline;
mod workspace;

pub(crate) use arena::Arena;
pub use diagram::Diagram;
pub use frame::Timing;
pub(crate) use frame::{Frame, Phase};
pub(crate) use gpu::{Copies, GpuArena, GpuFrame, Timed, Watcher};
pub(crate) use inputs::{check_devices, check_inputs, fixed_types, home_of};
pub(crate) use lane::Lane;
pub(crate) use order::keep_memory_low;
pub use packer::{PackerOptions, Packing, plan_memory};
pub(crate) use plan::Plan;
pub(crate) use planning::PlanOptions;
pub use report::{Allocation, MemoryPlan, PlannedStep};
pub use scheduler::{ForwardOptions, Scheduler, SchedulerOptions, Training};
pub use timeline::{Entry, Order};
