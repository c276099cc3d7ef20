//! A graph's arrays and tables, where a GPU's kernels can read them.

use std::sync::Arc;

use super::resident::{HostBytes, Resident};
use crate::context::Context;
use crate::device::Device;
use crate::device::cuda::DevicePtr;
use crate::device::cuda::kernels::{CsrArrays, HopLaw, IdArray};
use crate::error::Result;
use crate::fork::Lock;
use crate::memory::Buffer;
use crate::sampling::tables::{Tables, get_or_build};
use crate::sampling::{Csr, CsrMode, SamplerOptions};
use crate::tensor::{DType, Tensor};

pub struct PlacedCsr {
    context: Context,
    pub mode: CsrMode,
    pub arrays: CsrArrays,
    /// What the addresses here point to. Tables join it when a sampler first needs them.
    residents: Lock<Vec<Resident>>,
    /// By whether they are weighted, and then temporal.
    laws: [[Lock<Option<HopLaw>>; 2]; 2],
    sorted_indices: Lock<Option<IdArray>>,
}

impl PlacedCsr {
    pub fn new(context: &Context, csr: &Csr, mode: CsrMode) -> Result<Self> {
        let (arrays, residents, laws, sorted_indices) = Default::default();
        let mut placed =
            Self { context: context.clone(), mode, arrays, residents, laws, sorted_indices };
        placed.arrays = CsrArrays {
            indptr: placed.add_ids(Some(csr.indptr()))?,
            indices: placed.add_ids(Some(csr.indices()))?,
            edge_ids: placed.add_ids(csr.edge_data().edge_ids.as_ref())?,
            row_count: csr.row_count() as i64,
        };
        Ok(placed)
    }

    pub fn device(&self) -> Device {
        self.context.device()
    }

    /// `tables` are those that `csr` has for these options.
    pub fn law(&self, csr: &Csr, tables: &Arc<Tables>, options: &SamplerOptions) -> Result<HopLaw> {
        let slot = &self.laws[usize::from(options.weighted)][usize::from(options.temporal)];
        let law = get_or_build(slot, || {
            let data = csr.edge_data();
            let weights = data.weights.as_ref().filter(|_| options.weighted);
            Ok(HopLaw {
                weights: self.add_tensor(weights)?,
                weights_are_double: weights.is_some_and(|all| all.dtype() == DType::F64).into(),
                sums: self.add_table(tables, |tables| &tables.sums)?,
                order: self.add_table(tables, |tables| &tables.order)?,
                lengths: self.add_table(tables, |tables| &tables.lengths)?,
                times: self.add_ids(data.times.as_ref().filter(|_| options.temporal))?,
                ..Default::default()
            })
        })?;
        Ok(HopLaw {
            replace: options.replace.into(),
            keep_short_rows: options.keep_short_rows.into(),
            latest: options.latest.into(),
            ..law
        })
    }

    /// The arrays with each row in ascending order, and no edge ids.
    pub fn sorted_arrays(&self, context: &Context, csr: &Csr) -> Result<CsrArrays> {
        let indices = get_or_build(&self.sorted_indices, || match csr.has_sorted_rows() {
            true => Ok(self.arrays.indices),
            false => self.add_ids(Some(&csr.sorted_indices(&context.host())?)),
        })?;
        Ok(CsrArrays { indices, edge_ids: IdArray::default(), ..self.arrays })
    }

    fn add_ids(&self, ids: Option<&Tensor>) -> Result<IdArray> {
        let is_narrow = ids.is_some_and(|ids| ids.dtype() == DType::I32).into();
        Ok(IdArray { data: self.add_tensor(ids)?, is_narrow })
    }

    fn add_tensor(&self, tensor: Option<&Tensor>) -> Result<DevicePtr> {
        let Some(tensor) = tensor else { return Ok(DevicePtr::NULL) };
        Ok(self.keep(Resident::of_tensor(&self.context, tensor, self.mode)?))
    }

    fn add_table(
        &self,
        tables: &Arc<Tables>,
        table: fn(&Tables) -> &Option<Buffer>,
    ) -> Result<DevicePtr> {
        let Some(table) = table(tables) else { return Ok(DevicePtr::NULL) };
        let bytes = HostBytes { start: table.as_ptr(), size: table.size(), owner: tables.clone() };
        // SAFETY: the tables own the buffer.
        Ok(self.keep(unsafe { Resident::new(&self.context, bytes, self.mode) }?))
    }

    fn keep(&self, resident: Resident) -> DevicePtr {
        let address = resident.at;
        self.residents.with(|residents| residents.push(resident));
        address
    }
}
