//! A stranger sends what costs the gate most, from the same address as the good callers.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::faults::rig::*;
use crate::support::*;

/// A check waits behind those that Envoy sent before it, and a debug build is slow to read them.
async fn start() -> Rig {
    Rig::start_on(Postgres::start().await, Stack::builder().env("TOLLBOOK_CHECK_TIMEOUT", "30s")).await
}

/// Runs `noise`, while the gates are probed and users sign in, and then has the checker look.
async fn endure(rig: &Rig, scenario: &str, noise: impl Future<Output = ()>) {
    let carry_on = async {
        loop {
            rig.load.sign_in();
            for gate in rig.gates() {
                assert_eq!([gate.ops("/healthz").await.status, gate.ops("/readyz").await.status], [200, 200]);
                let health = HealthClient::new(gate.channel().await).check(HealthCheckRequest::default()).await;
                assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        () = noise => {}
        () = carry_on => {}
    }
    rig.recover().await;
    let history = rig.check(scenario).await;
    assert!(history.failures().is_empty(), "{:#?}", history.failures());
    println!("note | {scenario}: the gates' heaps peaked at {:?} bytes.", history.peak_heaps);
}

/// The long form sends ten times as many.
async fn flood(count: usize, at_once: usize, statuses: &[u16], request: impl Fn(usize) -> reqwest::RequestBuilder) {
    let replies = stream::iter(0..count * short_or_long(1, 10)).map(|number| request(number).reply());
    let check = async |reply: Reply| assert!(statuses.contains(&reply.status), "{reply:?}");
    replies.buffer_unordered(at_once).for_each(check).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn costly_paths_and_messages() {
    let rig = start().await;
    let path = format!("/files/{}%252F%25255C//%2525253B;%253F", "%5C".repeat(2_600));
    let message = format!("{}{}0{}", "[".repeat(63), "0,".repeat(32_000), "]".repeat(63));

    let noise = async {
        tokio::join!(
            flood(200, 20, &[400], |_| rig.stack.request("GET", &path)),
            flood(200, 20, &[401, 429], |_| {
                rig.stack.request("POST", "/mcp").header("content-type", "application/json").body(message.clone())
            }),
        );
    };

    endure(&rig, "Costly paths and MCP messages", noise).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn forged_tokens() {
    let rig = start().await;
    let nested = (0..60).fold(json!(0), |inner, _| json!([inner]));
    let mut claims = rig.issuer.claims("mallory");
    let wrongly_signed = SigningKey::generate("ES256", "first").sign(&claims);
    claims["padding"] = json!(vec![nested; 345]);
    let unknown_key = SigningKey::generate("ES256", "unknown").sign(&claims);
    // Tokens with an unknown `kid` then pile up, waiting for the keys.
    rig.issuer.set_fault(IssuerFault::Slow(Duration::from_secs(2)));

    let noise = async {
        let request = |token| rig.stack.request("GET", USAGE).bearer_auth(token);
        flood(200, 200, &[401, 429, 503], |_| request(&unknown_key)).await;
        flood(100, 50, &[401, 429, 503], |_| request(&wrongly_signed)).await;
    };

    endure(&rig, "Forged tokens", noise).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_never_end_or_that_swell_when_decoded() {
    let rig = start().await;
    let [gate, _] = rig.gates();
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let path = b"/envoy.service.auth.v3.Authorization/Check";
    let headers = [b"\x83\x86\x04", &[path.len() as u8][..], path].concat();
    let greeting = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, &[])].concat();
    let mut unfinished = [frame(4, 1, 0, &[]), frame(1, 4, 1, &headers)].concat();
    // It promises a mebibyte, and sends nine tenths.
    unfinished.extend(frame(0, 0, 1, &[0, 0, 16, 0, 0]));
    unfinished.extend(frame(0, 0, 1, &[0; 16_000]).repeat(58));

    let noise = async {
        let names: Vec<_> = (0..60_000).map(|number| format!("{number:x}")).collect();
        let headers: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
        assert_eq!(http_status(&gate.check(check_request("GET", "/ui/", &headers)).await), 400);

        let open = join_all((0..200).map(async |_| {
            let mut connection = TcpStream::connect(gate.address).await.unwrap();
            connection.write_all(&greeting).await.unwrap();
            // Until the gate has widened the connection's window.
            let mut heard = Vec::new();
            while !heard.ends_with(&[0, 0, 4, 8, 0, 0, 0, 0, 0]) {
                heard.push(connection.read_u8().await.unwrap());
            }
            connection.write_all(&unfinished).await.unwrap();
            connection
        }));
        let _open = open.await;
        let shed = async || gate.metric("tollbook_unaudited_total", &[r#"cause="overloaded""#]).await;
        eventually("those that do not fit are answered", async || shed().await > 180.0).await;
    };

    endure(&rig, "Check messages that never end", noise).await;
}
