//! The files that the plugin may write, and the state of the node after they are replaced.

use super::disk::disk;
use super::flag_files::holding;
use super::target::{NoTarget, Target, between};
use crate::node::unit_start;
use crate::record::node::{Content, Files, HostFile, HostState, NodeInfo};
use crate::record::reading::Reading;

/// It sorts after the drop-ins that distributions write.
const OWN_NAME: &str = "99-kubeletcfg.conf";

/// The path of the plugin's drop-in, if the kubelet has a drop-in directory.
pub fn own_drop_in(host: &HostState) -> Option<String> {
    host.drop_ins.as_ref().map(|drop_ins| format!("{}/{OWN_NAME}", drop_ins.dir.trim_end_matches('/')))
}

/// The current content at a path that the plugin has written or would write.
pub fn found<'a>(host: &'a HostState, path: &str) -> &'a Content {
    let file = host.files().find(|file| file.path == path).or(host.environment_file(path));
    file.map_or(&Content::Absent, |file| &file.content)
}

/// Each path must be the main file, a drop-in or an environment file of the unit.
pub fn with_files(host: &HostState, files: &[(String, Content)]) -> Result<HostState, NoTarget> {
    let mut after = host.clone();
    for (path, content) in files {
        let unit = after
            .unit_files()
            .filter(|_| host.environment_file(path).is_some())
            .map(|it| holding(it, path, content));
        match (&mut after.config, &mut after.drop_ins, &mut after.next, unit) {
            (Some(main), ..) if main.path == *path => main.content = content.clone(),
            (_, Some(drop_ins), ..) if host.drop_in_name(path).is_some() => {
                let old = drop_ins.files.extract_if(.., |file| file.path == *path).last();
                let link_target = old.and_then(|old| old.link_target);
                let file = HostFile { path: path.clone(), link_target, content: content.clone() };
                drop_ins.files.extend((*content != Content::Absent).then_some(file));
                drop_ins.files.sort_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
            }
            (.., Reading::Seen(next), Some(unit)) => {
                let start = unit_start(&unit).map_err(|cause| NoTarget::Uneditable(cause.to_string()))?;
                (next.command.args, next.flag_files) = (start.command.args, start.flag_files);
                next.unit_files = Some(unit.into());
            }
            _ => return Err(NoTarget::Uneditable(format!("the kubelet no longer reads {path}"))),
        }
    }
    Ok(after)
}

impl Target {
    /// A target that writes `content` to `path`, or deletes the file.
    pub fn of_file(
        info: &NodeInfo,
        host: &HostState,
        path: &str,
        content: Content,
    ) -> Result<Self, NoTarget> {
        Self::of_files(info, host, vec![(path.to_owned(), content)])
    }

    pub fn of_files(info: &NodeInfo, host: &HostState, files: Files) -> Result<Self, NoTarget> {
        let expected = match &files[..] {
            [] => return Err(NoTarget::NoConfigFlag),
            [(path, content)] if host.is_main(path) => return Self::of_content(info, host, content.clone()),
            _ => disk(info, &with_files(host, &files)?),
        };
        let changed = match (disk(info, host), &expected) {
            (Ok(before), Ok(after)) => between(&before, after),
            _ => Vec::new(),
        };
        Ok(Self { files, changed, expected, shadowed: Vec::new(), ignored: Vec::new() })
    }

    /// The files that change `host` into `after`. The main file is included even if it does not change,
    /// so that the guard notices an edit to it.
    pub fn leading_to(info: &NodeInfo, host: &HostState, after: &HostState) -> Result<Self, NoTarget> {
        let environment =
            after.unit_files().into_iter().flat_map(|unit| &unit.environment).map(|file| file.path.clone());
        let mut files = Files::new();
        for path in after.files().map(|file| file.path.clone()).chain(own_drop_in(after)).chain(environment) {
            let is_new = files.iter().all(|(known, _)| *known != path);
            if is_new && (host.is_main(&path) || found(host, &path) != found(after, &path)) {
                files.push((path.clone(), found(after, &path).clone()));
            }
        }
        // If there is no main file and nothing to change, use any environment file so the target is not empty.
        let any = host.unit_files().and_then(|unit| unit.environment.first()).filter(|_| files.is_empty());
        files.extend(any.map(|file| (file.path.clone(), file.content.clone())));
        Self::of_files(info, host, files)
    }

    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|(path, _)| path.as_str()).collect()
    }

    pub fn content(&self, path: &str) -> Option<&Content> {
        self.files.iter().find(|(own, _)| own == path).map(|(_, content)| content)
    }

    /// The node's current content at the target's paths.
    pub fn found(&self, host: &HostState) -> Files {
        self.files.iter().map(|(path, _)| (path.clone(), found(host, path).clone())).collect()
    }

    /// The target's files that differ from those on the node.
    pub fn written(&self, host: &HostState) -> Files {
        self.files.iter().filter(|(path, content)| found(host, path) != content).cloned().collect()
    }

    pub fn changes_flags(&self, host: &HostState) -> bool {
        self.written(host).iter().any(|(path, _)| host.environment_file(path).is_some())
    }
}
