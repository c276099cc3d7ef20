//! Operators that repeat, shuffle or crop elements in a way that a few views and a copy can.

use super::builder::{Builder, Value};
use super::composite::{Arguments, Composite};
use super::inputs::checked_axes;
use super::table::{Built, Definition, Dtypes, NodeSpec};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{checked_shape, element_count};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("CenterCropPad", 2..=2, center_crop_pad)
        .attributes(&["axes"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("DepthToSpace", 1..=1, |spec| blocks(spec, Blocks::depth_to_space))
        .attributes(&["blocksize", "mode"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("SpaceToDepth", 1..=1, |spec| blocks(spec, Blocks::space_to_depth))
        .attributes(&["blocksize", "mode"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Tile", 2..=2, |_| Composite::new(tile).deciding(&[1]).moving().built())
        .dtypes(Dtypes::Any)
        .differentiable(),
];

/// Each axis that repeats gets another before it, along which the input is broadcast.
fn tile(builder: &mut dyn Builder, inputs: &Arguments) -> Result<Value> {
    let shape = builder.shape(inputs.at(0));
    let repeats = inputs.operands(builder).ints(1, "repeats")?.unwrap_or_default();
    ensure!(
        repeats.len() == shape.len() && repeats.iter().all(|&count| count >= 0),
        InvalidArgument,
        "repeats is {repeats:?}; expected a count for each axis of {shape:?}"
    );
    let (mut spread, mut repeated, mut tiled) = (Vec::new(), Vec::new(), Vec::new());
    for (&size, count) in shape.iter().zip(checked_shape(&repeats)?) {
        spread.extend((count != 1).then_some(1).into_iter().chain([size]));
        repeated.extend((count != 1).then_some(count).into_iter().chain([size]));
        tiled.push(element_count(&[count, size])?);
    }
    let operands = [builder.reshape(inputs.at(0), &spread)?, builder.ints(repeated)?];
    let expanded = builder.node("Expand", &operands, &[])?;
    builder.reshape(expanded, &tiled)
}

/// How square blocks of pixels correspond to channels.
#[derive(Clone, Copy)]
struct Blocks {
    size: usize,
    /// Whether the pixels of one block and channel lie side by side in depth.
    is_channel_major: bool,
}

/// A shape to split the input into, an order for its axes, and a shape to merge those into.
type Shuffle = ([usize; 6], [usize; 6], [usize; 4]);

fn blocks(spec: &NodeSpec, shuffle: fn(Blocks, [usize; 4]) -> Option<Shuffle>) -> Built {
    let size = spec.attributes.required_int("blocksize")?;
    ensure!(
        (1..1 << 20).contains(&size),
        InvalidArgument,
        "blocksize is {size}; expected 1 to 2^20"
    );
    let is_channel_major = match spec.attributes.string("mode")?.unwrap_or("DCR") {
        "DCR" => false,
        "CRD" => true,
        other => bail!(InvalidArgument, "mode is {other:?}; expected \"DCR\" or \"CRD\""),
    };
    let blocks = Blocks { size: size as usize, is_channel_major };
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let shape = builder.shape(inputs.at(0));
        let found = shape[..].try_into().ok().and_then(|shape| shuffle(blocks, shape));
        let (split, order, merged) = found.ok_or_else(|| {
            error!(
                InvalidArgument,
                "the input has shape {shape:?}; expected [N, C, H, W] in whole blocks of {size}"
            )
        })?;
        let split = builder.reshape(inputs.at(0), &split)?;
        let shuffled = builder.transpose(split, &order)?;
        builder.reshape(shuffled, &merged)
    };
    Composite::new(rule).moving().built()
}

impl Blocks {
    fn depth_to_space(self, [n, depth, h, w]: [usize; 4]) -> Option<Shuffle> {
        let (b, c) = (self.size, depth / (self.size * self.size));
        let merged = [n, c, h.checked_mul(b)?, w.checked_mul(b)?];
        (c * b * b == depth).then_some(match self.is_channel_major {
            true => ([n, c, b, b, h, w], [0, 1, 4, 2, 5, 3], merged),
            false => ([n, b, b, c, h, w], [0, 3, 4, 1, 5, 2], merged),
        })
    }

    fn space_to_depth(self, [n, c, height, width]: [usize; 4]) -> Option<Shuffle> {
        let (b, h, w) = (self.size, height / self.size, width / self.size);
        let order = if self.is_channel_major { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
        let merged = [n, c.checked_mul(b * b)?, h, w];
        ([h * b, w * b] == [height, width]).then_some(([n, c, h, b, w, b], order, merged))
    }
}

/// Where the difference is odd, the end loses or gains the extra element.
fn center_crop_pad(spec: &NodeSpec) -> Built {
    let axes = spec.attributes.ints("axes")?.map(<[i64]>::to_vec);
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let old = builder.shape(inputs.at(0));
        let new =
            checked_shape(&inputs.operands(builder).ints(1, "the shape")?.unwrap_or_default())?;
        let all = || Ok((0..old.len()).collect());
        let axes = axes.as_ref().map_or_else(all, |axes| checked_axes(axes, old.len()))?;
        ensure!(
            new.len() == axes.len(),
            InvalidArgument,
            "the shape is {new:?}; expected a size for each of the axes {axes:?}"
        );
        let (mut starts, mut ends, mut pads) =
            (vec![0; old.len()], old.clone(), vec![0; 2 * old.len()]);
        for (axis, size) in axes.into_iter().zip(new) {
            starts[axis] = old[axis].saturating_sub(size) / 2;
            ends[axis] = old[axis].min(starts[axis] + size);
            let missing = size.saturating_sub(old[axis]);
            (pads[axis], pads[old.len() + axis]) = (missing / 2, missing.div_ceil(2));
        }
        let operands = [inputs.at(0), builder.ints(starts)?, builder.ints(ends)?];
        let operands = [builder.node("Slice", &operands, &[])?, builder.ints(pads)?];
        builder.node("Pad", &operands, &[])
    };
    Composite::new(rule).deciding(&[1]).moving().built()
}
