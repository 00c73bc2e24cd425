//! Named values that are right today only because of a default that a later kubelet changes.

use std::sync::LazyLock;

use super::disk::defaults;
use super::scope::{is_managed, is_named};
use crate::kubelet::{self, Effective, FieldPath, Source, Version};
use crate::reference::directory::Desired;

/// Each field or map entry whose default changes, with the first version that has the new default.
static CHANGES: LazyLock<Vec<(FieldPath, Version)>> = LazyLock::new(|| {
    let versions = (Version::OLDEST.minor..=Version::NEWEST.minor).map(Version::minor);
    let all: Vec<_> = versions.filter_map(defaults).collect();
    let changes = all.iter().zip(all.iter().skip(1)).flat_map(|(before, after)| {
        let paths = kubelet::differences(before.configz(), after.configz()).into_iter().map(|it| it.path);
        let existed =
            paths.filter(|path| path.field().is_some_and(|field| field.exists_in(before.version())));
        existed.map(|path| (path, after.version()))
    });
    changes.collect()
});

/// The managed values that `now` would lose at an upgrade, each with the version that loses it. Either the
/// reference sets the value and the node leaves it to the default, or the reverse.
pub(super) fn lost_at_upgrade(desired: &Desired, now: &Effective) -> Vec<(FieldPath, Version)> {
    let is_lost = |(path, version): &&(FieldPath, Version)| {
        let named = || desired.reference.fields().iter().find(|named| named.path.contains(path));
        let is_wanted = || {
            let value = named().and_then(|named| named.value.as_ref());
            value.is_some_and(|value| path.key().is_none_or(|key| value.get(key).is_some()))
        };
        *version > now.version()
            && is_named(desired, path)
            && is_managed(desired, path)
            && match now.source(path) {
                Source::Default => is_wanted(),
                Source::File(_) => !is_wanted(),
                Source::DropIn(_) | Source::Flag(_) => false,
            }
    };
    CHANGES.iter().filter(is_lost).cloned().collect()
}
