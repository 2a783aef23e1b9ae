//! Cuts sorted input into whole partitions, and adds the calls' columns to them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::calls::{Call, WORKING_BYTES, columns, runs};
use super::large::LargePartition;
use super::output::Output;
use crate::columns::hold_batch;
use crate::operator::{Rows, Task};

/// A partition that takes less stays in memory even if the pool has none.
const KEPT_BYTES: usize = 256 << 10;

pub struct Windower {
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    /// Rows of the input that must wait until the large partition before them has been sent on.
    unread: Option<RecordBatch>,
    schema: SchemaRef,
    partition_by: Vec<PhysicalExprRef>,
    calls: Vec<Call>,
    /// The rows of the partition that is still arriving. If all calls stream, just the last row sent on.
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// The rows of that partition that came before those held.
    skipped: u64,
    /// That partition, if it has outgrown the memory. Then just one of its rows is held.
    large: Option<LargePartition>,
    ready: Rows,
    files: SpillManager,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
}

impl Windower {
    pub fn new(
        partition_by: Vec<PhysicalExprRef>,
        calls: Vec<Call>,
        input: SendableRecordBatchStream,
        task: Task,
    ) -> Self {
        Self {
            memory: MemoryConsumer::new("a window").with_can_spill(true).register(task.context.memory_pool()),
            files: SpillManager::new(task.context.runtime_env(), task.spill_metrics(), input.schema()),
            metrics: task.metrics(),
            context: task.context,
            input: Some(input),
            unread: None,
            schema: task.schema,
            partition_by,
            calls,
            held: Vec::new(),
            held_bytes: 0,
            skipped: 0,
            large: None,
            ready: stream::empty().boxed(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (streams, time) = (self.calls.iter().all(Call::streams), self.metrics.elapsed_compute().clone());
        loop {
            if let Some(rows) = self.ready.try_next().await? {
                self.metrics.record_output(rows.num_rows());
                return Ok(Some(rows));
            }
            self.memory.shrink(self.memory.size().saturating_sub(self.held_bytes));
            let Some(input) = &mut self.input else { return Ok(None) };
            let rows = if self.unread.is_some() { self.unread.take() } else { input.try_next().await? };
            let _timer = time.timer();
            match rows {
                Some(rows) if rows.num_rows() == 0 => {}
                Some(rows) if streams => self.pass_on(rows)?,
                Some(rows) => self.gather(rows)?,
                None => {
                    self.input = None;
                    if !streams && !self.held.is_empty() {
                        self.end_partitions()?;
                    }
                }
            }
        }
    }

    fn pass_on(&mut self, rows: RecordBatch) -> Result<()> {
        let (repeats_a_row, last) = (!self.held.is_empty(), rows.slice(rows.num_rows() - 1, 1));
        self.held.push(rows);
        let (mut output, open) = self.compute()?;
        if repeats_a_row {
            output.pass_over(1);
        }
        self.ready = stream::iter(output).boxed();
        self.skipped = if open.start == 0 { self.skipped } else { 0 } + open.len() as u64 - 1;
        self.held.push(last);
        Ok(())
    }

    fn gather(&mut self, rows: RecordBatch) -> Result<()> {
        let partitions = self.partitions(std::slice::from_ref(&rows))?;
        let piece = |range: Range<usize>| rows.slice(range.start, range.len());
        if let Some(last) = self.held.last() {
            let neighbours = [last.slice(last.num_rows() - 1, 1), piece(0..1)];
            if self.partitions(&neighbours)?.len() > 1 {
                self.unread = Some(rows);
                return self.end_partitions();
            }
        }
        if let Some(large) = &mut self.large {
            let end = partitions[0].end;
            large.add(&piece(0..end))?;
            self.unread = Some(piece(end..rows.num_rows()));
            return Ok(());
        }
        let open = partitions.last().cloned().unwrap_or_default();
        if open.start > 0 {
            self.held.push(piece(0..open.start));
            self.end_partitions()?;
        }
        self.hold(&piece(open))
    }

    fn hold(&mut self, rows: &RecordBatch) -> Result<()> {
        let (rows, bytes) = hold_batch(rows)?;
        let (sample, bytes) = (rows.slice(0, 1), bytes + rows.num_rows() * WORKING_BYTES);
        self.held.push(rows);
        self.held_bytes += bytes;
        if self.memory.try_grow(bytes).is_err() && self.held_bytes > KEPT_BYTES {
            let large = self.large.insert(LargePartition::new(self.files.clone())?);
            std::mem::replace(&mut self.held, vec![sample]).iter().try_for_each(|rows| large.add(rows))?;
            self.held_bytes = 0;
        }
        Ok(())
    }

    fn partitions(&self, batches: &[RecordBatch]) -> Result<Vec<Range<usize>>> {
        runs(&columns(&self.partition_by, batches)?, batches.iter().map(RecordBatch::num_rows).sum())
    }

    fn end_partitions(&mut self) -> Result<()> {
        self.held_bytes = 0;
        self.ready = match self.large.take() {
            Some(large) => {
                self.held.clear();
                let time = self.metrics.elapsed_compute().clone();
                large.results(self.calls.clone(), Arc::clone(&self.schema), &self.context, time)?.fuse().boxed()
            }
            None => stream::iter(self.compute()?.0).boxed(),
        };
        Ok(())
    }

    /// The held rows with their results, and the place of their last partition.
    fn compute(&mut self) -> Result<(Output, Range<usize>)> {
        let batches = std::mem::take(&mut self.held);
        let mut partitions = self.partitions(&batches)?;
        let results: Vec<_> =
            self.calls.iter_mut().map(|call| call.evaluate(&batches, &partitions, self.skipped)).try_collect()?;
        let output = Output { schema: Arc::clone(&self.schema), batches: batches.into(), results };
        Ok((output, partitions.pop().unwrap_or_default()))
    }
}
