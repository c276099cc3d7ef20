//! Records the shapes that a session meets, in bounded memory.

use crate::error::{Result, bail, ensure, error};
use crate::formats::shape_ranges::ShapeRange;
use crate::graph::ValueInfo;
use crate::ops::TensorType;
use crate::tensor::Tensor;

/// How many sets of shapes are counted. Any that makes up more than one in this many runs stays.
const CANDIDATES: usize = 64;

/// A shape for each input.
type Shapes = Vec<Vec<usize>>;

#[derive(Clone, Default)]
pub struct Ranges {
    min: Shapes,
    max: Shapes,
    /// Whole sets are counted, since the commonest size of each axis may never have come together.
    counts: Vec<(Shapes, u64)>,
    /// An input whose rank has changed, which no range can describe.
    irregular: Option<usize>,
}

impl Ranges {
    /// Checks that a file's ranges are those of these inputs.
    pub fn from_file(inputs: &[ValueInfo], file: &[ShapeRange]) -> Result<Self> {
        let [names, expected] = [
            Vec::from_iter(file.iter().map(|range| &range.name)),
            Vec::from_iter(inputs.iter().map(|input| &input.name)),
        ];
        let foreign =
            || error!(InvalidData, "it is for the inputs {names:?}; the model's are {expected:?}");
        if names.len() != expected.len() {
            return Err(foreign());
        }
        let (mut ranges, mut opt) = (Self::default(), Vec::new());
        for input in inputs {
            let range = file.iter().find(|range| range.name == input.name).ok_or_else(foreign)?;
            let ShapeRange { name, min, max, .. } = range;
            ensure!(
                input.admits(min) && input.admits(max),
                InvalidData,
                "input {name:?} goes from {min:?} to {max:?}; the model's is {input}"
            );
            ranges.min.push(min.clone());
            ranges.max.push(max.clone());
            opt.push(range.opt.clone());
        }
        Ok(Self { counts: vec![(opt, 1)], ..ranges })
    }

    pub fn record<'a>(&mut self, inputs: impl Iterator<Item = &'a Tensor> + Clone) {
        let shapes = inputs.map(Tensor::shape);
        let owned = || Shapes::from_iter(shapes.clone().map(<[usize]>::to_vec));
        if self.counts.is_empty() {
            (self.min, self.max) = (owned(), owned());
        }
        for (index, shape) in shapes.clone().enumerate() {
            let (min, max) = (&mut self.min[index], &mut self.max[index]);
            if shape.len() != min.len() {
                self.irregular = Some(index);
            }
            for ((&size, min), max) in shape.iter().zip(min).zip(max) {
                (*min, *max) = (size.min(*min), size.max(*max));
            }
        }
        if let Some((_, count)) = self.counts.iter_mut().find(|(known, _)| shapes.clone().eq(known))
        {
            *count += 1;
        } else if self.counts.len() < CANDIDATES {
            self.counts.push((owned(), 1));
        } else {
            // This is Misra and Gries's count: the newcomer cancels one run of every other.
            self.counts.iter_mut().for_each(|(_, count)| *count -= 1);
            self.counts.retain(|&(_, count)| count > 0);
            if self.counts.is_empty() {
                self.counts.push((owned(), 1));
            }
        }
    }

    /// Of equally common sets, the latest to have turned up.
    fn commonest(&self) -> Option<&Shapes> {
        self.counts.iter().max_by_key(|(_, count)| count).map(|(shapes, _)| shapes)
    }

    pub fn to_file(&self, inputs: &[ValueInfo]) -> Result<Vec<ShapeRange>> {
        let Some(opt) = self.commonest() else {
            bail!(InvalidArgument, "there are no shapes to save: no run has succeeded yet");
        };
        if let Some(index) = self.irregular {
            bail!(Unsupported, "input {:?} has had several ranks", inputs[index].name);
        }
        let range = |(index, input): (usize, &ValueInfo)| ShapeRange {
            name: input.name.clone(),
            min: self.min[index].clone(),
            opt: opt[index].clone(),
            max: self.max[index].clone(),
        };
        Ok(inputs.iter().enumerate().map(range).collect())
    }

    /// The inputs' types at the least shapes, the greatest, and last the commonest.
    pub fn corners(&self, inputs: &[ValueInfo]) -> Vec<Vec<TensorType>> {
        let typed = |(input, shape): (&ValueInfo, &Vec<usize>)| TensorType {
            dtype: input.dtype.expect("an input has a dtype"),
            shape: shape.clone(),
        };
        let corners = [&self.min, &self.max].into_iter().chain(self.commonest());
        corners.map(|shapes| inputs.iter().zip(shapes).map(typed).collect()).collect()
    }
}
