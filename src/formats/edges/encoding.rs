//! Text as UTF-8 with no byte-order mark, from that or from the UTF-16 that Windows writes.
//!
//! A library for this brings the tables of every legacy encoding, a fiftieth of Tenon's size.

use std::io::{self, Cursor, Read};

use super::input::{BLOCK_BYTES, Input, Meter, Stream};

/// Puts the two bytes of a UTF-16 unit together.
type ByteOrder = fn([u8; 2]) -> u16;

pub fn as_utf8(input: Input<'_>) -> (Stream, Meter<'_>) {
    let (mark_bytes, order): (usize, Option<ByteOrder>) = match input.head() {
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let (bytes, meter) = input.into_reader(mark_bytes);
    match order {
        Some(order) => (Stream::new(Utf16::new(bytes, order)), meter),
        None => (Stream::new(bytes), meter),
    }
}

/// Reads UTF-16 as UTF-8. What is no character becomes U+FFFD.
struct Utf16<R> {
    source: R,
    order: ByteOrder,
    undecoded: Vec<u8>,
    decoded: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    fn new(source: R, order: ByteOrder) -> Self {
        Self { source, order, undecoded: Vec::new(), decoded: Cursor::default() }
    }

    fn decode_block(&mut self) -> io::Result<()> {
        let mut block = self.source.by_ref().take(BLOCK_BYTES as u64);
        let has_ended = block.read_to_end(&mut self.undecoded)? < BLOCK_BYTES;
        let (pairs, odd_byte) = self.undecoded.as_chunks();
        let mut units = Vec::from_iter(pairs.iter().copied().map(self.order));
        // The first half of a surrogate pair waits for the second.
        units.pop_if(|unit| !has_ended && (0xd800..0xdc00).contains(unit));
        let mut text = String::from_utf16_lossy(&units);
        if !odd_byte.is_empty() {
            text.push(char::REPLACEMENT_CHARACTER);
        }
        self.undecoded.drain(..2 * units.len() + odd_byte.len());
        self.decoded = Cursor::new(text);
        Ok(())
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            self.decode_block()?;
        }
        self.decoded.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> String {
        io::read_to_string(Utf16::new(bytes, u16::from_be_bytes)).unwrap()
    }

    #[test]
    fn a_surrogate_pair_may_straddle_two_blocks() {
        for start in ["", "é"] {
            let text = format!("{start}{}", "𝒳".repeat(BLOCK_BYTES));
            let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
            assert_eq!(decode(&bytes), text);
        }
    }

    #[test]
    fn a_cut_off_character_is_not_dropped_in_silence() {
        assert_eq!(decode(&[0, b'1', 0]), "1\u{fffd}");
        assert_eq!(decode(&[0, b'1', 0xd8, 0x35]), "1\u{fffd}");
    }
}
