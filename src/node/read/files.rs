//! The files that the reading script sent.

use crate::kubelet::limits;
use crate::node::protocol::Reply;
use crate::record::node::{Content, HostFile};

/// Each file of this kind is three sections: its path, where that ends, and its content if any.
pub fn files(reply: &Reply, kind: &str) -> Result<Vec<HostFile>, String> {
    let mut files = Vec::new();
    for (index, (_, path)) in reply.sections.iter().enumerate().filter(|(_, (name, _))| name == kind) {
        let path = String::from_utf8_lossy(path).into_owned();
        let part = |offset: usize, wanted: &str| {
            reply.sections.get(index + offset).filter(|(name, _)| name == wanted).map(|(_, bytes)| bytes)
        };
        let resolved = part(1, "resolved").map(|resolved| String::from_utf8_lossy(resolved).into_owned());
        let content = match part(2, "content") {
            Some(bytes) if bytes.len() > limits::FILE_BYTES => {
                return Err(format!("{path} is larger than 1 MiB"));
            }
            Some(bytes) => Content::of(bytes),
            None => Content::Absent,
        };
        files.push(HostFile { link_target: resolved.filter(|resolved| *resolved != path), path, content });
    }
    Ok(files)
}
