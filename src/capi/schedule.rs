//! What a scheduler runs when, and where it keeps each value
//!
//! The strings in these structs are valid until the scheduler is destroyed.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::{Arc, OnceLock};

use super::ffi;
use super::scheduler::tenon_scheduler;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::error::{Result, bail};
use crate::fork::Lock;
use crate::schedule::{Allocation, Diagram};
use crate::{Scheduler, formats};

/// In place of a node's position, for what is not a node.
pub const TENON_NO_NODE: i64 = -1;

/// Counts the steps that have been generated. Planning or running generates one if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_step_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.scheduler.steps());
        Ok(())
    })
}

/// One run of a node, or one of the graph's inputs or constants, which come before their readers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_entry_info {
    pub struct_size: usize,
    pub name: *const c_char,
    /// The node's, or else "Input" or "Constant".
    pub op_type: *const c_char,
    /// The node's position in the graph, or TENON_NO_NODE.
    pub node: i64,
    /// How often the node has run before in this step, which only those in a loop have.
    pub run: usize,
    /// The first slot after all that it waits for, if each entry takes one slot.
    pub early: usize,
    /// The last slot that delays nothing. An entry is critical if the two are equal.
    pub late: usize,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_entry_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_entry_info_init(info: *mut tenon_entry_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts a step's entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_entry_count(
    scheduler: *const tenon_scheduler,
    step: usize,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.scheduler.entries(step)?.len());
        Ok(())
    })
}

/// Describes the entry at a position in a step's order, which follows the latest shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_entry_at(
    scheduler: *const tenon_scheduler,
    step: usize,
    index: usize,
    out_info: *mut tenon_entry_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        let entry = ffi::at(handle.scheduler.entries(step)?, index, "entries")?;
        out.set(tenon_entry_info {
            name: handle.listings.string(&entry.name),
            op_type: handle.listings.string(&entry.op_type),
            node: position(entry.node),
            run: entry.run,
            early: entry.early,
            late: entry.late,
            ..Default::default()
        });
        Ok(())
    })
}

/// One call of a kernel. Views need none, and fusion gives several nodes one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_planned_step_info {
    pub struct_size: usize,
    /// The name of its first node, or for a copy, of the value.
    pub name: *const c_char,
    /// The types of the nodes that it does the work of, as in "Conv+Add+Relu", or "Copy".
    pub op_type: *const c_char,
    /// Which code runs it. These names are for people, and may change between versions.
    pub kernel: *const c_char,
    /// The position of that node, or of the node that it is the gradient of, or TENON_NO_NODE.
    pub node: i64,
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    pub flops: u64,
    /// Its place in time. Only those that a parallel scheduler may run together share one.
    pub time: usize,
    pub is_backward: i32,
    pub reserved: i32,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_planned_step_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_planned_step_info_init(
    info: *mut tenon_planned_step_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts the kernel calls of the plan that was last made or run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_planned_step_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.scheduler.planned_steps()?.len());
        Ok(())
    })
}

/// Describes the one at a position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_planned_step_at(
    scheduler: *const tenon_scheduler,
    index: usize,
    out_info: *mut tenon_planned_step_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        let step = ffi::at(handle.scheduler.planned_steps()?, index, "planned steps")?;
        out.set(tenon_planned_step_info {
            name: handle.listings.string(&step.name),
            op_type: handle.listings.string(&step.op_type),
            kernel: ffi::permanent_string(step.kernel),
            node: position(step.node),
            flops: step.flops,
            time: step.time,
            is_backward: step.is_backward.into(),
            ..Default::default()
        });
        Ok(())
    })
}

/// A value's place in the arena. Its views, and the parts that it is joined from, lie within it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_allocation_info {
    pub struct_size: usize,
    /// The value's. A copy of it in another layout has the same.
    pub name: *const c_char,
    /// In bytes, from the start of the arena.
    pub offset: usize,
    pub size_bytes: usize,
    /// It is live at the planned steps' times from `start` up to, but not at, `end`.
    pub start: usize,
    pub end: usize,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_allocation_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_allocation_info_init(
    info: *mut tenon_allocation_info,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts the allocations of the plan that was last made or run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_allocation_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.listings.allocations(&handle.scheduler)?.len());
        Ok(())
    })
}

/// Describes the one at a position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_allocation_at(
    scheduler: *const tenon_scheduler,
    index: usize,
    out_info: *mut tenon_allocation_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        let allocations = handle.listings.allocations(&handle.scheduler)?;
        let Allocation { name, bytes, times } = ffi::at(allocations, index, "allocations")?;
        out.set(tenon_allocation_info {
            name: handle.listings.string(name),
            offset: bytes.start,
            size_bytes: bytes.len(),
            start: times.start,
            end: times.end,
            ..Default::default()
        });
        Ok(())
    })
}

/// When and where a kernel call ran.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_timing_info {
    pub struct_size: usize,
    /// Its position among the planned steps.
    pub planned_step: usize,
    /// The thread, where 0 is the caller's.
    pub thread: usize,
    /// From the start of forward.
    pub start_seconds: f64,
    pub end_seconds: f64,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_timing_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_timing_info_init(info: *mut tenon_timing_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Counts the timings of the last forward and of the backward after it. There are none unless the
/// options asked for `timing`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_timing_count(
    scheduler: *const tenon_scheduler,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::out(out_count, "out_count")?) };
        out.set(handle.scheduler.timings().len());
        Ok(())
    })
}

/// Describes the one at a position. They are in the order they ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_timing_at(
    scheduler: *const tenon_scheduler,
    index: usize,
    out_info: *mut tenon_timing_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, out) =
            unsafe { (ffi::borrow(scheduler, "scheduler")?, sized::out(out_info, "out_info")?) };
        let timing = ffi::at(handle.scheduler.timings(), index, "timings")?;
        out.set(tenon_timing_info {
            planned_step: timing.step,
            thread: timing.thread,
            start_seconds: timing.span.start.as_secs_f64(),
            end_seconds: timing.span.end.as_secs_f64(),
            ..Default::default()
        });
        Ok(())
    })
}

/// A picture of a schedule.
pub type tenon_diagram = i32;
/// An SVG of the latest plan: its memory map, above its kernel calls in order.
pub const TENON_DIAGRAM_SVG: tenon_diagram = 0;
/// A Mermaid Gantt chart of the timings.
pub const TENON_DIAGRAM_GANTT: tenon_diagram = 1;
/// A Mermaid Gantt chart of each entry's earliest and latest slot, for every step generated.
pub const TENON_DIAGRAM_STATIC_GANTT: tenon_diagram = 2;
/// The timings in Chrome's trace format, with a track for each thread.
pub const TENON_DIAGRAM_CHROME_TRACE: tenon_diagram = 3;

/// Draws a diagram into a file, which takes its name only once it is complete. Those of timings
/// need the option `timing`, and are empty before a run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_save_diagram(
    scheduler: *const tenon_scheduler,
    diagram: tenon_diagram,
    path: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (handle, path) = unsafe { (ffi::borrow(scheduler, "scheduler")?, ffi::path(path)?) };
        formats::diagram::save(path, &handle.scheduler, kind_of(diagram)?)
    })
}

fn kind_of(code: tenon_diagram) -> Result<Diagram> {
    Ok(match code {
        TENON_DIAGRAM_SVG => Diagram::Svg,
        TENON_DIAGRAM_GANTT => Diagram::Gantt,
        TENON_DIAGRAM_STATIC_GANTT => Diagram::StaticGantt,
        TENON_DIAGRAM_CHROME_TRACE => Diagram::ChromeTrace,
        _ => bail!(InvalidArgument, "diagram is {code}; expected one such as TENON_DIAGRAM_SVG"),
    })
}

fn position(node: Option<usize>) -> i64 {
    node.map_or(TENON_NO_NODE, |node| node as i64)
}

/// What the functions above keep between calls, made when it is first asked for.
pub(super) struct Listings {
    strings: Lock<BTreeMap<Arc<str>, CString>>,
    allocations: OnceLock<Result<Vec<Allocation>>>,
}

impl Listings {
    pub fn new() -> Self {
        Self { strings: Lock::new(BTreeMap::new()), allocations: OnceLock::new() }
    }

    pub fn forget_plan(&mut self) {
        self.allocations.take();
    }

    fn string(&self, text: &Arc<str>) -> *const c_char {
        self.strings.with(|strings| {
            strings.entry(text.clone()).or_insert_with(|| ffi::readable_string(text)).as_ptr()
        })
    }

    fn allocations(&self, scheduler: &Scheduler) -> Result<&[Allocation]> {
        self.allocations.get_or_init(|| scheduler.allocations()).as_deref().map_err(Clone::clone)
    }
}
