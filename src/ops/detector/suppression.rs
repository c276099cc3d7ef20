//! Non-maximum suppression for each class of each image, and then a cap on each image's boxes.

use std::cmp::Ordering;

use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::ops::Halves;
use crate::ops::TensorType;
use crate::ops::eager::{Eager, built_eager};
use crate::ops::suppression::best_first;
use crate::ops::table::{Built, NodeSpec};
use crate::tensor::Tensor;

/// Left, top, right and bottom.
type Corners = [f32; 4];

#[derive(Clone, Copy, Debug)]
enum Method {
    /// A box goes if it overlaps a better one that stays. After each that stays, a threshold above a
    /// half is multiplied by `decay`.
    Greedy { threshold: f32, decay: f32 },
    /// Overlaps with better boxes lower a box's score, which must then be above `threshold`.
    Matrix { threshold: f32, gaussian: Option<f32> },
}

#[derive(Debug)]
struct Suppression {
    method: Method,
    background: i64,
    least_score: f32,
    most_per_class: usize,
    most_per_image: usize,
    /// What a side's length has beyond the difference of its ends: 1 for boxes in pixels.
    edge: f32,
}

#[derive(Clone, Copy)]
struct Detection {
    class: usize,
    /// Among the boxes of all images.
    index: usize,
    score: f32,
    /// The greatest with a better box of its class.
    overlap: f32,
}

pub fn greedy(spec: &NodeSpec) -> Built {
    let threshold = spec.attributes.float("nms_threshold")?.unwrap_or(0.3);
    let decay = spec.attributes.float("nms_eta")?.unwrap_or(1.0).min(1.0);
    build(spec, Method::Greedy { threshold, decay })
}

pub fn matrix(spec: &NodeSpec) -> Built {
    let threshold = spec.attributes.float("post_threshold")?.unwrap_or(0.0);
    let sigma = spec.attributes.float("gaussian_sigma")?.unwrap_or(2.0);
    let gaussian = spec.attributes.flag("use_gaussian", false)?.then_some(sigma);
    build(spec, Method::Matrix { threshold, gaussian })
}

fn build(spec: &NodeSpec, method: Method) -> Built {
    let attributes = spec.attributes;
    let cap = |name| -> Result<usize> {
        Ok(attributes.int(name)?.and_then(|cap| cap.try_into().ok()).unwrap_or(usize::MAX))
    };
    built_eager(Suppression {
        method,
        background: attributes.int("background_label")?.unwrap_or(0),
        least_score: attributes.float("score_threshold")?.unwrap_or(0.0),
        most_per_class: cap("nms_top_k")?,
        most_per_image: cap("keep_top_k")?,
        edge: if attributes.flag("normalized", true)? { 0.0 } else { 1.0 },
    })
}

impl Eager for Suppression {
    fn halves(&self) -> Halves {
        Halves::Widened
    }

    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let [Some(boxes), Some(scores)] = inputs else { bail!(Internal, "an input is missing") };
        let (images, classes, count) = match (boxes.shape(), scores.shape()) {
            (&[images, count, 4], &[n, classes, m]) if (n, m) == (images, count) => (n, classes, m),
            (boxes, scores) => bail!(
                InvalidArgument,
                "the inputs have shapes {boxes:?} and {scores:?}; expected [N, M, 4] and [N, C, M]"
            ),
        };
        let (boxes, scores) = (bytemuck::cast_slice(floats(boxes)?), floats(scores)?);
        ensure!(i32::try_from(boxes.len()).is_ok(), Unsupported, "it has {} boxes", boxes.len());
        let mut found = Vec::new();
        let counts = Tensor::filled_by(context, &[images], |counts: &mut [i32]| {
            let per_image = scores.chunks((classes * count).max(1));
            for (image, (scores, kept)) in per_image.zip(counts).enumerate() {
                let start = found.len();
                for (class, scores) in scores.chunks(count).enumerate() {
                    self.add_class(&mut found, boxes, class, (image * count..).zip(scores))?;
                }
                let by_class = matches!(self.method, Method::Greedy { .. });
                keep_best(&mut found, start, self.most_per_image, by_class);
                *kept = (found.len() - start) as i32;
            }
            Ok(())
        })?;
        let rows = Tensor::filled_by(context, &[found.len(), 6], |rows: &mut [f32]| {
            for (row, detection) in rows.chunks_mut(6).zip(&found) {
                row[..2].copy_from_slice(&[detection.class as f32, detection.score]);
                row[2..].copy_from_slice(&boxes[detection.index]);
            }
            Ok(())
        })?;
        let indices = Tensor::filled_by(context, &[found.len(), 1], |indices: &mut [i32]| {
            indices.iter_mut().zip(&found).for_each(|(index, kept)| *index = kept.index as i32);
            Ok(())
        })?;
        Ok(vec![rows, indices, counts])
    }
}

fn floats(tensor: &Tensor) -> Result<&[f32]> {
    let refusal =
        || error!(Unsupported, "an input is {}; expected float32", TensorType::of(tensor));
    tensor.as_slice().ok_or_else(refusal)
}

/// Keeps the best of those from `start` on, in order of their scores, or else of their classes and
/// then their scores.
fn keep_best(found: &mut Vec<Detection>, start: usize, most: usize, by_class: bool) {
    let order = |by_class: bool| {
        move |a: &Detection, b: &Detection| {
            let first = if by_class { a.class.cmp(&b.class) } else { Ordering::Equal };
            first
                .then(best_first(a.score, b.score))
                .then((a.class, a.index).cmp(&(b.class, b.index)))
        }
    };
    if found.len() - start > most {
        found[start..].select_nth_unstable_by(most, order(false));
        found.truncate(start + most);
    }
    found[start..].sort_unstable_by(order(by_class));
}

impl Suppression {
    fn add_class<'a>(
        &self,
        found: &mut Vec<Detection>,
        boxes: &[Corners],
        class: usize,
        scores: impl Iterator<Item = (usize, &'a f32)>,
    ) -> Result<()> {
        if class as i64 == self.background {
            return Ok(());
        }
        let start = found.len();
        for (index, &score) in scores.filter(|&(_, &score)| score > self.least_score) {
            found.try_reserve(1).map_err(|_| error!(OutOfMemory, "cannot list the candidates"))?;
            found.push(Detection { class, index, score, overlap: 0.0 });
        }
        keep_best(found, start, self.most_per_class, false);
        let kept = self.suppress(&mut found[start..], boxes);
        found.truncate(start + kept);
        Ok(())
    }

    /// Moves those that stay to the front, and counts them.
    fn suppress(&self, sorted: &mut [Detection], boxes: &[Corners]) -> usize {
        let overlap = |a: &Detection, b: &Detection| self.overlap(boxes[a.index], boxes[b.index]);
        let (Method::Greedy { mut threshold, .. } | Method::Matrix { mut threshold, .. }) =
            self.method;
        if let Method::Matrix { gaussian, .. } = self.method {
            lower_scores(sorted, gaussian, &overlap);
        }
        let mut kept = 0;
        for next in 0..sorted.len() {
            let candidate = sorted[next];
            let stays = match self.method {
                Method::Greedy { .. } => {
                    sorted[..kept].iter().all(|better| overlap(&candidate, better) <= threshold)
                }
                Method::Matrix { .. } => candidate.score > threshold,
            };
            if stays {
                sorted[kept] = candidate;
                kept += 1;
                if let (Method::Greedy { decay, .. }, true) = (self.method, threshold > 0.5) {
                    threshold *= decay;
                }
            }
        }
        kept
    }

    /// The intersection over the union.
    fn overlap(&self, a: Corners, b: Corners) -> f32 {
        if b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1] {
            return 0.0;
        }
        let product = |[left, top, right, bottom]: Corners| {
            (right - left + self.edge) * (bottom - top + self.edge)
        };
        let area = |c: Corners| if c[2] < c[0] || c[3] < c[1] { 0.0 } else { product(c) };
        let shared = product([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        shared / (area(a) + area(b) - shared)
    }
}

/// A better box counts for less if it is itself overlapped, since it may not be a true one.
fn lower_scores(
    sorted: &mut [Detection],
    gaussian: Option<f32>,
    overlap: &dyn Fn(&Detection, &Detection) -> f32,
) {
    for next in 1..sorted.len() {
        let (better, rest) = sorted.split_at_mut(next);
        let (candidate, mut factor) = (&mut rest[0], 1.0_f32);
        for better in better {
            let shared = overlap(candidate, better);
            candidate.overlap = candidate.overlap.max(shared);
            factor = factor.min(match gaussian {
                Some(sigma) => ((better.overlap.powi(2) - shared.powi(2)) * sigma).exp(),
                None => (1.0 - shared) / (1.0 - better.overlap),
            });
        }
        candidate.score *= factor;
    }
}
