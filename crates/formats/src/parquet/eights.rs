//! Unpacks eight numbers at a time with AVX2.

use std::arch::x86_64::*;

/// Where eight numbers lie among some bytes.
pub(super) struct Eights {
    /// The bytes from one eight to the next, and to the second half of each.
    step: usize,
    half: usize,
    shuffle: __m256i,
    shifts: __m256i,
    mask: __m256i,
}

impl Eights {
    /// A number must lie within four bytes, wherever in the first it starts.
    pub const WIDEST: usize = 25;

    /// For a run that repeats one number, and for a packed one.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn kinds(width: usize) -> [Self; 2] {
        let packed = Self::packed(width, 0);
        [Self { mask: packed.mask, ..Self::packed(0, 0) }, packed]
    }

    /// For numbers that start at the `first` bit of a byte.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn packed(width: usize, first: usize) -> Self {
        // Each half of a vector is loaded from the byte in which its first number starts.
        let (low, high) = (first as i32, ((first + 4 * width) % 8) as i32);
        let steps = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(width as i32));
        let starts = _mm256_add_epi32(steps, _mm256_setr_epi32(low, low, low, low, high, high, high, high));
        let first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(starts), _mm256_set1_epi32(0x0101_0101));
        Self {
            step: width,
            half: (first + 4 * width) / 8,
            shuffle: _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100)),
            shifts: _mm256_and_si256(starts, _mm256_set1_epi32(7)),
            mask: _mm256_set1_epi32((1 << width) - 1),
        }
    }

    /// Appends up to `count` numbers, but stops some way before the end of `bytes`.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn unpack(&self, bytes: &[u8], count: usize, numbers: &mut Vec<u32>) {
        numbers.reserve(count + 16);
        let (mut at, mut done, slots) = (0, 0, numbers.spare_capacity_mut().as_mut_ptr());
        // Most short runs then take one turn.
        while done < count && at + self.step + self.half + 16 <= bytes.len() {
            for _ in 0..2 {
                // SAFETY: both halves lie within `bytes`, and there is room for sixteen numbers more than `count`.
                unsafe {
                    let low = bytes.as_ptr().add(at);
                    let words =
                        _mm256_shuffle_epi8(_mm256_loadu2_m128i(low.add(self.half).cast(), low.cast()), self.shuffle);
                    let eight = _mm256_and_si256(_mm256_srlv_epi32(words, self.shifts), self.mask);
                    _mm256_storeu_si256(slots.add(done).cast(), eight);
                }
                (at, done) = (at + self.step, done + 8);
            }
        }
        // SAFETY: that many have been written.
        unsafe { numbers.set_len(numbers.len() + done.min(count)) };
    }
}
