//! A forward and its backward, on whichever device the plan is for.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::error::Result;
use crate::schedule::{Copies, Frame, GpuArena, GpuFrame, Phase, Plan, Timed, Timing, Watcher};
use crate::tensor::Tensor;

pub enum Executor {
    Cpu(Frame),
    Gpu(OnGpu),
}

pub struct OnGpu {
    frame: GpuFrame,
    pub arena: GpuArena,
    /// Those of each phase.
    steps: [Range<usize>; 2],
    /// When it started, if its steps are to be timed.
    clock: Option<Instant>,
}

/// Some of a plan's inputs or outputs, and the position of the first.
pub type Bound<'a> = (usize, &'a [Tensor]);

impl Executor {
    pub fn on_gpu(
        plan: &Arc<Plan>,
        mut arena: GpuArena,
        seed: u64,
        is_timed: bool,
    ) -> Result<Self> {
        Ok(Self::Gpu(OnGpu {
            frame: GpuFrame::new(plan, &mut arena, true, seed)?,
            arena,
            steps: [0..plan.forward_steps, plan.forward_steps..plan.steps().len()],
            clock: is_timed.then(Instant::now),
        }))
    }

    /// Binds what a phase adds, runs it, and gives its timings if it is timed.
    ///
    /// # Safety
    /// As for [`Frame::run`].
    pub unsafe fn run(
        &mut self,
        phase: Phase,
        inputs: Bound,
        outputs: Bound,
    ) -> Result<Vec<Timing>> {
        // SAFETY: the caller vouches for the tensors and the arena.
        unsafe {
            match self {
                Self::Cpu(frame) => {
                    frame.bind_inputs(inputs.0, inputs.1);
                    frame.bind_outputs(outputs.0, outputs.1);
                    frame.run(phase)
                }
                Self::Gpu(on_gpu) => on_gpu.run(phase, inputs, outputs),
            }
        }
    }
}

impl OnGpu {
    unsafe fn run(&mut self, phase: Phase, inputs: Bound, outputs: Bound) -> Result<Vec<Timing>> {
        let (timings, clock) = (RefCell::new(Vec::new()), self.clock);
        let note = |Timed { step, took, .. }: Timed| {
            let timing = step.zip(clock.map(|clock| clock.elapsed()));
            let timing = timing.map(|(step, end)| Timing {
                step,
                thread: 0,
                span: end.saturating_sub(took)..end,
            });
            timings.borrow_mut().extend(timing);
        };
        let watcher = Watcher { check: None, note: clock.map(|_| &note as _) };
        self.frame.bind_inputs(inputs, &mut Copies::default(), watcher)?;
        let deliveries = self.frame.bind_outputs(outputs.0, outputs.1)?;
        // SAFETY: the caller vouches for the outputs, and the arena is this frame's own.
        unsafe {
            self.frame.run(self.steps[phase as usize].clone(), &mut self.arena, watcher)?;
            deliveries.iter().try_for_each(|delivery| delivery.make(watcher))?;
        }
        Ok(timings.take())
    }
}
