//! A project's limit: it holds for every program together, says what is left, and is not the project's to lift.

use futures_util::future::join_all;

use super::*;

/// A header's list, without the seconds, which depend on the date.
fn listed(reply: &Reply, name: &str) -> String {
    let items = reply.header(name).unwrap_or_default().split(", ");
    items.map(|item| item.rsplit_once(';').unwrap_or_default().0).collect::<Vec<_>>().join(", ")
}

fn last_number(reply: &Reply, name: &str) -> u64 {
    reply.header(name).unwrap().rsplit('=').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_plan_holds_for_all_of_a_projects_programs_and_says_what_is_left() {
    let site = Site::start_with(Stack::builder().replicas(2)).await;
    let (stack, olga) = (&site.stack, &site.olga);
    let mut keys = Vec::new();
    for program in ["api_app:till", "api_app:second"] {
        keys.push(site.issue(olga, "shop", program).await.token);
        site.grant("shop", program, "viewer").await;
    }
    let (till, second) = (&keys[0], &keys[1]);
    // Both gates remember the caller as one with no limit.
    for _ in 0..4 {
        assert_eq!(stack.get("/db/shop", till).await.header("ratelimit"), None);
    }
    stack.admin(&["limit", "set", "project:shop", "20/mo"]).await;
    site.ok(&site.root, "PUT", "limits/api_app:till", json!({"rates": ["100/mo"]})).await;

    let first = stack.get("/db/shop", till).await;
    assert_eq!(first.status, 200);
    assert_eq!(listed(&first, "ratelimit-policy"), r#""mo";q=100, "project-mo";q=20"#);
    assert_eq!(listed(&first, "ratelimit"), r#""mo";r=99, "project-mo";r=19"#);
    let (month, resets_in) = (last_number(&first, "ratelimit-policy"), last_number(&first, "ratelimit"));
    assert_eq!(month, 86_400 * jiff::Timestamp::now().in_tz("UTC").unwrap().days_in_month() as u64);
    let me = site.read(till, "me").await;
    assert_eq!(column(&me["limits"], "subject"), ["api_app:till", "project:shop"]);
    let plan = &me["limits"][1]["windows"][0];
    assert_eq!(json!([plan["requests"], plan["used"], plan["left"]]), json!([20, 1, 19]));
    let resets_at: jiff::Timestamp = text(&plan["resets_at"]).parse().unwrap();
    assert!(resets_at.duration_since(jiff::Timestamp::now()).unsigned_abs().as_secs().abs_diff(resets_in) < 120);

    // A refusal spends nothing, and tells only a member what is left.
    let refused = stack.send("POST", "/db/shop/drop", second).await;
    assert_eq!((refused.status, listed(&refused, "ratelimit").as_str()), (403, r#""project-mo";r=19"#));
    let outsider = stack.get("/db/shop", &site.bea).await;
    assert_eq!((outsider.status, outsider.header("ratelimit")), (403, None));
    assert_eq!(site.read(&site.bea, "me").await["limits"], json!([]));
    assert_eq!(stack.get("/db/shop/old", second).await.header("ratelimit"), None, "shadow mode changes no answer");

    let callers = [till, second, olga].into_iter().cycle().take(60);
    let replies = join_all(callers.map(|bearer| stack.get("/db/shop", bearer))).await;
    let (admitted, over): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(admitted.len(), 18);
    for reply in over {
        reply.assert_refused(429, "rate_limited");
        assert!(listed(reply, "ratelimit").ends_with(r#""project-mo";r=0"#), "{reply:?}");
        assert!(last_number(reply, "retry-after").abs_diff(last_number(reply, "ratelimit")) <= 1, "{reply:?}");
    }
    let rows = "SELECT details::text FROM ql3.security_audit_events WHERE reasons = '{limit_reached}' \
                AND details @> '{\"limit\": \"project\"}'";
    assert_eq!(stack.postgres.column::<String>(rows, &[]).await.len(), 3);
    site.grant("bank", "user:sso:olga", "viewer").await;
    assert_eq!(stack.get("/db/bank", olga).await.status, 200, "another project is not held back");
    let explain = stack.postgres.tollbook(Role::Runtime, &["explain", "GET", "/db/shop", "--as", "api_app:second"]);
    let explained = explain.env("TOLLBOOK_ROUTES", stack.files.file("routes.yaml")).await;
    assert!(explained.stdout.contains("the project has used 20 of 20/mo"), "{explained:?}");
    assert!(explained.stdout.contains("limit show project:shop"), "{explained:?}");

    // Its owner sees the plan, and has no way to change it.
    assert_eq!(site.list(olga, "projects/shop/limits", "subject").await, ["api_app:till", "project:shop"]);
    assert!(site.list(&site.bea, "projects/bank/limits", "subject").await.is_empty());
    assert!(site.list(olga, "projects/shop/history", "action").await.contains(&"limit.set".to_owned()));
    for (method, body) in [("PUT", json!({"rates": ["9999/mo"]})), ("DELETE", json!({}))] {
        assert_eq!(site.send(olga, method, "limits/project:shop", body.clone()).await.status, 403);
        let direct = site.direct(method, "/tollbook/v1/limits/project:shop").bearer_auth(olga).json(&body);
        assert_eq!(direct.reply().await.status, 403);
    }
    let typo = site.send(&site.root, "PUT", "limits/project:shpo", json!({"rates": ["5/d"]})).await;
    assert_problem(&typo, 404, "there is no project shpo");

    let apply = async |lines: &str, more: &[&str]| {
        let file = stack.files.write("access.yaml", format!("version: 1\n{lines}"));
        stack.postgres.tollbook(Role::Admin, &["access", "apply", &file]).args(more).await
    };
    let raised = "projects: {new: {grants: []}}\nlimits: {'project:shop': [21/mo], 'project:new': [1/d]}";
    apply(raised, &[]).await.success();
    eventually("the raised plan holds", async || stack.get("/db/shop", second).await.status == 200).await;
    assert_eq!(stack.get("/db/shop", till).await.status, 429);
    assert!(stack.admin(&["access", "export"]).await.contains(r#""project:shop": [21/mo]"#));
    assert!(apply("limits: {'project:shpo': [1/d]}", &[]).await.failure(3).contains("there is no project shpo"));
    stack.admin(&["limit", "set", "project:shop", "5/mo"]).await;
    assert_eq!(apply(raised, &[]).await.code, 3, "a plan that was lowered by hand stays");
    apply(raised, &["--restore", "project:shop"]).await.success();

    site.ok(&site.root, "DELETE", "limits/project:shop", json!({})).await;
    let is_free = |reply: Reply| reply.status == 200 && reply.header("ratelimit").is_none();
    eventually("the plan is gone", async || is_free(stack.get("/db/shop", second).await)).await;

    assert_eq!(site.read(second, "me").await["budgets"], json!([]));
    for sum in ["0.1", "0.20"] {
        assert_eq!(stack.get(&format!("/db/shop/bill?sum={sum}"), second).await.status, 200);
    }
    let budget = &site.read(second, "me").await["budgets"][0];
    let window = &budget["windows"][0];
    let shown = json!([budget["permission"], budget["is_sum"], window["limit"], window["used"], window["left"]]);
    assert_eq!(shown, json!(["db.bill", true, 10, "0.3", "9.7"]));
}
