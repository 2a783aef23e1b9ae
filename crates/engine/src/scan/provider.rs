//! Plans a scan: prunes partitions, lists their splits, and shares those out.

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Statistics};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr as LogicalExpr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::ExecutionPlan;
use skep_catalog::Table;
use skep_functions::{from_datafusion, to_datafusion};
use skep_layout::{Access, Layout};
use skep_types::{Column, Predicate, Result, arrow_schema};

use super::ask_storage;
use super::filter::{Expr, columns_of, with_constants};
use super::partitions::Partitions;
use super::predicate::{is_possible, predicate};
use super::statistics::Sample;
use super::{Extent, Part, TableScan, Work, scan_columns};
use crate::context::Context;
use crate::{Control, Progress};

/// Less than this is read by one task, in order: Hive's users expect that, and sharing it out would cost more.
const SMALL_BYTES: u64 = 2 << 20;
/// Opening a file costs about as much as reading this much.
const OPENING_BYTES: u64 = 8 << 10;
const MIN_SPLIT_BYTES: u64 = 16 << 20;
const MAX_SPLIT_BYTES: u64 = 128 << 20;
/// Tasks take splits as they become free, so with several each they all end at about the same time.
const SPLITS_PER_TASK: u64 = 4;

#[derive(Clone)]
pub struct Provider {
    access: Access,
    control: Control,
    table: Arc<Table>,
    layout: Arc<dyn Layout>,
    columns: Vec<Column>,
    schema: SchemaRef,
    /// `None` if a file is damaged. Only a query that reads it should fail.
    sample: Arc<OnceLock<Option<Sample>>>,
    extent: Extent,
}

impl Provider {
    pub fn new(cx: &Context, table: Arc<Table>, layout: Arc<dyn Layout>) -> Self {
        let columns = scan_columns(&table);
        let (access, control, schema) = (cx.access.clone(), cx.control.clone(), arrow_schema(&columns));
        Self { access, control, table, layout, columns, schema, sample: Arc::default(), extent: Extent::All }
    }

    /// The table with a few rows of each split, if only partition columns are `used`, and of the others that are `read`
    /// only the least and greatest values.
    pub fn few_rows<'a>(&self, mut read: impl Iterator<Item = &'a String>, used: &HashSet<String>) -> Option<Self> {
        let is_key = |name: &String| self.table.partition_columns.iter().any(|key| key.name == *name);
        let extent = if read.all(is_key) { Extent::FirstRow } else { Extent::Extremes };
        used.iter().all(is_key).then(|| Self { extent, ..self.clone() })
    }

    fn sample(&self) -> Option<&Sample> {
        let take =
            |partitions: Arc<Partitions>| Sample::take(&self.access, &self.table, self.layout.as_ref(), &partitions);
        self.sample.get_or_init(|| Partitions::load(&self.access, &self.table).and_then(take).ok()).as_ref()
    }

    fn plan(
        &self,
        projection: &[usize],
        filters: Vec<Expr>,
        limit: Option<usize>,
        tasks: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let keys = self.table.columns().len()..self.table.all_columns().count();
        let (on_keys, filters): (Vec<_>, Vec<_>) =
            filters.into_iter().partition(|filter| columns_of(filter).iter().all(|column| keys.contains(column)));
        let partitions = Partitions::load(&self.access, &self.table)?;
        let parts = partitions.fetch(&self.access, &self.table, &partitions.matching(&on_keys)?)?.into_iter();
        let parts = Vec::from_iter(parts.map(|(partition, values)| Arc::new(Part { partition, values })));
        let work = ask_storage(&self.table, &parts, |part| {
            self.control.check()?;
            let mut work = Vec::new();
            let constants = part.constants(&self.table)?;
            let within = |filter| Ok(predicate(&with_constants(filter, keys.start, &constants)?, keys.start));
            let wanted = Predicate::And(filters.iter().map(within).collect::<Result<_>>()?);
            if is_possible(&wanted) {
                let splits = self.layout.splits(&part.partition, &wanted)?;
                for split in splits {
                    let split = limit.into_iter().try_fold(split, |split, rows| self.layout.limit(split, rows))?;
                    work.push(Work { part: part.clone(), split, extent: self.extent });
                }
            }
            Ok(work)
        });
        let work = Vec::from_iter(work?.into_iter().flatten());
        let bytes: u64 = work.iter().map(|work| work.split.bytes).sum();
        self.control.advance(Progress { total_bytes: bytes, ..Progress::default() });
        let statistics = match self.sample() {
            Some(sample) => sample.statistics(&self.columns, bytes as f64 / sample.stored_bytes.max(1.0)),
            None => Statistics::new_unknown(&self.schema),
        };
        // Pages of `LIMIT offset, count` fit together only if the order is the same each time.
        let in_order =
            bytes + work.len() as u64 * OPENING_BYTES < SMALL_BYTES || (limit.is_some() && filters.is_empty());
        let groups = if in_order { vec![work] } else { self.share_out(work, bytes, tasks)? };
        let projection = ProjectionExprs::from_indices(projection, &self.schema);
        let scan = TableScan::new(
            &self.access,
            self.table.clone(),
            self.layout.clone(),
            self.control.clone(),
            projection,
            filters,
        );
        Ok(scan.into_plan(groups, limit, Some(statistics)))
    }

    fn share_out(&self, work: Vec<Work>, bytes: u64, tasks: usize) -> Result<Vec<Vec<Work>>> {
        let share = bytes / tasks as u64;
        let size = (share / SPLITS_PER_TASK).clamp(share.clamp(SMALL_BYTES / 2, MIN_SPLIT_BYTES), MAX_SPLIT_BYTES);
        let mut pieces = Vec::new();
        for Work { part, split, extent } in work {
            let splits = if extent == Extent::FirstRow {
                vec![split]
            } else {
                self.layout.divide(&part.partition, &split, size)?
            };
            pieces.extend(splits.into_iter().map(|split| Work { part: part.clone(), split, extent }));
        }
        let (count, tasks) = (pieces.len(), tasks.min(pieces.len()).max(1));
        let mut groups = vec![Vec::new(); tasks];
        pieces.into_iter().enumerate().for_each(|(number, piece)| groups[number * tasks / count].push(piece));
        Ok(groups)
    }
}

impl Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&LogicalExpr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&LogicalExpr| match filter.is_volatile()
            || filter.column_refs().iter().any(|it| super::is_of_rows(&it.name))
        {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Exact,
        };
        Ok(filters.iter().map(support).collect())
    }

    fn statistics(&self) -> Option<Statistics> {
        self.sample().map(|sample| sample.statistics(&self.columns, 1.0))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[LogicalExpr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let schema = DFSchema::try_from(self.schema.clone())?;
        let bind = |filter: &LogicalExpr| state.create_physical_expr(filter.clone(), &schema).map_err(from_datafusion);
        let projection = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let tasks = state.config().target_partitions().max(1);
        filters
            .iter()
            .map(bind)
            .collect::<Result<_>>()
            .and_then(|filters| self.plan(&projection, filters, limit, tasks))
            .map_err(to_datafusion)
    }
}
