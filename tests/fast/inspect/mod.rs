//! Commands that read a cluster or a snapshot.

mod connection;
mod credentials;
mod example;
mod formats;
mod references;
mod untidy;

use crate::plugin::{Run, Sandbox, project};
use crate::server::{self, Server};

/// A home with the example `references`, and three recorded nodes in `snapshot.json`.
fn with_example() -> Sandbox {
    let sandbox = Sandbox::new();
    let files = project("docs/examples/references").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in files {
        let name = path.strip_prefix(project("docs/examples")).unwrap();
        sandbox.write(name.to_str().unwrap(), std::fs::read(&path).unwrap());
    }
    sandbox.write("snapshot.json", include_str!("../../fixtures/snapshot/three-nodes.json"));
    sandbox
}

/// As [`with_example`], with a kubeconfig for this server.
fn at(server: &Server) -> Sandbox {
    let sandbox = with_example();
    sandbox.write(".kube/config", server.kubeconfig("{token: first}"));
    sandbox
}

fn run(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&args.split(' ').collect::<Vec<_>>())
}
