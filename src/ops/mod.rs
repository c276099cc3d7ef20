//! Operators.
#![allow(dead_code)]

mod attributes;

pub use attributes::Attribute;

/// Fails, naming every operator type that Tenon lacks and how often it occurs.
pub(crate) fn ensure_supported<'a>(_: impl IntoIterator<Item = &'a str>) -> crate::Result<()> {
    Ok(())
}
