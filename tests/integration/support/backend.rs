//! A backend with no auth code, which remembers what reached it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::middleware::{self, Next};
use futures_util::FutureExt;
use http::{HeaderMap, Method, Version};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::http::only_value;

/// The body of each answer from [`Backend::start`].
pub const BACKEND_BODY: &str = "hello from the backend";

/// Speaks HTTP/1.1 and plain HTTP/2.
pub struct Backend {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<SeenRequest>>>,
    _stop: DropGuard,
}

impl Backend {
    /// Answers every request with 200.
    pub async fn start() -> Self {
        let answer = async |request: Request| {
            // Left unread, a long body has the connection closed while Envoy still writes, which Envoy reports as 503.
            if request.body().size_hint().lower() > 64 * 1024 {
                let _ = axum::body::to_bytes(request.into_body(), usize::MAX).await;
            }
            BACKEND_BODY
        };
        Self::serving(Router::new().fallback(answer)).await
    }

    pub async fn serving(router: Router) -> Self {
        let requests = Arc::<Mutex<Vec<SeenRequest>>>::default();
        let seen = requests.clone();
        let router = router.layer(middleware::from_fn(move |request: Request, next: Next| {
            seen.lock().unwrap().push(SeenRequest {
                method: request.method().clone(),
                path: request.uri().path_and_query().map(ToString::to_string).unwrap_or_default(),
                version: request.version(),
                headers: request.headers().clone(),
            });
            let upgrade = request.headers().contains_key("upgrade").then(|| request.extensions().clone());
            // A server that switches protocols keeps the connection, which hyper hands over through these.
            if let Some(connection) = upgrade {
                tokio::spawn(tokio::time::sleep(Duration::from_secs(30)).map(|()| drop(connection)));
            }
            next.run(request)
        }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let stop = CancellationToken::new();
        let server = axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(server.into_future());
        Self { address, requests, _stop: stop.drop_guard() }
    }

    /// Oldest first.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    #[track_caller]
    pub fn last_request(&self) -> SeenRequest {
        let last = self.requests.lock().unwrap().last().cloned();
        last.expect("no request reached the backend")
    }
}

#[derive(Clone, Debug)]
pub struct SeenRequest {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
}

impl SeenRequest {
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }
}

/// A handler whose event stream never ends.
pub async fn endless_events() -> impl axum::response::IntoResponse {
    let tick = async |()| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Some((Ok::<_, std::convert::Infallible>("data: tick\n\n"), ()))
    };
    ([("content-type", "text/event-stream")], axum::body::Body::from_stream(futures_util::stream::unfold((), tick)))
}
