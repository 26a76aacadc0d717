//! A running gate takes a new registry: by a signal, or from a change on disk.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use futures_util::future::join_all;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

const RELOADS: &str = "SELECT details -> 'registry' FROM ql3.security_audit_events
                       WHERE operation_id = 'admin.registry.reload' ORDER BY occurred_at";

/// `GET /always`, under the name given, and whatever else follows.
fn registry(operation: &str, rest: &str) -> String {
    format!(
        "version: 1
permissions: {{ read: {{ role: viewer }} }}
defaults: {{ method: GET, permission: read, project: default }}
routes:
  - {{ operation: {operation}, path: /always }}
{rest}\n"
    )
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

async fn reloads(gate: &Gate, result: &str) -> f64 {
    gate.metric("tollbook_registry_reloads_total", &[&format!("result=\"{result}\"")]).await
}

async fn has_failed(gate: &Gate) -> bool {
    gate.metric("tollbook_registry_reload_failed", &[]).await == 1.0
}

/// Writes the stack's registry, sends SIGHUP, and waits for that result.
async fn hang_up(stack: &Stack, text: &str, result: &str) {
    let before = reloads(&stack.gate, result).await;
    stack.files.write("routes.yaml", text);
    stack.gate.signal(Signal::SIGHUP);
    eventually(&format!("a reload ends as {result}"), async || reloads(&stack.gate, result).await > before).await;
}

async fn caller(stack: &Stack) -> String {
    stack.grant("default", "api_app:ci", "viewer").await;
    stack.issue_key("api_app:ci").await
}

#[tokio::test]
async fn no_request_fails_and_each_digest_is_recorded_before_it_decides() {
    let texts: Vec<_> = (0..=10).map(|number| registry(&format!("v{number}"), "")).collect();
    let stack = Stack::builder().routes(&texts[0]).start().await;
    let (key, is_done) = (caller(&stack).await, Cell::new(false));

    let traffic = join_all((0..8).map(async |_| {
        while !is_done.get() {
            assert_eq!(stack.get("/always", &key).await.status, 200);
        }
    }));
    let changes = async {
        for (number, text) in texts.iter().enumerate().skip(1) {
            hang_up(&stack, text, "success").await;
            let row = stack.audit_row(stack.get("/always", &key).await.event_id()).await;
            assert_eq!(row.operation_id, format!("v{number}"));
        }
        is_done.set(true);
    };
    tokio::join!(traffic, changes);

    let recorded: Vec<Value> = stack.postgres.column(RELOADS, &[]).await;
    assert_eq!(recorded.len(), 10);
    for (number, row) in (1..).zip(&recorded) {
        let expected = json!([digest(&texts[number]), digest(&texts[number - 1]), "signal"]);
        assert_eq!(json!([row["digest"], row["previous"], row["trigger"]]), expected);
        let is_first = "SELECT min(occurred_at) FILTER (WHERE details #>> '{registry,digest}' = $1)
                             < min(occurred_at) FILTER (WHERE operation_id = $2) FROM ql3.security_audit_events";
        assert!(stack.postgres.value::<bool>(is_first, &[&digest(&texts[number]), &format!("v{number}")]).await);
    }
    assert_eq!(stack.gate.metric("tollbook_registry_info", &[]).await, 1.0);
    assert_eq!(stack.gate.metric("tollbook_registry_info", &[&digest(&texts[10])]).await, 1.0);
    stack.postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    stack.admin(&["audit", "verify"]).await;
}

#[tokio::test]
async fn the_last_good_registry_stays_through_a_bad_file_and_an_audit_that_is_down() {
    let stack = Stack::builder().routes(&registry("first", "")).start().await;
    let key = caller(&stack).await;
    let open = registry("second", "  - { operation: open, path: /open, access: public, mode: shadow }");

    let no_keys = "issuers: [{ name: ci, url: ci, audiences: [a], jwks_file: absent.json }]";
    for (bad, told) in [
        (open.replace("public", "pubic"), "routes.yaml:6:"),
        (String::new(), "routes.yaml:1:1"),
        (format!("{open}{no_keys}"), "jwks_file of issuer ci"),
    ] {
        hang_up(&stack, &bad, "refused").await;
        assert!(stack.gate.log_line(told).await.contains("the last good one stays"));
        assert!(has_failed(&stack.gate).await && stack.gate.is_ready().await);
        assert_eq!((stack.get("/always", &key).await.status, stack.get("/open", &key).await.status), (200, 404));
    }
    assert!(stack.postgres.column::<Value>(RELOADS, &[]).await.is_empty());

    stack.postgres.stop().await;
    hang_up(&stack, &open, "unrecorded").await;
    assert!(has_failed(&stack.gate).await);
    assert_eq!(stack.envoy.get_anonymously("/open").await.status, 404);
    // With no watch, what was there at the signal is what counts.
    stack.files.write("routes.yaml", registry("third", ""));
    stack.postgres.restart().await;
    eventually("the registry comes into force", async || !has_failed(&stack.gate).await).await;
    assert_eq!(stack.envoy.get_anonymously("/open").await.status, 200);
    assert_eq!(stack.postgres.value::<Value>(RELOADS, &[]).await["digest"], digest(&open));
    assert_eq!(stack.gate.metric("tollbook_shadow_routes", &[]).await, 1.0);
}

#[tokio::test]
async fn issuers_come_and_go_and_one_that_is_down_keeps_its_keys() {
    let issuer = TestIssuer::start().await;
    let with_issuer = |audience: &str| {
        let entry = json!([{ "name": "ci", "url": issuer.url, "ca_file": issuer.ca_file, "audiences": [audience] }]);
        registry("always", &format!("issuers: {entry}"))
    };
    let stack = Stack::builder().routes(&registry("always", "")).start().await;
    stack.grant("default", "user:ci:ada", "viewer").await;
    let token = issuer.token("ada");
    let status = async || stack.get("/always", &token).await.status;
    let fetches = async |result| stack.gate.metric("tollbook_key_fetches_total", &[result]).await;
    assert_eq!(status().await, 401);

    hang_up(&stack, &with_issuer(OIDC_CLIENT_ID), "success").await;
    assert_eq!((status().await, fetches("success").await), (200, 1.0));

    issuer.set_fault(IssuerFault::ServerError);
    hang_up(&stack, &with_issuer(OIDC_CLIENT_ID), "success").await;
    eventually("the keys are asked for again", async || fetches("failure").await > 0.0).await;
    assert_eq!(status().await, 200);

    // The token was verified a moment ago, and that must not outlive the rules that accepted it.
    for (text, expected) in
        [(with_issuer("another"), 401), (with_issuer(OIDC_CLIENT_ID), 200), (registry("always", ""), 401)]
    {
        hang_up(&stack, &text, "success").await;
        assert_eq!(status().await, expected, "{text}");
    }
}

/// As the kubelet updates a volume: a new directory, one rename, and then the links.
fn project(volume: &Path, version: &str, files: &[(&str, &str)]) {
    let old = fs::read_link(volume.join("..data"));
    fs::create_dir(volume.join(version)).unwrap();
    files.iter().for_each(|(name, text)| fs::write(volume.join(version).join(name), text).unwrap());
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    for (name, _) in files.iter().filter(|(name, _)| !volume.join(name).exists()) {
        symlink(Path::new("..data").join(name), volume.join(name)).unwrap();
    }
    if let Ok(old) = old {
        fs::remove_dir_all(volume.join(old)).unwrap();
    }
    let links = fs::read_dir(volume).unwrap().map(|entry| entry.unwrap().path());
    links.filter(|link| !link.exists()).for_each(|link| fs::remove_file(link).unwrap());
}

#[tokio::test]
async fn a_watching_gate_follows_a_config_map_as_a_directory_or_as_one_file() {
    let volume = scratch();
    let team = "version: 1\nroutes: [{ operation: team, method: GET, path: /team, access: public }]";
    project(volume.path(), "..1", &[("main.yaml", &registry("first", ""))]);
    let stack = Stack::builder().env("TOLLBOOK_ROUTES", volume.path().display()).env("TOLLBOOK_ROUTES_WATCH", true);
    let stack = stack.start().await;
    let of_file = Gate::start(&stack.variables.clone().with("TOLLBOOK_ROUTES", volume.file("main.yaml"))).await;
    let team_is = async |status| stack.envoy.get_anonymously("/team").await.status == status;

    let second = registry("second", "");
    project(volume.path(), "..2", &[("main.yaml", &second), ("team.yaml", team)]);
    eventually("the new file's route is served", async || team_is(200).await).await;
    of_file.log_line(&digest(&second)).await;

    project(volume.path(), "..3", &[("main.yaml", &second), ("team.yaml", "routes: [")]);
    eventually("the bad file is noticed", async || has_failed(&stack.gate).await).await;
    assert!(team_is(200).await);

    project(volume.path(), "..4", &[("main.yaml", &second)]);
    eventually("the removed file's route is gone", async || team_is(404).await).await;
    assert!(!has_failed(&stack.gate).await);
    assert_eq!((reloads(&stack.gate, "success").await, reloads(&of_file, "success").await), (2.0, 1.0));

    let last = stack.postgres.column::<Value>(RELOADS, &[]).await.pop().unwrap();
    assert_eq!(last["trigger"], "watch");
    let doctor = tollbook(&["doctor"]).variables(&stack.variables).await.stdout;
    assert!(doctor.contains(&format!("watched; digest {}", last["digest"].as_str().unwrap())), "{doctor}");

    let nothing_to_watch = tollbook(&["serve"]).variables(&stack.variables).without_env("TOLLBOOK_ROUTES");
    assert!(nothing_to_watch.await.failure(1).contains("TOLLBOOK_ROUTES_WATCH"));
}

#[tokio::test]
async fn the_largest_registry_reloads_within_the_charts_memory() {
    let routes: String =
        (1..20_000).map(|n| format!("  - {{ operation: r{n}, path: '/v1/r{n}/{{id}}/items/all' }}\n")).collect();
    let (postgres, files) = (Postgres::start().await, scratch());
    let variables =
        postgres.gate_variables().with("TOLLBOOK_ROUTES", files.write("routes.yaml", registry("a", &routes)));
    let gate = Gate::start(&variables).await;

    gate.signal(Signal::SIGHUP);

    eventually("it is reloaded", async || reloads(&gate, "success").await == 1.0).await;
    // Of 512 MiB, the rest is for the code and for what a flood, long bodies and open streams can add.
    let peak = gate.peak_heap_bytes().unwrap();
    assert!(peak < 190_000_000, "{peak}");
}
