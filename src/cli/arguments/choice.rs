//! Which references, which nodes, and how their debug Pods are made.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::cli::ui;
use crate::cluster::{Cluster, Selection, node_name};
use crate::error::{Error, Result};
use crate::kubelet::FieldPath;
use crate::node::{DEFAULT_IMAGE, DebugPods, Limits, PodOptions};
use crate::record::change::Timings;
use crate::record::node::NodeInfo;
use crate::reference::folder::{Choices, Match, References, SETTINGS_FILE, Settings, parse_duration};
use crate::scan::{Scan, States};
use crate::suggest::{self, Group, Next};

/// An export is for one size of node, which only the operator can choose.
const ANY_SIZE: &str = "cpu=CPUS,memory=MEMORY,ephemeral-storage=DISK,pods=PODS";
/// Long enough for a few execs that each run into their deadline.
const READING_SCRIPTS: u32 = 4;
/// Beyond its trials, a Pod may have to outlast a drain. One that ends too soon is replaced.
const POD_MARGIN: Duration = Duration::from_secs(30 * 60);
const POD_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "References")]
pub struct ReferenceArgs {
    /// A reference for every node, a folder of CLASS.yaml files, or - for stdin [default: the current
    /// folder, if it has kubeletcfg.yaml]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    path: Option<PathBuf>,

    /// How much of a node must agree with its reference [default: named]
    #[arg(long = "match", value_name = "MODE")]
    mode: Option<Match>,

    /// Only this field, such as maxPods or 'evictionHard[memory.available]'; may be repeated
    #[arg(long = "field", value_name = "PATH", value_delimiter = ',')]
    fields: Vec<FieldPath>,
}

impl ReferenceArgs {
    /// Whether the command line or the current folder offers references.
    fn are_at_hand(&self) -> bool {
        self.path.is_some() || std::path::Path::new(SETTINGS_FILE).exists()
    }

    pub fn are_on_stdin(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path == "-")
    }

    pub fn fields(&self) -> &[FieldPath] {
        &self.fields
    }

    /// Reads the references, and warns of exceptions that have expired.
    pub fn load(&self, class: &ClassArgs) -> Result<References> {
        self.load_narrowed(class, &self.fields)
    }

    /// `None` if nothing offers references or asks for them.
    pub fn load_if_any(&self, class: &ClassArgs) -> Result<Option<References>> {
        let are_wanted = self.are_at_hand() || self.mode.is_some() || !self.fields.is_empty();
        are_wanted.then(|| self.load(class)).transpose()
    }

    /// For a command that can do without references, and has its own use for `--field`.
    pub fn load_whole_if_any(&self, class: &ClassArgs) -> Result<Option<References>> {
        self.are_at_hand().then(|| self.load_narrowed(class, &[])).transpose()
    }

    fn load_narrowed(&self, class: &ClassArgs, fields: &[FieldPath]) -> Result<References> {
        let mut references = References::load(&Choices {
            path: self.path.as_deref(),
            class_label: class.class_label.as_deref(),
            default_class: class.default_class.as_deref(),
            mode: self.mode,
            fields,
            warn: ui::warning,
        })?;
        // One file takes no settings, but a pin beside it still says which cluster it is for.
        if let Some(file) = self.path.as_ref().filter(|path| self.are_on_stdin() || !path.is_dir()) {
            references.settings.cluster = Settings::in_folder(file.parent().unwrap_or(file))?.cluster;
        }
        if self.path.as_ref().is_some_and(|path| path != ".") {
            carry(&references.settings);
        }
        if references.classes().any(|class| references.computes(class)) {
            suggest::carry(Group::Export, "--capacity", [&ANY_SIZE.to_owned()]);
        }
        for exception in references.expired_exceptions() {
            ui::warning(&format!("{exception} has expired"));
        }
        Ok(references)
    }
}

/// A suggested command that takes no `-f` reads only the current folder's settings.
fn carry(settings: &Settings) {
    suggest::carry(Group::Namespace, "-n", &settings.namespace);
    suggest::carry(Group::ClassLabel, "--class-label", &settings.class_label);
    suggest::carry(Group::ClassLabel, "--default-class", &settings.default_class);
    suggest::carry(Group::DebugPods, "--image", &settings.image);
    suggest::carry(Group::DebugPods, "--image-pull-secret", &settings.image_pull_secrets);
    suggest::carry(Group::DebugPods, "--fallback-image", &settings.fallback_image);
}

#[derive(Default, clap::Args)]
pub struct ClassArgs {
    /// The node label whose value is a node's class
    #[arg(long, value_name = "LABEL")]
    class_label: Option<String>,

    /// The class of a node without that label
    #[arg(long, value_name = "CLASS")]
    default_class: Option<String>,
}

impl ClassArgs {
    /// The current folder's settings, for a command that needs no references.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::here()?;
        settings.class_label = self.class_label.clone().or(settings.class_label);
        settings.default_class = self.default_class.clone().or(settings.default_class);
        Ok(settings)
    }

    pub fn settings_of(&self, references: Option<&References>) -> Result<Settings> {
        references.map_or_else(|| self.settings(), |references| Ok(references.settings.clone()))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeArgs {
    /// Nodes by name
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub names: Vec<String>,

    /// Nodes by label selector
    #[arg(short = 'l', long, conflicts_with = "names", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,

    /// The nodes of this class; may be repeated
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    pub classes: Vec<String>,

    #[command(flatten)]
    pub class: ClassArgs,
}

impl NodeArgs {
    pub fn named(name: &str) -> Self {
        Self {
            names: vec![name.to_owned()],
            selector: None,
            classes: Vec::new(),
            class: ClassArgs::default(),
        }
    }

    /// Whether any choice was made. Without one, all nodes are selected.
    pub fn is_chosen(&self) -> bool {
        !self.names.is_empty() || self.selector.is_some() || !self.classes.is_empty()
    }

    /// A change goes to all nodes only on request.
    pub fn require_choice(&self, all: bool, command: &str) -> Result<()> {
        match (self.is_chosen(), all) {
            (true, false) | (false, true) => Ok(()),
            (true, true) => {
                Err(Error::new("--all cannot go with a choice of nodes").hint("leave out one or the other"))
            }
            (false, false) => Err(Error::new(format!("{command} needs to know which nodes"))
                .hint("name them, or pass -l SELECTOR, --class CLASS or --all")),
        }
    }

    /// The chosen nodes by name: at least one.
    pub async fn select(&self, cluster: &Cluster, settings: &Settings) -> Result<Vec<NodeInfo>> {
        let selection = Selection { names: self.names.clone(), selector: self.selector.clone() };
        let mut nodes = cluster.nodes(&selection).await?;
        nodes.retain(self.of_classes(settings)?);
        if nodes.is_empty() { Err(self.matches_none()) } else { Ok(nodes) }
    }

    /// Tells whether `--class` allows a node.
    pub fn of_classes(&self, settings: &Settings) -> Result<impl Fn(&NodeInfo) -> bool> {
        if !self.classes.is_empty() && settings.class_label.is_none() && settings.default_class.is_none() {
            return Err(Error::new("--class needs the label that gives a node's class")
                .hint(format!("pass --class-label LABEL, or set classLabel in {SETTINGS_FILE}")));
        }
        Ok(|node: &NodeInfo| {
            self.classes.is_empty() || self.classes.iter().any(|class| settings.class_of(node) == Some(class))
        })
    }

    pub fn matches_none(&self) -> Error {
        let selector = self.selector.iter().map(|selector| format!(" -l {selector}"));
        let classes = self.classes.iter().map(|class| format!(" --class {class}"));
        let cause = match selector.chain(classes).collect::<String>() {
            choice if choice.is_empty() => "there are no nodes".to_owned(),
            choice => format!("no node matches{choice}"),
        };
        Error::new(cause).hint(format!(
            "see the nodes and their labels with: {}",
            Next::Kubectl(&["get", "nodes", "--show-labels"])
        ))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Debug Pods")]
pub struct PodArgs {
    /// The debug Pods' image, which needs what busybox has [default: docker.io/library/busybox:1.37]
    #[arg(long)]
    image: Option<String>,

    /// A Secret with which to pull the image; may be repeated
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,

    /// An image that the nodes already have, run with the host's programs when the pull fails
    /// [default: the node's pause image]
    #[arg(long, value_name = "IMAGE")]
    fallback_image: Option<String>,

    /// The debug Pods' priority class. A critical one gets onto a full node by killing another Pod
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,

    /// How long a debug Pod may take to start. A script in it gets half of that, and at least 30s [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pod_timeout: Option<Duration>,

    /// How many nodes to read at once [default: 64]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
}

impl PodArgs {
    /// `timings` is `None` for a command that only reads.
    pub fn debug_pods(&self, cluster: &Cluster, settings: &Settings, timings: Option<Timings>) -> DebugPods {
        if let Some(class) = &self.priority_class {
            ui::warning(&format!(
                "with priority class {class}, a debug Pod can displace a Pod on a full node"
            ));
        }
        let start_timeout = self.pod_timeout.or(settings.pod_timeout).unwrap_or(POD_TIMEOUT);
        let pull_secrets =
            if self.pull_secrets.is_empty() { &settings.image_pull_secrets } else { &self.pull_secrets };
        let limits = Limits::new(start_timeout, timings);
        let trials = timings.map(|timings| 3 * timings.guard_lifetime() + POD_MARGIN).unwrap_or_default();
        let options = PodOptions {
            image: self.image.as_deref().or(settings.image.as_deref()).unwrap_or(DEFAULT_IMAGE).to_owned(),
            pull_secrets: pull_secrets.clone(),
            fallback_image: self.fallback_image.clone().or_else(|| settings.fallback_image.clone()),
            priority_class: self.priority_class.clone(),
            deadline: start_timeout + trials.max(READING_SCRIPTS * limits.script),
            start_timeout,
            limits,
        };
        DebugPods::new(cluster, options)
    }

    pub fn scan(&self, cluster: &Cluster, settings: &Settings, states: States) -> Scan {
        let (debug_pods, concurrency) =
            (self.debug_pods(cluster, settings, None), self.concurrency(settings));
        Scan { cluster: cluster.clone(), debug_pods, states, concurrency }
    }

    pub fn concurrency(&self, settings: &Settings) -> usize {
        self.concurrency.map_or(settings.nodes_at_once(), NonZeroUsize::get)
    }
}
