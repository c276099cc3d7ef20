//! Whoever may stop a run on a GPU, or wants its times.

use std::time::{Duration, Instant};

use crate::context::Context;
use crate::error::Result;

/// A step, or the copy of an input or output, once it is done.
pub struct Timed<'a> {
    /// Its position in the plan, if it is a step.
    pub step: Option<usize>,
    /// For a copy, the tensor's name and the kind of copy.
    pub copy: [&'a str; 2],
    /// The GPU that it ran on, counted from the first.
    pub stage: usize,
    pub took: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Watcher<'a> {
    /// Asked before each step or replay is queued. An error ends the run.
    pub check: Option<&'a dyn Fn() -> Result<()>>,
    /// With this, each step is waited for, and nothing is replayed.
    pub note: Option<&'a dyn Fn(Timed)>,
}

impl Watcher<'_> {
    /// Work on a GPU is timed by that GPU's own clock.
    pub(super) fn watch(
        &self,
        context: &Context,
        timed: Timed,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.check.map_or(Ok(()), |check| check())?;
        let Some(note) = self.note else { return work() };
        let (stream, start) = (context.stream(), Instant::now());
        let took = match stream {
            Ok(stream) => stream.time(work)?,
            Err(_) => work().map(|()| start.elapsed())?,
        };
        note(Timed { took, ..timed });
        Ok(())
    }
}
