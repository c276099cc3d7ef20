//! Keeps the table in `docs/operators.md` equal to the definitions. `make operators` rewrites it.

use std::collections::BTreeMap;
use std::{env, fs};

use super::table::{Dtypes, Notes, definitions};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
const HEADING: &str = "| Operators | Dtypes | Gradient | Limits |\n|---|---|---|---|\n";

fn describe(dtypes: Dtypes) -> &'static str {
    match dtypes {
        Dtypes::Float32 => "float32, halves",
        Dtypes::Floats => "floats",
        Dtypes::Integers => "integers",
        Dtypes::Bool => "bool",
        Dtypes::Any => "any",
        Dtypes::Other(text) => text,
    }
}

/// Operators of which the same is said share a row.
fn rows() -> String {
    let mut groups = BTreeMap::<Notes, Vec<&str>>::new();
    for definition in definitions() {
        groups.entry(definition.notes).or_default().push(definition.op_type);
    }
    let row = |(Notes { dtypes, gradient, limits }, mut names): (Notes, Vec<&str>)| {
        names.sort_unstable();
        format!("| `{}` | {} | {gradient} | {limits} |\n", names.join("`, `"), describe(dtypes))
    };
    let mut rows = Vec::from_iter(groups.into_iter().map(row));
    rows.sort_unstable();
    rows.concat().replace("|  |", "| |").replace("|  |", "| |")
}

#[test]
fn the_operator_table_is_fresh() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(HEADING).expect("the page has the table's heading");
    let (_, after) = rest.split_once("\n\n").expect("a blank line ends the table");
    let fresh = format!("{before}{HEADING}{}\n{after}", rows());
    if env::var_os("TENON_UPDATE_OPERATORS").is_some() {
        return fs::write(PAGE, fresh).unwrap();
    }
    assert!(page == fresh, "docs/operators.md is stale; run `make operators`");
}
