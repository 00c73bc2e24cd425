//! Kubernetes' resource quantities, as exact integers.

use std::fmt;
use std::str::FromStr;

use super::split_decimal;

const UNIT: i128 = 1_000_000_000;
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An amount in billionths. It displays in the shortest exact form, whatever it was parsed from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    nanos: i128,
}

/// The parts of a quantity's text.
struct QuantityParts<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    suffix: Suffix,
}

#[derive(Clone, Copy)]
enum Suffix {
    /// A power of 1024.
    Binary(u32),
    /// A power of ten, as a letter.
    Decimal(i64),
    /// A power of ten, as in `1e3`.
    Exponent(i64),
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0 };

    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * UNIT }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * (UNIT / 1000) }
    }

    /// Whole units (bytes, CPUs), rounded away from zero as Kubernetes does.
    pub fn units(self) -> i64 {
        self.rounded(UNIT)
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.rounded(UNIT / 1000)
    }

    fn rounded(self, step: i128) -> i64 {
        let steps = self.nanos / step + (self.nanos % step).signum();
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Whether Kubernetes stores this text as a plain `int64`. It does for `1536Mi`, but not for `1.5Gi`.
    pub fn is_plain_integer(text: &str) -> bool {
        QuantityParts::of(text).is_some_and(|parts| {
            parts.compact_scale().is_some_and(|scale| scale >= 0)
                && i64::try_from(parts.amount().nanos / UNIT).is_ok()
        })
    }

    /// The text as Kubernetes prints it again after parsing it: `1024Mi` gives `1Gi`.
    pub fn respell(text: &str) -> Result<String, String> {
        let parts = QuantityParts::of(text).ok_or_else(|| invalid(text))?;
        let amount = parts.amount();
        Ok(match parts.suffix {
            _ if parts.is_canonical() => text.to_owned(),
            Suffix::Binary(_) => amount.binary().unwrap_or_else(|| amount.decimal()),
            Suffix::Decimal(_) => amount.decimal(),
            Suffix::Exponent(_) => match amount.in_thousands() {
                (number, 3) => number.to_string(),
                (number, thousands) => format!("{number}e{}", thousands as i64 * 3 - 9),
            },
        })
    }

    fn binary(self) -> Option<String> {
        let mut number = self.nanos / UNIT;
        let mut power = 0;
        // With a binary suffix, anything larger reads back as the largest int64.
        if self.nanos % UNIT != 0 || !(1024..=i64::MAX.into()).contains(&number.abs()) {
            return None;
        }
        while number % 1024 == 0 && power + 1 < BINARY.len() {
            (number, power) = (number / 1024, power + 1);
        }
        Some(format!("{number}{}", BINARY[power]))
    }

    fn decimal(self) -> String {
        let (number, thousands) = self.in_thousands();
        format!("{number}{}", DECIMAL[thousands])
    }

    /// The smallest whole number, and its suffix's position in `DECIMAL`.
    fn in_thousands(self) -> (i128, usize) {
        let mut number = self.nanos;
        let mut thousands = if self.nanos == 0 { 3 } else { 0 };
        while number != 0 && number % 1000 == 0 && thousands + 1 < DECIMAL.len() {
            (number, thousands) = (number / 1000, thousands + 1);
        }
        (number, thousands)
    }
}

impl<'a> QuantityParts<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (whole, fraction, suffix) = split_decimal(text.strip_prefix(['+', '-']).unwrap_or(text));
        let suffix = if let Some(position) = DECIMAL.iter().position(|known| *known == suffix) {
            Suffix::Decimal(position as i64 * 3 - 9)
        } else if let Some(power) = BINARY.iter().position(|known| *known == suffix) {
            Suffix::Binary(power as u32)
        } else {
            Suffix::Exponent(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
        };
        let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
        (!text.is_empty()).then_some(Self { negative: text.starts_with('-'), whole, fraction, suffix })
    }

    fn amount(&self) -> Quantity {
        // Keep as many digits as fit in an i128, which is more than an int64 has. The rest only rounds up.
        let room = if matches!(self.suffix, Suffix::Binary(_)) { 20 } else { 38 };
        let digits = [self.whole, self.fraction].concat();
        let digits = digits.trim_start_matches('0');
        let (kept, dropped) = digits.split_at(digits.len().min(room));
        let number =
            kept.parse::<i128>().unwrap_or(0) + i128::from(dropped.bytes().any(|digit| digit != b'0'));
        let shift = 9 + dropped.len() as i64 - self.fraction.len() as i64;
        let (number, shift, most) = match self.suffix {
            Suffix::Binary(power) => (number << (10 * power), shift, i128::from(i64::MAX) * UNIT),
            Suffix::Decimal(power) | Suffix::Exponent(power) => (number, shift + power, i128::MAX),
        };
        let scale = 10_i128.saturating_pow(shift.unsigned_abs().min(40) as u32);
        let nanos =
            if shift < 0 { number / scale + (number % scale).signum() } else { number.saturating_mul(scale) };
        Quantity { nanos: nanos.min(most) * if self.negative { -1 } else { 1 } }
    }

    /// The power of ten that Kubernetes stores with an `int64`, or `None` if it needs a big decimal.
    fn compact_scale(&self) -> Option<i64> {
        match self.suffix {
            Suffix::Binary(power) => {
                (self.fraction.is_empty() && self.whole.len() + 3 * power as usize <= 14).then_some(0)
            }
            Suffix::Decimal(power) | Suffix::Exponent(power) => Some(power - self.fraction.len() as i64)
                .filter(|scale| *scale >= -9 && self.whole.len() + self.fraction.len() <= 18),
        }
    }

    /// Whether Kubernetes treats the text as already canonical.
    fn is_canonical(&self) -> bool {
        let digits = [self.whole, self.fraction].concat();
        self.compact_scale().is_some_and(|scale| match self.suffix {
            Suffix::Binary(_) => digits.parse::<i64>().is_ok_and(|number| number % 8 != 0),
            _ => scale % 3 == 0 && !digits.ends_with("000") && !digits.starts_with('0'),
        })
    }
}

fn invalid(text: &str) -> String {
    format!("{text:?} is not a quantity")
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        QuantityParts::of(text).map(|parts| parts.amount()).ok_or_else(|| invalid(text))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = self.decimal();
        out.write_str(&self.binary().filter(|binary| binary.len() < decimal.len()).unwrap_or(decimal))
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_add(other.nanos) }
    }
}

impl std::ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_sub(other.nanos) }
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, |sum, amount| sum + amount)
    }
}

/// Rounded for people, as in `737Mi` and `22.9Gi`.
pub fn readable_bytes(bytes: i64) -> String {
    let in_units_of = |shift: u8| bytes as f64 / f64::from(1 << shift);
    match bytes.unsigned_abs() >> 20 {
        0 => bytes.to_string(),
        1..10_240 => format!("{:.0}Mi", in_units_of(20)),
        _ => format!("{:.1}Gi", in_units_of(30)),
    }
}
