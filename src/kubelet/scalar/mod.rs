//! Durations, quantities, thresholds and CPU lists, each parsed as the kubelet parses it.

mod cpuset;
mod duration;
mod quantity;
mod threshold;

pub use cpuset::CpuSet;
pub use duration::Duration;
pub use quantity::{Quantity, readable_bytes};
pub use threshold::Threshold;

/// An integer in Go's syntax, where `0x`, `0o`, `0b` and a bare leading zero choose the base.
pub fn go_integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.starts_with('_') || unsigned.ends_with('_') || unsigned.contains("__") {
        return None;
    }
    let digits = unsigned.to_ascii_lowercase().replace('_', "");
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| {
            Some((radix, digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?))
        })
        .unwrap_or((10, &digits));
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

pub fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Splits `12.5Gi` into `12`, `5` and `Gi`.
fn split_decimal(text: &str) -> (&str, &str, &str) {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let (whole, rest) = digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
    (whole, fraction, rest)
}

#[cfg(test)]
mod tests;
