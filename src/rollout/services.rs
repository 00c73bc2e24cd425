//! Where the Services' endpoints are, for the waves that depend on it.

use std::time::Duration;

use tokio::time::Instant;

use super::waves::Schedule;
use crate::record::workload::Service;
use crate::transaction::Operation;

/// A list costs as much as it is long, so it serves for as long: five minutes with 150,000 endpoints.
const LIFE_PER_ENDPOINT: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Services(Option<(Instant, Vec<Service>)>);

impl Services {
    /// `None` if they are not needed, or not known.
    pub async fn now(&mut self, operation: &Operation, schedule: &Schedule) -> Option<&[Service]> {
        if !schedule.needs_services() {
            return None;
        }
        self.0.take_if(|(listed, services)| listed.elapsed() >= life(services));
        if self.0.is_none() {
            match operation.cluster.spread_services().await {
                Ok(services) => self.0 = Some((Instant::now(), services)),
                Err(error) => operation.observer.notice(&format!(
                    "nodes go one at a time, since the Services' endpoints are not known: {error}"
                )),
            }
        }
        self.0.as_ref().map(|(_, services)| services.as_slice())
    }
}

fn life(services: &[Service]) -> Duration {
    let endpoints: usize = services.iter().map(|service| service.nodes.len()).sum();
    LIFE_PER_ENDPOINT.saturating_mul(endpoints.try_into().unwrap_or(u32::MAX))
}
