//! The quarantine, and one record for each operation. Both live in our namespace.

use std::collections::BTreeMap;

use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Failure, url_encode};
use crate::error::{Error, Result};
use crate::record::change::{OperationRecord, Quarantined, Summary, Unreadable};

const QUARANTINE: &str = "kubeletcfg-quarantine";
const OPERATION_PREFIX: &str = "kubeletcfg-operation-";
const KIND_LABEL: &str = "kubeletcfg.io/record";
/// Names the operation, on every part of its record but the first.
const PART_LABEL: &str = "kubeletcfg.io/part-of";
const OPERATIONS_KEPT: usize = 100;

impl Cluster {
    pub async fn quarantine(&self) -> Result<Vec<Quarantined>> {
        let data =
            self.config_map(self.namespace(), QUARANTINE).await?.and_then(|map| map.data).unwrap_or_default();
        let entries = data.values().map(|json| Quarantined::open(json.as_bytes()));
        let mut entries =
            entries.collect::<Result<Vec<_>, _>>().map_err(|cause| self.unreadable(QUARANTINE, &cause))?;
        entries.sort_by(|a, b| (a.at, &a.path).cmp(&(b.at, &b.path)));
        Ok(entries)
    }

    pub async fn add_to_quarantine(&self, namespace: &str, entries: &[Quarantined]) -> Result<(), ApiError> {
        let data = entries.iter().map(|entry| (entry.key(), json!(entry).to_string().into()));
        self.merge(namespace, QUARANTINE, &[(KIND_LABEL, "quarantine")], data.collect()).await
    }

    pub async fn release(&self, entries: &[Quarantined]) -> Result<(), ApiError> {
        let data = entries.iter().map(|entry| (entry.key(), Value::Null));
        self.merge(self.namespace(), QUARANTINE, &[(KIND_LABEL, "quarantine")], data.collect()).await
    }

    /// Adds a node to its operation's record, or gives it its outcome there.
    pub async fn record_in_operation(&self, summary: &Summary) -> Result<(), ApiError> {
        let data = OperationRecord::data_for(summary).map(|(key, value)| (key, value.into()));
        let (id, kind) = (&summary.terms.operation, (KIND_LABEL, "operation"));
        let (name, labels) = match summary.record_part {
            0 => (format!("{OPERATION_PREFIX}{id}"), vec![kind]),
            part => (format!("{OPERATION_PREFIX}{id}.{part}"), vec![kind, (PART_LABEL, id)]),
        };
        self.merge(&summary.author.namespace, &name, &labels, data.into()).await
    }

    /// Oldest first.
    pub async fn operations(&self) -> Result<Vec<OperationRecord>> {
        let parts = self.parts(self.namespace(), KIND_LABEL, "operation").await?;
        Ok(OperationRecord::joined(parts.into_iter().map(|(_, part)| part).collect()))
    }

    pub async fn operation(&self, namespace: &str, id: &str) -> Result<Option<OperationRecord>> {
        let Some(first) = self.config_map(namespace, &format!("{OPERATION_PREFIX}{id}")).await? else {
            return Ok(None);
        };
        let further = self.parts(namespace, PART_LABEL, id).await?.into_iter().map(|(_, part)| part);
        Ok(OperationRecord::joined(further.chain([self.open_operation(first)?]).collect()).pop())
    }

    /// Deletes the oldest records beyond the limit, but none that has unfinished work.
    pub async fn prune_operations(&self) -> Result<()> {
        let mut operations = BTreeMap::<_, Vec<_>>::new();
        for (name, part) in self.parts(self.namespace(), KIND_LABEL, "operation").await? {
            operations.entry(part.id).or_default().push((name, part.nodes.values().all(Option::is_some)));
        }
        let old = operations.into_values().rev().skip(OPERATIONS_KEPT);
        // The first part goes first: without it, `rollback --operation` does not take the rest for the whole.
        for (name, _) in old.filter(|parts| parts.iter().all(|(_, is_finished)| *is_finished)).flatten() {
            self.delete(&format!("{}/{}", config_maps(self.namespace()), url_encode(&name))).await?;
        }
        Ok(())
    }

    /// Those with this label, in the order of their ConfigMaps' names.
    async fn parts(
        &self,
        namespace: &str,
        label: &str,
        value: &str,
    ) -> Result<Vec<(String, OperationRecord)>> {
        let path =
            format!("{}?labelSelector={}", config_maps(namespace), url_encode(&format!("{label}={value}")));
        let open =
            |map: ConfigMap| Ok((map.metadata.name.clone().unwrap_or_default(), self.open_operation(map)?));
        self.list(&path, open).await?.into_iter().collect()
    }

    fn open_operation(&self, map: ConfigMap) -> Result<OperationRecord> {
        let name = map.metadata.name.unwrap_or_default();
        OperationRecord::from_data(map.data.unwrap_or_default())
            .map_err(|cause| self.unreadable(&name, &cause))
    }

    fn unreadable(&self, name: &str, cause: &Unreadable) -> Error {
        let error = Error::new(format!("the ConfigMap {}/{name} cannot be read: {cause}", self.namespace()));
        error.hint(match cause {
            Unreadable::Newer(_) => "upgrade the plugin: kubectl krew upgrade kubeletcfg".to_owned(),
            Unreadable::Damaged(_) => {
                format!("mend or delete it: kubectl edit configmap {name} -n {}", self.namespace())
            }
        })
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>, ApiError> {
        self.get_if_any(&format!("{}/{}", config_maps(namespace), url_encode(name))).await
    }

    /// Sets or removes these keys alone, so that writers never overwrite each other.
    async fn merge(
        &self,
        namespace: &str,
        name: &str,
        labels: &[(&str, &str)],
        data: BTreeMap<String, Value>,
    ) -> Result<(), ApiError> {
        let (path, patch) = (format!("{}/{name}", config_maps(namespace)), json!({"data": data}));
        let apply_patch = || self.write(Method::PATCH, &path, &patch);
        match apply_patch().await {
            Err(error) if error.failure == Failure::NotFound => {}
            patched => return patched.map(drop),
        }
        let labels = BTreeMap::from_iter(
            labels.iter().copied().chain([("app.kubernetes.io/managed-by", "kubeletcfg")]),
        );
        let data: BTreeMap<_, _> = data.iter().filter(|(_, value)| !value.is_null()).collect();
        let whole = json!({"metadata": {"name": name, "labels": labels}, "data": data});
        match self.write(Method::POST, &config_maps(namespace), &whole).await {
            Err(error) if error.failure == Failure::AlreadyExists => apply_patch().await.map(drop),
            created => created.map(drop),
        }
    }
}

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/configmaps", url_encode(namespace))
}
