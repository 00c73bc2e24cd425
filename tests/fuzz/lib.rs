//! The parsers, taken from their source files, since the plugin's library exports none of them.

#[path = "../../src/reference"]
mod reference {
    pub mod document;
    pub mod selector;
}
#[path = "../../src/kubelet/properties/invariants.rs"]
pub mod invariants;
#[path = "../../src/kubelet/mod.rs"]
mod kubelet;
pub mod answers;
#[path = "../../src/record/mod.rs"]
mod record;
#[path = "../../src/finding/mod.rs"]
mod finding;

/// Without the parts that need a cluster, whose error is stood in for.
#[path = "../../src/node"]
mod node {
    pub mod error {
        pub enum ExecError {
            Runtime(String),
            StreamInterrupted(String),
        }
    }
    pub mod guard {
        pub mod reply;
    }
    pub mod preflight {
        pub mod answer;
    }
    pub mod protocol;
    pub mod read {
        mod certificate;
        mod credentials;
        mod environment;
        mod files;
        mod inputs;
        mod machine;
        pub mod observation;
        mod runtime;
        mod state;
        mod systemd;
        mod unit;
    }
}

/// A file as a kubelet reads it, and as a reference.
pub fn any_file_or_reference(bytes: &[u8]) {
    invariants::any_file(bytes);
    for group in reference::document::Document::parse("reference", bytes).groups.into_iter().flatten() {
        let mut twice = (*group.reference).clone();
        twice.add(&group.reference, false);
        kubelet::lint_layers(kubelet::Version::NEWEST, twice.layers(), None);
    }
}
