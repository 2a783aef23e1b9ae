//! Runs a scan, a split at a time.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{DynamicFilterTracking, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_physical_expr};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use skep_catalog::{Partition, Table};
use skep_formats::Batches;
use skep_functions::{from_datafusion, to_datafusion};
use skep_layout::{Access, Layout, Read, Split};
use skep_types::{Predicate, Result, RowFilter, Settings, Value, arrow_schema, error};

use super::coalesce::coalesce;
use super::filter::{Expr, ExprFilter, batch_of, columns_of, holds, with_constants};
use super::predicate::{is_possible, key_lists, predicate};
use super::scan_columns;
use crate::{Control, Progress};

/// A partition, with its values in their columns' types.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    pub partition: Partition,
    pub values: Vec<Value>,
}

impl Part {
    pub(super) fn constants(&self, table: &Table) -> Result<Vec<ScalarValue>> {
        let arrays =
            self.values.iter().zip(&table.partition_columns).map(|(value, column)| value.to_array(&column.ty, 1));
        arrays.map(|array| ScalarValue::try_from_array(&array?, 0).map_err(from_datafusion)).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub part: Arc<Part>,
    pub split: Split,
    pub extent: Extent,
}

/// How much of a split is needed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    All,
    FirstRow,
    /// Each column's least and greatest value, which need not be in the same rows as they were.
    Extremes,
}

#[derive(Clone)]
pub struct TableScan {
    pub table: Arc<Table>,
    pub settings: Settings,
    /// It only picks and renames columns.
    pub projection: ProjectionExprs,
    /// These are applied exactly.
    pub filters: Vec<Expr>,
    /// The filters that joins and top-k sorts fill in as they run. A row that fails one may be dropped.
    hints: Vec<Expr>,
    has_limit: bool,
    layout: Arc<dyn Layout>,
    control: Control,
    schema: TableSchema,
    metrics: ExecutionPlanMetricsSet,
}

impl TableScan {
    pub fn new(
        access: &Access,
        table: Arc<Table>,
        layout: Arc<dyn Layout>,
        control: Control,
        projection: ProjectionExprs,
        filters: Vec<Expr>,
    ) -> Self {
        let schema = TableSchema::builder(arrow_schema(&scan_columns(&table))).build();
        let (settings, metrics) = (access.settings.clone(), ExecutionPlanMetricsSet::new());
        Self {
            table,
            settings,
            projection,
            filters,
            hints: Vec::new(),
            has_limit: false,
            layout,
            control,
            schema,
            metrics,
        }
    }

    /// A plan with a task for each group. Within one process, a task that runs out takes the others' splits.
    pub fn into_plan(
        self,
        groups: Vec<Vec<Work>>,
        limit: Option<usize>,
        statistics: Option<Statistics>,
    ) -> Arc<dyn ExecutionPlan> {
        let file = |work: Work| {
            PartitionedFile::new(work.split.path.rsplit('/').next().unwrap_or_default(), work.split.bytes)
                .with_extension(work)
        };
        let groups = groups.into_iter().map(|group| FileGroup::new(group.into_iter().map(file).collect())).collect();
        let statistics = statistics.unwrap_or_else(|| Statistics::new_unknown(self.schema.table_schema()));
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(self));
        DataSourceExec::from_data_source(
            config.with_file_groups(groups).with_limit(limit).with_statistics(statistics).build(),
        )
    }

    pub fn work(file: &PartitionedFile) -> Result<&Work> {
        file.extension().ok_or_else(|| error!(Internal, "{} is not a split", file.path()))
    }

    fn read(&self, Work { part, split, extent }: &Work) -> Result<Batches> {
        let data_columns = self.table.columns().len();
        let mut constants = part.constants(&self.table)?;
        constants.push(ScalarValue::Utf8View(Some(split.path.clone())));
        let Some((predicate, filters)) = self.conditions(&constants)? else { return Ok(Box::new(std::iter::empty())) };
        let wanted: Vec<_> = self.projection.expr_iter().flat_map(|column| columns_of(&column)).collect();
        // The one column after the constants is ROW__ID, which a layout takes to follow the data columns.
        let row_id = data_columns + constants.len();
        let stored: Vec<_> =
            wanted.iter().copied().filter(|it| !(data_columns..row_id).contains(it)).sorted().dedup().collect();
        let projection: Vec<_> = stored.iter().map(|column| data_columns.min(*column)).collect();
        let read = Read { projection: &projection, predicate: &predicate, filters: &filters };
        let extremes = (*extent == Extent::Extremes).then(|| self.layout.extremes(&part.partition, split, &projection));
        let batches: Batches = match extremes.transpose()?.flatten() {
            Some(extremes) => Box::new(std::iter::once(Ok(extremes))),
            None => self.layout.read(&part.partition, split, read)?,
        };
        let batches: Batches = if *extent == Extent::FirstRow {
            let with_rows = batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
            Box::new(with_rows.take(1).map_ok(|batch| batch.slice(0, 1)))
        } else if filters.is_empty() || self.has_limit {
            batches
        } else {
            coalesce(batches)
        };

        let schema = Arc::new(self.projection.project_schema(self.schema.table_schema()).map_err(from_datafusion)?);
        let control = self.control.clone();
        let complete = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            control.advance(Progress { read_rows: rows as u64, ..Progress::default() });
            let array = |column: &usize| match stored.binary_search(column) {
                Ok(at) => Ok(batch.column(at).clone()),
                Err(_) => constants[column - data_columns].to_array_of_size(rows).map_err(from_datafusion),
            };
            batch_of(schema.clone(), wanted.iter().map(array).collect::<Result<_>>()?, rows)
        };
        Ok(Box::new(batches.map(move |batch| complete(batch?))))
    }

    /// What the filters and hints ask of a split's data columns, or `None` if no row of it can pass.
    #[expect(clippy::type_complexity)]
    fn conditions(&self, constants: &[ScalarValue]) -> Result<Option<(Predicate, Vec<Arc<dyn RowFilter>>)>> {
        let data_columns = self.table.columns().len();
        let (mut predicates, mut filters) = (Vec::new(), Vec::<Arc<dyn RowFilter>>::new());
        for (expr, is_hint) in
            self.filters.iter().map(|expr| (expr, false)).chain(self.hints.iter().map(|expr| (expr, true)))
        {
            let is_final = matches!(DynamicFilterTracking::classify(expr), DynamicFilterTracking::AllComplete);
            let live = with_constants(expr, data_columns, constants)?;
            let now = snapshot_physical_expr(live.clone()).map_err(from_datafusion)?;
            predicates.push(predicate(&now, data_columns));
            predicates.extend(self.layout.key_column().into_iter().flat_map(|key| key_lists(&now, key)));
            // A join's filter gives ranges for pruning, and then a test of the keys that implies them.
            let test = split_conjunction(&now).pop().filter(|_| is_final).map_or(live, Arc::clone);
            if !columns_of(&test).is_empty() {
                filters.push(Arc::new(ExprFilter::new(test, self.schema.table_schema(), is_hint)?));
            } else if !holds(test.as_ref())? {
                return Ok(None);
            }
        }
        let predicate = Predicate::And(predicates);
        Ok(is_possible(&predicate).then_some((predicate, filters)))
    }
}

impl FileOpener for TableScan {
    fn open(&self, file: PartitionedFile) -> DataFusionResult<FileOpenFuture> {
        let work = Self::work(&file).map_err(to_datafusion)?;
        let batches = self.control.check().and_then(|()| self.read(work)).map_err(to_datafusion)?;
        let (control, read_bytes) = (self.control.clone(), work.split.bytes);
        let done = std::iter::from_fn(move || {
            control.advance(Progress { read_bytes, ..Progress::default() });
            None
        });
        Ok(future::ok(stream::iter(batches.chain(done.fuse())).map_err(to_datafusion).boxed()).boxed())
    }
}

impl FileSource for TableScan {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        _: usize,
    ) -> DataFusionResult<Arc<dyn FileOpener>> {
        // A hint from above a limit would change which rows the limit keeps.
        let hints = if config.limit.is_some() { Vec::new() } else { self.hints.clone() };
        Ok(Arc::new(Self { hints, has_limit: config.limit.is_some(), ..self.clone() }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, _: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "table"
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, ", table={}", self.table.name)?;
        let lists = [("filters", &self.filters), ("hints", &self.hints)];
        lists
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .try_for_each(|(name, list)| write!(f, ", {name}=[{}]", list.iter().join(", ")))
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    /// The operator that offers a filter still applies it.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Expr>,
        _: &ConfigOptions,
    ) -> DataFusionResult<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let answer = FilterPushdownPropagation::with_parent_pushdown_result(vec![PushedDown::No; filters.len()]);
        let mut scan = self.clone();
        let row_id = self.schema.table_schema().fields().iter().rposition(|field| super::is_of_rows(field.name()));
        let filters = filters.into_iter().filter(|filter| row_id.is_none_or(|it| !columns_of(filter).contains(&it)));
        scan.hints.extend(filters.filter(|filter| {
            DynamicFilterTracking::classify(filter).contains_dynamic_filter() && !is_volatile(filter)
        }));
        Ok(if scan.hints.len() > self.hints.len() { answer.with_updated_node(Arc::new(scan) as _) } else { answer })
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> DataFusionResult<Option<Arc<dyn FileSource>>> {
        if !projection.iter().all(|item| item.expr.downcast_ref::<ColumnExpr>().is_some()) {
            return Ok(None);
        }
        Ok(Some(Arc::new(Self { projection: self.projection.try_merge(projection)?, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        for expr in self.filters.iter().chain(&self.hints).chain(self.projection.iter().map(|item| &item.expr)) {
            if visit(expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }
}
