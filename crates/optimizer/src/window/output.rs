//! Joins rows to the calls' results for them.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use itertools::Itertools;
use skep_functions::{shared_elements, to_datafusion, unshared};

use crate::columns::batch;

/// Rows that share a list each get a copy. A batch is cut short so that its copies have no more elements than this.
const MAX_ELEMENTS: usize = 1 << 18;

pub struct Output {
    pub schema: SchemaRef,
    pub batches: VecDeque<RecordBatch>,
    /// A column for each call, with all the rows of the batches.
    pub results: Vec<ArrayRef>,
}

impl Output {
    /// Leaves out some or all rows of the first batch.
    pub fn pass_over(&mut self, rows: usize) {
        self.results.iter_mut().for_each(|result| *result = result.slice(rows, result.len() - rows));
        match self.batches.front_mut() {
            Some(first) if first.num_rows() > rows => *first = first.slice(rows, first.num_rows() - rows),
            _ => drop(self.batches.pop_front()),
        }
    }
}

impl Iterator for Output {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = self.batches.front()?.clone();
        let results = |rows| self.results.iter().map(move |result| result.slice(0, rows));
        let mut rows = first.num_rows();
        while rows > 1 && results(rows).map(|result| shared_elements(&result)).sum::<usize>() > MAX_ELEMENTS {
            rows /= 2;
        }
        let added = results(rows).map(|result| unshared(&result).map_err(to_datafusion));
        let columns = first.columns().iter().map(|column| Ok(column.slice(0, rows))).chain(added).try_collect();
        self.pass_over(rows);
        Some(columns.and_then(|columns| batch(&self.schema, columns, rows)))
    }
}
