//! Puts a region of joins together again, in the order that costs least.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use arrow::datatypes::FieldRef;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator};
use itertools::Itertools;

use super::conditions::{Equality, column_names, filtered};
use super::estimate::{Estimate, Values};
use super::join_node::{JoinInput, JoinRequest};
use super::join_order::{Edge, Graph, Node, Set, Tree, is_due};
use super::region::Region;

pub type Names<'a> = HashSet<&'a str>;

/// One join of a tree.
pub struct Step {
    pub join_type: JoinType,
    conditions: Vec<Expr>,
    /// What is tested on its result.
    after: Vec<Expr>,
}

impl Step {
    fn output<'a>(&'a self, wanted: &Names<'a>) -> Names<'a> {
        wanted.iter().copied().chain(column_names(&self.after)).collect()
    }

    /// The columns that it needs of its inputs.
    pub fn inputs<'a>(&'a self, wanted: &Names<'a>) -> Names<'a> {
        self.output(wanted).into_iter().chain(column_names(&self.conditions)).collect()
    }
}

/// Rows that are grouped on their way up a tree.
pub struct EarlyGroups<'a> {
    /// The inputs that have been joined by then.
    pub set: Set,
    /// How many groups there are for each row.
    pub share: f64,
    /// The columns that only the calls read.
    pub arguments: Names<'a>,
    pub group: &'a dyn Fn(LogicalPlan, &Names) -> Result<LogicalPlan>,
}

pub struct Assembler<'a> {
    region: &'a Region<'a>,
    threads: usize,
    inputs: Vec<JoinInput>,
    /// Has the columns of all the inputs.
    estimate: Estimate,
    owners: HashMap<&'a str, Set>,
    /// Sets of values that are all equal, each with its input. Any two can be a join's key, written or not.
    classes: Vec<Vec<(Set, &'a Expr)>>,
    /// The other conditions, each with the inputs that it reads.
    conditions: Vec<(Set, Expr)>,
}

impl<'a> Assembler<'a> {
    /// `planned` has a plan and an estimate for each of the region's inputs.
    pub fn new(region: &'a Region<'a>, planned: Vec<(LogicalPlan, Estimate)>, threads: usize) -> Self {
        let (inputs, classes, conditions) = Default::default();
        let mut this = Self {
            region,
            threads,
            inputs,
            estimate: Estimate::default(),
            owners: HashMap::new(),
            classes,
            conditions,
        };
        for (position, (input, (plan, estimate))) in region.inputs.iter().zip(planned).enumerate() {
            for name in input.plan.schema().fields().iter().map(|field| field.name()) {
                this.owners.insert(name, 1 << position);
                let values = estimate.columns.get(name).copied().unwrap_or(Values::unknown(estimate.rows));
                this.estimate.columns.insert(name.clone(), values);
            }
            this.inputs.push(JoinInput { plan, rows: estimate.rows });
        }
        region.conditions.iter().for_each(|condition| this.add_condition(condition));
        // A join equates one member from each side, so those within one input are equated beforehand.
        for class in &this.classes {
            for (at, &(input, value)) in class.iter().enumerate() {
                if let Some((_, other)) = class[..at].iter().find(|(other, _)| *other == input) {
                    this.conditions.push((input, value.clone().eq((*other).clone())));
                }
            }
        }
        this
    }

    pub fn reads<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Set {
        column_names(exprs).filter_map(|name| self.owners.get(name)).fold(0, |set, input| set | input)
    }

    /// The columns of some of the inputs.
    pub fn columns(&self, set: Set) -> impl Iterator<Item = (&FieldRef, &Values)> {
        let inputs = self.inputs.iter().enumerate().filter(move |(position, _)| set >> position & 1 != 0);
        let fields = inputs.flat_map(|(_, input)| input.plan.schema().fields());
        fields.filter_map(|field| Some((field, self.estimate.columns.get(field.name())?)))
    }

    /// The position of the one input in `set`, if it is not attached.
    fn free_input(&self, set: Set) -> Option<usize> {
        let position = set.trailing_zeros() as usize;
        (set.is_power_of_two() && self.region.inputs[position].attachment.is_none()).then_some(position)
    }

    fn add_condition(&mut self, condition: &'a Expr) {
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition {
            let members = [left.as_ref(), right.as_ref()].map(|value| (self.reads([value]), value));
            if members[0].0 != members[1].0 && members.iter().all(|(set, _)| self.free_input(*set).is_some()) {
                let touched = self.classes.extract_if(.., |class| members.iter().any(|member| class.contains(member)));
                let class = touched.flatten().chain(members).unique().collect();
                return self.classes.push(class);
            }
        }
        // A constant is tested on the first input, which is never attached.
        self.conditions.push((self.reads([condition]).max(1), condition.clone()));
    }

    fn graph(&self) -> Graph {
        let node = |(position, input): (usize, &JoinInput)| {
            let schema = input.plan.schema();
            let tables = schema.fields().iter().filter_map(|field| self.estimate.columns.get(field.name()));
            let table_rows = tables.map(|values| values.table_rows).fold(input.rows, f64::max);
            Node {
                rows: input.rows,
                columns: schema.fields().len() as f64,
                table_rows,
                attachment: self.attachment(position),
            }
        };
        let class = |class: &Vec<(Set, &Expr)>| {
            let values: Vec<_> = class.iter().map(|(_, value)| self.estimate.values(value)).collect();
            (class.iter().fold(0, |set, (input, _)| set | input), Values::domain(&values))
        };
        let edge = |(reads, condition): &(Set, Expr)| {
            let keyed = matches!(
                condition,
                Expr::BinaryExpr(BinaryExpr { op: Operator::Eq | Operator::IsNotDistinctFrom, .. })
            );
            Edge { reads: *reads, factor: self.estimate.share(condition), keyed }
        };
        Graph {
            inputs: self.inputs.iter().enumerate().map(node).collect(),
            classes: self.classes.iter().map(class).collect(),
            conditions: self.conditions.iter().map(edge).collect(),
        }
    }

    fn attachment(&self, position: usize) -> Option<Edge> {
        let attachment = self.region.inputs[position].attachment.as_ref()?;
        let reads = self.reads(&attachment.conditions) & !(1 << position);
        let mut others = datafusion::common::DFSchema::empty();
        let needed = self.inputs.iter().enumerate().filter(|(other, _)| reads >> other & 1 != 0);
        needed.for_each(|(_, other)| others.merge(other.plan.schema()));
        let JoinInput { plan, rows } = &self.inputs[position];
        let factor =
            self.estimate.fan_out(attachment.join_type, &attachment.conditions, [&others, plan.schema()], *rows);
        let keyed = attachment
            .conditions
            .iter()
            .any(|condition| Equality::between(condition, &others, plan.schema()).is_some());
        Some(Edge { reads, factor, keyed })
    }

    pub fn best_order(&self) -> Result<Rc<Tree>> {
        self.graph().best_order().ok_or_else(|| internal_datafusion_err!("these joins have no order"))
    }

    pub fn into_estimate(self, tree: &Tree) -> Estimate {
        Estimate { rows: tree.rows, ..self.estimate }
    }

    /// The join at the top of `tree`, unless that is one input.
    pub fn step(&self, tree: &Tree, wanted: &Names) -> Option<Step> {
        let parts = tree.parts.as_ref()?;
        let (left, right) = (parts.left.set, parts.right.set);
        let attachment =
            self.region.inputs[right.trailing_zeros() as usize].attachment.as_ref().filter(|_| right.is_power_of_two());
        let due = self.conditions.iter().filter(|(reads, _)| is_due(*reads, left, right, attachment.is_some()));
        let due = due.map(|(_, condition)| condition.clone());
        let (join_type, conditions, after) = match attachment {
            Some(attachment) => (attachment.join_type, attachment.conditions.clone(), due.collect()),
            None => (JoinType::Inner, self.keys(left, right, wanted).chain(due).collect(), Vec::new()),
        };
        Some(Step { join_type, conditions, after })
    }

    pub fn assemble(&self, tree: &Tree, wanted: &Names, early: Option<&EarlyGroups>) -> Result<JoinInput> {
        let early = early.filter(|early| early.set & !tree.set == 0);
        let rows = (tree.rows * early.map_or(1.0, |early| early.share)).max(1.0);
        if let Some(early) = early.filter(|early| early.set == tree.set) {
            let input = self.assemble(tree, &(wanted | &early.arguments), None)?;
            return Ok(JoinInput { plan: (early.group)(input.plan, wanted)?, rows });
        }
        let Some((parts, step)) = tree.parts.as_ref().zip(self.step(tree, wanted)) else { return self.leaf(tree.set) };
        let inputs = step.inputs(wanted);
        let request = JoinRequest {
            left: self.assemble(&parts.left, &inputs, early)?,
            right: self.assemble(&parts.right, &inputs, early)?,
            build_left: parts.build_left,
            join_type: step.join_type,
            mark: None,
            conditions: step.conditions.clone(),
        };
        let plan = request.plan(&step.output(wanted), self.threads)?;
        Ok(JoinInput { plan: filtered(plan, step.after)?, rows })
    }

    fn leaf(&self, set: Set) -> Result<JoinInput> {
        let Some(input) = self.inputs.get(set.trailing_zeros() as usize) else { return internal_err!("no such input") };
        let own = self.conditions.iter().filter(|(reads, _)| *reads == set && self.free_input(set).is_some());
        Ok(JoinInput {
            plan: filtered(input.plan.clone(), own.map(|(_, own)| own.clone()).collect())?,
            rows: input.rows,
        })
    }

    /// One equality for each class that both sides have, on columns that have to be carried anyway if possible.
    fn keys(&self, left: Set, right: Set, wanted: &Names) -> impl Iterator<Item = Expr> {
        self.classes.iter().filter_map(move |class| {
            let member = |side: Set| {
                let members = class.iter().filter(|(input, _)| input & side != 0).map(|&(_, value)| value);
                members.min_by_key(|&value| column_names([value]).filter(|name| !wanted.contains(name)).count())
            };
            Some(member(left)?.clone().eq(member(right)?.clone()))
        })
    }
}
