use std::path::PathBuf;

use crate::cli::files::create;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::kubelet::{Quantity, Version};
use crate::record::node::NodeInfo;
use crate::reference::adopt::formats::{self, Exported};
use crate::reference::adopt::installers;
use crate::reference::directory::{Assignment, Choices, EVERY_NODE, Match, References};

const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
const CAPACITY: &str = "cpu=4,memory=16Gi,ephemeral-storage=100Gi,pods=110";

/// Convert references for kubeadm, k3s, Talos and other installers
///
/// Give the result to your installer, so that the values survive upgrades and reach new nodes. The command
/// prints one class, or with --dir writes one directory per class. It needs no cluster.
#[derive(clap::Args)]
pub struct Args {
    /// The format to convert to
    #[arg(long)]
    format: Format,

    /// A reference file, a directory of CLASS.yaml files, or - for stdin [default: the current directory, if
    /// it has kubeletcfg.yaml]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    path: Option<PathBuf>,

    /// Export only this class; may be repeated
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    classes: Vec<String>,

    /// The nodes' capacity, for computed layers: cpu, memory, ephemeral-storage and pods
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = resource)]
    capacity: Vec<(String, String)>,

    /// The nodes' labels, for layers with a selector
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    labels: Vec<(String, String)>,

    /// How to treat the fields that a reference does not set [default: named]
    #[arg(long = "match", value_name = "MODE")]
    mode: Option<Match>,

    /// Write the files into this directory, with the names that the installer expects. Existing files are
    /// never overwritten
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,

    /// The version of the kubelet that will read the result
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kubelet_version: Version,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A patch for the --patches directory of kubeadm init, join and upgrade
    KubeadmPatch,
    /// A drop-in file for the kubelet's --config-dir
    DropIn,
    /// kubelet-arg, for /etc/rancher/k3s/config.yaml
    K3s,
    /// kubelet-arg, for /etc/rancher/rke2/config.yaml
    Rke2,
    /// A patch for talosctl patch machineconfig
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
            ui::warning("exceptions apply to individual nodes, so they are not exported");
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
                return Err(Error::new(format!("the class name {class} is not a valid directory name")));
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
            return Err(Error::new(fault.to_string()).hint(Hint::run(
                "see all problems with",
                Next::Lint { path: references.origin.path.clone(), kubelet_version: None },
            )));
        }
        let Exported { text, mut caveats } = match self.format {
            Format::KubeadmPatch => formats::kubeadm_patch(reference)?,
            Format::DropIn => formats::drop_in(reference, version)?,
            Format::K3s | Format::Rke2 => installers::kubelet_args(reference, version)?,
            Format::Talos => installers::talos(reference, version)?,
            Format::Nodeadm => installers::nodeadm(reference, version)?,
        };
        if desired.mode != Match::Named {
            caveats.insert(
                0,
                "the export has only the fields in the reference; other fields keep the node's values"
                    .to_owned(),
            );
        }
        let selectors = references.settings.layers.iter().flat_map(|layer| &layer.selector);
        let unmet = selectors.filter(|selector| self.labels.is_empty() && !selector.matches(&node.labels));
        caveats.extend(
            unmet.map(|selector| format!("the layer for {selector} is skipped; pass --labels to include it")),
        );
        let subject = if class == EVERY_NODE { String::new() } else { format!("{class}: ") };
        caveats.iter().for_each(|caveat| ui::warning(&format!("{subject}{caveat}")));
        Ok(text)
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write each entry as NAME=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn resource(text: &str) -> Result<(String, String), String> {
    let is_valid = |(name, amount): &(String, String)| {
        RESOURCES.contains(&&**name) && amount.parse::<Quantity>().is_ok()
    };
    pair(text).ok().filter(is_valid).ok_or(format!("write it as in a Node's capacity: {CAPACITY}"))
}
