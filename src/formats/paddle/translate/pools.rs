//! Maximum and average pooling.

use super::call::Call;
use super::images::{channels_first, pads, window};
use super::rule::Rule;
use crate::error::{Result, bail};
use crate::ops::Attribute::{Int, Ints};

pub const RULES: &[Rule] =
    &[Rule::new("max_pool2d_with_index", "X", pool), Rule::new("pool2d", "X ksize", pool)];

const SIZE: &str = "ksize|kernel_size";

fn pool(c: &Call) -> Result<String> {
    let (size, is_adaptive) = (c.ints(SIZE)?, c.flag("adaptive", false)?);
    let kind = match c.text("pooling_type", "max") {
        "max" => "Max",
        "avg" => "Average",
        other => bail!(Unsupported, "pooling_type is {other:?}; expected max or avg"),
    };
    channels_first(c, c.input("X")?, |x| {
        if c.flag("global_pooling", false)? || is_adaptive && size == [1, 1] {
            return Ok(c.node(&format!("Global{kind}Pool"), &[x]));
        }
        if is_adaptive {
            let op_type = format!("tenon.Adaptive{kind}Pool");
            return Ok(c.node_with(&op_type, &[x], &[("size", Ints(size))]));
        }
        let pool = Pool::new(c, kind)?;
        if pool.differs_from_onnx() { pool.padded_first(c, x) } else { pool.as_onnx(c, x) }
    })
}

struct Pool {
    op_type: String,
    size: [i64; 2],
    strides: [i64; 2],
    pads: Option<[i64; 4]>,
    rounds_up: bool,
    /// For an average, whether its divisor counts the padding.
    counts_padding: Option<bool>,
}

impl Pool {
    fn new(c: &Call, kind: &str) -> Result<Self> {
        let pair = |name| match c.ints(name)?[..] {
            [down, across] if down > 0 && across > 0 => Ok([down, across]),
            ref other => bail!(InvalidData, "{name} is {other:?}; expected 2 sizes from 1"),
        };
        Ok(Self {
            op_type: format!("{kind}Pool"),
            size: pair(SIZE)?,
            strides: pair("strides")?,
            pads: pads(c)?,
            rounds_up: c.flag("ceil_mode", false)?,
            counts_padding: (kind == "Average").then_some(!c.flag("exclusive", true)?),
        })
    }

    /// Paddle keeps a last window that starts past the input's end. And an average that counts the
    /// padding counts as much of it after the input as there is before.
    fn differs_from_onnx(&self) -> bool {
        let after = |axis: usize| self.pads.map_or(0, |pads| pads[2 + axis]);
        let may_start_past_end = |axis: usize| after(axis) > self.size[axis] - self.strides[axis];
        let is_uneven = self.pads.is_none_or(|pads| pads[..2] != pads[2..]);
        self.rounds_up && (0..2).any(may_start_past_end)
            || self.counts_padding == Some(true) && is_uneven
    }

    fn as_onnx(&self, c: &Call, x: &str) -> Result<String> {
        let mut settings = window(c)?;
        settings.push(("kernel_shape", Ints(self.size.to_vec())));
        settings.push(("ceil_mode", Int(self.rounds_up.into())));
        settings.extend(self.counts_padding.map(|flag| ("count_include_pad", Int(flag.into()))));
        Ok(c.node_with(&self.op_type, &[x], &settings))
    }

    /// Pads the input to hold every window. An average is then divided by that of a mask, which has
    /// ones for the elements that count.
    fn padded_first(&self, c: &Call, x: &str) -> Result<String> {
        let (dtype, sizes) = (c.input("X")?.dtype, c.sizes(x, 2, 4));
        let [before, after] = self.margins(c, &sizes);
        let settings =
            [("kernel_shape", Ints(self.size.to_vec())), ("strides", Ints(self.strides.to_vec()))];
        let pooled = |x: &str, margins: [&String; 2], fill: f32| {
            let pads = c.concat(&margins.map(String::clone), 0);
            let padded =
                c.node("Pad", &[x, &pads, &c.scalar(dtype, fill), &c.constant_list(&[2, 3])]);
            c.node_with(&self.op_type, &[&padded], &settings)
        };
        let Some(counts_padding) = self.counts_padding else {
            return Ok(pooled(x, [&before, &after], f32::MIN));
        };
        let counted = if counts_padding { before.clone() } else { c.constant_list(&[0; 2]) };
        let sizes = c.node("Add", &[&sizes, &c.node("Add", &[&counted, &counted])]);
        let shape = c.concat(&[c.constant_list(&[1; 2]), sizes], 0);
        let ones = c.node("Expand", &[&c.scalar(dtype, 1), &shape]);
        let rest = [&before, &after].map(|margin| c.node("Sub", &[margin, &counted]));
        // The least share is that of one element, so a window with none averages to 0.
        let least = c.scalar(dtype, 1.0 / self.size[0] as f64 / self.size[1] as f64);
        let shares = c.node("Max", &[&pooled(&ones, rest.each_ref(), 0.0), &least]);
        Ok(c.node("Div", &[&pooled(x, [&before, &after], 0.0), &shares]))
    }

    /// How far the windows reach before and after an image of these sizes.
    fn margins(&self, c: &Call, sizes: &str) -> [String; 2] {
        let apply = |op_type, x: &str, y: &str| c.node(op_type, &[x, y]);
        let [size, strides] = [self.size, self.strides].map(|pair| c.constant_list(&pair));
        let [zero, one, two] = [0, 1, 2].map(|int| c.constant_list(&[int]));
        // How far past the image a window goes that starts at the last stride up to `latest`.
        let overhang = |latest: &str| {
            let start = apply("Mul", &apply("Div", latest, &strides), &strides);
            apply("Sub", &apply("Add", &start, &size), sizes)
        };
        let [before, total] = if let Some(pads) = self.pads {
            let [before, after] = [&pads[..2], &pads[2..]].map(|side| c.constant_list(side));
            let total = apply("Add", &before, &after);
            [before, total]
        } else {
            let total = apply("Max", &overhang(&apply("Sub", sizes, &one)), &zero);
            [apply("Div", &total, &two), total]
        };
        let slack = if self.rounds_up { apply("Sub", &strides, &one) } else { zero };
        let room = apply("Sub", &apply("Add", sizes, &total), &size);
        let after = apply("Sub", &overhang(&apply("Add", &room, &slack)), &before);
        [before, after]
    }
}
