//! What the gate was not shown whole cannot be approved.

use http_body_util::BodyExt;

use super::*;

const LIMIT: usize = 1024 * 1024;

/// A chunked body has no length, so where Envoy does not buffer, the gate sees no sign of it.
async fn chunked(envoy: &Envoy, key: &str, body: &str) -> Reply {
    let head = format!("DELETE /tables/a HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {key}", envoy.address);
    send_raw(
        envoy.address,
        format!("{head}\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len()),
    )
    .await
}

/// Over HTTP/2, with no content-length.
async fn streamed(envoy: &Envoy, key: &str) -> Reply {
    let body = reqwest::Body::wrap("all".to_owned().map_frame(|frame| frame));
    let client = http_client().http2_prior_knowledge().build().unwrap();
    client.delete(envoy.url("/tables/a")).bearer_auth(key).body(body).reply().await
}

#[tokio::test]
async fn an_approval_for_no_body_lets_none_in() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let id = held(&stack.send("DELETE", "/tables/a", &agent).await);
    stack.admin(&["approval", "grant", &id]).await;
    assert_ne!(held(&chunked(&stack.envoy, &agent, "all").await), id);
    assert_ne!(held(&streamed(&stack.envoy, &agent).await), id);

    // This Envoy was set up for another registry, and buffers nothing.
    let unbuffered = Envoy::start(stack.gate.address, stack.backend.address).await;
    let forged = unbuffered.request("POST", "/tables/a").header("x-envoy-auth-partial-body", "false").body("all");
    let replies = [
        chunked(&unbuffered, &agent, "all").await,
        streamed(&unbuffered, &agent).await,
        unbuffered.send("DELETE", "/tables/a", &agent).await,
        forged.bearer_auth(&agent).reply().await,
    ];
    replies.iter().for_each(|reply| reply.assert_refused(403, "approval_required"));
    let call = unbuffered.request("POST", "/mcp").bearer_auth(&agent).body("{}");
    assert_eq!(call.reply().await.json()["error"]["data"]["error"], "invalid_request");
    stack.gate.log_line("turn its body buffering on").await;
    assert_eq!(stack.gate.metric("tollbook_unbuffered_bodies_total", &[]).await, 5.0);

    assert_eq!(stack.backend.request_count(), 0);
    assert_eq!(stack.send("DELETE", "/tables/a", &agent).await.status, 200);
}

#[tokio::test]
async fn a_body_is_approved_byte_for_byte_up_to_the_limit() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let (agent, app) = (operator(&stack, "agent:bot").await, operator(&stack, "api_app:ci").await);
    let send = |key: &str, body: Vec<u8>| stack.request("POST", "/tables/a").bearer_auth(key).body(body);

    held(&send(&agent, vec![b'a'; LIMIT]).reply().await);
    send(&agent, vec![b'a'; LIMIT + 1]).reply().await.assert_refused(403, "approval_required");
    stack.gate.log_line("longer than the route's `max_body`").await;
    chunked(&stack.envoy, &agent, &"a".repeat(LIMIT + 1)).await.assert_refused(403, "approval_required");
    let zipped = send(&agent, vec![1]).header("content-encoding", "gzip");
    zipped.reply().await.assert_refused(403, "approval_required");

    let id = held(&send(&agent, b"a\xff".into()).reply().await);
    assert_eq!(shown(&stack, &id).await["body"], r"a\xff");
    assert_ne!(held(&send(&agent, b"a\xfe".into()).reply().await), id);

    let long_type = send(&agent, vec![1]).header("content-type", vec![0xe9; 45_000]);
    long_type.reply().await.assert_refused(403, "approval_required");

    // A caller who needs no approval is not held to the limit.
    assert_eq!(send(&app, vec![b'a'; LIMIT * 2]).reply().await.status, 200);
}
