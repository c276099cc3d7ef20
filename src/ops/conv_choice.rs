//! The choice of a convolution's method, within the budget for weights and the workspace limit.

use std::sync::Arc;

use super::operator::{Io, Site};
use crate::conv::{Filter, FilterShape, Forward, Freedom, Method, Spec, Sweep};
use crate::error::Result;
use crate::gemm::{Blocks, Setup, Storage, Unpacked};
use crate::memory::{Buffer, Region, Scratch};

/// The position of the weights among a convolution's inputs.
pub const WEIGHTS: usize = 1;

/// A convolution at one site.
pub struct Chooser<'a> {
    pub site: &'a Site<'a>,
    pub shape: FilterShape,
    pub sweep: Sweep,
    /// Its weights, if they are constant.
    pub filter: Option<&'a Arc<Filter>>,
}

/// A planned pass, for which no weights have been made yet.
pub struct Draft {
    pub pass: Forward,
    pub scratch: Scratch,
    method: Method,
    /// Where each run puts the weights, if the pass cannot read them as they are kept.
    room: Option<Region<f32>>,
}

pub enum Weights {
    Direct(Arc<Filter>),
    Transformed(Arc<Buffer>),
    /// They are `f16`, which only a product widens for itself.
    Widened(Arc<Filter>, Region<f32>),
    /// They may change, so each run packs them.
    Input(Unpacked, Region<f32>),
}

impl Chooser<'_> {
    /// The fastest pass within the limits, or else the leanest, with its weights.
    pub fn choose(&self) -> Result<(Draft, Weights)> {
        let draft = self.draft()?;
        if let Some(weights) = self.weights(&draft)? {
            return Ok((draft, weights));
        }
        let draft = self.draft_within(Freedom { winograd_bytes: 0, ..self.freedom() })?;
        let weights = self.weights(&draft)?.expect("direct weights take nothing from the budget");
        Ok((draft, weights))
    }

    /// What [`Self::choose`] tries first.
    pub fn draft(&self) -> Result<Draft> {
        self.draft_within(self.freedom())
    }

    fn storage(&self) -> Storage {
        self.filter.map_or(Storage::Single, |filter| filter.storage())
    }

    fn is_half(&self) -> bool {
        self.storage() == Storage::Half
    }

    fn rounds_sums(&self) -> bool {
        self.is_half() && self.site.tuning.half_partial_sums && self.shape.has_long_taps()
    }

    fn freedom(&self) -> Freedom {
        // Winograd's weights would lose too much as `f16`, so each run makes them from the others.
        let freedom = self.site.budget.freedom(self.filter.is_none() || self.is_half());
        // Its sums are not those of the convolution, so they cannot be rounded as promised.
        if self.rounds_sums() { Freedom { winograd_bytes: 0, ..freedom } } else { freedom }
    }

    fn draft_within(&self, freedom: Freedom) -> Result<Draft> {
        let methods = Method::by_speed(self.site.context.cpu(), self.shape, self.sweep, freedom);
        let drafts = methods.flat_map(|method| {
            method.block_sizes().iter().map(move |&blocks| self.plan(method, blocks))
        });
        self.site.tuning.first_that_fits(drafts, |draft| draft.scratch.bytes())
    }

    fn plan(&self, method: Method, blocks: Blocks) -> Result<Draft> {
        let (&Self { site, shape, sweep, .. }, mut scratch) = (self, Scratch::default());
        let setup =
            Setup { half_sums: self.rounds_sums(), ..site.tuning.setup(self.storage(), blocks) };
        let pass = Forward::new(site.context, Spec { shape, sweep, method, setup }, &mut scratch)?;
        let needs_room =
            self.filter.is_none() || self.is_half() && !matches!(method, Method::Gemm(_));
        let room = needs_room.then(|| scratch.reserve(&[pass.packing().size])).transpose()?;
        Ok(Draft { pass, scratch, method, room })
    }

    /// `None` if they would exceed the budget.
    fn weights(&self, draft: &Draft) -> Result<Option<Weights>> {
        let site = self.site;
        Ok(match (self.filter, draft.room, draft.method) {
            (None, room, _) => {
                let source = Filter::unpacked(site.inputs[WEIGHTS].layout, self.shape.groups);
                room.map(|room| Weights::Input(source, room))
            }
            (Some(filter), Some(room), _) => Some(Weights::Widened(filter.clone(), room)),
            (Some(filter), None, Method::Winograd(size)) => {
                filter.transformed(site.context, size, site.budget)?.map(Weights::Transformed)
            }
            (Some(filter), None, _) => Some(Weights::Direct(filter.clone())),
        })
    }
}

impl Weights {
    /// Their address for one run.
    ///
    /// # Safety
    /// The pass must be the one that they were chosen with, and `io` valid for its site.
    pub unsafe fn for_run(&self, pass: &Forward, io: Io) -> Result<*const f32> {
        match self {
            Self::Direct(filter) => Ok(filter.direct().as_ptr()),
            Self::Transformed(buffer) => Ok(buffer.as_ptr().cast()),
            Self::Widened(filter, room) => {
                let target = room.at(io.workspace, 0);
                // SAFETY: the room holds the weights in the pass's packing.
                unsafe { filter.widen(io.context, &pass.packing(), target) }?;
                Ok(target)
            }
            Self::Input(source, room) => {
                let target = room.at(io.workspace, 0);
                // SAFETY: the source describes the input, and the room holds it packed.
                unsafe { pass.packing().pack(io.context, source, io.input(WEIGHTS), target) }?;
                Ok(target)
            }
        }
    }
}
