//! Grouping sets. Rows are grouped once, by all the keys, and each set is then summed from the fewest groups that
//! still have its keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy, evaluate_group_by};
use itertools::Itertools;

use super::hashed::HashedTable;
use crate::columns::batch;

/// So few groups are sent on as they are for each set, for the final phase to merge.
const FEW_GROUPS: usize = 64;

/// Groups, and their partial results.
#[derive(Clone)]
pub struct Groups {
    /// `None` for a key that they are not grouped by.
    pub keys: Vec<Option<ArrayRef>>,
    /// The columns of each function.
    pub states: Vec<Vec<ArrayRef>>,
    pub count: usize,
}

/// The partial phase's output for every set whose keys `finest` has, in batches of `size` rows.
pub fn roll_up(aggregate: &AggregateExec, finest: Groups, size: usize) -> Result<Vec<RecordBatch>> {
    let (sets, schema, size) = (aggregate.group_expr().groups(), aggregate.schema(), size.min(finest.count));
    let nulls = schema.fields()[..finest.keys.len()].iter().map(|key| new_null_array(key.data_type(), size));
    let (nulls, mut known, mut output) = (nulls.collect_vec(), vec![finest], Vec::new());
    let finest_first = |(left_out, _): &(&Vec<bool>, _)| left_out.iter().filter(|is_out| **is_out).count();
    for (left_out, id) in sets.iter().zip(set_ids(sets, size)?).sorted_by_key(finest_first) {
        let serves = |groups: &&Groups| groups.keys.iter().zip(left_out).all(|(key, is_out)| *is_out || key.is_some());
        let Some(source) = known.iter().filter(serves).min_by_key(|groups| groups.count) else { continue };
        let groups = merge(aggregate, source, left_out, size)?;
        for start in (0..groups.count).step_by(size) {
            let rows = size.min(groups.count - start);
            let key = |(key, nulls): (&Option<ArrayRef>, &ArrayRef)| {
                key.as_ref().map_or_else(|| nulls.slice(0, rows), |key| key.slice(start, rows))
            };
            let states = groups.states.iter().flatten().map(|state| state.slice(start, rows));
            let columns = groups.keys.iter().zip(&nulls).map(key).chain([id.slice(0, rows)]).chain(states);
            output.push(batch(&schema, columns.collect(), rows)?);
        }
        known.push(groups);
    }
    Ok(output)
}

/// The partial phase's output for no rows, in which each set with no keys has a group all the same.
pub fn empty_totals(aggregate: &AggregateExec) -> Result<Vec<RecordBatch>> {
    let states = aggregate.aggr_expr().iter().map(|call| -> Result<Vec<_>> {
        call.create_accumulator()?.state()?.iter().map(ScalarValue::to_array).collect()
    });
    let keys = vec![None; aggregate.group_expr().expr().len()];
    roll_up(aggregate, Groups { keys, states: states.try_collect()?, count: 1 }, 1)
}

/// For each set, a column of the number by which DataFusion tells it from the others.
fn set_ids(sets: &[Vec<bool>], rows: usize) -> Result<Vec<ArrayRef>> {
    let keys: Vec<(PhysicalExprRef, _)> = vec![(lit(0), String::new()); sets[0].len()];
    let sets = PhysicalGroupBy::new(keys.clone(), keys, sets.to_vec(), true);
    let ids = evaluate_group_by(&sets, &batch(&Arc::new(Schema::empty()), Vec::new(), 1)?)?;
    let repeat = |id: &ArrayRef| Ok(take(id, &UInt32Array::from(vec![0; rows]), None)?);
    ids.iter().filter_map(|keys| keys.last()).map(repeat).collect()
}

fn merge(aggregate: &AggregateExec, source: &Groups, left_out: &[bool], size: usize) -> Result<Groups> {
    let mut keys = source.keys.iter().zip(left_out).map(|(key, is_out)| key.clone().filter(|_| !is_out)).collect_vec();
    let kept = keys.iter().flatten().cloned().collect_vec();
    if source.count <= FEW_GROUPS || kept.len() == source.keys.iter().flatten().count() {
        return Ok(Groups { keys, ..source.clone() });
    }
    let mut table = (!kept.is_empty()).then(|| HashedTable::new(&kept)).transpose()?;
    let accumulators = aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator());
    let (mut accumulators, mut count): (Vec<_>, _) = (accumulators.try_collect()?, 1);
    for start in (0..source.count).step_by(size) {
        let rows = size.min(source.count - start);
        let slice = |columns: &[ArrayRef]| columns.iter().map(|column| column.slice(start, rows)).collect_vec();
        let mut groups = vec![0; rows];
        if let Some(table) = &mut table {
            table.assign(&slice(&kept), &mut groups)?;
            count = table.len();
        }
        for (accumulator, states) in accumulators.iter_mut().zip(&source.states) {
            accumulator.merge_batch(&slice(states), &groups, count)?;
        }
    }
    let merged = table.map_or(Ok(Vec::new()), HashedTable::into_keys)?;
    keys.iter_mut().flatten().zip(merged).for_each(|(key, merged)| *key = merged);
    let states = accumulators.iter_mut().map(|accumulator| accumulator.state(EmitTo::All)).try_collect()?;
    Ok(Groups { keys, states, count })
}
