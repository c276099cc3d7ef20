//! SSD's prior boxes, which follow from the sizes of a feature map and of its image.

use crate::error::{Result, bail, ensure};
use crate::memory::Ration;
use crate::ops::Inputs;
use crate::ops::constant::known;
use crate::ops::lists::room_for;
use crate::ops::table::{Built, NodeSpec};
use crate::tensor::{Tensor, element_count};

/// Each is compared with all the others. Detectors have a handful.
const MOST_RATIOS: usize = 1 << 10;

struct Priors {
    /// The width and height of each box of a cell, in the image's pixels.
    sizes: Vec<[f32; 2]>,
    /// Between cells, across and down, unless they follow from the sizes.
    steps: Option<[f32; 2]>,
    offset: f32,
    clips: bool,
}

pub fn build(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    let steps = attributes.float("step_w")?.zip(attributes.float("step_h")?);
    let priors = Priors {
        sizes: sizes(spec)?,
        steps: steps.map(<[f32; 2]>::from).filter(|steps| !steps.contains(&0.0)),
        offset: attributes.float("offset")?.unwrap_or(0.5),
        clips: attributes.flag("clip", false)?,
    };
    known(&[], move |inputs| priors.boxes(inputs))
}

fn sizes(spec: &NodeSpec) -> Result<Vec<[f32; 2]>> {
    let list = |name| spec.attributes.floats(name).map(Option::unwrap_or_default);
    let (small, large) = (list("min_sizes")?, list("max_sizes")?);
    ensure!(
        !small.is_empty() && (large.is_empty() || large.len() == small.len()),
        InvalidArgument,
        "min_sizes is {small:?} and max_sizes {large:?}; expected some, and as many or none"
    );
    let (given, mut ratios) = (list("aspect_ratios")?, vec![1.0_f32]);
    ensure!(
        given.len() <= MOST_RATIOS,
        Unsupported,
        "aspect_ratios has {} values; at most {MOST_RATIOS} are supported",
        given.len()
    );
    for &ratio in given {
        if ratios.iter().all(|seen| (seen - ratio).abs() >= 1e-6) {
            ratios.push(ratio);
            ratios.extend(spec.attributes.flag("flip", false)?.then_some(1.0 / ratio));
        }
    }
    let squares_first = spec.attributes.flag("min_max_aspect_ratios_order", false)?;
    let mut sizes = room_for(small.len() * (ratios.len() + 1))?;
    for (index, &size) in small.iter().enumerate() {
        let place = sizes.len() + if squares_first { 1 } else { ratios.len() };
        sizes.extend(ratios.iter().map(|ratio| [size * ratio.sqrt(), size / ratio.sqrt()]));
        if let Some(large) = large.get(index) {
            sizes.insert(place, [(size * large).sqrt(); 2]);
        }
    }
    Ok(sizes)
}

impl Priors {
    fn boxes(&self, inputs: &Inputs) -> Result<Tensor> {
        let (map, image) = (inputs[0].shape(), inputs[1].shape());
        let (&[_, _, rows, columns], &[_, _, height, width]) = (map, image) else {
            bail!(InvalidArgument, "the inputs have shapes {map:?} and {image:?}; expected 4 axes");
        };
        let image = [width as f32, height as f32];
        let steps = self.steps.unwrap_or([image[0] / columns as f32, image[1] / rows as f32]);
        let shape = [rows, columns, self.sizes.len(), 4];
        Ration::take(element_count(&shape)?.saturating_mul(size_of::<f32>()))?;
        let mut edges = room_for(element_count(&shape)?)?;
        for cell in (0..rows * columns).map(|cell| [cell % columns, cell / columns]) {
            for size in &self.sizes {
                edges.extend([(0, -0.5), (1, -0.5), (0, 0.5), (1, 0.5)].map(|(axis, side)| {
                    let centre = (cell[axis] as f32 + self.offset) * steps[axis];
                    let edge = (centre + side * size[axis]) / image[axis];
                    if self.clips { edge.clamp(0.0, 1.0) } else { edge }
                }));
            }
        }
        Tensor::from_vec(&shape, edges)
    }
}
