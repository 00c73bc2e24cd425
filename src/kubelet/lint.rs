//! Every fault of a configuration in one pass, without a node.

use super::load::{load_layers, load_leniently};
use super::syntax::{self, Data};
use super::{
    Effect, Effective, Fault, File, Inputs, Layer, NodeFacts, Place, Source, Version, is_drop_in, rules,
};

/// For references, and any drop-ins over them.
pub fn lint_layers(version: Version, layers: &[Layer], drop_ins: Option<&[File]>) -> Vec<Fault> {
    let (effective, mut faults) = load_layers(version, layers, drop_ins);
    for Layer { text, root, .. } in layers {
        faults.extend(rules::misleading_numbers(text, root, Source::File));
        faults.extend(rules::blank_values(text, root));
    }
    gather(&effective, faults, drop_ins.unwrap_or_default())
}

/// For a kubelet's own files and flags. The configuration means something only if no fault stops the kubelet.
pub fn lint_start(inputs: &Inputs) -> (Effective, Vec<Fault>) {
    let (effective, mut faults) = load_leniently(inputs);
    faults.extend(inputs.config.into_iter().flat_map(|file| spelling(file, Source::File)));
    let faults = gather(&effective, faults, inputs.drop_ins.as_deref().unwrap_or_default());
    (effective, faults)
}

fn gather(effective: &Effective, mut faults: Vec<Fault>, drop_ins: &[File]) -> Vec<Fault> {
    faults.extend(effective.exits(&NodeFacts::default()));
    faults.extend(rules::advice(effective));
    faults.extend(effective.unclassified());
    let is_listed = |fault: &&Fault| matches!(fault.effect, Effect::Exits | Effect::Unclassified);
    faults.extend(effective.faults.iter().filter(|fault| !is_listed(fault)).cloned());
    for file in drop_ins {
        match is_drop_in(file.path) {
            true => faults.extend(spelling(*file, Source::DropIn)),
            false => faults.push(skipped(file.path)),
        }
    }
    faults.sort_by_key(|fault| fault.source.place().map(|place| (place.file.clone(), place.span.start)));
    faults
}

/// What only the text of a file shows.
pub fn spelling(file: File, source: fn(Place) -> Source) -> Vec<Fault> {
    let Ok((text, document)) = file.open(source) else { return Vec::new() };
    let mut faults = rules::misleading_numbers(&text, &document.root, source);
    let later = syntax::all_documents(&text).unwrap_or_default();
    if let Some(second) = later.iter().skip(1).find(|document| document.root.data != Data::Null) {
        let start = second.root.span.start;
        let message = "the kubelet reads only the first document of a file";
        faults.push(Fault::new(Effect::Ignored, source(text.place(&(start..start))), message));
    }
    faults
}

fn skipped(path: &str) -> Fault {
    let place = Place { file: path.into(), line: 1, span: 0..0 };
    Fault::new(
        Effect::Suspect,
        Source::DropIn(place),
        "the kubelet skips this file: a drop-in's name must end in `.conf`",
    )
    .mend("rename it, or move it out of the folder".to_owned())
}
