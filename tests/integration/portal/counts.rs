//! `audit summary`, `usage`, Activity and Health agree with what clients saw, or say what they lack.

use super::*;

async fn summary(site: &Site, args: &[&str]) -> Value {
    let command = site.stack.postgres.tollbook(Role::Auditor, &["audit", "summary", "--json"]);
    serde_json::from_str(&command.args(args).await.success()).unwrap()
}

/// Refused, all, and the gaps.
fn totals(report: &Value) -> Value {
    let Some(buckets) = report["buckets"].as_array() else {
        return json!([report["refused"], report["requests"], report["gaps"]]);
    };
    let counts = buckets.iter().flat_map(|bucket| bucket["counts"].as_object().unwrap());
    let refused: u64 = counts.filter(|(outcome, _)| *outcome != "allowed").map(|(_, it)| it.as_u64().unwrap()).sum();
    assert_eq!(report["is_complete"], report["gaps"] == json!([]));
    json!([refused, report["requests"], report["gaps"]])
}

async fn call(site: &Site, times: usize, path: &str, bearer: &str, status: u16) {
    for _ in 0..times {
        assert_eq!(site.stack.get(path, bearer).await.status, status, "{path}");
    }
}

async fn viewer(site: &Site, subject: &str) -> String {
    let key = site.stack.issue_key(subject).await;
    site.stack.grant("shop", subject, "viewer").await;
    key
}

#[tokio::test]
async fn refusals_with_no_row_count_in_their_own_project_and_the_portal_is_free() {
    let site = Site::start().await;
    let (stack, key) = (&site.stack, viewer(&site, "api_app:till").await);
    stack.admin(&["limit", "set", "api_app:till", "1/mo"]).await;
    // Setting up left rows of its own.
    let since = jiff::Timestamp::now().to_string();

    call(&site, 1, "/db/shop", &key, 200).await;
    call(&site, 30, "/db/shop", &key, 429).await;
    call(&site, 20, "/nowhere/hunter", &key, 404).await;

    assert_eq!(totals(&summary(&site, &["--enforced", "--since", &since]).await), json!([50, 51, []]));
    assert_eq!(totals(&site.read(&site.root, "activity").await), json!([50, 51, []]));
    for filter in ["", "?subject=api_app:till", "?operation=table.list"] {
        let of_shop = site.read(&site.ada, &format!("projects/shop/activity{filter}")).await;
        assert_eq!((totals(&of_shop), &of_shop["unrecorded"]["requests"]), (json!([30, 31, []]), &json!(27)));
    }
    let of_bank = site.read(&site.bea, "projects/bank/activity").await;
    assert_eq!((totals(&of_bank), &of_bank["unrecorded"]["kinds"]), (json!([0, 0, []]), &json!([])));
    // No count keeps an address, so this answer cannot be whole.
    let by_address = site.read(&site.ada, "projects/shop/activity?source_ip=127.0.0.1").await;
    assert!(by_address["requests"] == 4 && text(&by_address["gaps"][0]).contains("left out"), "{by_address}");

    call(&site, 1, "/db/hunter/find?sort=1", &key, 200).await;
    assert_eq!(totals(&summary(&site, &["--project", "hunter"]).await), json!([1, 1, []]));
    let stored = stack.postgres.value::<String>("SELECT string_agg(t::text, '') FROM ql3.tallies t", &[]).await;
    assert!(!stored.contains("hunter"), "{stored}");

    // Its quota is spent, and the portal still answers it.
    for _ in 0..5 {
        site.read(&key, "me").await;
        site.read(&key, "me/events").await;
    }
    let usage: Value = serde_json::from_str(&stack.admin(&["usage", "--since", "1h", "--json"]).await).unwrap();
    assert_eq!(column(&usage["items"], "subject"), ["api_app:till"]);
    assert_eq!(usage["items"][0]["requests"], 1);
    assert_eq!(site.read(&site.ada, "projects/shop/usage?since=1h").await["items"], usage["items"]);
    let explain = tollbook(&["explain", "GET", "/tollbook/v1/me", "--as", "api_app:till"]);
    explain.variables(&stack.variables).env("TOLLBOOK_DATABASE_URL", stack.postgres.url(Role::Admin)).await.success();
}

#[tokio::test]
async fn health_tells_a_projects_admins_all_that_enforcing_would_refuse_with_refusals_first() {
    let site = Site::start().await;
    let (stack, key, limited) = (&site.stack, viewer(&site, "api_app:till").await, viewer(&site, "api_app:plan").await);
    stack.admin(&["limit", "set", "api_app:plan", "3/mo"]).await;
    call(&site, 5, "/db/shop/find?page=1", &key, 200).await;
    call(&site, 40, "/db/shop/find?page=1&sort=name", &key, 200).await;
    call(&site, 30, "/db/shop/old", &limited, 200).await;
    let busy = "INSERT INTO ql3.security_audit_events (event_id, request_id, operation_id, project_id, subject_type,
                    subject_id, authentication_id, outcome, reasons, enforced)
                SELECT gen_random_uuid(), 'r', 'busy.' || n % 54, 'shop', 'user', 'u', 'oidc:u', 'allowed', '{role_grant}', false
                FROM generate_series(1, 5400) n";
    stack.postgres.execute(busy).await;

    let shadow = &site.read(&site.ada, "projects/shop/health").await["shadow"];
    let outline = |it: &Value| json!([it["operation_id"], it["refused"], it["requests"]]);
    let operations: Vec<_> = shadow["operations"].as_array().unwrap().iter().map(outline).collect();
    assert_eq!(operations[..2], [json!(["table.find", 40, 45]), json!(["table.old", 27, 30])]);
    assert_eq!((operations.len(), &shadow["operation_count"]), (56, &json!(56)));
    assert_eq!(totals(shadow), json!([67, 5_475, []]));
    assert_eq!(totals(shadow), totals(&summary(&site, &[]).await));
    let of_bank = site.read(&site.bea, "projects/bank/health").await;
    assert_eq!((totals(&of_bank["shadow"]), &of_bank["unrecorded"]["kinds"]), (json!([0, 0, []]), &json!([])));
}

#[tokio::test]
async fn a_revoked_key_that_is_being_tried_is_found_by_its_subject() {
    let site = Site::start_with(Stack::builder().env("TOLLBOOK_FAILURES_PER_SOURCE", 2)).await;
    let key = site.issue(&site.ada, "shop", "api_app:till").await;
    site.stack.admin(&["key", "revoke", &key.id]).await;
    call(&site, 2, "/db/shop", &key.token, 401).await;
    call(&site, 3, "/db/shop", &key.token, 429).await;

    let rows = site.list(&site.ada, "projects/shop/events?subject=api_app:till", "outcome").await;
    assert_eq!(rows, ["authentication_rejected"; 2]);
    for filter in ["subject=api_app:till".to_owned(), format!("key={}&reason=key_revoked", key.id)] {
        assert_eq!(totals(&site.read(&site.ada, &format!("projects/shop/activity?{filter}")).await), json!([5, 5, []]));
    }
}

#[tokio::test]
async fn each_answer_says_what_is_archived_and_which_gate_stopped_reporting() {
    let site = Site::start_with(Stack::builder().replicas(2)).await;
    let (postgres, ada, archive) = (&site.stack.postgres, &site.ada, scratch());
    let old = "INSERT INTO ql3.security_audit_events (event_id, occurred_at, request_id, operation_id, project_id, outcome, reasons)
               SELECT gen_random_uuid(), now() - n * interval '24 hours', 'r', 'table.list', 'shop', 'authentication_rejected',
                      '{key_unknown}' FROM generate_series(1, 29) n";
    postgres.execute(old).await;
    let gaps = async || {
        let of_activity = site.read(ada, "projects/shop/activity?since=30d").await["gaps"].clone();
        assert_eq!(of_activity, summary(&site, &["--enforced", "--since", "30d"]).await["gaps"]);
        of_activity.to_string()
    };
    assert!(gaps().await.contains("did not count"));

    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "7d"]).await.success();
    let maintain = ["audit", "maintain", "--retain", "8d", "--archive-dir", &archive.file("")];
    postgres.tollbook(Role::Archivist, &maintain).await.success();
    assert!(gaps().await.contains("are in archives"));
    let until = text(&site.read(ada, "projects/shop/events?since=30d").await["archived_until"]);
    let export = async |since: &str| site.get(ada, &format!("projects/shop/export?since={since}")).await;
    assert_eq!(export("30d").await.header("x-tollbook-archived-until"), Some(&*until));
    assert_eq!(export("7d").await.header("x-tollbook-archived-until"), None);
    let listed = postgres.tollbook(Role::Auditor, &["audit", "list", "--since", "30d"]).await;
    assert!(listed.stderr.contains(&until), "{listed:?}");

    site.stack.other_gates[0].kill().await;
    let found = summary(&site, &["--enforced", "--since", "1h"]).await;
    assert!(text(&found["gaps"][0]).starts_with("1 gate stopped reporting"), "{found}");
    let served = eventually_some("Envoy has left that gate", async || {
        Some(site.get(ada, "projects/shop/health").await).filter(|reply| reply.status == 200)
    });
    assert!(served.await.json()["shadow"]["gaps"].to_string().contains("1 gate in shadow mode stopped reporting"));
}
