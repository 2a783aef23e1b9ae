//! What the engine asks of a table, whatever its layout.
//!
//! Planning and committing happen in one process, and reading and writing may happen in others. So all that passes
//! between those steps is serializable.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_catalog::{Partition, Table};
use skep_formats::Batches;
use skep_types::{Predicate, Result, RowFilter, ValueRange, error};

use crate::{Commit, Lease};

/// One table, as one statement sees it.
pub trait Layout: Send + Sync {
    /// Lists the rows of a partition, in order. It may leave out splits in which no row meets `predicate`.
    fn splits(&self, partition: &Partition, predicate: &Predicate) -> Result<Vec<Split>>;

    /// Splits from which to estimate a partition, and how many times as much it holds. It is for a layout that would
    /// have much to list.
    fn sample(&self, partition: &Partition) -> Result<(Vec<Split>, f64)> {
        Ok((self.splits(partition, &Predicate::True)?, 1.0))
    }

    /// Divides a split into pieces of about `bytes`, if that shares out the work.
    fn divide(&self, partition: &Partition, split: &Split, bytes: u64) -> Result<Vec<Split>>;

    /// Tells a split that the query ends once it has `rows` rows that pass its filters. It is only a hint.
    fn limit(&self, split: Split, _rows: usize) -> Result<Split> {
        Ok(split)
    }

    /// What can be learnt of a whole split without reading its rows.
    fn estimate(&self, partition: &Partition, split: &Split) -> Result<Estimate>;

    fn read(&self, partition: &Partition, split: &Split, read: Read<'_>) -> Result<Batches>;

    /// Two rows with the least and the greatest value of some columns, in the split or in the file that it is a part of,
    /// if those are known without reading it.
    fn extremes(&self, _: &Partition, _: &Split, _projection: &[usize]) -> Result<Option<RecordBatch>> {
        Ok(None)
    }

    /// The column by which rows are looked up, if there is one. It is told of a list of keys, however long.
    fn key_column(&self) -> Option<usize> {
        None
    }

    /// Whether readers see rows as soon as they are written, so that a write that fails may leave some.
    fn writes_in_place(&self) -> bool {
        false
    }

    /// What UPDATE, DELETE and MERGE must know, if the table's rows can be changed.
    fn change_rules(&self) -> Option<ChangeRules> {
        None
    }

    /// Tells a transactional table that the statement writes it in a transaction, before any of it is listed.
    fn join(&self, _transaction: u64) -> Result<()> {
        Ok(())
    }

    /// Starts a write, and returns what its tasks need to know. What they leave goes when `lease` ends.
    fn begin_write(&self, request: &WriteRequest, lease: &mut Lease) -> Result<Detail>;

    /// A writer for one of a write's tasks, which holds about `memory` bytes at most.
    fn writer(&self, request: &WriteRequest, write: &Detail, memory: usize) -> Result<Box<dyn TaskWriter>>;

    /// Does what is slow and must follow all of the tasks, while no table is locked. It may wait for other writers, so
    /// a statement prepares its tables in the order of their locations.
    fn prepare(&self, _: &WriteRequest, written: Vec<Written>) -> Result<Prepared> {
        Ok(written.into())
    }

    /// Adds what all of the tasks wrote, in their order, to `commit`.
    fn commit(&self, request: &WriteRequest, written: Vec<Written>, commit: &mut Commit) -> Result<()>;

    /// Tidies up after that commit has finished, when the table is no longer locked.
    fn committed(&self) {}
}

pub struct Prepared {
    /// What the commit is given.
    pub written: Vec<Written>,
    /// It is dropped once the commit has ended, well or not.
    pub held: Box<dyn Send>,
}

impl From<Vec<Written>> for Prepared {
    fn from(written: Vec<Written>) -> Self {
        Self { written, held: Box::new(()) }
    }
}

pub struct ChangeRules {
    /// The columns that no UPDATE may set.
    pub fixed: Vec<String>,
    /// The columns, virtual ones included, that together tell a row from all others of the table.
    pub identity: Vec<String>,
}

/// An unpartitioned table is read and written as its one partition, which has no values.
pub fn whole_table(table: &Table) -> Partition {
    Partition {
        values: Vec::new(),
        location: table.location.clone(),
        descriptor: table.descriptor.clone(),
        properties: table.properties.clone(),
        created: table.created,
    }
}

/// Something that only the layout that made it understands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail(Arc<str>, Arc<str>);

impl Detail {
    pub fn new(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string(value)
            .map(|json| Self(json.into(), Arc::default()))
            .map_err(|cause| error!(Internal, "{cause}"))
    }

    /// Adds a part that many details have in common, and that is held once.
    pub fn sharing(self, shared: &Self) -> Self {
        Self(self.0, shared.0.clone())
    }

    pub fn shared(&self) -> Self {
        Self(self.1.clone(), Arc::default())
    }

    pub fn get<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|cause| error!(Internal, "{cause}"))
    }
}

/// A share of a partition's rows, which one task reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The value of `INPUT__FILE__NAME`.
    pub path: String,
    /// About how much there is to read.
    pub bytes: u64,
    pub detail: Detail,
}

#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub rows: u64,
    /// One for each of the table's data columns, or none.
    pub ranges: Vec<ValueRange>,
    /// Likewise: a guess at how many distinct values it has.
    pub distinct: Vec<Option<u64>>,
}

/// What to read from a split. A column is an index into the table's data columns. In a projection, the next index
/// after those is `ROW__ID`, or else the row's offset in its file, if the table has either.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub projection: &'a [usize],
    pub predicate: &'a Predicate,
    pub filters: &'a [Arc<dyn RowFilter>],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteRequest {
    /// The values of the first partition columns. The rows supply the others.
    pub static_values: Vec<String>,
    /// Whether the partitions that are written lose their old rows.
    pub overwrite: bool,
    /// Whether the rows end with their bucket's number. They then come sorted by partition and bucket, unless `streamed`.
    pub bucketed: bool,
    /// Whether the rows are a part of a stream, and stay in their order as those of Hive's streaming clients do.
    pub streamed: bool,
    /// Whether each row is a change. It then goes on with a `tinyint`, which is 0 to insert, 1 to update and 2 to
    /// delete, and with the old row's [`ChangeRules::identity`].
    pub changes: bool,
}

/// Takes batches of the data columns, then the dynamic partition columns, then any bucket number.
pub trait TaskWriter: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Puts everything on disk, where no reader yet sees it.
    fn finish(self: Box<Self>) -> Result<Vec<Written>>;
}

/// Rows that a task wrote to one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub partition: Vec<String>,
    pub rows: u64,
    pub detail: Detail,
}
