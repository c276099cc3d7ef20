//! The parallel executor. Narrow steps run side by side on the pool, each as soon as it is ready.
//! A wide step has the pool to itself, for its kernel to share out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::frame::{Frame, Timing};
use crate::error::{Error, Result};
use crate::mutex::Mutex;
use crate::panic;

/// How long an idle thread keeps its core while others finish their steps, before it naps.
const SPIN_TIME: Duration = Duration::from_micros(500);
const NAP: Duration = Duration::from_micros(50);

/// # Safety
/// As for [`Frame::run`], and the plan must be for this executor.
pub unsafe fn run(frame: &Frame, steps: Range<usize>) -> Result<Vec<Timing>> {
    let (executor, pool) = (Executor::new(frame, steps), frame.plan.context.pool());
    loop {
        let mut board = executor.board.lock();
        if let Some(failure) = board.failure.take() {
            return Err(failure);
        }
        let (wide, narrow) = (board.wide.pop(), board.narrow.len());
        if wide.is_none() && narrow == 0 {
            return Ok(std::mem::take(&mut board.timings));
        }
        board.running = wide.is_some().into();
        drop(board);
        // SAFETY: the caller vouches for the frame, and no step is running.
        unsafe {
            match wide {
                Some(Reverse(step)) => executor.run_step(step, 0, &mut Vec::new()),
                None => pool.for_each(pool.threads(), |_, slot| executor.run_narrow_steps(slot))?,
            }
        }
    }
}

struct Executor<'a> {
    frame: &'a Frame,
    successors: &'a [Vec<usize>],
    board: Mutex<Board>,
    /// How many steps have ended. Idle threads watch this, and leave the lock to the others.
    ended: AtomicUsize,
}

#[derive(Default)]
struct Board {
    /// For each step, how many it still waits for.
    waiting: Vec<usize>,
    /// The steps that are ready, the earliest first.
    narrow: BinaryHeap<Reverse<usize>>,
    wide: BinaryHeap<Reverse<usize>>,
    running: usize,
    timings: Vec<Timing>,
    failure: Option<Error>,
}

impl<'a> Executor<'a> {
    fn new(frame: &'a Frame, steps: Range<usize>) -> Self {
        let successors = &frame.plan.branches.as_ref().expect("the plan is parallel").successors;
        let mut board = Board { waiting: vec![0; steps.end], ..Board::default() };
        successors[steps.clone()].iter().flatten().for_each(|&step| board.waiting[step] += 1);
        steps.for_each(|step| board.offer(frame, step));
        Self { frame, successors, board: Mutex::new(board), ended: AtomicUsize::new(0) }
    }

    /// Returns when no narrow step is ready or running, or on a host's pool, when none is ready.
    unsafe fn run_narrow_steps(&self, thread: usize) {
        let (mut addresses, may_wait) =
            (Vec::new(), self.frame.plan.context.pool().allows_waiting());
        loop {
            let mut board = self.board.lock();
            let next = if board.failure.is_none() { board.narrow.pop() } else { None };
            if next.is_none() && (board.running == 0 || !may_wait) {
                return;
            }
            board.running += usize::from(next.is_some());
            let ended = self.ended.load(Ordering::Relaxed);
            drop(board);
            match next {
                // SAFETY: the caller vouches for the frame and the thread, and the step is ready.
                Some(Reverse(step)) => unsafe { self.run_step(step, thread, &mut addresses) },
                None => self.wait_for_more_than(ended),
            }
        }
    }

    fn wait_for_more_than(&self, ended: usize) {
        let start = Instant::now();
        while self.ended.load(Ordering::Relaxed) == ended {
            if start.elapsed() < SPIN_TIME {
                std::thread::yield_now()
            } else {
                std::thread::sleep(NAP)
            }
        }
    }

    unsafe fn run_step(&self, step: usize, thread: usize, addresses: &mut Vec<*const u8>) {
        // A panic must not leave the others waiting for this step.
        // SAFETY: the caller vouches for the step.
        let outcome = panic::catch(|| unsafe { self.frame.run_step(step, thread, addresses) });
        let mut board = self.board.lock();
        board.running -= 1;
        self.ended.fetch_add(1, Ordering::Relaxed);
        match outcome {
            Ok(timing) => board.timings.extend(timing),
            Err(failure) => return board.failure = Some(failure),
        }
        for &next in &self.successors[step] {
            board.waiting[next] -= 1;
            board.offer(self.frame, next);
        }
    }
}

impl Board {
    fn offer(&mut self, frame: &Frame, step: usize) {
        if self.waiting[step] == 0 {
            let ready =
                if frame.plan.steps[step].is_narrow { &mut self.narrow } else { &mut self.wide };
            ready.push(Reverse(step));
        }
    }
}
