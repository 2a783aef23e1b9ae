//! Aggregate functions.
//!
//! Hive's many aggregates are scalar kernels over a few *basic* ones, which `udaf` lists: `avg` divides a `sum` by a
//! `count`, and the variance family all read the same `moments`. So calls in one query share their basic aggregates,
//! and DISTINCT and OVER are written once, for those.

mod collect;
mod extreme;
mod histogram;
mod hypothetical;
mod ngrams;
mod percentile;
pub(crate) mod sketch;
mod statistics;
mod summary;
mod totals;
mod udaf;

use std::sync::Arc;

pub(crate) use collect::compact;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::{approx_distinct, count, min_max, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, cast};
use skep_types::{HiveType, Result, bail};
pub(crate) use summary::fold_frames;
pub(crate) use totals::row_keys;
pub(crate) use udaf::{Outside, aggregator, shared};

use crate::call::Call;
use crate::function::{Binder, Function};
use crate::{Context, Signature, Typed, from_datafusion, to_datafusion};

pub(crate) static TABLES: &[&[Function]] = &[
    totals::FUNCTIONS,
    statistics::FUNCTIONS,
    percentile::FUNCTIONS,
    ngrams::FUNCTIONS,
    sketch::FUNCTIONS,
    hypothetical::KERNELS,
];

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub key: Typed,
    pub descending: bool,
    pub nulls_first: bool,
}

/// Binds a call of an aggregate. The result may hold several aggregates under scalar calls.
pub fn aggregate(
    name: &str,
    args: Vec<Typed>,
    distinct: bool,
    within_group: Vec<SortKey>,
    cx: &Context,
) -> Result<Typed> {
    let call = Call::new(name, args, cx)?;
    // DataFusion's sketch takes no floats.
    let estimates = call.function.name == "approx_distinct" && !call.ty(0).is_floating();
    replace_basic(bind(call, distinct, within_group)?, |signature, args, distinct| {
        if estimates {
            let estimate = node(approx_distinct::approx_distinct_udaf(), args, false);
            return Ok(Some(cast(estimate, HiveType::BigInt.to_arrow())));
        }
        Ok(native(signature, distinct).map(|native| node(native, args, distinct)))
    })
}

/// Binds an aggregate in terms of the basic ones.
pub(crate) fn bind(call: Call, distinct: bool, within_group: Vec<SortKey>) -> Result<Typed> {
    let name = call.function.name;
    match (&call.function.binder, name) {
        (_, "rank" | "dense_rank" | "percent_rank" | "cume_dist") if !within_group.is_empty() => {
            hypothetical::bind(call, within_group)
        }
        _ if !within_group.is_empty() && !matches!(name, "percentile_cont" | "percentile_disc") => {
            bail!(Semantic, "Not an ordered-set aggregate function: {name}. WITHIN GROUP clause is not allowed")
        }
        (Binder::Aggregate(bind), _) => bind(call, distinct, within_group),
        _ => Err(call.misplaced()),
    }
}

/// Replaces the basic aggregates of a call that [`bind`] made, where `replace` gives a replacement.
pub(crate) fn replace_basic(
    bound: Typed,
    replace: impl Fn(&Signature, Vec<Expr>, bool) -> Result<Option<Expr>>,
) -> Result<Typed> {
    let replaced = bound.expr.transform_down(|expr| {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let replacement = match Signature::of_aggregate(func) {
            Some(signature) => replace(signature, params.args.clone(), params.distinct).map_err(to_datafusion)?,
            None => None,
        };
        // The arguments of a window function may hold the aggregates of the query's GROUP BY.
        Ok(Transformed::new(replacement.unwrap_or(expr), true, TreeNodeRecursion::Jump))
    });
    Ok(Typed::new(replaced.map_err(from_datafusion)?.data, bound.ty))
}

/// DataFusion's own aggregate, if it gives Hive's answer.
fn native(signature: &Signature, distinct: bool) -> Option<Arc<AggregateUDF>> {
    let ty = signature.args.first()?;
    // Its floats have no settled place for NaN, and its other types are compared one value at a time.
    let ordered = ty.is_primitive() && !ty.is_floating() && !matches!(ty, HiveType::Boolean | HiveType::Void);
    match (signature.name.as_str(), ty) {
        ("count", _) if !distinct || ty.is_integer() => Some(count::count_udaf()),
        // It would make a set for each group, with memory that it does not count.
        ("count" | "sum", _) if distinct => None,
        // It does not check for overflow, which needs ten billion rows unless the precision is capped.
        ("sum", HiveType::Decimal(29.., _)) => None,
        ("sum", _) => Some(sum::sum_udaf()),
        ("min", _) if ordered => Some(min_max::min_udaf()),
        ("max", _) if ordered => Some(min_max::max_udaf()),
        _ => None,
    }
}

fn node(function: Arc<AggregateUDF>, args: Vec<Expr>, distinct: bool) -> Expr {
    Expr::AggregateFunction(AggregateFunction::new_udf(function, args, distinct, None, Vec::new(), None))
}

/// A call of a basic aggregate, on arguments that already have the types it needs.
fn basic(name: &str, args: Vec<Typed>, distinct: bool, result: HiveType) -> Typed {
    let (exprs, types) = args.into_iter().map(|arg| (arg.expr, arg.ty)).unzip();
    let signature = Signature { name: name.to_owned(), args: types, result: result.clone() };
    Typed::new(node(Arc::new(signature.aggregate()), exprs, distinct), result)
}

/// Whether values of this type have an order.
pub(crate) fn is_ordered(ty: &HiveType) -> bool {
    match ty {
        HiveType::Map(..) => false,
        HiveType::Array(element) => is_ordered(element),
        HiveType::Struct(fields) => fields.iter().all(|field| is_ordered(&field.ty)),
        HiveType::Union(alternatives) => alternatives.iter().all(is_ordered),
        _ => true,
    }
}

/// Checks that an argument is a number or a timestamp, or text if `allow_text`.
fn check_number(call: &Call, index: usize, allow_text: bool) -> Result<()> {
    match call.ty(index) {
        HiveType::Void | HiveType::Timestamp => Ok(()),
        ty if ty.is_numeric() || (allow_text && ty.is_text()) => Ok(()),
        _ => Err(call.mismatch(index, "a number")),
    }
}
