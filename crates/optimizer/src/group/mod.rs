//! GROUP BY, without hashing where it can.
//!
//! Most keys are integers from a modest range or strings from a short list. Then a row's keys can be read as the digits
//! of a number, which is the place of its group in an array. Whether that is so shows only in the data, so the
//! operator starts that way, and hashes when it has to. When memory is short, the partial phase sends its groups on,
//! and the final one deals them out to files.

mod hashed;
mod held;
mod packing;
mod ranges;
mod ready;
mod sets;
mod stream;
mod table;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::stream::iter;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use crate::operator::{Operator, Rows, Task};
use ranges::divide;
use stream::Run;

/// All the groups are sent on at once for each grouping set.
const MAX_GROUPING_SETS: usize = 64;

#[derive(Debug)]
pub struct Group(Arc<AggregateExec>);

impl Group {
    pub fn new(plan: &Arc<dyn ExecutionPlan>) -> Option<Self> {
        let aggregate = plan.downcast_ref::<AggregateExec>().filter(|aggregate| suits(aggregate))?;
        Some(Self(Arc::new(aggregate.clone())))
    }
}

impl Operator for Group {
    fn name(&self) -> &'static str {
        "GroupExec"
    }

    fn manner(&self) -> &'static str {
        "Direct"
    }

    fn run(&self, input: SendableRecordBatchStream, task: Task) -> Result<Rows> {
        let (metrics, spills) = (task.metrics(), task.spill_metrics());
        let run = Run { aggregate: Arc::clone(&self.0), context: task.context, metrics, spills, depth: 0 };
        let rows = async move {
            let inputs = match run.aggregate.group_expr().expr().first() {
                Some((key, _)) if run.is_final() => divide(input, Arc::clone(key), &run.context).await?,
                _ => vec![input.boxed()],
            };
            Ok(iter(inputs).map(move |input| run.group(input)).try_flatten())
        };
        Ok(rows.try_flatten_stream().boxed())
    }
}

fn suits(aggregate: &AggregateExec) -> bool {
    let (keys, mode) = (aggregate.group_expr(), *aggregate.mode());
    (mode == AggregateMode::Partial || keys.is_single() && mode != AggregateMode::PartialReduce)
        && keys.groups().len() <= MAX_GROUPING_SETS
        && !keys.expr().is_empty()
        && aggregate.aggr_expr().iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
        && aggregate.filter_expr().iter().all(Option::is_none)
        && aggregate.limit_options().is_none()
        && *aggregate.input_order_mode() == InputOrderMode::Linear
}
