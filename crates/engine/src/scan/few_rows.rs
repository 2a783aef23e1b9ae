//! Finds the aggregates to which a few rows of each file give the same answer as all of them.
//!
//! `max(day)` or `DISTINCT day` of a partition column needs to know only which files have a row. `min` and `max` of
//! another column need only the two values in each file's footer.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::provider::Provider;

/// The columns of which more is asked than their least and greatest values.
type Used = HashSet<String>;

#[derive(Debug)]
pub struct ReadFewRows;

impl OptimizerRule for ReadFewRows {
    fn name(&self) -> &str {
        "read_few_rows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Aggregate(all) if all.aggr_expr.iter().all(ignores_repeats) && is_steady(&plan) => {
                let others = all.aggr_expr.iter().filter(|call| !is_extreme_of_column(call));
                let used = names(all.group_expr.iter().chain(others));
                plan.map_children(|input| with_few_rows(input, &used))
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

fn unaliased(expr: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expr { unaliased(&alias.expr) } else { expr }
}

fn is_extreme(name: &str) -> bool {
    matches!(name, "min" | "max" | "hive_min" | "hive_max")
}

fn ignores_repeats(call: &Expr) -> bool {
    matches!(unaliased(call), Expr::AggregateFunction(call) if call.params.distinct || is_extreme(call.func.name()))
}

fn is_extreme_of_column(call: &Expr) -> bool {
    let Expr::AggregateFunction(call) = unaliased(call) else { return false };
    is_extreme(call.func.name()) && matches!(call.params.args[..], [Expr::Column(_)]) && call.params.filter.is_none()
}

fn is_steady(node: &LogicalPlan) -> bool {
    !node.expressions().iter().any(Expr::is_volatile)
}

fn names<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Used {
    exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone()).collect()
}

fn with_few_rows(plan: LogicalPlan, used: &Used) -> Result<Transformed<LogicalPlan>> {
    let used = match plan {
        _ if !is_steady(&plan) => return Ok(Transformed::no(plan)),
        LogicalPlan::Projection(ref projection) => {
            let items = projection.expr.iter().zip(projection.schema.fields());
            let items =
                items.filter(|(expr, field)| unaliased(expr).try_as_col().is_none() || used.contains(field.name()));
            names(items.map(|(expr, _)| expr))
        }
        LogicalPlan::Filter(ref filter) => used | &names([&filter.predicate]),
        LogicalPlan::TableScan(mut scan) if scan.fetch.is_none() => {
            let (table, used) = (source_as_provider(&scan.source).ok(), used | &names(&scan.filters));
            let read = scan.projected_schema.fields().iter().map(|field| field.name());
            let few_rows = table.and_then(|table| table.downcast_ref::<Provider>()?.few_rows(read, &used));
            let Some(few_rows) = few_rows else { return Ok(Transformed::no(LogicalPlan::TableScan(scan))) };
            scan.source = provider_as_source(Arc::new(few_rows));
            return Ok(Transformed::yes(LogicalPlan::TableScan(scan)));
        }
        _ => return Ok(Transformed::no(plan)),
    };
    plan.map_children(|input| with_few_rows(input, &used))
}
