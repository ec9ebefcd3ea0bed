//! Exact arithmetic on decimal text, with PostgreSQL's rules for the scale of a result.
//!
//! Each operation is written once, over any integer type. It runs on `i128`, which holds everyday
//! numbers without the heap, and again on big integers if that overflows.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::num_traits::{CheckedAdd, CheckedMul, CheckedSub, Signed, checked_pow};
use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;
use rowfeed_model::{Flaw, Value, convert, excerpt};

use super::Arithmetic;
use crate::Outcome;

/// The most digits on either side of the point. It bounds the time that one operation takes.
const MAX_DIGITS: i64 = 16_383;

/// A finite operand.
#[derive(Clone, Copy)]
pub enum Exact<'a> {
    Int(i64),
    Digits(&'a str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    TowardZero,
    Down,
    Up,
}

/// The value of `NaN`, `Infinity` or `-Infinity`.
#[inline]
pub fn special(digits: &str) -> Option<f64> {
    match digits.as_bytes().last() {
        Some(b'N') => Some(f64::NAN),
        Some(b'y') if digits.starts_with('-') => Some(f64::NEG_INFINITY),
        Some(b'y') => Some(f64::INFINITY),
        _ => None,
    }
}

/// The shortest digits that read back as this float.
pub fn from_float(number: f64, arena: &Bump) -> Outcome<&str> {
    plain(convert::text(Value::Float(number), arena)?, arena)
}

/// Runs a generic body on `i128` and, if that overflows, on big integers.
macro_rules! widening {
    ($run:ident($($arg:expr),*)) => {
        $run::<i128>($($arg),*).or_else(|| $run::<BigInt>($($arg),*)).ok_or_else(out_of_range)
    };
}

/// The same number without an exponent.
pub fn plain<'a>(digits: &'a str, arena: &'a Bump) -> Outcome<&'a str> {
    if digits.contains(['e', 'E']) {
        calculate(Arithmetic::Add, Exact::Digits(digits), Exact::Int(0), arena).map_err(|_| {
            Flaw::new(format!("{} has more than {MAX_DIGITS} digits", excerpt(digits)))
        })
    } else {
        Ok(digits)
    }
}

pub fn calculate<'a>(
    operator: Arithmetic,
    a: Exact,
    b: Exact,
    arena: &'a Bump,
) -> Outcome<&'a str> {
    fn run<'a, N: Integer>(
        operator: Arithmetic,
        a: Exact,
        b: Exact,
        arena: &'a Bump,
    ) -> Option<&'a str> {
        let (a, b) = (Scaled::<N>::read(a)?, Scaled::<N>::read(b)?);
        let result = match operator {
            Arithmetic::Add => a.combine(b, |a, b| a.checked_add(&b))?,
            Arithmetic::Subtract => a.combine(b, |a, b| a.checked_sub(&b))?,
            Arithmetic::Remainder => a.combine(b, |a, b| Some(a % b))?,
            Arithmetic::Multiply => {
                Scaled { units: a.units.checked_mul(&b.units)?, scale: a.scale + b.scale }
            }
            Arithmetic::Divide => a.divide(b)?,
        };
        result.write(arena)
    }
    if matches!(operator, Arithmetic::Divide | Arithmetic::Remainder)
        && compare(b, Exact::Int(0))?.is_eq()
    {
        return Err(Flaw::new("division by zero"));
    }
    widening!(run(operator, a, b, arena))
}

pub fn compare(a: Exact, b: Exact) -> Outcome<Ordering> {
    fn run<N: Integer>(a: Exact, b: Exact) -> Option<Ordering> {
        let (a, b) = (Scaled::<N>::read(a)?, Scaled::<N>::read(b)?);
        let scale = a.scale.max(b.scale);
        Some(a.units_at(scale)?.cmp(&b.units_at(scale)?))
    }
    widening!(run(a, b))
}

/// Keeps `places` digits after the point. A negative count rounds to tens, hundreds and so on.
pub fn round<'a>(
    number: Exact,
    places: i64,
    rounding: Rounding,
    arena: &'a Bump,
) -> Outcome<&'a str> {
    fn run<'a, N: Integer>(
        number: Exact,
        places: i64,
        rounding: Rounding,
        arena: &'a Bump,
    ) -> Option<&'a str> {
        let number = Scaled::<N>::read(number)?;
        let units = match number.scale - places {
            ..=0 => number.units_at(places)?,
            dropped => quotient(number.units, ten_to(dropped)?, rounding)?,
        };
        Scaled::new(units, places)?.write(arena)
    }
    widening!(run(number, places.clamp(-MAX_DIGITS, MAX_DIGITS), rounding, arena))
}

/// The nearest whole number of `10^-places`.
pub fn to_units(number: Exact, places: i64, arena: &Bump) -> Outcome<i128> {
    let rounded = round(number, places, Rounding::Nearest, arena)?;
    Scaled::<i128>::read(Exact::Digits(rounded)).map(|number| number.units).ok_or_else(out_of_range)
}

pub fn from_units(units: i128, places: i64, arena: &Bump) -> Outcome<&str> {
    Scaled { units, scale: places }.write(arena).ok_or_else(out_of_range)
}

fn out_of_range() -> Flaw {
    Flaw::new("the number is out of range")
}

trait Integer: Clone + Ord + Signed + CheckedAdd + CheckedSub + CheckedMul + From<i64> {
    fn from_digits(whole: &str, fraction: &str) -> Option<Self>;
    /// Calls `read` with the digits of its magnitude.
    fn with_digits<T>(&self, read: impl FnOnce(&str) -> T) -> T;
}

impl Integer for i128 {
    fn from_digits(whole: &str, fraction: &str) -> Option<Self> {
        let mut digits = whole.bytes().chain(fraction.bytes());
        let push =
            |sum: Self, byte: u8| byte.is_ascii_digit().then(|| sum * 10 + Self::from(byte - b'0'));
        (whole.len() + fraction.len() <= 38).then(|| digits.try_fold(0, push))?
    }

    fn with_digits<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match u64::try_from(self.unsigned_abs()) {
            Ok(small) => read(itoa::Buffer::new().format(small)),
            Err(_) => read(itoa::Buffer::new().format(self.unsigned_abs())),
        }
    }
}

impl Integer for BigInt {
    fn from_digits(whole: &str, fraction: &str) -> Option<Self> {
        [whole, fraction].concat().parse().ok()
    }

    fn with_digits<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        read(&self.magnitude().to_string())
    }
}

/// `units × 10^-scale`. `None` from any method means that the number does not fit.
struct Scaled<N> {
    units: N,
    scale: i64,
}

impl<N: Integer> Scaled<N> {
    fn new(units: N, scale: i64) -> Option<Self> {
        let number = Self { units, scale };
        if scale < 0 { Some(Self { units: number.units_at(0)?, scale: 0 }) } else { Some(number) }
    }

    #[inline]
    fn read(number: Exact) -> Option<Self> {
        let text = match number {
            Exact::Int(number) => return Some(Self { units: number.into(), scale: 0 }),
            Exact::Digits(text) => text,
        };
        let split = |text, at: fn(u8) -> bool| match str::bytes(text).position(at) {
            Some(index) => (&text[..index], &text[index + 1..]),
            None => (text, ""),
        };
        let (digits, exponent) =
            split(text.strip_prefix('-').unwrap_or(text), |byte| byte | 0x20 == b'e');
        let (whole, fraction) = split(digits, |byte| byte == b'.');
        let exponent =
            if exponent.is_empty() { 0 } else { i64::from(exponent.parse::<i32>().ok()?) };
        let scale = fraction.len() as i64 - exponent;
        if scale.max(whole.len() as i64 + exponent) > MAX_DIGITS {
            return None;
        }
        let units = N::from_digits(whole, fraction)?;
        Self::new(if text.starts_with('-') { -units } else { units }, scale)
    }

    #[inline]
    fn units_at(self, scale: i64) -> Option<N> {
        match scale - self.scale {
            0 => Some(self.units),
            more => self.units.checked_mul(&ten_to(more)?),
        }
    }

    fn combine(self, other: Self, units: impl FnOnce(N, N) -> Option<N>) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self { units: units(self.units_at(scale)?, other.units_at(scale)?)?, scale })
    }

    /// PostgreSQL keeps at least 16 significant digits, as estimated in base 10,000.
    fn divide(self, divisor: Self) -> Option<Self> {
        let ((weight, lead), (divisor_weight, divisor_lead)) =
            (self.leading_group(), divisor.leading_group());
        let weight = weight - divisor_weight - i64::from(lead <= divisor_lead);
        let scale = (16 - 4 * weight).max(self.scale).max(divisor.scale).min(1000);
        let shared = self.scale.max(scale + divisor.scale);
        let units =
            quotient(self.units_at(shared)?, divisor.units_at(shared - scale)?, Rounding::Nearest)?;
        Some(Self { units, scale })
    }

    /// The place and the value of its first digit in base 10,000.
    fn leading_group(&self) -> (i64, u32) {
        if self.units.is_zero() {
            return (0, 0);
        }
        self.units.with_digits(|digits| {
            let exponent = digits.len() as i64 - self.scale - 1;
            let group = digits.bytes().chain([b'0'; 3]).take(exponent.rem_euclid(4) as usize + 1);
            (exponent.div_euclid(4), group.fold(0, |sum, byte| sum * 10 + u32::from(byte - b'0')))
        })
    }

    fn write<'a>(&self, arena: &'a Bump) -> Option<&'a str> {
        self.units.with_digits(|digits| {
            if self.scale.max(digits.len() as i64 - self.scale) > MAX_DIGITS {
                return None;
            }
            let scale = usize::try_from(self.scale).ok()?;
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            let mut text = ArenaString::with_capacity_in(digits.len().max(scale) + 3, arena);
            if self.units.is_negative() {
                text.push('-');
            }
            text.push_str(if whole.is_empty() { "0" } else { whole });
            if scale > 0 {
                text.push('.');
                (fraction.len()..scale).for_each(|_| text.push('0'));
                text.push_str(fraction);
            }
            Some(text.into_bump_str())
        })
    }
}

#[inline]
fn ten_to<N: Integer>(exponent: i64) -> Option<N> {
    match u32::try_from(exponent).ok()? {
        small @ ..=18 => Some(10_i64.pow(small).into()),
        large => checked_pow(10.into(), large as usize),
    }
}

fn quotient<N: Integer>(dividend: N, divisor: N, rounding: Rounding) -> Option<N> {
    let negative = dividend.is_negative() != divisor.is_negative();
    let rest = (dividend.clone() % divisor.clone()).abs();
    let away = !rest.is_zero()
        && match rounding {
            Rounding::Nearest => rest.clone() >= divisor.abs() - rest,
            Rounding::TowardZero => false,
            Rounding::Down => negative,
            Rounding::Up => !negative,
        };
    let step = i64::from(away) * if negative { -1 } else { 1 };
    (dividend / divisor).checked_add(&step.into())
}
