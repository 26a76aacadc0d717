//! One caller cannot take the portal's slots, memory or database sessions from the others.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn requests_that_promise_a_body_hold_up_nobody_else() {
    let site = Site::start().await;
    let (idler, leaked) =
        (site.stack.issue_key("api_app:idler").await, site.issue(&site.ada, "shop", "api_app:till").await);
    let mut open = Vec::new();
    for _ in 0..520 {
        let mut read = begin_request(site.port.address(), &idler, "GET", "me", 9).await;
        assert_eq!(status_of(&mut read).await, 200);
        open.push(read);
    }
    // A change does wait for its body, within its caller's share.
    let changes = (0..100).map(|_| begin_request(site.port.address(), &site.bea, "POST", "projects/bank/keys", 9));
    let mut changes = join_all(changes).await;
    let refusals = changes.iter_mut().map(|change| Box::pin(status_of(change)));
    assert_eq!(futures_util::future::select_all(refusals).await.0, 503);
    site.ok(&site.ada, "POST", &format!("projects/shop/keys/{}/revoke", leaked.id), json!({})).await;
}

#[tokio::test]
async fn polling_opens_no_new_database_session() {
    let site = Site::start().await;
    let idler = site.stack.issue_key("api_app:idler").await;
    site.stack.postgres.set("log_connections", "on").await;
    let logins = || site.stack.postgres.process().log().matches("connection authorized").count();
    let before = logins();
    for path in ["me", "me/events", "approvals", "events/019b57a0-3c1e-7d42-9a6b-5f0e8c2d7b14"].repeat(15) {
        assert!([200, 404].contains(&site.get(&idler, path).await.status));
    }
    // A lookup may add connections when statements overlap.
    assert!((1..=8).contains(&(logins() - before)), "{} logins for 60 requests", logins() - before);
}

#[tokio::test]
async fn exports_that_nobody_reads_take_bounded_memory_and_only_their_callers_turns() {
    let site = Site::start().await;
    let rows = "INSERT INTO ql3.security_audit_events (event_id, request_id, operation_id, project_id, outcome, reasons, details) \
                SELECT gen_random_uuid(), 'r', 'table.list', 'shop', 'authentication_rejected', '{key_unknown}', \
                       jsonb_build_object('params', jsonb_build_object('p', repeat('x', 7500))) FROM generate_series(1, 2500)";
    site.stack.postgres.execute(rows).await;
    let peak_megabytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", site.portal.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    };
    let before = peak_megabytes();
    let unread = (0..30).map(|_| begin_request(site.port.address(), &site.ada, "GET", "projects/shop/export", 0));
    let mut unread = join_all(unread).await;

    let whole = site.get(&site.olga, "projects/shop/export?outcome=authentication_rejected").await;
    assert_eq!((whole.status, whole.body.lines().count()), (200, 2_500));
    assert!(whole.body.len() > 19_000_000);
    let statuses = join_all(unread.iter_mut().map(status_of)).await;
    assert!(statuses.iter().filter(|status| **status == 200).count() <= 4, "{statuses:?}");
    assert!(peak_megabytes() - before < 160, "{before} MB grew to {}", peak_megabytes());
}

#[tokio::test]
async fn a_caller_who_polls_past_the_rate_fills_no_disk_and_can_still_revoke() {
    let site = Site::start().await;
    let (stack, leaked) = (&site.stack, site.issue(&site.olga, "shop", "api_app:till").await);
    let (rows, bearer) = (stack.audit_count().await, format!("Bearer {}", site.ada));
    let poll = async |_| {
        let check = check_request("GET", "/tollbook/v1/me", &[("authorization", &bearer)]);
        http_status(&stack.gate.check(check).await)
    };
    let mut statuses = Vec::new();
    for _ in 0..26 {
        statuses.extend(join_all((0..50).map(poll)).await);
    }
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    assert_eq!((count(200), count(429), stack.audit_count().await - rows), (1_200, 100, 1_200));

    assert!(site.get(&site.ada, "me").await.header("retry-after").is_some());
    site.ok(&site.ada, "POST", &format!("projects/shop/keys/{}/revoke", leaked.id), json!({})).await;
    assert!(site.read(&site.root, "activity").await.to_string().contains("asked the portal too often"));
}
