//! The groups that are in memory: their keys, and each call's total so far.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, aggregate_expressions, evaluate_many};
use itertools::Itertools;

use super::hashed::HashedTable;
use super::sets::Groups;
use super::table::GroupTable;

pub struct Held {
    keys: Vec<FieldRef>,
    /// Each function's arguments, or if it `merges` its partial results.
    arguments: Vec<Vec<PhysicalExprRef>>,
    merges: bool,
    table: GroupTable,
    /// Takes the place of `table` once that has been found unfit.
    pub hashed: Option<HashedTable>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the batch in hand.
    groups: Vec<usize>,
}

impl Held {
    pub fn new(aggregate: &AggregateExec) -> Result<Self> {
        let keys = aggregate.cache().eq_properties.schema().fields()[..aggregate.group_expr().expr().len()].to_vec();
        Ok(Self {
            arguments: aggregate_expressions(aggregate.aggr_expr(), aggregate.mode(), keys.len())?,
            merges: aggregate.mode().input_mode() == AggregateInputMode::Partial,
            table: GroupTable::new(&keys),
            hashed: None,
            accumulators: aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator()).try_collect()?,
            groups: Vec::new(),
            keys,
        })
    }

    pub fn len(&self) -> usize {
        self.hashed.as_ref().map_or(self.table.len(), HashedTable::len)
    }

    pub fn bytes(&self) -> usize {
        // A hashed table needs as much again while it grows, and room for its keys while they are unpacked.
        let unpacked: usize = self.keys.iter().map(|key| key.data_type().primitive_width().unwrap_or(16)).sum();
        let hashed = |table: &HashedTable| table.bytes() + table.bytes().max(table.len() * unpacked);
        self.hashed.as_ref().map_or_else(|| self.table.bytes(), hashed) + self.call_bytes()
    }

    pub fn call_bytes(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.size()).sum()
    }

    /// See [`GroupTable::is_passed_by`].
    pub fn is_passed_by(&self, keys: &[ArrayRef]) -> bool {
        self.hashed.is_none() && self.table.is_passed_by(keys)
    }

    /// Finds the rows' groups without hashing, if it can.
    pub fn assign_directly(&mut self, keys: &[ArrayRef]) -> Result<bool> {
        Ok(self.hashed.is_none() && self.table.assign(keys, &mut self.groups)?)
    }

    pub fn assign_by_hash(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let table = match &mut self.hashed {
            Some(table) => table,
            // The groups so far keep their numbers.
            none => {
                let earlier = std::mem::replace(&mut self.table, GroupTable::new(&self.keys)).into_keys(&self.keys)?;
                let table = none.insert(HashedTable::new(&earlier)?);
                table.assign(&earlier, &mut self.groups)?;
                table
            }
        };
        table.assign(keys, &mut self.groups)
    }

    /// Adds the rows whose groups have just been assigned.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let count = self.len();
        for (accumulator, arguments) in self.accumulators.iter_mut().zip(evaluate_many(&self.arguments, rows)?) {
            match self.merges {
                true => accumulator.merge_batch(&arguments, &self.groups, count)?,
                false => accumulator.update_batch(&arguments, &self.groups, None, count)?,
            }
        }
        Ok(())
    }

    /// The partial results of the rows, if each were a group of its own.
    pub fn states_of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let calls = self.accumulators.iter().zip(evaluate_many(&self.arguments, rows)?);
        calls.map(|(accumulator, arguments)| accumulator.convert_to_state(&arguments, None)).flatten_ok().collect()
    }

    /// The groups with their results, or their `partial` ones.
    pub fn into_groups(self, partial: bool) -> Result<Groups> {
        let count = self.len();
        let keys = self.hashed.map_or_else(|| self.table.into_keys(&self.keys), HashedTable::into_keys)?;
        let totals = |mut accumulator: Box<dyn GroupsAccumulator>| match partial {
            true => accumulator.state(EmitTo::All),
            false => Ok(vec![accumulator.evaluate(EmitTo::All)?]),
        };
        let states = self.accumulators.into_iter().map(totals).try_collect()?;
        Ok(Groups { keys: keys.into_iter().map(Some).collect(), states, count })
    }
}
