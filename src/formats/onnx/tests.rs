use std::os::unix::fs::symlink;

use super::test_encoding::*;
use super::*;
use crate::ErrorKind::{InvalidData, Io, Unsupported};
use crate::formats::testing::{
    Scratch, assert_refused, assert_survives_bad_files, bytes_of, context,
};
use crate::{DType, Tensor};

fn external(name: &str, entries: &[(&str, &str)]) -> Vec<u8> {
    let entries = entries.iter().flat_map(|(k, v)| message(13, &[bytes(1, k), bytes(2, v)]));
    tensor(name, DType::U16 as i64, &[2], entries.chain(number(14, 1)).collect())
}

fn sample() -> Vec<u8> {
    let conv = [
        bytes(3, "first"),
        attribute("group", 2, number(3, 1)),
        attribute("strides", 7, numbers(8, &[2, 1])),
        attribute("auto_pad", 3, bytes(4, "VALID")),
    ];
    let alpha = attribute("alpha", 1, [&[2 << 3 | 5][..], &0.5_f32.to_le_bytes()].concat());
    model(&[
        node("Conv", &["x", "w"], "h", &conv),
        node("LeakyRelu", &["h"], "y", &[alpha, bytes(7, "ai.onnx")]),
        node("Constant", &[], "c", &[attribute("value", 4, tensor("", 7, &[], number(7, -3)))]),
        tensor("w", 1, &[1, 2, 1, 1], bytes(9, [1.5_f32, -2.0].map(f32::to_le_bytes).concat())),
        float_value(11, "x", &[bytes(2, "batch"), number(1, 2), vec![], number(1, -1)]),
        float_value(11, "w", &[]),
        message(12, &[bytes(1, "y")]),
    ])
}

fn constants(graph: &Graph) -> Vec<Tensor> {
    graph.constants().iter().map(|(_, tensor)| tensor.clone()).collect()
}

#[test]
fn a_model_reads_the_same_from_a_file_and_from_memory() {
    let from_file = load(&context(), &Scratch::new().write("model.onnx", &sample()), Access::Map);
    for graph in [from_file.unwrap(), load_bytes(&context(), &sample()).unwrap()] {
        let shape = vec![None, Some(2), None, None];
        assert_eq!(graph.inputs(), [ValueInfo::new("x", Some(DType::F32), Some(shape))]);
        assert_eq!(graph.outputs(), [ValueInfo::new("y", None, None)]);
        assert_eq!(constants(&graph)[0].to_vec::<f32>().unwrap(), [1.5, -2.0]);

        let [conv, relu, constant] = graph.nodes() else { panic!("{graph:?}") };
        assert_eq!([&conv.name, &conv.inputs[1], &conv.outputs[0]], ["first", "w", "h"]);
        assert_eq!(
            format!("{:?}", conv.attributes),
            r#"{"auto_pad": String("VALID"), "group": Int(1), "strides": Ints([2, 1])}"#
        );
        assert_eq!(relu.op_type, "LeakyRelu");
        assert!(matches!(relu.attributes["alpha"], Attribute::Float(0.5)));
        let Attribute::Tensor(value) = &constant.attributes["value"] else {
            panic!("{constant:?}")
        };
        assert_eq!(value.to_vec::<i64>().unwrap(), [-3]);
    }
}

#[test]
fn typed_fields_are_narrowed_to_the_dtype() {
    for (dtype, data, expected) in [
        (DType::F32, bytes(4, [1, 2, 3, 4, 5, 6, 7, 8]), &[1, 2, 3, 4, 5, 6, 7, 8][..]),
        (DType::F64, bytes(10, [9; 16]), &[9; 16]),
        (DType::I8, numbers(5, &[-2, 3]), &[254, 3]),
        (DType::Bool, bytes(5, [1, 0]), &[1, 0]),
        (DType::F16, numbers(5, &[0x3c00, 0xc000]), &[0, 0x3c, 0, 0xc0]),
        (DType::I32, numbers(5, &[-1, 256]), &[255, 255, 255, 255, 0, 1, 0, 0]),
        (DType::U32, numbers(11, &[0xffff_ffff, 1]), &[255, 255, 255, 255, 1, 0, 0, 0]),
    ] {
        let graph = load_bytes(&context(), &model(&[tensor("w", dtype as i64, &[2], data)]));
        let tensor = &constants(&graph.unwrap())[0];
        assert_eq!((tensor.dtype(), tensor.as_bytes()), (dtype, Some(expected)));
    }
}

#[test]
#[cfg(all(target_os = "linux", not(emulated)))]
fn weights_are_resident_only_between_their_use_and_their_eviction() {
    let size = 16 << 20;
    let scratch = Scratch::new();
    let weights = tensor("w", DType::U8 as i64, &[size as i64], bytes(9, vec![1; size]));
    let path = scratch.write("resident.onnx", &model(&[weights]));
    let resident_kib = || -> usize {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, entry) = maps.split_once("resident.onnx").unwrap();
        entry.split_once("Rss:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let weights = &constants(&load(&context(), &path, Access::Map).unwrap())[0];
    assert_eq!(resident_kib(), 0);
    assert!(weights.as_bytes().unwrap().iter().all(|&byte| byte == 1));
    assert!(resident_kib() >= size >> 10);
    weights.evict();
    assert!(resident_kib() <= 64);
}

#[test]
fn external_tensors_share_one_mapping() {
    let scratch = Scratch::new();
    scratch.write("data/weights", &[1, 0, 2, 0, 9, 3, 0, 4, 0]);
    let source = model(&[
        external("a", &[("location", "data/weights")]),
        external("b", &[("location", "data/weights"), ("offset", "5"), ("length", "4")]),
    ]);
    let tensors =
        constants(&load(&context(), &scratch.write("model.onnx", &source), Access::Read).unwrap());
    assert_eq!(Vec::from_iter(tensors.iter().map(bytes_of)), [[1, 0, 2, 0], [3, 0, 4, 0]]);
    assert_eq!(tensors[0].as_ptr().wrapping_add(5), tensors[1].as_ptr());
    assert_refused(
        load_bytes(&context(), &source),
        Unsupported,
        "\"a\": its data is in an external",
    );
}

#[test]
fn a_model_and_its_data_may_be_links_into_one_folder() {
    let scratch = Scratch::new();
    let real_model = scratch.write("blobs/1", &model(&[external("w", &[("location", "data")])]));
    symlink(real_model, scratch.path("model.onnx")).unwrap();
    std::fs::create_dir(scratch.path("snapshot")).unwrap();
    symlink("../model.onnx", scratch.path("snapshot/model.onnx")).unwrap();
    symlink(scratch.write("blobs/2", &[1, 2, 3, 4]), scratch.path("snapshot/data")).unwrap();
    let graph = load(&context(), &scratch.path("snapshot/model.onnx"), Access::Map).unwrap();
    assert_eq!(bytes_of(&constants(&graph)[0]), [1, 2, 3, 4]);
}

#[test]
fn external_data_stays_within_its_folder_and_its_file() {
    let scratch = Scratch::new();
    let outside = scratch.write("outside", &[0; 4]);
    scratch.write("model/data", &[0; 6]);
    symlink(&outside, scratch.path("model/link")).unwrap();
    for (location, other, kind, phrase) in [
        ("../outside", ("offset", "0"), InvalidData, "leaves the model's folder"),
        (outside.to_str().unwrap(), ("offset", "0"), InvalidData, "leaves the model's folder"),
        ("link", ("offset", "0"), InvalidData, "leaves the model's folder, by a link"),
        ("absent", ("offset", "0"), Io, "external data \"absent\": cannot read it"),
        (".", ("offset", "0"), Io, "it is a folder"),
        ("data", ("offset", "3"), InvalidData, "it has 6 bytes; expected 4 from offset 3"),
        ("data", ("offset", "18446744073709551615"), InvalidData, "it has 6 bytes"),
        ("data", ("offset", "-1"), InvalidData, "offset is \"-1\""),
        ("data", ("length", "2"), InvalidData, "uint16 [2] takes 4 bytes, but there are 2"),
    ] {
        let source = model(&[external("w", &[("location", location), other])]);
        assert_refused(
            load(&context(), &scratch.write("model/m.onnx", &source), Access::Map),
            kind,
            phrase,
        );
    }
}

#[test]
fn every_unsupported_operator_is_listed_before_any_other_fault() {
    let body = attribute("body", 5, message(6, &[node("Nested", &[], "inner", &[])]));
    let source = model(&[
        tensor("text", 8, &[], bytes(6, "a")),
        node("Outer", &["text"], "a", &[body]),
        node("Relu", &["a"], "b", &[bytes(7, "com.example")]),
    ]);
    for op_type in ["Nested", "Outer", "com.example.Relu"] {
        assert_refused(load_bytes(&context(), &source), Unsupported, op_type);
    }
}

#[test]
fn refusals_name_their_cause() {
    let sequence = message(11, &[bytes(1, "x"), bytes(2, bytes(4, []))]);
    let sparse = attribute("sparse_value", 11, bytes(22, []));
    for (part, kind, phrase) in [
        (tensor("w", 8, &[1], bytes(6, "a")), Unsupported, "\"w\": its dtype is ONNX's type 8"),
        (tensor("w", 1, &[1], bytes(9, [0; 3])), InvalidData, "takes 4 bytes, but there are 3"),
        (tensor("w", 7, &[1 << 40], number(7, 1)), InvalidData, "but 1 are stored"),
        (tensor("w", 1, &[1 << 40, 1 << 40], vec![]), InvalidData, "overflows"),
        (tensor("w", 1, &[-1], vec![]), InvalidData, "negative size"),
        (tensor("w", 1, &[0], vec![]).repeat(2), InvalidData, "\"w\" is defined twice"),
        (sequence, Unsupported, "input \"x\": it is a sequence"),
        (bytes(15, []), Unsupported, "sparse initializers"),
        (node("Constant", &[], "c", &[sparse]), Unsupported, "sparse_value: it is a sparse tensor"),
    ] {
        assert_refused(load_bytes(&context(), &model(&[part])), kind, phrase);
    }
    let weights = b"\x02\0\0\0\0\0\0\0{}";
    assert_refused(load_bytes(&context(), weights), InvalidData, "it is a safetensors file");
}

#[test]
fn bad_files_are_refused() {
    assert_survives_bad_files(&sample(), |path| {
        Ok(constants(&load(&context(), path, Access::Map)?))
    });
}
