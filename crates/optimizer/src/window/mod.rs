//! Window functions on many partitions at a time.
//!
//! DataFusion's operators work on one partition, or one row, at a time, and the one for frames first reads its whole
//! input without counting the memory. This one takes the same sorted input, holds only the partition that is still
//! arriving, and computes each call over all the partitions of a batch at once. A partition that does not fit goes to a
//! file.

mod calls;
mod large;
mod output;
mod stream;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::StreamExt;
use futures::stream::try_unfold;

use crate::operator::{Operator, Rows, Task};
use calls::Call;
use stream::Windower;

#[derive(Debug)]
pub struct Window {
    partition_by: Vec<PhysicalExprRef>,
    calls: Vec<Call>,
}

impl Window {
    /// For a window on sorted input whose functions are all known here.
    pub fn new(plan: &Arc<dyn ExecutionPlan>) -> Option<Self> {
        let calls = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(bounded) if bounded.input_order_mode == InputOrderMode::Sorted => bounded.window_expr(),
            _ => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let partition_by = calls.first()?.partition_by().to_vec();
        let calls = calls.iter().map(|call| Call::new(call).filter(|_| call.partition_by() == partition_by));
        Some(Self { calls: calls.collect::<Option<_>>()?, partition_by })
    }
}

impl Operator for Window {
    fn name(&self) -> &'static str {
        "WindowExec"
    }

    fn manner(&self) -> &'static str {
        "Batched"
    }

    fn run(&self, input: SendableRecordBatchStream, task: Task) -> Result<Rows> {
        let next = |mut windower: Windower| async { Ok(windower.next().await?.map(|rows| (rows, windower))) };
        Ok(try_unfold(Windower::new(self.partition_by.clone(), self.calls.clone(), input, task), next).boxed())
    }
}
