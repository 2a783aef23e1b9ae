//! A window function over one partition that is too large for memory, seen a stretch of rows at a time.
//!
//! A stretch holds the rows between a frame's bounded edges. Where a frame is unbounded, the rows outside the stretch
//! are there as a *summary*: an aggregate's state, or for the calls that pick among rows, those that could be picked.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array, UInt64Array};
use arrow::compute::{concat, take};
use datafusion::logical_expr::EmitTo;
use itertools::Itertools;
use skep_types::Result;

use super::evaluate::{choose, chooses, previous_equal_rows, shift_offset, tiles, unshared};
use super::frames::frames;
use super::{Bound, WindowSignature};
use crate::aggregate::{Outside, aggregator, compact, shared};

type Summary = Vec<ArrayRef>;

#[derive(Debug)]
pub struct Stretches {
    window: WindowSignature,
    /// Of the rows before the stretch. If every frame is the whole partition, of all the rows.
    behind: Vec<Summary>,
    /// Of each batch after the stretch.
    ahead: VecDeque<Summary>,
    /// One value that serves every row: the result over the whole partition, or the number of tiles.
    constant: Option<ArrayRef>,
}

/// A function's values for the rows of a stretch.
pub struct Stretch {
    pub values: ArrayRef,
    /// The rows that each value was found from, itself among them. One that reaches an end of the stretch may be wrong,
    /// unless the partition ends there too.
    pub reaches: Vec<Range<usize>>,
}

impl Stretch {
    pub fn of_own_rows(values: ArrayRef) -> Self {
        Self { reaches: (0..values.len()).map(|row| row..row + 1).collect(), values }
    }
}

impl Stretches {
    pub fn new(window: WindowSignature) -> Self {
        Self { window, behind: Vec::new(), ahead: VecDeque::new(), constant: None }
    }

    /// Whether frames go back to the partition's start, and on to its end.
    fn is_unbounded(&self) -> [bool; 2] {
        let WindowSignature { call, frame, .. } = &self.window;
        let has_frame = !matches!(call.name.as_str(), "ntile" | "lead" | "lag");
        [frame.start == Bound::UnboundedPreceding, frame.end == Bound::UnboundedFollowing].map(|it| it && has_frame)
    }

    /// Whether every batch must be given to [`Self::preview`] first.
    pub fn looks_ahead(&self) -> bool {
        self.is_unbounded()[1]
    }

    pub fn preview(&mut self, batch: &[ArrayRef]) -> Result<()> {
        match self.is_unbounded() {
            [true, true] => return self.put_behind(batch),
            [false, true] => self.ahead.push_back(self.summarize(batch)?),
            [_, false] => {}
        }
        Ok(())
    }

    /// Says that the stretch has gained the next batch.
    pub fn enter(&mut self) {
        self.ahead.pop_front();
    }

    /// Says that the stretch has lost its first rows.
    pub fn leave(&mut self, rows: &[ArrayRef]) -> Result<()> {
        if self.is_unbounded() == [true, false] { self.put_behind(rows) } else { Ok(()) }
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.behind.iter().chain(&self.ahead)
    }

    /// How many rows [`Self::evaluate`] goes through besides those of the stretch.
    pub fn summary_rows(&self) -> usize {
        self.summaries().map(|summary| summary[0].len()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.summaries().flatten().map(|column| column.get_array_memory_size()).sum()
    }

    /// For a stretch that starts after `skipped` of the partition's `total` rows.
    pub fn evaluate(&mut self, columns: &[ArrayRef], skipped: usize, total: usize) -> Result<Stretch> {
        let [values, keys, constants] = self.window.split(columns);
        let (rows, unbounded) = (values[0].len(), self.is_unbounded());
        let stretch = 0..rows;
        let reach = |row: usize, edges: [Option<usize>; 2]| {
            edges.into_iter().flatten().fold(row..row + 1, |reach, edge| reach.start.min(edge)..reach.end.max(edge))
        };
        match self.window.call.name.as_str() {
            "ntile" => {
                let count = self.constant.get_or_insert_with(|| values[0].slice(0, 1));
                Ok(Stretch::of_own_rows(tiles(count, [(0, skipped..skipped + rows, total)])?))
            }
            "lead" | "lag" => {
                let offset = shift_offset(&self.window.call, values);
                let reaches = stretch.clone().map(|row| reach(row, [Some(row.saturating_add_signed(offset)), None]));
                Ok(Stretch { reaches: reaches.collect(), values: self.window.evaluate(columns, &[stretch])? })
            }
            _ if unbounded == [true, true] => self.repeat_result(values, constants).map(Stretch::of_own_rows),
            _ => {
                let frames = frames(&self.window, keys, &[stretch])?;
                let edges = |frame: &Range<usize>| {
                    [(!unbounded[0]).then_some(frame.start), (!unbounded[1]).then_some(frame.end)]
                };
                let reaches = frames.iter().enumerate().map(|(row, frame)| reach(row, edges(frame))).collect();
                Ok(Stretch { values: self.window.read(self.with_summaries(values, frames)?, constants)?, reaches })
            }
        }
    }

    fn repeat_result(&mut self, values: &[ArrayRef], constants: &[ArrayRef]) -> Result<ArrayRef> {
        let result = match self.constant.take() {
            Some(result) => result,
            None => {
                let result =
                    self.with_summaries(&values.iter().map(|it| it.slice(0, 0)).collect_vec(), vec![0..0; 1])?;
                unshared(&self.window.read(result, constants)?)?
            }
        };
        self.behind.clear();
        shared(self.constant.insert(result).clone(), UInt32Array::from_value(0, values[0].len()))
    }

    fn with_summaries(&self, values: &[ArrayRef], mut frames: Vec<Range<usize>>) -> Result<ArrayRef> {
        let (before, after) = (self.merge(&self.behind)?, self.merge(&self.ahead)?);
        if !self.keeps_rows() {
            let outside = Outside { before: before.as_deref(), after: after.as_deref() };
            return aggregator(&self.window.call)?.over_frames(values, &frames, outside);
        }
        let [first, last] = [&before, &after].map(|rows| rows.as_ref().map_or(0, |rows| rows[0].len()));
        let all = join(&before.iter().chain([&values.to_vec()]).chain(&after).cloned().collect_vec())?;
        // A summary is there only on a side where every frame reaches the stretch's end.
        frames.iter_mut().for_each(|frame| frame.end += first + last);
        self.window.over_frames(&all, &frames)
    }

    fn keeps_rows(&self) -> bool {
        self.window.distinct || chooses(&self.window.call)
    }

    /// Merges the summaries whenever the later ones have as many rows as the first, so that time stays linear.
    fn put_behind(&mut self, rows: &[ArrayRef]) -> Result<()> {
        self.behind.push(self.summarize(rows)?);
        if self.summary_rows() >= 2 * self.behind[0][0].len() {
            self.behind = Vec::from_iter(self.merge(&self.behind)?);
        }
        Ok(())
    }

    fn summarize(&self, columns: &[ArrayRef]) -> Result<Summary> {
        let (call, rows) = (&self.window.call, columns[0].len());
        let values = &columns[..call.args.len()];
        let kept: UInt64Array = if self.window.distinct {
            previous_equal_rows(values)?.iter().positions(Option::is_none).map(|row| row as u64).collect()
        } else if chooses(call) {
            choose(call, values, std::slice::from_ref(&(0..rows)))?.iter().flatten().collect()
        } else {
            let mut aggregator = aggregator(call)?;
            aggregator.update(values, &vec![0; rows], 1)?;
            return aggregator.state(EmitTo::All);
        };
        values.iter().map(|column| Ok(compact(take(column, &kept, None)?))).collect()
    }

    fn merge<'a>(&self, summaries: impl IntoIterator<Item = &'a Summary>) -> Result<Option<Summary>> {
        let mut summaries = summaries.into_iter().cloned().collect_vec();
        if summaries.len() < 2 {
            return Ok(summaries.pop());
        }
        let all = join(&summaries)?;
        if self.keeps_rows() {
            return self.summarize(&all).map(Some);
        }
        let mut aggregator = aggregator(&self.window.call)?;
        aggregator.merge(&all, &vec![0; summaries.len()], 1)?;
        aggregator.state(EmitTo::All).map(Some)
    }
}

/// The rows of all the parts, of which there must be some.
fn join(parts: &[Summary]) -> Result<Summary> {
    let column = |at: usize| Ok(concat(&parts.iter().map(|part| part[at].as_ref()).collect_vec())?);
    (0..parts[0].len()).map(column).collect()
}
