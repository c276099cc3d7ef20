//! The CPU: its instruction sets, caches and threads.

pub(crate) mod amx;
pub(crate) mod avx2_bytes;
pub(crate) mod halves;
mod isa;
mod pool;
pub(crate) mod prefetch;
pub(crate) mod simd;
mod spawn;
mod workers;

pub use isa::Isa;
pub use pool::HostPool;
pub(crate) use pool::{MAX_THREADS, Shared, ThreadPool, share};
pub(crate) use spawn::spawn;

/// Bytes in a cache line of the x86-64 and Arm server cores that the kernels are tuned for.
pub(crate) const CACHE_LINE: usize = 64;

/// How many threads can really run at once, given the affinity mask and the cgroup's quota.
pub(crate) fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS)
}

/// Bytes in one core's level-2 cache.
pub(crate) fn l2_cache_bytes() -> usize {
    /// The smallest among current server cores, for systems that do not say.
    const USUAL: usize = 512 << 10;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: `sysconf` has no preconditions.
        let reported = unsafe { libc::sysconf(libc::_SC_LEVEL2_CACHE_SIZE) };
        if reported > 0 {
            // Larger figures belong to a cache that several cores share.
            return (reported as usize).clamp(USUAL / 2, 4 * USUAL);
        }
    }
    USUAL
}

pub(super) fn model_name() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = info.lines().find(|line| line.starts_with("model name"));
    let name = line.and_then(|line| line.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}
