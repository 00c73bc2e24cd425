use std::path::PathBuf;

use crate::cli::files::create;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::{Quantity, Version};
use crate::record::node::NodeInfo;
use crate::reference::adopt::formats::{self, Exported};
use crate::reference::adopt::installers;
use crate::reference::folder::{Assignment, Choices, EVERY_NODE, Match, References};
use crate::suggest::Next;

const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
const CAPACITY: &str = "cpu=4,memory=16Gi,ephemeral-storage=100Gi,pods=110";

/// Write references in a form that survives upgrades and reaches new nodes
///
/// Needs no cluster. Prints one class, or with --dir writes a folder for each.
#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long)]
    format: Format,

    /// A reference, a folder of CLASS.yaml files, or - for stdin [default: the current folder, if it has
    /// kubeletcfg.yaml]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    path: Option<PathBuf>,

    /// Only this class; may be repeated
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    classes: Vec<String>,

    /// The nodes' capacity, for computed layers: cpu, memory, ephemeral-storage and pods
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = resource)]
    capacity: Vec<(String, String)>,

    /// The nodes' labels, for layers with a selector
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    labels: Vec<(String, String)>,

    /// Whether the fields that a reference does not name are left alone [default: named]
    #[arg(long = "match", value_name = "MODE")]
    mode: Option<Match>,

    /// Write files with the right names into this folder, and overwrite none
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,

    /// The kubelet that will read the result
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kubelet_version: Version,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For the --patches folder of kubeadm init, join and upgrade
    KubeadmPatch,
    /// For the kubelet's --config-dir
    DropIn,
    /// kubelet-arg, for /etc/rancher/k3s/config.yaml
    K3s,
    /// kubelet-arg, for /etc/rancher/rke2/config.yaml
    Rke2,
    /// For talosctl patch machineconfig
    Talos,
    /// A NodeConfig, for the user data of an EKS node
    Nodeadm,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let path = self.path.as_deref();
        let choices = Choices {
            path,
            class_label: None,
            default_class: None,
            mode: self.mode,
            fields: &[],
            warn: ui::warning,
        };
        let references = References::open(&choices)?;
        let mut classes: Vec<_> = match references.classes().eq([EVERY_NODE]) || self.classes.is_empty() {
            true => references.classes().collect(),
            false => self.classes.iter().map(String::as_str).collect(),
        };
        if self.dir.is_none() && classes.len() > 1 {
            return Err(Error::new(format!("there are several classes: {}", classes.join(", ")))
                .hint("choose one with --class, or write them all with --dir"));
        }
        if classes.len() > 1 {
            let empty = classes.extract_if(.., |class| references.is_empty_group(class));
            empty.for_each(|class| ui::warning(&format!("{class} sets no field, so it gets no file")));
        }
        if !references.settings.exceptions.is_empty() {
            ui::warning("exceptions are for single nodes, and an export does not know of them");
        }
        let name = match self.format {
            Format::KubeadmPatch => "kubeletconfiguration+merge.yaml",
            Format::DropIn => "50-kubeletcfg-export.conf",
            Format::K3s | Format::Rke2 => "kubelet-arg.yaml",
            Format::Talos => "kubelet-patch.yaml",
            Format::Nodeadm => "nodeconfig.yaml",
        };
        let file = |class: &&str| {
            if class.starts_with('.') || class.contains(['/', '\\']) {
                return Err(Error::new(format!("the class {class} cannot have a folder of its name")));
            }
            Ok((self.dir.clone().unwrap_or_default().join(class).join(name), self.text(&references, class)?))
        };
        let files = classes.iter().map(file).collect::<Result<Vec<_>>>()?;
        if self.dir.is_some() {
            create(&files)?;
        }
        for (path, text) in &files {
            ui::result(&if self.dir.is_some() { format!("{}\n", path.display()) } else { text.clone() });
        }
        Ok(0)
    }

    /// What is known of the nodes that the export is for.
    fn node(&self, references: &References, class: &str) -> NodeInfo {
        let class = self.classes.first().filter(|_| class == EVERY_NODE).map_or(class, String::as_str);
        let label = references.settings.class_label.clone().filter(|_| class != EVERY_NODE);
        NodeInfo {
            name: "this export".to_owned(),
            labels: self.labels.iter().cloned().chain(label.map(|label| (label, class.to_owned()))).collect(),
            capacity: self.capacity.iter().cloned().collect(),
            kubelet_version: self.kubelet_version.to_string(),
            ..NodeInfo::default()
        }
    }

    fn text(&self, references: &References, class: &str) -> Result<String> {
        let node = self.node(references, class);
        let desired = match references.assign_in(class, &node)? {
            Assignment::Desired(desired) => desired,
            Assignment::Skipped(reason) if references.computes(class) => {
                return Err(Error::new(reason).hint(format!("give the nodes' size: --capacity {CAPACITY}")));
            }
            Assignment::Skipped(reason) => return Err(Error::new(reason).hint("check --class")),
        };
        let (reference, version) = (&desired.reference, self.kubelet_version);
        if let Some(fault) = reference.ignored_by(version).first() {
            return Err(Error::new(fault.to_string())
                .hint(format!("see every fault with: {}", Next::Lint(&references.origin.path))));
        }
        let Exported { text, mut caveats } = match self.format {
            Format::KubeadmPatch => formats::kubeadm_patch(reference, desired.mode)?,
            Format::DropIn => formats::drop_in(reference, version)?,
            Format::K3s | Format::Rke2 => installers::kubelet_args(reference, version)?,
            Format::Talos => installers::talos(reference, version)?,
            Format::Nodeadm => installers::nodeadm(reference, version)?,
        };
        if desired.mode != Match::Named && self.format != Format::KubeadmPatch {
            caveats.insert(
                0,
                "this holds the named fields only: the others stay as the node has them".to_owned(),
            );
        }
        let selectors = references.settings.layers.iter().flat_map(|layer| &layer.selector);
        let unmet = selectors.filter(|selector| self.labels.is_empty() && !selector.matches(&node.labels));
        caveats.extend(
            unmet.map(|selector| format!("the layer for {selector} is left out; --labels takes it in")),
        );
        let subject = if class == EVERY_NODE { String::new() } else { format!("{class}: ") };
        caveats.iter().for_each(|caveat| ui::warning(&format!("{subject}{caveat}")));
        Ok(text)
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write each as NAME=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn resource(text: &str) -> Result<(String, String), String> {
    let is_sound = |(name, amount): &(String, String)| {
        RESOURCES.contains(&&**name) && amount.parse::<Quantity>().is_ok()
    };
    pair(text).ok().filter(is_sound).ok_or(format!("write it as in a Node's capacity: {CAPACITY}"))
}
