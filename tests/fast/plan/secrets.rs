//! A marker is planted wherever a secret can be. No command may print or store it, in any format.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::plugin::project;
use crate::stand_in::{Lab, Node, Run};

const SECRET: &str = "S3CR3T";

const IN_A_FILE: &str = "\
# staticPodURLHeader:
#   Authorization: [\"Basic S3CR3T-commented-header\"]
podPidsLimit: 2048 # http://svc:S3CR3T-comment@127.0.0.1:9
staticPodURL: http://svc:S3CR3T-user@127.0.0.1:9/pods?token=S3CR3T-query
staticPodURLHeader: {Authorization: [Bearer S3CR3T-header]}
";

const IN_A_DROP_IN: &str = "\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodURLHeader: {Authorization: [S3CR3T-drop-in]}
";

const IN_FLAGS: &str = "--manifest-url=http://svc:S3CR3T-flag-user@127.0.0.1:9/pods?token=S3CR3T-flag-query \
                        --manifest-url-header=Authorization:S3CR3T-flag-header --storage-driver-password=S3CR3T-flag";

/// A stand-in kubelet gets no variables, which would otherwise count as a pending change.
const IN_THE_UNIT: &str = "\
[Service]
Environment=UNIT_TOKEN=S3CR3T-unit
UnsetEnvironment=UNIT_TOKEN VAULT_TOKEN UNUSED_PROXY AGENT_OPTS DB_PASSWORD REGISTRY_KEY LONG_TOKEN
";

fn environment(first_line: &str, flags: &str) -> String {
    format!(
        "{first_line}
# proxy login: svc / S3CR3T-comment
KUBELET_EXTRA_ARGS=\"--config-dir=/etc/kubelet.d --max-pods=30 {flags}\"
VAULT_TOKEN=S3CR3T-plain
UNUSED_PROXY=http://svc:S3CR3T-proxy@proxy.invalid:3128
AGENT_OPTS=\"--api-key=S3CR3T-other-flag\"
DB_PASSWORD=-vS3CR3T-dash
REGISTRY_KEY=\"-----BEGIN KEY-----
S3CR3T-pem==
-----END KEY-----\"
LONG_TOKEN=abc\\
S3CR3T-continued
"
    )
}

fn planted() -> Lab {
    let lab = Lab::with_nodes(2);
    for (node, (first_line, flags)) in lab.nodes.iter().zip([("", ""), ("set -a", IN_FLAGS)]) {
        node.write(Node::CONFIG, node.config() + IN_A_FILE);
        node.write("/etc/systemd/system/kubelet.service.d/10-site.conf", IN_THE_UNIT);
        node.write("/etc/kubelet.d/10-site.conf", IN_A_DROP_IN);
        node.write(Node::FLAGS, environment(first_line, flags)).restart();
        assert!(node.configz()["staticPodURL"].to_string().contains(SECRET));
    }
    let reference = format!("maxPods: 50\nmaxOpenFiles: 5000\n{IN_A_FILE}");
    lab.write("in/plain.yaml", "maxPods: 50\nmaxOpenFiles: 5000\n")
        .write("in/secret.yaml", &reference)
        .write("in/other.yaml", reference.replace("S3CR3T", "S3CR3T-other"))
        .write("in/header.yaml", "staticPodURLHeader: {Authorization: [S3CR3T-new]}\n")
        .write("in/fatal.yaml", "maxOpenFiles: 6666\n")
        .write("in/faulty.yaml", format!("{reference}{IN_A_FILE}staticPodUrl: http://a:S3CR3T-typo@b\n"))
        .write("in/broken.yaml", "staticPodURL: [http://a:S3CR3T-broken@b\n")
        .write("in/config.yaml", lab.nodes[0].config());
    lab
}

struct Search<'a> {
    lab: &'a Lab,
    commands: BTreeSet<String>,
    faults: BTreeSet<String>,
}

impl Search<'_> {
    fn look(&mut self, place: &str, text: &str) {
        self.faults.extend(text.lines().filter(|it| it.contains(SECRET)).map(|it| format!("{place}: {it}")));
    }

    fn expect(&mut self, run: &Run, text: &str) {
        self.faults.extend((!run.stdout.contains(text)).then(|| format!("{text:?} is not in\n{run}")));
    }

    /// The exit code shows that the command got as far as it should.
    fn run(&mut self, code: i32, line: &str) -> Run {
        let run = self.lab.run(format!("{line} --token=S3CR3T-token --verbose"));
        self.commands.extend(line.split(' ').next().map(str::to_owned));
        self.look(line, &run.to_string());
        self.faults.extend((run.code != code).then(|| format!("{line}: expected exit {code}\n{run}")));
        run
    }

    /// Runs the command as it is, and with each format that it lists for `-o`. Returns the first run.
    fn run_in_every_format(&mut self, code: i32, line: &str) -> Run {
        let refusal = self.lab.run(format!("{line} -o none")).stderr;
        let formats = refusal.split_once("[possible values: ").and_then(|it| it.1.split_once(']'));
        self.faults.extend(formats.is_none().then(|| format!("{line} lists no formats: {refusal}")));
        let run = self.run(code, line);
        for format in formats.into_iter().flat_map(|it| it.0.split(", ")) {
            if format != "markdown"
                || line.starts_with("diff")
                || line.starts_with("audit")
                || line.contains("--dry-run")
            {
                self.run(code, &format!("{line} -o {format}"));
            }
        }
        run
    }

    fn look_at_files(&mut self, directory: &Path) {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match path.is_dir() {
                true if path.ends_with("in") => {}
                true => self.look_at_files(&path),
                false => self.look(&path.display().to_string(), &std::fs::read_to_string(&path).unwrap()),
            }
        }
    }

    fn look_at_records(&mut self) {
        for kind in ["configmaps", "nodes", "events"] {
            for object in self.lab.objects.list(&format!("/api/v1/{kind}")) {
                self.look(kind, &format!("{object:#}"));
            }
        }
        for node in &self.lab.nodes {
            self.look("journal", &node.sh("cat /var/lib/kubeletcfg/operations/*/journal.json 2>&1 || :"));
        }
    }

    fn read_files(&mut self) {
        self.run_in_every_format(0, "lint -f in/secret.yaml");
        self.run_in_every_format(1, "lint -f in/faulty.yaml in/broken.yaml");
        self.run(2, "diff -f in/broken.yaml");
        self.run_in_every_format(0, "render --config in/config.yaml");
        self.run_in_every_format(1, "render --config in/broken.yaml");
        self.run_in_every_format(0, "explain staticPodURL");
        self.run(0, "completion bash");
        for format in ["kubeadm-patch", "drop-in", "k3s", "rke2", "talos", "nodeadm"] {
            self.run(0, &format!("export -f in/secret.yaml --format {format}"));
        }
    }

    fn read_nodes(&mut self) {
        let snapshot = self.run_in_every_format(0, "snapshot");
        self.lab.write("snapshot.json", snapshot.stdout);
        for source in ["", "--snapshot snapshot.json"] {
            let values =
                self.run_in_every_format(0, &format!("get staticPodURL staticPodURLHeader {source}"));
            self.expect(&values, "http://***@127.0.0.1:9/pods?***");
            self.run_in_every_format(1, &format!("diff -f in/other.yaml {source}"));
            self.run(1, &format!("diff -f in/other.yaml -u {source}"));
        }
        for line in ["audit", "audit --files --snapshot snapshot.json"] {
            // Which findings these nodes have does not matter here, but they must have been read.
            let code = self.lab.run(line.to_owned()).code.min(1);
            self.run_in_every_format(code, line);
        }
        self.run(0, "diff --like node-1");
        self.run_in_every_format(0, "show node-2 -f in/other.yaml");
        self.run_in_every_format(0, "doctor");
        self.run(0, "init -f adopted");
        self.run(0, "init -f adopted-json -o json");
        self.run(0, "diff -f adopted");

        let mut external = self.lab.command("diff -f plain.yaml -u");
        self.lab.write(
            "in/show",
            "#!/bin/sh\nstat -c %a \"$1\" \"$2\" \"$1\"/* \"$2\"/* | sort -u; cat \"$1\"/* \"$2\"/*",
        );
        std::fs::set_permissions(self.lab.home.path().join("in/show"), Permissions::from_mode(0o755))
            .unwrap();
        let run = Run::of(
            external.current_dir(self.lab.home.path().join("in")).env("KUBECTL_EXTERNAL_DIFF", "./show"),
        );
        self.look("KUBECTL_EXTERNAL_DIFF", &run.to_string());
        self.expect(&run, "600\n700\napiVersion");
    }

    fn plan(&mut self) {
        let plan = self.run_in_every_format(0, "apply -f in/plain.yaml --all --write=auto --dry-run=client");
        self.expect(&plan, "- --max-pods=30\n  + --max-pods=50\n");
        self.expect(&plan, "debug image docker.io/library/busybox:1.37@sha256:");
        self.run_in_every_format(1, "apply -f in/other.yaml node-2 --write=auto --dry-run=client");
        self.run(1, "apply -f in/config.yaml node-2 --match bytes --dry-run=client -o json");
        self.run(2, "apply -f in/secret.yaml node-1 --dry-run=client --snapshot snapshot.json");
        self.run_in_every_format(0, "apply -f in/fatal.yaml --dry-run=client --snapshot snapshot.json");
        self.run_in_every_format(0, "apply --migrate-flags node-2 --dry-run=client");
        self.run_in_every_format(0, "restart node-2 --dry-run=client");
    }

    fn change(&mut self) {
        let (lab, quick) = (self.lab, "--yes --soak 0s");
        let saved = self
            .run(0, "apply -f in/secret.yaml node-1 --write=auto --field maxPods --dry-run=server -o json");
        lab.write("plan.json", saved.stdout);
        self.run(0, &format!("apply --plan plan.json {quick} --verify-command=TOKEN=S3CR3T-verify"));
        self.run_in_every_format(0, "rollback node-1 --dry-run=client");
        self.run(0, &format!("rollback node-1 {quick} -o json"));
        self.run(0, &format!("apply -f in/header.yaml node-1 --write=drop-in {quick} -o yaml"));
        self.run(1, &format!("apply -f in/other.yaml node-1 --write=auto {quick}"));

        let node = &lab.nodes[1];
        self.run(0, &format!("apply --migrate-flags node-2 {quick} -o wide"));
        self.look("the migrated file", &node.config().replace(IN_A_FILE, ""));
        node.exit_on("maxOpenFiles: 6666");
        self.run(3, &format!("apply -f in/fatal.yaml node-2 {quick}"));
        self.run(0, &format!("drill node-2 {quick} --confirm-timeout 2s"));

        node.write(Node::FLAGS, node.read(Node::FLAGS).replace("S3CR3T-flag", "S3CR3T-next"));
        self.run(1, &format!("restart node-2 {quick}"));
        self.run(1, "diff -f in/secret.yaml node-2 -o wide");
    }

    fn read_records(&mut self) {
        self.run_in_every_format(0, "history");
        self.run_in_every_format(0, "history --field staticPodURL,staticPodURLHeader");
        for revision in ["node-1 --revision 4", "node-2 --revision 3"] {
            self.run_in_every_format(0, &format!("history {revision}"));
        }
        self.run_in_every_format(0, "history node-2");
        self.run_in_every_format(0, "status");
        self.run_in_every_format(0, "runbook node-2");
        self.run_in_every_format(0, "resume node-1");
        self.look_at_records();
        self.run_in_every_format(0, "release --all");
        self.run_in_every_format(0, "cleanup");
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn no_command_prints_or_stores_a_secret() {
    let lab = planted();
    let mut search = Search { lab: &lab, commands: BTreeSet::new(), faults: BTreeSet::new() };
    search.read_files();
    search.read_nodes();
    search.plan();
    search.change();
    search.read_records();
    search.look_at_files(lab.home.path());
    assert!(search.faults.is_empty(), "{}", Vec::from_iter(search.faults.clone()).join("\n\n"));

    let manual = std::fs::read_to_string(project("docs/reference/commands.md")).unwrap();
    let headings = manual.lines().filter_map(|line| line.strip_prefix("## "));
    let commands = headings.filter(|it| it.bytes().all(|byte| byte.is_ascii_lowercase())).map(str::to_owned);
    assert_eq!(search.commands, commands.collect(), "every command must be searched");
}
