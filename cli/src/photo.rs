//! Turns a photo into the tensor that an image model takes: `tenon image`, and inputs of others.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use image::imageops::FilterType;
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits,
    Rgb32FImage,
};
use tenon::formats::npy;
use tenon::{Tensor, ValueInfo};

use crate::inputs::parse_sizes;

const IMAGENET_SIDE: usize = 224;
const IMAGENET_RESIZED_SIDE: usize = 256;
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

/// The image crate aborts when it cannot allocate, so absurd sizes are refused beforehand.
const MAX_PIXELS: f64 = (1 << 28) as f64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JPEG, PNG, WebP, GIF or BMP file
    photo: PathBuf,

    /// Where to write the float32 array, a batch of one
    #[arg(short, long, value_name = "FILE.npy")]
    output: PathBuf,

    #[command(flatten)]
    preparation: Preparation,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Preparation {
    /// The size of the centre crop [default: the model's, or else 224]
    #[arg(long, value_name = "N|HxW", value_parser = parse_crop, help_heading = "Photos")]
    crop: Option<[usize; 2]>,

    /// The length of the shorter side before the crop [default: 256/224 of the crop]
    #[arg(long, value_name = "N", help_heading = "Photos")]
    resize: Option<usize>,

    /// How to resize [default: bilinear]
    #[arg(long, help_heading = "Photos")]
    filter: Option<Filter>,

    /// Subtracted from values of 0 to 1 [default: 0.485,0.456,0.406]
    #[arg(long, value_name = "R,G,B", value_parser = parse_channels, help_heading = "Photos")]
    mean: Option<[f32; 3]>,

    /// Divides them after that [default: 0.229,0.224,0.225]
    #[arg(long, value_name = "R,G,B", value_parser = parse_divisors, help_heading = "Photos")]
    std: Option<[f32; 3]>,

    /// The order of the axes [default: the model's, or else nchw]
    #[arg(long, help_heading = "Photos")]
    layout: Option<Layout>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Filter {
    Bilinear,
    Bicubic,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Layout {
    Nchw,
    Nhwc,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let tensor = arguments.preparation.read(&arguments.photo, None)?;
    Ok(npy::save(&arguments.output, &tensor)?)
}

impl Preparation {
    /// Reads a photo. The model's `input` decides the size and layout where no option does.
    pub fn read(&self, path: &Path, input: Option<&ValueInfo>) -> Result<Tensor> {
        let (layout, crop) = self.geometry(input);
        let pixels =
            decode(path).map_err(explain).and_then(|photo| self.resize_and_crop(&photo, crop));
        self.normalise(&pixels.with_context(|| path.display().to_string())?, layout)
    }

    fn geometry(&self, input: Option<&ValueInfo>) -> (Layout, [usize; 2]) {
        let shape = input.and_then(|input| input.shape.as_deref());
        let (layout, sides) = match shape {
            Some(&[_, height, width, Some(3)]) if height != Some(3) => {
                (Layout::Nhwc, [height, width])
            }
            Some(&[_, _, height, width]) => (Layout::Nchw, [height, width]),
            _ => (Layout::Nchw, [None, None]),
        };
        let crop = sides.map(|side| side.unwrap_or(IMAGENET_SIDE));
        (self.layout.unwrap_or(layout), self.crop.unwrap_or(crop))
    }

    /// Sizes and offsets are rounded as in torchvision's `Resize` and `CenterCrop`.
    fn resize_and_crop(&self, photo: &DynamicImage, crop: [usize; 2]) -> Result<Rgb32FImage> {
        let [crop_height, crop_width] = crop.map(|side| side as f64);
        let usual =
            crop_height.max(crop_width) * IMAGENET_RESIZED_SIDE as f64 / IMAGENET_SIDE as f64;
        let target = self.resize.map_or(usual.floor(), |side| side as f64);
        let shorter = f64::from(photo.height().min(photo.width()));
        let [height, width] = [photo.height(), photo.width()]
            .map(|side| (target * f64::from(side) / shorter).floor());
        ensure!(
            height >= crop_height && width >= crop_width,
            "resized to {height}x{width}, it is smaller than the crop of {crop_height}x{crop_width}"
        );
        ensure!(height * width <= MAX_PIXELS, "resized to {height}x{width}, it would be too large");

        let filter = match self.filter.unwrap_or(Filter::Bilinear) {
            Filter::Bilinear => FilterType::Triangle,
            Filter::Bicubic => FilterType::CatmullRom,
        };
        let margin = |side: f64, kept: f64| ((side - kept) / 2.0).round_ties_even() as u32;
        let (left, top) = (margin(width, crop_width), margin(height, crop_height));
        let resized = photo.resize_exact(width as u32, height as u32, filter);
        Ok(resized.crop_imm(left, top, crop_width as u32, crop_height as u32).into_rgb32f())
    }

    fn normalise(&self, pixels: &Rgb32FImage, layout: Layout) -> Result<Tensor> {
        let (mean, std) = (self.mean.unwrap_or(IMAGENET_MEAN), self.std.unwrap_or(IMAGENET_STD));
        let (height, width) = (pixels.height() as usize, pixels.width() as usize);
        let (shape, pixel_stride, channel_stride) = match layout {
            Layout::Nchw => ([1, 3, height, width], 1, height * width),
            Layout::Nhwc => ([1, height, width, 3], 3, 1),
        };
        let mut values = vec![0.0; 3 * height * width];
        for (index, pixel) in pixels.pixels().enumerate() {
            for channel in 0..3 {
                values[index * pixel_stride + channel * channel_stride] =
                    (pixel[channel] - mean[channel]) / std[channel];
            }
        }
        Ok(Tensor::from_vec(&shape, values)?)
    }
}

/// The photo as a viewer shows it: upright, and over white where it is transparent.
fn decode(path: &Path) -> ImageResult<DynamicImage> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    // The JPEG decoder would fill in the missing part with grey, and say nothing.
    if reader.format() == Some(ImageFormat::Jpeg) && is_truncated_jpeg(&fs::read(path)?) {
        return Err(io::Error::other("it is truncated").into());
    }
    let mut decoder = reader.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    if !photo.has_alpha() {
        return Ok(photo);
    }
    let mut pixels = photo.into_rgba32f();
    for pixel in pixels.pixels_mut() {
        let alpha = pixel[3];
        pixel.0 = pixel.0.map(|value| value * alpha + (1.0 - alpha));
    }
    Ok(pixels.into())
}

/// Whether the marker that ends a JPEG image is missing.
fn is_truncated_jpeg(file: &[u8]) -> bool {
    const START_OF_IMAGE: &[u8] = &[0xff, 0xd8];
    const END_OF_IMAGE: &[u8] = &[0xff, 0xd9];
    let Some(mut rest) = file.strip_prefix(START_OF_IMAGE) else { return false };
    // Application segments are skipped, since a thumbnail in one has such a marker of its own.
    while let &[0xff, 0xe0..=0xef, high, low, ..] = rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|pair| pair == END_OF_IMAGE)
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Unsupported(cause) => {
            anyhow!("cannot read it as a JPEG, PNG, WebP, GIF or BMP image: {cause}")
        }
        _ => anyhow!("cannot read the image: {error}"),
    }
}

fn parse_crop(text: &str) -> Result<[usize; 2]> {
    match parse_sizes(text)?[..] {
        [side @ (1..)] => Ok([side, side]),
        [height @ (1..), width @ (1..)] => Ok([height, width]),
        _ => bail!("expected one size above 0, or a height and a width"),
    }
}

fn parse_channels(text: &str) -> Result<[f32; 3]> {
    let values =
        text.split(',').map(|value| value.trim().parse()).collect::<Result<Vec<f32>, _>>()?;
    ensure!(values.iter().all(|value| value.is_finite()), "expected finite numbers");
    match values[..] {
        [value] => Ok([value; 3]),
        [red, green, blue] => Ok([red, green, blue]),
        _ => bail!("expected one number or three"),
    }
}

fn parse_divisors(text: &str) -> Result<[f32; 3]> {
    let values = parse_channels(text)?;
    ensure!(values.iter().all(|&value| value > 0.0), "expected numbers above 0");
    Ok(values)
}
