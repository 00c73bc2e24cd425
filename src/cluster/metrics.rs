//! The few figures that the plugin takes from a kubelet's metrics.

use std::collections::BTreeSet;

use super::{ApiError, Cluster};
use crate::record::workload::{BusiestPod, KubeletMetrics, Rotation};

impl Cluster {
    pub async fn kubelet_metrics(&self, node: &str) -> Result<KubeletMetrics, ApiError> {
        Ok(kubelet_metrics(&String::from_utf8_lossy(&self.kubelet(node, "metrics").await?)))
    }

    /// The host and port of each API server that has answered the running kubelet, as its kubeconfig named it.
    pub async fn servers_of_kubelet(&self, node: &str) -> Result<BTreeSet<String>, ApiError> {
        Ok(servers(&String::from_utf8_lossy(&self.kubelet(node, "metrics").await?)))
    }

    /// The page is large. The stats summary cannot replace it, because it counts processes and not threads.
    pub async fn busiest_pod(&self, node: &str) -> Result<Option<BusiestPod>, ApiError> {
        Ok(busiest_pod(&String::from_utf8_lossy(&self.kubelet(node, "metrics/cadvisor").await?)))
    }
}

/// A timestamp may follow the value. A kubelet without a certificate reports `+Inf`.
fn number(text: &str) -> Option<i64> {
    text.split_whitespace().next()?.parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| it as i64)
}

fn kubelet_metrics(page: &str) -> KubeletMetrics {
    let own = page.lines().filter_map(|line| line.strip_prefix("kubelet_")?.split_once(' '));
    let own = Vec::from_iter(own);
    let value = |name: &str| number(own.iter().find(|(other, _)| *other == name)?.1);
    let rotation = |left: &str, errors: &str| {
        Some(Rotation { seconds_left: value(left)?, failed_renewals: value(errors).unwrap_or_default() })
    };
    KubeletMetrics {
        cgroup_version: value("cgroup_version").and_then(|version| version.try_into().ok()),
        client_certificate: rotation(
            "certificate_manager_client_ttl_seconds",
            "certificate_manager_client_expiration_renew_errors",
        ),
        serving_certificate: rotation(
            "certificate_manager_server_ttl_seconds",
            "server_expiration_renew_errors",
        ),
    }
}

/// The labels and the value of each sample of a metric.
fn samples<'a>(page: &'a str, metric: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    page.lines().filter_map(move |line| line.strip_prefix(metric)?.strip_prefix('{')?.rsplit_once('}'))
}

fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    labels.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
}

fn servers(page: &str) -> BTreeSet<String> {
    let answered = samples(page, "rest_client_requests_total")
        .filter(|(labels, _)| label(labels, "code").is_some_and(|code| code.starts_with('2')));
    answered.filter_map(|(labels, _)| label(labels, "host")).map(str::to_owned).collect()
}

/// A Pod's cgroup counts the threads of all its containers, so it has the Pod's highest figure.
fn busiest_pod(page: &str) -> Option<BusiestPod> {
    let pod = |(labels, value)| {
        let name = label(labels, "pod").filter(|name| !name.is_empty())?;
        Some(BusiestPod { name: format!("{}/{name}", label(labels, "namespace")?), threads: number(value)? })
    };
    samples(page, "container_threads").filter_map(pod).max_by_key(|pod| pod.threads)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_that_has_no_certificate_yet_reports_none() {
        let metrics = kubelet_metrics(
            "# TYPE kubelet_cgroup_version gauge\nkubelet_cgroup_version 2\n\
             kubelet_certificate_manager_client_ttl_seconds 3.1e+06\n\
             kubelet_certificate_manager_client_expiration_renew_errors 4\n\
             kubelet_certificate_manager_server_ttl_seconds +Inf\n",
        );
        let client_certificate = Some(Rotation { seconds_left: 3_100_000, failed_renewals: 4 });
        assert_eq!(
            metrics,
            KubeletMetrics { cgroup_version: Some(2), client_certificate, serving_certificate: None }
        );
    }

    #[test]
    fn a_server_counts_only_if_it_has_answered() {
        let page = r#"rest_client_requests_total{code="200",host="10.0.0.1:6443",method="GET"} 16
rest_client_requests_total{code="<error>",host="api.example.com",method="GET"} 3"#;
        assert_eq!(servers(page), ["10.0.0.1:6443".to_owned()].into());
    }

    #[test]
    fn only_the_threads_of_pods_count() {
        let page = r#"container_threads{container="",id="/kubepods.slice",namespace="",pod=""} 900 1798683821131
container_threads_max{container="",namespace="shop",pod="web"} 4096 1798683821131
container_threads{container="main",namespace="shop",pod="web"} 70 1798683821131
container_threads{container="",namespace="shop",pod="web"} 71 1798683821131"#;
        assert_eq!(busiest_pod(page), Some(BusiestPod { name: "shop/web".into(), threads: 71 }));
    }
}
