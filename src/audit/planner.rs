//! Collects findings, and keeps a fix only if the node could take it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::fleet::Fleet;
use super::found::{Finding, Found, sentence};
use super::node::Node;
use super::rules::{Rule, security_field, security_rule_field};
use super::values::{Changes, Values};
use crate::drift::Cache;
use crate::finding::{Code, Severity};
use crate::hint::Hint;
use crate::kubelet::{self, Effective, Fault, FieldPath, NodeFacts};
use crate::plan::{certain_gate, why_unsupported};
use crate::reference::directory::Settings;

/// The result for one node.
#[derive(Default)]
pub struct Audited {
    pub findings: Vec<Finding>,
    /// Its reference.
    pub changes: Changes,
    /// The evidence for each field of `changes`.
    pub reasons: Vec<(FieldPath, Code, Rc<str>)>,
    pub not_checked: Vec<String>,
    pub recommended_memory: Option<i64>,
    /// Whether applying `changes` needs `--allow pending-change`.
    pub activates_other_edits: bool,
}

pub struct Planner<'a> {
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    pub audited: Vec<Audited>,
    obstacles: Cache<Option<String>>,
    reasons: BTreeMap<String, Rc<str>>,
}

impl<'a> Planner<'a> {
    pub fn new(fleet: &'a Fleet, settings: &'a Settings) -> Self {
        let audited = fleet.nodes.iter().map(|_| Audited::default()).collect();
        Self { fleet, settings, audited, obstacles: Cache::default(), reasons: BTreeMap::new() }
    }

    pub fn node(&self, index: usize) -> &'a Node {
        &self.fleet.nodes[index]
    }

    pub fn running(&self, index: usize) -> Values<'a> {
        Values::running(self.configz(index))
    }

    pub fn planned(&self, index: usize) -> Values<'_> {
        Values::planned(self.configz(index), &self.audited[index].changes)
    }

    fn configz(&self, index: usize) -> &'a Value {
        self.node(index).config.seen().map_or(&Value::Null, |config| &config.values)
    }

    pub fn accepts(&self, index: usize, code: Code) -> bool {
        self.settings.accept.reason(code, &self.node(index).info).is_some()
    }

    /// Reports what the rule finds in the running values, and fixes what it finds in the planned ones.
    pub fn run(&mut self, index: usize, rule: Rule) {
        let node = self.node(index);
        let Some(config) = node.linux_config() else { return };
        let now = rule(node, config, self.running(index));
        if self.audited[index].changes.is_empty() {
            return now.into_iter().for_each(|found| self.add(index, found));
        }
        let mut later = rule(node, config, self.planned(index));
        for found in now {
            let same = later.iter().position(|it| it.code == found.code).map(|at| later.remove(at));
            let fix = same.unwrap_or_else(|| found.clone());
            self.add(index, Found { settings: fix.settings, advice: fix.advice, ..found });
        }
        later.iter().for_each(|found| self.align(index, found));
    }

    /// Adds to the message the flags that set its fields, which only `--files` shows.
    fn name_flags(&self, index: usize, found: &mut Found) {
        let Some(host) = &self.node(index).host else { return };
        let own = security_field(found.code).map(|(field, _)| field).or(security_rule_field(found.code));
        for path in found.settings.iter().map(|(path, _)| path.clone()).chain(own.map(FieldPath::new)) {
            if let Some(flag) = host.flag_of(&path).filter(|flag| !found.message.contains(*flag)) {
                found.message += &format!(" The flag {flag} sets {}.", path.whole());
            }
        }
    }

    pub fn add(&mut self, index: usize, mut found: Found) {
        self.name_flags(index, &mut found);
        let accepted = self.settings.accept.reason(found.code, &self.node(index).info).map(str::to_owned);
        let mut is_in_reference = false;
        let mut fix = found.advice.clone();
        if let Some(words) = found.settings_in_words().filter(|_| accepted.is_none()) {
            let obstacle = self.plan(index, &found).err();
            is_in_reference = obstacle.is_none();
            let gate = found.settings.iter().find_map(|(path, _)| certain_gate(path));
            let remarks = match obstacle {
                Some(why) => vec![format!("-o reference leaves this out, because {why}")],
                None => Vec::from_iter(gate.map(|gate| format!("that needs apply --allow {gate}"))),
            };
            let remarks = fix.iter().map(|advice| advice.words.clone()).chain(remarks);
            fix = Some(Hint::from(
                remarks.fold(format!("{words}."), |all, next| format!("{all} {}", sentence(&next))),
            ));
        } else if let Some(fix) = fix.as_mut().filter(|fix| fix.command.is_none()) {
            fix.words = format!("{}.", fix.words.trim_end_matches('.'));
        }
        let Found { code, message, example, .. } = found;
        let fix = fix.filter(|_| accepted.is_none());
        self.audited[index].findings.push(Finding { code, message, example, fix, is_in_reference, accepted });
    }

    /// Gives the fix to a node that does not have the finding, so that it stays like its class.
    pub fn align(&mut self, index: usize, found: &Found) {
        if !found.settings.is_empty() && !self.accepts(index, found.code) {
            // The node has no finding, so nothing is lost if it cannot take the fix.
            let _ = self.plan(index, found);
        }
    }

    /// Plans these settings at once if that is possible. The findings that they fix must be added next.
    pub fn prepare(&mut self, index: usize, code: Code, settings: &[(FieldPath, Value)]) {
        if !settings.is_empty() && !self.accepts(index, code) {
            // Otherwise each finding gets its own answer.
            let _ = self.change(index, settings);
        }
    }

    fn plan(&mut self, index: usize, found: &Found) -> Result<(), String> {
        self.change(index, &found.settings)?;
        let example = found.example.iter().map(|(_, example)| format!(" {example}"));
        let remark = found.advice.iter().map(|advice| format!(" {}", sentence(&advice.words)));
        let text: String = [found.message.clone()].into_iter().chain(example).chain(remark).collect();
        let reason = self.reasons.entry(text).or_insert_with_key(|text| text.as_str().into());
        let reasons = found.settings.iter().map(|(path, _)| (path.whole(), found.code, reason.clone()));
        self.audited[index].reasons.extend(reasons);
        Ok(())
    }

    fn change(&mut self, index: usize, settings: &[(FieldPath, Value)]) -> Result<(), String> {
        let node = self.node(index);
        let config = node.config.as_result().map_err(|_| "the running values are not known".to_owned())?;
        if let Some((path, _)) = settings.iter().find(|(path, _)| self.settings.excepts(&node.info, path)) {
            return Err(format!("the node has an exception for {path}"));
        }
        let changes = self.planned(index).with(settings);
        let facts = NodeFacts {
            cpus: node.capacity("cpu").and_then(|cpus| cpus.try_into().ok()),
            // Rounded down, so that similar machines share the answer.
            memory_bytes: node.capacity("memory").map(|bytes| bytes >> 26 << 26),
            ..NodeFacts::default()
        };
        let key = (Rc::as_ptr(config), &changes, facts.cpus, facts.memory_bytes);
        let obstacle = self.obstacles.get_or(key, || obstacle(node, &config.values, &changes, &facts));
        obstacle.map_or(Ok(()), Err)?;
        self.audited[index].changes = changes;
        Ok(())
    }
}

/// Why an apply could not make these changes, or should not.
fn obstacle(node: &Node, running: &Value, changes: &Changes, facts: &NodeFacts) -> Option<String> {
    let planned = Values::planned(running, changes).to_configz();
    let mut differences = kubelet::differences(running, &planned).into_iter();
    if let Some(why) = differences.find_map(|change| why_unsupported([running, &planned], &change)) {
        return Some(why.to_owned());
    }
    let [before, after] =
        [running, &planned].map(|values| Effective::of_configz(node.info.version(), values));
    let first_new = |old: Vec<Fault>, new: Vec<Fault>| {
        new.into_iter()
            .find(|fault| old.iter().all(|it| (it.code(), &it.path) != (fault.code(), &fault.path)))
    };
    if let Some(fault) = first_new(before.exits(facts), after.exits(facts)) {
        return Some(format!("the kubelet would exit: {}", fault.message));
    }
    let mut harmful = after.suspects();
    harmful.retain(|fault| fault.code().severity() == Severity::Harmful);
    harmful.retain(|fault| before.suspects().iter().all(|it| it.code() != fault.code()));
    harmful.first().map(|fault| format!("it would cause the finding {}", fault.code()))
}
