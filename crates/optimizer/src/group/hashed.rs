//! Gives each combination of keys a group's number, by hashing the words that they are packed into.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use skep_types::slots::{Slots, mix};

use super::packing::Packing;

pub struct HashedTable {
    packing: Packing,
    /// Each group's words.
    words: Vec<u64>,
    slots: Slots,
    pub rows: usize,
}

impl HashedTable {
    /// A table for keys of the same types as `like`.
    pub fn new(like: &[ArrayRef]) -> Result<Self> {
        Ok(Self { packing: Packing::new(like)?, words: Vec::new(), slots: Slots::default(), rows: 0 })
    }

    pub fn len(&self) -> usize {
        self.slots.count()
    }

    pub fn is_full(&self) -> bool {
        self.len() > Slots::MAX_KEYS / 2
    }

    pub fn bytes(&self) -> usize {
        self.packing.bytes() + self.words.capacity() * size_of::<u64>() + self.slots.bytes()
    }

    /// Puts each row's group in `groups`. Groups are numbered as they first come.
    pub fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        let rows = self.packing.pack(keys)?;
        self.rows += keys[0].len();
        self.slots.reserve(keys[0].len());
        // With a constant width, rows are compared and copied with no call.
        match self.packing.width {
            1 => self.number(&rows, 1, groups),
            2 => self.number(&rows, 2, groups),
            3 => self.number(&rows, 3, groups),
            4 => self.number(&rows, 4, groups),
            width => self.number(&rows, width, groups),
        }
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self, rows: &[u64], width: usize, groups: &mut Vec<usize>) {
        let hash = |row: &[u64]| row.iter().fold(0, |hash, word| mix(hash ^ word)) as u32;
        let hashes: Vec<_> = rows.chunks_exact(width).map(hash).collect();
        groups.resize(hashes.len(), 0);
        for (at, (row, group)) in rows.chunks_exact(width).zip(groups).enumerate() {
            self.slots.look_ahead(&hashes, at);
            let words = self.words.as_slice();
            let is_same = |other: usize| words[other * width..][..width].iter().zip(row).all(|(a, b)| a == b);
            let is_new;
            (*group, is_new) = self.slots.number(hashes[at], is_same);
            if is_new {
                self.words.extend_from_slice(row);
            }
        }
    }

    /// The key columns, with a row for each group.
    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        drop(self.slots);
        self.packing.unpack(&self.words)
    }
}
