//! Encodes models for tests by field number, without the structs that decode them. The command's
//! tests use this file too.

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 {
        vec![value as u8]
    } else {
        [vec![value as u8 | 0x80], varint(value >> 7)].concat()
    }
}

pub fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value as u64)].concat()
}

pub fn numbers(field: u64, values: &[i64]) -> Vec<u8> {
    values.iter().flat_map(|&value| number(field, value)).collect()
}

pub fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    let value = value.as_ref();
    [&varint(field << 3 | 2), &varint(value.len() as u64), value].concat()
}

pub fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    bytes(field, parts.concat())
}

pub fn model(graph: &[Vec<u8>]) -> Vec<u8> {
    let opset = message(8, &[bytes(1, "ai.onnx"), number(2, 17)]);
    [number(1, 8), bytes(2, "test"), message(7, graph), opset].concat()
}

pub fn node(op_type: &str, inputs: &[&str], output: &str, rest: &[Vec<u8>]) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|name| bytes(1, name)).collect();
    message(1, &[inputs, bytes(2, output), bytes(4, op_type), rest.concat()])
}

pub fn attribute(name: &str, value_type: i64, value: Vec<u8>) -> Vec<u8> {
    message(5, &[bytes(1, name), value, number(20, value_type)])
}

/// An initializer, or the value of a tensor attribute, which has the same field number.
pub fn tensor(name: &str, dtype: i64, shape: &[i64], data: Vec<u8>) -> Vec<u8> {
    message(5, &[numbers(1, shape), number(2, dtype), bytes(8, name), data])
}

pub fn float_value(field: u64, name: &str, dims: &[Vec<u8>]) -> Vec<u8> {
    let shape = bytes(2, Vec::from_iter(dims.iter().flat_map(|dim| bytes(1, dim))));
    message(field, &[bytes(1, name), bytes(2, message(1, &[number(1, 1), shape]))])
}
