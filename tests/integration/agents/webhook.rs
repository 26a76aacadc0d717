//! Approvers are told of a held request, without its arguments.

use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, StatusCode};

use super::*;

const KEY: &[u8] = b"the webhook's signing key";

#[tokio::test]
async fn the_webhook_is_signed_and_tried_again_after_a_failure_and_a_restart() {
    let calls = Arc::<Mutex<Vec<(HeaderMap, String)>>>::default();
    let seen = calls.clone();
    let slack = Backend::serving(axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
        let mut seen = seen.lock().unwrap();
        seen.push((headers, body));
        if seen.len() == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    }))
    .await;
    let stack = Stack::builder()
        .routes(ROUTES)
        .env("TOLLBOOK_APPROVAL_WEBHOOK_URL", format!("http://{}/services/hook-secret", slack.address))
        .env("TOLLBOOK_APPROVAL_WEBHOOK_SECRET", format!("whsec_{}", STANDARD.encode(KEY)))
        .env("TOLLBOOK_PORTAL_URL", "https://tollbook.example.com")
        .start()
        .await;

    let id =
        held(&post(&stack, "/tables/orders", &operator(&stack, "agent:<!channel>").await, r#"["salaries"]"#).await);
    assert!(!stack.gate.log_line("the approvals webhook failed").await.contains("hook-secret"));
    stack.gate.restart().await;
    let is_told = "SELECT notify_at IS NULL FROM ql3.approvals";
    eventually("a delivery", async || stack.postgres.value(is_told, &[]).await).await;

    let calls = calls.lock().unwrap();
    let [_, (headers, body)] = calls.as_slice() else { panic!("{calls:?}") };
    assert!(is_verified(&format!("whsec_{}", STANDARD.encode(KEY)), headers, body));
    assert!(!is_verified(&format!("whsec_{}", STANDARD.encode("another key")), headers, body));
    assert_eq!(headers["webhook-id"], id.to_string());
    let link = format!("https://tollbook.example.com/tollbook/#approvals?id={id}");
    let text =
        format!("`agent:&lt;!channel&gt;` asks to run `table.drop` in project `default`. <{link}|Review the request>");
    assert_eq!(serde_json::from_str::<Value>(body).unwrap()["text"], text);
    assert!(!body.contains("salaries") && !body.contains("orders"), "{body}");
}

#[tokio::test]
async fn doctor_says_how_the_library_can_verify_with_a_plain_secret() {
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let receiver = axum::Router::new()
        .fallback(async move |headers: HeaderMap, body: String| sender.send((headers, body)).unwrap());
    let (receiver, secret) = (Backend::serving(receiver).await, "0123456789abcdef".repeat(4));
    let stack =
        Stack::builder().routes(ROUTES).env("TOLLBOOK_APPROVAL_WEBHOOK_URL", format!("http://{}", receiver.address));
    let stack = stack.env("TOLLBOOK_APPROVAL_WEBHOOK_SECRET", &secret).start().await;
    held(&post(&stack, "/tables/orders", &operator(&stack, "agent:bot").await, "{}").await);
    let (headers, body) = eventually_some("a delivery", async || received.try_recv().ok()).await;

    let doctor = tollbook(&["doctor"]).variables(&stack.variables).await.stdout;
    assert!(!doctor.contains(&secret));
    let command = doctor.lines().find_map(|line| line.split_once("what this prints: ")).unwrap().1;
    let printed = Command::new("sh").args(["-c", command]).env("TOLLBOOK_APPROVAL_WEBHOOK_SECRET", &secret).output();
    assert!(is_verified(String::from_utf8(printed.unwrap().stdout).unwrap().trim(), &headers, &body));
}

/// By the Standard Webhooks project's own library.
fn is_verified(secret: &str, headers: &HeaderMap, body: &str) -> bool {
    let script = "const [, secret, headers, body] = process.argv; \
                  new (require('standardwebhooks').Webhook)(secret).verify(body, JSON.parse(headers))";
    let headers: Value = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let mut node = Command::new("node");
    node.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-e", script, secret, &headers.to_string(), body]);
    node.output().unwrap().status.success()
}
