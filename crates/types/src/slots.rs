//! A hash table that numbers keys from 0, and leaves keeping them to its user.
//!
//! Unlike a general one, it lets a loop ask for the slots of rows that are soon to come. That is most of the time of a
//! table that is in no cache.

/// How many rows ahead to ask.
const LEAD: usize = 16;

/// Spreads the bits of a word over all of the result.
#[inline]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Starts to load an item into the processor's cache.
#[inline]
pub fn prefetch<T>(_items: &[T], _at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch of any address is harmless.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_items.as_ptr().wrapping_add(_at).cast());
    }
}

#[derive(Default)]
pub struct Slots {
    /// A key's hash, then one more than its number; or 0. The hash's high bits give the place, so that growing reads
    /// no key and writes in order. The length is a power of two.
    slots: Vec<u64>,
    count: usize,
}

impl Slots {
    /// A user must stop before it has so many keys.
    pub const MAX_KEYS: usize = 1 << 30;

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    /// Makes room for so many more keys, as must be done before they are numbered.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        let needed = (self.count + more) * 3 / 2 + 1;
        if needed > self.slots.len() {
            self.grow(needed.next_power_of_two());
        }
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        for slot in std::mem::replace(&mut self.slots, vec![0; length]).into_iter().filter(|&slot| slot != 0) {
            let mut at = self.place((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = (at + 1) & (length - 1);
            }
            self.slots[at] = slot;
        }
    }

    #[inline]
    fn place(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// Asks for the slot of a row some way after `row`.
    #[inline]
    pub fn look_ahead(&self, hashes: &[u32], row: usize) {
        if let Some(&hash) = hashes.get(row + LEAD) {
            prefetch(&self.slots, self.place(hash));
        }
    }

    /// The number that a key with this hash most likely has, if it has one.
    #[inline]
    pub fn likely(&self, hash: u32) -> usize {
        (self.slots[self.place(hash)] as u32 as usize).saturating_sub(1)
    }

    /// A key's number, and whether it is new. `is_key` says whether that is the key with some number.
    #[inline(always)]
    pub fn number(&mut self, hash: u32, is_key: impl Fn(usize) -> bool) -> (usize, bool) {
        let mut at = self.place(hash);
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                self.count += 1;
                self.slots[at] = u64::from(hash) << 32 | self.count as u64;
                return (self.count - 1, true);
            } else if (slot >> 32) as u32 == hash && is_key(slot as u32 as usize - 1) {
                return (slot as u32 as usize - 1, false);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }
}
