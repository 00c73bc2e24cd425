//! Connections that are opened before they are needed. Each exec uses one up, and over a slow link the
//! handshakes of the next would take as long as the exec itself.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Waker};
use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, ReadBuf};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt, service_fn};

const SPARES: usize = 3;
/// A server that is nearer than this gets no connection that may never be used.
const SLOW_HANDSHAKE: Duration = Duration::from_millis(100);
/// Well within the time for which servers and balancers wait for a first request.
const LIFE: Duration = Duration::from_secs(10);

type Spare<T> = (Instant, JoinHandle<Result<T, BoxError>>);

/// All its connections must lead to one server.
pub(super) fn with_spares<C, T>(connector: C) -> BoxCloneSyncService<Uri, T, BoxError>
where
    C: Service<Uri, Response = T, Error = BoxError, Future: Send> + Clone + Send + Sync + 'static,
    T: Read + Unpin + Send + 'static,
{
    let spares = Arc::<Mutex<VecDeque<Spare<T>>>>::default();
    BoxCloneSyncService::new(service_fn(move |uri: Uri| {
        let (connector, spares) = (connector.clone(), spares.clone());
        async move {
            let connect = || connector.clone().oneshot(uri.clone());
            let stock = || spares.lock().unwrap_or_else(PoisonError::into_inner);
            let refill = || {
                let mut stock = stock();
                while stock.len() < SPARES {
                    stock.push_back((Instant::now(), tokio::spawn(connect())));
                }
            };
            stock().retain(|(opened, task)| {
                opened.elapsed() < LIFE || {
                    task.abort();
                    false
                }
            });
            let spare = stock().pop_front();
            if let Some((_, task)) = spare {
                refill();
                if let Some(connection) = task.await.ok().and_then(Result::ok).and_then(if_open) {
                    return Ok(connection);
                }
            }
            let began = Instant::now();
            let connection = connect().await?;
            if began.elapsed() >= SLOW_HANDSHAKE {
                refill();
            }
            Ok(connection)
        }
    }))
}

/// A server speaks first only to hang up.
fn if_open<T: Read + Unpin>(mut connection: T) -> Option<T> {
    let (mut context, mut byte) = (Context::from_waker(Waker::noop()), [0]);
    let read = Pin::new(&mut connection).poll_read(&mut context, ReadBuf::new(&mut byte).unfilled());
    read.is_pending().then_some(connection)
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::{DuplexStream, duplex};
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_far_server_is_connected_to_ahead_of_time_and_a_spare_that_died_is_not_used() {
        for (handshake, expected) in [(600, [600, 0, 600, 600]), (5, [5; 4])] {
            let far_ends = Arc::<Mutex<Vec<DuplexStream>>>::default();
            let server = far_ends.clone();
            let connector = with_spares(service_fn(move |_| {
                let (ours, theirs) = duplex(1);
                server.lock().unwrap().push(theirs);
                async move {
                    sleep(Duration::from_millis(handshake)).await;
                    Ok(TokioIo::new(ours))
                }
            }));
            let connect_after = async |idle| {
                sleep(idle).await;
                let began = Instant::now();
                connector.clone().oneshot(Uri::default()).await.unwrap();
                began.elapsed().as_millis()
            };
            let (first, spare) = (connect_after(LIFE / 4).await, connect_after(LIFE / 4).await);
            far_ends.lock().unwrap().clear();
            let (closed, aged) = (connect_after(LIFE / 4).await, connect_after(LIFE).await);
            assert_eq!([first, spare, closed, aged], expected);
        }
    }
}
