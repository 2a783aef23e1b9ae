//! Decimal arithmetic: Hive's result types, rounding half up, and NULL on overflow.
//!
//! Sums and products first run a loop with no branch, which is right if the types rule out overflow or every value
//! fits 64 bits. Only batches for which neither holds go row by row through 256 bits.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, i256};
use skep_types::decimal::{divide_half_up, fits, power_of_ten, strip_zeros};
use skep_types::{HiveType, MAX_DECIMAL_PRECISION, Result, Value};

use crate::Typed;
use crate::args::{Args, OrNull};
use crate::call::Call;
use crate::coercion::exact_digits;

/// When a result needs more than 38 digits, its scale gives way, but not below this.
const MIN_REDUCED_SCALE: u8 = 6;
/// The most digits that always fit 64 bits.
const NARROW_DIGITS: u8 = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Modulo,
}

/// Binds an operator on decimals, or on a decimal and an integer.
pub(super) fn bind(mut call: Call, operation: Arithmetic) -> Result<Typed> {
    let is_sum = matches!(operation, Arithmetic::Add | Arithmetic::Subtract);
    let trimmed = is_sum && !call.args.iter().all(Typed::is_constant);
    let [(precision_a, scale_a), (precision_b, scale_b)] =
        [0, 1].map(|index| operand_digits(&call.args[index], trimmed));
    let (whole_a, whole_b, finer) = (precision_a - scale_a, precision_b - scale_b, scale_a.max(scale_b));
    let (whole, scale) = match operation {
        Arithmetic::Add | Arithmetic::Subtract => (whole_a.max(whole_b) + 1, finer),
        Arithmetic::Multiply => (whole_a + whole_b + 1, scale_a + scale_b),
        Arithmetic::Divide => (whole_a + scale_b, MIN_REDUCED_SCALE.max(scale_a + precision_b + 1)),
        Arithmetic::Remainder => (whole_a.min(whole_b), finer),
        Arithmetic::Modulo => (whole_a.max(whole_b).min(MAX_DECIMAL_PRECISION - finer), finer),
    };
    let reduced = scale.min(MAX_DECIMAL_PRECISION.saturating_sub(whole).max(MIN_REDUCED_SCALE));
    for (index, ty) in
        [HiveType::Decimal(precision_a, scale_a), HiveType::Decimal(precision_b, scale_b)].into_iter().enumerate()
    {
        let operand = &mut call.args[index];
        // Arrow's cast would check the digits of each value.
        if operand.ty.is_integer() && !operand.is_constant() {
            *operand = Call::internal("cast", vec![operand.clone()], ty.clone())?;
        }
        call.convert(index, &ty)?;
    }
    if is_sum {
        // A constant is scaled once here, not in every row.
        for (index, whole) in [(0, whole_a), (1, whole_b)] {
            if call.args[index].is_constant() && whole + finer <= MAX_DECIMAL_PRECISION {
                call.convert(index, &HiveType::Decimal(whole + finer, finer))?;
            }
        }
    }
    call.returns(HiveType::Decimal((whole + reduced).clamp(1, MAX_DECIMAL_PRECISION), reduced))
}

/// An integer literal has only as many digits as it shows. So has a decimal constant, if `trimmed`.
fn operand_digits(operand: &Typed, trimmed: bool) -> (u8, u8) {
    let shown = |digits: i128| digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    match (operand.constant(), digits(&operand.ty)) {
        (Some(Value::Integer(value)), _) if !operand.is_computed() => (shown(value.into()), 0),
        (Some(Value::Decimal(value)), (_, scale)) if trimmed => {
            let (value, scale) = strip_zeros(value, scale);
            (shown(value).max(scale), scale)
        }
        (_, declared) => declared,
    }
}

fn digits(ty: &HiveType) -> (u8, u8) {
    exact_digits(ty).unwrap_or((MAX_DECIMAL_PRECISION, 0))
}

/// The precision and scale of the two operands and the result.
fn shapes(a: &Args) -> [(u8, u8); 3] {
    [&a.types[0], &a.types[1], a.result].map(digits)
}

/// The sum, or with a `sign` of -1 the difference.
pub(super) fn add(a: &Args, sign: i128) -> Result<ArrayRef> {
    let [(precision_a, scale_a), (precision_b, scale_b), (precision, scale)] = shapes(a);
    let finer = scale_a.max(scale_b);
    let (factor_a, factor_b) = (power_of_ten(finer - scale_a), sign * power_of_ten(finer - scale_b));
    let cannot_overflow = (precision_a - scale_a).max(precision_b - scale_b) + finer < precision;
    if scale == finer && (cannot_overflow || (scale_a.abs_diff(scale_b) <= NARROW_DIGITS && all_narrow(a))) {
        return Ok(Arc::new(match (factor_a, factor_b) {
            (1, 1) => a.zip::<Decimal128Type>(i128::wrapping_add),
            (1, -1) => a.zip::<Decimal128Type>(i128::wrapping_sub),
            _ => a.zip::<Decimal128Type>(|x, y| x.wrapping_mul(factor_a).wrapping_add(y.wrapping_mul(factor_b))),
        }));
    }
    exactly(a, |x, y| reduce(product(x, factor_a).checked_add(product(y, factor_b))?, finer - scale))
}

pub(super) fn multiply(a: &Args) -> Result<ArrayRef> {
    let [(precision_a, scale_a), (precision_b, scale_b), (precision, scale)] = shapes(a);
    if scale == scale_a + scale_b {
        // Two 64-bit factors make less than 10^38.
        if precision_a.max(precision_b) <= NARROW_DIGITS {
            return Ok(Arc::new(a.zip::<Decimal128Type>(narrow_product)));
        }
        if precision_a + precision_b <= precision {
            return Ok(Arc::new(a.zip::<Decimal128Type>(i128::wrapping_mul)));
        }
        if all_narrow(a) {
            return Ok(Arc::new(a.zip::<Decimal128Type>(narrow_product)));
        }
    }
    exactly(a, |x, y| reduce(product(x, y), scale_a + scale_b - scale))
}

pub(super) fn divide(a: &Args) -> Result<ArrayRef> {
    let [(_, scale_a), (_, scale_b), (_, scale)] = shapes(a);
    // The result's scale is never so small that this is negative.
    let factor = wide_power((scale + scale_b).saturating_sub(scale_a));
    let narrow_factor = factor.to_i128().and_then(|factor| i64::try_from(factor).ok());
    exactly(a, |x, y| match (i64::try_from(x), narrow_factor) {
        (Ok(x), Some(factor)) if y != 0 => {
            Some(divide_half_up(i128::from(x) * i128::from(factor), y.abs()) * y.signum())
        }
        // A dividend that overflows 256 bits has a quotient of more than 38 digits.
        _ => quotient(i256::from_i128(x * y.signum()).checked_mul(factor)?, i256::from_i128(y.abs())),
    })
}

pub(super) fn remainder(a: &Args, positive: bool) -> Result<ArrayRef> {
    let [(_, scale_a), (_, scale_b), (_, scale)] = shapes(a);
    let (factor_a, factor_b) = (power_of_ten(scale - scale_a), power_of_ten(scale - scale_b));
    if scale_a.abs_diff(scale_b) <= NARROW_DIGITS && all_narrow(a) {
        return exactly(a, |x, y| {
            let (dividend, divisor) = (narrow_product(x, factor_a), narrow_product(y, factor_b));
            let left = match (i64::try_from(dividend), i64::try_from(divisor)) {
                (Ok(dividend), Ok(divisor @ 1..)) => i128::from(dividend % divisor),
                _ => dividend.checked_rem(divisor)?,
            };
            Some(if positive && left != 0 && (left < 0) != (divisor < 0) { left + divisor } else { left })
        });
    }
    exactly(a, |x, y| {
        let divisor = product(y, factor_b);
        let left = product(x, factor_a).checked_rem(divisor)?;
        if positive { left.checked_add(divisor)?.checked_rem(divisor)? } else { left }.to_i128()
    })
}

#[inline]
fn narrow_product(x: i128, y: i128) -> i128 {
    i128::from(x as i64) * i128::from(y as i64)
}

/// Whether every value of both operands fits 64 bits.
fn all_narrow(a: &Args) -> bool {
    let excess = |value: &i128| (value >> 64) as i64 ^ (*value as i64 >> 63);
    (0..2).all(|index| {
        digits(&a.types[index]).0 <= NARROW_DIGITS
            || a.wide(index).array.values().iter().fold(0, |any, value| any | excess(value)) == 0
    })
}

fn exactly(a: &Args, apply: impl Fn(i128, i128) -> Option<i128>) -> Result<ArrayRef> {
    let (left, right, (precision, _)) = (a.wide(0), a.wide(1), digits(a.result));
    a.wides(&mut |row| apply(left.get(row)?, right.get(row)?).filter(|digits| fits(*digits, precision)).or_null())
}

fn product(x: i128, y: i128) -> i256 {
    i256::from_i128(x).wrapping_mul(i256::from_i128(y))
}

/// Ten to a power of at most 76.
fn wide_power(exponent: u8) -> i256 {
    product(power_of_ten(exponent / 2), power_of_ten(exponent - exponent / 2))
}

/// Rounds away the last `dropped` digits.
fn reduce(digits: i256, dropped: u8) -> Option<i128> {
    if dropped == 0 { digits.to_i128() } else { quotient(digits, wide_power(dropped)) }
}

/// Divides by a number that is not negative, rounding half away from zero.
fn quotient(dividend: i256, divisor: i256) -> Option<i128> {
    if let (Some(dividend), Some(divisor @ 1..)) = (dividend.to_i128(), divisor.to_i128()) {
        return Some(divide_half_up(dividend, divisor));
    }
    let (whole, left) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?.wrapping_abs());
    let carry = if left >= divisor.wrapping_sub(left) { dividend.signum() } else { i256::ZERO };
    whole.checked_add(carry)?.to_i128()
}
