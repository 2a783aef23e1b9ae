//! The one DataFusion UDF, which runs a declared kernel.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{self, ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Volatility};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_types::{HiveType, Result, bail, error};

use crate::args::Args;
use crate::function::{Kernel, find_declared};
use crate::typed::to_scalar;
use crate::{Typed, from_datafusion, to_datafusion};

/// All that a UDF holds. A plan sent to a worker carries this, and the worker finds the UDF again from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub args: Vec<HiveType>,
    pub result: HiveType,
}

impl Signature {
    /// The signature of one of Skep's scalar UDFs.
    pub fn of_scalar(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref::<Udf>().map(|udf| &udf.signature)
    }

    /// The scalar UDF with this signature.
    pub fn scalar(self) -> Result<ScalarUDF> {
        self.udf(None).map(ScalarUDF::new_from_impl)
    }

    /// The UDF for a call on `args`.
    pub(crate) fn for_call(self, args: &[Typed]) -> Result<ScalarUDF> {
        const MAX_NAMED_NODES: usize = 32;
        let label = args.iter().any(|arg| arg.is_larger_than(MAX_NAMED_NODES)).then(|| {
            let mut hasher = DefaultHasher::new();
            self.hash(&mut hasher);
            args.iter().for_each(|arg| arg.expr.hash(&mut hasher));
            hasher.finish()
        });
        self.udf(label).map(ScalarUDF::new_from_impl)
    }

    /// Runs the kernel on columns that each have so many rows, or one for a constant.
    pub(crate) fn run(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let result = self.clone().udf(None)?.run(columns.into_iter().map(ColumnarValue::Array).collect(), rows)?;
        result.into_array(rows).map_err(from_datafusion)
    }

    fn udf(self, label: Option<u64>) -> Result<Udf> {
        let (kernel, volatile) = find_declared(&self.name)
            .and_then(|function| Some((function.kernel?, function.volatile)))
            .ok_or_else(|| error!(Internal, "no kernel is named {}", self.name))?;
        let volatility = if volatile { Volatility::Volatile } else { Volatility::Immutable };
        let accepts = match self.args.len() {
            0 => logical_expr::Signature::nullary(volatility),
            count => logical_expr::Signature::any(count, volatility),
        };
        let arg_types = self.args.iter().map(HiveType::to_arrow).collect();
        let result_type = self.result.to_arrow();
        Ok(Udf { signature: self, label, kernel, accepts, arg_types, result_type, rows_seen: AtomicU64::new(0) })
    }
}

#[derive(Debug)]
struct Udf {
    signature: Signature,
    /// Names a call on large arguments. DataFusion names every part of an expression whenever it wants a type, so
    /// spelling them out would take cubic time.
    label: Option<u64>,
    kernel: Kernel,
    accepts: logical_expr::Signature,
    arg_types: Vec<DataType>,
    result_type: DataType,
    /// Counted for volatile functions alone.
    rows_seen: AtomicU64,
}

impl Udf {
    fn run(&self, values: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let name = &self.signature.name;
        let volatile = self.accepts.volatility == Volatility::Volatile;
        let rows_before = if volatile { self.rows_seen.fetch_add(rows as u64, Ordering::Relaxed) } else { 0 };
        let constant = !volatile && values.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let arrays: Vec<ArrayRef> =
            values.into_iter().map(|value| value.into_array(1)).try_collect().map_err(from_datafusion)?;
        // Kernels downcast without checking.
        if !arrays.iter().map(|array| array.data_type()).eq(&self.arg_types) {
            let given = arrays.iter().map(|array| array.data_type()).format(", ");
            bail!(Internal, "{name}({}) was given {given}", self.signature.args.iter().format(", "));
        }
        let rows = if constant { 1 } else { rows };
        let args =
            Args { arrays: &arrays, rows, rows_before, types: &self.signature.args, result: &self.signature.result };
        let result = (self.kernel)(&args).map_err(|error| error.context(name))?;
        if result.len() != rows || *result.data_type() != self.result_type {
            bail!(
                Internal,
                "{name} gave {} rows of {} for {rows} of {}",
                result.len(),
                result.data_type(),
                args.result
            );
        }
        Ok(if constant { ColumnarValue::Scalar(to_scalar(&result)?) } else { ColumnarValue::Array(result) })
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.signature.hash(state);
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.signature.name
    }

    /// DataFusion tells columns apart by name, and calls such as casts differ only in their types.
    fn schema_name(&self, args: &[Expr]) -> DataFusionResult<String> {
        let Signature { name, args: types, result } = &self.signature;
        if let Some(label) = self.label {
            return Ok(format!("{name}#{label:x}"));
        }
        let args =
            args.iter().zip(types).format_with(",", |(arg, ty), f| f(&format_args!("{} {ty}", arg.schema_name())));
        Ok(format!("{name}({args}):{result}"))
    }

    fn signature(&self) -> &logical_expr::Signature {
        &self.accepts
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.result_type.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        self.run(args.args, args.number_rows).map_err(to_datafusion)
    }
}
