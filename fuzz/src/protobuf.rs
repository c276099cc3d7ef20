//! Changes one field of a protocol buffer, and keeps the lengths around it right.
//!
//! Nearly every change to raw bytes breaks a length, and is refused before it reaches an operator.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use prost::encoding::{self, DecodeContext, WireType};

/// Where sizes, axes and indices tend to go wrong.
const EDGES: [i64; 14] =
    [0, 1, 2, 3, -1, -2, 33, 1 << 16, (1 << 31) - 1, 1 << 31, 1 << 32, 1 << 62, i64::MAX, i64::MIN];
const ODD_FLOATS: [f32; 7] = [0.0, -1.0, 0.5, 1e-30, 1e30, f32::INFINITY, f32::NAN];

#[derive(Clone)]
struct Field {
    tag: u32,
    wire_type: WireType,
    /// Without the tag or a length.
    value: Vec<u8>,
}

/// A mutator as libFuzzer calls it: it changes `buffer[..size]`, and gives the new size.
pub fn mutate(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    // Some changes must be to raw bytes, to try the parser itself.
    let changed = (random.u8(..16) > 0).then(|| changed_message(&buffer[..size], &mut random));
    match changed.flatten().filter(|changed| changed.len() <= max_size) {
        Some(changed) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(buffer, size, max_size),
    }
}

/// The values of a message's first two fields.
pub fn two_strings(mut message: &[u8]) -> Option<[&[u8]; 2]> {
    Some([split_off_field(&mut message)?.2, split_off_field(&mut message)?.2])
}

fn changed_message(message: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut fields = parse(message)?;
    // The larger a field, the more there is in it to change.
    let weights = Vec::from_iter(fields.iter().map(|field| field.value.len().isqrt() + 1));
    let mut ticket = random.choice(0..weights.iter().sum::<usize>())?;
    let is_drawn = |&weight: &usize| ticket.checked_sub(weight).map(|rest| ticket = rest).is_none();
    let index = weights.iter().position(is_drawn)?;
    match random.u8(..24) {
        0 => drop(fields.remove(index)),
        1 => fields.insert(index, fields[index].clone()),
        2 => {
            let other = random.usize(..fields.len());
            fields.swap(index, other);
        }
        _ => fields[index].value = changed_value(&fields[index], random),
    }
    Some(encode(&fields))
}

fn changed_value(field: &Field, random: &mut Rng) -> Vec<u8> {
    let mut value = field.value.clone();
    match field.wire_type {
        WireType::Varint => {
            let old = encoding::decode_varint(&mut &value[..]).unwrap_or(0);
            value.clear();
            encoding::encode_varint(changed_integer(old as i64, random) as u64, &mut value);
        }
        WireType::LengthDelimited => {
            return changed_message(&value, random).unwrap_or_else(|| changed_bytes(value, random));
        }
        _ => change_element(&mut value, random),
    }
    value
}

fn changed_bytes(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    if let Some(operator) = another_operator(&bytes, random) {
        return operator.into();
    }
    let size = bytes.len();
    if size.is_multiple_of(4) && !bytes.starts_with(b"{") && random.bool() {
        change_element(&mut bytes, random);
    } else {
        bytes.resize(size + 16, 0);
        let size = fuzzer_mutate(&mut bytes, size, size + 16);
        bytes.truncate(size);
    }
    bytes
}

fn another_operator(name: &[u8], random: &mut Rng) -> Option<&'static str> {
    let operators = Vec::from_iter(tenon::operators());
    let is_one = operators.iter().any(|operator| operator.as_bytes() == name);
    random.choice(operators).filter(|_| is_one)
}

/// Takes the bytes for int64s or for floats.
fn change_element(bytes: &mut [u8], random: &mut Rng) {
    if bytes.len().is_multiple_of(8) && random.bool() {
        if let Some(element) = random.choice(bytes.as_chunks_mut().0) {
            *element = changed_integer(i64::from_le_bytes(*element), random).to_le_bytes();
        }
    } else if let Some(element) = random.choice(bytes.as_chunks_mut().0) {
        *element = ODD_FLOATS[random.usize(..ODD_FLOATS.len())].to_le_bytes();
    }
}

fn changed_integer(old: i64, random: &mut Rng) -> i64 {
    match random.u8(..3) {
        0 => EDGES[random.usize(..EDGES.len())],
        1 => old.wrapping_add(random.i64(-2..=2)),
        _ => random.i64(0..=20),
    }
}

fn parse(mut message: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let (tag, wire_type, value) = split_off_field(&mut message)?;
        fields.push(Field { tag, wire_type, value: value.to_vec() });
    }
    Some(fields)
}

fn split_off_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, WireType, &'a [u8])> {
    let (tag, wire_type) = encoding::decode_key(rest).ok()?;
    let length = if wire_type == WireType::LengthDelimited {
        encoding::decode_varint(rest).ok()? as usize
    } else {
        let mut after = *rest;
        encoding::skip_field(wire_type, tag, &mut after, DecodeContext::default()).ok()?;
        rest.len() - after.len()
    };
    Some((tag, wire_type, rest.split_off(..length)?))
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let mut message = Vec::new();
    for field in fields {
        encoding::encode_key(field.tag, field.wire_type, &mut message);
        if field.wire_type == WireType::LengthDelimited {
            encoding::encode_varint(field.value.len() as u64, &mut message);
        }
        message.extend(&field.value);
    }
    message
}
