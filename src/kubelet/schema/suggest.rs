//! What somebody meant by a name that the kubelet does not know.

use super::{FIELDS, Kind};
use crate::kubelet::flags;
use crate::kubelet::rules::{RESERVABLE, SIGNALS};

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = squashed(word);
    let distance = |candidate: &str| {
        let candidate = squashed(candidate);
        let allowed = (candidate.len() / 4).min(3);
        (word.len().abs_diff(candidate.len()) <= allowed)
            .then(|| strsim::osa_distance(&word, &candidate))
            .filter(|distance| *distance <= allowed)
    };
    let close = candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    close.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

fn squashed(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, '-' | '_' | ' ')).map(|c| c.to_ascii_lowercase()).collect()
}

/// The mend for an unknown `key` inside the struct `parent`, which is empty at the top of the file.
pub fn suggest(parent: &str, key: &str) -> Option<String> {
    let split = |name: &'static str| name.rsplit_once('.').unwrap_or(("", name));
    let siblings = || {
        FIELDS
            .iter()
            .map(|field| split(field.name))
            .filter(|(within, _)| *within == parent)
            .map(|(_, name)| name)
    };
    if !key.is_ascii() {
        return Some(format!("the key is spelled `{}`: type it again", key.escape_default()));
    }
    let word = squashed(key);
    if let Some(name) = siblings().find(|name| squashed(name) == word) {
        return Some(format!("did you mean `{name}`?"));
    }
    let by_flag =
        FIELDS.iter().find_map(|field| Some((field.flag.filter(|flag| squashed(flag) == word)?, field.name)));
    if let Some((flag, name)) = by_flag {
        return Some(format!("the field for `--{flag}` is `{name}`"));
    }
    if let Some(flag) = flags::without_field().find(|flag| squashed(flag) == word) {
        return Some(format!("`--{flag}` is a flag only, and has no field"));
    }
    if SIGNALS.contains(&key) {
        return Some("indent it under `evictionHard` or `evictionSoft`".to_owned());
    }
    if RESERVABLE.contains(&key) {
        return Some("indent it under `kubeReserved` or `systemReserved`".to_owned());
    }
    if let Some((outer, _)) = key.split_once('.')
        && super::field(outer).is_some_and(|field| field.kind == Kind::Struct || field.is_map())
    {
        return Some(format!("a key is not a path: nest the rest under `{outer}`"));
    }
    match FIELDS.iter().map(|field| split(field.name)).find(|(_, name)| *name == key) {
        Some(("", _)) => Some("it belongs at the top of the file: check its indentation".to_owned()),
        Some((within, _)) => Some(format!("it belongs under `{within}`")),
        None => nearest(key, siblings()).map(|name| format!("did you mean `{name}`?")),
    }
}
