//! Works out the memory that a file's description will take, before a parser asks for it.
//!
//! Two bytes of a protocol buffer or of JSON can parse to hundreds, and the parsers abort the
//! process when they get no more.

use bytes::Bytes;
use prost::encoding::{self, DecodeContext, WireType};

use crate::error::{Result, bail, ensure};
use crate::memory::ensure_room;

/// The most that a description may parse to, apart from its text and numbers: room for the million
/// nodes that a graph may have.
const MAX_BYTES: usize = 2 << 30;
/// As deep as protocol buffers' own libraries go.
const MAX_DEPTH: usize = 100;

/// What matters of a type of message to its size in memory.
pub struct Schema {
    /// That of its struct.
    bytes: usize,
    /// By tag. A field that is not here takes as much memory as it does of the file.
    fields: &'static [(u32, Field)],
}

#[derive(Clone, Copy)]
pub enum Field {
    Part(&'static Schema),
    /// Integers of varying length, each of which becomes this many bytes.
    Integers(usize),
    /// Each byte of it becomes this many.
    Times(usize),
}

impl Schema {
    pub const fn of<T>(fields: &'static [(u32, Field)]) -> Self {
        Self { bytes: size_of::<T>(), fields }
    }

    fn field(&self, tag: u32) -> Field {
        self.fields.iter().find(|field| field.0 == tag).map_or(Field::Times(1), |field| field.1)
    }
}

/// Refuses a protocol buffer that is past the limits, or that there is no memory to parse.
pub fn check_message(message: &[u8], schema: &Schema) -> Result<()> {
    Footprint::of(message, schema)?.check()
}

/// The bytes that a protocol buffer parses to.
pub fn of_message(message: &[u8], schema: &Schema) -> Result<usize> {
    Footprint::of(message, schema).map(|footprint| footprint.parts + footprint.contents)
}

/// As [`check_message`], for JSON.
pub fn check_json(text: &[u8]) -> Result<()> {
    const VALUE_BYTES: usize = size_of::<serde_json::Value>();
    /// A `Vec` starts with room for four.
    const ARRAY_BYTES: usize = 4 * VALUE_BYTES;
    /// The least that a `BTreeMap` of strings to values allocates.
    const OBJECT_BYTES: usize = 640;
    let (mut parts, mut is_in_string, mut bytes) = (0, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if is_in_string => {}
            b'{' => parts += OBJECT_BYTES,
            b'[' => parts += ARRAY_BYTES,
            b',' => parts += VALUE_BYTES,
            _ => {}
        }
    }
    Footprint { parts, contents: text.len() }.check()
}

/// Sizes are in bytes.
#[derive(Default)]
struct Footprint {
    parts: usize,
    /// Their text and numbers.
    contents: usize,
}

impl Footprint {
    fn of(message: &[u8], schema: &Schema) -> Result<Self> {
        let mut footprint = Self::default();
        footprint.add_message(message, schema, 0).map(|()| footprint)
    }

    fn add_message(&mut self, mut rest: &[u8], schema: &Schema, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, Unsupported, "its parts are nested over {MAX_DEPTH} deep");
        self.parts += schema.bytes;
        self.ensure_within_limit()?;
        while !rest.is_empty() {
            let Some((tag, value)) = next_field(&mut rest) else { return on_damage(depth) };
            match schema.field(tag) {
                Field::Part(inner) => self.add_message(value.bytes, inner, depth + 1)?,
                Field::Integers(size) => {
                    self.contents += size * value.bytes.iter().filter(|&&byte| byte < 0x80).count();
                }
                Field::Times(growth) => {
                    self.parts += usize::from(value.has_length) * size_of::<Bytes>();
                    self.contents += growth * value.bytes.len();
                }
            }
        }
        Ok(())
    }

    fn ensure_within_limit(&self) -> Result<()> {
        if self.parts > MAX_BYTES {
            let limit = MAX_BYTES >> 30;
            bail!(Unsupported, "it has so many parts that they would take over {limit} GiB");
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.ensure_within_limit()?;
        // A growing `Vec` is up to half empty, and what is parsed is then converted.
        ensure_room(3 * self.parts + 2 * self.contents, "to parse it")
    }
}

/// The parser stops at damage in the outermost message, and describes it. From within another it
/// may read on past that one's end, into bytes that were never counted.
fn on_damage(depth: usize) -> Result<()> {
    ensure!(depth == 0, InvalidData, "it is damaged or of another format: a part of it is broken");
    Ok(())
}

/// A field's bytes, without its tag or length.
struct Value<'a> {
    bytes: &'a [u8],
    /// Whether it is a string, a message or a list, rather than one number.
    has_length: bool,
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let (tag, wire_type) = encoding::decode_key(rest).ok()?;
    let has_length = wire_type == WireType::LengthDelimited;
    let length = if has_length {
        encoding::decode_varint(rest).ok()? as usize
    } else {
        let mut after = *rest;
        encoding::skip_field(wire_type, tag, &mut after, DecodeContext::default()).ok()?;
        rest.len() - after.len()
    };
    Some((tag, Value { bytes: rest.split_off(..length)?, has_length }))
}
