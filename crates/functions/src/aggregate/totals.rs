//! `count`, `sum`, `avg`, `min`, `max` and the collections.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::is_not_null;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::EmitTo;
use itertools::Itertools;
use skep_types::decimal::{divide_half_up, fits, power_of_ten};
use skep_types::{HiveType, MAX_DECIMAL_PRECISION, Result, Value, bail};

use super::summary::{Summary, fold_frames};
use super::udaf::{Aggregator, Outside};
use super::{SortKey, basic, check_number, is_ordered};
use crate::args::{Args, OrNull};
use crate::call::Call;
use crate::function::{Binder, Function};
use crate::{Typed, convert, literal};

pub(super) const fn aggregate(
    name: &'static str,
    usage: &'static str,
    description: &'static str,
    bind: fn(Call, bool, Vec<SortKey>) -> Result<Typed>,
) -> Function {
    Function::new(name, usage, description, Binder::Aggregate(bind))
}

pub(super) static FUNCTIONS: &[Function] = &[
    aggregate(
        "count",
        "count(*), count(x), count(DISTINCT x, ...)",
        "The number of rows, of values that are not NULL, or of different combinations with no NULL.",
        |call, distinct, _| {
            call.arity(if distinct { 1..=usize::MAX } else { 0..=1 })?;
            count(call.args, distinct)
        },
    ),
    aggregate("approx_distinct", "approx_distinct(x)", "The number of different values, to about 1%.", |call, _, _| {
        call.arity(1..=1)?;
        count(call.args, true)
    }),
    aggregate(
        "sum",
        "sum(x)",
        "The sum of the values. Integers wrap round at 64 bits, and a decimal that overflows is NULL.",
        |call, distinct, _| bind_sum(call, distinct),
    ),
    aggregate("$sum0", "`$sum0`(x)", "The sum of the values, or zero if there are none.", |call, distinct, _| {
        let cx = call.cx;
        let sum = bind_sum(call, distinct)?;
        let zero = convert(Typed::int(0), &sum.ty, cx)?;
        crate::call("coalesce", vec![sum, zero], cx)
    }),
    aggregate("avg", "avg(x)", "The mean of the values. A decimal gains up to four places.", bind_average)
        .kernel(average),
    aggregate("min", "min(x)", "The least value, of any type but a map.", bind_extreme),
    aggregate("max", "max(x)", "The greatest value, of any type but a map.", bind_extreme),
    aggregate("collect_list", "collect_list(x)", "An array of the values that are not NULL.", bind_collect),
    aggregate("collect_set", "collect_set(x)", "An array of the different values that are not NULL.", bind_collect),
    // One value that stands for several, and is NULL if any of them is.
    Function::internal("row_key", |a| {
        let columns: Vec<_> = (0..a.len()).map(|index| a.column(index)).try_collect()?;
        let (views, buffers, _) = BinaryViewArray::from_iter_values(&row_keys(&columns)?).into_parts();
        Ok(Arc::new(BinaryViewArray::try_new(views, buffers, a.nulls())?))
    }),
];

/// Bytes for each row that are equal if the rows are.
pub(crate) fn row_keys(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(columns)?)
}

pub(super) fn count(args: Vec<Typed>, distinct: bool) -> Result<Typed> {
    let counted = match args.as_slice() {
        [value] if distinct && value.ty.is_primitive() && value.ty != HiveType::Void => args,
        _ if distinct => vec![Call::internal("row_key", args, HiveType::Binary)?],
        [value] if !value.is_constant() || value.is_null() => args,
        _ => vec![literal(Value::Integer(1), HiveType::BigInt)?],
    };
    Ok(basic("count", counted, distinct, HiveType::BigInt))
}

fn bind_sum(mut call: Call, distinct: bool) -> Result<Typed> {
    check_number(&call, 0, true)?;
    let ([value], cx) = (call.take()?, call.cx);
    let number = match &value.ty {
        HiveType::Decimal(..) => value,
        ty if ty.is_integer() => convert(value, &HiveType::BigInt, cx)?,
        // Hive adds nothing for text that is no number, yet counts it as a value: the sum of words is 0, not NULL.
        ty if ty.is_text() => {
            let zero = literal(Value::Double(0.0), HiveType::Double)?;
            let number = crate::call("coalesce", vec![convert(value.clone(), &HiveType::Double, cx)?, zero], cx)?;
            crate::call("when", vec![crate::call("isnotnull", vec![value], cx)?, number], cx)?
        }
        _ => convert(value, &HiveType::Double, cx)?,
    };
    Ok(sum(number, distinct))
}

/// The sum of a `bigint`, a `double` or a decimal.
fn sum(number: Typed, distinct: bool) -> Typed {
    let result = match number.ty {
        HiveType::Decimal(precision, scale) => HiveType::Decimal((precision + 10).min(MAX_DECIMAL_PRECISION), scale),
        ref other => other.clone(),
    };
    basic("sum", vec![number], distinct, result)
}

pub(super) fn bind_average(mut call: Call, distinct: bool, _: Vec<SortKey>) -> Result<Typed> {
    check_number(&call, 0, true)?;
    let ([value], cx) = (call.take()?, call.cx);
    let (summed, result) = match value.ty {
        HiveType::Decimal(precision, scale) => {
            let places = (MAX_DECIMAL_PRECISION - precision).min(4);
            (value.ty.clone(), HiveType::Decimal(precision + places, scale + places))
        }
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => (HiveType::BigInt, HiveType::Double),
        _ => (HiveType::Double, HiveType::Double),
    };
    let number = convert(value.clone(), &summed, cx)?;
    let counted = if value.ty.is_numeric() && !distinct { value } else { number.clone() };
    let total = sum(number, distinct);
    let total = if summed == HiveType::BigInt { convert(total, &HiveType::Double, cx)? } else { total };
    Call::internal("avg", vec![total, count(vec![counted], distinct)?], result)
}

/// Divides a sum, which is NULL for no rows, by a count.
fn average(a: &Args) -> Result<ArrayRef> {
    let count = a.long(1);
    let (HiveType::Decimal(_, sum_scale), HiveType::Decimal(_, scale)) = (&a.types[0], a.result) else {
        let sum = a.double(0);
        return a.doubles(&mut |row| Ok(sum.get(row)? / count.get(row)? as f64));
    };
    let (sum, factor) = (a.wide(0), power_of_ten(scale - sum_scale));
    a.wides(&mut |row| {
        let (sum, count) = (sum.get(row)?, i128::from(count.get(row)?));
        // The sum may be too large to scale up, but the mean is not.
        Ok(sum.checked_div(count).or_null()? * factor + divide_half_up(sum % count * factor, count))
    })
}

fn bind_extreme(mut call: Call, _: bool, _: Vec<SortKey>) -> Result<Typed> {
    if !is_ordered(call.ty(0)) {
        bail!(BadArguments, "Cannot support comparison of map<> type or complex type containing map<>");
    }
    let [value] = call.take()?;
    let ty = value.ty.clone();
    let compared = match &ty {
        HiveType::Float => HiveType::Double,
        HiveType::Boolean => HiveType::TinyInt,
        other => other.clone(),
    };
    convert(basic(call.function.name, vec![convert(value, &compared, call.cx)?], false, compared), &ty, call.cx)
}

fn bind_collect(mut call: Call, distinct: bool, _: Vec<SortKey>) -> Result<Typed> {
    if matches!(call.ty(0), HiveType::Union(_)) {
        return Err(call.mismatch(0, "a primitive value, a struct, an array or a map"));
    }
    let [value] = call.take()?;
    Ok(collect(value, distinct || call.function.name == "collect_set"))
}

pub(super) fn collect(value: Typed, distinct: bool) -> Typed {
    let result = HiveType::array(value.ty.clone());
    basic(if distinct { "collect_set" } else { "collect_list" }, vec![value], false, result)
}

/// Each group's number of values that are not NULL.
#[derive(Default)]
pub(super) struct Counts(Vec<i64>);

impl Aggregator for Counts {
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.0.resize(count, 0);
        is_not_null(&values[0])?.values().set_indices().for_each(|row| self.0[groups[row]] += 1);
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.0.resize(count, 0);
        groups.iter().zip(states[0].as_primitive::<Int64Type>().values()).for_each(|(group, n)| self.0[*group] += n);
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(emit)?])
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(emit.take_needed(&mut self.0))))
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }

    fn over_frames(&mut self, values: &[ArrayRef], frames: &[Range<usize>], outside: Outside) -> Result<ArrayRef> {
        let valid = is_not_null(&values[0])?;
        let others: i64 = outside.states().map(|state| state[0].as_primitive::<Int64Type>().value(0)).sum();
        let counts = fold_frames(frames, 0, |count, row| *count += i64::from(valid.value(row)), |a, b| *a += b);
        Ok(Arc::new(Int64Array::from_iter_values(counts.into_iter().map(|count| count + others))))
    }
}

/// The state is the sum, and 1 if there has been a value.
pub(super) struct IntegerSum;

impl Summary<2> for IntegerSum {
    type Type = Int64Type;

    fn add(state: &mut [i64; 2], value: i64, _: i64) {
        Self::merge(state, [value, 1]);
    }

    fn merge(state: &mut [i64; 2], [sum, any]: [i64; 2]) {
        *state = [state[0].wrapping_add(sum), state[1] | any];
    }

    fn finish(&self, states: Vec<[i64; 2]>) -> Result<ArrayRef> {
        Ok(Arc::new(states.into_iter().map(|[sum, any]| (any > 0).then_some(sum)).collect::<Int64Array>()))
    }
}

/// The state is the sum and the count.
pub(super) struct DoubleSum;

impl Summary<2> for DoubleSum {
    type Type = Float64Type;

    fn add(state: &mut [f64; 2], value: f64, _: f64) {
        Self::merge(state, [value, 1.0]);
    }

    fn merge(state: &mut [f64; 2], [sum, count]: [f64; 2]) {
        *state = [state[0] + sum, state[1] + count];
    }

    fn finish(&self, states: Vec<[f64; 2]>) -> Result<ArrayRef> {
        Ok(counted_doubles(states))
    }
}

/// Each value, or NULL where its count is zero.
pub(super) fn counted_doubles(states: Vec<[f64; 2]>) -> ArrayRef {
    Arc::new(states.into_iter().map(|[value, count]| (count > 0.0).then_some(value)).collect::<Float64Array>())
}

/// The state is the sum's low 128 bits, and a word whose lowest bit says that there has been a value and whose others
/// count the carries out of the sum. So whether a sum overflows does not depend on the order of its rows.
pub(super) struct DecimalSum {
    pub precision: u8,
    pub scale: u8,
}

impl Summary<2> for DecimalSum {
    type Type = Decimal128Type;

    #[inline]
    fn add([sum, status]: &mut [i128; 2], value: i128, _: i128) {
        *status |= 1;
        let overflowed;
        (*sum, overflowed) = sum.overflowing_add(value);
        if overflowed {
            std::hint::cold_path();
            *status += 2 * value.signum();
        }
    }

    fn merge(state: &mut [i128; 2], [sum, status]: [i128; 2]) {
        if status != 0 {
            Self::add(state, sum, 0);
            state[1] += status & !1;
        }
    }

    fn finish(&self, states: Vec<[i128; 2]>) -> Result<ArrayRef> {
        let sums = states.into_iter().map(|[sum, status]| (status == 1 && fits(sum, self.precision)).then_some(sum));
        Ok(Arc::new(sums.collect::<Decimal128Array>().with_precision_and_scale(self.precision, self.scale as i8)?))
    }
}
