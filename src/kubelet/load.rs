//! Loads files and flags as a starting kubelet does, to get the configuration that it runs with.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::compare::{self, Difference};
use super::config::Config;
use super::decode::{Decoder, Dialect};
use super::file::{File, Header};
use super::gates::Gates;
use super::schema::{API_VERSION, KIND};
use super::syntax::{Node, Text};
use super::{CpuSet, Effect, Fault, FieldPath, Flags, Source, Version, defaults, drop_ins};

#[derive(Clone, Debug)]
pub struct Inputs<'a> {
    pub version: Version,
    /// The file of `--config`, if that flag is set.
    pub config: Option<File<'a>>,
    /// The files under `--config-dir` in any order, if that flag is set. An empty directory differs from none.
    pub drop_ins: Option<Vec<File<'a>>>,
    /// Without the program's name.
    pub args: &'a [String],
    /// The kubelet's working directory, for a relative `--config`.
    pub cwd: &'a str,
}

/// A map of fields, and the text that its positions refer to.
#[derive(Clone, Debug)]
pub struct Layer {
    pub text: Arc<Text>,
    pub root: Arc<Node>,
}

/// What a kubelet would run with, if it runs: see [`Effective::exits`].
#[derive(Clone, Debug)]
pub struct Effective {
    pub(super) config: Config,
    pub(super) flags: Flags,
    /// Faults that did not prevent any value from being read.
    pub(super) faults: Vec<Fault>,
    /// Fields whose values could not be read. Only a lenient load has any.
    pub(super) unread: Vec<FieldPath>,
    configz: Value,
}

/// Fails when a file or a flag's value cannot be read at all, which also makes the kubelet exit.
pub fn load(inputs: &Inputs) -> Result<Effective, Vec<Fault>> {
    fail_if_unreadable(load_leniently(inputs))
}

/// Like [`load`], but without the drop-ins and the flags that override the main file.
pub fn load_file_alone(inputs: &Inputs) -> Result<Effective, Vec<Fault>> {
    let alone = Inputs { drop_ins: None, ..inputs.clone() };
    fail_if_unreadable(Loader::new(inputs.version, Flags::parse(inputs.args).without_fields()).run(&alone))
}

/// Leaves out what cannot be read, and returns that as faults.
pub fn load_leniently(inputs: &Inputs) -> (Effective, Vec<Fault>) {
    Loader::new(inputs.version, Flags::parse(inputs.args)).run(inputs)
}

/// Like [`load_leniently`], with references in place of the main file. Later layers override earlier
/// ones, and add to their maps.
pub fn load_layers(version: Version, layers: &[Layer], drop_ins: Option<&[File]>) -> (Effective, Vec<Fault>) {
    let mut loader = Loader::new(version, Flags::default());
    let texts: Vec<_> = layers.iter().map(|layer| &*layer.text).collect();
    let mut roots: Vec<_> = layers.iter().map(|layer| Node::clone(&layer.root)).collect();
    roots.iter_mut().enumerate().for_each(|(position, root)| root.set_layer(position));
    loader.read_roots(Dialect::Reference, &texts, &roots);
    loader.override_with(drop_ins);
    loader.finish()
}

fn fail_if_unreadable((effective, unreadable): (Effective, Vec<Fault>)) -> Result<Effective, Vec<Fault>> {
    if unreadable.is_empty() { Ok(effective) } else { Err(unreadable) }
}

struct Loader {
    config: Config,
    flags: Flags,
    flag_gates: Gates,
    /// Faults from reading files and flags.
    decoded: Vec<Fault>,
    /// Invalid flags and feature gates. They affect no value, and a vendor's kubelet may accept them.
    misuse: Vec<Fault>,
}

impl Loader {
    /// The first pass over the command line, on the defaults of a kubelet without a file.
    fn new(version: Version, flags: Flags) -> Self {
        let mut config = Config::new(version);
        defaults::apply(&mut config, &Gates::new(version));
        defaults::apply_legacy(&mut config);
        let decoded = flags.apply(&mut config);
        let flag_gates = Gates::new(version).with(&config);
        let mut loader = Self { config, misuse: flags.misuse(version), flags, flag_gates, decoded };
        loader.check_gates();
        loader
    }

    /// The kubelet checks feature gates after each stage, so a later layer cannot fix an earlier one.
    fn check_gates(&mut self) {
        let faults = self.flag_gates.with(&self.config).faults(&self.config);
        let known: HashSet<_> = self.misuse.iter().map(|fault| fault.message.clone()).collect();
        self.misuse.extend(faults.into_iter().filter(|fault| !known.contains(&fault.message)));
    }

    fn run(mut self, inputs: &Inputs) -> (Effective, Vec<Fault>) {
        if let Some(file) = inputs.config {
            self.read_main_file(file, inputs.cwd);
        }
        if inputs.config.is_some() || inputs.drop_ins.is_some() {
            self.override_with(inputs.drop_ins.as_deref());
        }
        self.finish()
    }

    /// The drop-ins, then the second pass over the command line.
    fn override_with(&mut self, drop_ins: Option<&[File]>) {
        if let Some(files) = drop_ins {
            drop_ins::merge(&mut self.config, files, &self.flag_gates, &mut self.decoded);
        }
        if self.config.version.at_least(32) {
            self.check_gates();
        }
        self.reset_split_streams();
        // The first pass has reported the same faults.
        self.flags.apply(&mut self.config);
        self.check_gates();
    }

    fn read_main_file(&mut self, file: File, cwd: &str) {
        match file.open(Source::File) {
            Ok((text, document)) => {
                self.decoded.extend(Header::MainFile.faults(&text, &document.root));
                let dialect = if document.is_json { Dialect::Json } else { Dialect::Yaml };
                self.read_roots(dialect, &[&text], &[document.root]);
            }
            Err(fault) => self.decoded.push(*fault),
        }
        let directory = if file.path.starts_with('/') { "" } else { cwd };
        defaults::resolve_paths(&mut self.config, &format!("{directory}/{}", file.path));
    }

    fn read_roots(&mut self, dialect: Dialect, files: &[&Text], roots: &[Node]) {
        let version = self.config.version;
        self.config = Config::new(version);
        for root in roots {
            Decoder { dialect, version, files, faults: &mut self.decoded }.decode(root, &mut self.config);
        }
        defaults::apply(&mut self.config, &self.flag_gates);
        defaults::apply_hard_thresholds(&mut self.config);
        if version.at_least(32) {
            self.check_gates();
        }
    }

    /// The second pass registers these two flags with a literal `false`, which overwrites the files' values.
    fn reset_split_streams(&mut self) {
        for name in ["logging.options.text.splitStream", "logging.options.json.splitStream"] {
            let path = FieldPath::new(name);
            let source = self.config.source(&path).clone();
            if self.config.is_true(name) && source.place().is_some() {
                let fault =
                    Fault::new(Effect::Ignored, source, format!("the kubelet ignores {name} in a file"));
                let fix = path.field().and_then(|field| field.flag).map(|flag| format!("use `--{flag}`"));
                self.decoded.push(fault.about(path).fix(fix));
            }
            self.config.set(name, None);
        }
    }

    fn finish(self) -> (Effective, Vec<Fault>) {
        let (unreadable, mut faults): (Vec<_>, Vec<_>) = self
            .decoded
            .into_iter()
            .partition(|fault| matches!(fault.effect, Effect::Exits | Effect::Unread));
        faults.extend(self.misuse);
        let configz = configz(self.config.clone(), &self.flags);
        let unread = unreadable.iter().filter_map(|fault| fault.path.clone()).collect();
        (Effective { config: self.config, flags: self.flags, faults, unread, configz }, unreadable)
    }
}

/// Adds what the kubelet changes between loading a configuration and showing it.
fn configz(mut config: Config, flags: &Flags) -> Value {
    let has_pair = !config.text("tlsCertFile").is_empty() || !config.text("tlsPrivateKeyFile").is_empty();
    if !has_pair && !config.is_true("serverTLSBootstrap") {
        let directory = flags.cert_dir();
        for (name, file) in [("tlsCertFile", "kubelet.crt"), ("tlsPrivateKeyFile", "kubelet.key")] {
            let path = defaults::clean_path(&format!("{directory}/{file}"));
            config.set(name, Value::from(&path[usize::from(!directory.starts_with('/'))..]));
        }
    }
    let reserved_cpus = config.text("reservedSystemCPUs").parse::<CpuSet>().map_or(0, |cpus| cpus.count());
    if reserved_cpus > 0 {
        if let Some(Value::Object(reserved)) = config.get_mut("kubeReserved") {
            reserved.shift_remove("cpu");
        }
        if let Some(Value::Object(reserved)) = config.get_mut("systemReserved") {
            reserved.insert("cpu".to_owned(), reserved_cpus.to_string().into());
        }
    }
    let mut shown = config.to_json();
    if let (true, Value::Object(fields)) = (config.version.at_least(36), &mut shown) {
        fields.shift_insert(0, "kind".to_owned(), KIND.into());
        fields.shift_insert(1, "apiVersion".to_owned(), API_VERSION.into());
    }
    shown
}

impl Effective {
    /// The configuration of a running kubelet. No value has a meaningful source.
    pub fn of_configz(version: Version, configz: &Value) -> Self {
        let mut values = configz.clone();
        // `/configz` omits an empty map, but a file that omits this map gets the default thresholds.
        if let Some(fields) = values.as_object_mut() {
            fields.entry("evictionHard").or_insert(Value::Object(Default::default()));
        }
        let text = Text::decode("/configz", b"").0.into();
        load_layers(version, &[Layer { text, root: Node::derived(&values, &(0..0)).into() }], None).0
    }

    pub fn version(&self) -> Version {
        self.config.version
    }

    /// The object inside `kubeletconfig`. Secrets are not masked.
    pub fn configz(&self) -> &Value {
        &self.configz
    }

    /// With the values that the kubelet uses, instead of those that it shows: see [`Flags::in_effect`].
    #[must_use]
    pub fn in_effect(mut self) -> Self {
        if let Cow::Owned(values) = self.flags.in_effect(&self.configz) {
            self.configz = values;
            self.config
                .attribute(FieldPath::new("seccompDefault"), Source::Flag("--seccomp-default".to_owned()));
        }
        self
    }

    /// Whether this feature gate would be on if no layer named it.
    pub fn gate_if_unset(&self, name: &str) -> bool {
        Gates::new(self.version()).with(&self.config).without(name).is_on(name)
    }

    /// The layer that last set or removed this field or map entry.
    pub fn source(&self, path: &FieldPath) -> &Source {
        self.config.source(path)
    }

    /// What the kubelet ignores in the files: unknown fields, and all but the last of repeated keys.
    pub fn ignored(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| fault.effect == Effect::Ignored)
    }

    /// Where a running kubelet's `/configz` (right) differs from this configuration (left).
    ///
    /// Leaves out what no file controls: unknown fields that no file sets, and from 1.35 the cgroup driver,
    /// which `/configz` takes from the container runtime.
    pub fn mismatches(&self, active: &Value) -> Vec<Difference> {
        let mut differences = compare::differences(&self.configz, active);
        differences.retain(|difference| match difference.path.field() {
            Some(field) if field.name == "cgroupDriver" => !self.version().at_least(35),
            // It is not known whether kubelet 1.38 shows this default in `/configz`.
            Some(field) if field.name.ends_with("CertificateKeyAlgorithm") && difference.left.is_none() => {
                difference.right.as_ref().is_some_and(|algorithm| algorithm != "ECDSA-P256")
            }
            Some(field) => {
                field.exists_in(self.version())
                    && (self.version() >= Version::OLDEST || difference.right.is_some())
            }
            None => difference.left.is_some(),
        });
        differences
    }
}
