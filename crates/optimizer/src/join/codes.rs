//! Reduces the keys of a row to one word, its code.

use arrow::array::{Array, ArrayRef};
use datafusion::common::Result;
use skep_types::gather::{bounds, collect};

use super::Key;
use crate::columns::hashes;
use crate::integers::integers;

/// The code of a row that can match nothing.
pub const NO_MATCH: u64 = u64::MAX;

pub enum Coder {
    /// Integer keys are the digits of a number, each counted from the least value of the build side. Equal codes
    /// mean equal keys. Where a NULL can be matched, it comes after the greatest value.
    Exact { digits: Vec<(Digit, bool)>, span: u64 },
    /// Codes are hashes. For each key, whether NULL matches NULL.
    Hashed(Vec<bool>),
}

#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub min: i64,
    pub span: u64,
}

impl Digit {
    /// Spans the values of a column, if they are integers.
    pub fn of(column: &dyn Array) -> Option<Self> {
        let (min, max) = bounds(&integers(column)?, column.nulls()).unwrap_or_default();
        Some(Self { min, span: max.abs_diff(min).checked_add(1)? })
    }

    /// The place of a value, which is `span` or more if it is out of range.
    #[inline]
    pub fn offset(self, value: i64) -> u64 {
        value.wrapping_sub(self.min) as u64
    }
}

impl Coder {
    /// The best coder for the build side's key columns.
    pub fn new(columns: &[ArrayRef], keys: &[Key]) -> Self {
        Self::exact(columns, keys).unwrap_or_else(|| Self::Hashed(keys.iter().map(|key| key.null_safe).collect()))
    }

    fn exact(columns: &[ArrayRef], keys: &[Key]) -> Option<Self> {
        let digit =
            |(column, key): (&ArrayRef, &Key)| Some((Digit::of(column)?, key.null_safe && column.null_count() > 0));
        let digits: Vec<_> = columns.iter().zip(keys).map(digit).collect::<Option<_>>()?;
        let widen = |span: u64, (digit, has_null): &(Digit, bool)| {
            span.checked_mul(digit.span.checked_add(u64::from(*has_null))?)
        };
        let span = digits.iter().try_fold(1, widen)?;
        Some(Self::Exact { digits, span })
    }

    pub fn codes(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
        let null_safe = match self {
            Self::Exact { digits, .. } => return Ok(exact_codes(digits, columns, rows)),
            Self::Hashed(null_safe) => null_safe,
        };
        let mut codes = hashes(columns, rows)?;
        for (column, _) in columns.iter().zip(null_safe).filter(|(_, null_safe)| !**null_safe) {
            fill_nulls(&mut codes, column, NO_MATCH);
        }
        Ok(codes)
    }
}

fn fill_nulls(codes: &mut [u64], column: &dyn Array, code: u64) {
    if let Some(nulls) = column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| codes[row] = code);
    }
}

fn exact_codes(digits: &[(Digit, bool)], columns: &[ArrayRef], rows: usize) -> Vec<u64> {
    let mut keys = digits.iter().zip(columns).filter_map(|(&(digit, has_null), column)| {
        let place = move |&value: &i64| if digit.offset(value) < digit.span { digit.offset(value) } else { NO_MATCH };
        let mut places = collect(rows, integers(column)?.iter().map(place));
        fill_nulls(&mut places, column, if has_null { digit.span } else { NO_MATCH });
        Some((places, digit.span + u64::from(has_null)))
    });
    let Some((mut codes, _)) = keys.next() else { return vec![0; rows] };
    for (places, radix) in keys {
        for (code, place) in codes.iter_mut().zip(places) {
            *code = if *code != NO_MATCH && place != NO_MATCH { *code * radix + place } else { NO_MATCH };
        }
    }
    codes
}
