//! A data graph in compressed sparse rows.

use std::fmt;
use std::sync::Arc;

use super::cuda::PlacedCsr;
use super::ids::{ANY_COUNT, Ids, id_array};
use super::labels::NodeLabels;
use super::support::expect_random_reads;
use super::tables::TableCache;
use super::validate;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::tensor::{Tensor, TensorMap};

/// Vectors with one value for each edge.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EdgeData {
    /// Integers that samples report in place of the edges' positions.
    pub edge_ids: Option<Tensor>,
    /// float32 or float64, finite and not negative, for weighted sampling.
    pub weights: Option<Tensor>,
    /// Integers in any unit and any order, for temporal sampling.
    pub times: Option<Tensor>,
}

impl EdgeData {
    /// The same values in the form that a CSR keeps.
    pub(super) fn checked(&self, context: &Context, edge_count: usize) -> Result<Self> {
        let ids = |array: &Option<Tensor>, name| {
            array.as_ref().map(|array| id_array(context, array, name)).transpose()
        };
        let checked = Self {
            edge_ids: ids(&self.edge_ids, "edge_ids")?,
            weights: self.weights.as_ref().map(|w| validate::weights(context, w)).transpose()?,
            times: ids(&self.times, "times")?,
        };
        for (name, array) in checked.named() {
            let length = array.element_count();
            ensure!(
                length == edge_count,
                InvalidArgument,
                "{name} has length {length}; expected {edge_count}, the count of edges"
            );
        }
        Ok(checked)
    }

    /// A graph is made on the CPU, from these and two more arrays.
    pub(super) fn ensure_on_host(
        &self,
        context: &Context,
        others: [(&'static str, &Tensor); 2],
    ) -> Result<()> {
        context.ensure_cpu()?;
        others
            .into_iter()
            .chain(self.named())
            .try_for_each(|(name, array)| array.ensure_on_host(name))
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        [("edge_ids", &self.edge_ids), ("weights", &self.weights), ("times", &self.times)]
            .into_iter()
            .filter_map(|(name, array)| Some((name, array.as_ref()?)))
    }
}

/// What a [`Csr`] has besides its two arrays. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CsrOptions {
    /// In the order of `indices`.
    pub edge_data: EdgeData,
    /// Every neighbour's id is less than this. By default it is the count of rows.
    pub column_count: Option<usize>,
}

/// Where a GPU's kernels find a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CsrMode {
    /// In a copy in the GPU's memory.
    #[default]
    Dma,
    /// In the host's memory, which is pinned. It is slower, and takes none of the GPU's.
    ZeroCopy,
}

/// A graph in which node `v` has the neighbours `indices[indptr[v]..indptr[v + 1]]`.
///
/// It never changes. Clones share its arrays, and any number of threads may use it at once.
#[derive(Clone)]
pub struct Csr(Arc<Arrays>, Option<Arc<PlacedCsr>>);

struct Arrays {
    indptr: Tensor,
    indices: Tensor,
    edge_data: EdgeData,
    labels: Option<NodeLabels>,
    column_count: usize,
    has_sorted_rows: bool,
    cache: TableCache,
}

impl Csr {
    /// Checks the arrays and makes a graph of them. Contiguous int32 and int64 ones are shared,
    /// and must not change afterwards; other integers and other strides are copied.
    pub fn new(
        context: &Context,
        indptr: &Tensor,
        indices: &Tensor,
        options: &CsrOptions,
    ) -> Result<Self> {
        options.edge_data.ensure_on_host(context, [("indptr", indptr), ("indices", indices)])?;
        // Before the checks read them, since that is when a file's pages get their size.
        let edge_arrays = options.edge_data.named().map(|(_, array)| array);
        edge_arrays.chain([indptr, indices]).for_each(expect_random_reads);
        let indptr = id_array(context, indptr, "indptr")?;
        let indices = id_array(context, indices, "indices")?;
        let (offsets, neighbors) = (Ids::of(&indptr), Ids::of(&indices));
        validate::offsets(context, offsets, neighbors.len())?;
        let column_count = options.column_count.unwrap_or(offsets.len() - 1);
        ensure!(
            column_count <= ANY_COUNT,
            InvalidArgument,
            "column_count is {column_count}; expected less than 2^63"
        );
        let edge_data = options.edge_data.checked(context, neighbors.len())?;
        let has_sorted_rows = validate::neighbors(context, offsets, neighbors, column_count)?;
        let arrays = Arrays {
            indptr,
            indices,
            edge_data,
            labels: None,
            column_count,
            has_sorted_rows,
            cache: TableCache::default(),
        };
        Ok(Self(Arc::new(arrays), None))
    }

    /// The same graph for the context's device, where all work on it then runs. It shares the
    /// host's arrays, which are still those that it shows.
    pub fn place(&self, context: &Context, mode: CsrMode) -> Result<Self> {
        let place = || PlacedCsr::new(context, self, mode).map(Arc::new);
        Ok(Self(self.0.clone(), (context.device() != Device::CPU).then(place).transpose()?))
    }

    /// Where work on it runs.
    pub fn device(&self) -> Device {
        self.placed().map_or(Device::CPU, PlacedCsr::device)
    }

    /// Absent for the CPU.
    pub fn mode(&self) -> Option<CsrMode> {
        self.placed().map(|placed| placed.mode)
    }

    pub(super) fn placed(&self) -> Option<&PlacedCsr> {
        self.1.as_deref()
    }

    /// The context for work on it. One of the CPU stands for the shared one of the graph's device.
    pub(super) fn context_for(&self, context: &Context) -> Result<Context> {
        let (own, given) = (self.device(), context.device());
        ensure!(
            given == own || given == Device::CPU,
            InvalidArgument,
            "the graph is on {own}, but the context is of {given}; place the graph there first"
        );
        context.on(own)
    }

    /// Labels the nodes of a graph that has just been made.
    pub(crate) fn with_labels(mut self, context: &Context, labels: NodeLabels) -> Result<Self> {
        let labels = labels.checked(context, self.node_count())?;
        Arc::get_mut(&mut self.0).expect("a new graph has no clones").labels = Some(labels);
        Ok(self)
    }

    /// The nodes' old ids, if they were renumbered.
    pub fn labels(&self) -> Option<&NodeLabels> {
        self.0.labels.as_ref()
    }

    /// How many nodes have a row of neighbours.
    pub fn row_count(&self) -> usize {
        self.0.indptr.element_count() - 1
    }

    /// Every neighbour's id is less than this.
    pub fn column_count(&self) -> usize {
        self.0.column_count
    }

    /// The larger of the counts of rows and columns. Nodes past the last row have no neighbours.
    pub fn node_count(&self) -> usize {
        self.row_count().max(self.column_count())
    }

    /// How many edges are stored. An undirected edge is stored once in each direction.
    pub fn edge_count(&self) -> usize {
        self.0.indices.element_count()
    }

    /// Whether each row's neighbours are in ascending order.
    pub fn has_sorted_rows(&self) -> bool {
        self.0.has_sorted_rows
    }

    /// Where each row starts, and last the count of edges: contiguous int32 or int64.
    pub fn indptr(&self) -> &Tensor {
        &self.0.indptr
    }

    /// The neighbours, row after row: contiguous int32 or int64.
    pub fn indices(&self) -> &Tensor {
        &self.0.indices
    }

    /// The edges' ids, weights and times, in the order of [`Self::indices`].
    pub fn edge_data(&self) -> &EdgeData {
        &self.0.edge_data
    }

    /// Read-only views of `indptr`, `indices` and whichever of `edge_ids`, `weights`, `times`,
    /// `node_ids` and `node_names` it has, under those names.
    pub fn arrays(&self) -> TensorMap {
        let mut arrays = TensorMap::new();
        let required = [("indptr", self.indptr()), ("indices", self.indices())];
        let optional = self.edge_data().named().chain(self.labels().map(NodeLabels::named));
        for (name, array) in required.into_iter().chain(optional) {
            arrays.insert(name, array.to_read_only());
        }
        arrays
    }

    pub(super) fn cache(&self) -> &TableCache {
        &self.0.cache
    }
}

impl fmt::Debug for Csr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, columns) = (self.row_count(), self.column_count());
        write!(f, "Csr({rows} x {columns}, {} edges)", self.edge_count())
    }
}
