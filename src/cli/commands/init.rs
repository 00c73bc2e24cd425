use std::path::{Path, PathBuf};

use serde_json::json;

use super::INCOMPLETE;
use crate::cli::arguments::{ConnectionArgs, NodeArgs};
use crate::cli::files::create;
use crate::cli::source::Source;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::record::node::{Configz, NodeInfo};
use crate::record::reading::Reading;
use crate::reference::adopt::proposal::{self, Base, Class, DEFAULT_CLASS, Sample};
use crate::reference::folder::{SETTINGS_FILE, Settings};
use crate::report::document::{API_VERSION, Document, Format};
use crate::report::init::{InitReport, Unread};
use crate::report::text::{grouped, some_names};
use crate::suggest::Next;

/// Propose references from what the nodes run
///
/// Writes kubeletcfg.yaml and, for each class, what most of its nodes run, without defaults and per-node
/// values. What all classes share goes into base.yaml. Reads only /configz, makes no Pod and overwrites nothing. Without --class-label it suggests the
/// label that best explains the differences; if none does, all nodes become one class.
///
/// Exits 2 if a node could not be read; the references are still written, from the others.
#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into
    #[arg(short = 'f', long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,

    /// Read the nodes from this snapshot, and need no cluster
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    nodes: NodeArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let settings = self.nodes.class.settings()?;
        let (samples, unread) = self.read(connection, &settings).await?;
        for (reason, names) in grouped(unread.iter().map(|unread| (&unread.reason, unread.node.as_str()))) {
            ui::warning(&format!("{} could not be read: {reason}", some_names(&names)));
        }
        if samples.is_empty() {
            return Err(
                Error::new("no node could be read").hint(format!("check your access with: {}", Next::Doctor))
            );
        }
        let label = settings.class_label.as_deref();
        if let Some(label) = label.filter(|_| samples.iter().all(|sample| sample.class(label).is_none())) {
            return Err(Error::new(format!("no node has a value for the label {label}"))
                .hint("leave out --class-label to have one suggested"));
        }
        let suggested_label = label.is_none().then(|| proposal::best_label(&samples)).flatten();
        let classes = proposal::classes(&samples, label.or(suggested_label))?;
        let base = Base::of(&classes);
        let files = if suggested_label.is_some() {
            Vec::new()
        } else {
            self.files(&samples, &base, &classes, label)?
        };
        create(&files)?;
        let files = files.iter().map(|(path, _)| shown(path)).collect();
        let report = InitReport {
            class_label: label,
            suggested_label,
            files,
            shared: base.paths(),
            classes,
            unread: &unread,
        };
        ui::present(self.output, Document::InitReport(&report), || report.text(&self.dir))?;
        Ok(if unread.is_empty() { 0 } else { INCOMPLETE })
    }

    async fn read(
        &self,
        connection: &ConnectionArgs,
        settings: &Settings,
    ) -> Result<(Vec<Sample>, Vec<Unread>)> {
        let sample = |info: NodeInfo, active: Reading<Configz>| {
            let node = info.name.clone();
            let configz = active
                .as_result()
                .map_err(|reason| Unread { node: node.clone(), reason: reason.to_owned() })?;
            Sample::new(info, configz).map_err(|error| Unread { node, reason: error.cause })
        };
        let results = Source::open(connection, self.snapshot.as_deref(), settings)
            .await?
            .active(&self.nodes, sample)
            .await?;
        let (mut samples, mut unread) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(sample) => samples.push(sample),
                Err(node) => unread.push(node),
            }
        }
        Ok((samples, unread))
    }

    fn files(
        &self,
        samples: &[Sample],
        base: &Base,
        classes: &[Class],
        label: Option<&str>,
    ) -> Result<Vec<(PathBuf, String)>> {
        let mut settings = json!({"apiVersion": API_VERSION, "kind": "Settings"});
        if let Some(label) = label {
            settings["classLabel"] = label.into();
        }
        if samples.iter().any(|sample| sample.class(label).is_none()) {
            settings["defaultClass"] = DEFAULT_CLASS.into();
        }
        // No label's value begins with an underscore.
        let is_taken = classes.iter().any(|class| class.name.eq_ignore_ascii_case("base"));
        let base_file =
            base.reference()?.map(|text| (if is_taken { "_base.yaml" } else { "base.yaml" }, text));
        if let Some((name, _)) = base_file {
            settings["base"] = name.into();
        }
        settings["match"] = "all".into();
        let with_secret: Vec<_> =
            samples.iter().filter(|sample| sample.has_secret).map(|sample| &sample.info.name).collect();
        if !with_secret.is_empty() {
            let reason = "a secret, which is kept out of the references";
            settings["exceptions"] =
                json!([{"nodes": with_secret, "field": "staticPodURLHeader", "reason": reason}]);
        }
        let mut files = vec![(self.dir.join(SETTINGS_FILE), Format::Yaml.value(&settings)?)];
        files.extend(base_file.map(|(name, text)| (self.dir.join(name), text)));
        for class in classes {
            let name = format!("{}.yaml", class.name);
            if name == SETTINGS_FILE || name.starts_with('.') || name.contains(['/', '\\']) {
                return Err(Error::new(format!("the class {} cannot have a file of its name", class.name))
                    .hint("choose another --class-label"));
            }
            files.push((self.dir.join(name), class.reference(base)?));
        }
        Ok(files)
    }
}

fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}
