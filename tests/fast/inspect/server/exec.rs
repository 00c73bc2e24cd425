//! Answers any exec with what the reading script would send from the recorded node.

use std::net::TcpStream;
use std::thread::sleep;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocket};

use super::{Cluster, Request, Response};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exec {
    V5,
    /// Cannot signal the end of stdin.
    V4,
    /// Sends half of the reply and then reports success, as across a kubelet's restart.
    CutHalfway,
}

/// `host` is `None` while the container has not started.
pub(super) fn answer(
    mut stream: TcpStream,
    request: &Request,
    host: Option<&Value>,
    cluster: &Cluster,
) -> Option<()> {
    let protocol = if cluster.exec == Exec::V4 { "v4.channel.k8s.io" } else { "v5.channel.k8s.io" };
    let mut upgrade = Response::text(101, "");
    upgrade.headers = vec![
        ("connection", "Upgrade".into()),
        ("upgrade", "websocket".into()),
        ("sec-websocket-protocol", protocol.into()),
        ("sec-websocket-accept", derive_accept_key(request.headers["sec-websocket-key"].as_bytes())),
    ];
    upgrade.write(&mut stream)?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);

    let words: Vec<&str> = request.parameters("command").skip_while(|word| *word != "kubeletcfg").collect();
    let (mark, mut missing) = (words[2], words[3].parse::<usize>().unwrap());
    while missing > 0 {
        missing -= socket.read().ok()?.into_data().strip_prefix(&[0])?.len();
    }
    sleep(cluster.round_trip);
    let mut send = |channel: u8, data: &[u8]| socket.send([&[channel], data].concat().into()).ok();
    let Some(host) = host else {
        let message = "unable to upgrade connection: container not found (\"debug\")";
        return send(3, json!({"status": "Failure", "message": message}).to_string().as_bytes());
    };
    let reply = reply(mark, host);
    let length = if cluster.exec == Exec::CutHalfway { reply.len() / 2 } else { reply.len() };
    for chunk in reply.as_bytes()[..length].chunks(700) {
        send(1, chunk)?;
    }
    send(3, br#"{"status":"Success"}"#)
}

fn reply(mark: &str, host: &Value) -> String {
    let path = host["config"]["path"].as_str().unwrap();
    let content = host["config"]["content"]["present"]["bytes"]["text"].as_str().unwrap();
    let unit = "/etc/systemd/system/kubelet.service";
    let sections = [
        ("pid", "300"),
        ("cmdline", &format!("/usr/bin/kubelet\0--config={path}\0")),
        ("stat", &format!("300 (kubelet) S{}", " 0".repeat(19))),
        ("cwd", "/"),
        ("unit", "kubelet.service"),
        ("config", path),
        ("resolved", path),
        ("content", content),
        ("binary", "/usr/bin/kubelet"),
        ("binary-runs", ""),
        ("unit-file", unit),
        ("resolved", unit),
        ("content", &format!("[Service]\nExecStart=/usr/bin/kubelet --config={path}\n")),
        ("clock", "2000"),
        ("boot", "1000"),
        ("systemd", ""),
        ("shell", ""),
    ];
    let body: String =
        sections.iter().map(|(name, text)| format!("\n{mark} section {name}\n{text}")).collect();
    let checksum: String = Sha256::digest(&body).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{body}\n{mark} end 0 {checksum}\n")
}
