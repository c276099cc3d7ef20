//! The start of an npy file: a signature, a version and a Python dictionary of three entries.

use crate::error::{Error, Result, bail, ensure, error};
use crate::formats::signature::NPY_MAGIC;
use crate::tensor::DType;

/// The data starts at a multiple of this, so that a mapped array is aligned.
const ALIGNMENT: usize = 64;
/// A hundred times what NumPy reads by default.
const MAX_BYTES: u32 = 1_000_000;

/// NumPy's code for each dtype that it has, less the byte order.
const CODES: &[(&str, DType)] = &[
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
];

pub struct Header {
    pub dtype: DType,
    pub big_endian: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads the header of a file, and gives the bytes that follow it too.
    pub fn parse(file: &[u8]) -> Result<(Self, &[u8])> {
        ensure!(
            NPY_MAGIC.iter().zip(file).all(|(expected, found)| expected == found),
            InvalidData,
            "it is not an npy file: it does not start with \\x93NUMPY"
        );
        let truncated =
            || error!(InvalidData, "it is truncated in its header, after {} bytes", file.len());
        let (length, rest) = match *file.get(NPY_MAGIC.len()..).unwrap_or_default() {
            [1, 0, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
            [2 | 3, 0, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
            [] | [_] | [1..=3, 0, ..] => return Err(truncated()),
            [major, minor, ..] => {
                bail!(Unsupported, "its npy version is {major}.{minor}; expected 1.0, 2.0 or 3.0")
            }
        };
        let (text, data) = rest.split_at_checked(length as usize).ok_or_else(truncated)?;
        ensure!(
            length <= MAX_BYTES,
            InvalidData,
            "its header takes {length} bytes; expected at most {MAX_BYTES}"
        );
        Ok((Literal(&String::from_utf8_lossy(text)).header()?, data))
    }
}

/// The header of a little-endian, row-major array. Version 1 has room for any rank of Tenon's.
pub fn encode(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    let Some((code, _)) = CODES.iter().find(|(_, known)| *known == dtype) else {
        bail!(Unsupported, "npy files cannot hold {dtype}; use safetensors");
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}"
    );
    let text_start = NPY_MAGIC.len() + 4;
    let length = (text_start + text.len() + 1).next_multiple_of(ALIGNMENT) - text_start;
    let padded = format!("{text:width$}\n", width = length - 1);
    Ok([NPY_MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat())
}

/// The dtype that a type string such as `<f4` names, and whether its bytes must be swapped.
fn parse_dtype(descr: &str) -> Result<(DType, bool)> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) {
        return Ok((dtype, descr.starts_with('>') && dtype.size() > 1));
    }
    let family = match code.chars().next() {
        Some('O') => "Python objects",
        Some('U' | 'S' | 'a') => "strings",
        Some('c') => "complex numbers",
        Some('M' | 'm') => "dates or durations",
        Some('V') => "raw bytes",
        _ => "an unknown type",
    };
    Err(unsupported_dtype(&format!("{descr:?} ({family})")))
}

fn unsupported_dtype(found: &str) -> Error {
    error!(Unsupported, "its dtype is {found}; expected booleans, integers or float16, 32 or 64")
}

/// What is left to read of the dictionary.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn header(mut self) -> Result<Header> {
        let (mut dtype, mut fortran_order, mut shape) = (None, None, None);
        self.sequence("{", "}", |entry| {
            let key = entry.string()?;
            entry.expect(":")?;
            match key {
                "descr" if entry.take("[") => return Err(unsupported_dtype("structured")),
                "descr" => dtype = Some(parse_dtype(entry.string()?)?),
                "fortran_order" => fortran_order = Some(entry.boolean()?),
                "shape" => shape = Some(entry.sequence("(", ")", Self::size)?),
                _ => bail!(InvalidData, "its header has the unknown key {key:?}"),
            }
            Ok(())
        })?;
        let missing = |key| error!(InvalidData, "its header lacks the key {key:?}");
        let (dtype, big_endian) = dtype.ok_or_else(|| missing("descr"))?;
        Ok(Header {
            dtype,
            big_endian,
            fortran_order: fortran_order.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }

    /// Items between brackets, with a comma between them and perhaps after the last.
    fn sequence<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn string(&mut self) -> Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote));
        let parts = quote.and_then(|quote| self.0.split_once(quote));
        let (text, rest) = parts.ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(text)
    }

    fn boolean(&mut self) -> Result<bool> {
        let found =
            [("True", true), ("False", false)].into_iter().find(|(word, _)| self.take(word));
        found.map(|(_, value)| value).ok_or_else(|| self.unexpected("True or False"))
    }

    fn size(&mut self) -> Result<usize> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let size = digits.parse().map_err(|_| self.unexpected("a size from 0 to 2^64 - 1"))?;
        // Python 2 marked long integers.
        self.0 = rest.strip_prefix('L').unwrap_or(rest);
        Ok(size)
    }

    /// Moves past `token` if it comes next.
    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(&format!("{token:?}"))) }
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = String::from_iter(self.0.trim().chars().take(30));
        error!(InvalidData, "its header is damaged at {found:?}; expected {expected}")
    }
}
