//! A statement's operators, and what each has cost so far.

use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlan, displayable};
use serde::Serialize;

pub const MAX_PLANS: usize = 4;
const MAX_OPERATORS: usize = 300;
const MAX_DETAIL_BYTES: usize = 400;

#[derive(Clone, Debug, Serialize)]
pub struct Operator {
    /// How many operators lie between it and the result.
    pub depth: usize,
    /// As EXPLAIN has it.
    pub name: String,
    pub detail: String,
    pub rows: Option<usize>,
    /// Processor time, summed over its tasks.
    pub seconds: Option<f64>,
    pub spilled_bytes: Option<usize>,
}

/// Each operator, followed by its inputs.
pub fn operators(plans: &[Arc<dyn ExecutionPlan>]) -> Vec<Operator> {
    let mut pending = Vec::from_iter(plans.iter().rev().map(|plan| (0, plan)));
    let mut found = Vec::new();
    while let Some((depth, plan)) = pending.pop().filter(|_| found.len() < MAX_OPERATORS) {
        found.push(describe(depth, plan.as_ref()));
        pending.extend(plan.children().into_iter().rev().map(|input| (depth + 1, input)));
    }
    found
}

fn describe(depth: usize, plan: &dyn ExecutionPlan) -> Operator {
    let line = displayable(plan).one_line().to_string();
    let (name, detail) = line.trim_end().split_once(':').unwrap_or((line.trim_end(), ""));
    let detail = detail.trim_start();
    let metrics = plan.metrics().unwrap_or_default();
    // A scan counts its time under a name of its own.
    let scanning = metrics.sum_by_name("time_elapsed_processing").map(|time| time.as_usize());
    Operator {
        depth,
        name: name.replace("Exec", ""),
        detail: detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].to_owned(),
        rows: metrics.output_rows(),
        seconds: scanning.max(metrics.elapsed_compute()).map(|nanos| nanos as f64 / 1e9),
        spilled_bytes: metrics.spilled_bytes().filter(|bytes| *bytes > 0),
    }
}
