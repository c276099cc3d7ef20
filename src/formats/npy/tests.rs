use std::fs;
use std::io::Write;
use std::os::fd::AsRawFd;

use super::*;
use crate::formats::testing::{
    Scratch, assert_refused, assert_survives_bad_files, bytes_of, context,
};
use crate::{DType, ErrorKind};

fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = header.len().to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

fn row_major_file(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    file(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"), data)
}

fn load_bytes(bytes: &[u8], access: Access) -> Result<Tensor> {
    load(&context(), &Scratch::new().write("array.npy", bytes), access)
}

#[test]
fn a_saved_file_is_laid_out_as_numpy_does() {
    let scratch = Scratch::new();
    let path = scratch.path("array.npy");
    save(&path, &Tensor::from_vec(&[2], vec![1_i16, -2]).unwrap()).unwrap();
    let header = format!("{:117}\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
    assert_eq!(fs::read(&path).unwrap(), file(1, &header, &[1, 0, 254, 255]));
}

#[test]
fn every_dtype_and_shape_comes_back_as_it_was_saved() {
    let scratch = Scratch::new();
    let path = scratch.path("array.npy");
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::BF16) {
        for shape in [&[][..], &[0], &[5], &[2, 0, 3], &[2, 3, 4], &[1; 32]] {
            let fill = |bytes: &mut [u8]| fastrand::Rng::with_seed(2).fill(bytes);
            let layout = Layout::row_major(shape);
            let saved =
                crate::formats::contents::new_tensor(&context(), dtype, layout, fill).unwrap();
            save(&path, &saved).unwrap();
            for access in [Access::Copy, Access::Map] {
                let loaded = load(&context(), &path, access).unwrap();
                assert_eq!((loaded.dtype(), loaded.shape()), (dtype, shape));
                assert_eq!(loaded.as_bytes(), saved.as_bytes());
                assert!(loaded.is_contiguous());
                assert_eq!(loaded.is_read_only(), access == Access::Map);
            }
        }
    }
}

#[test]
fn each_version_order_and_endianness_is_read() {
    let by_column = [1_u16, 4, 2, 5, 3, 6];
    let little = by_column.map(u16::to_le_bytes).concat();
    let big = by_column.map(u16::to_be_bytes).concat();
    for (version, order, data) in [(1, '<', &little), (2, '>', &big), (3, '=', &little)] {
        let header =
            format!("{{\"shape\":(2L, 3L),\"fortran_order\":True,\"descr\":\"{order}u2\"}}");
        for access in [Access::Copy, Access::Map] {
            let tensor = load_bytes(&file(version, &header, data), access).unwrap();
            assert_eq!(tensor.strides(), [1, 2]);
            assert_eq!(tensor.to_vec::<u16>().unwrap(), [1, 2, 3, 4, 5, 6]);
        }
    }
}

#[test]
fn a_mapped_array_can_be_saved_over_its_own_file() {
    let scratch = Scratch::new();
    let header = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2)}";
    let path = scratch.write("array.npy", &file(1, header, &[1, 3, 2, 4]));
    let mapped = load(&context(), &path, Access::Map).unwrap();
    save(&path, &mapped).unwrap();
    assert_eq!(load(&context(), &path, Access::Copy).unwrap().as_bytes().unwrap(), [1, 2, 3, 4]);
    assert_eq!(bytes_of(&mapped), [1, 2, 3, 4]);
}

#[test]
fn a_pipe_is_read() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&row_major_file("'|i1'", "(2,)", &[7, 255])).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    let tensor = load(&context(), path.as_ref(), Access::Map).unwrap();
    assert_eq!(tensor.to_vec::<i8>().unwrap(), [7, -1]);
}

#[test]
fn refusals_name_their_cause() {
    use ErrorKind::{InvalidData, Unsupported};
    let too_deep = format!("({})", "1,".repeat(33));
    for (descr, shape, kind, phrase) in [
        ("'|O'", "(1,)", Unsupported, "\"|O\" (Python objects)"),
        ("'<U1'", "(1,)", Unsupported, "(strings)"),
        ("'<c8'", "(1,)", Unsupported, "(complex numbers)"),
        ("'<f16'", "(1,)", Unsupported, "\"<f16\""),
        ("[('x', '<f4')]", "(1,)", Unsupported, "structured"),
        ("'<f4'", "(2,)", InvalidData, "truncated: float32 [2] takes 8 bytes, but there are 4"),
        ("'<f2'", "(1,)", InvalidData, "too long"),
        ("'<f4'", "(1099511627776,)", InvalidData, "truncated"),
        ("'<f4'", "(4294967296, 4294967296)", InvalidData, "overflows"),
        ("'<f4'", "(18446744073709551616,)", InvalidData, "expected a size"),
        ("'<f4'", "(-1,)", InvalidData, "expected a size"),
        ("'<f4'", &too_deep, InvalidData, "the rank is 33"),
    ] {
        assert_refused(
            load_bytes(&row_major_file(descr, shape, &[0; 4]), Access::Copy),
            kind,
            phrase,
        );
    }
    assert_refused(load_bytes(&file(4, "{}", &[]), Access::Copy), Unsupported, "version is 4.0");
    assert_refused(load_bytes(&file(1, "{}", &[]), Access::Copy), InvalidData, "lacks the key");
    assert_refused(load_bytes(b"1,2,3\n", Access::Copy), InvalidData, "not an npy file");

    let scratch = Scratch::new();
    let tensor = Tensor::zeros(&context(), DType::BF16, &[1]).unwrap();
    assert_refused(save(&scratch.path("array.npy"), &tensor), Unsupported, "cannot hold bfloat16");
    assert!(!scratch.path("array.npy").exists());
}

#[test]
fn bad_files_are_refused() {
    for access in [Access::Copy, Access::Map] {
        let valid = row_major_file("'<f4'", "(2, 3)", &[1; 24]);
        assert_survives_bad_files(&valid, |path| Ok(vec![load(&context(), path, access)?]));
    }
}
