//! Writes `tenon.h` and the kernels to `OUT_DIR`, and tells the linker how to name the shared library.
//!
//! Given the whole crate, cbindgen would list all constants, then all types, then all functions.
//! It is given one file at a time instead, so that the header reads in the order of the source.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, mem};

#[path = "kernels/embed.rs"]
mod embed;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The files of `src/capi` that make up the header, in order.
const SECTIONS: &[&str] = &[
    "status",
    "version",
    "auto",
    "user_data",
    "log",
    "device",
    "current_device",
    "host",
    "policy",
    "context",
    "statistics",
    "dtype",
    "tensor",
    "dlpack",
    "cuda",
    "buffer",
    "tensor_map",
    "files",
    "queue",
    "packed",
    "node",
    "graph",
    "session_options",
    "session",
    "session_run",
    "session_usage",
    "profile",
    "packer",
    "custom",
    "scheduler_options",
    "scheduler",
    "schedule",
    "optimizer",
    "activation",
    "conv_problem",
    "conv_options",
    "conv_plan",
    "conv_run",
    "conv_host",
    "csr",
    "edges",
    "sampler",
    "negative",
    "neighborhood",
    "inducer",
    "features",
    "loader",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=cbindgen.toml");
    println!("cargo::rerun-if-changed=src/capi");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("tenon.h"), header()?)?;
    embed::write(&out)?;

    // Not `rustc-cdylib-link-arg`, which would also rename the libraries of crates that use this.
    let major = env::var("CARGO_PKG_VERSION_MAJOR")?;
    if env::var("CARGO_CFG_TARGET_VENDOR")? != "apple" {
        println!("cargo::rustc-link-arg=-Wl,-soname,libtenon.so.{major}");
        // Worker threads and fork handlers outlive `dlclose`, so their code must too.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    }
    if env::var("TARGET")?.ends_with("linux-gnu") {
        link_unwinder_statically(&out)?;
    }
    Ok(())
}

/// Rust asks the linker for libgcc_s, which a small container may lack. A linker script of that
/// name, found first, gives the static unwinder instead.
fn link_unwinder_statically(out: &Path) -> Result<()> {
    fs::write(out.join("libgcc_s.so"), "INPUT(-lgcc_eh)")?;
    println!("cargo::rustc-link-arg=-L{}", out.display());
    Ok(())
}

fn header() -> Result<String> {
    let mut header = fs::read_to_string("src/capi/tenon.h.in")?;
    for part in ["MAJOR", "MINOR", "PATCH"] {
        let number = env::var(format!("CARGO_PKG_VERSION_{part}"))?;
        header = header.replace(&format!("@{part}@"), &number);
    }
    let sections = SECTIONS.iter().map(|name| section(&format!("src/capi/{name}.rs")));
    Ok(header.replace("@SECTIONS@", &sections.collect::<Result<Vec<_>>>()?.join("\n\n")))
}

/// A file's opening comment as a heading, and then its declarations.
fn section(path: &str) -> Result<String> {
    let source = fs::read_to_string(path)?;
    let rule = format!("// {}\n", "-".repeat(97));
    let comment = source.lines().map_while(|line| line.strip_prefix("//!"));
    let heading: String = comment.map(|line| format!("//{line}\n")).collect();
    let mut text = format!("{rule}{heading}{}", rule.trim_end());

    let names: Vec<&str> = source.lines().filter_map(declared_name).collect();
    for (name, declaration) in names.iter().zip(declarations(path, &names)?) {
        // A type's constants follow it closely, as do functions that share a comment.
        let is_of_a_type = source.contains(&format!("pub const {name}: tenon_"));
        let is_apart = declaration.starts_with("///") && !is_of_a_type;
        text += if is_apart { "\n\n" } else { "\n" };
        text += &declaration.replace("\ntenon_status ", "\nTENON_NODISCARD\ntenon_status ");
    }
    Ok(text)
}

/// The C name that a line of source declares, if any.
fn declared_name(line: &str) -> Option<&str> {
    let mut words = line.strip_prefix("pub ")?.split([' ', '(', ':']);
    let name = words.nth(words.clone().position(is_item_keyword)? + 1)?;
    name.to_lowercase().starts_with("tenon_").then_some(name)
}

fn is_item_keyword(word: &str) -> bool {
    matches!(word, "const" | "type" | "struct" | "fn")
}

/// The C text of each named item of a file.
fn declarations(path: &str, names: &[&str]) -> Result<Vec<String>> {
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.export.include = names.iter().map(|&name| name.to_owned()).collect();
    let mut bindings = cbindgen::Builder::new().with_config(config).with_src(path).generate()?;
    let constants = mem::take(&mut bindings.constants);
    let types = mem::take(&mut bindings.items);
    let functions = mem::take(&mut bindings.functions);

    let declare = |&name: &&str| {
        bindings.constants = constants.iter().filter(|c| c.path.name() == name).cloned().collect();
        bindings.items = types.iter().filter(|t| t.deref().name() == name).cloned().collect();
        bindings.functions = functions.iter().filter(|f| f.path.name() == name).cloned().collect();
        let mut text = Vec::new();
        bindings.write(&mut text);
        match String::from_utf8(text)?.trim() {
            "" => Err(format!("cbindgen cannot declare {name} of {path}").into()),
            text => Ok(with_parentheses(text)),
        }
    };
    names.iter().map(declare).collect()
}

/// Makes a negative constant one operand wherever it is expanded.
fn with_parentheses(declaration: &str) -> String {
    let is_constant = declaration.lines().any(|line| line.starts_with("#define"));
    match declaration.rsplit_once(' ') {
        Some((start, value)) if is_constant && value.starts_with('-') => {
            format!("{start} ({value})")
        }
        _ => declaration.to_owned(),
    }
}
