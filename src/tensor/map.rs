//! Tensors by name.

use std::collections::BTreeMap;
use std::ops::Index;

use indexmap::IndexMap;

use super::Tensor;

/// Named tensors in the order they were added: a run's inputs or outputs, or a file of weights.
#[derive(Clone, Debug, Default)]
pub struct TensorMap {
    tensors: IndexMap<String, Tensor>,
    metadata: BTreeMap<String, String>,
}

impl TensorMap {
    /// For work that has no kernels for a GPU.
    pub(crate) fn ensure_on_host(&self) -> crate::Result<()> {
        self.iter().try_for_each(|(name, tensor)| tensor.ensure_on_host(format_args!("{name:?}")))
    }

    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, or replaces the one of that name in its place.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        self.tensors.insert(name.into(), tensor);
    }

    /// The tensor of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    /// The name and tensor at a position.
    pub fn get_index(&self, index: usize) -> Option<(&str, &Tensor)> {
        self.tensors.get_index(index).map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// How many tensors there are.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// The names and tensors, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Text that travels with the tensors in a safetensors file.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The same, to change.
    pub fn metadata_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.metadata
    }
}

/// Panics if there is no tensor of that name, as the standard maps do.
impl Index<&str> for TensorMap {
    type Output = Tensor;

    #[inline]
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("the map has no tensor {name:?}"))
    }
}

impl<Name: Into<String>> FromIterator<(Name, Tensor)> for TensorMap {
    fn from_iter<I: IntoIterator<Item = (Name, Tensor)>>(entries: I) -> Self {
        let tensors = entries.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        Self { tensors, metadata: BTreeMap::new() }
    }
}
