//! Parquet's encoding of small numbers: runs that either repeat one number or pack many, lowest bit first.

use std::hint::select_unpredictable;

use arrow::array::BooleanBufferBuilder;
use bytes::Bytes;
use skep_types::cpu::vectorized;
use skep_types::{Error, Result, error};

#[cfg(target_arch = "x86_64")]
use super::eights::Eights;

/// A short run is followed by so many bytes, more than any load from it reads past its end.
const SLACK_BYTES: usize = 64;

pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Where the next run's header is.
    next: usize,
    run: Run,
    /// How many numbers the run still has.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeats(u32),
    /// With the place of its next number, in bits.
    Packed(usize),
}

/// A run whose header is one byte.
#[derive(Clone, Copy)]
struct ShortRun {
    is_packed: bool,
    count: usize,
}

pub(super) fn cut_short() -> Error {
    error!(Data, "a page has fewer values than its header says")
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(error!(Data, "a page has numbers of {width} bits"));
        }
        Ok(Self { bytes, width: width.into(), next: 0, run: Run::Repeats(0), left: 0 })
    }

    fn start_run(&mut self) -> Option<()> {
        let rest = self.bytes.get(self.next..)?;
        let end = rest.iter().take(5).position(|byte| *byte < 0x80)?;
        let header = rest[..=end].iter().rev().fold(0, |header, byte| header << 7 | usize::from(byte & 0x7f));
        let (start, rest) = (self.next + end + 1, &rest[end + 1..]);
        (self.run, self.left, self.next) = if header % 2 == 1 {
            // Some writers leave out the padding of the last run.
            let count = (header / 2 * 8).min((rest.len() * 8).checked_div(self.width).unwrap_or(usize::MAX));
            (Run::Packed(start * 8), count, start + header / 2 * self.width)
        } else {
            let bytes = rest.get(..self.width.div_ceil(8))?;
            let number = bytes.iter().rev().fold(0, |number, byte| number << 8 | u32::from(*byte));
            (Run::Repeats(number), header / 2, start + bytes.len())
        };
        Some(())
    }

    /// Passes over the next numbers of one run, but at most so many, and says how many those are.
    #[inline(always)]
    fn advance(&mut self, most: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.start_run().ok_or_else(cut_short)?;
        }
        let (run, taken) = (self.run, most.min(self.left));
        if let Run::Packed(bit) = &mut self.run {
            *bit += taken * self.width;
        }
        self.left -= taken;
        Ok((run, taken))
    }

    /// Shows `visit` each of the next runs for as long as they are short, with the bytes after its header, and gives how
    /// many of `count` numbers are then left.
    ///
    /// Data with scattered NULLs or brief repeats has a run every dozen rows, of a kind that no processor can predict. So
    /// nothing here branches on the kind, and nor should `visit`.
    #[inline(always)]
    fn short_runs(&mut self, mut count: usize, longest: usize, mut visit: impl FnMut(ShortRun, &[u8])) -> usize {
        let (bytes, width, mut next) = (&self.bytes[..], self.width, self.next);
        while self.left == 0
            && let Some((&header, rest)) = bytes.get(next..).and_then(<[u8]>::split_first)
        {
            let (is_packed, length) = (header % 2 == 1, usize::from(header / 2));
            let size = select_unpredictable(is_packed, length * width, width.div_ceil(8));
            let run = ShortRun { is_packed, count: length << (3 * (header % 2)) };
            if (header >= 0x80) | (run.count > count.min(longest)) | (rest.len() < size + SLACK_BYTES) {
                break;
            }
            visit(run, rest);
            (count, next) = (count - run.count, next + 1 + size);
        }
        self.next = next;
        count
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.advance(count)?.1;
            count = self.short_runs(count, usize::MAX, |_, _| {});
        }
        Ok(())
    }

    /// Appends numbers of one bit.
    pub fn read_bits(&mut self, count: usize, bits: &mut BooleanBufferBuilder) -> Result<()> {
        let (mut writer, mut left) = (BitWriter::new(count), count);
        while left > 0 {
            let (run, taken) = self.advance(left)?;
            for done in (0..taken).step_by(BitWriter::MOST) {
                let word = match run {
                    Run::Repeats(number) => u64::from(number != 0).wrapping_neg(),
                    Run::Packed(first) => bits_from(&self.bytes, first + done),
                };
                writer.push(word, (taken - done).min(BitWriter::MOST));
            }
            left = self.short_runs(left - taken, BitWriter::MOST, |run, bytes| {
                let word = bits_from(bytes, 0);
                let repeated = u64::from(word as u8 != 0).wrapping_neg();
                writer.push(select_unpredictable(run.is_packed, word, repeated), run.count);
            });
        }
        bits.append_packed_range(0..count, &writer.bytes);
        Ok(())
    }

    pub fn read(&mut self, mut count: usize, numbers: &mut Vec<u32>) -> Result<()> {
        let width = self.width;
        numbers.reserve(count + 16);
        vectorized(
            #[inline(always)]
            |_cpu| {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the processor has AVX2.
                let kinds = (_cpu.has_avx2() && width <= Eights::WIDEST).then(|| unsafe { Eights::kinds(width) });
                while count > 0 {
                    let (run, taken) = self.advance(count)?;
                    let start = numbers.len();
                    match run {
                        Run::Repeats(number) => numbers.resize(start + taken, number),
                        Run::Packed(first) => {
                            #[cfg(target_arch = "x86_64")]
                            if kinds.is_some() {
                                // SAFETY: the processor has AVX2.
                                unsafe {
                                    Eights::packed(width, first % 8).unpack(&self.bytes[first / 8..], taken, numbers)
                                };
                            }
                            let rest = numbers.len() - start..taken;
                            let number = |index| bits_from(&self.bytes, first + index * width) & ((1 << width) - 1);
                            numbers.extend(rest.map(|index| number(index) as u32));
                        }
                    }
                    count -= taken;
                    #[cfg(target_arch = "x86_64")]
                    if let Some(kinds) = &kinds {
                        count = self.short_runs(
                            count,
                            usize::MAX,
                            #[inline(always)]
                            // SAFETY: the processor has AVX2.
                            |run, bytes| unsafe { kinds[usize::from(run.is_packed)].unpack(bytes, run.count, numbers) },
                        );
                    }
                }
                Ok(())
            },
        )
    }
}

/// At least 57 bits from this one on, with zeros past the end.
#[inline(always)]
fn bits_from(bytes: &[u8], bit: usize) -> u64 {
    let rest = bytes.get(bit / 8..).unwrap_or_default();
    let short = || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    rest.first_chunk().map_or_else(short, |word| u64::from_le_bytes(*word)) >> (bit % 8)
}

/// Appends a few bits at a time, with no branch.
struct BitWriter {
    bytes: Vec<u8>,
    count: usize,
    /// The bits of the byte that is not yet full.
    open: u64,
}

impl BitWriter {
    /// So many bits fit in a word after those of an open byte.
    const MOST: usize = 56;

    fn new(room: usize) -> Self {
        Self { bytes: vec![0; room / 8 + 8], count: 0, open: 0 }
    }

    #[inline(always)]
    fn push(&mut self, bits: u64, count: usize) {
        let used = self.count % 8;
        let word = self.open | (bits & ((1 << count) - 1)) << used;
        self.bytes[self.count / 8..][..8].copy_from_slice(&word.to_le_bytes());
        (self.count, self.open) = (self.count + count, word >> ((used + count) & !7));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacks_every_width_from_every_place() {
        for width in 0..=32_usize {
            let number =
                |index: usize| ((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 & ((1 << width) - 1)) as u32;
            let mut bytes = vec![0; 1 + 40 * width];
            bytes[0] = 40 * 2 + 1;
            for bit in 0..320 * width {
                bytes[1 + bit / 8] |= (number(bit / width) >> (bit % width) & 1).to_le_bytes()[0] << (bit % 8);
            }
            for skipped in 0..9 {
                let (mut hybrid, mut numbers) = (Hybrid::new(bytes.clone().into(), width as u8).unwrap(), Vec::new());
                hybrid.skip(skipped).unwrap();
                [13, 307 - skipped].into_iter().for_each(|count| hybrid.read(count, &mut numbers).unwrap());
                assert_eq!(numbers, Vec::from_iter((skipped..320).map(number)), "{width} bits");
                assert!(hybrid.read(1, &mut numbers).is_err());
            }
        }
    }

    #[test]
    fn reads_runs_of_any_kind_and_length_in_any_pieces() {
        for seed in 0..200_u64 {
            let mut state = seed;
            let mut random = |below: u64| {
                state = skep_types::slots::mix(state);
                (state % below) as usize
            };
            let (width, mut bytes, mut numbers) = ([1, seed as usize % 33][seed as usize % 2], Vec::new(), Vec::new());
            for _ in 0..300 {
                let longest = [3, 20, 200][random(3)];
                let (length, is_packed) = (random(longest), random(2));
                let header = length * 2 + is_packed;
                bytes.extend(if header < 0x80 {
                    vec![header as u8]
                } else {
                    vec![header as u8 | 0x80, (header >> 7) as u8]
                });
                let (start, stored) = (bytes.len(), if is_packed == 1 { length * 8 } else { 1 });
                let run = Vec::from_iter((0..stored).map(|_| random(1 << width) as u32));
                bytes.resize(start + (stored * width).div_ceil(8), 0);
                for bit in 0..stored * width {
                    bytes[start + bit / 8] |= ((run[bit / width] >> (bit % width) & 1) as u8) << (bit % 8);
                }
                numbers.extend(if is_packed == 1 { run } else { vec![run[0]; length] });
            }
            let (mut hybrid, mut rest) = (Hybrid::new(bytes.into(), width as u8).unwrap(), numbers.as_slice());
            while !rest.is_empty() {
                let wanted = rest.split_off(..random(3000).min(rest.len())).unwrap();
                let (mut found, mut bits) = (Vec::new(), BooleanBufferBuilder::new(0));
                match random(3) {
                    0 => hybrid.skip(wanted.len()).map(|()| found.extend(wanted)),
                    1 if width == 1 => hybrid.read_bits(wanted.len(), &mut bits),
                    _ => hybrid.read(wanted.len(), &mut found),
                }
                .unwrap();
                found.extend(bits.finish().iter().map(u32::from));
                assert_eq!(found, wanted, "seed {seed}");
            }
        }
    }
}
