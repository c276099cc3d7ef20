//! `RotaryEmbedding`: turns pairs of a head's values by angles that depend on the token's position.

use super::standard::split_heads;
use crate::error::{Result, bail, ensure};
use crate::ops::indices::{Indices, ensure_integers, require_row_major};
use crate::ops::inputs::ensure_fits;
use crate::ops::normalize::GRAIN;
use crate::ops::table::{Built, Definition, built};
use crate::ops::{Inputs, Io, Kernel, NodeSpec, Operator, Placement, Site, TensorType};
use crate::sort;
use crate::tensor::Layout;

pub const DEFINITION: Definition = Definition::new("RotaryEmbedding", 3..=4, rotary).attributes(&[
    "interleaved",
    "num_heads",
    "rotary_embedding_dim",
]);

const COSINES: usize = 1;
const SINES: usize = 2;
const POSITIONS: usize = 3;

fn rotary(spec: &NodeSpec) -> Built {
    let count = |name| match spec.attributes.int(name)?.unwrap_or(0) {
        count @ ..0 => bail!(InvalidArgument, "{name} is {count}; expected 0 or more"),
        count => Ok(Some(count as usize).filter(|&count| count > 0)),
    };
    built(Rotary {
        is_interleaved: spec.attributes.flag("interleaved", false)?,
        heads: count("num_heads")?,
        turned: count("rotary_embedding_dim")?,
    })
}

#[derive(Debug)]
struct Rotary {
    /// Whether a pair is two neighbours, or else one value from each half of those that turn.
    is_interleaved: bool,
    heads: Option<usize>,
    /// How many of a head's values turn, if not all.
    turned: Option<usize>,
}

impl Rotary {
    /// The input or the output as `[batch, sequence, heads, size]`.
    fn by_token(&self, layout: &Layout) -> Result<Layout> {
        let by_head = match (&layout.shape[..], self.heads) {
            ([_, _, _, _], _) => layout.clone(),
            ([_, _, width], Some(heads)) if width % heads == 0 => split_heads(layout, heads),
            (shape, _) => bail!(
                InvalidArgument,
                "the input has shape {shape:?}; expected 4 axes, or 3 whose last num_heads divides"
            ),
        };
        Ok(by_head.select(&[0, 2, 1, 3]))
    }

    /// The input's layout, but with its last axis innermost and no gaps.
    fn layout(inputs: &Inputs) -> Layout {
        let (input, mut order) = (inputs[0].layout, inputs[0].layout.order());
        sort::by_key(&mut order, |&axis| axis + 1 == input.rank());
        Layout::dense(&input.shape, &order)
    }
}

impl Operator for Rotary {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Inputs(inputs.0[..POSITIONS].to_vec()).ensure_f32()?;
        let shape = self.by_token(inputs[0].layout)?.shape;
        let (size, turned) = (shape[3], self.turned.unwrap_or(shape[3]));
        ensure!(
            turned <= size && turned % 2 == 0,
            InvalidArgument,
            "{turned} of a head's {size} values are to turn; expected an even number, and no more"
        );
        let (cosines, sines, pairs) = (inputs[COSINES].shape(), inputs[SINES].shape(), turned / 2);
        let rank = if inputs.get(POSITIONS).is_some() { 2 } else { 3 };
        ensure!(
            cosines == sines && cosines.len() == rank && cosines[rank - 1] == pairs,
            InvalidArgument,
            "the caches have shapes {cosines:?} and {sines:?}; expected {rank} axes, ending in {pairs}"
        );
        match inputs.get(POSITIONS) {
            Some(positions) => {
                ensure_integers("the positions", positions)?;
                ensure_fits("position_ids", positions.shape(), &shape[..2])?;
            }
            None => ensure_fits("cos_cache", cosines, &[shape[0], shape[1], pairs])?,
        }
        Ok(vec![inputs[0].tensor_type()])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        match index {
            0 => (inputs[0].layout.strides.last() != Some(&1)).then(|| Self::layout(inputs)),
            _ => require_row_major(inputs[index]),
        }
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Self::layout(inputs)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (inputs, input) = (site.inputs, self.by_token(site.inputs[0].layout)?);
        let tokens = match inputs.get(POSITIONS) {
            Some(positions) => positions.shape(),
            None => &inputs[COSINES].shape()[..2],
        };
        Ok(Box::new(RotaryKernel {
            is_interleaved: self.is_interleaved,
            size: input.shape[3],
            pairs: self.turned.unwrap_or(input.shape[3]) / 2,
            entries: Layout::row_major(tokens).broadcast_to(&input.shape[..2]),
            positions: inputs.get(POSITIONS).map(|positions| Indices::new(POSITIONS, positions)),
            cached: inputs[COSINES].shape()[0],
            heads: [&input, &self.by_token(site.output)?].map(|layout| layout.select(&[0, 1, 2])),
        }))
    }
}

struct RotaryKernel {
    is_interleaved: bool,
    size: usize,
    pairs: usize,
    /// Where each token's heads start, in the input and in the output.
    heads: [Layout; 2],
    /// Each token's place among the positions, or without those, its row in the caches.
    entries: Layout,
    positions: Option<Indices>,
    cached: usize,
}

impl RotaryKernel {
    /// `index` counts through the tokens' heads, and the positions have been checked.
    unsafe fn turn(&self, io: Io, index: usize) {
        let (entry, pairs) =
            (self.entries.offset_of(index / self.heads[0].shape[2]) as usize, self.pairs);
        // SAFETY: the caller vouches for the head and for its row in the caches.
        let (input, output, cosines, sines) = unsafe {
            let row = self.positions.map_or(entry, |positions| positions.get(io, entry) as usize);
            let [from, to] = self.heads.each_ref().map(|heads| heads.offset_of(index));
            let cached =
                |input| std::slice::from_raw_parts(io.input::<f32>(input).add(row * pairs), pairs);
            (
                std::slice::from_raw_parts(io.input::<f32>(0).offset(from), self.size),
                std::slice::from_raw_parts_mut(io.output::<f32>().offset(to), self.size),
                cached(COSINES),
                cached(SINES),
            )
        };
        output[2 * pairs..].copy_from_slice(&input[2 * pairs..]);
        let angles = cosines.iter().zip(sines);
        let turned =
            |[x, y]: [f32; 2], (cos, sin): (&f32, &f32)| [cos * x - sin * y, sin * x + cos * y];
        if self.is_interleaved {
            let both = output.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0);
            both.zip(angles).for_each(|((result, &pair), angle)| *result = turned(pair, angle));
        } else {
            let (first, second) = output.split_at_mut(pairs);
            let both = first.iter_mut().zip(second).zip(input.iter().zip(&input[pairs..]));
            for (((first, second), (&x, &y)), angle) in both.zip(angles) {
                [*first, *second] = turned([x, y], angle);
            }
        }
    }
}

impl Kernel for RotaryKernel {
    fn name(&self) -> &'static str {
        "rotary"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        if let Some(positions) = self.positions {
            for entry in 0..positions.count {
                // SAFETY: it is below the count.
                let (position, rows) = (unsafe { positions.get(io, entry) }, self.cached);
                let fits = (0..rows as i64).contains(&position);
                ensure!(
                    fits,
                    InvalidArgument,
                    "position {position} is not in a cache of {rows} rows"
                );
            }
        }
        io.context.pool().for_ranges(self.heads[0].count(), GRAIN / self.size, |heads, _| {
            // SAFETY: tasks take separate heads.
            heads.for_each(|index| unsafe { self.turn(io, index) });
        })
    }
}
