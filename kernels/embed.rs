//! The part of the build script that writes `kernels.rs`: the compressed PTX, a constant for each
//! kernel, and a Rust twin of each declaration in `kernels/params`.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use lzma_rust2::{Lzma2Options, Lzma2Writer};

use super::Result;

/// How far back the packing looks. PTX repeats itself from kernel to kernel, beyond deflate's reach.
const WINDOW_BYTES: u32 = 1 << 20;

/// A kernel, as its module's PTX describes it.
struct Entry {
    name: String,
    params: String,
    params_bytes: usize,
    module: usize,
}

pub fn write(out: &Path) -> Result<()> {
    let mut code = String::new();
    for path in files("kernels/params", "h")? {
        let twins = declarations(&fs::read_to_string(&path)?);
        code += &twins.map_err(|error| format!("{}: {error}", path.display()))?;
    }
    let mut entries = Vec::new();
    code += "pub(super) static MODULES: &[Module] = &[\n";
    for (module, path) in files("kernels/ptx", "ptx")?.iter().enumerate() {
        let ptx = fs::read_to_string(path)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let packed = out.join(format!("{name}.ptx.lzma2"));
        fs::write(&packed, pack(&ptx)?)?;
        writeln!(code, "Module {{ name: {name:?}, packed: include_bytes!({packed:?}) }},")?;
        entries.extend(entries_of(&ptx, module)?);
    }
    code += "];\n";
    writeln!(code, "pub(super) const WINDOW_BYTES: u32 = {WINDOW_BYTES};")?;
    code += &kernels(&entries)?;
    Ok(fs::write(out.join("kernels.rs"), code)?)
}

fn pack(ptx: &str) -> Result<Vec<u8>> {
    let mut options = Lzma2Options::with_preset(6);
    options.lzma_options.dict_size = WINDOW_BYTES;
    let mut encoder = Lzma2Writer::new(Vec::new(), options);
    encoder.write_all(ptx.as_bytes())?;
    Ok(encoder.finish()?)
}

fn files(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={folder}");
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

fn entries_of(ptx: &str, module: usize) -> Result<Vec<Entry>> {
    let entry = |text: &str| {
        let (name, rest) = text.split_once('(')?;
        let params_bytes = rest.split_once('[')?.1.split_once(']')?.0.parse().ok()?;
        let params = ptx.split_once(&format!(" {name}__takes__"))?.1.split_once(';')?.0;
        Some(Entry { name: name.into(), params: params.into(), params_bytes, module })
    };
    let entries: Option<_> = ptx.split(".entry ").skip(1).map(entry).collect();
    Ok(entries.ok_or("a kernel was not declared with TENON_KERNEL")?)
}

fn kernels(entries: &[Entry]) -> Result<String> {
    let (mut code, mut table) = (String::new(), String::new());
    for (index, Entry { name, params, params_bytes, module }) in entries.iter().enumerate() {
        let constant = name.to_uppercase();
        writeln!(table, "Entry {{ name: c{name:?}, module: {module} }},")?;
        writeln!(code, "pub const {constant}: Kernel<{params}> = Kernel::at({index});")?;
        let stale = format!("\"the PTX of {name} is stale; run `make ptx`\"");
        writeln!(code, "const _: () = assert!(size_of::<{params}>() == {params_bytes}, {stale});")?;
    }
    for params in BTreeSet::from_iter(entries.iter().map(|entry| &entry.params)) {
        writeln!(code, "impl Params for {params} {{}}")?;
    }
    Ok(format!("{code}pub(super) static ENTRIES: &[Entry] = &[\n{table}];\n"))
}

/// Translates a header that has only constants and plain structs, with one declaration a line.
/// Some of those are only for the kernels, so none counts as dead.
fn declarations(header: &str) -> Result<String> {
    let mut code = String::new();
    for line in header.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if !line.is_empty() && !line.starts_with("#pragma once") && !line.starts_with("#include") {
            code += &declaration(line).ok_or_else(|| format!("cannot translate `{line}`"))?;
            code += "\n";
        }
    }
    Ok(code)
}

fn declaration(line: &str) -> Option<String> {
    if line == "};" {
        return Some("}".into());
    }
    if let Some(name) = line.strip_prefix("struct ").and_then(|rest| rest.strip_suffix(" {")) {
        return Some(format!(
            "impl Default for {name} {{
                fn default() -> Self {{ unsafe {{ std::mem::zeroed() }} }}
            }}
            #[allow(dead_code)] #[derive(Clone, Copy, Debug)] #[repr(C)] pub struct {name} {{"
        ));
    }
    let line = line.strip_suffix(';')?;
    if let Some(constant) = line.strip_prefix("constexpr ") {
        let (left, value) = constant.split_once(" = ")?;
        let (c_type, name) = left.rsplit_once(' ')?;
        let rust_type = rust_type(c_type)?;
        return Some(format!("#[allow(dead_code)] pub const {name}: {rust_type} = {value};"));
    }
    let (field, lengths) = line.split_at(line.find('[').unwrap_or(line.len()));
    let (c_type, name) = field.split_at(field.rfind([' ', '*'])? + 1);
    let lengths = lengths.rsplit(['[', ']']).filter(|length| !length.is_empty());
    let element = rust_type(c_type.trim())?.to_owned();
    let whole = lengths.fold(element, |inner, length| format!("[{inner}; ({length}) as usize]"));
    Some(format!("pub r#{name}: {whole},"))
}

fn rust_type(c_type: &str) -> Option<&str> {
    Some(match c_type {
        _ if c_type.contains(',') => return None,
        _ if c_type.ends_with('*') => "DevicePtr",
        "bool" => "bool",
        "float" => "f32",
        "double" => "f64",
        "int8_t" => "i8",
        "int16_t" => "i16",
        "int" | "int32_t" => "i32",
        "int64_t" => "i64",
        "uint8_t" => "u8",
        "uint16_t" => "u16",
        "uint32_t" => "u32",
        "uint64_t" => "u64",
        _ if c_type.starts_with(char::is_uppercase) => c_type,
        _ => return None,
    })
}
