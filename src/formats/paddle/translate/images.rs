//! Convolution, interpolation and other operators on images.

use super::call::{Call, Operand};
use super::rule::Rule;
use crate::error::{Result, bail, ensure};
use crate::ops::Attribute::{self, Int, Ints};
use crate::tensor::DType;

pub const RULES: &[Rule] = &[
    Rule::new("bicubic_interp bicubic_interp_v2", RESIZED, |c| resize(c, "cubic")),
    Rule::new("bilinear_interp bilinear_interp_v2", RESIZED, |c| resize(c, "linear")),
    Rule::new("channel_shuffle shuffle_channel", "X", shuffle_channels),
    Rule::new("conv2d depthwise_conv2d", "Input Filter", |c| convolve(c, "Conv", Vec::new()))
        .outputs("Output"),
    Rule::new(
        "conv2d_transpose depthwise_conv2d_transpose",
        "Input Filter output_size",
        transposed,
    )
    .outputs("Output"),
    Rule::new("deformable_conv", "Input Offset Filter Mask", deformable).outputs("Output"),
    Rule::new("grid_sampler/grid_sample", "X Grid", sample_grid).outputs("Output"),
    Rule::new("nearest_interp nearest_interp_v2", RESIZED, |c| resize(c, "nearest")),
    Rule::new("pad", "X pad_value", pad),
    Rule::new("pad3d", "X Paddings|paddings", pad_volume),
    Rule::new("pixel_shuffle", "X", |c| {
        let settings =
            [("blocksize", Int(c.required_int("upscale_factor")?)), ("mode", text("CRD"))];
        channels_first(c, c.input("X")?, |x| Ok(c.node_with("DepthToSpace", &[x], &settings)))
    }),
];

const RESIZED: &str = "X OutSize SizeTensor Scale|scale";

type Settings = Vec<(&'static str, Attribute)>;

pub fn text(text: &str) -> Attribute {
    Attribute::String(text.to_owned())
}

pub fn is_channels_last(c: &Call) -> bool {
    matches!(c.text("data_format|data_layout", ""), "NLC" | "NHWC" | "NDHWC")
}

/// Has `work` see the channels right after the batch, wherever the operation has them.
pub fn channels_first(
    c: &Call,
    x: Operand,
    work: impl FnOnce(&str) -> Result<String>,
) -> Result<String> {
    let rank = x.rank();
    if !is_channels_last(c) || rank < 3 {
        return work(x.name);
    }
    let result = work(&c.transpose(x.name, [0, rank - 1].into_iter().chain(1..rank - 1)))?;
    Ok(c.transpose(&result, [0].into_iter().chain(2..rank).chain([1])))
}

/// The padding above, to the left, below and to the right, unless it follows from the input's size.
pub fn pads(c: &Call) -> Result<Option<[i64; 4]>> {
    Ok(match (c.text("padding_algorithm", "EXPLICIT"), &c.ints("paddings")?[..]) {
        ("SAME", _) => None,
        ("VALID", _) => Some([0; 4]),
        (_, &[y, x]) => Some([y, x, y, x]),
        (_, &[top, bottom, left, right]) => Some([top, left, bottom, right]),
        (_, other) => bail!(InvalidData, "paddings is {other:?}; expected 2 or 4 sizes"),
    })
}

/// The strides, padding and dilations of a window.
pub fn window(c: &Call) -> Result<Settings> {
    let (strides, dilations) = (("strides", Ints(c.ints("strides")?)), c.ints("dilations")?);
    // With `SAME` padding, Paddle ignores the dilations.
    let Some(pads) = pads(c)? else { return Ok(vec![strides, ("auto_pad", text("SAME_UPPER"))]) };
    let mut settings = vec![strides, ("pads", Ints(pads.to_vec()))];
    settings.extend((!dilations.is_empty()).then_some(("dilations", Ints(dilations))));
    Ok(settings)
}

fn convolve(c: &Call, op_type: &str, more: Settings) -> Result<String> {
    let settings = [window(c)?, more, vec![("group", Int(c.int("groups", 1)?.max(1)))]].concat();
    let filter = c.input("Filter")?.name;
    let bias = c.optional("Bias")?.map_or("", |bias| bias.name);
    channels_first(c, c.input("Input")?, |x| {
        Ok(c.node_with(op_type, &[x, filter, bias], &settings))
    })
}

fn transposed(c: &Call) -> Result<String> {
    ensure!(
        c.text("padding_algorithm", "") != "SAME" && c.ints("output_size")?.is_empty(),
        Unsupported,
        "it has SAME padding or an output_size; expected sizes of padding"
    );
    let extra = c.ints("output_padding")?;
    let settings = (!extra.is_empty()).then_some(("output_padding", Ints(extra)));
    convolve(c, "ConvTranspose", Vec::from_iter(settings))
}

fn deformable(c: &Call) -> Result<String> {
    let mut settings = window(c)?;
    settings.push(("group", Int(c.int("groups", 1)?)));
    settings.push(("offset_group", Int(c.int("deformable_groups", 1)?)));
    let [x, filter, offsets] = ["Input", "Filter", "Offset"].map(|name| c.input(name));
    let mask = c.optional("Mask")?.map_or("", |mask| mask.name);
    Ok(c.node_with("DeformConv", &[x?.name, filter?.name, offsets?.name, "", mask], &settings))
}

fn resize(c: &Call, mode: &str) -> Result<String> {
    let corners = c.flag("align_corners", true)?;
    let coordinates = match mode {
        _ if corners => "align_corners",
        "nearest" => "asymmetric",
        "linear" if c.int("align_mode", 1)? == 1 => "asymmetric",
        _ => "pytorch_half_pixel",
    };
    let settings = [
        ("mode", text(mode)),
        ("coordinate_transformation_mode", text(coordinates)),
        ("nearest_mode", text(if corners { "round_prefer_ceil" } else { "floor" })),
    ];
    let input = c.input("X")?;
    ensure!(input.rank() == 4, Unsupported, "the input has {} axes; expected 4", input.rank());
    channels_first(c, input, |x| {
        let [scales, sizes] = scales_or_sizes(c, x)?;
        Ok(c.node_with("Resize", &[x, "", &scales, &sizes], &settings))
    })
}

/// Those inputs of `Resize`, of which one is left out.
fn scales_or_sizes(c: &Call, x: &str) -> Result<[String; 2]> {
    let by_scales = |scales| [c.concat(&[c.constant_floats(&[1.0; 2]), scales], 0), String::new()];
    let sizes = if let Some(name) = ["SizeTensor", "OutSize"].into_iter().find(|n| c.has_input(n)) {
        c.list(name)?
    } else if c.is_computed("scale")? {
        let scales = c.converted(c.input("scale")?, DType::F32);
        return Ok(by_scales(unless_idle(c, x, &scales)));
    } else {
        match c.floats("scale")?[..] {
            [down, .., across] | [down @ across] if down > 0.0 && across > 0.0 => {
                let scales = c.constant_floats(&[down, across]);
                let may_be_idle = [down, across].iter().all(|scale| (1.0..2.0).contains(scale));
                return Ok(by_scales(if may_be_idle {
                    unless_idle(c, x, &scales)
                } else {
                    scales
                }));
            }
            _ => c.constant_list(&[c.required_int("out_h")?, c.required_int("out_w")?]),
        }
    };
    Ok([String::new(), c.concat(&[c.sizes(x, 0, 2), sizes], 0)])
}

/// The scales, or ones if they change neither size: Paddle then copies the image.
fn unless_idle(c: &Call, x: &str, scales: &str) -> String {
    let sizes = c.cast(&c.sizes(x, 2, 4), DType::F32);
    let growth = c.node("Sub", &[&c.node("Floor", &[&c.node("Mul", &[&sizes, scales])]), &sizes]);
    let changes = c.cast(&c.node("ReduceL1", &[&growth]), DType::Bool);
    c.node("Where", &[&changes, scales, &c.constant_floats(&[1.0; 2])])
}

fn sample_grid(c: &Call) -> Result<String> {
    let settings = [
        ("align_corners", Int(c.int("align_corners", 1)?)),
        ("mode", text(c.text("mode", "bilinear").trim_start_matches("bi"))),
        ("padding_mode", text(c.text("padding_mode", "zeros"))),
    ];
    Ok(c.node_with("GridSample", &[c.input("X")?.name, c.input("Grid")?.name], &settings))
}

fn shuffle_channels(c: &Call) -> Result<String> {
    let groups = c.constant_list(&[0, c.required_int("groups|group")?, -1]);
    channels_first(c, c.input("X")?, |x| {
        let grouped = c.node("Reshape", &[x, &c.concat(&[groups, c.sizes(x, 2, 4)], 0)]);
        Ok(c.reshape_to(&c.transpose(&grouped, [0, 2, 1, 3, 4]), &c.shape(x)))
    })
}

/// Its paddings are a pair for each axis.
fn pad(c: &Call) -> Result<String> {
    let (x, pairs) = (c.input("X")?, c.ints("paddings")?);
    let sides = [0, 1].into_iter().flat_map(|side| pairs.iter().skip(side).step_by(2).copied());
    let pads = c.constant_list(&Vec::from_iter(sides));
    Ok(c.node("Pad", &[x.name, &pads, &c.number("pad_value", x.dtype)?]))
}

/// Its paddings are a pair for each spatial axis, the last one's first.
fn pad_volume(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    let mode = match c.text("mode", "constant") {
        "replicate" => "edge",
        "circular" => "wrap",
        same => same,
    };
    let pads = c.node("Gather", &[&c.list("paddings")?, &c.constant_list(&[4, 2, 0, 5, 3, 1])]);
    let axes = c.constant_list(if is_channels_last(c) { &[1, 2, 3] } else { &[2, 3, 4] });
    let value = c.scalar(x.dtype, c.float("value|pad_value", 0.0)?);
    Ok(c.node_with("Pad", &[x.name, &pads, &value, &axes], &[("mode", text(mode))]))
}
