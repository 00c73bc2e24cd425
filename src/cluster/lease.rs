//! Allows one rollout at a time, with a Lease that names its holder.
//!
//! The holder's clock is not trusted: a Lease counts as expired only after it was seen not to be renewed.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::client::{Cluster, decode};
use super::error::{ApiError, Failure};
use super::records::Records;
use crate::record::change::Kind;

const NAME: &str = "kubeletcfg-rollout";
const KIND: &str = "kubeletcfg.io/kind";
/// The names of the nodes in the holder's current wave, separated by commas.
const WAVE: &str = "kubeletcfg.io/wave";
/// A longer list is left out, because it is sent at each renewal. Each node's own lock still protects it.
const LONGEST_WAVE: usize = 64 << 10;
const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(3);
/// Long enough to see a live holder renew, however wrong its clock is.
const SHORTEST_WATCH: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

pub enum Claim {
    /// `from` is the previous holder, which did not release the Lease.
    Won {
        lease: RolloutLease,
        from: Option<String>,
    },
    HeldBy(String),
}

/// A run that was seen to renew the Lease.
pub struct RunningRollout {
    pub holder: String,
    pub wave: Vec<String>,
}

/// Renews itself until it is released or lost.
pub struct RolloutLease {
    holder: Holder,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

#[derive(Clone)]
struct Holder {
    cluster: Cluster,
    namespace: String,
    name: String,
    kind: Kind,
    wave: Arc<Mutex<String>>,
}

impl RolloutLease {
    /// The run that holds the Lease, if it is still running. This does not change the Lease.
    pub async fn running(
        records: &Records,
        watching: impl Fn(&str),
    ) -> Result<Option<RunningRollout>, ApiError> {
        let path = format!("{}/{NAME}", leases_in(records.home()));
        let mut watched: Option<(Lease, Instant)> = None;
        loop {
            let Some(found) = records.cluster.get_if_any::<Lease>(&path).await? else { return Ok(None) };
            let Some(holder) = holder_of(&found) else { return Ok(None) };
            let (first, expiry) = watched.get_or_insert_with(|| {
                watching(&holder);
                (found.clone(), Instant::now() + time_left(&found))
            });
            if first.spec != found.spec {
                let wave = found.metadata.annotations.iter().filter_map(|annotations| annotations.get(WAVE));
                let wave = wave.flat_map(|names| names.split_terminator(',')).map(str::to_owned).collect();
                return Ok(Some(RunningRollout { holder, wave }));
            }
            if Instant::now() >= *expiry {
                return Ok(None);
            }
            sleep(POLL).await;
        }
    }

    /// The next renewal publishes these nodes. [`Self::running`] waits for a renewal, so it sees them.
    pub fn announce_wave(&self, nodes: &[String]) {
        let names = Some(nodes.join(",")).filter(|names| names.len() <= LONGEST_WAVE);
        *self.holder.wave.lock().unwrap_or_else(PoisonError::into_inner) = names.unwrap_or_default();
    }

    /// `name` must be unique to this run. `watching` is called with a holder that this run must wait for.
    /// `on_loss` is called with the reason if the Lease is lost.
    pub async fn claim(
        records: &Records,
        name: String,
        kind: Kind,
        watching: impl Fn(&str),
        on_loss: impl FnOnce(String) + Send + 'static,
    ) -> Result<Claim, ApiError> {
        let holder = Holder {
            cluster: records.cluster.clone(),
            namespace: records.home().to_owned(),
            name,
            kind,
            wave: Arc::default(),
        };
        let mut watched: Option<(Lease, Instant)> = None;
        // Usually the Lease is free.
        if let Ok(held) = holder.write(None).await {
            return Ok(Claim::Won { lease: Self::keep(holder, held, on_loss), from: None });
        }
        loop {
            let found = holder.read().await?;
            let other_holder =
                found.as_ref().and_then(holder_of).filter(|other_holder| *other_holder != holder.name);
            if let Some((found, other_holder)) =
                found.as_ref().zip(other_holder.as_ref()).filter(|(it, _)| !may_take_over(kind, it))
            {
                let (first, expiry) = watched.get_or_insert_with(|| {
                    watching(other_holder);
                    (found.clone(), Instant::now() + time_left(found))
                });
                if first.spec != found.spec {
                    return Ok(Claim::HeldBy(other_holder.clone()));
                }
                if Instant::now() < *expiry {
                    sleep(POLL).await;
                    continue;
                }
            }
            match holder.write(found.as_ref()).await {
                Ok(held) => {
                    return Ok(Claim::Won { lease: Self::keep(holder, held, on_loss), from: other_holder });
                }
                Err(error) if matches!(error.failure, Failure::Conflict | Failure::AlreadyExists) => {
                    sleep(POLL.mul_f64(fastrand::f64())).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Why this run may not hold the Lease right now. A renewal would detect that only seconds later.
    pub async fn doubt(&self) -> Option<String> {
        match self.holder.read().await {
            Ok(lease) => self.holder.own(lease).err(),
            Err(error) => Some(format!("the rollout's Lease could not be read: {error}")),
        }
    }

    /// If the API server cannot be reached, the Lease expires by itself.
    pub async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }

    fn keep(holder: Holder, mut lease: Lease, on_loss: impl FnOnce(String) + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel();
        let renewer = holder.clone();
        let keeper = tokio::spawn(async move {
            renewer.renew_until(&mut lease, stopped).await.unwrap_or_else(on_loss);
            let _ = timeout(SHORTEST_WATCH, renewer.give_up(&lease)).await;
        });
        Self { holder, stop, keeper }
    }
}

impl Holder {
    async fn renew_until(&self, lease: &mut Lease, mut stopped: oneshot::Receiver<()>) -> Result<(), String> {
        let mut renewed = Instant::now();
        while timeout(RENEWAL, &mut stopped).await.is_err() {
            let asked = Instant::now();
            // Give up shortly before another run may take over.
            let renewal = timeout_at(renewed + DURATION - RENEWAL, self.renew(lease)).await;
            match renewal.map_err(|_| "the rollout's Lease could not be renewed in time")? {
                Ok(kept) => (*lease, renewed) = (kept?, asked),
                Err(_) if renewed.elapsed() < DURATION - 2 * RENEWAL => {}
                Err(error) => return Err(format!("the rollout's Lease could not be renewed: {error}")),
            }
        }
        Ok(())
    }

    /// Reads the Lease only if it has changed since the last write.
    async fn renew(&self, last: &Lease) -> Result<Result<Lease, String>, ApiError> {
        match self.write(Some(last)).await {
            Err(error) if matches!(error.failure, Failure::Conflict | Failure::NotFound) => {}
            written => return written.map(Ok),
        }
        match self.own(self.read().await?) {
            Ok(lease) => self.write(Some(&lease)).await.map(Ok),
            Err(lost) => Ok(Err(lost)),
        }
    }

    /// The Lease if this run holds it, or else the reason why it was lost.
    fn own(&self, lease: Option<Lease>) -> Result<Lease, String> {
        let lease = lease.ok_or("the rollout's Lease was deleted")?;
        match holder_of(&lease) {
            Some(current) if current == self.name => Ok(lease),
            other => Err(format!(
                "{} took over the rollout's Lease",
                other.as_deref().unwrap_or("another process")
            )),
        }
    }

    async fn give_up(&self, last: &Lease) -> Result<(), ApiError> {
        if self.delete(last).await.is_ok() {
            return Ok(());
        }
        let Ok(lease) = self.own(self.read().await?) else { return Ok(()) };
        self.delete(&lease).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), ApiError> {
        let unchanged = json!({"preconditions": {"resourceVersion": lease.metadata.resource_version}});
        self.cluster.write(Method::DELETE, &format!("{}/{NAME}", self.leases()), &unchanged).await.map(drop)
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.cluster.get_if_any(&format!("{}/{NAME}", self.leases())).await
    }

    /// Succeeds only if the Lease is still `found`.
    async fn write(&self, found: Option<&Lease>) -> Result<Lease, ApiError> {
        let now = MicroTime(Timestamp::now());
        let held = found.filter(|found| holder_of(found).as_ref() == Some(&self.name));
        let wave = self.wave.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let lease = json!({
            "metadata": {
                "name": NAME,
                "labels": {"app.kubernetes.io/managed-by": "kubeletcfg", KIND: self.kind},
                "annotations": {WAVE: wave},
                // Without the UID, writing a deleted Lease would create it again.
                "uid": found.and_then(|found| found.metadata.uid.as_ref()),
                "resourceVersion": found.and_then(|found| found.metadata.resource_version.as_ref()),
            },
            "spec": {
                "holderIdentity": self.name,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": held.and_then(|held| held.spec.as_ref()?.acquire_time.as_ref()).unwrap_or(&now),
                "renewTime": now,
            },
        });
        let (method, path) = match found {
            Some(_) => (Method::PUT, format!("{}/{NAME}", self.leases())),
            None => (Method::POST, self.leases()),
        };
        decode(&path, &self.cluster.write(method, &path, &lease).await?)
    }

    fn leases(&self) -> String {
        leases_in(&self.namespace)
    }
}

fn leases_in(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

/// A rollback takes the Lease from any live holder, except from another rollback.
fn may_take_over(kind: Kind, held: &Lease) -> bool {
    kind == Kind::Rollback
        && held.metadata.labels.as_ref().and_then(|labels| labels.get(KIND)) != Some(&kind.to_string())
}

fn holder_of(lease: &Lease) -> Option<String> {
    lease.spec.as_ref()?.holder_identity.clone().filter(|holder| !holder.is_empty())
}

fn time_left(lease: &Lease) -> Duration {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    let age = renewed.and_then(|renewed| Duration::try_from(Timestamp::now().duration_since(renewed.0)).ok());
    DURATION.saturating_sub(age.unwrap_or_default()).max(SHORTEST_WATCH)
}
