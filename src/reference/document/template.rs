//! Placeholders that a template engine should have filled in.

use crate::kubelet::syntax::{Node, Text};
use crate::kubelet::{Effect, Fault, Source};

/// Jinja and Go, shells and Terraform, ERB, and Kubernetes' own.
const BRACKETS: [(&str, &str); 6] =
    [("{{", "}}"), ("{%", "%}"), ("${", "}"), ("%{", "}"), ("<%", "%>"), ("$(", ")")];
const LONGEST: usize = 80;

/// In a key or a string of the kubelet's fields. Comments and other documents may hold what they like.
pub(super) fn in_fields(text: &Text, root: &Node) -> Option<Fault> {
    let mut first = None;
    root.visit(&mut |node| {
        let keys = node.entries().iter().map(|entry| (entry.key.as_str(), &entry.key_span));
        for (written, span) in node.as_text().map(|value| (value, &node.span)).into_iter().chain(keys) {
            let found = placeholder(written).or(is_variable(written).then_some(written));
            first = first.take().or(found.map(|name| unfilled(name, Source::File(text.place(span)))));
        }
    });
    first
}

/// A bare `{{ name }}` is seldom valid YAML, and the parser's complaint would hide the cause. What is in the
/// brackets is repeated only from a file that `is_plain`: in another it may be part of a password.
pub(super) fn behind(fault: &Fault, text: &Text, is_plain: bool) -> Option<Fault> {
    let mut offset = 0;
    let last = fault.source.place()?.line;
    text.as_str().split_inclusive('\n').take(last).enumerate().find_map(|(number, line)| {
        let (start, code) = (offset, line.split(" #").next().unwrap_or(line));
        offset += line.len();
        let name = placeholder(code).filter(|_| !code.trim_start().starts_with('#'))?;
        // An installer's file has placeholders that do no harm: in strings, and in scripts.
        let is_bare = name.starts_with(['{', '<']) && !code[..code.find(name)?].contains(['"', '\'']);
        let start = start + code.find(name).filter(|_| is_plain || is_bare && number + 2 >= last)?;
        let source = Source::File(text.place(&(start..start + name.len())));
        Some(unfilled(if is_plain { name } else { "this" }, source))
    })
}

/// Whether an installer still has to work out this value: by a template, from a vault, or as one of
/// Karpenter's expressions.
pub(super) fn is_unfilled(text: &str) -> bool {
    let signs = [
        "{{",
        "$ANSIBLE_VAULT",
        "vcpus",
        "memory_mib",
        "max_pods",
        "default_enis",
        "ips_per_eni",
        "instance_type",
    ];
    placeholder(text).is_some() || is_variable(text) || signs.iter().any(|sign| text.contains(sign))
}

fn placeholder(text: &str) -> Option<&str> {
    BRACKETS.iter().find_map(|(open, close)| {
        let rest = &text[text.find(open)?..];
        let length = open.len() + rest[open.len()..].find(close)? + close.len();
        (length <= LONGEST).then(|| &rest[..length])
    })
}

fn is_variable(text: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    text.strip_prefix('$').is_some_and(|name| name.starts_with(char::is_alphabetic) && is_name(name))
}

fn unfilled(name: &str, source: Source) -> Fault {
    Fault::new(Effect::Unread, source, format!("{name} is a template's placeholder, not a value"))
        .mend("fill the template in first, and pass the result with `-f -`".to_owned())
}
