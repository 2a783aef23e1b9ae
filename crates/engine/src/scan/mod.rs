//! The one scan operator, for tables of every layout.
//!
//! Its columns are the table's data columns, then its partition columns, then the virtual ones. All but the data
//! columns and the last virtual one, such as `ROW__ID`, have one value throughout a split.

mod coalesce;
mod few_rows;
mod filter;
mod partitions;
mod predicate;
mod provider;
mod source;
mod statistics;

use std::sync::Arc;

use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::TableSource;
pub(crate) use few_rows::ReadFewRows;
pub(crate) use filter::passing;
use skep_catalog::Table;
use skep_layout::Layout;
use skep_types::{Column, HiveType, Result};
pub(crate) use source::{Extent, Part, TableScan, Work};

use crate::context::Context;
use crate::layouts;

pub(crate) const FILE_NAME: &str = "input__file__name";

pub(crate) fn source(cx: &Context, table: Arc<Table>, layout: Arc<dyn Layout>) -> Arc<dyn TableSource> {
    provider_as_source(Arc::new(provider::Provider::new(cx, table, layout)))
}

/// Whether a source reads a table, and is not, say, a script.
pub(crate) fn is_stored(source: &Arc<dyn TableSource>) -> bool {
    source_as_provider(source).is_ok_and(|provider| provider.downcast_ref::<provider::Provider>().is_some())
}

/// Makes a call about each of a table's partitions or files: many at once, if they are across a network.
fn ask_storage<T: Sync, R: Send>(table: &Table, items: &[T], call: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    if table.location.starts_with("file:") {
        items.iter().map(call).collect()
    } else {
        skep_storage::at_once(items, call)
    }
}

pub(crate) fn virtual_columns(table: &Table) -> Vec<Column> {
    let is_free = table.all_columns().all(|column| column.name != FILE_NAME);
    is_free.then(|| Column::new(FILE_NAME, HiveType::String)).into_iter().chain(layouts::row_column(table)).collect()
}

/// Whether a virtual column differs from row to row. No filter on one is given to a layout.
fn is_of_rows(name: &str) -> bool {
    name == skep_acid::ROW_ID || name == skep_layout::BLOCK_OFFSET
}

pub(crate) fn scan_columns(table: &Table) -> Vec<Column> {
    table.all_columns().cloned().chain(virtual_columns(table)).collect()
}
