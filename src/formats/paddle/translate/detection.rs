//! The operators of detectors' heads.

use super::call::Call;
use super::images::text;
use super::rule::Rule;
use crate::error::{Result, ensure};
use crate::ops::Attribute::{self, Float, Floats, Int, Ints};
use crate::tensor::DType;

pub const RULES: &[Rule] = &[
    Rule::new("box_coder", "PriorBox PriorBoxVar TargetBox", decode_boxes).outputs("OutputBox"),
    Rule::several("matrix_nms", "BBoxes Scores", matrix_nms).outputs("Out Index RoisNum"),
    Rule::several("multiclass_nms3", "BBoxes Scores RoisNum", multiclass_nms)
        .outputs("Out Index NmsRoisNum"),
    Rule::several("prior_box", "Input Image", prior_box).outputs("Boxes Variances"),
    Rule::new("roi_align", "X ROIs RoisNum", roi_align),
    Rule::several("yolo_box", "X ImgSize", yolo_box).outputs("Boxes Scores"),
];

/// The attributes that Tenon's operator shares with Paddle's, of those that the operation has.
fn shared<'a>(c: &Call, ints: &[&'a str], floats: &[&'a str]) -> Result<Vec<(&'a str, Attribute)>> {
    let mut settings = Vec::new();
    for &name in ints {
        settings.extend(c.ints(name)?.first().map(|&int| (name, Int(int))));
    }
    for &name in floats {
        settings.extend(c.floats(name)?.first().map(|&float| (name, Float(float))));
    }
    Ok(settings)
}

fn yolo_box(c: &Call) -> Result<Vec<String>> {
    let ints = ["class_num", "clip_bbox", "downsample_ratio", "iou_aware"];
    let mut settings = shared(c, &ints, &["conf_thresh", "iou_aware_factor", "scale_x_y"])?;
    settings.push(("anchors", Ints(c.ints("anchors")?)));
    let inputs = [c.input("X")?.name, &c.converted(c.input("ImgSize")?, DType::I32)];
    Ok(c.node_of_many("tenon.YoloBox", &inputs, &settings, 2))
}

fn prior_box(c: &Call) -> Result<Vec<String>> {
    let ints = ["clip", "flip", "min_max_aspect_ratios_order"];
    let mut settings = shared(c, &ints, &["offset", "step_h", "step_w"])?;
    for name in ["aspect_ratios", "max_sizes", "min_sizes"] {
        settings.push((name, Floats(c.floats(name)?)));
    }
    let inputs = [c.input("Input")?.name, c.input("Image")?.name];
    let boxes = c.node_with("tenon.PriorBox", &inputs, &settings);
    let variances =
        c.node("Expand", &[&c.constant_floats(&c.floats("variances")?), &c.shape(&boxes)]);
    Ok(vec![boxes, variances])
}

fn suppress(c: &Call, op_type: &str, ints: &[&str], floats: &[&str]) -> Result<Vec<String>> {
    let ints = [ints, &["background_label", "keep_top_k", "nms_top_k", "normalized"]].concat();
    let settings = shared(c, &ints, &[floats, &["score_threshold"]].concat())?;
    Ok(c.node_of_many(op_type, &[c.input("BBoxes")?.name, c.input("Scores")?.name], &settings, 3))
}

fn multiclass_nms(c: &Call) -> Result<Vec<String>> {
    ensure!(c.input("Scores")?.rank() == 3, Unsupported, "its classes have boxes of their own");
    suppress(c, "tenon.MulticlassNms", &[], &["nms_eta", "nms_threshold"])
}

fn matrix_nms(c: &Call) -> Result<Vec<String>> {
    suppress(c, "tenon.MatrixNms", &["use_gaussian"], &["gaussian_sigma", "post_threshold"])
}

fn roi_align(c: &Call) -> Result<String> {
    let boxes = c.input("ROIs")?.name;
    // A box's image is the number of images whose boxes all come before it.
    let counts = c.converted(c.input("RoisNum")?, DType::I64);
    let ends = c.node("CumSum", &[&counts, &c.scalar(DType::I64, 0)]);
    let positions = c.unsqueeze(&c.count_to(&c.sizes(boxes, 0, 1)), &[1]);
    let is_past = c.cast(&c.node("GreaterOrEqual", &[&positions, &ends]), DType::I64);
    let images =
        c.node_with("ReduceSum", &[&is_past, &c.constant_list(&[1])], &[("keepdims", Int(0))]);
    let coordinates = if c.flag("aligned", false)? { "half_pixel" } else { "output_half_pixel" };
    let settings = [
        ("coordinate_transformation_mode", text(coordinates)),
        ("output_height", Int(c.int("pooled_height", 1)?)),
        ("output_width", Int(c.int("pooled_width", 1)?)),
        ("sampling_ratio", Int(c.int("sampling_ratio", -1)?.max(0))),
        ("spatial_scale", Float(c.float("spatial_scale", 1.0)?)),
    ];
    Ok(c.node_with("RoiAlign", &[c.input("X")?.name, boxes, &images], &settings))
}

/// Moves and stretches each prior box, as its target says.
fn decode_boxes(c: &Call) -> Result<String> {
    let code = c.text("code_type", "");
    ensure!(code == "decode_center_size", Unsupported, "code_type is {code:?}; expected decoding");
    let targets = c.input("TargetBox")?;
    let new_axes: &[i64] = if c.int("axis", 0)? == 1 { &[1] } else { &[] };
    let variances = match (c.optional("PriorBoxVar")?, c.floats("variance")?) {
        (Some(variances), _) => c.unsqueeze(variances.name, new_axes),
        (None, shared) if shared.is_empty() => c.scalar(targets.dtype, 1),
        (None, shared) => c.constant_floats(&shared),
    };
    let halves = |boxes: &str| [0, 2].map(|start| c.slice(boxes, -1, start, start + 2));
    let [low, high] = halves(&c.unsqueeze(c.input("PriorBox")?.name, new_axes));
    let [shift, stretch] = halves(&c.node("Mul", &[targets.name, &variances]));
    // In pixels, a box includes its far edges.
    let edge = c.scalar(targets.dtype, i32::from(!c.flag("box_normalized", true)?));
    let half = c.scalar(targets.dtype, 0.5);
    let size = c.node("Add", &[&c.node("Sub", &[&high, &low]), &edge]);
    let centre = c.node("Add", &[&low, &c.node("Mul", &[&c.node("Add", &[&shift, &half]), &size])]);
    let reach = c.node("Mul", &[&c.node("Exp", &[&stretch]), &c.node("Mul", &[&size, &half])]);
    let far = c.node("Sub", &[&c.node("Add", &[&centre, &reach]), &edge]);
    Ok(c.concat(&[c.node("Sub", &[&centre, &reach]), far], -1))
}
