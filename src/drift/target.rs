//! The files that a change would write, and the configuration that the kubelet would load from them.

use serde_json::Value;

use super::changing_defaults::lost_at_upgrade;
use super::disk::{Kubelet, Loaded, blank_file, summary};
use super::scope::{is_managed, is_named, is_per_node, is_security};
use crate::kubelet::{self, Change, Difference, Effective, Fault, FieldPath, File, Source, schema};
use crate::record::node::{Content, Files, HostFile, HostState, NodeInfo};
use crate::reference::directory::{Desired, Match};

#[derive(Clone, Debug)]
pub struct Target {
    /// The paths are the kubelet's, and may be symlinks. A file that needs no change keeps its current bytes.
    pub files: Files,
    /// The file's values now (left) and after the change (right). A file that cannot be loaded
    /// now counts as having the defaults.
    pub changed: Vec<Difference>,
    /// What the kubelet would run with, or why it could not load that.
    pub expected: Loaded,
    /// The wanted value (left), and the value of the flag or drop-in that overrides it (right).
    pub shadowed: Vec<Difference>,
    /// Fields of the reference that this node's kubelet would ignore.
    pub ignored: Vec<Fault>,
}

/// Why there is no file to write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoTarget {
    #[error(
        "the kubelet is started without --config, so it has no file to change; --write=auto changes flags"
    )]
    NoConfigFlag,
    #[error("the node's file cannot be edited: {0}")]
    Uneditable(String),
    #[error("--match bytes needs a reference that is a whole kubelet file, with apiVersion and kind")]
    NotAKubeletFile,
}

impl Target {
    /// The smallest change to the node's file that makes it match its reference.
    pub fn of_reference(info: &NodeInfo, host: &HostState, desired: &Desired) -> Result<Self, NoTarget> {
        let file = host.config.as_ref().ok_or(NoTarget::NoConfigFlag)?;
        let kubelet = Kubelet::next(info, host);
        let content = wanted_content(&kubelet, file, desired)?;
        let mut target = Self::new(&kubelet, file, content, |path, _| is_managed(desired, path));
        target.ignored = desired.reference.ignored_by(kubelet.version);
        Ok(target)
    }

    /// A target that replaces the node's main file with `content`, or deletes it.
    pub fn of_content(info: &NodeInfo, host: &HostState, content: Content) -> Result<Self, NoTarget> {
        let file = host.config.as_ref().ok_or(NoTarget::NoConfigFlag)?;
        let changes = |path: &FieldPath, changed: &[Difference]| changed.iter().any(|it| it.path == *path);
        Ok(Self::new(&Kubelet::next(info, host), file, content, changes))
    }

    fn new(
        kubelet: &Kubelet<'_>,
        file: &HostFile,
        content: Content,
        is_wanted: impl Fn(&FieldPath, &[Difference]) -> bool,
    ) -> Self {
        let expected = kubelet.load(Some(&content));
        let (mut changed, mut shadowed) = (Vec::new(), Vec::new());
        if let Ok(after) = kubelet.load_alone(&content) {
            let before = kubelet.load_alone(&file.content).or_else(|_| kubelet.load_alone(&blank_file()));
            changed.extend(before.iter().flat_map(|before| between(before, &after)));
            shadowed
                .extend(expected.iter().flat_map(|expected| between(&after, &expected.clone().in_effect())));
            shadowed.retain(|difference| is_wanted(&difference.path, &changed));
        }
        Self { files: vec![(file.path.clone(), content)], changed, expected, shadowed, ignored: Vec::new() }
    }
}

pub(super) fn between(left: &Effective, right: &Effective) -> Vec<Difference> {
    kubelet::differences(left.configz(), right.configz())
}

pub(super) fn wanted_content(
    kubelet: &Kubelet<'_>,
    file: &HostFile,
    desired: &Desired,
) -> Result<Content, NoTarget> {
    wanted_file(kubelet, file, kubelet.load_alone(&file.content).ok(), desired).map(|(content, _)| content)
}

/// Like [`wanted_content`], but also returns the loaded result, because a diff calls this for each node size
/// and must not load any text twice. `as_found` is the configuration from the current file, if it loads.
pub(super) fn wanted_file(
    kubelet: &Kubelet<'_>,
    file: &HostFile,
    as_found: Option<Effective>,
    desired: &Desired,
) -> Result<(Content, Option<Effective>), NoTarget> {
    if desired.wants_bytes() {
        let content = desired.reference.kubelet_file().map(Content::of).ok_or(NoTarget::NotAKubeletFile)?;
        let loaded = kubelet.load_alone(&content).ok();
        return Ok((content, loaded));
    }
    let found = File { path: &file.path, bytes: file.content.bytes().map_or(&[][..], |bytes| bytes) };
    let edit = |changes: &[Change]| {
        let edited = kubelet::edit(found, changes);
        edited.map(Content::of).map_err(|fault| NoTarget::Uneditable(fault.to_string()))
    };
    let load = |content: &Content| {
        kubelet.load_alone(content).map_err(|faults| NoTarget::Uneditable(summary(&faults)))
    };
    let named = desired.reference.fields().iter().map(|named| named.change());

    // Writing the managed fields may fix a file that is missing or has a bad value.
    let mut changes: Vec<Change> = Vec::new();
    let mut content = file.content.clone();
    let current = match as_found {
        Some(current) => current,
        None => {
            changes.extend(named.clone().filter(|change| is_managed(desired, &change.path)));
            content = edit(&changes)?;
            load(&content)?
        }
    };
    let requests: Vec<Change> = resets(desired, &current).chain(named).collect();
    let fully_edited = edit(&requests)?;
    let goal = if fully_edited == content { current.clone() } else { load(&fully_edited)? };

    // One change can alter another field's default, so repeat until no more changes are needed.
    let all_gaps = between(&current, &goal);
    let lost = lost_at_upgrade(desired, &current);
    let (mut reached, mut gaps) = (None, all_gaps.clone());
    loop {
        gaps.retain(|gap| is_managed(desired, &gap.path));
        let is_needed = |request: &&Change| {
            let mut paths = gaps.iter().map(|gap| &gap.path).chain(lost.iter().map(|(path, _)| path));
            paths.any(|path| request.path.overlaps(path)) && !changes.iter().any(|it| it.path == request.path)
        };
        let needed: Vec<_> = requests
            .iter()
            .filter(is_needed)
            .map(|request| in_scope(request, desired, &current, &all_gaps))
            .collect();
        if needed.is_empty() {
            return Ok((content, reached.or(Some(current))));
        }
        changes.extend(needed);
        if kubelet::edits_alike(found, &changes, &requests) {
            return Ok((fully_edited, Some(goal)));
        }
        content = edit(&changes)?;
        gaps = between(reached.insert(load(&content)?), &goal);
    }
}

/// For `--match all`: resets every field that the file sets and the reference does not name.
fn resets<'a>(desired: &'a Desired, current: &'a Effective) -> impl Iterator<Item = Change> {
    let keys = current.configz().as_object().into_iter().flat_map(|fields| fields.keys());
    let unknown = keys.filter(|key| !schema::is_header(key) && schema::field(key).is_none());
    let known =
        schema::leaves().map(schema::Field::path).filter(|path| *current.source(path) != Source::Default);
    known
        .chain(unknown.map(|key| FieldPath::new(key.clone())))
        .filter(|path| desired.mode != Match::Named && !is_per_node(path) && !is_named(desired, path))
        .map(|path| Change { value: explicit_default(&path), path })
}

fn explicit_default(path: &FieldPath) -> Option<Value> {
    let field = path.field().filter(|_| is_security(path))?;
    field.default_value().or_else(|| field.omitted_value())
}

/// If only some entries of a map are managed, the others are kept. The whole map is written, with its
/// defaults, because setting one entry of `evictionHard` alone would disable the rest.
fn in_scope(request: &Change, desired: &Desired, current: &Effective, gaps: &[Difference]) -> Change {
    let gaps = gaps.iter().filter(|gap| gap.path.key().is_some() && request.path.contains(&gap.path));
    if is_managed(desired, &request.path) && gaps.clone().all(|gap| is_managed(desired, &gap.path))
        || request.path.field().is_none_or(|field| !field.is_map())
    {
        return request.clone();
    }
    let mut entries =
        request.path.get(current.configz()).and_then(Value::as_object).cloned().unwrap_or_default();
    for gap in gaps.filter(|gap| is_managed(desired, &gap.path)) {
        let key = gap.path.key().unwrap_or_default();
        match gap.right.clone() {
            Some(value) => entries.insert(key.to_owned(), value),
            None => entries.shift_remove(key),
        };
    }
    Change { path: request.path.clone(), value: Some(entries.into()) }
}
