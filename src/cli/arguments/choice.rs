//! The arguments that select references and nodes, and configure the debug Pods.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::cli::ui;
use crate::cluster::{Cluster, Selection, node_name};
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::kubelet::FieldPath;
use crate::node::{DEFAULT_IMAGE, DebugPods, Limits, PodOptions};
use crate::record::change::Timings;
use crate::record::node::NodeInfo;
use crate::reference::directory::{Choices, Match, References, SETTINGS_FILE, Settings, parse_duration};
use crate::report::images::Images;
use crate::report::invocation::{Group, Invocation};
use crate::scan::{Scan, States};

/// Placeholders: an export is for one node size, which only the operator can choose.
const ANY_SIZE: &str = "cpu=CPUS,memory=MEMORY,ephemeral-storage=DISK,pods=PODS";
/// A debug Pod that only reads lives long enough for this many scripts to time out.
const READING_SCRIPTS: u32 = 4;
/// Extra lifetime for a debug Pod, to cover a drain. A Pod that ends too soon is replaced.
const POD_MARGIN: Duration = Duration::from_secs(30 * 60);
const POD_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "References")]
pub struct ReferenceArgs {
    /// The desired configuration: a reference file, a directory of CLASS.yaml files, or - for stdin. A class's
    /// file applies only to its class [default: the current directory, if it has kubeletcfg.yaml]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    path: Option<PathBuf>,

    /// How closely a node must match its reference [default: named]
    #[arg(long = "match", value_name = "MODE")]
    mode: Option<Match>,

    /// Use only this field, such as maxPods or 'evictionHard[memory.available]'; may be repeated
    #[arg(long = "field", value_name = "PATH", value_delimiter = ',')]
    fields: Vec<FieldPath>,
}

impl ReferenceArgs {
    /// Whether `-f` was given, or the current directory has references.
    fn are_available(&self) -> bool {
        self.path.is_some() || std::path::Path::new(SETTINGS_FILE).exists()
    }

    pub fn are_on_stdin(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path == "-")
    }

    pub fn fields(&self) -> &[FieldPath] {
        &self.fields
    }

    /// Reads the references, and warns of exceptions that have expired.
    pub fn load(&self, class: &ClassArgs, invocation: &mut Invocation) -> Result<References> {
        self.load_fields(class, &self.fields, invocation)
    }

    /// `None` if there are no references and no flag needs them.
    pub fn load_if_any(&self, class: &ClassArgs, invocation: &mut Invocation) -> Result<Option<References>> {
        let are_wanted = self.are_available() || self.mode.is_some() || !self.fields.is_empty();
        are_wanted.then(|| self.load(class, invocation)).transpose()
    }

    /// Loads all fields, for a command that can run without references and handles `--field` itself.
    pub fn load_whole_if_any(
        &self,
        class: &ClassArgs,
        invocation: &mut Invocation,
    ) -> Result<Option<References>> {
        self.are_available().then(|| self.load_fields(class, &[], invocation)).transpose()
    }

    fn load_fields(
        &self,
        class: &ClassArgs,
        fields: &[FieldPath],
        invocation: &mut Invocation,
    ) -> Result<References> {
        let references = References::load(&Choices {
            path: self.path.as_deref(),
            class_label: class.class_label.as_deref(),
            default_class: class.default_class.as_deref(),
            mode: self.mode,
            fields,
            warn: ui::warning,
        })?;
        if self.path.as_ref().is_some_and(|path| path != ".") {
            repeat_in_suggestions(&references.settings, invocation);
        }
        if references.classes().any(|class| references.computes(class)) {
            invocation.carry(Group::Export, "--capacity", [&ANY_SIZE.to_owned()]);
        }
        references.settings.expired().iter().for_each(|message| ui::warning(message));
        Ok(references)
    }
}

/// Repeats the settings as flags, since a suggested command without `-f` reads only the current directory.
fn repeat_in_suggestions(settings: &Settings, invocation: &mut Invocation) {
    invocation.carry(Group::Namespace, "-n", &settings.namespace);
    invocation.carry(Group::ClassLabel, "--class-label", &settings.class_label);
    invocation.carry(Group::ClassLabel, "--default-class", &settings.default_class);
    invocation.carry(Group::DebugPods, "--image", &settings.image);
    invocation.carry(Group::DebugPods, "--image-pull-secret", &settings.image_pull_secrets);
    invocation.carry(Group::DebugPods, "--fallback-image", &settings.fallback_image);
}

#[derive(Default, clap::Args)]
pub struct ClassArgs {
    /// The node label that gives each node's class, which decides the reference that the node gets
    #[arg(long, value_name = "LABEL")]
    class_label: Option<String>,

    /// The class of nodes that do not have the class label
    #[arg(long, value_name = "CLASS")]
    default_class: Option<String>,
}

impl ClassArgs {
    /// The settings in the current directory, for a command that needs no references.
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

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeArgs {
    /// The names of the nodes
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub names: Vec<String>,

    /// Select nodes by label, such as pool=web
    #[arg(short = 'l', long, conflicts_with = "names", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,

    /// Select the nodes of this class; may be repeated
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    pub classes: Vec<String>,

    #[command(flatten)]
    pub class: ClassArgs,
}

impl NodeArgs {
    pub fn named(name: &str) -> Self {
        Self { names: vec![name.to_owned()], ..Self::default() }
    }

    /// Whether the user selected nodes. If not, all nodes are used.
    pub fn is_chosen(&self) -> bool {
        !self.names.is_empty() || self.selector.is_some() || !self.classes.is_empty()
    }

    /// A command changes all nodes only if `--all` is given.
    pub fn require_choice(&self, all: bool, command: &str) -> Result<()> {
        match (self.is_chosen(), all) {
            (true, false) | (false, true) => Ok(()),
            (true, true) => Err(Error::new("--all cannot be used with node names, -l or --class")
                .hint("use either --all or a selection of nodes")),
            (false, false) => Err(Error::new(format!("{command} requires a selection of nodes"))
                .hint("name the nodes, or pass -l SELECTOR, --class CLASS or --all")),
        }
    }

    /// The selected nodes, sorted by name. It fails if there are none.
    pub async fn select(&self, cluster: &Cluster, settings: &Settings) -> Result<Vec<NodeInfo>> {
        let selection = Selection { names: self.names.clone(), selector: self.selector.clone() };
        let mut nodes = cluster.nodes(&selection).await?;
        nodes.retain(self.of_classes(settings)?);
        if nodes.is_empty() { Err(self.matches_none()) } else { Ok(nodes) }
    }

    /// Returns a function that tests whether a node matches `--class`.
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
        Error::new(cause).hint(Hint::run(
            "see the nodes and their labels with",
            Next::kubectl(&["get", "nodes", "--show-labels"]),
        ))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Debug Pods")]
pub struct PodArgs {
    /// The image for debug Pods. It must have the same tools as busybox [default:
    /// docker.io/library/busybox:1.37, pinned by digest]
    #[arg(long)]
    image: Option<String>,

    /// A Secret for pulling the image; may be repeated
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,

    /// An image that is already on the nodes, used with the host's own tools if the pull fails [default: the
    /// node's pause image]
    #[arg(long, value_name = "IMAGE")]
    fallback_image: Option<String>,

    /// The priority class for debug Pods. With a critical class, a debug Pod can preempt another Pod on a
    /// full node [default: system-node-critical on a node under pressure that has a free Pod slot, else none]
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,

    /// How long to wait for a debug Pod to start. Each script in the Pod may run for half of this time, but
    /// at least 30s [default: 60s]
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
                "with priority class {class}, a debug Pod can preempt another Pod on a full node"
            ));
        }
        let start_timeout = self.pod_timeout.or(settings.pod_timeout).unwrap_or(POD_TIMEOUT);
        let pull_secrets =
            if self.pull_secrets.is_empty() { &settings.image_pull_secrets } else { &self.pull_secrets };
        let limits = Limits::new(start_timeout, timings);
        let trials = timings.map(|timings| 3 * timings.guard_lifetime() + POD_MARGIN).unwrap_or_default();
        let Images { image, fallback_image } = self.images(settings);
        let options = PodOptions {
            image,
            pull_secrets: pull_secrets.clone(),
            fallback_image,
            priority_class: self.priority_class.clone(),
            deadline: start_timeout + trials.max(READING_SCRIPTS * limits.script),
            start_timeout,
            limits,
        };
        DebugPods::new(cluster, options)
    }

    pub fn images(&self, settings: &Settings) -> Images {
        Images {
            image: self.image.as_deref().or(settings.image.as_deref()).unwrap_or(DEFAULT_IMAGE).to_owned(),
            fallback_image: self.fallback_image.clone().or_else(|| settings.fallback_image.clone()),
        }
    }

    pub fn scan(&self, cluster: &Cluster, settings: &Settings, states: States) -> Scan {
        let debug_pods = self.debug_pods(cluster, settings, None);
        Scan { cluster: cluster.clone(), debug_pods, states, concurrency: self.concurrency(settings) }
    }

    pub fn concurrency(&self, settings: &Settings) -> usize {
        self.concurrency.map_or(settings.nodes_at_once(), NonZeroUsize::get)
    }
}
