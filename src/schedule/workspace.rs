//! Holds a plan's kernels to the session's limits on their workspace.

use std::borrow::Cow;

use crate::error::{Result, ensure};
use crate::graph::Operation;
use crate::log::log;
use crate::ops::Tuning;

/// The tuning for one plan's kernels, in which a proportion has become a limit in bytes.
/// `unlimited` measures the workspace of the plan's kernels under a tuning.
pub fn aim(
    tuning: &Tuning,
    unlimited: impl FnOnce(&Tuning) -> Result<usize>,
) -> Result<Cow<'_, Tuning>> {
    let Some(proportion) = tuning.workspace_proportion.filter(|&share| share < 1.0) else {
        return Ok(Cow::Borrowed(tuning));
    };
    let free = Tuning { workspace_limit_bytes: None, ..tuning.clone() };
    let share = (unlimited(&free)? as f64 * proportion) as usize;
    let limit = tuning.workspace_limit_bytes.map_or(share, |limit| limit.min(share));
    Ok(Cow::Owned(Tuning { workspace_limit_bytes: Some(limit), ..free }))
}

/// Judges the workspace of an operation's kernel, which is the leanest if it misses its aim. Only a
/// limit that the user gave in bytes is an error to miss: nobody can know a proportion's least value.
pub fn check(given: &Tuning, aimed: &Tuning, operation: &Operation, bytes: usize) -> Result<()> {
    let limit = given.workspace_limit_bytes.unwrap_or(usize::MAX);
    ensure!(
        bytes <= limit,
        OutOfMemory,
        "its leanest kernel needs {bytes} bytes of workspace, but workspace_limit_bytes is {limit}"
    );
    if let Some(share) = aimed.workspace_limit_bytes.filter(|&share| bytes > share) {
        let Operation { op_type, name, .. } = operation;
        log!(
            Warning,
            "{op_type} node {name:?} takes {bytes} bytes of workspace with its leanest kernel, \
             more than the {share} that workspace_proportion allows"
        );
    }
    Ok(())
}
