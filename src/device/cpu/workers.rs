//! Tenon's own threads, which spin briefly between jobs and then sleep.
//!
//! The caller opens a job, works on it, closes it and waits only for the workers that joined.
//! One that is asleep or has lost its core therefore delays nobody.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::spawn;
use crate::fork::{self, Lock};
use crate::log::log;

/// How long an idle worker spins. It spans the single-threaded steps within a run, where a wake-up
/// would cost tens of microseconds, and wastes little after the run.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// Spins between offers of the core to other threads: a few microseconds.
const SPINS_PER_YIELD: u32 = 256;

/// In [`Board::state`]: the bits below count workers inside the job, those above number it.
const OPEN: u64 = 1 << 16;
const NEXT_JOB: u64 = OPEN << 1;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

pub struct Workers {
    count: usize,
    /// Empty until the first job, and while a caller has the crew out for one.
    idle: Lock<Slot>,
}

#[derive(Default)]
struct Slot {
    /// The process that the crew was started in.
    generation: Option<u64>,
    crew: Option<Crew>,
}

struct Crew {
    generation: u64,
    board: Arc<Board>,
    threads: Vec<JoinHandle<()>>,
}

/// What the caller and the workers share.
#[repr(align(64))]
#[derive(Default)]
struct Board {
    state: AtomicU64,
    /// The job and its number of slots. Written only while closed and empty.
    job: UnsafeCell<Option<(Job<'static>, usize)>>,
    started: AtomicUsize,
    sleepers: AtomicUsize,
    retired: AtomicBool,
}

// SAFETY: `state` orders each write of `job` before its reads, and those before the next write.
unsafe impl Sync for Board {}

impl Workers {
    pub fn new(count: usize) -> Self {
        Self { count, idle: Lock::default() }
    }

    /// Calls `job(0)`, and `job(slot)` for some other slots below `slots` on other threads. While
    /// the workers serve another caller, there are no others. `job` must not unwind.
    pub fn run(&self, slots: usize, job: Job<'_>) {
        let Some(crew) = self.take_crew() else { return job(0) };
        crew.run(slots, job);
        self.idle.with(|slot| slot.crew = Some(crew));
    }

    fn take_crew(&self) -> Option<Crew> {
        let generation = fork::generation();
        let (started_in, crew) =
            self.idle.with(|slot| (slot.generation.replace(generation), slot.crew.take()));
        if started_in == Some(generation) { crew } else { Some(Crew::start(self.count)) }
    }
}

impl Crew {
    fn start(count: usize) -> Self {
        let board = Arc::<Board>::default();
        let mut threads = Vec::new();
        for slot in 1..=count {
            let board = board.clone();
            match spawn(format!("tenon-{slot}"), move || board.serve(slot)) {
                Ok(thread) => threads.push(thread),
                Err(error) => {
                    log!(Warning, "running on {slot} of {} threads: {error}", count + 1);
                    break;
                }
            }
        }
        // A thread allocates as it starts, which must not happen in a later run of a fixed size.
        let mut spinner = Spinner::default();
        while board.started.load(Ordering::Acquire) < threads.len() {
            spinner.pause();
        }
        Self { generation: fork::generation(), board, threads }
    }

    fn run(&self, slots: usize, job: Job<'_>) {
        let board = &*self.board;
        // SAFETY: the last job is closed and empty, so nobody reads the cell. The reference
        // outlives its uses, because this function waits for every worker that joins.
        unsafe {
            *board.job.get() = Some((std::mem::transmute::<Job<'_>, Job<'static>>(job), slots));
        }
        board.state.fetch_add(NEXT_JOB + OPEN, Ordering::SeqCst);
        if board.sleepers.load(Ordering::SeqCst) > 0 {
            self.threads.iter().take(slots - 1).for_each(|worker| worker.thread().unpark());
        }
        job(0);
        board.state.fetch_and(!OPEN, Ordering::Relaxed);
        let mut spinner = Spinner::default();
        while !board.state.load(Ordering::Acquire).is_multiple_of(OPEN) {
            spinner.pause();
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.threads);
        if self.generation != fork::generation() {
            // These threads exist only in an ancestor: joining or detaching them is undefined.
            return std::mem::forget(threads);
        }
        self.board.retired.store(true, Ordering::SeqCst);
        threads.iter().for_each(|worker| worker.thread().unpark());
        for worker in threads {
            // Jobs do not unwind, so there is no panic to pass on.
            let _ = worker.join();
        }
    }
}

impl Board {
    fn serve(&self, slot: usize) {
        self.started.fetch_add(1, Ordering::Release);
        let mut last_job = 0;
        while let Some(job_number) = self.wait_for_job_after(last_job) {
            last_job = job_number;
            let this_job_open = job_number * NEXT_JOB + OPEN;
            let join = |state| (state & !(OPEN - 1) == this_job_open).then_some(state + 1);
            if self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, join).is_ok() {
                // SAFETY: the cell is not written while a worker is counted inside the job.
                if let Some((job, slots)) = unsafe { *self.job.get() }
                    && slot < slots
                {
                    job(slot);
                }
                self.state.fetch_sub(1, Ordering::Release);
            }
        }
    }

    /// Gives the number of a newer job, or `None` once the crew is retired.
    fn wait_for_job_after(&self, last_job: u64) -> Option<u64> {
        let current_job = || self.state.load(Ordering::SeqCst) / NEXT_JOB;
        let mut spinner = Spinner::default();
        while !self.retired.load(Ordering::SeqCst) {
            let job_number = current_job();
            if job_number != last_job {
                return Some(job_number);
            }
            if spinner.pause() > SPIN_TIME {
                // A caller opens its job and then reads `sleepers`; this does the reverse, so at
                // least one of the two sees the other.
                self.sleepers.fetch_add(1, Ordering::SeqCst);
                if current_job() == last_job {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, Ordering::SeqCst);
            }
        }
        None
    }
}

/// Busy waiting that lets other threads have the core when there are more of them than cores.
#[derive(Default)]
struct Spinner {
    spins: u32,
    since: Option<Instant>,
    waited: Duration,
}

impl Spinner {
    /// Pauses for a moment, and gives roughly how long this spinner has waited in all.
    fn pause(&mut self) -> Duration {
        std::hint::spin_loop();
        self.spins = self.spins.wrapping_add(1);
        if self.spins.is_multiple_of(SPINS_PER_YIELD) {
            thread::yield_now();
            self.waited = self.since.get_or_insert_with(Instant::now).elapsed();
        }
        self.waited
    }
}
