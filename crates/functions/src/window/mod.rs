//! Window functions, and aggregates over windows.
//!
//! The rank family is DataFusion's, which streams. The rest take a whole partition at once, or a stretch of one that is
//! too large, and work on its columns, with frames found by Hive's rules.

mod evaluate;
mod frames;
mod stretches;
mod udwf;

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, rank, row_number};
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunction};
use datafusion::logical_expr::{self, Expr, WindowUDF};
pub use evaluate::{shared_elements, unshared};
pub use frames::{Bound, Frame};
use skep_types::{HiveType, Result, bail};
pub use stretches::{Stretch, Stretches};
pub use udwf::WindowSignature;

use crate::aggregate::{self, is_ordered};
use crate::call::{Call, Param};
use crate::function::{Binder, Function};
use crate::{Context, Signature, SortKey, Typed};

const fn function(
    name: &'static str,
    usage: &'static str,
    description: &'static str,
    bind: fn(Call, WindowSpec) -> Result<Typed>,
) -> Function {
    Function::new(name, usage, description, Binder::Window(bind))
}

pub(crate) static FUNCTIONS: &[Function] = &[
    function("row_number", "row_number()", "The row's place in its partition, from 1.", |call, spec| {
        bind_rank(call, spec, row_number::row_number_udwf(), HiveType::Int)
    }),
    function(
        "rank",
        "rank(), rank(value, ...) WITHIN GROUP (ORDER BY key, ...)",
        "One more than the number of rows that sort before this one, or before the given values.",
        |call, spec| bind_rank(call, spec, rank::rank_udwf(), HiveType::Int),
    ),
    function(
        "dense_rank",
        "dense_rank(), dense_rank(value, ...) WITHIN GROUP (ORDER BY key, ...)",
        "The rank, with no gaps after ties.",
        |call, spec| bind_rank(call, spec, rank::dense_rank_udwf(), HiveType::Int),
    ),
    function(
        "percent_rank",
        "percent_rank(), percent_rank(value, ...) WITHIN GROUP (ORDER BY key, ...)",
        "The share of the other rows that sort before this one, or before the given values.",
        |call, spec| bind_rank(call, spec, rank::percent_rank_udwf(), HiveType::Double),
    ),
    function(
        "cume_dist",
        "cume_dist(), cume_dist(value, ...) WITHIN GROUP (ORDER BY key, ...)",
        "The share of the rows that sort before or with this one, or the given values.",
        |call, spec| bind_rank(call, spec, cume_dist::cume_dist_udwf(), HiveType::Double),
    ),
    function(
        "ntile",
        "ntile(n)",
        "Which of `n` nearly equal runs of the partition holds the row.",
        |mut call, spec| {
            call.coerce(&[Param::Int])?;
            bind_own(call, WindowSpec { frame: Some(Frame::WHOLE), ..spec }, HiveType::Int)
        },
    ),
    function("lead", "lead(x[, n[, default]])", "The value `n` rows later, or 1, in the partition.", bind_shift),
    function("lag", "lag(x[, n[, default]])", "The value `n` rows earlier, or 1, in the partition.", bind_shift),
    function("first_value", "first_value(x[, skip_nulls])", "The value in the frame's first row.", bind_edge),
    function("last_value", "last_value(x[, skip_nulls])", "The value in the frame's last row.", bind_edge),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowSpec {
    pub partition: Vec<Typed>,
    pub order: Vec<SortKey>,
    pub frame: Option<Frame>,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub within_group: Vec<SortKey>,
}

/// Binds a call with an OVER clause. The result may hold several window functions under scalar calls.
pub fn window(name: &str, args: Vec<Typed>, spec: WindowSpec, cx: &Context) -> Result<Typed> {
    let call = Call::new(name, args, cx)?;
    let name = call.function.name;
    if spec.ignore_nulls && !matches!(name, "first_value" | "last_value") {
        bail!(Semantic, "Function {name} does not support null treatment");
    }
    if let Some(key) = spec.order.iter().map(|key| &key.key).chain(&spec.partition).find(|key| !is_ordered(&key.ty)) {
        bail!(Semantic, "A window cannot be partitioned or ordered by a value of type {}", key.ty);
    }
    spec.frame.map_or(Ok(()), |frame| frame.check(&spec.order))?;
    match call.function.binder {
        Binder::Window(bind) if spec.within_group.is_empty() => bind(call, spec),
        _ => {
            // Hive gives an exact percentile the whole partition.
            let whole = matches!(name, "percentile_cont" | "percentile_disc");
            let spec = WindowSpec { frame: spec.frame.or(whole.then_some(Frame::WHOLE)), ..spec };
            let bound = aggregate::bind(call, spec.distinct, spec.within_group.clone())?;
            let (bound, reader) = without_reader(bound);
            aggregate::replace_basic(bound, |signature, args, distinct| {
                spec.apply_own(signature.clone(), args, distinct, reader.clone(), cx).map(Some)
            })
        }
    }
}

/// A scalar function, and the constants that follow its first argument.
type Reader = (Signature, Vec<Expr>);

/// Takes off a function, such as a percentile, that reads an aggregate's list. The window applies it before each row
/// would get a copy of that list.
fn without_reader(bound: Typed) -> (Typed, Option<Reader>) {
    if let Expr::ScalarFunction(ScalarFunction { func, args }) = &bound.expr
        && let Some(reader) = Signature::of_scalar(func)
        && let ([HiveType::Array(_), ..], [list @ Expr::AggregateFunction(_), constants @ ..]) =
            (&*reader.args, &**args)
        && constants.iter().all(|constant| matches!(constant, Expr::Literal(..)))
    {
        return (Typed::new(list.clone(), bound.ty), Some((reader.clone(), constants.to_vec())));
    }
    (bound, None)
}

impl WindowSpec {
    fn apply(&self, function: Arc<WindowUDF>, args: Vec<Expr>) -> Expr {
        let mut call = WindowFunction::new(function, args);
        let partition = self.partition.iter().filter(|key| !key.is_constant());
        call.params.partition_by = partition.map(|key| key.expr.clone()).collect();
        let order = self.order.iter().filter(|key| !key.key.is_constant());
        call.params.order_by = order.map(|key| key.key.expr.clone().sort(!key.descending, key.nulls_first)).collect();
        call.into()
    }

    fn apply_own(
        &self,
        call: Signature,
        mut args: Vec<Expr>,
        distinct: bool,
        reader: Option<Reader>,
        cx: &Context,
    ) -> Result<Expr> {
        let frame = self.frame.unwrap_or(if self.order.is_empty() { Frame::WHOLE } else { Frame::RUNNING });
        args.extend(frame.keys(&self.order, cx)?);
        let (reader, constants) = reader.unzip();
        args.extend(constants.unwrap_or_default());
        let descending = self.order.first().is_some_and(|key| key.descending);
        let nulls_last = cx.settings.flag("hive.default.nulls.last");
        Ok(self
            .apply(Arc::new(WindowSignature { call, reader, distinct, frame, descending, nulls_last }.window()), args))
    }
}

/// Hive ignores the arguments of these, and their frames.
fn bind_rank(call: Call, spec: WindowSpec, function: Arc<WindowUDF>, result: HiveType) -> Result<Typed> {
    if call.function.name == "row_number" {
        call.arity(0..=0)?;
    }
    let rank = spec.apply(function, Vec::new());
    Ok(Typed::new(if result == HiveType::Int { logical_expr::cast(rank, result.to_arrow()) } else { rank }, result))
}

fn bind_own(call: Call, spec: WindowSpec, result: HiveType) -> Result<Typed> {
    let (exprs, args) = call.args.into_iter().map(|arg| (arg.expr, arg.ty)).unzip();
    let signature = Signature { name: call.function.name.to_owned(), args, result: result.clone() };
    Ok(Typed::new(spec.apply_own(signature, exprs, false, None, call.cx)?, result))
}

fn bind_shift(mut call: Call, spec: WindowSpec) -> Result<Typed> {
    call.coerce(&[Param::Any, Param::IntOr(1), Param::Optional, Param::Any])?;
    if call.args[1].constant_integer().is_none_or(|rows| rows < 0) {
        return Err(call.wrong("the number of rows must be a constant, and not negative"));
    }
    let ty = call.ty(0).clone();
    call.convert(2, &ty)?;
    bind_own(call, WindowSpec { frame: Some(Frame::WHOLE), ..spec }, ty)
}

fn bind_edge(mut call: Call, spec: WindowSpec) -> Result<Typed> {
    call.coerce(&[Param::Any, Param::Optional, Param::Boolean])?;
    if call.args.len() == 1 {
        call.args.push(Typed::boolean(spec.ignore_nulls));
    }
    let ty = call.ty(0).clone();
    bind_own(call, spec, ty)
}
