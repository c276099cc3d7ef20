//! `NonMaxSuppression`: keeps the best of each set of overlapping boxes.

use std::cmp::Ordering;

use super::Halves;
use super::TensorType;
use super::eager::{Eager, built_eager};
use super::inputs::ensure_f32;
use super::lists::list_of;
use super::table::Definition;
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{Element, Tensor};

pub const DEFINITIONS: &[Definition] = &[Definition::new("NonMaxSuppression", 2..=5, |spec| {
    built_eager(Suppression { is_centred: spec.attributes.flag("center_point_box", false)? })
})
.attributes(&["center_point_box"])];

#[derive(Debug)]
struct Suppression {
    /// Whether a box is its centre and size, rather than two opposite corners.
    is_centred: bool,
}

/// The lower and upper edge along each axis.
#[derive(Clone, Copy)]
struct Edges([[f32; 2]; 2]);

impl Edges {
    fn area(self) -> f32 {
        self.0.iter().map(|[low, high]| (high - low).max(0.0)).product()
    }

    fn overlaps(self, other: Self, threshold: f32) -> bool {
        let shared = |axis: usize| {
            [self.0[axis][0].max(other.0[axis][0]), self.0[axis][1].min(other.0[axis][1])]
        };
        let shared = Self([shared(0), shared(1)]).area();
        shared > 0.0 && shared / (self.area() + other.area() - shared) > threshold
    }
}

/// The order of scores. Adding zero makes -0 equal to 0.
pub fn best_first(a: f32, b: f32) -> Ordering {
    (b + 0.0).total_cmp(&(a + 0.0))
}

/// An optional input of one value.
fn setting<T: Element>(inputs: &[Option<Tensor>], index: usize, name: &str) -> Result<Option<T>> {
    let Some(Some(tensor)) = inputs.get(index) else { return Ok(None) };
    match tensor.as_slice::<T>() {
        Some([]) => Ok(None),
        Some(&[value]) => Ok(Some(value)),
        _ => bail!(
            InvalidArgument,
            "{name} is {}; expected one {}",
            TensorType::of(tensor),
            T::DTYPE
        ),
    }
}

impl Suppression {
    fn edges(&self, values: &[f32]) -> Edges {
        Edges([0, 1].map(|axis| match (values[axis], values[axis + 2]) {
            (centre, size) if self.is_centred => [centre - size / 2.0, centre + size / 2.0],
            (first, second) => [first.min(second), first.max(second)],
        }))
    }
}

impl Eager for Suppression {
    fn halves(&self) -> Halves {
        Halves::Widened
    }

    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let [boxes, scores] = [0, 1].map(|index| inputs[index].as_ref().expect("it is required"));
        ensure_f32(boxes.dtype()).and(ensure_f32(scores.dtype()))?;
        let (classes, count) = match (boxes.shape(), scores.shape()) {
            (&[images, count, 4], &[n, classes, m]) if [images, count] == [n, m] => {
                (classes, count)
            }
            (boxes, scores) => bail!(
                InvalidArgument,
                "the boxes have shape {boxes:?} and the scores {scores:?}; expected [images, boxes, 4] and [images, classes, boxes]"
            ),
        };
        let most =
            setting::<i64>(inputs, 2, "max_output_boxes_per_class")?.unwrap_or(0).max(0) as usize;
        let threshold = setting::<f32>(inputs, 3, "iou_threshold")?.unwrap_or(0.0);
        let in_range = (0.0..=1.0).contains(&threshold);
        ensure!(in_range, InvalidArgument, "iou_threshold is {threshold}; expected 0 to 1");
        let least = setting::<f32>(inputs, 4, "score_threshold")?;
        let [boxes, scores] = [boxes, scores].map(|tensor| tensor.as_slice().unwrap_or_default());
        let (mut selected, mut order) = (Vec::new(), list_of(count.min(scores.len()), |i| i)?);
        for (list, scores) in scores.chunks_exact(count.max(1)).enumerate() {
            let (image, first) = (list / classes, selected.len());
            let edges = |index: usize| self.edges(&boxes[(image * count + index) * 4..]);
            order.clear();
            order.extend((0..count).filter(|&i| least.is_none_or(|least| scores[i] > least)));
            order.sort_unstable_by(|&a, &b| best_first(scores[a], scores[b]).then(a.cmp(&b)));
            selected
                .try_reserve(order.len().min(most))
                .map_err(|_| error!(OutOfMemory, "cannot allocate the list of boxes"))?;
            for &index in &order {
                let (candidate, kept): (_, &[(Edges, _)]) = (edges(index), &selected[first..]);
                if kept.len() == most {
                    break;
                }
                if !kept.iter().any(|(better, _)| better.overlaps(candidate, threshold)) {
                    selected.push((candidate, [image, list % classes, index]));
                }
            }
        }
        let indices = Tensor::filled_by(context, &[selected.len(), 3], |indices: &mut [i64]| {
            let values = selected.iter().flat_map(|(_, triple)| triple);
            indices.iter_mut().zip(values).for_each(|(index, &value)| *index = value as i64);
            Ok(())
        });
        Ok(vec![indices?])
    }
}
