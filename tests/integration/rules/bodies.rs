//! Long bodies, up to a route's `max_body`.

use axum::extract::DefaultBodyLimit;
use futures_util::future::join_all;

use super::*;

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/rules/openai_client.py");
const MIB: usize = 1024 * 1024;

const MODELS: &str = r#"
version: 1
permissions:
  chat:
    role: operator
    approval: never
    require: {rule: "args.model in ['small', 'medium']", message: Use the model small or medium.}
  plain: {role: operator}
defaults: {project: default, method: POST, permission: chat}
routes:
  - {operation: chat, path: /v1/chat/completions, max_body: 4MiB}
  - {operation: batch, path: /v1/batch, max_body: 16MiB}
  - {operation: other, path: '/v1/{name}'}
  - {operation: plain, path: /plain, permission: plain}
"#;

fn prompt(bytes: usize) -> String {
    let start = r#"{"model":"small","input":""#;
    format!("{start}{}\"}}", "a".repeat(bytes - start.len() - 2))
}

async fn start() -> Stack {
    let complete = async |body: axum::body::Bytes| {
        let message = json!({"role": "assistant", "content": format!("read {} MB", body.len() / 1_000_000)});
        axum::Json(json!({"id": "1", "object": "chat.completion", "choices": [{"index": 0, "message": message}]}))
    };
    let mock = axum::Router::new().fallback(complete).layer(DefaultBodyLimit::disable());
    // A debug build parses slowly.
    Stack::builder().routes(MODELS).env("TOLLBOOK_CHECK_TIMEOUT", "30s").backend(mock).start().await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_openai_client_is_held_to_its_models_with_a_long_prompt_and_shows_why() {
    let stack = start().await;
    let key = operator(&stack, "agent:bot").await;

    let mut client = tokio::process::Command::new(tool("openai-python"));
    client.args([CLIENT, "small", "large"]).env("OPENAI_API_KEY", key).env("OPENAI_BASE_URL", stack.envoy.url("/v1"));
    let output = client.env("NO_PROXY", "*").kill_on_drop(true).output().await.unwrap();

    let printed = String::from_utf8_lossy(&output.stdout);
    let (answer, refusal) = printed.split_once('\n').unwrap_or_else(|| panic!("{output:?}"));
    assert_eq!(answer, "read 2 MB");
    assert!(refusal.starts_with("Error code: 403") && refusal.contains("Use the model small or medium."), "{refusal}");
    assert_eq!(stack.backend.request_count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_is_read_up_to_its_routes_limit_within_the_bound_on_memory() {
    let stack = start().await;
    let (key, other) = (operator(&stack, "api_app:a").await, operator(&stack, "api_app:b").await);

    for (path, limit) in [("/v1/embeddings", MIB), ("/v1/chat/completions", 4 * MIB), ("/v1/batch", 16 * MIB)] {
        let whole = post(&stack, path, &key, prompt(limit)).await;
        assert_eq!(whole.status, 200, "{path}: {whole:?}");
        let longer = post(&stack, path, &key, prompt(limit) + " ").await;
        assert!(told(&longer, "chat.require").contains("max_body"), "{longer:?}");
    }

    // A body that no rule reads is not waited for.
    let head = format!("POST /plain HTTP/1.1\r\nhost: a\r\ncontent-length: {MIB}\r\n\r\n");
    assert_eq!(send_raw(stack.envoy.address, head).await.status, 401);

    let flood = join_all((0..8).map(|_| post(&stack, "/v1/batch", &key, prompt(16 * MIB))));
    let beside = async {
        for _ in 0..20 {
            assert_eq!(post(&stack, "/v1/batch", &other, prompt(100)).await.status, 200);
        }
    };
    let (replies, ()) = tokio::join!(flood, beside);
    replies.iter().filter(|reply| reply.status != 200).for_each(|reply| reply.assert_refused(503, "overloaded"));
    let peak = stack.gate.peak_heap_bytes().unwrap();
    assert!(peak < 200_000_000, "{peak}");
}
