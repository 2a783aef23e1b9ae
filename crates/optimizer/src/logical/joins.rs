//! Replaces every join of a plan with our own, in the order and with the build sides that cost least.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use super::assemble::{Assembler, EarlyGroups, Names};
use super::conditions::{column_names, conditions};
use super::early_groups::Divided;
use super::estimate::Estimate;
use super::join_node::{JoinInput, JoinRequest};
use super::join_order::should_build_left;
use super::region::{Region, facing_left};

/// This must be the last rule, since no other knows the node that it makes.
#[derive(Debug)]
pub struct PlanJoins;

impl OptimizerRule for PlanJoins {
    fn name(&self) -> &str {
        "plan_joins"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
            return Ok(Transformed::no(plan));
        }
        Ok(Transformed::yes(rewrite(&plan, None, config.options().execution.target_partitions)?.0))
    }
}

/// The result has the columns of `plan`, or at least those `wanted`, in any order.
#[recursive::recursive]
fn rewrite(plan: &LogicalPlan, wanted: Option<&Names>, threads: usize) -> Result<(LogicalPlan, Estimate)> {
    let all = || plan.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let (joined, estimate) = if let Some(region) = Region::new(plan) {
        let joins = assembler(&region, threads)?;
        let tree = joins.best_order()?;
        (joins.assemble(&tree, &wanted.cloned().unwrap_or_else(all), None)?.plan, joins.into_estimate(&tree))
    } else if let LogicalPlan::Join(join) = plan {
        rewrite_in_place(join, &wanted.cloned().unwrap_or_else(all), threads)?
    } else if let LogicalPlan::Aggregate(aggregate) = plan
        && let Some(divided) = Divided::new(aggregate)
        && let Some(region) = Region::new(divided.joins())
    {
        return rewrite_grouped(plan, &divided, assembler(&region, threads)?);
    } else {
        return rewrite_inputs(plan, threads);
    };
    if wanted.is_some() || joined.schema().columns() == plan.schema().columns() {
        return Ok((joined, estimate));
    }
    let columns = plan.schema().columns().into_iter().map(Expr::Column).collect();
    Ok((LogicalPlan::Projection(Projection::try_new(columns, Arc::new(joined))?), estimate))
}

fn assembler<'a>(region: &'a Region<'a>, threads: usize) -> Result<Assembler<'a>> {
    let inputs = region.inputs.iter().map(|input| rewrite(input.plan, None, threads)).try_collect()?;
    Ok(Assembler::new(region, inputs, threads))
}

/// Plans the joins under a GROUP BY, some of whose work may be done among them.
fn rewrite_grouped(plan: &LogicalPlan, divided: &Divided, joins: Assembler) -> Result<(LogicalPlan, Estimate)> {
    let tree = joins.best_order()?;
    let above = divided.projection().into_iter().chain([plan]).collect_vec();
    let grouped = match divided.best_place(&joins, &tree) {
        Some(place) => {
            let (arguments, group) =
                (column_names(divided.arguments()).collect(), &|input, keys: &Names| divided.parts(input, keys));
            let early = EarlyGroups { set: place.set, share: place.share, arguments, group };
            divided.totals(joins.assemble(&tree, &divided.wanted(), Some(&early))?.plan)?
        }
        None => {
            let joined = joins.assemble(&tree, &read_by(above[0]).unwrap_or_default(), None)?.plan;
            let over = |input: LogicalPlan, node: &&LogicalPlan| {
                (*node).clone().map_children(|_| Ok(Transformed::yes(input.clone()))).data()
            };
            above.iter().try_fold(joined, over)?
        }
    };
    Ok((grouped, above.iter().fold(joins.into_estimate(&tree), |input, node| Estimate::of(node, vec![input]))))
}

/// The columns that a node needs of its input, unless that is all of them in their order.
fn read_by(plan: &LogicalPlan) -> Option<Names<'_>> {
    match plan {
        LogicalPlan::Projection(projection) => Some(column_names(&projection.expr).collect()),
        LogicalPlan::Aggregate(aggregate) => {
            Some(column_names(aggregate.group_expr.iter().chain(&aggregate.aggr_expr)).collect())
        }
        _ => None,
    }
}

fn rewrite_inputs(plan: &LogicalPlan, threads: usize) -> Result<(LogicalPlan, Estimate)> {
    let wanted = read_by(plan);
    let mut estimates = Vec::new();
    let rewritten = plan.clone().map_children(|input| {
        let (input, estimate) = rewrite(&input, wanted.as_ref(), threads)?;
        estimates.push(estimate);
        Ok(Transformed::yes(input))
    })?;
    Ok((rewritten.data, Estimate::of(plan, estimates)))
}

/// Plans a join that cannot change places with its neighbours.
fn rewrite_in_place(join: &Join, wanted: &Names, threads: usize) -> Result<(LogicalPlan, Estimate)> {
    if join.null_aware {
        return internal_err!("NOT IN must be planned as a plain anti join");
    }
    let (left, right, join_type) = facing_left(join);
    let (left, mut estimate) = rewrite(left, None, threads)?;
    let (right, Estimate { rows: right_rows, columns }) = rewrite(right, None, threads)?;
    estimate.columns.extend(columns);
    let conditions = conditions(join);
    let fan_out = estimate.fan_out(join_type, &conditions, [left.schema(), right.schema()], right_rows);
    let request = JoinRequest {
        build_left: should_build_left(estimate.rows, right_rows),
        left: JoinInput { plan: left, rows: estimate.rows },
        right: JoinInput { plan: right, rows: right_rows },
        join_type,
        mark: join.schema.iter().last().filter(|_| join_type == JoinType::LeftMark),
        conditions,
    };
    let plan = request.plan(wanted, threads)?;
    estimate.rows = (estimate.rows * fan_out).max(if join_type == JoinType::Full { right_rows } else { 1.0 });
    Ok((plan, estimate))
}
