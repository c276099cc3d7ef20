//! The settings that decide how buffers grow and shrink, and whose settings a handle follows.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use super::environment;
use crate::error::{Result, ensure};
use crate::fork::Lock;

/// How buffers grow and shrink. Start from `default()` or [`Self::process_default`], and set fields.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BufferPolicy {
    /// From 1 to 4. A host buffer that is too small, pinned or not, grows by at least this factor.
    pub host_growth_factor: f64,
    /// The same for a buffer on a device.
    pub device_growth_factor: f64,
    /// From 0, which never shrinks, to 1. A use of less than this share of a buffer is a low one.
    pub shrink_threshold: f64,
    /// At least 1. An arena or a workspace shrinks after this many low uses in a row.
    pub shrink_delay: usize,
    /// Whether transfers to and from devices avoid pinned memory.
    pub restrict_pinned_memory: bool,
}

impl Default for BufferPolicy {
    fn default() -> Self {
        Self {
            host_growth_factor: 1.1,
            device_growth_factor: 1.1,
            shrink_threshold: 0.5,
            // Even if only one use in twenty is large, so long a gap is a two in a million chance.
            shrink_delay: 256,
            restrict_pinned_memory: false,
        }
    }
}

pub(super) const GROWTH_FACTORS: RangeInclusive<f64> = 1.0..=4.0;
pub(super) const SHRINK_THRESHOLDS: RangeInclusive<f64> = 0.0..=1.0;

struct Defaults {
    /// `None` until it is set, or the environment has been read without an error.
    current: Option<BufferPolicy>,
    /// The last that was applied to existing handles too.
    applied: Option<BufferPolicy>,
}

static DEFAULTS: Lock<Defaults> = Lock::new(Defaults { current: None, applied: None });

/// How often a default has been applied to existing handles. It changes only under the lock.
static APPLICATIONS: AtomicU64 = AtomicU64::new(0);

impl BufferPolicy {
    /// Refuses a setting that is out of its range, or NaN.
    pub fn check(&self) -> Result<()> {
        for (name, value, range) in [
            ("host_growth_factor", self.host_growth_factor, GROWTH_FACTORS),
            ("device_growth_factor", self.device_growth_factor, GROWTH_FACTORS),
            ("shrink_threshold", self.shrink_threshold, SHRINK_THRESHOLDS),
        ] {
            let (least, most) = (range.start(), range.end());
            ensure!(
                range.contains(&value),
                InvalidArgument,
                "{name} is {value}; expected {least} to {most}"
            );
        }
        ensure!(self.shrink_delay > 0, InvalidArgument, "shrink_delay is 0; expected at least 1");
        Ok(())
    }

    /// The policy of new handles that are given none. Until one is set, it is `default()` with what
    /// the `TENON_` environment variables say, and a bad value there is an error.
    pub fn process_default() -> Result<Self> {
        HeldPolicy::inherited().map(|held| held.policy)
    }

    /// Makes this the policy of new handles that are given none. Existing ones keep theirs.
    pub fn set_process_default(self) -> Result<()> {
        self.check()?;
        DEFAULTS.with(|defaults| defaults.current = Some(self));
        Ok(())
    }

    /// As [`Self::set_process_default`], but existing handles that were given no policy change too.
    pub fn apply_to_process(self) -> Result<()> {
        self.check()?;
        DEFAULTS.with(|defaults| {
            *defaults = Defaults { current: Some(self), applied: Some(self) };
            APPLICATIONS.fetch_add(1, Ordering::Relaxed);
        });
        Ok(())
    }
}

/// A handle's policy: one that it was given, or the process's default as it was when it was made.
#[derive(Clone, Copy, Debug)]
pub struct HeldPolicy {
    policy: BufferPolicy,
    /// For a default, how many had been applied before it was taken.
    inherited_at: Option<u64>,
}

impl HeldPolicy {
    pub fn own(policy: BufferPolicy) -> Result<Self> {
        policy.check()?;
        Ok(Self { policy, inherited_at: None })
    }

    pub fn inherited() -> Result<Self> {
        DEFAULTS.with(|defaults| {
            let policy = match defaults.current {
                Some(policy) => policy,
                None => {
                    *defaults.current.insert(environment::policy(&|name| std::env::var_os(name))?)
                }
            };
            Ok(Self { policy, inherited_at: Some(APPLICATIONS.load(Ordering::Relaxed)) })
        })
    }

    /// The settings that hold now. Ask at each use, since [`BufferPolicy::apply_to_process`] may
    /// have changed them.
    pub fn get(&self) -> BufferPolicy {
        if self.inherited_at.is_none_or(|count| count == APPLICATIONS.load(Ordering::Relaxed)) {
            return self.policy;
        }
        DEFAULTS.with(|defaults| defaults.applied).unwrap_or(self.policy)
    }
}
