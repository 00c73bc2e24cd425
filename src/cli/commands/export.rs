use std::path::{Path, PathBuf};

use crate::cli::files::create;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::Version;
use crate::record::node::NodeInfo;
use crate::reference::adopt::formats::{self, Exported};
use crate::reference::folder::{Assignment, Choices, Match, References, class_files};

/// Stands for the class label, since no node is at hand to carry the real one.
const LABEL: &str = "class";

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

    /// Only this class of the folder; may be repeated
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    classes: Vec<String>,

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For the --patches folder of kubeadm init, join and upgrade
    KubeadmPatch,
    /// For the kubelet's --config-dir
    DropIn,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let path = self.path.as_deref();
        let references =
            References::load(&Choices { path, class_label: Some(LABEL), mode: self.mode, fields: &[] })?;
        let folder = path.unwrap_or(Path::new("."));
        let classes = match &self.classes[..] {
            _ if folder == "-" || !folder.is_dir() => vec![String::new()],
            [] => class_files(folder, &references.settings)?.into_iter().map(|(class, _)| class).collect(),
            chosen => chosen.to_vec(),
        };
        if self.dir.is_none() && classes.len() > 1 {
            return Err(Error::new(format!("there are several classes: {}", classes.join(", ")))
                .hint("choose one with --class, or write them all with --dir"));
        }
        if !references.settings.exceptions.is_empty() {
            ui::warning("exceptions are for single nodes, and an export does not know of them");
        }
        let name = match self.format {
            Format::KubeadmPatch => "kubeletconfiguration+merge.yaml",
            Format::DropIn => "50-kubeletcfg-export.conf",
        };
        let file = |class: &String| {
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

    fn text(&self, references: &References, class: &str) -> Result<String> {
        let node = NodeInfo { labels: [(LABEL.to_owned(), class.to_owned())].into(), ..NodeInfo::default() };
        let desired = match references.assign(&node)? {
            Assignment::Desired(desired) => desired,
            Assignment::Skipped(reason) => return Err(Error::new(reason).hint("check --class")),
        };
        if let Some(fault) = desired.reference.ignored_by(self.kubelet_version).first() {
            return Err(Error::new(fault.to_string()).hint("see every fault with: kubectl kubeletcfg lint"));
        }
        let Exported { text, caveats } = match self.format {
            Format::KubeadmPatch => formats::kubeadm_patch(&desired.reference, desired.mode)?,
            Format::DropIn => formats::drop_in(&desired.reference, desired.mode, self.kubelet_version)?,
        };
        let subject = if class.is_empty() { String::new() } else { format!("{class}: ") };
        caveats.iter().for_each(|caveat| ui::warning(&format!("{subject}{caveat}")));
        Ok(text)
    }
}
