use std::path::{Path, PathBuf};

use super::FAULTS_FOUND;
use crate::cli::arguments::VersionArg;
use crate::cli::files::DropIns;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::{self, Effect, Fault, Source, Version, is_drop_in};
use crate::reference::document::printable;
use crate::reference::folder::{
    Catalog, EVERY_NODE, Match, SETTINGS_FILE, Settings, name_of, names_nothing, today,
};
use crate::reference::layers::try_out;
use crate::report::document::{Document, Format};
use crate::report::lint::LintReport;

/// Check references for what a kubelet would refuse, ignore or misunderstand
///
/// Needs no cluster. Computed values are tried on machines of many sizes. Exits with 0 if there are no errors, 1 if there are, and 2 if it could not run.
#[derive(clap::Args)]
pub struct Args {
    /// A reference, a folder of references or of drop-ins, or - for stdin; may be repeated [default: the
    /// current folder, if it has kubeletcfg.yaml]
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,

    /// A folder of drop-ins to check on top of each reference
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,

    #[command(flatten)]
    version: VersionArg,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    /// Annotations for GitHub Actions
    Github,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let version = self.version.resolve()?;
        let mut linter = Linter { version, report: LintReport::new(version) };
        let drop_ins = self.config_dir.as_deref().map(DropIns::read).transpose()?;
        match &self.paths[..] {
            [] if Path::new(SETTINGS_FILE).exists() => linter.path(Path::new("."), drop_ins.as_ref())?,
            [] if drop_ins.is_some() => drop_ins.iter().for_each(|it| linter.drop_ins_alone(it)),
            [] => {
                return Err(Error::new(format!(
                    "nothing to check: the current folder has no {SETTINGS_FILE}"
                ))
                .hint("name a file or a folder with -f"));
            }
            paths => paths.iter().try_for_each(|path| linter.path(path, drop_ins.as_ref()))?,
        }
        let report = linter.report;
        ui::result(&match self.output {
            None => report.text() + &report.summary(),
            Some(Output::Json) => Format::Json.document(Document::LintReport(&report))?,
            Some(Output::Yaml) => Format::Yaml.document(Document::LintReport(&report))?,
            Some(Output::Github) => report.github() + &report.summary(),
        });
        Ok(if report.has_errors() { FAULTS_FOUND } else { 0 })
    }
}

struct Linter {
    version: Version,
    report: LintReport,
}

impl Linter {
    fn path(&mut self, path: &Path, drop_ins: Option<&DropIns>) -> Result<()> {
        match path.parent() {
            _ if path != "-" && path.is_dir() => self.folder(path, drop_ins),
            Some(folder) if path.ends_with(SETTINGS_FILE) && path.is_file() => {
                self.folder(&Path::new(".").join(folder), drop_ins)
            }
            _ => {
                // Whoever uses one file may pass --match all.
                self.catalog(&Catalog::of_file(path, None)?, Match::Named, Effect::Suspect, drop_ins);
                Ok(())
            }
        }
    }

    fn folder(&mut self, folder: &Path, drop_ins: Option<&DropIns>) -> Result<()> {
        if holds_drop_ins(folder) {
            self.drop_ins_alone(&DropIns::read(&folder.join(""))?);
            return Ok(());
        }
        let settings = Settings::in_folder(folder)?;
        let catalog = Catalog::of_folder(folder, &settings)?;
        catalog.unread.clone().map_or(Ok(()), Err)?;
        settings.text_of_computations().into_iter().for_each(|text| self.report.add_file(text));
        self.catalog(&catalog, settings.mode, Effect::Unread, drop_ins);
        let expired = settings.exceptions.iter().filter(|exception| exception.expired(today()));
        let expired =
            expired.map(|it| Fault::new(Effect::Suspect, Source::Default, format!("{it} has expired")));
        self.add(Some(&name_of(&folder.join(SETTINGS_FILE))), expired.collect());
        Ok(())
    }

    /// A class that names no field has the effect `if_empty`.
    fn catalog(&mut self, catalog: &Catalog, mode: Match, if_empty: Effect, drop_ins: Option<&DropIns>) {
        catalog.documents.iter().for_each(|document| self.report.add_file(&document.text));
        drop_ins.into_iter().for_each(|drop_ins| self.add_drop_ins(drop_ins));
        let files = drop_ins.map(DropIns::files);
        for (name, class) in &catalog.classes {
            let Some(recipe) = &class.recipe else { continue };
            let label = catalog.label.clone().filter(|_| name != EVERY_NODE);
            let labels = label.map(|label| (label, name.clone())).into_iter().collect();
            let (references, mut faults) = try_out(recipe, &labels, self.version, files.as_deref());
            faults.extend(drop_ins.iter().flat_map(|drop_ins| drop_ins.faults.clone()));
            if mode == Match::Bytes && references.iter().any(|reference| reference.kubelet_file().is_none()) {
                let message = "`match: bytes` needs a file that a kubelet can read as it is";
                let mend = "give it `apiVersion` and `kind`, put it first in its file, and use no base";
                faults.push(Fault::new(Effect::Exits, Source::Default, message).mend(mend.to_owned()));
            }
            let empty: Option<Vec<_>> =
                references.iter().map(|it| names_nothing(it, &class.file, mode)).collect();
            if let Some(Error { cause, hints }) = empty.and_then(|mut all| all.pop())
                && !class.is_group
                && class.broken.is_none()
                && catalog.broken.is_none()
            {
                faults.push(Fault::new(if_empty, Source::Default, cause).mend(hints.concat()));
            }
            self.add(Some(&class.file), faults);
        }
        // What no class has shown: a file that cannot be parsed, or a fault that a later layer covers.
        for document in &catalog.documents {
            let faults = match &document.groups {
                Ok(groups) => groups.iter().flat_map(|group| group.reference.unreadable()).collect(),
                Err(fault) => vec![Fault::clone(fault)],
            };
            self.add(Some(document.text.name()), faults);
        }
        self.add(None, catalog.faults.clone());
    }

    fn drop_ins_alone(&mut self, drop_ins: &DropIns) {
        self.add_drop_ins(drop_ins);
        let mut faults = kubelet::lint_layers(self.version, &[], Some(&drop_ins.files()));
        faults.extend(drop_ins.faults.iter().cloned());
        self.add(None, faults);
    }

    fn add_drop_ins(&mut self, drop_ins: &DropIns) {
        drop_ins.loaded().for_each(|file| self.report.add_file(&printable(file.path, file.bytes)));
    }

    fn add(&mut self, name: Option<&str>, faults: Vec<Fault>) {
        self.report
            .add_faults(name, faults, |effect| !matches!(effect, Effect::Suspect | Effect::Unclassified));
    }
}

/// A folder without settings that is named like `kubelet.conf.d`, or has a drop-in in it.
fn holds_drop_ins(folder: &Path) -> bool {
    let mut names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    !folder.join(SETTINGS_FILE).exists()
        && (folder.extension().is_some_and(|suffix| suffix == "d")
            || names.any(|name| is_drop_in(&name.to_string_lossy())))
}
