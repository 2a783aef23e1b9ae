//! The one DataFusion window UDF.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{self, PartitionEvaluator, Volatility, WindowUDF, WindowUDFImpl};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Frame, unshared};
use crate::{Signature, to_datafusion};

/// All that a window UDF holds. The UDF's arguments are those of `call`, then the keys that the frame needs, then the
/// constants of the `reader`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowSignature {
    /// A window function or a basic aggregate.
    pub call: Signature,
    /// A scalar function of the aggregate's list and of constants, whose result is given in place of that list.
    pub reader: Option<Signature>,
    pub distinct: bool,
    pub frame: Frame,
    /// Of the first sort key.
    pub descending: bool,
    /// `hive.default.nulls.last`.
    pub nulls_last: bool,
}

impl WindowSignature {
    /// The signature of one of Skep's window UDFs.
    pub fn of_window(udwf: &WindowUDF) -> Option<&Self> {
        udwf.inner().downcast_ref::<Udwf>().map(|udwf| udwf.signature.as_ref())
    }

    fn result(&self) -> DataType {
        self.reader.as_ref().unwrap_or(&self.call).result.to_arrow()
    }

    /// The window UDF with this signature.
    pub fn window(self) -> WindowUDF {
        // DataFusion tells columns apart by name, and does not know the frame.
        let name = self.reader.iter().chain([&self.call]).map(|function| &function.name).join(" of ");
        let name = format!("{name}[{}{}]", if self.distinct { "distinct " } else { "" }, self.frame);
        let accepts = logical_expr::Signature::variadic_any(Volatility::Immutable);
        WindowUDF::new_from_impl(Udwf { name, signature: Arc::new(self), accepts })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udwf {
    name: String,
    signature: Arc<WindowSignature>,
    accepts: logical_expr::Signature,
}

impl WindowUDFImpl for Udwf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &logical_expr::Signature {
        &self.accepts
    }

    fn field(&self, args: WindowUDFFieldArgs) -> DataFusionResult<FieldRef> {
        Ok(Arc::new(Field::new(args.name(), self.signature.result(), true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> DataFusionResult<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator(self.signature.clone())))
    }
}

#[derive(Debug)]
struct Evaluator(Arc<WindowSignature>);

impl PartitionEvaluator for Evaluator {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.0.result()));
        }
        self.0.evaluate(values, std::slice::from_ref(&(0..rows))).and_then(|it| unshared(&it)).map_err(to_datafusion)
    }
}
