//! The choice of a tile and slices by timing those that the model likes best.

use std::time::Duration;

use super::choice::Chooser;
use super::{Convolution, Operands};
use crate::context::Context;
use crate::error::Result;

const MOST_CANDIDATES: usize = 8;
/// Each is timed over a few launches, so that the gaps between them count as they will in use.
const LAUNCHES: usize = 4;
const ROUNDS: usize = 2;

impl Convolution {
    /// Changes to the choice that is fastest on these operands. It allocates, waits, and writes D.
    ///
    /// # Safety
    /// As for [`Self::launch`], on the context's stream.
    pub unsafe fn tune(&mut self, context: &Context, operands: &Operands) -> Result<()> {
        let (gpu, options) = (context.stream()?.gpu(), self.options);
        let candidates =
            Chooser { gpu, geometry: &self.geometry, options: &options }.candidates()?;
        let mut best = (Duration::MAX, self.choice);
        for choice in candidates.into_iter().take(MOST_CANDIDATES) {
            self.choice = choice;
            // SAFETY: the caller vouches for the operands.
            let time = self.check_grid().and_then(|()| unsafe { self.time(context, operands) });
            self.choice = best.1;
            best = std::cmp::min_by_key(best, (time?, choice), |&(time, _)| time);
        }
        self.choice = best.1;
        Ok(())
    }

    /// The first round also loads the kernels.
    unsafe fn time(&self, context: &Context, operands: &Operands) -> Result<Duration> {
        let stream = context.stream()?;
        let workspace = context.allocate_on_gpu(self.workspace_bytes(&operands.a, &operands.b)?)?;
        // SAFETY: the caller vouches for the operands, and the workspace is new.
        let launch = |_| unsafe { self.launch(stream, operands, workspace.start()) };
        (0..ROUNDS).try_fold(Duration::MAX, |least, _| {
            Ok(least.min(stream.time(|| (0..LAUNCHES).try_for_each(launch))?))
        })
    }
}
