//! Works out the memory that a file's description will take, before a parser asks for it.
//!
//! Two bytes of a protocol buffer or of JSON can parse to hundreds, and the parsers abort the
//! process when they get no more.

use bytes::Bytes;
use prost::encoding::{self, DecodeContext, WireType};

use crate::error::{Result, ensure, error};

/// The most that a description may parse to, apart from its lists of numbers: room for the million
/// nodes that a graph may have.
const MAX_BYTES: usize = 2 << 30;
/// Less than this counts as bookkeeping, which is taken without asking.
const SMALL_BYTES: usize = 32 << 20;
/// As deep as protocol buffers' own libraries go.
const MAX_DEPTH: usize = 100;

/// What matters of a type of message to its size in memory.
pub struct Schema {
    /// That of its struct.
    pub bytes: usize,
    /// The fields that hold messages, by tag.
    pub messages: &'static [(u32, &'static Schema)],
    /// The fields whose contents are copied, by tag, with the most that one byte of each grows to.
    pub lists: &'static [(u32, usize)],
}

impl Schema {
    pub const fn of<T>() -> Self {
        Self { bytes: size_of::<T>(), messages: &[], lists: &[] }
    }
}

/// A variable-length integer of one byte may become an `i64`.
pub const INTEGERS: usize = 8;
/// Floats and text take as much memory as they do of the file.
pub const VERBATIM: usize = 1;

/// Refuses a protocol buffer that is past the limits, or that there is no memory to parse.
pub fn check_message(message: &[u8], schema: &Schema) -> Result<()> {
    let mut footprint = Footprint::default();
    // The parser stops at the same damage, and says what it is.
    let _ = footprint.add_message(message, schema, 0);
    ensure!(!footprint.is_too_deep, Unsupported, "its parts are nested over {MAX_DEPTH} deep");
    footprint.check()
}

/// The same for JSON. Punctuation within strings counts too, which only overstates.
pub fn check_json(text: &[u8]) -> Result<()> {
    /// The least that a `BTreeMap` of strings to values allocates.
    const OBJECT_BYTES: usize = 640;
    /// A `Vec` starts with room for four.
    const ARRAY_BYTES: usize = 4 * VALUE_BYTES;
    const VALUE_BYTES: usize = size_of::<serde_json::Value>();
    let count = |mark| memchr::memchr_iter(mark, text).count();
    let parts = count(b'{') * OBJECT_BYTES + count(b'[') * ARRAY_BYTES + count(b',') * VALUE_BYTES;
    Footprint { parts, lists: text.len(), is_too_deep: false }.check()
}

/// Sizes are in bytes.
#[derive(Default)]
struct Footprint {
    parts: usize,
    lists: usize,
    is_too_deep: bool,
}

impl Footprint {
    /// Gives `None` where it stops early.
    fn add_message(&mut self, mut rest: &[u8], schema: &Schema, depth: usize) -> Option<()> {
        self.parts += schema.bytes;
        self.is_too_deep = depth > MAX_DEPTH;
        if self.is_too_deep || self.parts > MAX_BYTES {
            return None;
        }
        while !rest.is_empty() {
            let (tag, wire_type) = encoding::decode_key(&mut rest).ok()?;
            let length_before = rest.len();
            if wire_type == WireType::LengthDelimited {
                let length = encoding::decode_varint(&mut rest).ok()?;
                let contents = rest.split_off(..length as usize)?;
                match find(schema.messages, tag) {
                    Some(inner) => self.add_message(contents, inner, depth + 1)?,
                    None => self.parts += size_of::<Bytes>(),
                }
            } else {
                encoding::skip_field(wire_type, tag, &mut rest, DecodeContext::default()).ok()?;
            }
            self.lists += (length_before - rest.len()) * find(schema.lists, tag).unwrap_or(0);
        }
        Some(())
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.parts <= MAX_BYTES,
            Unsupported,
            "it has so many parts that they would take over {} GiB of memory",
            MAX_BYTES >> 30
        );
        // A growing `Vec` is up to half empty, and what is parsed is then converted.
        let needed = 3 * self.parts + 2 * self.lists;
        if needed > SMALL_BYTES {
            let mut trial = Vec::<u8>::new();
            let outcome = trial.try_reserve_exact(needed);
            // An allocation that is never used could be left out, and so never fail.
            std::hint::black_box(&mut trial);
            outcome
                .map_err(|_| error!(OutOfMemory, "there are not {needed} bytes to parse it in"))?;
        }
        Ok(())
    }
}

fn find<T: Copy>(fields: &[(u32, T)], tag: u32) -> Option<T> {
    fields.iter().find(|field| field.0 == tag).map(|field| field.1)
}
