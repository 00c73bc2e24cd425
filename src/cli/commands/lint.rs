use std::path::{Path, PathBuf};

use super::FAULTS_FOUND;
use crate::cli::arguments::VersionArg;
use crate::cli::files::DropIns;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::syntax::Text;
use crate::kubelet::{self, Effect, Fault, Layer, Source, Version, is_drop_in};
use crate::reference::document::Reference;
use crate::reference::folder::{
    Match, SETTINGS_FILE, Settings, class_files, meaningful, name_of, read_bytes,
};
use crate::report::document::{Document, Format};
use crate::report::lint::LintReport;

/// Check references for what a kubelet would refuse, ignore or misunderstand
///
/// Needs no cluster. Exits with 0 if there are no errors, 1 if there are, and 2 if it could not run.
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
            [] if drop_ins.is_some() => linter.check(None, &[], drop_ins.as_ref()),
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
                if let Some((name, reference)) = self.read(path)? {
                    self.check(Some(&name), reference.layers(), drop_ins);
                    // Whoever uses one file may pass --match all.
                    self.check_meaning(reference, path, Match::Named, Effect::Suspect);
                }
                Ok(())
            }
        }
    }

    fn folder(&mut self, folder: &Path, drop_ins: Option<&DropIns>) -> Result<()> {
        if holds_drop_ins(folder) {
            self.check(None, &[], Some(&DropIns::read(&folder.join(""))?));
            return Ok(());
        }
        let settings = Settings::in_folder(folder)?;
        let classes = class_files(folder, &settings)?;
        if classes.is_empty() {
            return Err(Error::new(format!("{} holds no references", folder.display()))
                .hint("give each class of nodes a file CLASS.yaml"));
        }
        let base = settings.base.as_ref().map(|base| self.read(&folder.join(base))).transpose()?.flatten();
        for (_, path) in classes {
            let Some((name, class)) = self.read(&path)? else { continue };
            let reference = base.as_ref().map_or(class.clone(), |(_, base)| class.over(base));
            self.check(Some(&name), reference.layers(), drop_ins);
            if settings.mode == Match::Bytes && reference.kubelet_file().is_none() {
                let fault = Fault::new(
                    Effect::Exits,
                    Source::Default,
                    "`match: bytes` needs a file that a kubelet can read as it is",
                );
                let mend =
                    "give it `apiVersion` and `kind`, put it first in its file, and use no base".to_owned();
                self.add(Some(&name), vec![fault.mend(mend)]);
            }
            self.check_meaning(reference, &path, settings.mode, Effect::Unread);
        }
        Ok(())
    }

    /// The reference and its name in messages. `None` if no fields could be made out, which is reported.
    fn read(&mut self, path: &Path) -> Result<Option<(String, Reference)>> {
        let (name, bytes) = (&name_of(path), read_bytes(path)?);
        self.report.add_file(&Text::decode(name, &bytes).0);
        let reference =
            Reference::parse_leniently(name, &bytes).map_err(|fault| self.add(Some(name), vec![*fault])).ok();
        reference.iter().flat_map(Reference::layers).for_each(|layer| self.report.add_text(&layer.text));
        Ok(reference.map(|reference| (name.to_owned(), reference)))
    }

    fn check(&mut self, name: Option<&str>, layers: &[Layer], drop_ins: Option<&DropIns>) {
        let mut faults = kubelet::lint_layers(self.version, layers, drop_ins.map(DropIns::files).as_deref());
        if let Some(drop_ins) = drop_ins {
            drop_ins.loaded().for_each(|file| self.report.add_file(&Text::decode(file.path, file.bytes).0));
            faults.extend(drop_ins.faults.iter().cloned());
        }
        self.add(name, faults);
    }

    fn check_meaning(&mut self, reference: Reference, path: &Path, mode: Match, effect: Effect) {
        if let Err(Error { cause, hints }) = meaningful(reference, path, mode) {
            self.add(
                Some(&name_of(path)),
                vec![Fault::new(effect, Source::Default, cause).mend(hints.concat())],
            );
        }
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
