//! Parses the reply of `credentials.sh`. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_yaml::Value;

use super::certificate::Parsed;
use super::environment;
use super::files::{headed, texts};
use crate::kubelet::clean_path;
use crate::kubelet::mask_urls;
use crate::node::protocol::Reply;
use crate::record::node::{Certificate, Credentials, Inputs, KubeContext, Kubeconfig, Pem, ServerState};

const PEM_FIELDS: [&str; 3] = ["certificate-authority", "client-certificate", "client-key"];
const ESTABLISHED: &str = "01";

pub fn of(reply: &Reply) -> Credentials {
    let kubeconfig = |(path, outline)| {
        let path = clean_path(path);
        let mut kubeconfig = current_context(&path, outline).map_or_else(|fault| fault, Kubeconfig::Context);
        if let Kubeconfig::Context(context) = &mut kubeconfig {
            context.server_state = match server_state(reply, context).unwrap_or_default() {
                ServerState::Unresolved => ServerState::Unresolved,
                _ if texts(reply, "unreachable").any(|server| mask_urls(server) == context.server) => {
                    ServerState::Unreachable
                }
                state => state,
            };
        }
        (path, kubeconfig)
    };
    Credentials { kubeconfigs: headed(reply, "kubeconfig").map(kubeconfig).collect(), pems: pems(reply) }
}

fn pems(reply: &Reply) -> BTreeMap<String, Pem> {
    let parse = |text: &str| -> Vec<_> {
        CertificateDer::pem_slice_iter(text.as_bytes()).map(|der| Parsed::of(&der.ok()?)).collect()
    };
    let files: Vec<_> =
        headed(reply, "pem").map(|(path, text)| (clean_path(path), text, parse(text))).collect();
    let all: Vec<_> = files.iter().flat_map(|(_, _, parsed)| parsed).flatten().collect();
    let with_signers = |parsed: &Parsed| {
        let others = all.iter().filter(|other| other.certificate.sha256 != parsed.certificate.sha256);
        let signers =
            others.filter(|other| parsed.is_signed_by(other)).map(|it| it.certificate.sha256.clone());
        Certificate { signers: signers.collect(), ..parsed.certificate.clone() }
    };
    let hashes: BTreeMap<_, _> =
        headed(reply, "public-key").map(|(path, hash)| (clean_path(path), hash)).collect();
    let pem = |(path, text, parsed): &(String, &str, Vec<Option<Parsed>>)| {
        let pem = Pem {
            certificates: parsed.iter().flatten().map(with_signers).collect(),
            has_unparsable: parsed.iter().any(Option::is_none),
            has_key: text.lines().any(|line| line == "key"),
            public_key_hash: hashes
                .get(path)
                .and_then(|hash| hash.split_whitespace().next())
                .map(str::to_owned),
        };
        (path.clone(), pem)
    };
    files.iter().map(pem).collect()
}

/// The outline has an `x` for each value that may be secret.
fn current_context(path: &str, outline: &str) -> Result<Box<KubeContext>, Kubeconfig> {
    let unusable = |how: &str| Kubeconfig::Unusable(how.to_owned());
    if !outline.contains("server") {
        return Err(unusable("names no API server"));
    }
    let first = serde_yaml::Deserializer::from_str(outline).next();
    let file = first.and_then(|it| Value::deserialize(it).ok()).ok_or(Kubeconfig::Unclear)?;
    // The script decodes only the first of each field.
    if PEM_FIELDS.iter().any(|field| outline.matches(&format!("{field}-data")).count() > 1) {
        return Err(Kubeconfig::Unclear);
    }
    if [("apiVersion", "v1"), ("kind", "Config")]
        .iter()
        .any(|(key, it)| !file[key].is_null() && file[key] != **it)
    {
        return Err(unusable("has the wrong apiVersion or kind for a kubeconfig"));
    }
    let named = |kind: &str, name: &Value| {
        let entries = file[format!("{kind}s")].as_sequence()?;
        entries.iter().find(|entry| entry["name"] == *name)?[kind].as_mapping()
    };
    let context = named("context", &file["current-context"]).ok_or(unusable("has no current context"))?;
    let part = |kind| named(kind, context.get(kind)?);
    let cluster = part("cluster").ok_or(unusable("does not define the cluster of its current context"))?;
    let settings: BTreeMap<_, _> = (cluster.iter().chain(part("user").into_iter().flatten()))
        .filter_map(|(key, value)| Some((key.as_str()?, value)))
        .collect();
    let text = |key: &str| settings.get(key)?.as_str().filter(|text| !text.is_empty());
    let resolve = |name: &str| {
        clean_path(&if name.starts_with('/') { name.to_owned() } else { format!("{path}/../{name}") })
    };
    let [authority, certificate, key] = PEM_FIELDS.map(|field| {
        text(&format!("{field}-data")).map(|_| format!("{path}#{field}")).or(text(field).map(resolve))
    });
    let command = settings.get("exec").and_then(|exec| exec["command"].as_str());
    let is_known = |key: &&str| {
        PEM_FIELDS.contains(&key.trim_end_matches("-data")) || matches!(*key, "server" | "extensions")
    };
    Ok(Box::new(KubeContext {
        server: mask_urls(text("server").ok_or(unusable("names no API server"))?),
        server_state: ServerState::default(),
        authority,
        certificate,
        key,
        token_file: text("tokenFile").map(resolve),
        command: command.map(|name| if name.contains('/') { resolve(name) } else { name.to_owned() }),
        other_settings: settings.keys().copied().filter(|key| !is_known(key)).map(str::to_owned).collect(),
    }))
}

fn server_state(reply: &Reply, context: &KubeContext) -> Option<ServerState> {
    let server: http::Uri = context.server.parse().ok()?;
    let host = server.host()?.trim_matches(['[', ']']);
    let addresses: Vec<IpAddr> = match host.parse() {
        Ok(address) => vec![address],
        Err(_) => {
            let (_, answer) = headed(reply, "host").find(|(name, _)| *name == host)?;
            answer.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
        }
    };
    if addresses.is_empty() {
        let has_proxy = context.other_settings.contains("proxy-url")
            || environment::running(reply).keys().any(|name| name.eq_ignore_ascii_case("https_proxy"));
        return (!has_proxy).then_some(ServerState::Unresolved);
    }
    let port = server.port_u16().unwrap_or(443);
    let mut peers = texts(reply, "connections").flat_map(str::lines).filter_map(peer);
    let is_plain = server.scheme_str() == Some("https") && server.path() == "/";
    (is_plain && peers.any(|peer| peer.port() == port && addresses.contains(&peer.ip())))
        .then_some(ServerState::Connected)
}

/// The kubeconfigs that are newer than the kubelet, and lead to an address that it is connected to.
pub fn changed_and_connected(inputs: &mut Inputs) -> Vec<&mut KubeContext> {
    let changed =
        inputs.credentials.kubeconfigs.iter_mut().filter(|(path, _)| inputs.changed.contains_key(*path));
    let contexts = changed.filter_map(|(_, kubeconfig)| match kubeconfig {
        Kubeconfig::Context(context) => Some(&mut **context),
        _ => None,
    });
    contexts.filter(|context| context.server_state == ServerState::Connected).collect()
}

/// `used` has the host and port of each server that has answered the running kubelet.
pub fn confirm_name(context: &mut KubeContext, used: &BTreeSet<String>) {
    let name = |authority: &str| authority.trim_end_matches(":443").to_ascii_lowercase();
    let server = context.server.parse::<http::Uri>().ok();
    let named = server.as_ref().and_then(http::Uri::authority).map(|it| name(it.as_str()));
    if !used.iter().any(|it| Some(name(it)) == named) {
        context.server_state = ServerState::Unconfirmed;
    }
}

/// `/proc/net/tcp` prints an address as 32-bit words, which are little-endian on most machines.
fn peer(line: &str) -> Option<SocketAddr> {
    let [_, _, remote, ESTABLISHED, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (address, port) = remote.split_once(':')?;
    let word = |hex: &[u8]| Some(u32::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?.to_le_bytes());
    let bytes = address.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => Ipv4Addr::from(bytes).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

#[test]
fn a_server_stays_connected_only_under_a_name_that_the_kubelet_uses() {
    let is_confirmed = |server: &str, used: &[&str]| {
        let server_state = ServerState::Connected;
        let mut context = KubeContext { server: server.to_owned(), server_state, ..KubeContext::default() };
        confirm_name(&mut context, &used.iter().map(|it| (*it).to_owned()).collect());
        context.server_state == server_state
    };
    assert!(is_confirmed("https://API.example.com", &["api.example.com:443"]));
    assert!(is_confirmed("https://[fd00::1]:6443/", &["[fd00::1]:6443"]));
    assert!(!is_confirmed("https://api.example.com:6443", &["10.0.0.1:6443"]));
    assert!(!is_confirmed("https://10.0.0.1:6443", &[]));
}
