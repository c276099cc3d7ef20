//! Gathering features

use super::context::{self, tenon_context};
use super::ffi;
use super::status::{guard, tenon_status};
use super::tensor::{self, tenon_tensor};
use crate::sampling::{self, FeatureTable};

/// Copies the rows that `ids` names out of a table of any dtype and strides. The result has the
/// shape of `ids` followed by that of a row. The context keeps the memory of the last two results
/// that were destroyed, up to 1 GiB each, for the next.
///
/// It runs on the context's GPU, or else on the table's device, and the result is there. The ids
/// may be on any device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_gather(
    context: *const tenon_context,
    table: *const tenon_tensor,
    ids: *const tenon_tensor,
    out_rows: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, table, ids) = unsafe {
            let out = ffi::out_handle(out_rows, "out_rows")?;
            let context = context::read(context)?;
            (out, context, ffi::borrow_anywhere(table, "table")?, ffi::borrow_anywhere(ids, "ids")?)
        };
        out.give(tenon_tensor(sampling::gather(&context, &table.0, &ids.0)?));
        Ok(())
    })
}

/// The same into `rows`, a contiguous tensor of that dtype and shape, whose memory nothing else may
/// use during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_gather_into(
    context: *const tenon_context,
    table: *const tenon_tensor,
    ids: *const tenon_tensor,
    rows: *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules, and has the memory of `rows` alone.
        unsafe {
            let (context, table) = (context::read(context)?, ffi::borrow_anywhere(table, "table")?);
            let (ids, rows) =
                (ffi::borrow_anywhere(ids, "ids")?, ffi::borrow_anywhere(rows, "rows")?);
            sampling::gather_into(&context, &table.0, &ids.0, &rows.0)
        }
    })
}

/// Tensors joined along their first axis without a copy, to gather rows from.
pub struct tenon_feature_table(pub(super) FeatureTable);

/// Makes a table that shares the memory of its parts, which have one dtype and one shape of row. If
/// `id_map` is not NULL, the row of an id is `id_map[id]`, and an id with no row may map to -1.
///
/// It gathers on the context's GPU, or else on the first GPU that has a part, or else on the CPU.
/// A GPU takes up to 64 parts: its own, those of GPUs that it has peer access to, and the host's,
/// which are pinned. It copies `id_map`, a part with gaps within its rows, and one that the driver
/// cannot pin in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_feature_table_create(
    context: *const tenon_context,
    parts: *const *const tenon_tensor,
    part_count: usize,
    id_map: *const tenon_tensor,
    out_table: *mut *mut tenon_feature_table,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, parts, id_map) = unsafe {
            let out = ffi::out_handle(out_table, "out_table")?;
            let parts = ffi::borrow_each_anywhere(parts, part_count, "parts")?;
            (out, context::read(context)?, parts, tensor::optional_anywhere(id_map, "id_map")?)
        };
        let parts = Vec::from_iter(parts.iter().map(|part| &part.0));
        out.give(tenon_feature_table(FeatureTable::new(&context, &parts, id_map)?));
        Ok(())
    })
}

/// Frees a handle, and the table too if no loader uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_feature_table_destroy(table: *mut tenon_feature_table) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(table) }
}

/// As tenon_gather. The table keeps the memory of a few results that were destroyed, for the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_feature_table_gather(
    table: *const tenon_feature_table,
    ids: *const tenon_tensor,
    out_rows: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, table, ids) = unsafe {
            let out = ffi::out_handle(out_rows, "out_rows")?;
            (out, ffi::borrow(table, "table")?, ffi::borrow_anywhere(ids, "ids")?)
        };
        out.give(tenon_tensor(table.0.gather(&ids.0)?));
        Ok(())
    })
}

/// As tenon_gather_into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_feature_table_gather_into(
    table: *const tenon_feature_table,
    ids: *const tenon_tensor,
    rows: *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules, and has the memory of `rows` alone.
        unsafe {
            let (table, ids) = (ffi::borrow(table, "table")?, ffi::borrow_anywhere(ids, "ids")?);
            table.0.gather_into(&ids.0, &ffi::borrow_anywhere(rows, "rows")?.0)
        }
    })
}
