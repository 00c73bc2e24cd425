//! What a dry run's report must contain, so that a later run can apply it without the references.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::goal::Goal;
use super::reviewed::Reviewed;
use crate::kubelet::mask_urls;
use crate::record::change::Class;
use crate::record::node::NodeInfo;
use crate::reference::directory::{StoredDesired, Write};

/// The request of a dry run. The later run sets `--allow`, the drain options and the image.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub format: u32,
    pub server: String,
    /// The UID of `kube-system`, if that could be read.
    pub cluster_uid: Option<String>,
    pub namespace: String,
    pub change_cause: Option<String>,
    /// Whether the values came from `--set`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,
    pub goals: Vec<Shared>,
}

/// One goal, and the nodes that have it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shared {
    pub nodes: Vec<String>,
    pub class: Option<Class>,
    write: Write,
    /// `None` for `--migrate-flags` and `--kubelet-version`.
    reference: Option<StoredDesired>,
    /// The value of `--kubelet-version`, from format 2.
    #[serde(default, rename = "kubeletVersion", skip_serializing_if = "Option::is_none")]
    kubelet_version: Option<String>,
}

impl Intent {
    pub const FORMAT: u32 = 2;

    pub fn shared(goals: &[(NodeInfo, Goal)]) -> Vec<Shared> {
        let (mut shared, mut indexes) = (Vec::<Shared>::new(), HashMap::new());
        for (node, goal) in goals {
            let (desired, class, write) = match goal {
                Goal::Reference { desired, class, write } => (Some(desired), class, *write),
                Goal::WithoutFlags(class) | Goal::ForVersion(_, class) => (None, class, Write::default()),
                _ => continue,
            };
            let key = (
                desired.map(|it| (Arc::as_ptr(&it.reference), &it.exceptions)),
                class.as_ref().map(|it| &it.name),
            );
            let index = *indexes.entry(key).or_insert_with(|| {
                shared.push(Shared {
                    nodes: Vec::new(),
                    class: class.clone(),
                    write,
                    reference: desired.map(StoredDesired::of),
                    kubelet_version: if let Goal::ForVersion(it, _) = goal {
                        Some(it.to_string())
                    } else {
                        None
                    },
                });
                shared.len() - 1
            });
            shared[index].nodes.push(node.name.clone());
        }
        shared
    }

    /// The UID takes precedence, because the address can differ between a laptop and a CI runner.
    pub fn is_for(&self, server: &str, uid: Option<&str>) -> bool {
        let is_same_server = mask_urls(&self.server) == mask_urls(server);
        self.cluster_uid.as_deref().zip(uid).map_or(is_same_server, |(planned, uid)| planned == uid)
    }
}

impl Shared {
    pub fn goal(&self) -> Option<Goal> {
        let (class, write) = (self.class.clone(), self.write);
        Some(match (&self.reference, &self.kubelet_version) {
            (Some(wish), _) => Goal::Reference { desired: wish.desired()?, class, write },
            (None, Some(version)) => Goal::ForVersion(version.parse().ok()?, class),
            (None, None) => Goal::WithoutFlags(class),
        })
    }

    /// Why the plan lacks the data to change one of these nodes.
    pub fn gap(&self, reviewed: &Reviewed) -> Option<String> {
        let wish = self.reference.as_ref()?;
        let what = match wish.omits_file {
            true => "--match bytes needs the reference file, which contains a secret or is not plain UTF-8"
                .to_owned(),
            false if wish.omits_secret && reviewed.changes_secret() => {
                "the change sets a secret that is never saved in a plan".to_owned()
            }
            false => return None,
        };
        Some(format!("{what}; apply the references instead of the plan"))
    }
}
