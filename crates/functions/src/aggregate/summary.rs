//! Aggregates whose state is a few numbers.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::ArrowPrimitiveType;
use datafusion::logical_expr::EmitTo;
use skep_types::Result;

use super::udaf::{Aggregator, Outside};

type Number<S, const N: usize> = <<S as Summary<N>>::Type as ArrowPrimitiveType>::Native;

/// Summarizes one or two columns in `N` numbers of their own type, which are all zero for no rows.
pub(super) trait Summary<const N: usize>: Send + Sync + Sized + 'static {
    type Type: ArrowPrimitiveType;

    /// Adds a row with no NULL: its first and last arguments.
    fn add(state: &mut [Number<Self, N>; N], first: Number<Self, N>, last: Number<Self, N>);

    fn merge(state: &mut [Number<Self, N>; N], other: [Number<Self, N>; N]);

    fn finish(&self, states: Vec<[Number<Self, N>; N]>) -> Result<ArrayRef>;
}

pub(super) struct Summaries<S: Summary<N>, const N: usize> {
    summary: S,
    states: Vec<[Number<S, N>; N]>,
}

impl<S: Summary<N>, const N: usize> Summaries<S, N> {
    pub fn boxed(summary: S) -> Box<dyn Aggregator> {
        Box::new(Self { summary, states: Vec::new() })
    }

    /// The first and last arguments, and the rows in which either is NULL.
    fn read(values: &[ArrayRef]) -> ([&[Number<S, N>]; 2], Option<NullBuffer>) {
        let [first, last] = [0, values.len() - 1].map(|index| values[index].as_primitive::<S::Type>());
        let nulls = NullBuffer::union(first.nulls(), last.nulls()).filter(|nulls| nulls.null_count() > 0);
        ([first.values(), last.values()], nulls)
    }
}

impl<S: Summary<N>, const N: usize> Aggregator for Summaries<S, N> {
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.states.resize(count, [Default::default(); N]);
        let (states, ([first, last], nulls)) = (self.states.as_mut_slice(), Self::read(values));
        match nulls {
            // A copy of the state stays in registers.
            None if let [state] = states => {
                let mut copy = *state;
                first.iter().zip(last).for_each(|(first, last)| S::add(&mut copy, *first, *last));
                *state = copy;
            }
            None => {
                let rows = groups.iter().zip(first).zip(last);
                rows.for_each(|((group, first), last)| S::add(&mut states[*group], *first, *last));
            }
            Some(nulls) => {
                nulls.valid_indices().for_each(|row| S::add(&mut states[groups[row]], first[row], last[row]))
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.states.resize(count, [Default::default(); N]);
        let parts: [_; N] = std::array::from_fn(|part| states[part].as_primitive::<S::Type>().values());
        for (row, group) in groups.iter().enumerate() {
            S::merge(&mut self.states[*group], parts.map(|part| part[row]));
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = emit.take_needed(&mut self.states);
        let column =
            |part| PrimitiveArray::<S::Type>::from_iter_values(states.iter().map(|state: &[_; N]| state[part]));
        Ok((0..N).map(|part: usize| Arc::new(column(part)) as ArrayRef).collect())
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.summary.finish(emit.take_needed(&mut self.states))
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<[Number<S, N>; N]>()
    }

    fn over_frames(&mut self, values: &[ArrayRef], frames: &[Range<usize>], outside: Outside) -> Result<ArrayRef> {
        let ([first, last], nulls) = Self::read(values);
        let add = |state: &mut _, row| {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                S::add(state, first[row], last[row]);
            }
        };
        let mut states = fold_frames(frames, [Default::default(); N], add, S::merge);
        for parts in outside.states() {
            let other = std::array::from_fn(|part| parts[part].as_primitive::<S::Type>().value(0));
            states.iter_mut().for_each(|state| S::merge(state, other));
        }
        self.summary.finish(states)
    }
}

/// The state of each range of rows, in linear time if the ranges move forwards.
///
/// Nothing is subtracted as rows leave a range, so a double's rounding errors do not outlive their rows. Instead the
/// rows held are split in two: a running state for the later ones, and a state for each suffix of the earlier ones.
pub(crate) fn fold_frames<S: Copy>(
    frames: &[Range<usize>],
    empty: S,
    add: impl Fn(&mut S, usize),
    merge: impl Fn(&mut S, S),
) -> Vec<S> {
    let (mut suffixes, mut running, mut split, mut end) = (Vec::new(), empty, 0, 0);
    let state_of = |frame: &Range<usize>| {
        if frame.is_empty() {
            return empty;
        }
        if frame.start + suffixes.len() < split || frame.start >= end || frame.end < end {
            suffixes.clear();
            (running, split, end) = (empty, frame.start, frame.start);
        }
        (end..frame.end).for_each(|row| add(&mut running, row));
        end = frame.end;
        if frame.start > split {
            suffixes.clear();
            for row in frame.clone().rev() {
                let mut suffix = empty;
                add(&mut suffix, row);
                merge(&mut suffix, suffixes.last().copied().unwrap_or(empty));
                suffixes.push(suffix);
            }
            (running, split) = (empty, end);
        }
        let Some(mut state) = (split - frame.start).checked_sub(1).map(|index| suffixes[index]) else { return running };
        merge(&mut state, running);
        state
    };
    frames.iter().map(state_of).collect()
}
