//! One rollout at a time, by a Lease that names its holder.
//!
//! The holder's clock is not trusted: a Lease has expired only once we have watched it stand still.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::client::{ApiError, Cluster, Failure};

const NAME: &str = "kubeletcfg-rollout";
const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(2);
/// Long enough to see a live holder renew, however wrong its clock is.
const SHORTEST_WATCH: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

pub enum Claim {
    /// `from` held it before, and did not give it up.
    Won {
        lease: RolloutLease,
        from: Option<String>,
    },
    HeldBy(String),
}

/// Renews itself until it is released or lost.
pub struct RolloutLease {
    lost: Arc<OnceLock<String>>,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl RolloutLease {
    /// `holder` must be unique to this run. A holder that we `outrank` loses the Lease even if it is alive.
    /// `watching` is told of one that we have to wait on.
    pub async fn claim(
        cluster: &Cluster,
        holder: &str,
        outrank: impl Fn(&str) -> bool,
        watching: impl Fn(&str),
    ) -> Result<Claim, ApiError> {
        let mut watched: Option<(Lease, Instant)> = None;
        loop {
            let found = read(cluster).await?;
            if let Some(found) = &found
                && let Some(rival) = holder_of(found).filter(|rival| rival != holder && !outrank(rival))
            {
                let (first, expiry) = watched.get_or_insert_with(|| {
                    watching(&rival);
                    (found.clone(), Instant::now() + time_left(found))
                });
                if first.spec != found.spec {
                    return Ok(Claim::HeldBy(rival));
                }
                if Instant::now() < *expiry {
                    sleep(POLL).await;
                    continue;
                }
            }
            match write(cluster, found.as_ref(), holder).await {
                Ok(_) => {
                    let from = found.as_ref().and_then(holder_of).filter(|last| last != holder);
                    return Ok(Claim::Won { lease: Self::keep(cluster.clone(), holder.to_owned()), from });
                }
                Err(error) if overtaken(&error) => sleep(POLL.mul_f64(fastrand::f64())).await,
                Err(error) => return Err(error),
            }
        }
    }

    /// Why the Lease is no longer ours, if so.
    pub fn lost(&self) -> Option<&str> {
        self.lost.get().map(String::as_str)
    }

    /// If the server cannot be told, the Lease expires by itself.
    pub async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }

    fn keep(cluster: Cluster, holder: String) -> Self {
        let (stop, mut stopped) = oneshot::channel();
        let lost = Arc::new(OnceLock::new());
        let reason = lost.clone();
        let keeper = tokio::spawn(async move {
            let mut renewed = Instant::now();
            while reason.get().is_none() && timeout(RENEWAL, &mut stopped).await.is_err() {
                let asked = Instant::now();
                // Give up a little before anybody else may take over.
                match tokio::time::timeout_at(renewed + DURATION - RENEWAL, renew(&cluster, &holder)).await {
                    Ok(Ok(None)) => renewed = asked,
                    Ok(Ok(Some(taken))) => drop(reason.set(taken)),
                    Ok(Err(_)) if renewed.elapsed() < DURATION - 2 * RENEWAL => {}
                    Ok(Err(error)) => {
                        drop(reason.set(format!("the rollout's Lease could not be renewed: {error}")))
                    }
                    Err(_) => drop(reason.set("the rollout's Lease could not be renewed in time".to_owned())),
                }
            }
            let _ = timeout(SHORTEST_WATCH, give_up(&cluster, &holder)).await;
        });
        Self { lost, stop, keeper }
    }
}

/// Returns what became of the Lease, if it is not ours to renew.
async fn renew(cluster: &Cluster, holder: &str) -> Result<Option<String>, ApiError> {
    let Some(lease) = read(cluster).await? else {
        return Ok(Some("the rollout's Lease was deleted".to_owned()));
    };
    match holder_of(&lease) {
        Some(current) if current == holder => write(cluster, Some(&lease), holder).await.map(|_| None),
        other => {
            Ok(Some(format!("{} took over the rollout's Lease", other.as_deref().unwrap_or("somebody"))))
        }
    }
}

async fn give_up(cluster: &Cluster, holder: &str) -> Result<(), ApiError> {
    let ours = read(cluster).await?.filter(|lease| holder_of(lease).as_deref() == Some(holder));
    let Some(lease) = ours else { return Ok(()) };
    let unchanged = Preconditions { resource_version: lease.metadata.resource_version, uid: None };
    let params = &DeleteParams::default().preconditions(unchanged);
    cluster.call(|client| async move { leases(cluster, client).delete(NAME, params).await }).await.map(drop)
}

async fn read(cluster: &Cluster) -> Result<Option<Lease>, ApiError> {
    cluster.call(|client| async move { leases(cluster, client).get_opt(NAME).await }).await
}

/// Succeeds only if the Lease is still `found`.
async fn write(cluster: &Cluster, found: Option<&Lease>, holder: &str) -> Result<Lease, ApiError> {
    let now = MicroTime(Timestamp::now());
    let ours = found.filter(|found| holder_of(found).as_deref() == Some(holder));
    let lease = &Lease {
        metadata: ObjectMeta {
            name: Some(NAME.to_owned()),
            labels: Some([("app.kubernetes.io/managed-by".to_owned(), "kubeletcfg".to_owned())].into()),
            resource_version: found.and_then(|found| found.metadata.resource_version.clone()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            acquire_time: ours.and_then(|ours| ours.spec.clone()?.acquire_time).or_else(|| Some(now.clone())),
            renew_time: Some(now),
            ..LeaseSpec::default()
        }),
    };
    let call = cluster.call(|client| async move {
        match found {
            Some(_) => leases(cluster, client).replace(NAME, &PostParams::default(), lease).await,
            None => leases(cluster, client).create(&PostParams::default(), lease).await,
        }
    });
    call.await
}

fn leases(cluster: &Cluster, client: kube::Client) -> Api<Lease> {
    Api::namespaced(client, cluster.namespace())
}

fn holder_of(lease: &Lease) -> Option<String> {
    lease.spec.as_ref()?.holder_identity.clone().filter(|holder| !holder.is_empty())
}

fn time_left(lease: &Lease) -> Duration {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    let age = renewed.and_then(|renewed| Duration::try_from(Timestamp::now().duration_since(renewed.0)).ok());
    DURATION.saturating_sub(age.unwrap_or_default()).max(SHORTEST_WATCH)
}

fn overtaken(error: &ApiError) -> bool {
    matches!(error.failure, Failure::Conflict | Failure::AlreadyExists)
}
