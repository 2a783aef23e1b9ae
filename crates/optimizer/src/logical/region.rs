//! Flattens a tree of joins into its inputs and conditions, so that they can be put together in another order.
//!
//! The inputs of inner joins may meet in any order. The right input of a left, semi or anti join is *attached*: it
//! keeps its own conditions, and can be joined to any set of inputs that has the columns which they read.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::conditions::{column_names, conditions};

/// A set of inputs is one word. A larger tree is ordered in pieces.
const MAX_JOINS: usize = u64::BITS as usize - 1;

#[derive(Default)]
pub struct Region<'a> {
    /// In the order in which they were written.
    pub inputs: Vec<Input<'a>>,
    /// What every row of the result meets.
    pub conditions: Vec<Expr>,
    joins: usize,
    /// Each left or right join, after the place of the input that it pads.
    outer_joins: Vec<(usize, &'a Join)>,
}

pub struct Input<'a> {
    pub plan: &'a LogicalPlan,
    pub attachment: Option<Attachment>,
}

pub struct Attachment {
    /// `Left`, `LeftSemi` or `LeftAnti`.
    pub join_type: JoinType,
    pub conditions: Vec<Expr>,
}

impl<'a> Region<'a> {
    /// The region at the top of `plan`, if there is one.
    pub fn new(plan: &'a LogicalPlan) -> Option<Self> {
        if !is_region(plan) {
            return None;
        }
        let mut region = Self::default();
        region.add(plan);
        region.detach_unpadded();
        // A subplan that is used twice may keep its names under a projection, which then has to stay.
        let mut names = HashSet::new();
        let mut fields = region.inputs.iter().flat_map(|input| input.plan.schema().fields().iter());
        fields.all(|field| names.insert(field.name())).then_some(region)
    }

    #[recursive::recursive]
    fn add(&mut self, plan: &'a LogicalPlan) {
        match plan {
            _ if self.joins == MAX_JOINS || !is_region(plan) => self.inputs.push(Input { plan, attachment: None }),
            LogicalPlan::Join(join) => self.add_join(join),
            _ => {
                if let LogicalPlan::Filter(filter) = plan {
                    self.conditions.extend(split_conjunction(&filter.predicate).into_iter().cloned());
                }
                plan.inputs().into_iter().for_each(|input| self.add(input));
            }
        }
    }

    fn add_join(&mut self, join: &'a Join) {
        self.joins += 1;
        let (kept, other, join_type) = facing_left(join);
        self.add(kept);
        if join_type == JoinType::Inner {
            self.add(other);
            self.conditions.extend(conditions(join));
        } else {
            self.outer_joins.extend((join_type == JoinType::Left).then_some((self.inputs.len(), join)));
            self.inputs
                .push(Input { plan: other, attachment: Some(Attachment { join_type, conditions: conditions(join) }) });
        }
    }

    /// An outer join whose padded rows a later join rejects is an inner one, and its condition may reject an earlier
    /// one's in turn.
    fn detach_unpadded(&mut self) {
        while let Some((place, join)) = self.outer_joins.pop() {
            if self.conditions.iter().any(|condition| rejects_padding(condition, join)) {
                self.conditions.extend(self.inputs[place].attachment.take().into_iter().flat_map(|it| it.conditions));
            }
        }
    }
}

fn rejects_padding(condition: &Expr, join: &Join) -> bool {
    let padded = facing_left(join).1.schema();
    column_names([condition]).any(|name| padded.has_column_with_unqualified_name(name))
        && Filter::try_new(condition.clone(), Arc::new(LogicalPlan::Join(join.clone())))
            .and_then(|filter| EliminateOuterJoin.rewrite(LogicalPlan::Filter(filter), &OptimizerContext::new()))
            .is_ok_and(|rewritten| rewritten.transformed)
}

/// A join's inputs and type, turned so that it is not a right join of any kind.
pub fn facing_left(join: &Join) -> (&LogicalPlan, &LogicalPlan, JoinType) {
    match join.join_type {
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            (&join.right, &join.left, join.join_type.swap())
        }
        join_type => (&join.left, &join.right, join_type),
    }
}

/// Whether `plan` is a join that may be moved, under nothing but filters and choices of columns. A condition such as
/// `rand() < 0.1` has to stay where it was written.
fn is_region(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => &filter.input,
            LogicalPlan::Projection(projection)
                if projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) =>
            {
                &projection.input
            }
            LogicalPlan::Join(join) => {
                let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
                return !matches!(facing_left(join).2, JoinType::Full | JoinType::LeftMark)
                    && !join.null_aware
                    && !keys.chain(&join.filter).any(Expr::is_volatile);
            }
            _ => return false,
        }
    }
}
