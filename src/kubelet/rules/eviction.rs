//! The four eviction maps.

use super::{Check, path};
use crate::kubelet::decode::{duration_mend, quantity_mend};
use crate::kubelet::{Duration, Quantity, SIGNALS, Threshold};

/// What is wrong with a value, and the mend.
type Objection = Option<(String, Option<String>)>;

pub(super) fn check(check: &mut Check) {
    values(check, "evictionHard", threshold);
    values(check, "evictionSoft", threshold);
    values(check, "evictionSoftGracePeriod", grace_period);
    values(check, "evictionMinimumReclaim", minimum_reclaim);
    for (entry, signal, text) in check.pairs("evictionSoft") {
        let is_live = SIGNALS.contains(&signal) && text.parse() != Ok(Threshold::Off);
        if is_live && check.entry("evictionSoftGracePeriod", signal).is_none() {
            let mend = format!("add `{signal}: 1m30s` under `evictionSoftGracePeriod`");
            let message = format!("the soft eviction threshold {signal} needs a grace period");
            check.report_among(&[entry, path("evictionSoftGracePeriod").entry(signal)], message, mend);
        }
    }
}

fn values(check: &mut Check, name: &'static str, objection: fn(&str) -> Objection) {
    for (path, signal, text) in check.pairs(name) {
        check.one_of(path.clone(), "signal", signal, &SIGNALS);
        if let Some((cause, mend)) = objection(text) {
            check.report(path.clone(), format!("{path}: {cause}"), mend);
        }
    }
}

fn threshold(text: &str) -> Objection {
    match text.parse() {
        Ok(Threshold::Percent(percent)) if !(0.0..=100.0).contains(&percent) && !percent.is_nan() => {
            Some((format!("{text} is not from 0% to 100%"), None))
        }
        Ok(Threshold::Amount(amount)) if amount <= Quantity::ZERO => Some((
            format!("{text:?} is not above 0"),
            Some("to switch the signal off, write `0%`".to_owned()),
        )),
        Ok(_) => None,
        Err(cause) => Some((cause, Some(threshold_mend(text)))),
    }
}

fn minimum_reclaim(text: &str) -> Objection {
    match text.parse() {
        Ok(Threshold::Amount(amount)) if amount < Quantity::ZERO => {
            Some((format!("{text:?} is negative"), None))
        }
        Ok(Threshold::Off | Threshold::Percent(_))
            if text.trim_end_matches('%').parse().is_ok_and(|percent: f32| percent <= 0.0) =>
        {
            Some((format!("{text} is not above 0%"), Some("for no minimum, write `\"0\"`".to_owned())))
        }
        Ok(_) => None,
        Err(cause) => Some((cause, Some(threshold_mend(text)))),
    }
}

fn grace_period(text: &str) -> Objection {
    match text.parse::<Duration>() {
        Ok(period) => (period < Duration::ZERO).then(|| (format!("{text:?} is negative"), None)),
        Err(cause) => Some((cause, Some(duration_mend(text)))),
    }
}

fn threshold_mend(text: &str) -> String {
    let tidy = text.trim_start_matches(['<', '=']).replace(' ', "").replace(',', ".");
    match tidy.parse() {
        Ok(Threshold::Off | Threshold::Percent(_)) => format!("write `{tidy}`"),
        _ => quantity_mend(text),
    }
}
