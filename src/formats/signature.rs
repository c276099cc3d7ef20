//! What a file seems to be, going by its first bytes. Only error messages rely on it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Onnx,
    Paddle,
    PaddleParameters,
    Safetensors,
    /// Something that Tenon does not read, as a message describes it.
    Foreign(&'static str),
}

pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

const FOREIGN: &[(&[u8], &str)] = &[
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"PK\x03\x04", "a zip archive, such as an npz file, a PyTorch checkpoint or a workbook"),
    (b"\x80\x02\x8a\x0a", "a pickled PyTorch checkpoint"),
    (GZIP_MAGIC, "a gzip archive"),
    (b"BZh9", "a bzip2 archive"),
    (b"\xfd7zXZ", "an xz archive"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\xd0\xcf\x11\xe0", "an old Office file, such as an xls workbook"),
    (b"\x89HDF", "an HDF5 file"),
    (b"GGUF", "a GGUF file"),
    (b"version https://git-lfs", "a Git LFS pointer, whose file `git lfs pull` fetches"),
];

impl Format {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if let Some((_, name)) = FOREIGN.iter().find(|(magic, _)| bytes.starts_with(magic)) {
            return Some(Self::Foreign(name));
        }
        match bytes {
            [] => Some(Self::Foreign("empty")),
            _ if bytes.starts_with(NPY_MAGIC) => Some(Self::Npy),
            _ if bytes.get(257..263).is_some_and(|mark| matches!(mark, b"ustar\0" | b"ustar ")) => {
                Some(Self::Foreign("a tar archive"))
            }
            _ if is_html(bytes) => Some(Self::Foreign("an HTML page")),
            _ if bytes.starts_with(b"{\"base_code\"") || is_pdmodel(bytes) => Some(Self::Paddle),
            // Two versions and a count, all 0, and then the length of the first tensor's header.
            _ if bytes.starts_with(&[0; 16])
                && matches!(bytes[16..], [1..=255, 0, 0, 0, 8, ..]) =>
            {
                Some(Self::PaddleParameters)
            }
            // The length of a JSON object, and its start.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Self::Safetensors),
            // The IR version, then the producer's name or the graph.
            [0x08, 1..=31, 0x12 | 0x3a, ..] => Some(Self::Onnx),
            _ => None,
        }
    }
}

/// The first block's length, and then its index, 0, and its parent's, -1.
fn is_pdmodel(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\n") && bytes.windows(5).take(7).any(|five| five == b"\x08\0\x10\xff\xff")
}

fn is_html(bytes: &[u8]) -> bool {
    let start = bytes[..bytes.len().min(256)].trim_ascii_start().to_ascii_lowercase();
    start.starts_with(b"<!doctype html") || start.starts_with(b"<html")
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Npy => "an npy file",
            Self::Onnx => "an ONNX model",
            Self::Paddle => "a Paddle model",
            Self::PaddleParameters => "a Paddle model's parameters",
            Self::Safetensors => "a safetensors file",
            Self::Foreign(description) => description,
        })
    }
}
