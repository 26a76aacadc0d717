//! HTTP clients for the tests, and the reply that they all give.

use std::net::SocketAddr;

use http::{HeaderMap, HeaderName};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use uuid::Uuid;

use super::local::process::WAIT_TIMEOUT;

/// A client that uses no proxy, follows no redirect, retries nothing and trusts no certificate.
pub fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .tls_certs_only([])
        .timeout(WAIT_TIMEOUT)
}

/// Lets a request end in `.reply().await`.
pub trait SendForReply {
    fn reply(self) -> impl Future<Output = Reply> + Send;
}

impl SendForReply for reqwest::RequestBuilder {
    async fn reply(self) -> Reply {
        let response = self.send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.text().await.unwrap(),
        }
    }
}

/// Sends exactly these bytes, which a client library would tidy up or refuse, and reads one HTTP/1
/// response. It does not wait for a request body to be complete.
pub async fn send_raw(address: SocketAddr, request: impl AsRef<[u8]>) -> Reply {
    let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
    stream.write_all(request.as_ref()).await.unwrap();
    let has_body = !request.as_ref().starts_with(b"HEAD ");
    let reply = tokio::time::timeout(WAIT_TIMEOUT, read_reply(&mut stream, has_body)).await;
    reply.expect("no response came")
}

pub async fn read_reply(stream: &mut BufReader<TcpStream>, has_body: bool) -> Reply {
    let mut lines = stream.lines();
    let status_line = lines.next_line().await.unwrap().expect("the connection was closed");
    let mut headers = HeaderMap::new();
    while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(':') {
        headers.append(name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap());
    }
    let status = status_line.split(' ').nth(1).unwrap().parse().unwrap();
    let mut reply = Reply { status, headers, body: String::new() };
    if let Some(length) = reply.header("content-length").filter(|_| has_body) {
        let mut body = stream.take(length.parse().unwrap());
        body.read_to_string(&mut reply.body).await.unwrap();
    }
    reply
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("the body is not JSON: {self:?}"))
    }

    /// Asserts that this is the contract's refusal with this status and `error`.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, error: &str) {
        let expected = format!(r#"{{"error":"{error}"}}"#);
        assert_eq!((self.status, self.body.trim_end()), (status, expected.as_str()), "{self:?}");
        assert_eq!(self.header("content-type"), Some("application/json"));
        assert_eq!(self.header("cache-control"), Some("no-store"));
    }

    /// The id of the audit row that this request left.
    #[track_caller]
    pub fn event_id(&self) -> Uuid {
        let Some(id) = self.header("x-tollbook-event-id") else { panic!("no event id in {self:?}") };
        id.parse().unwrap()
    }
}

/// Asserts that the header is not repeated, so that a forged copy cannot hide behind a good one.
#[track_caller]
pub(super) fn only_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    assert!(headers.get_all(name).iter().count() <= 1, "{name} is repeated in {headers:?}");
    headers.get(name).map(|value| value.to_str().unwrap())
}
