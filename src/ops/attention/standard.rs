//! ONNX's `Attention`.

use smallvec::smallvec;

use super::kernel::{AttentionKernel, Heads, Mask, Problem, Stage, Window, Zeroed};
use super::{Effect, KEY, QUERY, VALUE, required_for_rows};
use crate::error::{Result, bail, ensure};
use crate::ops::attributes::positive;
use crate::ops::indices::{Indices, ensure_integers, require_row_major};
use crate::ops::inputs::ensure_fits;
use crate::ops::table::{Built, Definition, built};
use crate::ops::{Inputs, Io, Kernel, NodeSpec, Operator, Placement, Site, TensorType};
use crate::tensor::{DType, Layout, StridedCopy, element_count};

pub const DEFINITION: Definition = Definition::new("Attention", 3..=7, attention)
    .attributes(&[
        "is_causal",
        "kv_num_heads",
        "left_window_size",
        "q_num_heads",
        "qk_matmul_output_mode",
        "right_window_size",
        "scale",
        "softcap",
        "softmax_precision",
    ])
    .outputs(4)
    .limits("The softmax is in `float32`, whatever `softmax_precision` says");

const MASK: usize = 3;
/// Each of these is followed by the same for the values. The second is an output.
const PAST_KEY: usize = 4;
const PRESENT_KEY: usize = 1;
const LENGTHS: usize = 6;
const SCORES: usize = 3;

fn attention(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    let has_past = spec.has_input(PAST_KEY);
    let is_paired = has_past == spec.has_input(PAST_KEY + 1);
    ensure!(is_paired, InvalidArgument, "past_key and past_value must come together");
    let has_both = has_past && spec.has_input(LENGTHS);
    ensure!(!has_both, InvalidArgument, "nonpad_kv_seqlen cannot be combined with past_key");
    let reach = |name| match attributes.int(name)?.unwrap_or(-1) {
        size @ ..-1 => bail!(InvalidArgument, "{name} is {size}; expected -1 or more"),
        size => Ok(usize::try_from(size).ok()),
    };
    let heads = |name| attributes.int(name)?.map(|count| positive(name, count)).transpose();
    let (before, after) = (reach("left_window_size")?, reach("right_window_size")?);
    let stage = match attributes.int("qk_matmul_output_mode")?.unwrap_or(0) {
        0 => Stage::Product,
        1 => Stage::Capped,
        2 => Stage::Masked,
        3 => Stage::Probabilities,
        mode => bail!(InvalidArgument, "qk_matmul_output_mode is {mode}; expected 0 to 3"),
    };
    built(Attention {
        heads: [heads("q_num_heads")?, heads("kv_num_heads")?],
        scale: attributes.float("scale")?,
        cap: attributes.float("softcap")?.filter(|&cap| cap > 0.0),
        reach: [before, if attributes.flag("is_causal", false)? { Some(0) } else { after }],
        pads_mask: attributes.opset >= 24,
        gives_present: has_past || spec.used_outputs > PRESENT_KEY,
        shown: (spec.used_outputs > SCORES).then_some(stage),
    })
}

#[derive(Debug)]
struct Attention {
    /// Of the queries, and of the keys and values.
    heads: [Option<usize>; 2],
    scale: Option<f32>,
    cap: Option<f32>,
    reach: [Option<usize>; 2],
    /// Whether a mask may cover only the first keys.
    pads_mask: bool,
    gives_present: bool,
    shown: Option<Stage>,
}

/// Sees `[batch, sequence, heads * size]` as `[batch, heads, sequence, size]`.
pub fn split_heads(layout: &Layout, heads: usize) -> Layout {
    let (stride, size) = (layout.strides[2], layout.shape[2] / heads);
    Layout {
        shape: smallvec![layout.shape[0], heads, layout.shape[1], size],
        strides: smallvec![layout.strides[0], stride * size as isize, layout.strides[1], stride],
    }
}

impl Attention {
    /// The queries, the keys or the values, as `[batch, heads, sequence, size]`.
    fn operand(&self, inputs: &Inputs, index: usize) -> Result<Layout> {
        let (layout, name) = (inputs[index].layout, ["Q", "K", "V"][index]);
        let (shape, stated) = (&layout.shape, self.heads[index.min(1)]);
        match (inputs[QUERY].rank(), &shape[..], stated) {
            (4, &[_, heads, _, _], _) if stated.is_none_or(|stated| stated == heads) => {
                Ok(layout.clone())
            }
            (3, &[_, _, width], Some(heads)) if width % heads == 0 => {
                Ok(split_heads(layout, heads))
            }
            (3, &[_, _, _], None) => {
                bail!(InvalidArgument, "inputs with 3 axes need q_num_heads and kv_num_heads")
            }
            (_, _, Some(heads)) => {
                bail!(
                    InvalidArgument,
                    "{name} has shape {shape:?}, which is not that of {heads} heads"
                )
            }
            _ => {
                bail!(InvalidArgument, "{name} has shape {shape:?}; expected 3 or 4 axes, as Q has")
            }
        }
    }

    /// The shape of the keys or the values, with the past ones before them.
    fn present_shape(&self, inputs: &Inputs, index: usize) -> Result<Vec<usize>> {
        let mut shape = self.operand(inputs, index)?.shape;
        if let Some(past) = inputs.get(PAST_KEY + index - KEY) {
            let (name, past) = (["past_key", "past_value"][index - KEY], past.shape());
            let fits = past.len() == 4 && [0, 1, 3].iter().all(|&axis| past[axis] == shape[axis]);
            ensure!(
                fits,
                InvalidArgument,
                "{name} has shape {past:?}, which cannot precede {shape:?}"
            );
            shape[2] += past[2];
        }
        Ok(shape.into_vec())
    }

    /// The shape that the mask is broadcast to.
    fn mask_shape(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let (mut shape, keys) =
            (self.operand(inputs, QUERY)?.shape, self.present_shape(inputs, KEY)?[2]);
        let covered = inputs[MASK].shape().last().filter(|_| self.pads_mask);
        shape[3] = covered.map_or(keys, |&covered| covered.min(keys));
        Ok(shape.into_vec())
    }

    fn check_others(&self, inputs: &Inputs, batch: usize) -> Result<()> {
        let is_data = |index: usize| match inputs.get(index) {
            Some(mask) if index == MASK => mask.dtype != DType::Bool,
            _ => index != LENGTHS,
        };
        Inputs(
            (0..inputs.0.len())
                .filter(|&index| is_data(index))
                .map(|index| inputs.get(index))
                .collect(),
        )
        .ensure_f32()?;
        if let Some(mask) = inputs.get(MASK) {
            ensure_fits("attn_mask", mask.shape(), &self.mask_shape(inputs)?)?;
        }
        if let Some(lengths) = inputs.get(LENGTHS) {
            ensure_integers("the lengths", lengths)?;
            let shape = lengths.shape();
            ensure!(
                shape == [batch],
                InvalidArgument,
                "nonpad_kv_seqlen has shape {shape:?}; expected [{batch}]"
            );
        }
        Ok(())
    }

    fn problem(&self, site: &Site) -> Result<Problem> {
        let (inputs, queries) = (site.inputs, self.operand(site.inputs, QUERY)?);
        let heads = queries.shape[1];
        // Each of their heads serves several of the queries' in a row.
        let shared = |index: usize| -> Result<_> {
            let mut layout = match self.gives_present {
                true => site.outputs[PRESENT_KEY + index - KEY].layout.clone(),
                false => self.operand(inputs, index)?,
            };
            layout.shape.insert(2, heads / layout.shape[1]);
            layout.strides.insert(2, 0);
            Ok(Heads::new(&layout))
        };
        let mut masks = Vec::new();
        if let Some(mask) = inputs.get(MASK) {
            let hide = Effect::Replace { when: false, fill: f32::NEG_INFINITY };
            masks.push(Mask {
                input: MASK,
                effect: if mask.dtype == DType::Bool { hide } else { Effect::Add },
                heads: Heads::new(&mask.layout.broadcast_to(&self.mask_shape(inputs)?)),
            });
        }
        Ok(Problem {
            queries: Heads::new(&queries),
            keys: shared(KEY)?,
            values: shared(VALUE)?,
            outputs: match site.output.rank() {
                3 => Heads::new(&split_heads(site.output, heads)),
                _ => Heads::new(site.output),
            },
            scale: self.scale.unwrap_or(1.0 / (queries.shape[3].max(1) as f32).sqrt()),
            cap: self.cap,
            masks,
            window: Window {
                reach: self.reach,
                start: inputs.get(PAST_KEY).map_or(0, |past| past.shape()[2]),
                lengths: inputs.get(LENGTHS).map(|lengths| Indices::new(LENGTHS, lengths)),
            },
            zeroed: Zeroed::Masked,
            shown: self.shown.map(|stage| (SCORES, stage)),
        })
    }

    /// The copies that fill the present keys and values.
    fn appends(&self, site: &Site) -> Result<Vec<Append>> {
        let mut appends = Vec::new();
        for index in [KEY, VALUE] {
            let (output, past, mut start) = (PRESENT_KEY + index - KEY, PAST_KEY + index - KEY, 0);
            let earlier = site.inputs.get(past).map(|operand| (past, operand.layout.clone()));
            for (input, source) in
                earlier.into_iter().chain([(index, self.operand(site.inputs, index)?)])
            {
                let (target, offset) =
                    site.outputs[output].layout.slice(2, start..start + source.shape[2]);
                start += source.shape[2];
                appends.push(Append {
                    input,
                    output,
                    offset,
                    copy: StridedCopy::new(DType::F32, &target, &source),
                });
            }
        }
        Ok(appends)
    }
}

impl Operator for Attention {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let queries = self.operand(inputs, QUERY)?.shape;
        let (keys, values) = (self.present_shape(inputs, KEY)?, self.present_shape(inputs, VALUE)?);
        let fits = keys[..3] == values[..3] && [keys[0], keys[3]] == [queries[0], queries[3]];
        ensure!(
            fits && keys[1] > 0 && queries[1] % keys[1] == 0,
            InvalidArgument,
            "as [batch, heads, sequence, size], the queries are {queries:?}, the keys {keys:?} and \
             the values {values:?}, which do not fit together"
        );
        self.check_others(inputs, queries[0])?;
        let (batch, heads, count) = (queries[0], queries[1], queries[2]);
        // A mask is laid out in this shape, even where the scores are no output.
        element_count(&[batch, heads, count, keys[2]])?;
        let mut shapes = vec![match inputs[QUERY].rank() {
            3 => vec![batch, count, heads.saturating_mul(values[3])],
            _ => vec![batch, heads, count, values[3]],
        }];
        let scores = self.shown.map(|_| vec![batch, heads, count, keys[2]]);
        shapes.extend([keys, values].into_iter().filter(|_| self.gives_present).chain(scores));
        Ok(shapes.into_iter().map(|shape| TensorType { dtype: DType::F32, shape }).collect())
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        let layout = inputs[index].layout;
        match index {
            QUERY => required_for_rows(layout, *layout.shape.last()?),
            MASK => {
                // A mask that nothing reads is not copied, since its rows may be of any length.
                let shape = self.mask_shape(inputs).ok()?;
                let is_empty = inputs[QUERY].layout.count() == 0 && output.shape.contains(&0);
                if shape.contains(&0) || is_empty && self.shown.is_none() {
                    return None;
                }
                required_for_rows(layout, shape[3])
            }
            LENGTHS => require_row_major(inputs[index]),
            _ => None,
        }
    }

    /// A query's heads lie side by side, as the projection after it wants them.
    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        let order: &[usize] = if output.shape.len() == 4 { &[0, 2, 1, 3] } else { &[0, 1, 2] };
        Ok(Placement::Several(vec![Layout::dense(&output.shape, order)]))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let attention = AttentionKernel::new(site.context, self.problem(site)?)?;
        Ok(match self.gives_present {
            true => Box::new(CachingKernel { appends: self.appends(site)?, attention }),
            false => Box::new(attention),
        })
    }
}

struct Append {
    input: usize,
    output: usize,
    offset: isize,
    copy: StridedCopy,
}

/// Writes the present keys and values, and then attends to those.
struct CachingKernel {
    appends: Vec<Append>,
    attention: AttentionKernel,
}

impl Kernel for CachingKernel {
    fn name(&self) -> &'static str {
        self.attention.name()
    }

    fn flops(&self) -> u64 {
        self.attention.flops()
    }

    fn workspace_bytes(&self) -> usize {
        self.attention.workspace_bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the copies and the attention were planned for this site.
        unsafe {
            for Append { input, output, offset, copy } in &self.appends {
                let target = io.output_at::<f32>(*output).wrapping_offset(*offset);
                copy.run(io.context.pool(), target.cast(), io.input(*input))?;
            }
            let present = [0, 1].map(|which| io.output_at::<f32>(PRESENT_KEY + which).cast_const());
            self.attention.attend(io, present)
        }
    }
}
