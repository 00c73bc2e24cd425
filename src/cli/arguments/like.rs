//! The value of `diff --like`: a node or a snapshot.

use std::path::{Path, PathBuf};

use crate::cluster::node_name;

const SNAPSHOT_SUFFIXES: [&str; 3] = [".json", ".yaml", ".yml"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Like {
    Node(String),
    Snapshot(PathBuf),
}

impl Like {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::given(text, Path::new(text).is_file())
    }

    fn given(text: &str, is_a_file: bool) -> Result<Self, String> {
        let has_suffix = SNAPSHOT_SUFFIXES.iter().any(|suffix| text.ends_with(suffix));
        match node_name(text) {
            Err(cause) if text.is_empty() => Err(cause),
            Err(_) => Ok(Self::Snapshot(text.into())),
            // A directory can be named `nodes`, too.
            Ok(_) if has_suffix && (is_a_file || !text.contains('/')) => Ok(Self::Snapshot(text.into())),
            Ok(name) if is_a_file && name == text => Err(format!(
                "this is the name of a file, and could also be a node; write ./{text} or node/{text}"
            )),
            Ok(name) => Ok(Self::Node(name)),
        }
    }
}

#[test]
fn a_word_that_could_be_both_is_refused() {
    let node = |name: &str| Ok(Like::Node(name.to_owned()));
    assert_eq!(Like::given("ip-10-0-0-1.ec2.internal", false), node("ip-10-0-0-1.ec2.internal"));
    assert_eq!(Like::given("node/web-1", true), node("web-1"));
    assert_eq!(Like::given("node/web.json", false), node("web.json"));
    for path in ["-", "may.json", "may.yaml", "./web-1", "/dev/fd/63", "May"] {
        assert_eq!(Like::given(path, false), Ok(Like::Snapshot(path.into())));
    }
    assert_eq!(Like::given("nodes/may.json", true), Ok(Like::Snapshot("nodes/may.json".into())));
    assert!(Like::given("web-1", true).unwrap_err().ends_with("write ./web-1 or node/web-1"));
}
