//! Turns the output of a YOLO head into boxes and their classes' scores.

use crate::error::{Result, ensure};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, NodeSpec, built};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout};

/// The channels of an anchor that come before its classes: x, y, width, height and confidence.
const BOX_CHANNELS: usize = 5;

/// Boxes that are worth a task.
const TASK_BOXES: usize = 512;

#[derive(Clone, Debug)]
struct YoloBox {
    /// Widths and heights, in the pixels of the network's input.
    anchors: Vec<[f32; 2]>,
    classes: usize,
    threshold: f32,
    /// The input's pixels for each cell.
    stride: f32,
    clips: bool,
    /// How far past its cell a centre may lie.
    spread: f32,
    /// The weight in a box's confidence of its predicted overlap, if there are channels for that.
    overlap_weight: Option<f32>,
}

pub fn build(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    let anchors = attributes.ints("anchors")?.unwrap_or_default();
    let classes = attributes.positive("class_num", None)?;
    ensure!(
        !anchors.is_empty() && anchors.len() % 2 == 0,
        InvalidArgument,
        "anchors is {anchors:?}; expected pairs of a width and a height"
    );

    let overlap_weight = attributes.float("iou_aware_factor")?.unwrap_or(0.5);
    built(YoloBox {
        anchors: anchors.chunks(2).map(|pair| [pair[0] as f32, pair[1] as f32]).collect(),
        classes,
        threshold: attributes.float("conf_thresh")?.unwrap_or(0.01),
        stride: attributes.int("downsample_ratio")?.unwrap_or(32) as f32,
        clips: attributes.flag("clip_bbox", true)?,
        spread: attributes.float("scale_x_y")?.unwrap_or(1.0),
        overlap_weight: attributes.flag("iou_aware", false)?.then_some(overlap_weight),
    })
}

impl YoloBox {
    /// The channels of predicted overlaps, which come first.
    fn overlap_channels(&self) -> usize {
        self.overlap_weight.map_or(0, |_| self.anchors.len())
    }
}

impl Operator for YoloBox {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.first().ensure_f32()?;
        let (shape, sizes) = (inputs[0].shape(), inputs[1].tensor_type());
        let channels = self.anchors.len().saturating_mul(BOX_CHANNELS + self.classes);
        let channels = channels.saturating_add(self.overlap_channels());
        ensure!(
            shape.len() == 4 && shape[1] == channels,
            InvalidArgument,
            "the input has shape {shape:?}; expected [N, {channels}, H, W]"
        );
        let expected = TensorType { dtype: DType::I32, shape: vec![shape[0], 2] };
        ensure!(sizes == expected, InvalidArgument, "the sizes are {sizes}; expected {expected}");
        let boxes = self.anchors.len() * shape[2] * shape[3];
        let output = |last| TensorType { dtype: DType::F32, shape: vec![shape[0], boxes, last] };
        Ok(vec![output(4), output(self.classes)])
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(Vec::new()))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let [input, sizes] = [0, 1].map(|index| site.inputs[index].layout.clone());
        Ok(Box::new(YoloKernel { head: self.clone(), input, sizes }))
    }
}

struct YoloKernel {
    head: YoloBox,
    input: Layout,
    sizes: Layout,
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

impl YoloKernel {
    /// # Safety
    /// The addresses must be the site's, and `index` that of a box which no other thread writes.
    unsafe fn decode(&self, io: Io, index: usize) {
        let (head, grid) = (&self.head, [self.input.shape[3], self.input.shape[2]]);
        let (cell, plane) =
            ([index % grid[0], index / grid[0] % grid[1]], index / grid[0] / grid[1]);
        let (image, anchor) = (plane / head.anchors.len(), plane % head.anchors.len());
        // SAFETY: the caller vouches for the tensors, and `infer` has counted the channels.
        let (corners, scores, image_size, channel) = unsafe {
            (
                &mut *io.output::<[f32; 4]>().add(index),
                std::slice::from_raw_parts_mut(
                    io.output_at::<f32>(1).add(index * head.classes),
                    head.classes,
                ),
                [1, 0].map(|axis| {
                    *io.input::<i32>(1).offset(self.sizes.offset_of(2 * image + axis)) as f32
                }),
                |channel: usize| {
                    let at =
                        [image, channel, cell[1], cell[0]].into_iter().zip(&self.input.strides);
                    *io.input::<f32>(0).offset(at.map(|(at, stride)| at as isize * stride).sum())
                },
            )
        };
        let first = head.overlap_channels() + anchor * (BOX_CHANNELS + head.classes);
        let mut confidence = sigmoid(channel(first + 4));
        if let Some(weight) = head.overlap_weight {
            confidence = confidence.powf(1.0 - weight) * sigmoid(channel(anchor)).powf(weight);
        }
        if confidence < head.threshold {
            corners.fill(0.0);
            return scores.fill(0.0);
        }
        for axis in 0..2 {
            let cell_size = image_size[axis] / grid[axis] as f32;
            let shift = (sigmoid(channel(first + axis)) - 0.5) * head.spread + 0.5;
            let centre = (cell[axis] as f32 + shift) * cell_size;
            let cells = channel(first + 2 + axis).exp() * head.anchors[anchor][axis] / head.stride;
            let (low, high) = (centre - cells * cell_size / 2.0, centre + cells * cell_size / 2.0);
            corners[axis] = if head.clips { low.max(0.0) } else { low };
            corners[axis + 2] = if head.clips { high.min(image_size[axis] - 1.0) } else { high };
        }
        for (class, score) in scores.iter_mut().enumerate() {
            *score = confidence * sigmoid(channel(first + BOX_CHANNELS + class));
        }
    }
}

impl Kernel for YoloKernel {
    fn name(&self) -> &'static str {
        "yolo box"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let boxes = self.input.count() / self.input.shape[1] * self.head.anchors.len();
        io.context.pool().for_ranges(boxes, TASK_BOXES, |range, _| {
            // SAFETY: the caller vouches for the tensors, and tasks have separate boxes.
            range.for_each(|index| unsafe { self.decode(io, index) });
        })
    }
}
