//! The previous release's gate, through the migration and after it. `scripts/test-upgrade` runs these.

// A failed assumption should end a test at once, in its helpers too.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::string_slice, clippy::panic)]

#[allow(dead_code, unused_imports, reason = "a toolbox, of which no topic needs everything")]
#[path = "../integration/support/mod.rs"]
mod support;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use support::Role::{Admin, Archivist, Auditor, Owner};
use support::*;

const RUNS: &str = "/api/v3/projects/default/runs";
const CLIENTS: usize = 8;
const REQUESTS_IN_A_PHASE: usize = 1_000;

fn released_binary() -> String {
    std::env::var("TOLLBOOK_RELEASED").expect("run this with scripts/test-upgrade")
}

/// A command of the previous release, split at its spaces.
fn old(postgres: &Postgres, role: Role, line: &str) -> Invocation {
    new(postgres, role, line).with_binary(&released_binary())
}

fn new(postgres: &Postgres, role: Role, line: &str) -> Invocation {
    postgres.tollbook(role, &line.split(' ').collect::<Vec<_>>())
}

async fn installed_by_the_previous_release() -> Postgres {
    let postgres = Postgres::unmigrated().await;
    old(&postgres, Owner, "migrate").await.success();
    postgres.cluster.create_logins().await.unwrap();
    postgres
}

/// Returns the key of a new subject that may read [`RUNS`].
async fn viewer(postgres: &Postgres, name: &str) -> String {
    old(postgres, Admin, &format!("role grant default api_app:{name} viewer")).await.success();
    old(postgres, Admin, &format!("key issue api_app:{name} --id {name}")).await.success()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_serves_under_load_with_no_failed_request() {
    let (postgres, backend) = (installed_by_the_previous_release().await, Backend::start().await);
    old(&postgres, Archivist, "audit maintain").await.success();
    let (key, files) = (viewer(&postgres, "ci").await, scratch());
    let mut follow = old(&postgres, Auditor, "audit export --follow").into_command();
    let follower = Process::spawn("the follower", &mut follow, &files.path().join("rows"), Signal::SIGKILL).unwrap();
    let gate = Gate::start_binary(&released_binary(), &postgres.gate_variables()).await;
    let envoy = Envoy::start(gate.address, backend.address).await;
    let (admitted, slowest, is_done) = (RefCell::new(Vec::new()), Cell::new(Duration::ZERO), Cell::new(false));

    let client = async |bearer: &str, status: u16| {
        while !is_done.get() {
            let began = Instant::now();
            let reply = envoy.get(RUNS, bearer).await;
            assert_eq!(reply.status, status, "{reply:?}");
            slowest.set(slowest.get().max(began.elapsed()));
            admitted.borrow_mut().extend((status == 200).then(|| reply.event_id()));
        }
    };
    // A caller with no role is never remembered, so each of its requests is looked up.
    let stranger = old(&postgres, Admin, "key issue api_app:stranger").await.success();
    let probe = async {
        while !is_done.get() {
            assert!(gate.is_ready().await);
        }
    };
    let phase = async || {
        let goal = admitted.borrow().len() + REQUESTS_IN_A_PHASE;
        eventually("more requests are admitted", async || admitted.borrow().len() >= goal).await;
    };
    let upgrade = async {
        phase().await;
        // While a backup holds its locks, the migration gives way to requests.
        let backup = postgres.connect(Auditor).await;
        backup.batch_execute("BEGIN; LOCK ql3.security_audit_events IN ACCESS SHARE MODE").await.unwrap();
        assert!(new(&postgres, Owner, "migrate").await.failure(1).contains("such as a backup"));
        drop(backup);
        new(&postgres, Owner, "migrate").await.success();
        phase().await;
        new(&postgres, Archivist, "audit seal").await.success();
        let newer = Gate::start(&postgres.gate_variables()).await;
        phase().await;
        is_done.set(true);
        newer
    };
    let (newer, ..) =
        tokio::join!(upgrade, probe, client(&stranger, 403), join_all((0..CLIENTS).map(|_| client(&key, 200))));

    let stored: HashSet<_> = postgres.audit_rows().await.iter().map(|row| row.event_id).collect();
    let admitted = admitted.into_inner();
    assert!(admitted.iter().all(|id| stored.contains(id)));
    assert!(!gate.log().contains("ERROR"), "{}", gate.log());
    let rows_followed = || follower.log().lines().filter(|line| line.starts_with('{')).count();
    eventually("the follower has written each row once", async || rows_followed() == stored.len()).await;
    println!("{} requests were admitted, and the slowest took {:?}", admitted.len(), slowest.get());
    new(&postgres, Auditor, "audit verify").await.success();

    gate.restart().await;
    assert_eq!(envoy.get(RUNS, &key).await.status, 200);
    let bearer = format!("Bearer {key}");
    let at_newer = async || http_status(&newer.check(check_request("GET", RUNS, &[("authorization", &bearer)])).await);
    assert_eq!(at_newer().await, 200);
    new(&postgres, Admin, "key revoke ci").await.success();
    assert_eq!((envoy.get(RUNS, &key).await.status, at_newer().await), (401, 401));
}

#[tokio::test]
async fn it_admits_nothing_past_a_limit_or_without_an_approval() {
    let (postgres, files) = (installed_by_the_previous_release().await, scratch());
    let routes = "version: 1
permissions: {read: {role: viewer}, drop: {role: viewer, approval: everyone}}
defaults: {project: default}
routes:
  - {operation: read, method: GET, path: /read, permission: read}
  - {operation: drop, method: GET, path: /drop, permission: drop}
";
    let variables = postgres.gate_variables().with("TOLLBOOK_ROUTES", files.write("routes.yaml", routes));
    let bearer = format!("Bearer {}", viewer(&postgres, "ci").await);
    let older = Gate::start_binary(&released_binary(), &variables).await;
    let status = async |gate: &Gate, path: &str| {
        let headers = [("authorization", bearer.as_str()), ("content-length", "0")];
        http_status(&gate.check(check_request("GET", path, &headers)).await)
    };
    assert_eq!((status(&older, "/read").await, status(&older, "/drop").await), (200, 403));

    new(&postgres, Owner, "migrate").await.success();
    let newer = Gate::start(&variables).await;

    assert_eq!((status(&older, "/drop").await, status(&newer, "/drop").await), (503, 403));
    assert_eq!(status(&older, "/read").await, 200);
    new(&postgres, Admin, "limit set api_app:ci 1/mo").await.success();
    assert_eq!(status(&newer, "/read").await, 200);
    assert_eq!((status(&older, "/read").await, status(&newer, "/read").await), (429, 429));
    new(&postgres, Admin, "limit remove api_app:ci").await.success();
    assert_eq!(status(&older, "/read").await, 200);

    old(&postgres, Archivist, "audit seal").await.failure(1);
    new(&postgres, Archivist, "audit seal").await.success();
    new(&postgres, Auditor, "audit verify").await.success();
}

#[tokio::test]
async fn it_admits_no_more_than_a_grantee_with_several_roles_holds() {
    let (postgres, files) = (installed_by_the_previous_release().await, scratch());
    let routes = "version: 1
permissions: {read: {role: viewer}, drop: {role: admin}}
defaults: {project: default}
routes:
  - {operation: read, method: GET, path: /read, permission: read}
  - {operation: drop, method: GET, path: /drop, permission: drop}
";
    let variables = postgres.gate_variables().with("TOLLBOOK_ROUTES", files.write("routes.yaml", routes));
    let bearer = format!("Bearer {}", viewer(&postgres, "ci").await);
    let older = Gate::start_binary(&released_binary(), &variables).await;
    new(&postgres, Owner, "migrate").await.success();
    let status =
        async |path: &str| http_status(&older.check(check_request("GET", path, &[("authorization", &bearer)])).await);

    for (change, statuses) in [
        ("role create billing", (200, 403)),
        ("role grant default api_app:ci admin --expires 1h", (200, 200)),
        ("role revoke default api_app:ci admin", (403, 403)),
        ("role grant default api_app:ci billing", (503, 503)),
        ("role grant default api_app:ci operator", (200, 403)),
        ("role revoke default api_app:ci", (403, 403)),
    ] {
        new(&postgres, Admin, change).await.success();
        assert_eq!((status("/read").await, status("/drop").await), statuses, "{change}");
    }
}
