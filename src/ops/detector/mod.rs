//! The heads of detectors, where ONNX has no operator of the same meaning. The attributes have the
//! names that Paddle gives them.

mod priors;
mod suppression;
mod yolo;

use super::table::Definition;

pub const MANUAL: &str = "see [Paddle](paddle.md#tenons-operators-for-them)";

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("tenon.MatrixNms", 2..=2, suppression::matrix)
        .outputs(3)
        .attributes(&[
            "background_label",
            "gaussian_sigma",
            "keep_top_k",
            "nms_top_k",
            "normalized",
            "post_threshold",
            "score_threshold",
            "use_gaussian",
        ])
        .limits(MANUAL),
    Definition::new("tenon.MulticlassNms", 2..=2, suppression::greedy)
        .outputs(3)
        .attributes(&[
            "background_label",
            "keep_top_k",
            "nms_eta",
            "nms_threshold",
            "nms_top_k",
            "normalized",
            "score_threshold",
        ])
        .limits(MANUAL),
    Definition::new("tenon.PriorBox", 2..=2, priors::build)
        .attributes(&[
            "aspect_ratios",
            "clip",
            "flip",
            "max_sizes",
            "min_max_aspect_ratios_order",
            "min_sizes",
            "offset",
            "step_h",
            "step_w",
        ])
        .limits(MANUAL),
    Definition::new("tenon.YoloBox", 2..=2, yolo::build)
        .outputs(2)
        .attributes(&[
            "anchors",
            "class_num",
            "clip_bbox",
            "conf_thresh",
            "downsample_ratio",
            "iou_aware",
            "iou_aware_factor",
            "scale_x_y",
        ])
        .limits(MANUAL),
];
