//! What a graph's nodes were called before they were renumbered.

use super::ids::{ensure_vector, id_array};
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::tensor::Tensor;

/// A label for each node, in order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeLabels {
    /// A vector of integers.
    Ids(Tensor),
    /// A vector of uint8 that holds UTF-8 strings, each with a NUL after it.
    Names(Tensor),
}

impl NodeLabels {
    /// The array, and its name among those of a graph.
    pub fn named(&self) -> (&'static str, &Tensor) {
        match self {
            Self::Ids(ids) => ("node_ids", ids),
            Self::Names(text) => ("node_names", text),
        }
    }

    /// The same labels in the form that a CSR keeps.
    pub(super) fn checked(&self, context: &Context, node_count: usize) -> Result<Self> {
        let (name, array) = self.named();
        let (checked, count) = match self {
            Self::Ids(_) => (Self::Ids(id_array(context, array, name)?), array.element_count()),
            Self::Names(_) => {
                ensure_vector(array, name)?;
                let array = array.to_contiguous(context)?;
                let text = array.as_slice::<u8>().and_then(|bytes| str::from_utf8(bytes).ok());
                let Some(text) = text.filter(|text| text.is_empty() || text.ends_with('\0')) else {
                    bail!(InvalidArgument, "{name} is not UTF-8 strings that each end with a NUL");
                };
                let count = text.bytes().filter(|&byte| byte == 0).count();
                (Self::Names(array), count)
            }
        };
        ensure!(
            count == node_count,
            InvalidArgument,
            "{name} has {count} labels; expected {node_count}, the count of nodes"
        );
        Ok(checked)
    }
}
