//! Computes a window function for sorted partitions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, concat, interleave, take};
use arrow::datatypes::{Int32Type, UInt32Type};
use datafusion::common::HashMap;
use itertools::Itertools;
use skep_types::{Result, bail};

use super::WindowSignature;
use super::frames::frames;
use crate::Signature;
use crate::aggregate::{Outside, aggregator, fold_frames, row_keys, shared};
use crate::args::check_size;

/// How many rows of DISTINCT frames are gathered before they are aggregated.
const GATHERED_ROWS: usize = 1 << 16;

impl WindowSignature {
    /// The function's value for each row of `columns`, the UDF's arguments. No partition may be empty.
    ///
    /// Lists may be in a dictionary, to be [`unshared`] a few rows at a time.
    pub fn evaluate(&self, columns: &[ArrayRef], partitions: &[Range<usize>]) -> Result<ArrayRef> {
        let [values, keys, constants] = self.split(columns);
        let result = match self.call.name.as_str() {
            "ntile" => tiles(&values[0], partitions.iter().map(|rows| (rows.start, 0..rows.len(), rows.len()))),
            "lead" | "lag" => shift(values, shift_offset(&self.call, values), partitions),
            _ => self.over_frames(values, &frames(self, keys, partitions)?).and_then(|it| self.read(it, constants)),
        };
        result.map_err(|error| error.context(&self.call.name))
    }

    /// The call's arguments, the frame's keys and the reader's constants.
    pub(super) fn split<'a>(&self, columns: &'a [ArrayRef]) -> [&'a [ArrayRef]; 3] {
        let (values, rest) = columns.split_at(self.call.args.len());
        let (keys, constants) = rest.split_at(rest.len() + 1 - self.reader.as_ref().map_or(1, |it| it.args.len()));
        [values, keys, constants]
    }

    /// Applies the reader, once to each list.
    pub(super) fn read(&self, results: ArrayRef, constants: &[ArrayRef]) -> Result<ArrayRef> {
        let Some(reader) = &self.reader else { return Ok(results) };
        let read = |lists: &ArrayRef| {
            let constants = constants.iter().map(|column| column.slice(0, 1));
            reader.run([Arc::clone(lists)].into_iter().chain(constants).collect(), lists.len())
        };
        match results.as_dictionary_opt::<UInt32Type>() {
            Some(places) => shared(read(places.values())?, places.keys().clone()),
            None => read(&results),
        }
    }

    pub(super) fn over_frames(&self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        if self.distinct { over_distinct(&self.call, values, frames) } else { over_frames(&self.call, values, frames) }
    }
}

/// Gives each row its own copy of its list.
pub fn unshared(results: &ArrayRef) -> Result<ArrayRef> {
    let Some(places) = results.as_dictionary_opt::<UInt32Type>() else { return Ok(Arc::clone(results)) };
    check_size(shared_elements(results))?;
    Ok(take(places.values(), places.keys(), None)?)
}

/// How many elements those copies have.
pub fn shared_elements(results: &ArrayRef) -> usize {
    let places = results.as_dictionary_opt::<UInt32Type>();
    let Some((places, lists)) = places.and_then(|it| Some((it.keys(), it.values().as_list_opt::<i32>()?))) else {
        return 0;
    };
    places.values().iter().map(|place| lists.value_length(*place as usize) as usize).sum()
}

/// Each partition is given as the row of `counts` that it goes by, the places that are wanted, and its size.
pub(super) fn tiles(
    counts: &ArrayRef,
    partitions: impl IntoIterator<Item = (usize, Range<usize>, usize)>,
) -> Result<ArrayRef> {
    let (counts, mut tiles) = (counts.as_primitive::<Int32Type>(), Vec::new());
    for (first, places, rows) in partitions {
        if counts.is_null(first) || counts.value(first) < 1 {
            bail!(Data, "the number of tiles must be at least 1");
        }
        // The first few tiles have one row more.
        let (size, longer) = (rows / counts.value(first) as usize, rows % counts.value(first) as usize);
        let tile = |place| if place < longer * (size + 1) { place / (size + 1) } else { (place - longer) / size };
        tiles.extend(places.map(|place: usize| tile(place) as i32 + 1));
    }
    Ok(Arc::new(Int32Array::from(tiles)))
}

/// How many rows later the value of `lead` or `lag` is.
pub(super) fn shift_offset(call: &Signature, values: &[ArrayRef]) -> isize {
    values[1].as_primitive::<Int32Type>().value(0) as isize * if call.name == "lead" { 1 } else { -1 }
}

/// The arguments are the value, the distance and perhaps the default.
fn shift(values: &[ArrayRef], offset: isize, partitions: &[Range<usize>]) -> Result<ArrayRef> {
    let sources = partitions.iter().flat_map(|rows| {
        rows.clone().map(move |row| row.checked_add_signed(offset).filter(|source| rows.contains(source)))
    });
    let Some(defaults) = values.get(2) else {
        return Ok(take(&values[0], &sources.map(|row| row.map(|row| row as u64)).collect::<UInt64Array>(), None)?);
    };
    let picks = sources.enumerate().map(|(row, source)| source.map_or((1, row), |source| (0, source)));
    Ok(interleave(&[&values[0], defaults], &picks.collect_vec())?)
}

fn over_frames(call: &Signature, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
    match chooses(call) {
        true => Ok(take(&values[0], &choose(call, values, frames)?, None)?),
        false => aggregator(call)?.over_frames(values, frames, Outside::default()),
    }
}

/// Whether the result is the value of one of the frame's rows.
pub(super) fn chooses(call: &Signature) -> bool {
    let name = call.name.as_str();
    matches!(name, "first_value" | "last_value") || matches!(name, "min" | "max") && !call.result.is_floating()
}

/// That row, for each frame.
pub(super) fn choose(call: &Signature, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<UInt64Array> {
    let (value, name) = (&values[0], call.name.as_str());
    let nulls = value.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    if let "min" | "max" = name {
        let compare = make_comparator(value, value, SortOptions { descending: name == "min", nulls_first: true })?;
        return Ok(choose_rows(frames, is_valid, |earlier, later| compare(later, earlier).is_gt()));
    }
    let skip_nulls = values[1].as_boolean();
    let is_eligible = |row| is_valid(row) || skip_nulls.is_null(row) || !skip_nulls.value(row);
    Ok(choose_rows(frames, is_eligible, |_, _| name == "last_value"))
}

/// One of each frame's eligible rows. `replaces` says whether a later row is preferred to an earlier one.
fn choose_rows(
    frames: &[Range<usize>],
    eligible: impl Fn(usize) -> bool,
    replaces: impl Fn(usize, usize) -> bool,
) -> UInt64Array {
    let merge = |best: &mut Option<usize>, later: Option<usize>| {
        *best = later.filter(|later| best.is_none_or(|earlier| replaces(earlier, *later))).or(*best);
    };
    let chosen = fold_frames(frames, None, |best, row| merge(best, eligible(row).then_some(row)), merge);
    chosen.into_iter().map(|row| row.map(|row| row as u64)).collect()
}

/// Gathers the different rows of each frame and aggregates those. A frame that only grows adds to the one before it.
fn over_distinct(call: &Signature, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
    let aggregate = |rows: Vec<u64>, spans: &[Range<usize>]| {
        let rows = UInt64Array::from(rows);
        let values: Vec<_> = values.iter().map(|column| take(column, &rows, None)).try_collect()?;
        over_frames(call, &values, spans)
    };
    let previous_equal = previous_equal_rows(values)?;
    let (mut results, mut gathered, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    // The frame whose different rows are `gathered[first..]`.
    let (mut held, mut first) = (0..0, 0);
    for frame in frames {
        if frame.start != held.start || frame.end < held.end {
            if gathered.len() >= GATHERED_ROWS {
                results.push(aggregate(std::mem::take(&mut gathered), &std::mem::take(&mut spans))?);
            }
            (held, first) = (frame.start..frame.start, gathered.len());
        }
        let is_new = |row: &usize| previous_equal[*row].is_none_or(|previous| previous < frame.start);
        gathered.extend((held.end..frame.end).filter(is_new).map(|row| row as u64));
        held.end = frame.end;
        spans.push(first..gathered.len());
    }
    results.push(aggregate(gathered, &spans)?);
    Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
}

/// For each row, the last one before it that is equal to it.
pub(super) fn previous_equal_rows(values: &[ArrayRef]) -> Result<Vec<Option<usize>>> {
    let keys = row_keys(values)?;
    let mut latest = HashMap::new();
    Ok(keys.iter().enumerate().map(|(row, key)| latest.insert(key, row)).collect())
}
