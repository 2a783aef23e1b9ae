//! `max(day)` or `DISTINCT day` of a partition column needs to know only which files have a row, and so reads no further.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::provider::Provider;

#[derive(Debug)]
pub struct ReadFirstRows;

impl OptimizerRule for ReadFirstRows {
    fn name(&self) -> &str {
        "read_first_rows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Aggregate(all) if all.aggr_expr.iter().all(ignores_repeats) && is_steady(&plan) => {
                plan.map_children(without_repeats)
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

fn ignores_repeats(aggregate: &Expr) -> bool {
    match aggregate {
        Expr::Alias(alias) => ignores_repeats(&alias.expr),
        Expr::AggregateFunction(call) => {
            call.params.distinct || matches!(call.func.name(), "min" | "max" | "hive_min" | "hive_max")
        }
        _ => false,
    }
}

fn is_steady(node: &LogicalPlan) -> bool {
    !node.expressions().iter().any(Expr::is_volatile)
}

fn without_repeats(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) if is_steady(&plan) => plan.map_children(without_repeats),
        LogicalPlan::TableScan(mut scan) if scan.fetch.is_none() => {
            let read = scan.filters.iter().flat_map(Expr::column_refs).map(|column| &column.name);
            let read = read.chain(scan.projected_schema.fields().iter().map(|field| field.name()));
            let table = source_as_provider(&scan.source).ok();
            let first_rows = table.and_then(|table| table.downcast_ref::<Provider>()?.first_rows(read));
            let Some(first_rows) = first_rows else { return Ok(Transformed::no(LogicalPlan::TableScan(scan))) };
            scan.source = provider_as_source(Arc::new(first_rows));
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        _ => Ok(Transformed::no(plan)),
    }
}
