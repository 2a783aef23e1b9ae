//! Deals rows out to files, so that those with equal keys are in the same one.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::stream::EmptyRecordBatchStream;
use futures::TryStreamExt;
use parking_lot::Mutex;
use skep_types::own_bytes;
use skep_types::slots::mix;

use crate::columns::hashes;
use crate::operator::Rows;

/// How many times rows may be dealt out. Those that still do not fit must mostly share one key.
pub const MAX_DEPTH: u64 = 4;
const BUCKETS: usize = 16;
/// A bucket writes its rows when they take this much, however few they are.
const WAITING_BYTES: usize = 512 << 10;

/// A bucket's file, if it has any rows.
pub type File = Option<Arc<dyn SpillFile>>;

pub struct Buckets {
    keys: Vec<usize>,
    /// Makes the rows of one bucket fall into different ones when they are dealt out again.
    salt: u64,
    files: SpillManager,
    buckets: Vec<Mutex<Bucket>>,
}

struct Bucket {
    waiting: BatchCoalescer,
    waiting_bytes: usize,
    writer: Option<Writer>,
}

/// Appends a batch or, given none, closes the file and returns it. DataFusion's type for this has no public name.
pub type Writer = Box<dyn FnMut(Option<&RecordBatch>) -> Result<File> + Send>;

pub fn writer(files: &SpillManager) -> Result<Writer> {
    let mut file = files.create_in_progress_file("spilling")?;
    Ok(Box::new(move |rows| match rows {
        Some(rows) => file.append_batch(rows).map(|_| None),
        None => file.finish(),
    }))
}

impl Buckets {
    /// For rows that have been dealt out `depth` times before.
    pub fn new(schema: SchemaRef, keys: Vec<usize>, depth: u64, context: &TaskContext, metrics: SpillMetrics) -> Self {
        let size = context.session_config().batch_size().div_ceil(4);
        let bucket =
            |_| Bucket { waiting: BatchCoalescer::new(Arc::clone(&schema), size), waiting_bytes: 0, writer: None };
        let buckets = (0..BUCKETS).map(bucket).map(Mutex::new).collect();
        Self { keys, salt: mix(depth), buckets, files: SpillManager::new(context.runtime_env(), metrics, schema) }
    }

    pub async fn write(&self, mut input: Rows) -> Result<()> {
        while let Some(rows) = input.try_next().await? {
            let keys: Vec<_> = self.keys.iter().map(|&key| Arc::clone(rows.column(key))).collect();
            let mut dealt = vec![Vec::new(); BUCKETS];
            for (row, hash) in hashes(&keys, rows.num_rows())?.into_iter().enumerate() {
                dealt[mix(hash ^ self.salt) as usize % BUCKETS].push(row as u32);
            }
            for (bucket, picked) in self.buckets.iter().zip(dealt).filter(|(_, picked)| !picked.is_empty()) {
                let picked = take_record_batch(&rows, &UInt32Array::from(picked))?;
                bucket.lock().add(picked, &self.files)?;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    pub fn close(&self) -> Result<Vec<File>> {
        self.buckets.iter().map(|bucket| bucket.lock().close(&self.files)).collect()
    }

    pub fn read(&self, file: File) -> Result<SendableRecordBatchStream> {
        match file {
            Some(file) => self.files.read_spill_as_stream(file, None),
            None => Ok(Box::pin(EmptyRecordBatchStream::new(Arc::clone(self.files.schema())))),
        }
    }
}

impl Bucket {
    fn add(&mut self, rows: RecordBatch, files: &SpillManager) -> Result<()> {
        self.waiting_bytes += rows.columns().iter().map(|column| own_bytes(column)).sum::<usize>();
        self.waiting.push_batch(rows)?;
        if self.waiting_bytes >= WAITING_BYTES {
            self.waiting.finish_buffered_batch()?;
        }
        self.flush(files)
    }

    fn flush(&mut self, files: &SpillManager) -> Result<()> {
        while let Some(rows) = self.waiting.next_completed_batch() {
            let write = match &mut self.writer {
                Some(write) => write,
                None => self.writer.insert(writer(files)?),
            };
            write(Some(&rows))?;
            self.waiting_bytes = 0;
        }
        Ok(())
    }

    fn close(&mut self, files: &SpillManager) -> Result<File> {
        self.waiting.finish_buffered_batch()?;
        self.flush(files)?;
        self.writer.take().map_or(Ok(None), |mut writer| writer(None))
    }
}
