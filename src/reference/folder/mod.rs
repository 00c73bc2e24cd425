//! Finds the references, the class of each node, and `kubeletcfg.yaml`.

mod git;
mod settings;
mod values;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::document::Reference;
use crate::error::{Error, Result};
use crate::kubelet::{FieldPath, limits, schema};
use crate::record::node::NodeInfo;
pub use git::Git;
pub use settings::{Exception, Match, SETTINGS_FILE, Settings, Write};
pub use values::{Budget, parse_duration};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// What the command line says. It wins over the settings.
#[derive(Default)]
pub struct Choices<'a> {
    /// A file, a folder or `-`; without one, the current folder if it has settings.
    pub path: Option<&'a Path>,
    pub class_label: Option<&'a str>,
    pub mode: Option<Match>,
    pub fields: &'a [FieldPath],
}

pub struct References {
    /// With the command line's choices worked in.
    pub settings: Settings,
    pub origin: Origin,
    fields: Arc<[FieldPath]>,
    layout: Layout,
    today: jiff::civil::Date,
}

/// Where the references came from.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Origin {
    pub path: String,
    pub git: Option<Git>,
}

enum Layout {
    One(Arc<Reference>),
    /// A broken file stops only a run that needs its class.
    ByClass(BTreeMap<String, Result<Arc<Reference>>>),
}

/// What one node should look like.
#[derive(Clone)]
pub struct Desired {
    pub reference: Arc<Reference>,
    pub mode: Match,
    /// If there are any, only these are compared and written.
    pub fields: Arc<[FieldPath]>,
    /// This node's, and not expired.
    pub exceptions: Vec<Arc<Exception>>,
}

pub enum Assignment {
    Desired(Desired),
    /// The node has no reference, for this reason.
    Skipped(String),
}

impl References {
    pub fn load(choices: &Choices<'_>) -> Result<Self> {
        let path = match choices.path {
            Some(path) => path,
            None if Path::new(SETTINGS_FILE).exists() => Path::new("."),
            None => {
                // A misspelt name is the better answer.
                Settings::here()?;
                return Err(Error::new(format!("no references: the current folder has no {SETTINGS_FILE}"))
                    .hint("name a file or a folder with -f")
                    .hint("or make references from what the nodes run now: kubectl kubeletcfg init"));
            }
        };
        let is_folder = path != "-" && path.is_dir();
        let mut settings = if is_folder { Settings::in_folder(path)? } else { Settings::default() };
        settings.class_label = choices.class_label.map(str::to_owned).or(settings.class_label);
        settings.mode = choices.mode.unwrap_or(settings.mode);
        let layout = match is_folder {
            true => classes(path, &settings)?,
            false => Layout::One(meaningful(read(path)?, path, settings.mode)?),
        };
        choices.fields.iter().try_for_each(|field| layout.check_field(field, settings.mode))?;
        let origin = if path == "-" {
            Origin { path: "stdin".to_owned(), git: None }
        } else {
            Origin { path: path.display().to_string(), git: Git::of(path, settings.base.as_deref()) }
        };
        let today = jiff::tz::Offset::UTC.to_datetime(Timestamp::now()).date();
        Ok(Self { settings, origin, fields: choices.fields.into(), layout, today })
    }

    /// Fails if the node's reference cannot be read.
    pub fn assign(&self, node: &NodeInfo) -> Result<Assignment> {
        let reference = match (&self.layout, self.settings.class_of(node)) {
            (Layout::One(reference), _) => reference.clone(),
            (Layout::ByClass(classes), Some(class)) => match classes.get(class) {
                Some(reference) => reference.clone()?,
                None => {
                    let folder = &self.origin.path;
                    return Ok(Assignment::Skipped(format!("class {class} has no reference in {folder}")));
                }
            },
            (Layout::ByClass(_), None) => {
                let label = self.settings.class_label.as_deref().unwrap_or_default();
                return Ok(Assignment::Skipped(format!("no class: the label {label} is not set")));
            }
        };
        let applies = |exception: &&Arc<Exception>| !exception.expired(self.today) && exception.covers(node);
        Ok(Assignment::Desired(Desired {
            reference,
            mode: self.settings.mode,
            fields: self.fields.clone(),
            exceptions: self.settings.exceptions.iter().filter(applies).cloned().collect(),
        }))
    }

    pub fn expired_exceptions(&self) -> impl Iterator<Item = &Exception> {
        self.settings.exceptions.iter().map(Arc::as_ref).filter(|exception| exception.expired(self.today))
    }
}

impl Layout {
    /// A `--field` that nothing manages would compare nothing, and so find every node in sync.
    fn check_field(&self, field: &FieldPath, mode: Match) -> Result<()> {
        let references: Vec<&Arc<Reference>> = match self {
            Self::One(reference) => vec![reference],
            Self::ByClass(classes) => classes.values().flatten().collect(),
        };
        let mut named = references.iter().flat_map(|reference| reference.fields());
        if named.any(|named| named.path.contains(field) || field.contains(&named.path)) {
            return Ok(());
        }
        match field.field() {
            Some(known) if mode != Match::Named && !known.per_node => Ok(()),
            Some(_) => Err(Error::new(format!("no reference names {field}")).hint(format!(
                "add it to one, or see a node's value with: kubectl kubeletcfg show NODE --field {field}"
            ))),
            None => {
                let nearest = schema::nearest(field.name(), schema::FIELDS.iter().map(|known| known.name));
                Err(Error::new(format!("the kubelet has no field {field}")).hint(
                    nearest.map_or("docs/fields.md lists them".to_owned(), |name| {
                        format!("did you mean {name}?")
                    }),
                ))
            }
        }
    }
}

fn classes(folder: &Path, settings: &Settings) -> Result<Layout> {
    let base_path = settings.base.as_ref().map(|base| folder.join(base));
    if base_path.is_some() && settings.mode == Match::Bytes {
        return Err(Error::new("match bytes writes a class's file as it is, so it cannot have a base")
            .hint(format!("use --match all, or take base out of {SETTINGS_FILE}")));
    }
    let base = base_path.as_deref().map(read).transpose()?;
    let mut classes = BTreeMap::new();
    for (class, path) in class_files(folder, settings)? {
        let reference = read(&path).map(|reference| match &base {
            Some(base) => reference.over(base),
            None => reference,
        });
        if classes
            .insert(class.clone(), reference.and_then(|it| meaningful(it, &path, settings.mode)))
            .is_some()
        {
            return Err(Error::new(format!("class {class} has several files in {}", folder.display()))
                .hint("keep one of them"));
        }
    }
    match (&settings.class_label, &settings.default_class) {
        _ if classes.is_empty() => Err(Error::new(format!("{} holds no references", folder.display()))
            .hint("give each class of nodes a file CLASS.yaml")),
        (_, Some(class)) if !classes.contains_key(class) => {
            Err(Error::new(format!("the default class {class} has no reference in {}", folder.display()))
                .hint(format!("add {class}.yaml, or mend defaultClass in {SETTINGS_FILE}")))
        }
        (None, None) => Err(Error::new("a folder of references needs the label that gives a node's class")
            .hint(format!("pass --class-label LABEL, or set classLabel in {SETTINGS_FILE}"))),
        _ => Ok(Layout::ByClass(classes)),
    }
}

/// Any node would be in sync with a reference that asks for nothing.
pub fn meaningful(reference: Reference, path: &Path, mode: Match) -> Result<Arc<Reference>> {
    if reference.fields().is_empty() && mode == Match::Named {
        return Err(Error::new(format!(
            "the reference {} names no field, so nothing would be compared",
            name_of(path)
        ))
        .hint("name the fields that you care about, or ask for every default with --match all"));
    }
    Ok(Arc::new(reference))
}

/// Each class of a folder with its file, by name.
pub fn class_files(folder: &Path, settings: &Settings) -> Result<Vec<(String, PathBuf)>> {
    let unreadable = |cause| Error::new(format!("could not list {}: {cause}", folder.display()));
    let base = settings.base.as_ref().and_then(|base| folder.join(base).canonicalize().ok());
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let Some((class, extension)) = path.file_name().and_then(|name| name.to_str()?.rsplit_once('.'))
        else {
            continue;
        };
        let is_ours = path.ends_with(SETTINGS_FILE) || (base.is_some() && path.canonicalize().ok() == base);
        let is_hidden = class.is_empty() || class.starts_with('.');
        if EXTENSIONS.contains(&extension) && !is_hidden && !is_ours && !path.is_dir() {
            Settings::refuse_as_class(class, &path)?;
            files.push((class.to_owned(), path.clone()));
        }
    }
    files.sort();
    Ok(files)
}

/// As messages name it.
pub fn name_of(path: &Path) -> String {
    if path == "-" {
        "stdin".to_owned()
    } else {
        path.strip_prefix(".").unwrap_or(path).display().to_string()
    }
}

fn read(path: &Path) -> Result<Reference> {
    let name = name_of(path);
    Reference::parse(&name, &read_bytes(path)?).map_err(|faults| {
        let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
        Error::new(format!("the reference {name} cannot be used:{faults}"))
            .hint(format!("see each fault in place with: kubectl kubeletcfg lint -f {}", path.display()))
    })
}

/// A file, or stdin for `-`, read no further than the limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    let outcome = if path == "-" {
        fill(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| fill(&mut file))
    };
    match outcome {
        Ok(length) if length <= limits::FILE_BYTES => Ok(bytes),
        Ok(_) => Err(Error::new(format!("{} is larger than 1 MiB", path.display()))
            .hint("check that it is the file you meant")),
        Err(cause) => Err(Error::new(format!("could not read {}: {cause}", path.display()))
            .hint("check the path and its permissions")),
    }
}
