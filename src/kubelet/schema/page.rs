//! Generates docs/fields.md from the table.

use super::{Field, Kind, Risk, leaves};

const INTRODUCTION: &str = "\
# The kubelet's fields

<!-- Generated. After changing src/kubelet/schema/table.rs, run: UPDATE_DOCS=1 cargo test --lib schema::page -->

Every field of `KubeletConfiguration` on Linux. A flag overrides its field. The risk is the worst that a change can do,
short of making the kubelet exit:

| Risk | A change |
|---|---|
| inert | has no effect on a node that is registered already |
| safe | needs only the restart |
| new Pods | affects new Pods and containers |
| running Pods | can reject or evict running Pods |
| channel | can cut exec, logs, `/configz` or heartbeats |
| migration | leaves state behind that restoring the file does not undo |

*Per node* marks a value that identifies a node, which only a reference that names it governs. A change to such a value,
or to one that *fits the machine*, trips the gate `identity`. A default marked † also replaces an explicit `0`, `0s` or `\"\"` in a file.

| Field | Type | Default | Flag | Since | Risk |
|---|---|---|---|---|---|
";

const NOTES: [(&str, &str); 9] = [
    ("nodeStatusReportFrequency", "or `nodeStatusUpdateFrequency` if the main file sets that"),
    ("serializeImagePulls", "or `false` if `maxParallelImagePulls` is above 1"),
    ("evictionHard", "if the main file names no signal"),
    ("failCgroupV1", "`false` before 1.35"),
    ("memoryThrottlingFactor", "none from 1.37"),
    ("podPidsLimit", "also for any negative value"),
    ("cgroupDriver", "the runtime's answer wins from 1.31"),
    ("crashLoopBackOff.maxContainerRestartPeriod", "while its gate is on"),
    ("imagePullCredentialsVerificationPolicy", "while its gate is on"),
];

fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Bool => "boolean".into(),
        Kind::Int32 | Kind::Uint32 | Kind::Int64 => "integer".into(),
        Kind::Float => "number".into(),
        Kind::Text => "string".into(),
        Kind::Path => "path".into(),
        Kind::Duration | Kind::Interval | Kind::DurationText => "duration".into(),
        Kind::Quantity | Kind::QuantityText => "quantity".into(),
        Kind::ThresholdText => "threshold".into(),
        Kind::CpuSetText => "CPU list".into(),
        Kind::Timestamp => "time".into(),
        Kind::List(kind) => format!("list of {}", type_name(*kind)),
        Kind::Map(kind) => format!("map of {}", type_name(*kind)),
        Kind::Record(members) => {
            format!("{{{}}}", members.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
        }
        Kind::Struct => "struct".into(),
    }
}

fn row(field: &Field) -> String {
    let replaces_zero =
        !field.keeps_zero && field.default_value().is_some_and(|value| !field.kind.is_zero(&value));
    let default = field
        .default
        .map(|text| format!("`{}`{}", text.replace('"', ""), if replaces_zero { " †" } else { "" }));
    let note = NOTES.iter().find(|(name, _)| *name == field.name).map(|(_, note)| format!(" ({note})"));
    let risk = match field.risk {
        Risk::Inert => "inert",
        Risk::Safe => "safe",
        Risk::NewPods => "new Pods",
        Risk::RunningPods => "running Pods",
        Risk::Channel => "channel",
        Risk::Migration => "migration",
    };
    let cells = [
        format!("`{}`", field.name),
        type_name(field.kind),
        default.unwrap_or_default() + &note.unwrap_or_default(),
        field.flag.map(|flag| format!("`--{flag}`")).unwrap_or_default(),
        if field.since > super::Version::OLDEST { field.since.to_string() } else { String::new() },
        format!(
            "{risk}{}",
            if field.per_node {
                ", per node"
            } else if field.fits_one_machine {
                ", fits the machine"
            } else {
                ""
            }
        ),
    ];
    format!("| {} |\n", cells.join(" | "))
}

#[test]
fn the_page_is_current() {
    let mut fields: Vec<_> = leaves().collect();
    fields.sort_by_key(|field| field.name.to_lowercase());
    let page = INTRODUCTION.to_owned() + &fields.into_iter().map(row).collect::<String>();
    crate::generated::assert_current("fields.md", &page);
}
