//! Files of a scheduler's diagrams.

use std::path::Path;

use super::output;
use crate::error::Result;
use crate::schedule::{Diagram, Scheduler};

/// Draws a diagram into a file.
pub fn save(path: &Path, scheduler: &Scheduler, diagram: Diagram) -> Result<()> {
    output::save(path, diagram.draw(scheduler)?.as_bytes(), &[])
}
