//! Hugging Face's file of named tensors.

use std::cmp::Reverse;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::contents::{Contents, Stored, parse_file};
use super::signature::Format;
use super::{Access, footprint, output};
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::sort;
use crate::tensor::{DType, Layout, Tensor, TensorMap};

/// The entry of the header that holds text, and so cannot name a tensor.
const METADATA_KEY: &str = "__metadata__";

/// The format's limit, which other readers enforce too.
const MAX_HEADER_BYTES: usize = 100_000_000;

/// Reads every tensor, in the order of their data, and the metadata.
pub fn load(context: &Context, path: &Path, access: Access) -> Result<TensorMap> {
    context.ensure_cpu()?;
    parse_file(path, Format::Safetensors, access, |contents: &Contents| {
        let (header, data) = parse_header(contents.bytes())?;
        let mut entries = Vec::from_iter(header.tensors());
        sort::by(&mut entries, |a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let mut tensors = TensorMap::new();
        for (name, info) in entries {
            let tensor = locate(info, data).and_then(|at| contents.tensor(context, at, access));
            let tensor = tensor.map_err(|error| error.about(format_args!("tensor {name:?}")))?;
            tensors.insert(name, tensor);
        }
        tensors.metadata_mut().extend(header.metadata().clone().unwrap_or_default());
        Ok(tensors)
    })
}

/// Writes tensors of any strides, and the metadata. Equal maps give equal files.
///
/// Tensors with wider elements come first, which leaves each one aligned when the file is mapped.
pub fn save(path: &Path, tensors: &TensorMap) -> Result<()> {
    let mut entries = Vec::from_iter(tensors.iter());
    sort::by_key(&mut entries, |(_, tensor)| Reverse(tensor.dtype().size()));
    let header = encode_header(tensors, &entries).map_err(|error| error.about(path.display()))?;
    output::save(path, &header, &Vec::from_iter(entries.iter().map(|&(_, tensor)| tensor)))
}

/// The header of a file and the bytes that follow, which its tensors are known to fill exactly.
fn parse_header(file: &[u8]) -> Result<(Metadata, &[u8])> {
    let truncated =
        || error!(InvalidData, "it is truncated in its header, after {} bytes", file.len());
    let (length, rest) = file.split_first_chunk().ok_or_else(truncated)?;
    let length = usize::from_le_bytes(*length);
    ensure!(
        length <= MAX_HEADER_BYTES,
        InvalidData,
        "it is not a safetensors file: its header would take {length} bytes; expected at most \
         {MAX_HEADER_BYTES}"
    );
    let (text, data) = rest.split_at_checked(length).ok_or_else(truncated)?;
    footprint::check_json(text)?;
    let header: Metadata = serde_json::from_slice(text)
        .map_err(|cause| error!(InvalidData, "its safetensors header is damaged: {cause}"))?;
    let (needed, found) = (header.data_len(), data.len());
    let fault = if found < needed { "truncated" } else { "too long" };
    ensure!(
        found == needed,
        InvalidData,
        "it is {fault}: its tensors take {needed} bytes, but {found} follow the header"
    );
    Ok((header, data))
}

fn locate<'a>(info: &TensorInfo, data: &'a [u8]) -> Result<Stored<'a>> {
    let Some(&dtype) = DType::ALL.iter().find(|&&dtype| file_dtype(dtype) == info.dtype) else {
        bail!(Unsupported, "its dtype is {}, which Tenon does not have", info.dtype);
    };
    let (start, end) = info.data_offsets;
    Ok(Stored { dtype, layout: Layout::checked(&info.shape, None)?, data: &data[start..end] })
}

fn encode_header(tensors: &TensorMap, entries: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let mut header = json!({});
    if !tensors.metadata().is_empty() {
        header[METADATA_KEY] = json!(tensors.metadata());
    }
    let mut start = 0_usize;
    for &(name, tensor) in entries {
        ensure!(name != METADATA_KEY, InvalidArgument, "safetensors reserves the name {name:?}");
        let end = start.checked_add(tensor.element_count() * tensor.dtype().size());
        let end = end.ok_or_else(|| error!(InvalidArgument, "the file's size overflows"))?;
        let (dtype, shape) = (file_dtype(tensor.dtype()), tensor.shape().to_vec());
        header[name] = json!(TensorInfo { dtype, shape, data_offsets: (start, end) });
        start = end;
    }
    let mut text = header.to_string().into_bytes();
    let length = text.len().next_multiple_of(size_of::<u64>());
    ensure!(
        length <= MAX_HEADER_BYTES,
        InvalidArgument,
        "the names and metadata take {length} bytes; expected at most {MAX_HEADER_BYTES}"
    );
    text.resize(length, b' ');
    Ok([&length.to_le_bytes()[..], &text].concat())
}

fn file_dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 => Dtype::U8,
        DType::I8 => Dtype::I8,
        DType::U16 => Dtype::U16,
        DType::I16 => Dtype::I16,
        DType::U32 => Dtype::U32,
        DType::I32 => Dtype::I32,
        DType::U64 => Dtype::U64,
        DType::I64 => Dtype::I64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

#[cfg(test)]
mod tests {
    use safetensors::SafeTensors;

    use super::*;
    use crate::ErrorKind::{InvalidArgument, InvalidData, Unsupported};
    use crate::formats::contents::new_tensor;
    use crate::formats::testing::{
        Scratch, assert_refused, assert_survives_bad_files, bytes_of, context,
    };

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [&header.len().to_le_bytes(), header.as_bytes(), data].concat()
    }

    /// A transposed tensor of each dtype, a scalar and an empty one.
    fn sample() -> TensorMap {
        let mut tensors = TensorMap::new();
        for &dtype in DType::ALL {
            let fill = |bytes: &mut [u8]| fastrand::Rng::with_seed(dtype as u64).fill(bytes);
            let tensor = new_tensor(&context(), dtype, Layout::dense(&[3, 5], &[1, 0]), fill);
            tensors.insert(dtype.name(), tensor.unwrap());
        }
        tensors.insert("\"é\\\n", Tensor::from_vec(&[], vec![7_u8]).unwrap());
        tensors.insert("empty", Tensor::from_vec::<f32>(&[2, 0], vec![]).unwrap());
        tensors.metadata_mut().insert("note \"1\"".into(), "{\"a\": 1}\0".into());
        tensors
    }

    #[test]
    fn a_saved_file_reads_the_same_here_and_in_the_reference_reader() {
        let scratch = Scratch::new();
        let path = scratch.path("weights");
        for saved in [sample(), TensorMap::new()] {
            save(&path, &saved).unwrap();
            let bytes = std::fs::read(&path).unwrap();
            let reference = SafeTensors::deserialize(&bytes).unwrap();
            for access in [Access::Read, Access::Copy, Access::Map] {
                let loaded = load(&context(), &path, access).unwrap();
                assert_eq!((loaded.len(), loaded.metadata()), (saved.len(), saved.metadata()));
                for (name, expected) in saved.iter() {
                    let found = loaded.get(name).unwrap();
                    assert_eq!(
                        (found.dtype(), found.shape()),
                        (expected.dtype(), expected.shape())
                    );
                    assert_eq!(found.as_bytes().unwrap(), bytes_of(expected));
                    assert_eq!(reference.tensor(name).unwrap().data(), bytes_of(expected));
                    assert!(found.is_contiguous());
                    assert_eq!(found.is_read_only(), access != Access::Copy);
                }
            }
        }
    }

    #[test]
    fn refusals_name_their_cause() {
        let scratch = Scratch::new();
        for (dtype, shape, end, kind, phrase) in [
            ("F8_E4M3", "[4]", 4, Unsupported, "tensor \"w\": its dtype is F8_E4M3"),
            ("F32", "[2]", 4, InvalidData, "invalid shape"),
            ("F32", "[2]", 8, InvalidData, "truncated: its tensors take 8 bytes, but 4 follow"),
            ("F32", "[4294967296,4294967296]", 4, InvalidData, "overflow"),
        ] {
            let header = format!(
                r#"{{"w":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#
            );
            let path = scratch.write("weights", &file(&header, &[0; 4]));
            assert_refused(load(&context(), &path, Access::Map), kind, phrase);
        }
        let tensor = Tensor::from_vec(&[], vec![1_u8]).unwrap();
        let reserved = TensorMap::from_iter([(METADATA_KEY, tensor)]);
        assert_refused(save(&scratch.path("new"), &reserved), InvalidArgument, "reserves the name");
    }

    #[test]
    fn bad_files_are_refused() {
        let header = r#"{"__metadata__":{"format":"pt"},
            "a":{"dtype":"U8","shape":[3],"data_offsets":[0,3]},
            "b":{"dtype":"F32","shape":[2,2],"data_offsets":[3,19]}}"#;
        assert_survives_bad_files(&file(header, &[1; 19]), |path| {
            let tensors = load(&context(), path, Access::Map)?;
            Ok(tensors.iter().map(|(_, tensor)| tensor.clone()).collect())
        });
    }
}
