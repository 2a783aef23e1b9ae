//! Groups the rows of a large table before they are joined, when few groups then stand for many rows.
//!
//! The early groups have as keys all the columns that are still needed. So each meets just the rows that its own would
//! have met, and the GROUP BY above merges their totals. No key has to be known to be unique.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Aggregate, AggregateUDF, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::logical_expr::{ident, utils::grouping_set_to_exprlist};
use itertools::Itertools;

use super::assemble::{Assembler, Names};
use super::conditions::column_names;
use super::join_order::{CACHED_ROWS, NEGLIGIBLE_COST, Set, Tree};
use super::parts::{divisible, in_place_of, merged};

/// Estimates are rough, so the groups must seem to be this many times fewer than their rows.
const LEAST_SHRINKING: f64 = 6.0;

/// A GROUP BY whose calls can all be computed in parts.
pub struct Divided<'a> {
    aggregate: &'a Aggregate,
    /// What is computed between it and the joins.
    projection: Option<&'a Projection>,
    /// Each call's function, and its argument in terms of the joins' columns.
    calls: Vec<(&'a AggregateUDF, Expr)>,
    /// What each call's parts are called.
    names: Vec<String>,
}

/// Where the early groups are made.
#[derive(Clone, Copy)]
pub struct Place {
    pub set: Set,
    /// How many groups there are for each row.
    pub share: f64,
    saving: f64,
}

impl<'a> Divided<'a> {
    pub fn new(aggregate: &'a Aggregate) -> Option<Self> {
        let projection = match &*aggregate.input {
            LogicalPlan::Projection(it) if it.expr.iter().any(|item| item.try_as_col().is_none()) => Some(it),
            _ => None,
        };
        let items = projection.into_iter().flat_map(|it| it.schema.fields().iter().zip(&it.expr));
        let items: HashMap<_, _> = items.map(|(field, expr)| (field.name(), expr)).collect();
        let inline = |expr: Expr| {
            let item = expr.try_as_col().and_then(|column| items.get(&column.name));
            Ok(item.map_or(Transformed::no(expr), |&item| Transformed::yes(item.clone().unalias())))
        };
        let call = |call| {
            let call = divisible(call).filter(|call| !call.params.distinct)?;
            Some((&*call.func, call.params.args[0].clone().transform_up(inline).data().ok()?))
        };
        let calls: Vec<_> = aggregate.aggr_expr.iter().map(call).collect::<Option<_>>()?;
        let results = aggregate.schema.fields().iter().skip(aggregate.schema.fields().len() - calls.len());
        let names = results.map(|field| format!("part of {}", field.name())).collect();
        let mut exprs = items.values().copied().chain(&aggregate.group_expr).chain(&aggregate.aggr_expr);
        (!exprs.any(Expr::is_volatile)).then_some(Self { aggregate, projection, calls, names })
    }

    pub fn projection(&self) -> Option<&'a LogicalPlan> {
        self.projection.map(|_| &*self.aggregate.input)
    }

    pub fn joins(&self) -> &'a LogicalPlan {
        self.projection.map_or(&self.aggregate.input, |projection| &projection.input)
    }

    /// The items of the projection that keys read.
    fn key_items(&self) -> Option<impl Iterator<Item = &'a Expr>> {
        let (projection, read): (_, Names) = (self.projection?, column_names(&self.aggregate.group_expr).collect());
        let items = projection.expr.iter().zip(projection.schema.fields());
        Some(items.filter(move |(_, field)| read.contains(field.name().as_str())).map(|(item, _)| item))
    }

    /// What is wanted of the joins if the parts are made early.
    pub fn wanted(&self) -> Names<'_> {
        let keys: Names = match self.key_items() {
            Some(items) => column_names(items).collect(),
            None => column_names(&self.aggregate.group_expr).collect(),
        };
        keys.into_iter().chain(self.names.iter().map(String::as_str)).collect()
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.calls.iter().map(|(_, argument)| argument)
    }

    /// The place that saves most, if any is worth it.
    pub fn best_place(&self, joins: &Assembler, tree: &Tree) -> Option<Place> {
        let keys = grouping_set_to_exprlist(&self.aggregate.group_expr).ok()?;
        let row_cost = grouping_cost(self.aggregate.schema.fields().iter().take(keys.len()));
        let best = self.best_below(joins, tree, &self.wanted(), tree.rows * row_cost, tree.rows)?;
        (best.saving > NEGLIGIBLE_COST).then_some(best)
    }

    /// `work` is the cost of all that is above `tree`, in the units of joins, and `kept` the fewest rows of any step there.
    fn best_below(&self, joins: &Assembler, tree: &Tree, wanted: &Names, work: f64, kept: f64) -> Option<Place> {
        let (parts, step) = (tree.parts.as_ref()?, joins.step(tree, wanted)?);
        let (wanted, work, kept) = (step.inputs(wanted), work + 1.5 * tree.rows, kept.min(tree.rows));
        // A row that an outer join pads must add to no total, as it does if the arguments are plain columns.
        let right_suits = step.join_type == JoinType::Inner
            || step.join_type == JoinType::Left && self.arguments().all(|argument| argument.try_as_col().is_some());
        let sides = [&parts.left].into_iter().chain(right_suits.then_some(&parts.right));
        let sides = sides.filter(|side| joins.reads(self.arguments()) & !side.set == 0);
        let places = sides.flat_map(|side| {
            [place(joins, side, &wanted, work, kept), self.best_below(joins, side, &wanted, work, kept)]
        });
        places.flatten().max_by(|a, b| a.saving.total_cmp(&b.saving))
    }

    /// Groups `input` by those of its columns that are `wanted`.
    pub fn parts(&self, input: LogicalPlan, wanted: &Names) -> Result<LogicalPlan> {
        let keys = input.schema().columns().into_iter().filter(|column| wanted.contains(column.name.as_str()));
        let calls = self.calls.iter().zip(&self.names);
        let calls = calls.map(|((function, argument), name)| function.call(vec![argument.clone()]).alias(name));
        Aggregate::try_new(Arc::new(input), keys.map(Expr::Column).collect(), calls.collect())
            .map(LogicalPlan::Aggregate)
    }

    /// The GROUP BY itself, over joins that give the parts.
    pub fn totals(&self, joined: LogicalPlan) -> Result<LogicalPlan> {
        let mut plan = LogicalPlanBuilder::from(joined);
        if let Some(items) = self.key_items() {
            plan = plan.project(items.cloned().chain(self.names.iter().map(ident)))?;
        }
        let calls = self.calls.iter().zip(&self.names);
        let calls =
            calls.map(|((function, _), name)| merged(function, ident(name), &name.replacen("part", "total", 1)));
        let (totals, results): (Vec<_>, Vec<_>) = calls.map_ok(<(_, _)>::from).collect::<Result<_>>()?;
        let plan = Aggregate::try_new(Arc::new(plan.build()?), self.aggregate.group_expr.clone(), totals)?;
        let keys = plan.schema.columns().into_iter().dropping_back(results.len()).map(Expr::Column);
        let results = keys.chain(results).collect();
        in_place_of(self.aggregate, LogicalPlan::Aggregate(plan).into(), results)
    }
}

/// What it costs to put a row in its group.
fn grouping_cost<'a>(keys: impl Iterator<Item = &'a FieldRef>) -> f64 {
    keys.fold(1.0, |cost, key| cost + if key.data_type().is_primitive() { 0.5 } else { 2.0 })
}

fn place(joins: &Assembler, tree: &Tree, wanted: &Names, work: f64, kept: f64) -> Option<Place> {
    let keys = joins.columns(tree.set).filter(|(field, _)| wanted.contains(field.name().as_str())).collect_vec();
    // With no key there would be a group even of no rows. Floats that are equal as keys may differ as values.
    let is_plain = |key: &DataType| !key.is_floating() && !key.is_nested();
    if keys.is_empty() || !keys.iter().all(|(field, _)| is_plain(field.data_type())) {
        return None;
    }
    let groups: f64 = keys.iter().map(|(_, values)| values.distinct.min(values.rows)).product();
    // The joins above tell the scans their keys, so that rows which those would drop are seldom grouped.
    let share = groups / tree.rows.min(kept);
    let row_cost = grouping_cost(keys.iter().map(|(field, _)| *field)) + if groups > CACHED_ROWS { 2.0 } else { 0.0 };
    let cost = tree.rows * row_cost + 8.0 * groups;
    (share * LEAST_SHRINKING <= 1.0).then_some(Place { set: tree.set, share, saving: work * (1.0 - share) - cost })
}
