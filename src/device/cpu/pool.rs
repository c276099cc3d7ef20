//! Splits a loop over threads: Tenon's own, or the host's.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::workers::Workers;
use crate::error::{Result, ensure};
use crate::fork::Lock;
use crate::panic;

/// More threads than any one kernel can use; a larger request is a mistake.
pub const MAX_THREADS: usize = 1024;

/// A loop is dealt into this many ranges at most, which keeps their counters on the stack.
const MAX_RANGES: usize = 32;

/// Threads that belong to the host, used in place of Tenon's.
///
/// # Safety
/// Kernels index memory by `index`, so `run` must keep its contract exactly.
pub unsafe trait HostPool: Send + Sync {
    /// Calls `job(index)` once for each `index` below `count`, on any threads and in any order,
    /// and returns when all calls have returned. They never wait for one another.
    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync));
}

pub struct ThreadPool {
    threads: usize,
    runner: Runner,
}

enum Runner {
    Own(Workers),
    Host(Arc<dyn HostPool>),
}

/// The tasks that one thread starts on, in a cache line of their own.
#[repr(align(64))]
#[derive(Default)]
struct TaskRange {
    taken: AtomicUsize,
}

impl ThreadPool {
    /// A pool of `threads`, the caller's among them. None starts before it has work.
    pub fn new(threads: usize, host: Option<Arc<dyn HostPool>>) -> Self {
        let runner = host.map_or_else(|| Runner::Own(Workers::new(threads - 1)), Runner::Host);
        Self { threads, runner }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether a task may wait for another that has begun. A host's pool may have begun that one
    /// further down the same stack.
    pub fn allows_waiting(&self) -> bool {
        matches!(self.runner, Runner::Own(_))
    }

    /// Calls `body(task, slot)` for each task below `tasks`. A slot is a number below
    /// [`Self::threads`] that no two calls hold at once, for indexing scratch memory.
    ///
    /// Each thread starts on its own contiguous range, so that in consecutive loops over the same
    /// data it finds its part in its own cache. It then helps the others finish theirs.
    pub fn for_each(&self, tasks: usize, body: impl Fn(usize, usize) + Sync) -> Result<()> {
        if self.threads.min(tasks) <= 1 {
            (0..tasks).for_each(|task| body(task, 0));
            return Ok(());
        }
        self.spread(tasks, &body)
    }

    /// Calls `body(range, slot)` on ranges that cover `0..count`, of about `grain` items or more each.
    pub fn for_ranges(
        &self,
        count: usize,
        grain: usize,
        body: impl Fn(Range<usize>, usize) + Sync,
    ) -> Result<()> {
        /// Enough pieces that a thread which falls behind can be helped.
        const TASKS_PER_THREAD: usize = 8;
        let most = if self.threads == 1 { 1 } else { self.threads * TASKS_PER_THREAD };
        let tasks = (count / grain.max(1)).clamp(1, most).min(count);
        self.for_each(tasks, |task, slot| body(share(count, tasks, task), slot))
    }

    fn spread(&self, tasks: usize, body: &(dyn Fn(usize, usize) + Sync)) -> Result<()> {
        let slots = self.threads.min(tasks);
        let ranges: [TaskRange; MAX_RANGES] = Default::default();
        let ranges = &ranges[..slots.min(MAX_RANGES)];
        let failure = Lock::new(None);
        let job = |slot| {
            let outcome = panic::catch(|| {
                take_tasks(ranges, tasks, slot, body);
                Ok(())
            });
            if let Err(error) = outcome {
                failure.with(|failure| *failure = Some(error));
            }
        };
        match &self.runner {
            Runner::Own(workers) => workers.run(slots, &job),
            Runner::Host(host) => host.run(slots, &job),
        }
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let ran = ranges.iter().all(|range| range.taken.load(Ordering::Relaxed) > 0);
        ensure!(ran, InvalidArgument, "the host's thread pool returned without running its jobs");
        Ok(())
    }
}

fn take_tasks(ranges: &[TaskRange], tasks: usize, slot: usize, body: &dyn Fn(usize, usize)) {
    for turn in 0..ranges.len() {
        let index = (slot + turn) % ranges.len();
        let range = share(tasks, ranges.len(), index);
        loop {
            let task = range.start + ranges[index].taken.fetch_add(1, Ordering::Relaxed);
            if task >= range.end {
                break;
            }
            body(task, slot);
        }
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ThreadPool({})", self.threads)
    }
}

/// Part `index` of `0..count`, cut into `parts` whose lengths differ by at most one.
#[inline]
pub fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let (length, longer) = (count / parts, count % parts);
    let start = index * length + index.min(longer);
    start..start + length + usize::from(index < longer)
}

/// Lets the tasks of one loop share raw pointers. Each task must write only its own part.
#[derive(Clone, Copy)]
pub struct Shared<T>(pub T);

// SAFETY: a pointer is harmless to share; each dereference is an `unsafe` block of its own.
unsafe impl<T: Copy> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    /// A closure that named the field would capture it alone, without this wrapper.
    pub fn get(&self) -> T {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use super::*;
    use crate::ErrorKind;
    use crate::fork::tests::holds_in_child;

    fn runs_each_task_once(pool: &ThreadPool, tasks: usize) -> bool {
        let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        let held: Vec<_> = (0..pool.threads()).map(|_| AtomicBool::new(false)).collect();
        let outcome = pool.for_each(tasks, |task, slot| {
            assert!(!held[slot].swap(true, Ordering::SeqCst));
            counts[task].fetch_add(1, Ordering::Relaxed);
            held[slot].store(false, Ordering::SeqCst);
        });
        outcome.is_ok() && counts.iter().all(|count| count.load(Ordering::Relaxed) == 1)
    }

    /// Keeps the caller in its task until a worker has taken the other one.
    fn with_a_worker(pool: &ThreadPool, on_worker: impl Fn() + Sync) -> Result<()> {
        let arrived = AtomicBool::new(false);
        pool.for_each(2, |_, slot| {
            if slot != 0 {
                arrived.store(true, Ordering::SeqCst);
                on_worker();
            }
            while !arrived.load(Ordering::SeqCst) {
                std::thread::yield_now();
            }
        })
    }

    #[test]
    fn every_task_runs_once_whoever_calls() {
        for threads in [1, 2, 3, 40] {
            let pool = ThreadPool::new(threads, None);
            std::thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| assert!((0..200).all(|n| runs_each_task_once(&pool, n))));
                }
            });
        }
    }

    #[test]
    fn sleeping_workers_wake() {
        let pool = ThreadPool::new(2, None);
        for _ in 0..3 {
            with_a_worker(&pool, || ()).unwrap();
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[test]
    fn a_loop_inside_a_loop_runs() {
        let pool = ThreadPool::new(2, None);
        pool.for_each(4, |_, _| assert!(runs_each_task_once(&pool, 9))).unwrap();
    }

    #[test]
    fn a_panic_on_a_worker_is_an_error_and_the_pool_goes_on() {
        let pool = ThreadPool::new(2, None);
        let error = with_a_worker(&pool, || panic!("on a worker")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.to_string().contains("on a worker"));
        with_a_worker(&pool, || ()).unwrap();
    }

    #[test]
    #[cfg_attr(emulated, ignore = "qemu-user cannot start a thread in a forked child")]
    fn a_forked_child_gets_workers_of_its_own() {
        let pool = ThreadPool::new(2, None);
        with_a_worker(&pool, || ()).unwrap();
        assert!(holds_in_child(|| with_a_worker(&pool, || ()).is_ok()));
        assert!(holds_in_child(move || {
            drop(pool);
            true
        }));
    }

    #[test]
    fn a_host_pool_may_run_jobs_in_any_order_but_must_run_them() {
        struct Backwards(bool);
        // SAFETY: the jobs run once each, or not at all, which the pool must notice.
        unsafe impl HostPool for Backwards {
            fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
                (0..count).rev().filter(|_| self.0).for_each(job);
            }
        }
        assert!(runs_each_task_once(&ThreadPool::new(4, Some(Arc::new(Backwards(true)))), 50));
        let lazy = ThreadPool::new(4, Some(Arc::new(Backwards(false))));
        assert!(lazy.for_each(8, |_, _| ()).is_err());
    }
}
