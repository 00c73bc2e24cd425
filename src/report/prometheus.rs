//! The Prometheus text format.

use super::text::escape;

/// Labels and a value.
pub type Sample<'a> = (Vec<(&'static str, &'a str)>, i64);

pub fn gauge(context: &str, name: &str, help: &str, samples: &[Sample<'_>]) -> String {
    let mut text = format!("# HELP kubeletcfg_{name} {help}\n# TYPE kubeletcfg_{name} gauge\n");
    for (labels, value) in samples {
        let labels = std::iter::once(&("context", context)).chain(labels).map(label).collect::<Vec<_>>();
        text += &format!("kubeletcfg_{name}{{{}}} {value}\n", labels.join(","));
    }
    text
}

fn label((name, value): &(&str, &str)) -> String {
    format!("{name}=\"{}\"", escape(value).replace('\\', "\\\\").replace('"', "\\\""))
}
