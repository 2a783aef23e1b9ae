//! Numbers the different strings of a column.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use arrow::array::{Array, ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN, make_view};
use arrow::buffer::Buffer;
use arrow::datatypes::{ByteViewType, StringViewType};
use hashbrown::DefaultHashBuilder;

use crate::gather::gather;
use crate::slots::{Slots, mix, prefetch};

const RECENT_BITS: u32 = 11;
/// No string has this view.
const VACANT: u128 = u128::MAX;
/// With more strings than this, the table is too large for a processor's nearest caches.
const FEW_STRINGS: usize = 1 << 12;
/// With more than this, so are the strings themselves.
const CACHED_STRINGS: usize = 1 << 14;
const MAX_BLOCK_BYTES: usize = 64 << 20;

pub struct Dictionary<T = StringViewType> {
    slots: Slots,
    /// Each string at its number. The one at 0 is empty.
    views: Vec<u128>,
    /// The bytes of the long strings.
    blocks: Vec<Vec<u8>>,
    /// The numbers of views that were seen lately. A short string is all in its view, and the long ones that came from
    /// one entry of a file's dictionary have the same view, so most rows never look at their bytes.
    recent: Box<[(u128, u32); 1 << RECENT_BITS]>,
    hasher: DefaultHashBuilder,
    kind: PhantomData<T>,
}

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        let (slots, blocks, hasher, kind) = Default::default();
        Self { slots, views: vec![0], blocks, recent: Box::new([(VACANT, 0); 1 << RECENT_BITS]), hasher, kind }
    }
}

impl<T: ByteViewType> Dictionary<T> {
    pub fn count(&self) -> usize {
        self.slots.count()
    }

    /// The strings up to the number `last`, each at its number. The one at 0 is empty.
    pub fn entries(&self, last: usize) -> GenericByteViewArray<T> {
        let used = |view: &u128| (*view as u32 > MAX_INLINE_VIEW_LEN).then(|| ByteView::from(*view).buffer_index + 1);
        let views = self.views[..=last].to_vec();
        let blocks = self.blocks[..views.iter().rev().find_map(used).unwrap_or(0) as usize].to_vec();
        strings::<T>(views, blocks).gc()
    }

    pub fn into_entries(self) -> GenericByteViewArray<T> {
        strings(self.views, self.blocks)
    }

    pub fn bytes(&self) -> usize {
        let blocks: usize = self.blocks.iter().map(Vec::capacity).sum();
        blocks + self.views.capacity() * size_of::<u128>() + self.slots.bytes() + size_of_val(self.recent.as_ref())
    }

    /// Each row's number, counted from 1. That of a NULL means nothing.
    pub fn number(&mut self, strings: &GenericByteViewArray<T>) -> Vec<u32> {
        if self.count() > FEW_STRINGS {
            return self.number_among_many(strings);
        }
        let mut saw_long = false;
        let number = |(row, &view): (usize, &u128)| {
            let place = recent_place(view);
            if self.recent[place].0 != view {
                if strings.is_null(row) {
                    return 0;
                }
                self.recent[place] = (view, self.look_up(strings, row));
                saw_long |= view as u32 > MAX_INLINE_VIEW_LEN;
            }
            self.recent[place].1
        };
        let numbers = strings.views().iter().enumerate().map(number).collect();
        // The view of a long string means something else in another column.
        if saw_long {
            self.recent.fill((VACANT, 0));
        }
        numbers
    }

    /// Hashes the rows before it looks any up, leaving out each that has the view of the one before.
    fn number_among_many(&mut self, strings: &GenericByteViewArray<T>) -> Vec<u32> {
        let (mut firsts, mut last) = (vec![0; strings.len() + 1], VACANT);
        let mut count = 0;
        let run = |(row, &view): (usize, &u128)| {
            firsts[count] = row as u32;
            let is_valid = strings.is_valid(row);
            count += usize::from(is_valid & (view != last));
            last = if is_valid { view } else { last };
            (count as u32).wrapping_sub(1)
        };
        let runs: Vec<_> = strings.views().iter().enumerate().map(run).collect();
        firsts.truncate(count);
        let hashes: Vec<_> = firsts.iter().map(|&row| self.hash(strings, row as usize)).collect();
        self.slots.reserve(count);
        let is_uncached = self.count() > CACHED_STRINGS;
        for (at, first) in firsts.iter_mut().enumerate() {
            self.slots.look_ahead(&hashes, at);
            if is_uncached {
                self.look_ahead(&hashes, at);
            }
            *first = self.find_or_add(strings, *first as usize, hashes[at]);
        }
        gather(&firsts, &runs, |number| number)
    }

    /// Asks for the view that a row some way ahead will be compared with, and for the bytes of a nearer one.
    #[inline]
    fn look_ahead(&self, hashes: &[u32], row: usize) {
        let Some((&near, &far)) = hashes.get(row + 4).zip(hashes.get(row + 8)) else { return };
        prefetch(&self.views, self.slots.likely(far) + 1);
        let ByteView { buffer_index, offset, .. } = self.views[self.slots.likely(near) + 1].into();
        if let Some(block) = self.blocks.get(buffer_index as usize) {
            prefetch(block, offset as usize);
        }
    }

    #[inline(never)]
    fn look_up(&mut self, strings: &GenericByteViewArray<T>, row: usize) -> u32 {
        self.slots.reserve(1);
        self.find_or_add(strings, row, self.hash(strings, row))
    }

    #[inline]
    fn hash(&self, strings: &GenericByteViewArray<T>, row: usize) -> u32 {
        match strings.views()[row] {
            view if view as u32 <= MAX_INLINE_VIEW_LEN => mix(mix(view as u64) ^ (view >> 64) as u64) as u32,
            _ => self.hasher.hash_one(bytes(strings, row)) as u32,
        }
    }

    #[inline]
    fn find_or_add(&mut self, strings: &GenericByteViewArray<T>, row: usize, hash: u32) -> u32 {
        let (view, views, blocks) = (strings.views()[row], &self.views, &self.blocks);
        let is_short = view as u32 <= MAX_INLINE_VIEW_LEN;
        let (found, is_new) = self.slots.number(hash, |other| match views[other + 1] {
            other if is_short || other as u64 != view as u64 => other == view,
            other => {
                let ByteView { buffer_index, offset, length, .. } = other.into();
                blocks[buffer_index as usize][offset as usize..][..length as usize] == *bytes(strings, row)
            }
        });
        if is_new {
            let view = if is_short { view } else { self.store(bytes(strings, row)) };
            self.views.push(view);
        }
        found as u32 + 1
    }

    fn store(&mut self, bytes: &[u8]) -> u128 {
        let (used, room) = self.blocks.last().map_or((0, 0), |block| (block.len(), block.capacity()));
        if room - used < bytes.len() {
            self.blocks.push(Vec::with_capacity((2 * room).clamp(4 << 10, MAX_BLOCK_BYTES).max(bytes.len())));
        }
        let number = self.blocks.len() - 1;
        let block = &mut self.blocks[number];
        block.extend_from_slice(bytes);
        make_view(bytes, number as u32, (block.len() - bytes.len()) as u32)
    }
}

#[inline]
fn bytes<T: ByteViewType>(strings: &GenericByteViewArray<T>, row: usize) -> &[u8] {
    strings.value(row).as_ref()
}

#[inline]
fn recent_place(view: u128) -> usize {
    let folded = view as u64 ^ ((view >> 64) as u64).rotate_left(21);
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS)) as usize
}

fn strings<T: ByteViewType>(views: Vec<u128>, blocks: Vec<Vec<u8>>) -> GenericByteViewArray<T> {
    let blocks: Vec<_> = blocks.into_iter().map(Buffer::from_vec).collect();
    // SAFETY: each view is of a string that was copied whole from a valid array.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), blocks, None) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn numbers_strings_as_they_first_come_however_many_there_are() {
        let (mut dictionary, mut known) = (Dictionary::default(), HashMap::new());
        for batch in 0..12_u64 {
            let text = |row: u64| {
                let number = mix(batch << 32 | (row / 2)) % (1000 * batch + 5);
                (!mix(row).is_multiple_of(11)).then(|| format!("{number:0width$}", width = number as usize % 30))
            };
            let strings: StringViewArray = (0..3000).map(text).collect();
            for (string, number) in strings.iter().zip(dictionary.number(&strings)) {
                let next = known.len() as u32 + 1;
                assert!(string.is_none_or(|it| *known.entry(it.to_owned()).or_insert(next) == number));
            }
        }
        assert!(dictionary.count() == known.len() && known.len() > FEW_STRINGS);
        let first = dictionary.entries(100);
        let all = dictionary.into_entries();
        assert_eq!(first, all.slice(0, 101));
        assert!(known.iter().all(|(string, number)| all.value(*number as usize) == string));
    }
}
