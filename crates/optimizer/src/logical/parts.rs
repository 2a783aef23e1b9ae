//! Aggregate calls that can be computed from their results for parts of a group.

use datafusion::common::Result;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::logical_expr::{ident, lit, when};
use itertools::Itertools;

/// The call, if it is DISTINCT or can be computed from parts.
pub fn divisible(call: &Expr) -> Option<&AggregateFunction> {
    match call {
        Expr::Alias(alias) => divisible(&alias.expr),
        Expr::AggregateFunction(call @ AggregateFunction { func, params }) => {
            let has_parts = matches!(func.name(), "count" | "sum" | "min" | "max" | "hive_min" | "hive_max");
            let is_plain = params.args.len() == 1 && params.filter.is_none() && params.order_by.is_empty();
            (is_plain && (params.distinct || has_parts)).then_some(call)
        }
        _ => None,
    }
}

/// The call that merges a function's `parts` into a column of this `name`, and the function's result from that column.
pub fn merged(function: &AggregateUDF, parts: Expr, name: &str) -> Result<[Expr; 2]> {
    Ok(match function.name() {
        "count" => [sum(parts).alias(name), when(ident(name).is_null(), lit(0_i64)).otherwise(ident(name))?],
        _ => [function.call(vec![parts]).alias(name), ident(name)],
    })
}

/// Gives `results` the names and types of the columns of `aggregate`. A sum of decimal sums is wider than they are.
pub fn in_place_of(aggregate: &Aggregate, plan: LogicalPlanBuilder, results: Vec<Expr>) -> Result<LogicalPlan> {
    let results = results.into_iter().zip(aggregate.schema.iter()).map(|(result, (table, field))| -> Result<Expr> {
        Ok(result.cast_to(field.data_type(), plan.schema())?.alias_qualified(table.cloned(), field.name()))
    });
    let results: Vec<_> = results.try_collect()?;
    plan.project(results)?.build()
}
