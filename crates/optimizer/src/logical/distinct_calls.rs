//! Finds the values for `count(DISTINCT x)` and its like with a GROUP BY of their own, when they may not fit in memory.
//!
//! A call keeps a set for each group, which is quicker, but a set cannot spill. Here each value becomes a group instead.
//! With several DISTINCT arguments a row is repeated for each, with NULL for the others. All calls skip NULLs.
//! Grouping sets each get the values as further keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, NullHandling, Result, ScalarValue, UnnestOptions};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use super::estimate::Estimate;
use super::parts::{divisible, in_place_of, merged};

/// About what a value takes in a set, with the copies made while sets are merged.
const VALUE_BYTES: f64 = 256.0;

#[derive(Debug)]
pub struct GroupDistinctValues {
    pub memory_limit: usize,
}

impl OptimizerRule for GroupDistinctValues {
    fn name(&self) -> &str {
        "group_distinct_values"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Aggregate(aggregate) = &plan
            && let Some(calls) = aggregate.aggr_expr.iter().map(divisible).collect::<Option<Vec<_>>>()
            && let values = distinct_arguments(&calls)
            && !values.is_empty()
            && let Some(keys) = Keys::new(aggregate, values.len())
            && estimate(&aggregate.input).rows * values.len() as f64 * VALUE_BYTES > self.memory_limit as f64
        {
            return in_two_steps(aggregate, &keys, &calls, &values, config).map(Transformed::yes);
        }
        Ok(Transformed::no(plan))
    }
}

struct Keys<'a> {
    all: Vec<&'a Expr>,
    /// The keys of each grouping set, as places in `all`.
    sets: Option<Vec<Vec<usize>>>,
}

impl<'a> Keys<'a> {
    /// Unless the number of a set would change if it had so many more keys before its own.
    fn new(aggregate: &'a Aggregate, more: usize) -> Option<Self> {
        match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                let all = sets.iter().flatten().unique().collect_vec();
                let places =
                    |set: &Vec<Expr>| set.iter().flat_map(|key| all.iter().position(|it| *it == key)).collect();
                let sets: Vec<Vec<_>> = sets.iter().map(places).collect();
                let fits = all.len() + more < i64::BITS as usize && sets.iter().map(BTreeSet::from_iter).all_unique();
                fits.then_some(Self { all, sets: Some(sets) })
            }
            [Expr::GroupingSet(_)] => None,
            keys => Some(Self { all: keys.iter().collect(), sets: None }),
        }
    }
}

fn distinct_arguments<'a>(calls: &[&'a AggregateFunction]) -> Vec<&'a Expr> {
    calls.iter().filter(|call| call.params.distinct).map(|call| &call.params.args[0]).unique().collect()
}

/// A join is taken to have the rows of its larger input.
#[recursive::recursive]
fn estimate(plan: &LogicalPlan) -> Estimate {
    let inputs = plan.inputs().into_iter().map(estimate).sorted_by(|a, b| a.rows.total_cmp(&b.rows));
    Estimate::of(plan, inputs.collect())
}

fn in_two_steps(
    aggregate: &Aggregate,
    Keys { all, sets }: &Keys,
    calls: &[&AggregateFunction],
    values: &[&Expr],
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let name = || config.alias_generator().next("distinct");
    let (mut computed, copy) = (Vec::new(), name());
    let mut column = |expr: &Expr| {
        let name = name();
        computed.push(expr.clone().alias(&name));
        ident(name)
    };
    let in_copy = |number: usize, value: Expr| match values.len() {
        1 => Ok(value),
        _ => when(ident(&copy).eq(lit(number as i32)), value).end(),
    };
    let keys = all.iter().copied().map(&mut column).collect_vec();
    let (value_names, id) = (values.iter().map(|_| name()).collect_vec(), name());
    let value = |(number, (value, name)): (_, (&&Expr, _))| Ok(in_copy(number, column(value))?.alias(name));
    let value_keys: Vec<_> = values.iter().zip(&value_names).enumerate().map(value).collect::<Result<_>>()?;
    // Each key is a bit of a set's number, the last one the lowest. It is 1 in the sets that lack the key.
    let (set_number, key_bits) =
        (cast(ident(Aggregate::INTERNAL_GROUPING_ID), DataType::Int64), || lit((1_i64 << keys.len()) - 1));
    let (mut parts, mut totals, mut results) = (Vec::new(), Vec::new(), keys.clone());
    results.extend(sets.as_ref().map(|_| ident(&id)));
    for AggregateFunction { func, params } in calls {
        let call = |argument| func.call(vec![argument]);
        let total = name();
        let [total, result] = match values.iter().position(|value| params.distinct && **value == params.args[0]) {
            Some(at) if func.name() == "count" => [count(ident(&value_names[at])).alias(&total), ident(total)],
            Some(at) => [call(ident(&value_names[at])).alias(&total), ident(total)],
            None => {
                let part = name();
                parts.push(call(in_copy(0, column(&params.args[0]))?).alias(&part));
                let has_values = || when(set_number.clone().lt_eq(key_bits()), ident(&part)).end();
                merged(func, if sets.is_some() { has_values()? } else { ident(&part) }, &total)?
            }
        };
        totals.push(total);
        results.push(result);
    }

    let mut plan = LogicalPlanBuilder::from(Arc::clone(&aggregate.input));
    if values.len() == 1 {
        plan = plan.project(computed)?;
    } else {
        let numbers = (0..values.len() as i32).map(ScalarValue::from).collect_vec();
        computed.push(lit(ScalarValue::List(ScalarValue::new_list_nullable(&numbers, &DataType::Int32))).alias(&copy));
        let options = UnnestOptions::new().with_null_handling(NullHandling::Drop);
        plan = plan.project(computed)?.unnest_column_with_options(Column::new_unqualified(&copy), options)?;
    }
    let plan = match sets {
        None => plan.aggregate([keys.clone(), value_keys].concat(), parts)?.aggregate(keys, totals)?,
        Some(sets) => {
            let columns = plan.schema().columns().into_iter().map(Expr::Column).chain(value_keys).collect_vec();
            let with_values = |set: &Vec<usize>| {
                value_names.iter().map(ident).chain(set.iter().map(|at| keys[*at].clone())).collect()
            };
            // A set with no values either adds nothing to the grand total, but gives it a row if the input has none.
            let sets = sets.iter().map(with_values).chain(sets.iter().any(Vec::is_empty).then(Vec::new)).collect();
            let first =
                plan.project(columns)?.aggregate([Expr::GroupingSet(GroupingSet::GroupingSets(sets))], parts)?;
            first.aggregate(keys.iter().cloned().chain([(set_number & key_bits()).alias(id)]), totals)?
        }
    };
    in_place_of(aggregate, plan, results)
}
