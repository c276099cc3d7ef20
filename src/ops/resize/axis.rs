//! Where along one axis each output is taken from, and with what weights.
//!
//! Positions are computed in `f32`, as other runtimes do, so that ties round the same way.

/// How an output's position maps to one in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForward,
    Crop,
}

impl Transform {
    pub const NAMES: &[(&str, Self)] = &[
        ("half_pixel", Self::HalfPixel),
        ("half_pixel_symmetric", Self::HalfPixelSymmetric),
        ("pytorch_half_pixel", Self::PytorchHalfPixel),
        ("align_corners", Self::AlignCorners),
        ("asymmetric", Self::Asymmetric),
        ("tf_half_pixel_for_nn", Self::HalfPixelForward),
        ("tf_crop_and_resize", Self::Crop),
    ];
}

#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// That of opsets before 11: down when enlarging, and up when shrinking.
    Early,
}

impl Rounding {
    pub const NAMES: &[(&str, Self)] = &[
        ("round_prefer_floor", Self::HalfDown),
        ("round_prefer_ceil", Self::HalfUp),
        ("floor", Self::Floor),
        ("ceil", Self::Ceil),
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub scale: f32,
    /// The output's size before it is rounded.
    length: f32,
    /// The part of the input that [`Transform::Crop`] takes, from 0 to 1.
    pub region: [f32; 2],
    transform: Transform,
}

impl Axis {
    pub fn kept(size: usize, transform: Transform) -> Self {
        let (length, region) = (size as f32, [0.0, 1.0]);
        Self { input: size, output: size, scale: 1.0, length, region, transform }
    }

    pub fn scale_by(&mut self, scale: f32) {
        if scale != 1.0 {
            (self.scale, self.length) = (scale, scale * self.input as f32);
            self.output = self.length as usize;
        }
    }

    pub fn scale_to_nearest(&mut self, scale: f32) {
        (self.scale, self.length) = (scale, scale * self.input as f32);
        self.output = self.length.round() as usize;
    }

    pub fn stretch_to(&mut self, size: usize) {
        (self.output, self.length) = (size, size as f32);
        self.scale = if self.input == 0 { 1.0 } else { self.length / self.input as f32 };
    }

    /// Beyond 2^24, sizes that differ can have a scale that rounds to 1.
    pub fn changes(&self) -> bool {
        self.output != self.input || self.scale != 1.0 || self.region != [0.0, 1.0]
    }

    /// The input position of an output, unless it is cropped from outside the input.
    pub fn position(&self, index: usize) -> Option<f32> {
        let (x, input, [start, end]) = (index as f32, self.input as f32, self.region);
        let (centred, last) = ((x + 0.5) / self.scale - 0.5, input - 1.0);
        let steps = self.output as f32 - 1.0;
        let position = match self.transform {
            Transform::HalfPixel => centred,
            Transform::HalfPixelSymmetric => {
                centred + input / 2.0 * (1.0 - self.output as f32 / self.length)
            }
            Transform::PytorchHalfPixel | Transform::AlignCorners if self.output == 1 => 0.0,
            Transform::PytorchHalfPixel => centred,
            Transform::AlignCorners => x * last / steps,
            Transform::Asymmetric => x / self.scale,
            Transform::HalfPixelForward => (x + 0.5) / self.scale,
            Transform::Crop if self.output == 1 => 0.5 * (start + end) * last,
            Transform::Crop => start * last + x * (end - start) * last / steps,
        };
        (self.transform != Transform::Crop || (0.0..=last).contains(&position)).then_some(position)
    }

    /// The input element that is nearest to an output.
    pub fn nearest(&self, index: usize, rounding: Rounding) -> Option<usize> {
        if !self.changes() {
            return Some(index);
        }
        let position = self.position(index)?;
        let rounded = match rounding {
            Rounding::HalfDown => (position - 0.5).ceil(),
            Rounding::HalfUp => position.round(),
            Rounding::Ceil => position.ceil(),
            Rounding::Early if self.scale < 1.0 => position.ceil(),
            Rounding::Floor | Rounding::Early => position.floor(),
        };
        Some((rounded as usize).min(self.input - 1))
    }
}

/// A linear or cubic interpolation.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    /// The cubic's coefficient.
    pub cubic: Option<f32>,
    /// Whether it widens as the image shrinks.
    pub antialias: bool,
    /// Whether taps beyond the edge are dropped, rather than moved onto it.
    pub excludes_outside: bool,
}

impl Filter {
    fn narrowing(self, axis: &Axis) -> f32 {
        if self.antialias { axis.scale.min(1.0) } else { 1.0 }
    }

    /// How many elements each output blends.
    pub fn taps(self, axis: &Axis) -> usize {
        let radius = if self.cubic.is_some() { 2.0 } else { 1.0 };
        ((radius / self.narrowing(axis)).ceil() as usize).saturating_mul(2)
    }

    /// Sets the input elements and weights for a position.
    pub fn fill(self, axis: &Axis, position: f32, taps: &mut [(isize, f32)]) {
        let first = position.floor() as isize + 1 - (taps.len() / 2) as isize;
        for (index, tap) in (first..).zip(taps.iter_mut()) {
            let inside = index.clamp(0, axis.input as isize - 1);
            let distance = (index as f32 - position).abs() * self.narrowing(axis);
            let weight = match self.cubic {
                _ if self.excludes_outside && inside != index => 0.0,
                Some(coefficient) => crate::ops::image::cubic_weight(coefficient, distance),
                None => (1.0 - distance).max(0.0),
            };
            *tap = (inside, weight);
        }
        if self.antialias || self.excludes_outside {
            let total: f32 = taps.iter().map(|tap| tap.1).sum();
            taps.iter_mut().for_each(|tap| tap.1 /= if total == 0.0 { 1.0 } else { total });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_that_rounds_to_one_stays_within_the_input() {
        let mut axis = Axis::kept(1 << 24, Transform::Asymmetric);
        axis.stretch_to((1 << 24) + 1);
        assert_eq!(axis.scale, 1.0);
        assert_eq!(axis.nearest(1 << 24, Rounding::Floor), Some((1 << 24) - 1));
    }
}
