//! A partition that does not fit in memory. It goes to a file, and is read back a stretch of rows at a time.
//!
//! A row is sent on once no call needs a later row than the stretch has, and dropped once no later row needs it.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, resources_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::{Itertools, izip};
use skep_functions::{Stretch, Stretches, to_datafusion};
use skep_types::own_bytes;

use super::calls::{Call, WORKING_BYTES};
use super::output::Output;
use crate::buckets::{Writer, writer};
use crate::operator::Rows;

pub struct LargePartition {
    files: SpillManager,
    write: Writer,
    rows: usize,
}

impl LargePartition {
    pub fn new(files: SpillManager) -> Result<Self> {
        Ok(Self { write: writer(&files)?, files, rows: 0 })
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows();
        (self.write)(Some(rows)).map(drop)
    }

    /// The rows, with the calls' columns.
    pub fn results(mut self, calls: Vec<Call>, schema: SchemaRef, context: &TaskContext, time: Time) -> Result<Rows> {
        let Some(file) = (self.write)(None)? else { return Ok(stream::empty().boxed()) };
        let mut reader = Reader {
            own: calls.iter().map(|call| call.own().cloned().map(Stretches::new)).collect(),
            calls,
            schema,
            stretch: Vec::new(),
            skipped: 0,
            sent: 0,
            total: self.rows,
            memory: MemoryConsumer::new("one frame of a window").register(context.memory_pool()),
            time,
        };
        let results = async move {
            let read = || self.files.read_spill_as_stream(file.clone(), None).map(StreamExt::boxed);
            if reader.own.iter().flatten().any(Stretches::looks_ahead) {
                reader.preview(read()?).await?;
            }
            let next = |(mut reader, mut input): (Reader, Rows)| async move {
                let rows = reader.next(&mut input).await;
                rows.map(|rows| rows.map(|rows| (stream::iter(rows), (reader, input))))
            };
            Ok(stream::try_unfold((reader, read()?), next).try_flatten())
        };
        Ok(results.try_flatten_stream().boxed())
    }
}

struct Reader {
    calls: Vec<Call>,
    /// For each call that is one of Skep's.
    own: Vec<Option<Stretches>>,
    schema: SchemaRef,
    stretch: Vec<RecordBatch>,
    /// How many of the partition's rows came before the stretch, and how many of the stretch's have been sent on.
    skipped: usize,
    sent: usize,
    total: usize,
    memory: MemoryReservation,
    time: Time,
}

impl Reader {
    async fn preview(&mut self, mut input: Rows) -> Result<()> {
        let mut count = 0_usize;
        while let Some(rows) = input.try_next().await? {
            let _timer = self.time.timer();
            for (call, own) in self.calls.iter().zip(&mut self.own) {
                if let Some(own) = own.as_mut().filter(|own| own.looks_ahead()) {
                    own.preview(&call.inputs(std::slice::from_ref(&rows))?).map_err(to_datafusion)?;
                }
            }
            count += 1;
            // There may be a summary of each batch to go through.
            if count.is_multiple_of(1 + count / 256) {
                self.count_memory()?;
            }
        }
        Ok(())
    }

    fn rows(&self) -> usize {
        self.stretch.iter().map(RecordBatch::num_rows).sum()
    }

    fn summary_rows(&self) -> usize {
        self.own.iter().flatten().map(Stretches::summary_rows).sum()
    }

    fn count_memory(&self) -> Result<()> {
        let rows: usize = self.stretch.iter().flat_map(RecordBatch::columns).map(|column| own_bytes(column)).sum();
        let summaries: usize = self.own.iter().flatten().map(Stretches::bytes).sum();
        self.memory.try_resize(rows + 2 * summaries + (self.rows() + self.summary_rows()) * WORKING_BYTES)
    }

    async fn next(&mut self, input: &mut Rows) -> Result<Option<Output>> {
        if self.skipped + self.sent == self.total {
            return Ok(None);
        }
        // With a new row for every four old ones, no row is gone through more than a few times, in little more memory
        // than its frame takes.
        let mut wanted = ((self.rows() + self.summary_rows()) / 4).max(1);
        while wanted > 0
            && let Some(rows) = input.try_next().await?
        {
            wanted = wanted.saturating_sub(rows.num_rows());
            self.stretch.push(rows);
            self.own.iter_mut().flatten().for_each(Stretches::enter);
            if wanted == 0 || self.stretch.len().is_multiple_of(1 + self.stretch.len() / 16) {
                self.count_memory()?;
            }
        }
        let time = self.time.clone();
        let _timer = time.timer();
        self.advance().map(Some)
    }

    fn advance(&mut self) -> Result<Output> {
        let (rows, skipped, sent) = (self.rows(), self.skipped, self.sent);
        let inputs: Vec<_> = self.calls.iter().map(|call| call.inputs(&self.stretch)).try_collect()?;
        let evaluate = |(call, own, inputs): (&Call, &mut Option<Stretches>, &Vec<ArrayRef>)| match own {
            Some(own) => own.evaluate(inputs, skipped, self.total).map_err(to_datafusion),
            None => call.evaluate_stretch(inputs, rows, skipped as u64, self.total),
        };
        let results: Vec<Stretch> = izip!(&self.calls, &mut self.own, &inputs).map(evaluate).try_collect()?;
        let first_needed = |from: usize| results.iter().flat_map(|it| &it.reaches[from..]).map(|it| it.start).min();
        // Only Hive's rule for a NULL key can make a frame reach further back than that of the row before.
        if skipped > 0 && first_needed(sent) == Some(0) {
            return resources_err!("The RANGE of a NULL key is its whole partition, which exceeds --memory-limit");
        }
        let is_open = |row: &usize| results.iter().any(|it| it.reaches[*row].end >= rows);
        let settled = if skipped + rows == self.total { rows } else { (sent..rows).find(is_open).unwrap_or(rows) };
        let values = results.iter().map(|it| it.values.slice(sent, settled - sent)).collect_vec();
        let output =
            Output { schema: self.schema.clone(), batches: cut(&self.stretch, sent..settled).into(), results: values };

        // One more row is kept, so that a frame that would go further back shows.
        let dropped = first_needed(settled).unwrap_or(0).saturating_sub(1);
        for (call, own, inputs) in izip!(&mut self.calls, &mut self.own, inputs).filter(|_| dropped > 0) {
            match own {
                Some(own) => {
                    own.leave(&inputs.iter().map(|it| it.slice(0, dropped)).collect_vec()).map_err(to_datafusion)?;
                }
                None => call.start_at(dropped, &inputs, skipped as u64)?,
            }
        }
        self.stretch = cut(&self.stretch, dropped..rows);
        (self.skipped, self.sent) = (skipped + dropped, settled - dropped);
        Ok(output)
    }
}

/// Some of the rows of `batches`.
fn cut(batches: &[RecordBatch], wanted: Range<usize>) -> Vec<RecordBatch> {
    let mut end = 0;
    let piece = |rows: &RecordBatch| {
        let start = end;
        end += rows.num_rows();
        let own = wanted.start.max(start)..wanted.end.min(end);
        (!own.is_empty()).then(|| rows.slice(own.start - start, own.len()))
    };
    batches.iter().filter_map(piece).collect()
}
