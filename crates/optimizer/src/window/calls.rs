//! One window function, computed over sorted rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use arrow::compute::{concat, partition};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::windows::{StandardWindowExpr, WindowExpr, WindowUDFExpr};
use itertools::Itertools;
use skep_functions::{Stretch, WindowSignature, to_datafusion};

/// About what a call needs for each row while it is computed: its inputs, its frame and its result.
pub const WORKING_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub struct Call {
    function: Function,
    /// The arguments of one of Skep's functions. For the others, the partition's keys and then the order's.
    inputs: Vec<PhysicalExprRef>,
    /// The number of the row that the next rows start with, if they do not start their partition.
    last: u64,
}

#[derive(Clone, Debug, PartialEq)]
enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Own(Box<WindowSignature>),
}

impl Call {
    pub fn new(call: &Arc<dyn WindowExpr>) -> Option<Self> {
        let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
        let udf = standard.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?.fun();
        let function = match udf.name() {
            "row_number" => Function::RowNumber,
            "rank" => Function::Rank,
            "dense_rank" => Function::DenseRank,
            "percent_rank" => Function::PercentRank,
            "cume_dist" => Function::CumeDist,
            _ => Function::Own(WindowSignature::of_window(udf)?.clone().into()),
        };
        let inputs = match function {
            Function::Own(_) => call.expressions(),
            _ => call.partition_by().iter().chain(call.order_by().iter().map(|key| &key.expr)).cloned().collect(),
        };
        Some(Self { function, inputs, last: 1 })
    }

    /// Whether a row's value needs only that of the row before it.
    pub fn streams(&self) -> bool {
        matches!(self.function, Function::RowNumber | Function::Rank | Function::DenseRank)
    }

    pub fn own(&self) -> Option<&WindowSignature> {
        if let Function::Own(signature) = &self.function { Some(signature) } else { None }
    }

    pub fn inputs(&self, batches: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
        columns(&self.inputs, batches)
    }

    /// The value for each row of `batches`, which `partitions` divide.
    ///
    /// If `skipped` rows of the first partition are missing, the first row is the last of the previous call.
    pub fn evaluate(&mut self, batches: &[RecordBatch], partitions: &[Range<usize>], skipped: u64) -> Result<ArrayRef> {
        let inputs = if self.function == Function::RowNumber { Vec::new() } else { self.inputs(batches)? };
        if let Some(signature) = self.own() {
            return signature.evaluate(&inputs, partitions).map_err(to_datafusion);
        }
        let numbers = self.numbers(&inputs, partitions, skipped)?;
        self.last = numbers.last().copied().unwrap_or(1);
        let sizes = partitions.iter().flat_map(|rows| std::iter::repeat_n(rows.len(), rows.len()));
        Ok(self.results(numbers, sizes))
    }

    /// For a stretch that starts after `skipped` of a partition's `total` rows, if the function is not one of Skep's.
    pub fn evaluate_stretch(&self, inputs: &[ArrayRef], rows: usize, skipped: u64, total: usize) -> Result<Stretch> {
        let numbers = self.numbers(inputs, std::slice::from_ref(&(0..rows)), skipped)?;
        let mut stretch = Stretch::of_own_rows(self.results(numbers.clone(), std::iter::repeat(total)));
        if self.function == Function::CumeDist {
            stretch.reaches.iter_mut().zip(numbers).for_each(|(reach, end)| reach.end = (end - skipped) as usize);
        }
        Ok(stretch)
    }

    /// Makes a later row of a stretch its first.
    pub fn start_at(&mut self, row: usize, inputs: &[ArrayRef], skipped: u64) -> Result<()> {
        let inputs = inputs.iter().map(|column| column.slice(0, row + 1)).collect_vec();
        self.last = self.numbers(&inputs, std::slice::from_ref(&(0..row + 1)), skipped)?[row];
        Ok(())
    }

    /// Each row's number or rank, or for `cume_dist` the number of its last tie.
    fn numbers(&self, keys: &[ArrayRef], partitions: &[Range<usize>], skipped: u64) -> Result<Vec<u64>> {
        let mut numbers = match self.function {
            Function::RowNumber => partitions.iter().flat_map(|rows| 1..=rows.len() as u64).collect(),
            Function::DenseRank => of_ties(keys, partitions, |_, earlier| earlier + 1)?,
            Function::CumeDist => of_ties(keys, partitions, |tied, _| tied.end)?,
            _ => of_ties(keys, partitions, |tied, _| tied.start + 1)?,
        };
        if skipped > 0 {
            for number in &mut numbers[partitions.first().cloned().unwrap_or_default()] {
                let goes_on =
                    self.function == Function::DenseRank || *number == 1 && self.function != Function::CumeDist;
                *number += if goes_on { self.last - 1 } else { skipped };
            }
        }
        Ok(numbers)
    }

    /// `sizes` has the size of each row's partition.
    fn results(&self, numbers: Vec<u64>, sizes: impl Iterator<Item = usize>) -> ArrayRef {
        let share: fn((u64, usize)) -> f64 = match self.function {
            Function::CumeDist => |(end, rows)| end as f64 / rows as f64,
            Function::PercentRank => |(rank, rows)| (rank - 1) as f64 / (rows - 1).max(1) as f64,
            _ => return Arc::new(UInt64Array::from(numbers)),
        };
        Arc::new(Float64Array::from_iter_values(numbers.into_iter().zip(sizes).map(share)))
    }
}

/// Each expression's values for all the rows of `batches`.
pub fn columns(exprs: &[PhysicalExprRef], batches: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
    let column = |expr: &PhysicalExprRef| {
        let parts: Vec<_> =
            batches.iter().map(|rows| expr.evaluate(rows)?.into_array(rows.num_rows())).try_collect()?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect_vec())?)
    };
    exprs.iter().map(column).collect()
}

/// The runs of rows with equal keys.
pub fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() { std::iter::once(0..rows).collect() } else { partition(keys)?.ranges() })
}

/// Gives each run of tied rows one number, from its place in its partition and the count of runs before it.
fn of_ties(
    keys: &[ArrayRef],
    partitions: &[Range<usize>],
    number: impl Fn(Range<usize>, usize) -> usize,
) -> Result<Vec<u64>> {
    let rows = partitions.last().map_or(0, |last| last.end);
    let (mut ties, mut numbers) = (runs(keys, rows)?.into_iter().peekable(), Vec::with_capacity(rows));
    for partition in partitions {
        for (earlier, tied) in ties.peeking_take_while(|tied| tied.start < partition.end).enumerate() {
            numbers.resize(tied.end, number(tied.start - partition.start..tied.end - partition.start, earlier) as u64);
        }
    }
    Ok(numbers)
}
