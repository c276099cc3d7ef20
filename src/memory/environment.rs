//! The environment variables that give the process's first buffer policy.

use std::ffi::OsString;
use std::ops::RangeInclusive;

use super::policy::{BufferPolicy, GROWTH_FACTORS, SHRINK_THRESHOLDS};
use crate::error::{Result, error};

/// The built-in policy with the variables that `lookup` finds. An empty one counts as not set.
pub fn policy(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<BufferPolicy> {
    let (variables, usual) = (Variables(lookup), BufferPolicy::default());
    let both = variables.number("TENON_BUFFER_GROWTH_FACTOR", GROWTH_FACTORS)?;
    let host = variables.number("TENON_HOST_BUFFER_GROWTH_FACTOR", GROWTH_FACTORS)?;
    let device = variables.number("TENON_DEVICE_BUFFER_GROWTH_FACTOR", GROWTH_FACTORS)?;
    let threshold = variables.number("TENON_BUFFER_SHRINK_THRESHOLD", SHRINK_THRESHOLDS)?;
    let delay = variables.count("TENON_BUFFER_SHRINK_DELAY")?;
    let restricted = variables.switch("TENON_RESTRICT_PINNED_MEMORY")?;
    Ok(BufferPolicy {
        host_growth_factor: host.or(both).unwrap_or(usual.host_growth_factor),
        device_growth_factor: device.or(both).unwrap_or(usual.device_growth_factor),
        shrink_threshold: threshold.unwrap_or(usual.shrink_threshold),
        shrink_delay: delay.unwrap_or(usual.shrink_delay),
        restrict_pinned_memory: restricted.unwrap_or(usual.restrict_pinned_memory),
    })
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn number(&self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.read(name, &expected, |text| text.parse().ok().filter(|value| range.contains(value)))
    }

    fn count(&self, name: &str) -> Result<Option<usize>> {
        self.read(name, "a whole number from 1", |text| text.parse().ok().filter(|&n| n > 0))
    }

    fn switch(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "1, true, on, yes, 0, false, off or no", |text| {
            match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "on" | "yes" => Some(true),
                "0" | "false" | "off" | "no" => Some(false),
                _ => None,
            }
        })
    }

    fn read<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.0(name).filter(|text| !text.is_empty()) else { return Ok(None) };
        let value = text.to_str().map(str::trim).and_then(parse);
        let refusal = || error!(InvalidArgument, "{name} is {text:?}; expected {expected}");
        value.map(Some).ok_or_else(refusal)
    }
}
