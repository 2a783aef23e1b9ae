//! Plain directories: a partition's rows are those of every file in its folder that is not hidden.
//!
//! Other programs add and fetch files there, so the listing is the truth, and paths and names are Hive's.

mod evolve;
mod load;
mod offsets;
mod place;
mod write;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
pub use offsets::{BLOCK_OFFSET, offset_column};
use parking_lot::Mutex;
pub use place::{FileName, NewFile, free_name};
use serde::{Deserialize, Serialize};
use skep_catalog::{Partition, Table};
use skep_formats::{Batches, DataFile, Footer, Format, Scan};
use skep_storage::{FileStatus, data_files};
use skep_types::{Column, HiveType, Predicate, Result, Storage, bail};

pub use write::{Opened, Opener};

use crate::commit::Follower;
use crate::{
    Access, CachedFile, CachedReads, Commit, Detail, Estimate, Layout, Lease, Read, Split, TaskWriter, WriteRequest,
    Written, divide_file,
};

pub struct Plain {
    access: Access,
    table: Arc<Table>,
    /// Whether the catalog knows the table, or it only describes some files.
    is_in_catalog: bool,
    given_files: Option<Vec<FileStatus>>,
    follower: Follower,
    cached: CachedReads,
    formats: Mutex<HashMap<Storage, Format>>,
    /// A hash of each listing that was given to a reader, by the partition's location.
    listings: Mutex<HashMap<String, u64>>,
}

#[derive(Serialize, Deserialize)]
struct FileRange {
    file: FileStatus,
    range: Range<u64>,
}

impl FileRange {
    fn into_split(self) -> Result<Split> {
        let bytes = self.range.end - self.range.start;
        Ok(Split { path: self.file.location.to_string(), bytes, detail: Detail::new(&self)? })
    }
}

impl Plain {
    pub fn new(access: Access, table: Arc<Table>) -> Self {
        Self {
            cached: CachedReads::new(&access.warehouse.cache, &table.properties, &access.settings),
            access,
            table,
            is_in_catalog: true,
            given_files: None,
            follower: Follower::default(),
            formats: Mutex::default(),
            listings: Mutex::default(),
        }
    }

    /// A folder that is written like a table, and is none.
    pub fn folder(access: Access, like: Arc<Table>) -> Self {
        Self { is_in_catalog: false, ..Self::new(access, like) }
    }

    /// Files that are read like a table, and are none.
    pub fn of_files(access: Access, like: Arc<Table>, files: Vec<FileStatus>) -> Self {
        Self { given_files: Some(files), ..Self::folder(access, like) }
    }

    /// The split of a whole file.
    pub fn split_of(file: FileStatus) -> Result<Split> {
        FileRange { range: 0..file.size, file }.into_split()
    }

    fn format(&self, storage: &Storage) -> Result<Format> {
        let mut formats = self.formats.lock();
        if let Some(format) = formats.get(storage) {
            return Ok(format.clone());
        }
        let format = self.access.format(storage, &self.table.properties)?;
        formats.insert(storage.clone(), format.clone());
        Ok(format)
    }

    fn list(&self, partition: &Partition) -> Result<Vec<FileStatus>> {
        data_files(self.access.files(), &self.access.guard, &partition.location.parse()?)
    }

    /// A statement that rewrites a partition from its own rows would lose any that were added after it read them.
    fn check_unchanged_since_read(&self, partition: &Partition) -> Result<()> {
        match self.listings.lock().get(&partition.location) {
            Some(read) if *read != fingerprint(&self.list(partition)?) => {
                bail!(
                    Conflict,
                    "{} changed after this statement read it, so it was not overwritten",
                    partition.location
                )
            }
            _ => Ok(()),
        }
    }

    fn open(&self, file: &FileStatus) -> Result<DataFile> {
        Ok(DataFile { path: file.location.to_string(), bytes: self.follower.open(&self.access.warehouse, file)? })
    }

    fn footer(
        &self,
        storage: &Storage,
        file: &FileStatus,
        open: impl Fn() -> Result<DataFile>,
    ) -> Result<Option<Footer>> {
        self.access.warehouse.footers.get(file, &storage.input_format, || self.format(storage)?.footer(&open()?))
    }
}

impl Layout for Plain {
    fn splits(&self, partition: &Partition, _: &Predicate) -> Result<Vec<Split>> {
        let files = match &self.given_files {
            Some(files) => files.clone(),
            None => self.list(partition)?,
        };
        self.listings.lock().insert(partition.location.clone(), fingerprint(&files));
        files.into_iter().filter(|file| file.size > 0).map(Self::split_of).collect()
    }

    fn divide(&self, partition: &Partition, split: &Split, bytes: u64) -> Result<Vec<Split>> {
        let pieces = split.bytes.saturating_add(bytes / 2) / bytes.max(1);
        if pieces < 2 || !self.format(&partition.descriptor.storage)?.can_split(&split.path) {
            return Ok(vec![split.clone()]);
        }
        let FileRange { file, range } = split.detail.get()?;
        let piece = |range| FileRange { file: file.clone(), range }.into_split();
        divide_file(file.size, range, bytes).into_iter().map(piece).collect()
    }

    fn estimate(&self, partition: &Partition, split: &Split) -> Result<Estimate> {
        let FileRange { file, .. } = split.detail.get()?;
        let storage = &partition.descriptor.storage;
        Ok(match self.footer(storage, &file, || self.open(&file))? {
            Some(footer) => {
                let (format, columns) = (self.format(storage)?, self.table.columns());
                Estimate {
                    rows: footer.rows(),
                    ranges: format.ranges(&footer, columns),
                    distinct: format.distinct_counts(&footer, columns),
                }
            }
            None => Estimate { rows: file.size.div_ceil(usual_row_bytes(self.table.columns())), ..Estimate::default() },
        })
    }

    fn read(&self, partition: &Partition, split: &Split, read: Read<'_>) -> Result<Batches> {
        let FileRange { file: status, range } = split.detail.get()?;
        let storage = evolve::storage(&partition.descriptor, &self.table.descriptor);
        let (format, file) = (self.format(storage)?, self.open(&status)?);
        if read.projection.contains(&self.table.columns().len()) {
            let starts = format.row_offsets(&file, range.start)?;
            return offsets::read(&self.table, read, starts, |all| self.read(partition, split, all));
        }
        let footer = self.footer(storage, &status, || Ok(file.clone()))?;
        let (can_split, has_statistics) = (format.can_split(&split.path), footer.is_some());
        let needs_evolving = evolve::is_needed(&partition.descriptor, &self.table.descriptor);
        let older = needs_evolving.then(|| (partition.descriptor.clone(), self.access.settings.zone()));
        let (table, identity) =
            (self.table.clone(), (storage, &partition.descriptor.columns, format.fetched().to_vec()));
        let open = Box::new(move |range, Read { projection, predicate, filters }: Read| {
            let scan = Scan { columns: table.columns(), projection, range, predicate, filters, footer: footer.clone() };
            match &older {
                Some((own, zone)) => evolve::read(&format, file.clone(), scan, &own.columns, zone.clone()),
                None => format.read(file.clone(), scan),
            }
        });
        let columns = self.table.columns();
        let file = CachedFile { status: &status, format: identity, columns, can_split, has_statistics, open };
        self.cached.read(file, range, read)
    }

    fn extremes(&self, partition: &Partition, split: &Split, projection: &[usize]) -> Result<Option<RecordBatch>> {
        let (FileRange { file, .. }, storage) = (split.detail.get()?, &partition.descriptor.storage);
        if evolve::is_needed(&partition.descriptor, &self.table.descriptor) {
            return Ok(None);
        }
        let Some(footer) = self.footer(storage, &file, || self.open(&file))? else { return Ok(None) };
        self.format(storage)?.extremes(&footer, self.table.columns(), projection)
    }

    fn begin_write(&self, request: &WriteRequest, lease: &mut Lease) -> Result<Detail> {
        Detail::new(&self.staging(request, lease)?)
    }

    fn writer(&self, request: &WriteRequest, write: &Detail, memory: usize) -> Result<Box<dyn TaskWriter>> {
        Ok(self.task(request, memory, self.opener(write.get()?)?))
    }

    fn commit(&self, request: &WriteRequest, written: Vec<Written>, commit: &mut Commit) -> Result<()> {
        self.place_with(request, written, commit, |partition, written, commit| {
            if request.overwrite {
                self.check_unchanged_since_read(partition)?;
            }
            self.place_files(&partition.location.parse()?, written, request.overwrite, commit)
        })
    }
}

fn fingerprint(files: &[FileStatus]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(files)
}

fn usual_row_bytes(columns: &[Column]) -> u64 {
    let bytes = |column: &Column| match column.ty {
        HiveType::Boolean | HiveType::TinyInt | HiveType::SmallInt => 3,
        ref ty if ty.is_numeric() => 6,
        ref ty if ty.is_primitive() => 14,
        _ => 40,
    };
    columns.iter().map(bytes).sum::<u64>().max(1)
}
