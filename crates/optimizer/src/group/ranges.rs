//! Divides the final phase's input by ranges of its first key, when the table was stored in about that order.
//!
//! The partial phase then sends long runs of neighbouring keys, nearly all different. One table of them all would be
//! far larger than a processor's cache. Sorting the runs into ranges copies nothing, and each range is grouped alone.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt, stream};

use crate::columns::hold_batch;
use crate::integers::integers;
use crate::operator::Rows;

/// A range has 2¹⁶ values.
const RANGE_BITS: u32 = 16;
/// A range with more rows repeats its keys, so that grouping them at once would take less memory than keeping them.
const MAX_RANGE_ROWS: usize = 2 << RANGE_BITS;
/// Shorter runs than this cost more to keep apart than to group.
const MIN_RUN_ROWS: usize = 64;

/// Streams that between them have the rows of `input`, and no value of `key` in common.
pub async fn divide(
    mut input: SendableRecordBatchStream,
    key: PhysicalExprRef,
    context: &TaskContext,
) -> Result<Vec<Rows>> {
    let memory = MemoryConsumer::new("a GROUP BY").with_can_spill(true).register(context.memory_pool());
    let mut ranges = BTreeMap::<i64, (Vec<RecordBatch>, usize)>::new();
    let mut is_crowded = false;
    while let Some(rows) = input.try_next().await? {
        let runs = if is_crowded { None } else { runs(&rows, &key, &memory)? };
        let Some(runs) = runs else {
            let read = counted(ranges.into_values().flat_map(|(runs, _)| runs).collect(), memory);
            return Ok(vec![read.chain(stream::iter([Ok(rows)])).chain(input).boxed()]);
        };
        for (range, run) in runs {
            let (runs, count) = ranges.entry(range).or_default();
            *count += run.num_rows();
            is_crowded |= *count > MAX_RANGE_ROWS;
            runs.push(run);
        }
    }
    let total = ranges.values().map(|(_, count)| count).sum::<usize>().max(1);
    let row_bytes = memory.size() / total;
    Ok(ranges.into_values().map(|(runs, count)| counted(runs, memory.split(count * row_bytes))).collect())
}

/// Gives `memory` back as the runs are read.
fn counted(runs: Vec<RecordBatch>, memory: MemoryReservation) -> Rows {
    let row_bytes = memory.size() / runs.iter().map(RecordBatch::num_rows).sum::<usize>().max(1);
    stream::iter(runs).inspect(move |run| memory.shrink(run.num_rows() * row_bytes)).map(Ok).boxed()
}

/// `rows` in runs that each lie in one range, if the runs are long and there is room to keep them.
fn runs(
    rows: &RecordBatch,
    key: &PhysicalExprRef,
    memory: &MemoryReservation,
) -> Result<Option<Vec<(i64, RecordBatch)>>> {
    let key = key.evaluate(rows)?.into_array(rows.num_rows())?;
    let Some(values) = integers(&key).filter(|_| key.null_count() == 0) else { return Ok(None) };
    let most = 4 + rows.num_rows() / MIN_RUN_ROWS;
    let runs: Vec<_> = values.chunk_by(|a, b| a >> RANGE_BITS == b >> RANGE_BITS).take(most + 1).collect();
    if runs.len() > most {
        return Ok(None);
    }
    let (rows, bytes) = hold_batch(rows)?;
    let mut start = 0;
    let slice = |run: &[i64]| {
        start += run.len();
        (run[0] >> RANGE_BITS, rows.slice(start - run.len(), run.len()))
    };
    Ok(memory.try_grow(bytes).is_ok().then(|| runs.into_iter().map(slice).collect()))
}
