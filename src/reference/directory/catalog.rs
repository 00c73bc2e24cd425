//! Reads a file or a directory of references, and determines the steps of each class.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::settings::{SETTINGS_FILE, Settings};
use super::{directory_of, name_of, read_bytes};
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::kubelet::{Effect, Fault, Source};
use crate::reference::document::{Document, Group};
use crate::reference::layers::{Expression, Recipe, Step};
use crate::reference::selector::Selector;

/// The name of the only class when all nodes have the same steps.
pub const EVERY_NODE: &str = "";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// All classes, including broken ones, so that `lint` can report every fault.
#[derive(Default)]
pub struct Catalog {
    pub classes: BTreeMap<String, Class>,
    /// The class label that the user set, or else the installer's label.
    pub label: Option<String>,
    /// Every reference file.
    pub documents: Vec<Document>,
    /// Expressions that do not compile, and layers that have no group for a class.
    pub faults: Vec<Fault>,
    /// Why no class can be used.
    pub broken: Option<Error>,
    /// The error from a class's file that could not be read at all.
    pub unread: Option<Error>,
}

pub struct Class {
    /// The file that defines the class.
    pub file: String,
    /// `None` if no fields could be read from the file.
    pub recipe: Option<Recipe>,
    /// This error stops only a run that needs the class.
    pub broken: Option<Error>,
    /// Whether the class is one of several groups in its file.
    pub is_group: bool,
}

/// The base or a layer, before the group for a class is selected from it.
enum CommonLayer {
    File(Document),
    Step(Step),
}

impl Catalog {
    /// A single file uses no settings except the class label.
    pub fn of_file(path: &Path, label: Option<&str>) -> Result<Self> {
        Ok(Self::of_bytes(path, &read_bytes(path)?, label))
    }

    pub fn of_bytes(path: &Path, bytes: &[u8], label: Option<&str>) -> Self {
        let document = Document::parse(&name_of(path), bytes);
        let mut catalog = Self { documents: vec![document.clone()], ..Self::default() };
        // The steps of one file are its installer's own, and the installer replaces maps.
        let mut settings = Settings::default();
        settings.merge_maps = Some(false);
        catalog.label = label.or(document.label.filter(|_| groups(&document).len() > 1)).map(str::to_owned);
        for (name, group) in classes_in(&document, EVERY_NODE, None) {
            let class = catalog.class(&name, path, &document, group, &[], &settings);
            catalog.classes.insert(name, class);
        }
        catalog
    }

    /// Whether the only file is a file of layers, which asks for nothing on the nodes that it does not select.
    pub fn is_file_of_layers(&self) -> bool {
        matches!(&self.documents[..], [only] if groups(only).iter().any(|group| !group.layers.is_empty()))
    }

    pub fn of_directory(directory: &Path, settings: &Settings) -> Result<Self> {
        Self::of_class_files(directory, class_files(directory, settings)?, settings)
    }

    /// The classes that `file` defines in its directory, with their base and layers. `None` if it is no class's
    /// file, or if the directory has no settings or no way to tell a node's class.
    pub fn of_class_file(file: &Path, settings: &Settings) -> Result<Option<Self>> {
        let directory = directory_of(file);
        let class = class_named_by(file).filter(|_| !settings.shares(directory, file));
        let Some(class) = class.filter(|_| directory.join(SETTINGS_FILE).exists()) else { return Ok(None) };
        Settings::refuse_as_class(class, file)?;
        // It selects its nodes itself, whatever it is called.
        if Self::of_file(file, None)?.is_file_of_layers() {
            return Ok(None);
        }
        let mut catalog =
            Self::of_class_files(directory, vec![(class.to_owned(), file.to_owned())], settings)?;
        catalog.unread.clone().map_or(Ok(()), Err)?;
        catalog.classes.retain(|_, class| class.file == name_of(file));
        Ok((catalog.label.is_some() || settings.default_class.is_some()).then_some(catalog))
    }

    fn of_class_files(directory: &Path, files: Vec<(String, PathBuf)>, settings: &Settings) -> Result<Self> {
        let mut catalog = Self::default();
        let shared = catalog.read_shared(directory, settings)?;
        let files = files.into_iter().map(|(stem, path)| (catalog.read(&path), stem, path));
        let files: Vec<_> = files.collect();
        let labels: BTreeSet<_> = catalog.documents.iter().filter_map(|document| document.label).collect();
        let installer_label = labels.first().filter(|_| labels.len() == 1).map(|label| label.to_string());
        catalog.label = settings.class_label.clone().or(installer_label);

        for (document, stem, path) in files {
            let classes = match &document {
                Ok(document) => classes_in(document, &stem, catalog.label.as_deref())
                    .into_iter()
                    .map(|(name, group)| {
                        (catalog.class(&name, &path, document, group, &shared, settings), name)
                    })
                    .collect(),
                Err(error) => {
                    let broken = Some(catalog.unread.insert(error.clone()).clone());
                    vec![(Class { file: name_of(&path), recipe: None, broken, is_group: false }, stem)]
                }
            };
            for (class, name) in classes {
                if catalog.classes.insert(name.clone(), class).is_some() {
                    return Err(Error::new(format!(
                        "class {name} has several files in {}",
                        directory.display()
                    ))
                    .hint("keep one of them"));
                }
            }
        }
        catalog.add_classes_without_a_file(&shared, settings);
        if catalog.classes.is_empty() {
            return Err(Error::new(format!("{} holds no references", directory.display()))
                .hint("add a file named CLASS.yaml for each class of nodes"));
        }
        Ok(catalog)
    }

    fn read(&mut self, path: &Path) -> Result<Document> {
        let document = Document::parse(&name_of(path), &read_bytes(path)?);
        self.documents.push(document.clone());
        Ok(document)
    }

    /// Reads the base, and then the layers.
    fn read_shared(
        &mut self,
        directory: &Path,
        settings: &Settings,
    ) -> Result<Vec<(Option<Selector>, CommonLayer)>> {
        let mut shared = Vec::new();
        let file = |catalog: &mut Self, path: &Path| {
            let document = catalog.read(&directory.join(path))?;
            catalog.broken =
                catalog.broken.take().or(unusable(&directory.join(path), &document, groups(&document)));
            Ok::<_, Error>(CommonLayer::File(document))
        };
        if let Some(base) = &settings.base {
            shared.push((None, file(self, base)?));
        }
        for layer in &settings.layers {
            let mut parts = Vec::from_iter(layer.file.as_deref().map(|path| file(self, path)).transpose()?);
            parts.extend(
                layer
                    .sizing
                    .clone()
                    .map(|(vendor, written)| CommonLayer::Step(Step::Sizing(vendor, written))),
            );
            for (path, source, written) in &layer.compute {
                match Expression::compile(source) {
                    Ok(it) => {
                        parts.push(CommonLayer::Step(Step::Compute(path.clone(), it.into(), written.clone())))
                    }
                    Err(error) => self.faults.push(written.fault(path, error)),
                }
            }
            shared.extend(parts.into_iter().map(|part| (layer.selector.clone(), part)));
        }
        if !self.faults.is_empty() {
            self.broken = Some(refusal("the layers", &self.faults, directory));
        }
        Ok(shared)
    }

    /// Each group of the base is a class. If there are no classes, the base and the layers apply to every node.
    fn add_classes_without_a_file(
        &mut self,
        shared: &[(Option<Selector>, CommonLayer)],
        settings: &Settings,
    ) {
        let base = match shared.first() {
            Some((_, CommonLayer::File(base))) if settings.base.is_some() => Some(base),
            _ => None,
        };
        let groups = base.map(groups).filter(|groups| groups.len() > 1).unwrap_or_default();
        let mut names: Vec<_> = groups.iter().filter_map(|group| group.name.clone()).collect();
        // If a class label is set, accepting a base alone would hide that the class files are missing.
        let is_enough =
            !settings.layers.is_empty() || settings.base.is_some() && settings.class_label.is_none();
        if names.is_empty() && self.classes.is_empty() && is_enough && settings.default_class.is_none() {
            names.push(EVERY_NODE.to_owned());
            self.label = settings.class_label.clone();
        }
        names.retain(|name| !self.classes.contains_key(name));
        for name in names {
            let file = base.map_or(SETTINGS_FILE, |base| base.text.name()).to_owned();
            let (recipe, broken) = self.recipe(&name, Vec::new(), shared, settings);
            self.classes
                .insert(name, Class { file, recipe: Some(recipe), broken, is_group: !groups.is_empty() });
        }
    }

    fn class(
        &mut self,
        name: &str,
        path: &Path,
        document: &Document,
        group: Option<&Group>,
        shared: &[(Option<Selector>, CommonLayer)],
        settings: &Settings,
    ) -> Class {
        let own = group.map(|group| Step::of_group(&document.text, group));
        let (recipe, missing_group) = own.map(|own| self.recipe(name, own, shared, settings)).unzip();
        let broken =
            unusable(path, document, group.map_or(&[], std::slice::from_ref)).or(missing_group.flatten());
        Class { file: name_of(path), recipe, broken, is_group: groups(document).len() > 1 }
    }

    /// Also returns an error if the base or a layer has several groups, and none for this class.
    fn recipe(
        &mut self,
        class: &str,
        own: Vec<(Option<Selector>, Step)>,
        shared: &[(Option<Selector>, CommonLayer)],
        settings: &Settings,
    ) -> (Recipe, Option<Error>) {
        let mut missing_group = None;
        let mut steps_of = |(selector, part): &(Option<Selector>, CommonLayer)| {
            let steps = match part {
                CommonLayer::Step(step) => vec![(None, step.clone())],
                CommonLayer::File(document) => {
                    let all = groups(document);
                    let group = all.iter().find(|it| all.len() == 1 || it.name.as_deref() == Some(class));
                    missing_group = missing_group
                        .take()
                        .or((group.is_none() && all.len() > 1).then(|| no_group(document, class)));
                    group.map(|group| Step::of_group(&document.text, group)).unwrap_or_default()
                }
            };
            let both = |own| selector.clone().into_iter().chain(own).reduce(Selector::and);
            steps.into_iter().map(|(own, step): (Option<_>, _)| (both(own), step)).collect::<Vec<_>>()
        };
        let (base, layers) = shared.split_at(usize::from(settings.base.is_some()));
        let mut steps: Vec<_> = base.iter().flat_map(&mut steps_of).collect();
        steps.extend(own.into_iter().chain(layers.iter().flat_map(steps_of)));
        self.faults.extend(missing_group.clone());
        (Recipe::new(steps, settings.merge_maps), missing_group.map(|fault| Error::new(fault.to_string())))
    }
}

fn groups(document: &Document) -> &[Group] {
    document.groups.as_deref().unwrap_or_default()
}

/// A class is named after its file, or after its group if the file has several or the installer's label is used.
fn classes_in<'a>(
    document: &'a Document,
    stem: &str,
    label: Option<&str>,
) -> Vec<(String, Option<&'a Group>)> {
    let by_name = groups(document).len() > 1 || label.is_some() && label == document.label;
    let class =
        |group: &'a Group| (group.name.clone().filter(|_| by_name).unwrap_or(stem.to_owned()), Some(group));
    let classes = groups(document).iter().map(class);
    classes.chain(document.groups.is_err().then(|| (stem.to_owned(), None))).collect()
}

fn no_group(document: &Document, class: &str) -> Fault {
    let names: Vec<_> = groups(document).iter().filter_map(|group| group.name.as_deref()).collect();
    let problem = if class == EVERY_NODE {
        "no node classes are defined, so the plugin cannot choose a group for a node".to_owned()
    } else {
        format!("none for class {class}")
    };
    let message = format!("the file has the groups {}, but {problem}", names.join(", "));
    Fault::new(Effect::Unread, Source::File(document.text.place(&(0..0))), message)
        .fix("name each class after its group".to_owned())
}

fn unusable(path: &Path, document: &Document, groups: &[Group]) -> Option<Error> {
    let mut faults = Vec::from_iter(document.groups.as_ref().err().map(|fault| Fault::clone(fault)));
    faults.extend(groups.iter().flat_map(|group| group.reference.unreadable()));
    faults.dedup();
    (!faults.is_empty()).then(|| refusal(&format!("the reference {}", name_of(path)), &faults, path))
}

fn refusal(what: &str, faults: &[Fault], path: &Path) -> Error {
    let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
    Error::new(format!("{what} cannot be used:{faults}")).hint(Hint::run(
        "see each problem in context with",
        Next::Lint { path: path.display().to_string(), kubelet_version: None },
    ))
}

/// The files that define classes, each with its name without the extension.
fn class_files(directory: &Path, settings: &Settings) -> Result<Vec<(String, PathBuf)>> {
    let unreadable = |cause| Error::new(format!("could not list {}: {cause}", directory.display()));
    let mut files = Vec::new();
    for entry in directory.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        if let Some(class) = class_named_by(&path).filter(|_| !settings.shares(directory, &path)) {
            Settings::refuse_as_class(class, &path)?;
            files.push((class.to_owned(), path.clone()));
        }
    }
    files.sort();
    Ok(files)
}

/// The file's name without its extension, if a class's file can have that name.
fn class_named_by(path: &Path) -> Option<&str> {
    let (class, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
    let is_hidden = class.is_empty() || class.starts_with('.');
    (EXTENSIONS.contains(&extension) && !is_hidden && !path.ends_with(SETTINGS_FILE) && !path.is_dir())
        .then_some(class)
}
