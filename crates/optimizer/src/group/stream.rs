//! Groups one partition's rows, and decides when the groups leave memory.

use std::future::ready;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::metrics::{BaselineMetrics, SpillMetrics};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use super::hashed::HashedTable;
use super::held::Held;
use super::packing::key_column;
use super::ready::Ready;
use super::sets::{empty_totals, roll_up};
use crate::buckets::{Buckets, MAX_DEPTH};
use crate::columns::{batch, slices};
use crate::operator::Rows;

/// So many groups are worth sending on, once the input has left them behind.
const PASSED_GROUPS: usize = 1024;
/// After so many rows, hashing goes on in the partial phase only if it has merged a good share of them.
const TRIAL_ROWS: usize = 100_000;
/// Groups are sent on before all their grouping sets could make more rows than this.
const MAX_ROLLED_UP: usize = 8 << 20;
/// A batch of groups that each take more is too large to go uncounted.
const LONG_GROUP_BYTES: usize = 2 << 10;
/// Groups that take less stay in memory even if the pool has none, since files of their own would take more.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Run {
    pub aggregate: Arc<AggregateExec>,
    pub context: Arc<TaskContext>,
    pub metrics: BaselineMetrics,
    pub spills: SpillMetrics,
    /// How many times the rows have been dealt out to files.
    pub depth: u64,
}

impl Run {
    pub fn group(&self, input: Rows) -> Result<Rows> {
        let next = |mut grouper: Grouper| async { Ok(grouper.next().await?.map(|rows| (rows, grouper))) };
        Ok(stream::try_unfold(Grouper::new(self.clone(), input)?, next).boxed())
    }

    /// The partial phase may send a group on at any time, since the final one merges it with the rest.
    fn is_partial(&self) -> bool {
        *self.aggregate.mode() == AggregateMode::Partial
    }

    pub fn is_final(&self) -> bool {
        self.aggregate.mode().input_mode() == AggregateInputMode::Partial
    }

    /// The partial and the final phase, for a run that is both.
    fn phases(&self) -> Result<[Self; 2]> {
        let both = &self.aggregate;
        let phase = |mode, keys: PhysicalGroupBy, input| -> Result<_> {
            let (calls, filters) = (both.aggr_expr().to_vec(), both.filter_expr().to_vec());
            let aggregate = Arc::new(AggregateExec::try_new(mode, keys, calls, filters, input, both.input_schema())?);
            Ok(Self { aggregate, metrics: self.metrics.intermediate(), ..self.clone() })
        };
        let partial = phase(AggregateMode::Partial, both.group_expr().clone(), Arc::clone(both.input()))?;
        let last = phase(AggregateMode::Final, both.group_expr().as_final(), Arc::clone(&partial.aggregate) as _)?;
        Ok([partial, last])
    }

    /// Deals partial results out to files, and groups one file at a time.
    async fn group_in_files(self, input: Rows) -> Result<Rows> {
        let (schema, keys) = (self.aggregate.input().schema(), (0..self.aggregate.group_expr().expr().len()).collect());
        let buckets = Buckets::new(schema, keys, self.depth, &self.context, self.spills.clone());
        buckets.write(input).await?;
        let deeper = Self { metrics: self.metrics.intermediate(), depth: self.depth + 1, ..self };
        let files = stream::iter(buckets.close()?).filter(|file| ready(file.is_some()));
        Ok(files.map(move |file| deeper.group(buckets.read(file)?.boxed())).try_flatten().boxed())
    }
}

struct Grouper {
    run: Run,
    held: Held,
    memory: MemoryReservation,
    source: Rows,
    stage: Stage,
    ready: Ready,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// No row has come yet.
    Starting,
    Grouping,
    /// Grouping has not paid, so the rest of the rows go straight on to the final phase.
    Passing,
    /// The input went to files, and the source now has the results.
    Spilled,
    Ended,
}

impl Grouper {
    fn new(run: Run, source: Rows) -> Result<Self> {
        Ok(Self {
            held: Held::new(&run.aggregate)?,
            memory: MemoryConsumer::new("a GROUP BY").with_can_spill(true).register(run.context.memory_pool()),
            source,
            stage: Stage::Starting,
            ready: Ready::default(),
            run,
        })
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let time = self.run.metrics.elapsed_compute().clone();
        let rows = loop {
            if let Some(rows) = self.ready.next() {
                break rows?;
            } else if self.stage == Stage::Ended {
                return Ok(None);
            } else if self.held.len() == 0 {
                self.memory.free();
            }
            let rows = self.source.try_next().await?;
            let _timer = time.timer();
            match rows {
                Some(rows) if rows.num_rows() == 0 => {}
                Some(rows) if self.stage == Stage::Spilled => break rows,
                Some(rows) if self.stage == Stage::Passing => {
                    let columns = [self.keys(&rows)?, self.held.states_of(&rows)?].concat();
                    break batch(&self.run.aggregate.schema(), columns, rows.num_rows())?;
                }
                Some(rows) => self.add(&rows)?,
                None => self.finish()?,
            }
        };
        self.run.metrics.record_output(rows.num_rows());
        Ok(Some(rows))
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.run.aggregate.group_expr().expr().iter().map(|(key, _)| key_column(key, rows)).collect()
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.stage = Stage::Grouping;
        self.assign(&self.keys(rows)?)?;
        self.held.add(rows)?;
        let (partial, count, bytes) = (self.run.is_partial(), self.held.len(), self.held.bytes());
        // Each grouping set may come to have as many groups.
        let sets = self.run.aggregate.group_expr().groups().len().max(1);
        let is_short = self.memory.try_resize(bytes * sets).is_err() && bytes > KEPT_BYTES;
        let is_short = is_short || self.held.hashed.as_ref().is_some_and(|table| table.is_full());
        let is_futile = |table: &HashedTable| table.rows > TRIAL_ROWS && count > table.rows / 5 * 4;
        let passes = || self.held.hashed.as_ref().is_some_and(is_futile) || self.has_long_lists(is_short);
        if partial && self.run.aggregate.group_expr().is_single() && passes() {
            self.stage = Stage::Passing;
            self.send_on()?;
            self.stop_spilling();
        } else if partial && (is_short || sets > 1 && count * sets > MAX_ROLLED_UP) {
            self.send_on()?;
        } else if is_short && (count == 1 || self.run.depth == MAX_DEPTH) {
            self.stop_spilling();
            self.memory.try_resize(bytes)?;
        } else if is_short {
            self.spill()?;
        }
        Ok(())
    }

    /// Whether the groups have collected too much to be sent on. An exchange gathers thousands of rows before it counts
    /// them, however long they are.
    fn has_long_lists(&self, is_short: bool) -> bool {
        let Run { aggregate, context, .. } = &self.run;
        let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else { return false };
        let (bytes, threads) = (self.held.call_bytes(), aggregate.cache().partitioning.partition_count());
        (is_short || bytes > limit / 8 / threads)
            && bytes > LONG_GROUP_BYTES * self.held.len()
            && aggregate.schema().fields().iter().any(|field| matches!(field.data_type(), DataType::List(_)))
    }

    fn assign(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let passed = self.run.is_partial() && self.held.is_passed_by(keys);
        if !(passed && self.held.len() >= PASSED_GROUPS) && self.held.assign_directly(keys)? {
            return Ok(());
        }
        // Even a few groups are sent on if the input has leapt too far from them, as it does to another file.
        if passed {
            self.send_on()?;
        }
        if passed && self.held.assign_directly(keys)? { Ok(()) } else { self.held.assign_by_hash(keys) }
    }

    fn finish(&mut self) -> Result<()> {
        let aggregate = Arc::clone(&self.run.aggregate);
        let had_no_rows = std::mem::replace(&mut self.stage, Stage::Ended) == Stage::Starting;
        if had_no_rows && aggregate.group_expr().has_grouping_set() {
            self.ready.extend(empty_totals(&aggregate)?);
        } else if self.run.is_partial() {
            self.send_on()?;
        } else {
            let results = self.drain(false, &aggregate.schema())?;
            self.ready.extend(results);
            self.ready.mark_as_results();
        }
        Ok(())
    }

    fn send_on(&mut self) -> Result<()> {
        let groups = self.drain(true, &self.run.aggregate.schema())?;
        self.ready.extend(groups);
        Ok(())
    }

    /// The pool keeps a share for each that says it can spill, and its last part for the others.
    fn stop_spilling(&mut self) {
        self.memory = MemoryConsumer::new("a GROUP BY").register(self.run.context.memory_pool());
    }

    fn spill(&mut self) -> Result<()> {
        let (mut last, mut rest) = (self.run.clone(), std::mem::replace(&mut self.source, stream::empty().boxed()));
        if !last.is_final() {
            let partial;
            [partial, last] = last.phases()?;
            rest = partial.group(rest)?;
        }
        let mut groups = Ready::default();
        groups.extend(self.drain(true, &last.aggregate.input().schema())?);
        // The groups stay counted until they have been written.
        let held = self.memory.take();
        let groups = stream::iter(groups).chain(stream::poll_fn(move |_| {
            held.free();
            Poll::Ready(None)
        }));
        self.stop_spilling();
        self.source = last.group_in_files(groups.chain(rest).boxed()).try_flatten_stream().boxed();
        self.stage = Stage::Spilled;
        Ok(())
    }

    /// Takes out all the groups, with their results or their `partial` ones.
    fn drain(&mut self, partial: bool, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let Run { aggregate, context, .. } = &self.run;
        let (held, size) =
            (std::mem::replace(&mut self.held, Held::new(aggregate)?), context.session_config().batch_size());
        if held.len() == 0 {
            return Ok(Vec::new());
        }
        let groups = held.into_groups(partial)?;
        if !aggregate.group_expr().is_single() {
            return roll_up(aggregate, groups, size);
        }
        let columns = groups.keys.into_iter().flatten().chain(groups.states.concat()).collect_vec();
        Ok(slices(batch(schema, columns, groups.count)?, size).collect())
    }
}
