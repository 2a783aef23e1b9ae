//! Finds the build side's rows by their keys.
//!
//! Each distinct key has a *slot*, and the slots are numbered without gaps. A slot lists its rows in their order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::execution::memory_pool::MemoryReservation;
use skep_types::gather::{gather, set_positions};
use skep_types::slots::{mix, prefetch};

use super::Key;
use super::bitmap::Bitmap;
use super::codes::{Coder, Digit, NO_MATCH};

/// What indexing needs for each row while it works: the row's code, slot and number, and a key as 64 bits.
const SCRATCH_BYTES: usize = 24;

pub struct Index {
    keys: Vec<ArrayRef>,
    coder: Coder,
    slots: Slots,
    /// Where each slot's rows start in `rows`, and where the last ends. Empty if every slot has one row.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

enum Slots {
    /// A code's slot is its rank among the codes.
    Dense { codes: Arc<Bitmap>, ranks: Vec<u32> },
    /// Open addressing. The length is a power of two, and some entries are always vacant.
    Hashed(Vec<Entry>),
}

#[derive(Clone, Copy)]
struct Entry {
    code: u64,
    slot: u32,
    /// A row that has the key.
    row: u32,
}

/// The rows of a batch whose keys were found, in order, and the slot of each.
#[derive(Default)]
pub struct Hits {
    pub rows: Vec<u32>,
    pub slots: Vec<u32>,
}

impl Index {
    /// Indexes `rows` rows, which must be fewer than 2³², by their key columns.
    pub fn new(columns: Vec<ArrayRef>, keys: &[Key], rows: usize, memory: &MemoryReservation) -> Result<Self> {
        let scratch = memory.new_empty();
        scratch.try_grow(rows * SCRATCH_BYTES)?;
        memory.try_grow(rows * 2 * size_of::<u32>())?;
        let columns: Vec<_> = columns.iter().map(normalize_float_zero).collect();
        let coder = Coder::new(&columns, keys);
        let codes = coder.codes(&columns, rows)?;
        let (slots, count, hits) = match coder {
            Coder::Exact { span, .. } if Bitmap::suits(rows, span) => {
                memory.try_grow(Bitmap::bytes(span) / 2 * 3)?;
                let bitmap = Bitmap::new(codes.iter().copied(), span);
                let ranks = bitmap.ranks();
                let (count, hits) =
                    (ranks.last().map_or(0, |&count| count as usize), find_dense(&bitmap, &ranks, &codes));
                (Slots::Dense { codes: Arc::new(bitmap), ranks }, count, hits)
            }
            _ => {
                let capacity = (rows * 2 + 1).next_power_of_two();
                memory.try_grow(capacity * size_of::<Entry>())?;
                let mut entries = vec![Entry { code: NO_MATCH, slot: 0, row: 0 }; capacity];
                let (count, hits) = insert(&mut entries, &codes, &comparators(&coder, &columns, &columns)?);
                (Slots::Hashed(entries), count, hits)
            }
        };
        let (starts, rows) = rows_by_slot(&hits, count);
        Ok(Self { keys: columns, coder, slots, starts, rows })
    }

    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Hits> {
        let codes = self.coder.codes(columns, rows)?;
        Ok(match &self.slots {
            Slots::Dense { codes: bitmap, ranks } => find_dense(bitmap, ranks, &codes),
            Slots::Hashed(entries) => {
                let comparators = comparators(&self.coder, columns, &self.keys)?;
                let mut hits = Hits { rows: Vec::with_capacity(rows), slots: Vec::with_capacity(rows) };
                for (row, &code) in codes.iter().enumerate().filter(|(_, code)| **code != NO_MATCH) {
                    look_ahead(entries, &codes, row);
                    let entry = entries[locate(entries, code, row, &comparators)];
                    if entry.code != NO_MATCH {
                        hits.rows.push(row as u32);
                        hits.slots.push(entry.slot);
                    }
                }
                hits
            }
        })
    }

    /// Each slot's row, if none has more than one.
    pub fn unique_rows(&self) -> Option<&[u32]> {
        self.starts.is_empty().then_some(&self.rows)
    }

    #[inline]
    pub fn rows(&self, slot: u32) -> &[u32] {
        &self.rows[self.span(slot)]
    }

    /// Where a slot's rows stand among those of all slots.
    #[inline]
    pub fn span(&self, slot: u32) -> Range<usize> {
        let slot = slot as usize;
        match self.starts.is_empty() {
            true => slot..slot + 1,
            false => self.starts[slot] as usize..self.starts[slot + 1] as usize,
        }
    }

    pub fn slot_count(&self) -> usize {
        self.starts.len().checked_sub(1).unwrap_or(self.rows.len())
    }

    /// The set of the values of the key, if there is just one and the index has that set.
    pub fn key_set(&self) -> Option<(Digit, Arc<Bitmap>)> {
        match (&self.coder, &self.slots) {
            (Coder::Exact { digits, .. }, Slots::Dense { codes, .. }) if let [(digit, false)] = digits[..] => {
                Some((digit, Arc::clone(codes)))
            }
            _ => None,
        }
    }
}

/// What must be compared when two rows have the same code.
fn comparators(coder: &Coder, sought: &[ArrayRef], indexed: &[ArrayRef]) -> Result<Vec<DynComparator>> {
    if matches!(coder, Coder::Exact { .. }) {
        return Ok(Vec::new());
    }
    let compare = |(sought, indexed): (&ArrayRef, &ArrayRef)| {
        make_comparator(&normalize_float_zero(sought), indexed, SortOptions::default())
    };
    Ok(sought.iter().zip(indexed).map(compare).collect::<Result<_, _>>()?)
}

fn find_dense(bitmap: &Bitmap, ranks: &[u32], codes: &[u64]) -> Hits {
    let found = bitmap.test(codes, |code| code);
    let rows = set_positions(&found, found.count_set_bits());
    let slots = gather(codes, &rows, move |code| bitmap.rank(ranks, code));
    Hits { rows, slots }
}

/// Asks for the entry of a row that is soon to come, since a large table is in no cache.
#[inline]
fn look_ahead(entries: &[Entry], codes: &[u64], row: usize) {
    if let Some(&code) = codes.get(row + 16) {
        prefetch(entries, mix(code) as usize & (entries.len() - 1));
    }
}

/// The entry that holds the key of `row`, or the vacant one where it belongs.
#[inline]
fn locate(entries: &[Entry], code: u64, row: usize, comparators: &[DynComparator]) -> usize {
    let mask = entries.len() - 1;
    let mut at = mix(code) as usize & mask;
    loop {
        let entry = entries[at];
        let same = || comparators.iter().all(|compare| compare(row, entry.row as usize).is_eq());
        if entry.code == NO_MATCH || (entry.code == code && same()) {
            return at;
        }
        at = (at + 1) & mask;
    }
}

/// Gives each distinct key a slot. Returns how many there are, and the slot of each row.
fn insert(entries: &mut [Entry], codes: &[u64], comparators: &[DynComparator]) -> (usize, Hits) {
    let mut hits = Hits { rows: Vec::with_capacity(codes.len()), slots: Vec::with_capacity(codes.len()) };
    let mut count = 0;
    for (row, &code) in codes.iter().enumerate().filter(|(_, code)| **code != NO_MATCH) {
        look_ahead(entries, codes, row);
        let entry = &mut entries[locate(entries, code, row, comparators)];
        if entry.code == NO_MATCH {
            *entry = Entry { code, slot: count, row: row as u32 };
            count += 1;
        }
        hits.rows.push(row as u32);
        hits.slots.push(entry.slot);
    }
    (count as usize, hits)
}

/// A counting sort, which gives [`Index::starts`] and [`Index::rows`].
fn rows_by_slot(hits: &Hits, slots: usize) -> (Vec<u32>, Vec<u32>) {
    let mut rows = vec![0; hits.rows.len()];
    let placed = hits.rows.iter().zip(&hits.slots);
    if slots == rows.len() {
        placed.for_each(|(&row, &slot)| rows[slot as usize] = row);
        return (Vec::new(), rows);
    }
    let mut starts = vec![0; slots + 1];
    hits.slots.iter().for_each(|&slot| starts[slot as usize] += 1);
    let mut end = 0;
    for start in &mut starts {
        end += *start;
        *start = end;
    }
    for (&row, &slot) in placed.rev() {
        starts[slot as usize] -= 1;
        rows[starts[slot as usize] as usize] = row;
    }
    (starts, rows)
}
