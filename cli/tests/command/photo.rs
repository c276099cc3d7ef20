use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, GrayImage, ImageBuffer, ImageEncoder, Luma, Rgb, RgbImage, Rgba};

use crate::encoding::{model, node};
use crate::support::{Folder, input, output};

/// Converts a photo to values from 0 to 1.
fn convert(folder: &Folder, arguments: &str) -> (Vec<usize>, Vec<f32>) {
    folder.succeeds(&format!("image {arguments} --mean 0 --std 1 --output photo.npy"));
    folder.read_array("photo.npy")
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[test]
fn by_default_a_photo_is_halved_cropped_and_normalised_as_for_imagenet() {
    let folder = Folder::new();
    // Halved to 384x256, a pixel's red is its column less 64, and its green its row.
    let pixel = |x: u32, y: u32| Rgb([(x / 2).saturating_sub(64) as u8, (y / 2) as u8, 51]);
    RgbImage::from_fn(768, 512, pixel).save(folder.path("ramp.png")).unwrap();
    folder.succeeds("image ramp.png --output photo.npy");
    let (shape, values) = folder.read_array("photo.npy");
    assert_eq!(shape, [1, 3, 224, 224]);
    for (row, column) in [(0, 0), (0, 223), (100, 7), (223, 223)] {
        let found = [0, 1, 2].map(|channel| values[(channel * 224 + row) * 224 + column]);
        let [red, green] = [column, row].map(|place| (place + 16) as f32 / 255.0);
        let expected = [(red - 0.485) / 0.229, (green - 0.456) / 0.224, (0.2 - 0.406) / 0.225];
        assert_near(&found, &expected, 1e-5);
    }
}

#[test]
fn grey_transparent_and_16_bit_pixels_become_rgb() {
    let folder = Folder::new();
    GrayImage::from_pixel(3, 3, Luma([51])).save(folder.path("grey.png")).unwrap();
    ImageBuffer::from_pixel(3, 3, Rgba([255_u8, 0, 51, 51]))
        .save(folder.path("alpha.png"))
        .unwrap();
    ImageBuffer::from_pixel(3, 3, Rgb([100_u16, 30000, 65535]))
        .save(folder.path("deep.png"))
        .unwrap();
    for (name, expected) in [
        ("grey.png", [0.2; 3]),
        ("alpha.png", [1.0, 0.8, 0.84]),
        ("deep.png", [100.0 / 65535.0, 30000.0 / 65535.0, 1.0]),
    ] {
        assert_near(&convert(&folder, &format!("{name} --crop 1")).1, &expected, 1e-5);
    }
}

#[test]
fn the_format_is_known_by_the_contents() {
    let folder = Folder::new();
    for extension in ["jpg", "webp", "gif", "bmp"] {
        let name = format!("photo.{extension}");
        RgbImage::from_pixel(8, 8, Rgb([255, 51, 0])).save(folder.path(&name)).unwrap();
        folder.write("misnamed.png", folder.read(&name));
        assert_near(&convert(&folder, "misnamed.png --crop 1").1, &[1.0, 0.2, 0.0], 0.02);
    }
}

#[test]
fn a_photo_is_turned_as_its_exif_data_says() {
    let folder = Folder::new();
    // One entry: orientation 6, a quarter turn clockwise.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut file = Vec::new();
    let mut encoder = PngEncoder::new(&mut file);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    encoder.write_image(&[0, 51, 102, 153, 204, 255], 3, 2, ExtendedColorType::L8).unwrap();
    folder.write("turned.png", file);
    let (shape, values) = convert(&folder, "turned.png --resize 2 --crop 3x2");
    assert_eq!(shape, [1, 3, 3, 2]);
    assert_near(&values[..6], &[0.6, 0.0, 0.8, 0.2, 1.0, 0.4], 1e-6);
}

#[test]
fn the_bicubic_filter_overshoots_at_an_edge() {
    let folder = Folder::new();
    let edge = GrayImage::from_fn(4, 4, |x, _| Luma([if x < 2 { 51 } else { 204 }]));
    edge.save(folder.path("edge.png")).unwrap();
    let brightest = |filter: &str| {
        convert(&folder, &format!("edge.png --crop 16 {filter}")).1.into_iter().fold(0.0, f32::max)
    };
    assert_near(&[brightest("")], &[0.8], 1e-6);
    assert!(brightest("--filter bicubic") > 0.82);
}

#[test]
fn a_photo_takes_the_size_and_layout_of_the_input_that_it_is_for() {
    let folder = Folder::new();
    RgbImage::from_pixel(40, 30, Rgb([0, 51, 255])).save(folder.path("blue.png")).unwrap();
    let planar = [[0.0; 20], [0.2; 20], [1.0; 20]].concat();
    for (shape, expected) in [([1, 3, 4, 5], planar), ([1, 4, 5, 3], [0.0, 0.2, 1.0].repeat(20))] {
        let graph = [input("x", &shape), node("Relu", &["x"], "y", &[]), output("y")];
        folder.write("relu.onnx", model(&graph));
        folder.succeeds("run relu.onnx --input blue.png --mean 0 --std 1 --output .");
        assert_near(&folder.read_array("y.npy").1, &expected, 1e-6);
    }
    assert_eq!(convert(&folder, "blue.png --crop 4x5 --layout nhwc").0, [1, 4, 5, 3]);
    folder.fails("run relu.onnx blue.png --top 1", "needs a score for each class");
}

#[test]
fn bad_photos_and_options_are_refused() {
    let folder = Folder::new();
    RgbImage::new(30, 20).save(folder.path("small.png")).unwrap();
    RgbImage::new(20000, 1).save(folder.path("thread.png")).unwrap();
    folder.write("short.png", &folder.read("small.png")[..50]);
    RgbImage::new(300, 200).save(folder.path("whole.jpg")).unwrap();
    let jpeg = folder.read("whole.jpg");
    let thumbnail = b"\xff\xe2\0\x06\xff\xd8\xff\xd9";
    folder.write("short.jpg", [&jpeg[..2], thumbnail, &jpeg[2..jpeg.len() - 100]].concat());
    for (arguments, phrase) in [
        ("absent.png", "absent.png: cannot read the image"),
        ("short.png", "short.png: cannot read the image"),
        ("short.jpg", "short.jpg: cannot read the image: it is truncated"),
        ("scale.onnx", "scale.onnx: cannot read it as a JPEG, PNG"),
        ("thread.png", "too large"),
        ("small.png --resize 100", "resized to 100x150, it is smaller than the crop of 224x224"),
        ("small.png --crop 0", "above 0"),
        ("small.png --std 1,0,1", "above 0"),
        ("small.png --mean 1,2", "one number or three"),
    ] {
        folder.fails(&format!("image {arguments} --output photo.npy"), phrase);
    }
    assert!(!folder.path("photo.npy").exists());
}
