//! Casts between primitive types.

use std::array::from_fn;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, AsArray, BooleanArray, Decimal128Array, Int8Array, PrimitiveArray, StringViewArray,
    StringViewBuilder, make_view, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};

use super::Rules;
use crate::text::{self, Digits, Printer};
use crate::time::{self, Zone};
use crate::{HiveType, NANOS_PER_SECOND, Result, decimal};

/// Five million years: a timestamp's days must fit 32 bits.
const TIMESTAMP_LIMIT: u128 = 1_826_000_000 * time::NANOS_PER_DAY as u128;

/// The pair has passed `can_cast`.
pub(super) fn cast(array: &ArrayRef, from: &HiveType, to: &HiveType, rules: Rules) -> Result<ArrayRef> {
    Ok(match from {
        _ if to.is_text() => Arc::new(fit(to_string(array, from, rules.zone)?, to)),
        HiveType::Boolean => from_integers(&ones_and_zeros(array.as_boolean()), to),
        HiveType::TinyInt => from_integers(array.as_primitive::<Int8Type>(), to),
        HiveType::SmallInt => from_integers(array.as_primitive::<Int16Type>(), to),
        HiveType::Int => from_integers(array.as_primitive::<Int32Type>(), to),
        HiveType::BigInt => from_integers(array.as_primitive::<Int64Type>(), to),
        HiveType::Float => from_floats(array.as_primitive::<Float32Type>(), decimal::from_f32, to),
        HiveType::Double => from_floats(array.as_primitive::<Float64Type>(), decimal::from_f64, to),
        HiveType::Decimal(precision, scale) => from_decimals(array.as_primitive(), *precision, *scale, to),
        HiveType::Date if to.is_temporal() => {
            from_timestamps(&array.as_primitive::<Date32Type>().unary(time::midnight), to, rules)
        }
        HiveType::Timestamp => from_timestamps(array.as_primitive(), to, rules),
        HiveType::TimestampLocalTz => {
            let local = array.as_primitive::<Decimal128Type>().unary(|instant| rules.zone.to_local(instant));
            from_timestamps(&local, to, rules)
        }
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
            from_strings(array.as_string_view(), from, to, rules)
        }
        _ => new_null_array(&to.to_arrow(), array.len()),
    })
}

fn ones_and_zeros(booleans: &BooleanArray) -> Int8Array {
    static BITS: LazyLock<[[i8; 8]; 256]> = LazyLock::new(|| from_fn(|byte| from_fn(|bit| (byte >> bit & 1) as i8)));
    let bits = &*BITS;
    let mut values =
        booleans.values().sliced().iter().map(|byte| bits[usize::from(*byte)]).collect::<Vec<_>>().into_flattened();
    values.truncate(booleans.len());
    Int8Array::new(values.into(), booleans.nulls().cloned())
}

fn typed<T: ArrowPrimitiveType>(array: PrimitiveArray<T>, ty: &HiveType) -> ArrayRef {
    Arc::new(array.with_data_type(ty.to_arrow()))
}

/// Maps every value, NULL or not, with a function that may fail.
#[inline]
fn checked<A: ArrayAccessor, T: ArrowPrimitiveType>(
    array: A,
    to: &HiveType,
    convert: impl Fn(A::Item) -> Option<T::Native>,
) -> ArrayRef {
    let mut values = Vec::with_capacity(array.len());
    let valid = BooleanBuffer::collect_bool(array.len(), |row| {
        let value = convert(array.value(row));
        values.push(value.unwrap_or_default());
        value.is_some()
    });
    let nulls = NullBuffer::union(array.nulls(), Some(&NullBuffer::new(valid))).filter(|nulls| nulls.null_count() > 0);
    typed(PrimitiveArray::<T>::new(values.into(), nulls), to)
}

/// A value out of the integer type's range becomes NULL.
fn checked_integers<A: ArrayAccessor>(array: A, to: &HiveType, convert: impl Fn(A::Item) -> Option<i64>) -> ArrayRef {
    match to {
        HiveType::TinyInt => checked::<A, Int8Type>(array, to, |value| convert(value)?.try_into().ok()),
        HiveType::SmallInt => checked::<A, Int16Type>(array, to, |value| convert(value)?.try_into().ok()),
        HiveType::Int => checked::<A, Int32Type>(array, to, |value| convert(value)?.try_into().ok()),
        _ => checked::<A, Int64Type>(array, to, convert),
    }
}

fn checked_timestamps<A: ArrayAccessor>(array: A, nanos: impl Fn(A::Item) -> Option<i128>) -> ArrayRef {
    let in_range = |value| nanos(value).filter(|nanos| nanos.unsigned_abs() < TIMESTAMP_LIMIT);
    checked::<A, Decimal128Type>(array, &HiveType::Timestamp, in_range)
}

/// Integers wrap round, as in Java.
fn from_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &PrimitiveArray<T>, to: &HiveType) -> ArrayRef {
    let wide = |value: T::Native| -> i64 { value.into() };
    match *to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(array, |value| wide(value) != 0)),
        HiveType::TinyInt => Arc::new(array.unary::<_, Int8Type>(|value| wide(value) as i8)),
        HiveType::SmallInt => Arc::new(array.unary::<_, Int16Type>(|value| wide(value) as i16)),
        HiveType::Int => Arc::new(array.unary::<_, Int32Type>(|value| wide(value) as i32)),
        HiveType::BigInt => Arc::new(array.unary::<_, Int64Type>(wide)),
        HiveType::Float => Arc::new(array.unary::<_, Float32Type>(|value| wide(value) as f32)),
        HiveType::Double => Arc::new(array.unary::<_, Float64Type>(|value| wide(value) as f64)),
        HiveType::Decimal(precision, scale) => {
            let (factor, whole_digits) = (decimal::power_of_ten(scale), precision.saturating_sub(scale));
            if decimal::fits(1 << (8 * size_of::<T::Native>() - 1), whole_digits) {
                return typed(array.unary::<_, Decimal128Type>(|value| i128::from(wide(value)) * factor), to);
            }
            checked::<_, Decimal128Type>(array, to, |value| {
                decimal::fits(wide(value).into(), whole_digits).then(|| i128::from(wide(value)) * factor)
            })
        }
        _ => checked_timestamps(array, |value| Some(i128::from(wide(value)) * 1_000_000)),
    }
}

/// Floats saturate at `int` or `bigint`, as in Java, and wrap from there.
fn from_floats<T: ArrowPrimitiveType<Native: Into<f64>>>(
    array: &PrimitiveArray<T>,
    to_decimal: impl Fn(T::Native, u8, u8) -> Option<i128>,
    to: &HiveType,
) -> ArrayRef {
    let wide = |value: T::Native| -> f64 { value.into() };
    match *to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(array, |value| wide(value) != 0.0)),
        HiveType::TinyInt => Arc::new(array.unary::<_, Int8Type>(|value| wide(value) as i32 as i8)),
        HiveType::SmallInt => Arc::new(array.unary::<_, Int16Type>(|value| wide(value) as i32 as i16)),
        HiveType::Int => Arc::new(array.unary::<_, Int32Type>(|value| wide(value) as i32)),
        HiveType::BigInt => Arc::new(array.unary::<_, Int64Type>(|value| wide(value) as i64)),
        HiveType::Float => Arc::new(array.unary::<_, Float32Type>(|value| wide(value) as f32)),
        HiveType::Double => Arc::new(array.unary::<_, Float64Type>(wide)),
        HiveType::Decimal(precision, scale) => {
            checked::<_, Decimal128Type>(array, to, |value| to_decimal(value, precision, scale))
        }
        _ => checked_timestamps(array, |value| {
            let Digits { digits, exponent } = Digits::of_double(wide(value))?;
            seconds_to_nanos(digits.into(), -exponent)
        }),
    }
}

/// Digits beyond nanoseconds are dropped.
fn seconds_to_nanos(digits: i128, scale: i32) -> Option<i128> {
    match scale {
        ..=9 => decimal::rescale(digits, scale, 9),
        _ => Some(digits / decimal::power_of_ten(u8::try_from(scale - 9).unwrap_or(u8::MAX))),
    }
}

fn from_decimals(array: &Decimal128Array, from_precision: u8, from_scale: u8, to: &HiveType) -> ArrayRef {
    match *to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(array, |digits| digits != 0)),
        HiveType::Float => Arc::new(array.unary::<_, Float32Type>(|digits| decimal::to_f32(digits, from_scale))),
        HiveType::Double => Arc::new(array.unary::<_, Float64Type>(|digits| decimal::to_f64(digits, from_scale))),
        HiveType::Decimal(precision, scale)
            if scale >= from_scale && precision + from_scale >= from_precision + scale =>
        {
            match decimal::power_of_ten(scale - from_scale) {
                1 => typed(array.clone(), to),
                factor => typed(array.unary::<_, Decimal128Type>(|digits| digits.wrapping_mul(factor)), to),
            }
        }
        HiveType::Decimal(precision, scale) => checked::<_, Decimal128Type>(array, to, |digits| {
            decimal::convert(digits, from_scale.into(), precision, scale)
        }),
        HiveType::Timestamp => checked_timestamps(array, |digits| seconds_to_nanos(digits, from_scale.into())),
        _ => {
            let unit = decimal::power_of_ten(from_scale);
            checked_integers(array, to, |digits| match (i64::try_from(digits), i64::try_from(unit)) {
                (Ok(digits), Ok(unit)) => Some(digits / unit),
                _ => (digits / unit).try_into().ok(),
            })
        }
    }
}

fn from_timestamps(array: &Decimal128Array, to: &HiveType, rules: Rules) -> ArrayRef {
    let with_fraction = |nanos| {
        let (seconds, nanos) = time::split_seconds(nanos);
        seconds as f64 + f64::from(nanos) / NANOS_PER_SECOND as f64
    };
    let instant = |local| if rules.explicit { rules.zone.to_instant(local) } else { local };
    let seconds = |local| time::split_seconds(instant(local)).0;
    let double = |local| if rules.explicit { seconds(local) as f64 } else { with_fraction(local) };
    match *to {
        HiveType::Timestamp => typed(array.clone(), to),
        HiveType::TimestampLocalTz => typed(array.unary::<_, Decimal128Type>(|local| rules.zone.to_instant(local)), to),
        HiveType::Date => Arc::new(array.unary::<_, Date32Type>(|local| time::split_days(local).0)),
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(array, |local| instant(local) != 0)),
        HiveType::Float => Arc::new(array.unary::<_, Float32Type>(|local| double(local) as f32)),
        HiveType::Double => Arc::new(array.unary::<_, Float64Type>(double)),
        HiveType::Decimal(precision, scale) => checked::<_, Decimal128Type>(array, to, |local| {
            Digits::of_double(with_fraction(local))?.to_decimal(precision, scale)
        }),
        _ if rules.explicit => checked_integers(array, to, |local| Some(seconds(local))),
        _ => from_integers(&array.unary::<_, Int64Type>(seconds), to),
    }
}

fn from_strings(array: &StringViewArray, from: &HiveType, to: &HiveType, rules: Rules) -> ArrayRef {
    let bytes = &array.clone().to_binary_view();
    match *to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(array, |text| {
            !["false", "no", "off", "0", ""].iter().any(|word| text.eq_ignore_ascii_case(word))
        })),
        HiveType::Float => checked::<_, Float32Type>(bytes, to, text::parse_float),
        HiveType::Double => checked::<_, Float64Type>(bytes, to, text::parse_double),
        HiveType::Decimal(precision, scale) => {
            checked::<_, Decimal128Type>(bytes, to, |text| text::parse_decimal(text, precision, scale))
        }
        HiveType::Binary => match *from {
            HiveType::Char(length) => Arc::new(
                build_strings(array, |row, out| text::write_padded(array.value(row), length, out)).to_binary_view(),
            ),
            _ => Arc::new(bytes.clone()),
        },
        HiveType::Date => checked::<_, Date32Type>(bytes, to, |text| {
            text::parse_date(text).or_else(|| Some(time::split_days(text::parse_timestamp(text)?).0))
        }),
        HiveType::Timestamp => checked::<_, Decimal128Type>(bytes, to, text::parse_timestamp),
        HiveType::TimestampLocalTz => {
            checked::<_, Decimal128Type>(bytes, to, |text| text::parse_zoned(text, rules.zone))
        }
        HiveType::IntervalYearMonth => checked::<_, Int32Type>(bytes, to, text::parse_year_month),
        HiveType::IntervalDayTime => checked::<_, Decimal128Type>(bytes, to, text::parse_day_time),
        _ => checked_integers(bytes, to, |text| text::parse_integer(text.trim_ascii())),
    }
}

/// The text that `write` gives for each of an array's values. Invalid UTF-8 is replaced, as in Java.
fn build_strings(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>)) -> StringViewArray {
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut text = Vec::new();
    for row in 0..array.len() {
        if array.is_null(row) {
            builder.append_null();
            continue;
        }
        text.clear();
        write(row, &mut text);
        match str::from_utf8(&text) {
            Ok(valid) => builder.append_value(valid),
            Err(_) => builder.append_value(String::from_utf8_lossy(&text)),
        }
    }
    builder.finish()
}

fn to_string(array: &ArrayRef, from: &HiveType, zone: &Zone) -> Result<StringViewArray> {
    if from.is_text() {
        return Ok(array.as_string_view().clone());
    }
    if let Some(booleans) = array.as_boolean_opt() {
        return Ok(booleans.iter().map(|value| value.map(|value| if value { "TRUE" } else { "FALSE" })).collect());
    }
    if let Some(Ok(valid)) = array.as_binary_view_opt().map(|bytes| bytes.clone().to_string_view()) {
        return Ok(valid);
    }
    let printer = Printer::new(array, from, zone)?;
    Ok(build_strings(array, |row, out| printer.write(row, out)))
}

/// Cuts strings to a `varchar` or a `char` without copying them.
fn fit(array: StringViewArray, ty: &HiveType) -> StringViewArray {
    if *ty == HiveType::String {
        return array;
    }
    let shortened = |(view, text): (&u128, &[u8])| match text::fitted_length(text, ty) {
        length if length == text.len() => *view,
        length => make_view(&text[..length], (view >> 64) as u32, (view >> 96) as u32),
    };
    let views = array.views().iter().zip(array.bytes_iter()).map(shortened).collect();
    // SAFETY: each view is a valid one, cut at a character's start.
    unsafe { StringViewArray::new_unchecked(views, array.data_buffers().to_vec(), array.nulls().cloned()) }
}
