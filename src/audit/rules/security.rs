//! The CIS checks that follow from `/configz`, other than those for an open API, and rotated certificates.

use serde_json::Value;

use crate::audit::found::Found;
use crate::audit::node::{Config, Node};
use crate::audit::values::Values;
use crate::finding::Code;
use crate::hint::{Hint, Next};
use crate::kubelet::{Duration, FieldPath};

const DAY: i64 = 24 * 60 * 60;
const SERVING_ROTATION: &str = "RotateKubeletServerCertificate";

/// The field behind each finding of [`settings`].
pub fn field_of(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::NoClientCa => "authentication.x509.clientCAFile",
        Code::NoStreamingTimeout => "streamingConnectionIdleTimeout",
        Code::NoIptablesChains => "makeIPTablesUtilChains",
        Code::NoClientRotation => "rotateCertificates",
        Code::NoServingRotation => "featureGates",
        Code::WeakTlsCiphers => "tlsCipherSuites",
        _ => return None,
    })
}

pub fn settings(node: &Node, _: &Config, values: Values<'_>) -> Vec<Found> {
    let mut found = Vec::new();
    let is_serving = values.get("enableServer") != false;
    if is_serving && values.get("authentication.x509.clientCAFile").as_str().is_none_or(str::is_empty) {
        found.push(Found::new(Code::NoClientCa, "the kubelet has no client CA").advise(
            "set authentication.x509.clientCAFile to the CA of the API server's kubelet client certificate",
        ));
    }
    if values
        .get("streamingConnectionIdleTimeout")
        .as_str()
        .is_some_and(|it| it.parse() == Ok(Duration::ZERO))
    {
        let finding = Found::new(Code::NoStreamingTimeout, "streamingConnectionIdleTimeout is 0");
        found.push(finding.set("streamingConnectionIdleTimeout", "4h"));
    }
    if values.get("makeIPTablesUtilChains") == false {
        let finding = Found::new(Code::NoIptablesChains, "the kubelet does not create its iptables chains");
        found.push(finding.set("makeIPTablesUtilChains", true));
    }
    // These distributions renew the certificate themselves, or authenticate with a token.
    let is_renewed_otherwise =
        ["+k3s", "+rke2", "-eks-"].iter().any(|it| node.info.kubelet_version.contains(it));
    if values.get("rotateCertificates") != true && !is_renewed_otherwise {
        let finding =
            Found::new(Code::NoClientRotation, "the kubelet does not rotate its client certificate");
        // With rotation, a kubelet stops sending the token that it may depend on.
        found.extend(match node.host.as_ref().and_then(|host| host.uses_client_certificate) {
            Some(true) => Some(finding.set("rotateCertificates", true).advise("the cluster must approve and sign the kubelet's requests")),
            Some(false) => None,
            None => Some(finding.advise("set rotateCertificates to true, unless the kubelet logs in with a token. With --files, audit checks that")),
        });
    }
    if values.get("featureGates")[SERVING_ROTATION] == false {
        let finding =
            Found::new(Code::NoServingRotation, format!("the feature gate {SERVING_ROTATION} is off"));
        found.push(finding.set_path(FieldPath::new("featureGates").entry(SERVING_ROTATION), Value::Null));
    }
    let suites = values.get("tlsCipherSuites").as_array().into_iter().flatten().filter_map(Value::as_str);
    let (weak, strong): (Vec<_>, Vec<_>) =
        suites.partition(|it| ["RC4", "3DES", "CBC"].iter().any(|weak| it.contains(weak)));
    if is_serving && !weak.is_empty() {
        let finding = Found::new(Code::WeakTlsCiphers, format!("tlsCipherSuites allows {}", weak.join(", ")));
        // HTTP/2 requires one of the AES-128 GCM suites.
        found.push(match strong.iter().any(|it| it.contains("ECDHE") && it.contains("AES_128_GCM")) {
            true => finding.set("tlsCipherSuites", strong),
            false => finding.advise("list only ECDHE suites with GCM or ChaCha20"),
        });
    }
    found
}

pub fn certificates(node: &Node, _: &Config, _: Values<'_>) -> Vec<Found> {
    let Some(metrics) = node.metrics.seen() else { return Vec::new() };
    let all = [("client", metrics.client_certificate), ("serving", metrics.serving_certificate)];
    let found = all.into_iter().filter_map(|(role, rotation)| {
        let rotation = rotation?;
        let days = rotation.seconds_left / DAY;
        let found = match days {
            ..30 if rotation.failed_renewals > 0 || rotation.seconds_left < 0 => Found::new(
                Code::CertificateRotationFailing,
                format!("the kubelet has failed to renew its {role} certificate"),
            ),
            ..7 => Found::new(
                Code::CertificateNearExpiry,
                format!("the kubelet's {role} certificate expires within 7 days"),
            ),
            _ => return None,
        };
        let when = match days {
            _ if rotation.seconds_left < 0 => "has expired".to_owned(),
            ..2 => "expires in less than 2 days".to_owned(),
            _ => format!("expires in {days} days"),
        };
        let found = found
            .example(rotation.seconds_left.saturating_neg(), format!("On {} it {when}.", node.info.name));
        Some(found.advise(Hint::run(
            "look for requests that are not approved or not signed",
            Next::kubectl(&["get", "csr"]),
        )))
    });
    found.collect()
}
