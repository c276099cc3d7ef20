//! Pictures of what a scheduler runs when, as text in formats that other tools draw.

mod mermaid;
mod svg;
mod trace;

use super::Scheduler;
use crate::error::{Result, ensure};

/// A picture of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagram {
    /// An SVG of the latest plan: its memory map, above its kernel calls in order.
    Svg,
    /// A Mermaid Gantt chart of the timings.
    Gantt,
    /// A Mermaid Gantt chart of each entry's earliest and latest slot, for every step generated.
    StaticGantt,
    /// The timings in Chrome's trace format, with a track for each thread.
    ChromeTrace,
}

impl Diagram {
    /// The diagram's text. Those of timings need [`super::SchedulerOptions::timing`], and are empty
    /// before a run.
    pub fn draw(self, scheduler: &Scheduler) -> Result<String> {
        let needs_timings = matches!(self, Self::Gantt | Self::ChromeTrace);
        ensure!(
            scheduler.is_timed() || !needs_timings,
            InvalidArgument,
            "this diagram shows timings, but the scheduler's timing option is off"
        );
        let steps = scheduler.planned_steps();
        Ok(match self {
            Self::Svg => svg::draw(scheduler.memory_plan()?, steps?, &scheduler.allocations()?),
            Self::Gantt => mermaid::measured(steps.unwrap_or_default(), scheduler.timings()),
            Self::StaticGantt => {
                let steps = (0..scheduler.steps()).map(|step| scheduler.entries(step));
                mermaid::slots(&steps.collect::<Result<Vec<_>>>()?)
            }
            Self::ChromeTrace => trace::draw(steps.unwrap_or_default(), scheduler.timings()),
        })
    }
}
