//! Carries an exec from its WebSocket to a node, and fails as the API server does.

use std::net::TcpStream;

use serde_json::json;

use super::{Answer, Server, Target, failure};
use crate::inspect::server::Request;
use crate::inspect::server::websocket::{Channels, NO_CONTAINER, STDERR, STDOUT};
use crate::stand_in::node::Exec;

impl Server {
    pub(super) fn exec(
        &self,
        mut stream: TcpStream,
        request: &Request,
        target: &Target,
        mut loses_reply: bool,
    ) -> Option<()> {
        let pod_path = request.path.trim_end_matches("/exec");
        let pod = self.objects.get(pod_path);
        let Some(name) = pod["spec"]["nodeName"].as_str() else {
            return target.not_found().write(&mut stream);
        };
        let Some(node) = self.node(name) else {
            return failure(500, "InternalError", "no preferred addresses found").write(&mut stream);
        };

        let mut channels = Channels::accept(stream, request, "v5.channel.k8s.io")?;
        let exec = Exec::receive(name, &target.parameters("command"), |length| channels.read_stdin(length))?;
        match self.hooks.on_exec(&exec) {
            Answer::Pass => {}
            Answer::Instead(response) => return channels.end(&serde_json::from_str(&response.body).unwrap()),
            Answer::Cut => return None,
            Answer::LoseReply => loses_reply = true,
        }

        let Some(kubelet) = node.answering_invocation() else {
            let post = format!("Post \"https://{}:10250/exec\"", node.address);
            return channels.fail(&format!(
                "Internal error occurred: error sending request: {post}: {}",
                node.refusal()
            ));
        };
        match self.objects.get(pod_path)["status"]["phase"].as_str() {
            Some("Running") => {}
            Some("Pending") => return channels.fail(NO_CONTAINER),
            _ => return channels.fail("unable to upgrade connection: pod does not exist"),
        }
        let output = node.run(&exec)?;
        self.hooks.wait_while_frozen();
        // The stream goes through the kubelet, and ends with it.
        if loses_reply || node.answering_invocation() != Some(kubelet) {
            return None;
        }
        channels.send(STDOUT, &output.stdout)?;
        channels.send(STDERR, &output.stderr)?;
        if output.status.success() {
            return channels.succeed();
        }
        channels.end(
            &json!({"status": "Failure", "reason": "NonZeroExitCode", "message": output.status.to_string()}),
        )
    }
}
