//! The browser's part in a sign-in: it is sent to the provider, and comes back to a port of this machine.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::StatusCode;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use url::Url;

const LONGEST_SIGN_IN: Duration = Duration::from_mins(10);
const LAST_PAGE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the provider put in the redirect's query.
pub type Redirected = HashMap<String, String>;

pub struct Loopback {
    listener: TcpListener,
    pub redirect_uri: String,
}

impl Loopback {
    pub async fn bind(port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| {
            format!(
                "cannot listen on 127.0.0.1:{port}; end the other sign-in, or give a --port that the provider allows"
            )
        })?;
        Ok(Self { redirect_uri: format!("http://{}/callback", listener.local_addr()?), listener })
    }

    /// Waits for the redirect that has this `state`, and tells the browser how `finish` went. Any page can send
    /// a request here, so the others change nothing.
    pub async fn receive<T>(
        self,
        state: String,
        finish: impl AsyncFnOnce(Redirected) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (sender, mut arrivals) = mpsc::channel(1);
        let callback = async move |Query(query): Query<Redirected>| {
            let is_ours = query.get("state").is_some_and(|sent| sent.as_bytes().ct_eq(state.as_bytes()).into());
            let (tell, told) = oneshot::channel();
            if is_ours
                && sender.try_send((query, tell)).is_ok()
                && let Ok(page) = told.await
            {
                return (StatusCode::OK, page);
            }
            (StatusCode::BAD_REQUEST, "This is not the sign-in that `tollbook login` is waiting for.")
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(self.listener, Router::new().route("/callback", get(callback)));
        let serving = tokio::spawn(serving.with_graceful_shutdown(async { drop(stopped.await) }).into_future());

        let arrival = timeout(LONGEST_SIGN_IN, arrivals.recv()).await.ok().flatten();
        let (query, tell) = arrival.context("nobody signed in within 10 minutes; run the command again")?;
        drop(arrivals);
        let result = finish(query).await;
        let _ = tell.send(match result {
            Ok(_) => "You are signed in to Tollbook. Close this tab, and go back to the terminal.",
            Err(_) => "The sign-in failed. The terminal says why.",
        });
        drop(stop);
        let _ = timeout(LAST_PAGE_TIMEOUT, serving).await;
        result
    }
}

/// The address is printed too, so a failure needs no message.
pub fn open(url: &Url) {
    let program = std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or_else(|| "xdg-open".into());
    let _ = Command::new(program)
        .arg(url.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}
