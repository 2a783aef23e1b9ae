//! Groups that wait to be sent on.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use skep_types::own_bytes;

use crate::columns::own;

/// A result of more batches than this is copied out, a batch at a time.
const MAX_SLICES: usize = 8;
/// Groups that have collected their values go in batches of about this size, since no operator can count a batch
/// before it has taken it in.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Ready {
    /// Slices of longer columns.
    batches: VecDeque<RecordBatch>,
    /// Whether they are long results, for the whole of which a sort would count each slice.
    are_copied: bool,
}

impl Ready {
    pub fn extend(&mut self, batches: impl IntoIterator<Item = RecordBatch>) {
        self.batches.extend(batches);
    }

    pub fn mark_as_results(&mut self) {
        self.are_copied = self.batches.len() > MAX_SLICES;
    }
}

impl Iterator for Ready {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut rows = self.batches.pop_front()?;
        let is_nested = rows.columns().iter().any(|column| column.data_type().is_nested());
        let bytes = |rows: &RecordBatch| rows.columns().iter().map(|column| own_bytes(column)).sum::<usize>();
        while is_nested && rows.num_rows() > 1 && bytes(&rows) > BATCH_BYTES {
            let half = rows.num_rows() / 2;
            self.batches.push_front(rows.slice(half, rows.num_rows() - half));
            (rows, self.are_copied) = (rows.slice(0, half), true);
        }
        self.are_copied |= is_nested && self.batches.len() > MAX_SLICES;
        Some(if self.are_copied { own(&rows) } else { Ok(rows) })
    }
}
