//! eksctl, nodeadm and Karpenter.

use super::format::{Format, Groups, ROW, Sign, is_kind, parts};
use crate::kubelet::syntax::{Entry, Span};
use crate::reference::document::reader::Reading::{self, By, Fields, Flags, Unresolved, Value};
use crate::reference::document::reader::{Block, Piece, Reader, Rest, embedded};
use crate::reference::document::reference::Maps;

pub static EKSCTL: Format = Format {
    name: "eksctl",
    signs: &[Sign::Object("eksctl.io", "ClusterConfig")],
    groups: Groups::Lists(&["nodeGroups", "managedNodeGroups"]),
    block: parts(&[
        ("overrideBootstrapCommand", By(user_data_in)),
        ("bottlerocket.settings.kubernetes", Reading::Uncompared("Bottlerocket's settings are not read")),
        ("kubeletExtraConfig", Fields(Maps::Open)),
        ("clusterDNS", Value("clusterDNS")),
        ("maxPodsPerNode", Value("maxPods")),
    ]),
    place: "a node group's kubeletExtraConfig",
    label: Some("alpha.eksctl.io/nodegroup-name"),
    ..ROW
};

pub static NODEADM: Format = Format {
    name: "nodeadm",
    signs: &[Sign::Object("node.eks.aws", "NodeConfig")],
    block: parts(&[("spec.kubelet", Reading::Block(&NODEADM_KUBELET))]),
    place: "spec.kubelet",
    ..ROW
};

static NODEADM_KUBELET: Block = Block {
    parts: &[
        ("maxPodsExpression", Unresolved("maxPods", "maxPodsExpression needs the instance's network limits")),
        ("config", Fields(Maps::Open)),
        ("flags", Flags),
    ],
    rest: Rest::Variables(|_| true),
};

pub static KARPENTER: Format = Format {
    name: "Karpenter",
    signs: &[Sign::Object("karpenter.k8s.aws", "EC2NodeClass")],
    groups: Groups::Documents,
    block: parts(&[
        ("spec.userData", By(user_data_in)),
        ("spec.kubelet", Reading::Block(&KARPENTER_KUBELET)),
    ]),
    place: "spec.kubelet of an EC2NodeClass",
    label: Some("karpenter.k8s.aws/ec2nodeclass"),
    ..ROW
};

/// Before Karpenter 1.0.
pub static KARPENTER_POOL: Format = Format {
    name: "Karpenter",
    signs: &[Sign::Object("karpenter.sh", "NodePool")],
    groups: Groups::Documents,
    block: parts(&[("spec.template.spec.kubelet", Reading::Block(&KARPENTER_KUBELET))]),
    place: "spec.kubelet of an EC2NodeClass",
    label: Some("karpenter.sh/nodepool"),
    ..ROW
};

static KARPENTER_KUBELET: Block = Block { parts: &[], rest: Rest::Fields(Maps::Open) };

pub fn is_mime(text: &str) -> bool {
    let start = text.trim_start().lines().next().unwrap_or_default().to_ascii_lowercase();
    start.starts_with("mime-version:") || start.starts_with("content-type: multipart/")
}

fn user_data_in(reader: &mut Reader<'_>, entry: &Entry) {
    user_data(reader, entry.node.as_text().unwrap_or_default(), &entry.node.span, &entry.key_span);
}

/// Reads each NodeConfig, be it a document or a MIME part, and names what else seems to touch the kubelet.
pub fn user_data(reader: &mut Reader<'_>, data: &str, holder: &Span, key: &Span) {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for line in data.split_inclusive('\n') {
        // A boundary, or the start of a document.
        if line.starts_with("--") {
            parts.push(start..end);
            start = end + line.len();
        }
        end += line.len();
    }
    let mut has_more = false;
    for part in parts.into_iter().chain(std::iter::once(start..end)) {
        let text = &data[part.clone()];
        let is_script = text.lines().any(|line| line.starts_with("#!") || line.contains("<<"));
        if is_script || !text.contains("NodeConfig") {
            has_more |= ["kubelet", "max-pods", "settings.kubernetes"].iter().any(|word| text.contains(word));
            continue;
        }
        // A part's headers read as further keys.
        let body = text.find("\n{").filter(|_| text.starts_with("Content-")).unwrap_or_default();
        match embedded::documents(reader.text, holder, data, part.start + body..part.end) {
            Ok(roots) => {
                let own = roots.iter().filter(|root| is_kind(root, "NodeConfig"));
                own.for_each(|root| reader.block(root, &NODEADM.block));
            }
            Err(fault) => reader.add(Piece::Fault(*fault)),
        }
    }
    if has_more {
        reader.uncompared("part of the user data", key, "it mentions the kubelet, and is no NodeConfig");
    }
}
