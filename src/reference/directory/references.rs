//! Assigns each node its class, its reference and its exceptions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Class, EVERY_NODE};
use super::git::Git;
use super::settings::{Exception, Match, SETTINGS_FILE, Settings};
use super::{directory_of, today};
use crate::error::{Error, Result};
use crate::finding::{Code, Needs, Severity};
use crate::hint::{Hint, Next};
use crate::kubelet::{Fault, FieldPath, SECRET, schema};
use crate::record::node::NodeInfo;
use crate::reference::document::Reference;
use crate::reference::layers::{NoReference, Recipe};

/// The command-line options. They override the settings.
pub struct Choices<'a> {
    /// A file, a directory or `-`. The default is the current directory, if it has a settings file.
    pub path: Option<&'a Path>,
    pub class_label: Option<&'a str>,
    pub default_class: Option<&'a str>,
    pub mode: Option<Match>,
    pub fields: &'a [FieldPath],
    /// Called once for each warning, when the first affected node is assigned.
    pub warn: fn(&str),
}

pub struct References {
    /// The settings, with the command-line options applied.
    pub settings: Settings,
    pub origin: Origin,
    catalog: Catalog,
    /// Whether `-f` named one file, which may be only a part of what the settings are about.
    is_one_file: bool,
    fields: Arc<[FieldPath]>,
    today: Date,
    warn: fn(&str),
    /// A plan reports the findings in the values, and the harmful ones, so no warning repeats them.
    pub are_planned: bool,
    assigned: Mutex<Assigned>,
}

#[derive(Default)]
struct Assigned {
    warnings: BTreeSet<String>,
    /// For each exception, by its position, the nodes that it covers.
    covered: BTreeSet<(usize, String)>,
}

/// Where the references came from.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Origin {
    pub path: String,
    pub git: Option<Git>,
    /// Whether the reference was taken from a running node.
    #[serde(skip)]
    pub is_node: bool,
}

/// The desired state of one node.
#[derive(Clone)]
pub struct Desired {
    pub reference: Arc<Reference>,
    pub mode: Match,
    /// If this is not empty, only these fields are compared and written.
    pub fields: Arc<[FieldPath]>,
    /// The exceptions that cover this node and have not expired.
    pub exceptions: Vec<Arc<Exception>>,
}

impl Desired {
    /// A file cannot match the reference byte for byte if some of its fields must stay unchanged.
    pub fn wants_bytes(&self) -> bool {
        self.mode == Match::Bytes && self.fields.is_empty() && self.exceptions.is_empty()
    }
}

pub enum Assignment {
    Desired(Desired),
    /// The node has no reference, for this reason.
    Skipped(String),
}

impl References {
    /// Like `open`, but also checks that the class of a node can be determined.
    pub fn load(choices: &Choices<'_>) -> Result<Self> {
        let references = Self::open(choices)?;
        let (settings, classes) = (&references.settings, &references.catalog.classes);
        let path = &references.origin.path;
        match (&settings.class_label, &settings.default_class) {
            _ if classes.contains_key(EVERY_NODE) => Ok(references),
            (_, Some(class)) if !classes.contains_key(class) && !references.is_one_file => {
                Err(Error::new(format!("the default class {class} has no reference in {path}"))
                    .hint(format!("add {class}.yaml, or fix defaultClass in {SETTINGS_FILE}")))
            }
            (None, None) if let Some(class) = classes.values().find(|class| class.is_group) => {
                let names: Vec<_> = references.classes().collect();
                Err(Error::new(format!("{} has several groups of nodes: {}", class.file, names.join(", ")))
                    .hint(
                        "pass --class-label LABEL, where LABEL is a node label that holds the group's name",
                    ))
            }
            (None, None) => Err(match references.unparsed().and_then(|class| class.broken.clone()) {
                Some(error) if classes.len() == 1 => error,
                _ => Error::new("a directory of references needs a class label, and none is set")
                    .hint(format!("pass --class-label LABEL, or set classLabel in {SETTINGS_FILE}")),
            }),
            _ => Ok(references),
        }
    }

    pub fn open(choices: &Choices<'_>) -> Result<Self> {
        let path = match choices.path {
            Some(path) => path,
            None if Path::new(SETTINGS_FILE).exists() => Path::new("."),
            None => {
                // If the settings file has a misspelled name, that error is more helpful.
                Settings::here()?;
                return Err(Error::new(format!(
                    "no references were found: the current directory has no {SETTINGS_FILE}"
                ))
                .hint("name a file or a directory with -f")
                .hint(Hint::run("or create references from the running nodes", Next::Init))
                .hint(Hint::run("or check the nodes without references", Next::Audit)));
            }
        };
        let target = linked_reference(path);
        let path = target.as_deref().unwrap_or(path);
        let is_directory = path != "-" && path.is_dir();
        let directory = if is_directory { path } else { directory_of(path) };
        let mut settings = Settings::in_directory(directory)?;
        settings.class_label = choices.class_label.map(str::to_owned).or(settings.class_label);
        settings.default_class = choices.default_class.map(str::to_owned).or(settings.default_class);
        if settings.shares(directory, path) {
            return Err(Error::new(format!(
                "{} is only part of a configuration: {SETTINGS_FILE} lists it under `base` or `layers`",
                path.display()
            ))
            .hint(format!("use -f {}, and add --field to select some fields", directory.display())));
        }
        let class_file = if is_directory { None } else { Catalog::of_class_file(path, &settings)? };
        let stands_alone = !is_directory && class_file.is_none();
        if stands_alone {
            // These describe the directory's own references. `match: all` would unset all that this file omits.
            settings.base = None;
            settings.layers.clear();
            settings.mode = Match::default();
        }
        settings.mode = choices.mode.unwrap_or(settings.mode);
        if settings.mode == Match::Bytes && (settings.base.is_some() || !settings.layers.is_empty()) {
            let (what, key) = if settings.base.is_some() { ("a base", "base") } else { ("layers", "layers") };
            return Err(Error::new(format!(
                "--match bytes writes a class's file unchanged, so it cannot be used with {what}"
            ))
            .hint(format!("use --match all, or remove {key} from {SETTINGS_FILE}")));
        }
        let catalog = match class_file {
            Some(catalog) => catalog,
            None if stands_alone => Catalog::of_file(path, settings.class_label.as_deref())?,
            None => Catalog::of_directory(path, &settings)?,
        };
        let every_node = catalog.classes.get(EVERY_NODE);
        catalog.broken.clone().or(every_node.and_then(|class| class.broken.clone())).map_or(Ok(()), Err)?;
        choices.fields.iter().try_for_each(|field| check_field(&catalog, field, settings.mode))?;
        settings.class_label = catalog.label.clone();
        let origin = if path == "-" {
            Origin { path: "stdin".to_owned(), git: None, is_node: false }
        } else {
            let git = Git::of(
                if stands_alone { path } else { directory },
                &settings.shared_files().collect::<Vec<_>>(),
            );
            Origin { path: path.display().to_string(), git, is_node: false }
        };
        let fields = choices.fields.into();
        let warn = choices.warn;
        Ok(Self {
            settings,
            origin,
            catalog,
            is_one_file: !is_directory,
            fields,
            today: today(),
            warn,
            are_planned: false,
            assigned: Mutex::default(),
        })
    }

    /// Uses a node's configuration, `text`, as the reference. It omits `secrets`, which are not compared.
    pub fn like(
        node: &str,
        text: &str,
        secrets: &[FieldPath],
        settings: &Settings,
        fields: &[FieldPath],
    ) -> Result<Self> {
        let origin = Origin { path: format!("node/{node}"), git: None, is_node: true };
        let catalog = Catalog::of_bytes(Path::new(&origin.path), text.as_bytes(), None);
        fields.iter().try_for_each(|field| check_field(&catalog, field, Match::All))?;
        let secrets = secrets.iter().filter(|path| **path != SECRET).cloned().chain([SECRET]);
        let secrets =
            secrets.map(|path| Exception::everywhere(path, "a secret, which is not compared").into());
        let mut settings = settings.clone();
        (settings.mode, settings.exceptions) = (Match::All, secrets.collect());
        Ok(Self {
            settings,
            origin,
            catalog,
            is_one_file: false,
            fields: fields.into(),
            today: today(),
            warn: |_| {},
            are_planned: false,
            assigned: Mutex::default(),
        })
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.catalog.classes.keys().map(String::as_str)
    }

    /// Whether the class is a group in an installer's file and has no settings.
    pub fn is_empty_group(&self, class: &str) -> bool {
        let is_empty = |class: &Class| class.recipe.as_ref().is_some_and(|recipe| recipe.paths().is_empty());
        self.catalog.classes.get(class).is_some_and(|it| it.is_group && it.broken.is_none() && is_empty(it))
    }

    pub fn computes(&self, class: &str) -> bool {
        self.catalog.classes.get(class).and_then(|class| class.recipe.as_ref()).is_some_and(Recipe::computes)
    }

    /// Fails if the node's reference cannot be read or computed.
    pub fn assign(&self, node: &NodeInfo) -> Result<Assignment> {
        let covering = self.exceptions().filter(|(_, exception)| exception.covers(node));
        self.assigned().covered.extend(covering.map(|(position, _)| (position, node.name.clone())));
        match self.settings.class_of(node) {
            _ if self.catalog.classes.contains_key(EVERY_NODE) => {
                let may_be_empty = self.catalog.is_file_of_layers() && self.settings.mode == Match::Named;
                self.assignment(EVERY_NODE, node, may_be_empty)
            }
            Some(class) => self.assign_in(class, node),
            None => {
                let label = self.settings.class_label.as_deref().unwrap_or_default();
                Ok(Assignment::Skipped(format!("no class: the label {label} is not set")))
            }
        }
    }

    pub fn assign_in(&self, name: &str, node: &NodeInfo) -> Result<Assignment> {
        self.assignment(name, node, false)
    }

    fn assignment(&self, name: &str, node: &NodeInfo, may_be_empty: bool) -> Result<Assignment> {
        let (class, recipe) = match self.catalog.classes.get(name) {
            Some(Class { broken: Some(error), .. }) => return Err(error.clone()),
            Some(class @ Class { recipe: Some(recipe), .. }) => (class, recipe),
            _ => {
                let unless =
                    self.unparsed().map(|it| format!(", unless it is in {}, which cannot be read", it.file));
                let unless = unless.unwrap_or_default();
                let path = &self.origin.path;
                return Ok(Assignment::Skipped(format!("class {name} has no reference in {path}{unless}")));
            }
        };
        let (reference, is_new) = match recipe.for_node(node) {
            Ok(made) => made,
            Err(NoReference::Unreported(fault)) => return Ok(Assignment::Skipped(fault.to_string())),
            Err(NoReference::NoLabel(fault)) => return Err(computation_error(node, &[*fault])),
            Err(NoReference::Faulty(faults)) => return Err(computation_error(node, &faults)),
        };
        let mut suspects = if is_new { reference.suspects(node.version()) } else { Vec::new() };
        let is_in_plans =
            |code: Code| code.row().needs == Needs::Values || code.severity() == Severity::Harmful;
        suspects.retain(|fault| !(self.are_planned && is_in_plans(fault.code())));
        let is_wanted = |fault: &&Fault| is_new && self.settings.accept.reason(fault.code(), node).is_none();
        for fault in reference.warnings().chain(&suspects).filter(is_wanted) {
            let warning = fault.with_code();
            if self.assigned().warnings.insert(warning.clone()) {
                (self.warn)(&warning);
            }
        }
        if let Some(setting) = reference.unfollowed().filter(|_| self.settings.mode != Match::Named) {
            let cause = format!("{} may set any field, so the reference is not complete", setting.source);
            return Err(Error::new(cause)
                .hint("use --match named to compare only the fields that the reference sets"));
        }
        match names_nothing(&reference, &class.file, self.settings.mode).filter(|_| !may_be_empty) {
            Some(_) if class.is_group => {
                Ok(Assignment::Skipped(format!("{} sets no field for {name}", class.file)))
            }
            Some(_) if recipe.selectors().next().is_some() => {
                Ok(Assignment::Skipped("no layer sets a field for this node".to_owned()))
            }
            Some(error) => Err(error),
            None => Ok(Assignment::Desired(Desired {
                reference,
                mode: self.settings.mode,
                fields: self.fields.clone(),
                exceptions: self
                    .exceptions()
                    .filter(|(_, it)| it.covers(node))
                    .map(|(_, it)| it.clone())
                    .collect(),
            })),
        }
    }

    /// Whether `--field` or a single file limits the run to some fields.
    pub fn is_narrowed(&self) -> bool {
        !self.fields.is_empty() || self.is_one_file
    }

    /// Each unexpired exception, with the nodes that it covers among those assigned so far.
    pub fn coverage(&self) -> Vec<(&Exception, Vec<String>)> {
        let covered = &self.assigned().covered;
        let nodes =
            |at| covered.iter().filter(|(other, _)| *other == at).map(|(_, node)| node.clone()).collect();
        self.exceptions().map(|(position, exception)| (exception.as_ref(), nodes(position))).collect()
    }

    fn exceptions(&self) -> impl Iterator<Item = (usize, &Arc<Exception>)> {
        self.settings.exceptions.iter().enumerate().filter(|(_, exception)| !exception.expired(self.today))
    }

    /// A class whose file could not be parsed, so the groups in that file are not known.
    fn unparsed(&self) -> Option<&Class> {
        self.catalog.classes.values().find(|class| class.recipe.is_none())
    }

    fn assigned(&self) -> std::sync::MutexGuard<'_, Assigned> {
        self.assigned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where a symlink leads, if only that file has settings beside it.
fn linked_reference(path: &Path) -> Option<PathBuf> {
    let has_settings = |file: &Path| directory_of(file).join(SETTINGS_FILE).exists();
    let is_lone_link = path.is_symlink() && path.is_file() && !has_settings(path);
    path.canonicalize().ok().filter(|target| is_lone_link && has_settings(target))
}

fn computation_error(node: &NodeInfo, faults: &[Fault]) -> Error {
    let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
    Error::new(format!("the layers give no usable reference for {}:{faults}", Recipe::describe(node)))
        .hint("fix that line, or use a selector to exclude the node from the layer")
}

/// Refuses an empty reference, because every node would be in sync with it. Only an empty kubelet file, which
/// still has a layer, can mean that every field must be at its default. An empty installer group cannot.
pub fn names_nothing(reference: &Reference, file: &str, mode: Match) -> Option<Error> {
    let is_known = reference.unresolved().next().is_none() && reference.unfollowed().is_none();
    let is_empty = reference.fields().is_empty() && is_known;
    (is_empty && (mode == Match::Named || reference.layers().is_empty())).then(|| {
        let error = Error::new(format!("the reference {file} names no field, so nothing would be compared"));
        match reference.layers() {
            [] => error.hint("add a setting that corresponds to a kubelet configuration field"),
            _ => error
                .hint("add the fields to manage, or use --match all to require the default for every field"),
        }
    })
}

/// A `--field` that no reference manages would compare nothing, and every node would seem to be in sync.
fn check_field(catalog: &Catalog, field: &FieldPath, mode: Match) -> Result<()> {
    let mut named = catalog.classes.values().flat_map(|class| &class.recipe).flat_map(Recipe::paths);
    if named.any(|named| named.contains(field) || field.contains(&named)) {
        return Ok(());
    }
    match field.field() {
        Some(known) if mode != Match::Named && !known.per_node => Ok(()),
        Some(_) => Err(Error::new(format!("no reference names {field}")).hint(Hint::run(
            "add it to a reference, or see the nodes' values with",
            Next::Values { field: field.to_string() },
        ))),
        None => Err(no_such_field(field)),
    }
}

pub fn no_such_field(field: &FieldPath) -> Error {
    let nearest = schema::nearest(field.name(), schema::FIELDS.iter().map(|known| known.name));
    Error::new(format!("the kubelet has no field {field}")).hint(
        nearest.map_or(Hint::run("list the fields with", Next::Fields), |name| {
            format!("did you mean {name}?").into()
        }),
    )
}
