//! Keys with less than their subject, and a rotation's grace.

use super::*;

const OFFICE: &str = "203.0.113.0/24";
const INSIDE: &str = "203.0.113.9";

impl Site {
    /// As a load balancer in front of Envoy would pass it on.
    async fn through(&self, forwarded: &str, bearer: &str, method: &str, path: &str, body: Value) -> Reply {
        let request = self.stack.request(method, path).bearer_auth(bearer).header("x-forwarded-for", forwarded);
        if method == "GET" { request } else { request.json(&body) }.reply().await
    }

    async fn reason(&self, reply: Reply) -> String {
        format!("{} {}", reply.status, self.stack.audit_row(reply.event_id()).await.reasons[0])
    }

    async fn reason_from(&self, forwarded: &str, bearer: &str) -> String {
        self.reason(self.through(forwarded, bearer, "GET", "/db/shop", Value::Null).await).await
    }
}

#[tokio::test]
async fn a_narrow_key_stays_narrow_through_rotation_import_and_the_portal() {
    let with_bills = |_: &TestIssuer| {
        ROUTES.replace("permissions:", "permissions:\n  db.bills: {role: admin, read_only: true, also: [billing]}")
            + "  - {operation: bill.list, method: GET, path: '/db/{p}/bills', permission: db.bills}"
    };
    let site = Site::start_with_routes(Stack::builder().env("TOLLBOOK_TRUSTED_HOPS", 1), with_bills).await;
    let stack = &site.stack;
    let wide = site.issue(&site.olga, "shop", "api_app:deploy").await;
    site.grant("shop", "api_app:deploy", "owner").await;
    let issue = async |id: &str, bounds: &[&str]| {
        stack.admin(&[&["key", "issue", "api_app:deploy", "--project", "shop", "--id", id], bounds].concat()).await
    };

    let first = issue("narrow", &["--role", "viewer", "--from", &format!("{OFFICE},2001:db8::1")]).await;
    let rotated = stack.admin(&["key", "rotate", "narrow", "--grace", "1h"]).await;
    let file = format!(
        "credential_id,subject,token,expires_at,project,role,from\n\
         moved,api_app:deploy,ql3c_moved_{},never,shop,viewer,{OFFICE} 2001:db8::1\n",
        base64url([7; 32])
    );
    let imported = format!("ql3c_moved_{}", base64url([7; 32]));
    let misspelt = stack.files.write("misspelt.csv", file.replace(",shop,", ",shpo,"));
    assert!(stack.postgres.tollbook(Role::Admin, &["key", "import", &misspelt]).await.failure(3).contains("line 2"));
    for _ in 0..2 {
        stack.admin(&["key", "import", &stack.files.write("keys.csv", &file)]).await;
    }
    for key in [&first, &rotated, &imported] {
        for forwarded in [INSIDE, INSIDE, "2001:db8::1", "::ffff:203.0.113.9"] {
            assert_eq!(site.reason_from(forwarded, key).await, "200 role_grant");
        }
        assert_eq!(stack.backend.last_request().header("x-tollbook-role"), Some("viewer"));
        // The client wrote all but the last entry.
        for forwarded in ["198.51.100.1", "203.0.113.9, 198.51.100.1", "203.0.113.9, unknown"] {
            assert_eq!(site.reason_from(forwarded, key).await, "401 key_address_refused");
        }
        let drop = site.through(INSIDE, key, "POST", "/db/shop/drop", json!({})).await;
        assert_eq!(site.reason(drop).await, "403 key_role_lacks_permission");
        let elsewhere = site.through(INSIDE, key, "GET", "/db/bank", Value::Null).await;
        assert_eq!(site.reason(elsewhere).await, "403 key_outside_project");
    }
    assert!(
        stack.admin(&["key", "list"]).await.contains("at most viewer, only from 203.0.113.0/24 or 2001:db8::1/128")
    );
    let explain =
        |more| tollbook(&["explain", "GET", "/db/shop"]).args(more).variables(&stack.variables).stdin(rotated.clone());
    assert!(explain(&[]).await.stdout.contains("key_address_refused"));
    explain(&["--source-ip", INSIDE]).await.success();
    let older = "SELECT subject_version FROM ql3.look_up_facts_v2('{narrow}', NULL, NULL, '{shop}', NULL)";
    assert_eq!(stack.postgres.value::<i32>(older, &[]).await, 0, "a gate of the last release would not honour it");
    for (bad, code) in [(["--from", "203.0.113.9/24"], 2), (["--from", ""], 2), (["--role", "veiwer"], 2)] {
        stack
            .postgres
            .tollbook(Role::Admin, &[&["key", "issue", "api_app:deploy"], &bad[..]].concat())
            .await
            .failure(code);
    }

    // Its subject owns the project, and the key sees no more of it than a viewer does.
    let portal = async |bearer: &str, method: &str, path: &str, body| {
        site.through(INSIDE, bearer, method, &format!("/tollbook/v1/{path}"), body).await
    };
    let held = stack.send("POST", "/db/shop/drop", &site.ada).await;
    let approval = text(&held.json()["approval_id"]);
    assert_eq!(successful(portal(&rotated, "GET", "me", Value::Null).await)["roles"][0]["role"], "viewer");
    assert_eq!(successful(portal(&rotated, "GET", "approvals", Value::Null).await)["items"], json!([]));
    assert_eq!(portal(&rotated, "GET", &format!("events/{}", held.event_id()), Value::Null).await.status, 404);
    assert_eq!(portal(&rotated, "POST", "projects/shop/keys", json!({"subject": "api_app:new"})).await.status, 403);
    let olgas = stack.admin(&["key", "issue", "user:sso:olga", "--role", "operator"]).await;
    assert_eq!(
        portal(&olgas, "POST", &format!("projects/shop/approvals/{approval}/grant"), json!({})).await.status,
        403
    );

    let (admin, bound) = (issue("admin", &["--role", "admin"]).await, issue("bound", &["--from", OFFICE]).await);
    let new_key = async |bearer: &str, asked: Value| {
        portal(bearer, "POST", "projects/shop/keys", merged(json!({"subject": "api_app:new"}), asked)).await
    };
    assert_eq!(successful(new_key(&admin, json!({})).await)["role"], "admin");
    assert_eq!(successful(new_key(&bound, json!({})).await)["from"], json!([OFFICE]));
    let narrower = successful(new_key(&bound, json!({"role": "viewer", "from": [INSIDE]})).await);
    assert_eq!((&narrower["role"], &narrower["from"]), (&json!("viewer"), &json!(["203.0.113.9/32"])));
    assert_problem(&new_key(&admin, json!({"role": "owner"})).await, 403, "wider than your own");
    assert_problem(&new_key(&admin, json!({"subject": "api_app:deploy"})).await, 403, "above your own");
    assert_problem(&new_key(&bound, json!({"from": [OFFICE, "0.0.0.0/0"]})).await, 403, "wider than your own");
    let unbounded = site.issue(&site.olga, "shop", "api_app:new").await.id;
    for (bearer, id) in [(&admin, &unbounded), (&bound, &wide.id)] {
        let rotation = portal(bearer, "POST", &format!("projects/shop/keys/{id}/rotate"), json!({})).await;
        assert_problem(&rotation, 403, "wider than your own");
    }
    let grant = async |bearer| portal(bearer, "PUT", "projects/shop/roles/api_app:new", json!({"role": "owner"})).await;
    assert_eq!(grant(&admin).await.status, 403);
    assert_problem(&grant(&bound).await, 403, "bound to addresses");

    // On its own port, the portal believes no header but one that the gate has signed.
    let voucher = format!("{INSIDE} {} {}", seconds_from_now(60), "0".repeat(64));
    let mut forged = site.direct("GET", "/tollbook/v1/me").bearer_auth(&bound).header("x-tollbook-source", voucher);
    for name in ["x-forwarded-for", "x-envoy-external-address", "x-real-ip"] {
        forged = forged.header(name, INSIDE);
    }
    assert_eq!(forged.reply().await.status, 401);

    stack.admin(&["role", "create", "billing"]).await;
    let billing = issue("billing", &["--role", "billing"]).await;
    assert_eq!(site.reason(stack.get("/db/shop/bills", &billing).await).await, "200 role_grant");
    assert_eq!(site.reason(stack.get("/db/shop", &billing).await).await, "403 key_role_lacks_permission");
    site.grant("shop", "api_app:deploy", "viewer").await;
    assert_eq!(site.reason(stack.get("/db/shop/bills", &billing).await).await, "403 permission_missing");
}

#[tokio::test]
async fn a_custom_role_as_a_cap_lends_nothing_of_that_role() {
    let with_refunds = |_: &TestIssuer| {
        let rule = "role == 'billing' ? query.kind != 'staff' : query.kind != 'large'";
        let refund = format!("permissions:\n  db.refund: {{role: viewer, also: [billing], require: \"{rule}\"}}");
        ROUTES.replace("permissions:", &refund)
            + "  - {operation: refund, method: GET, path: '/db/{p}/refund', permission: db.refund}"
    };
    let site = Site::start_with_routes(Stack::builder(), with_refunds).await;
    site.stack.admin(&["role", "create", "billing"]).await;
    site.grant("shop", "api_app:till", "operator").await;
    let key = site.command(&site.ada, "key issue api_app:till --project shop --role billing").await.success();
    let refunds = async || {
        let mut statuses = Vec::new();
        for kind in ["large", "staff", "small"] {
            statuses.push(site.stack.get(&format!("/db/shop/refund?kind={kind}"), &key).await.status);
        }
        (statuses, site.stack.backend.last_request().header("x-tollbook-role").unwrap().to_owned())
    };

    assert_eq!(refunds().await, (vec![403, 403, 200], "viewer".to_owned()));
    site.grant("shop", "api_app:till", "billing").await;
    assert_eq!(refunds().await, (vec![200, 403, 200], "billing".to_owned()));
}

#[tokio::test]
async fn an_old_secret_works_through_its_grace_and_no_forwarding_header_is_believed_by_default() {
    let site = Site::start_with(Stack::builder().env("TOLLBOOK_IMPORTED_KEY_PATTERN", "^sk_")).await;
    let stack = &site.stack;
    let Key { id, token: first } = site.issue(&site.olga, "shop", "api_app:till").await;
    site.grant("shop", "api_app:till", "viewer").await;
    let credential = async |bearer: &str| {
        let reply = stack.get("/db/shop", bearer).await;
        let row = stack.audit_row(reply.event_id()).await;
        row.authentication_id.unwrap_or_else(|| row.reasons[0].clone())
    };
    let version = |number: u8| format!("api_credential:{id}:{number}");

    let rotated =
        site.ok(&site.olga, "POST", &format!("projects/shop/keys/{id}/rotate"), json!({"grace": "24h"})).await;
    let second = text(&rotated["token"]);
    for _ in 0..2 {
        assert_eq!((credential(&first).await, credential(&second).await), (version(1), version(2)));
    }
    assert!(stack.admin(&["key", "show", &id]).await.contains("works until"));
    assert_eq!(credential(&format!("ql3c_{id}_{}", base64url([1; 32]))).await, "key_secret_mismatch");

    let third = stack.admin(&["key", "rotate", &id, "--grace", "2s"]).await;
    assert_eq!(credential(&first).await, "key_secret_mismatch");
    // Nothing changes in the database, and the gate remembers the caller.
    eventually("the grace to end", async || stack.get("/db/shop", &second).await.status == 401).await;
    assert_eq!(credential(&third).await, version(3));

    let fourth = stack.admin(&["key", "rotate", &id, "--grace", "1y"]).await;
    assert_eq!((credential(&third).await, credential(&fourth).await), (version(3), version(4)));
    let outlasts = "SELECT max(grace_until) > max(expires_at) FROM ql3.api_credentials";
    assert!(!stack.postgres.value::<bool>(outlasts, &[]).await);
    stack.admin(&["key", "revoke", &id]).await;
    assert_eq!(
        (credential(&third).await, credential(&fourth).await),
        ("key_secret_mismatch".into(), "key_revoked".into())
    );

    // Another system's token has a grace too, and its pepper is needed for as long.
    let file = stack.files.write("keys.csv", "credential_id,subject,token,expires_at\nold,api_app:till,sk_1,never\n");
    let admin = |args: &[&str]| stack.postgres.tollbook(Role::Admin, args).env("TOLLBOOK_IMPORTED_KEY_PATTERN", "^sk_");
    admin(&["key", "import", &file]).await.success();
    let file = "credential_id,subject,token,expires_at,project\ntheirs,api_app:customer,sk_2,never,shop\n";
    admin(&["key", "import", &stack.files.write("customers.csv", file)]).await.success();
    let through_portal = |args: &[&str]| {
        let url = format!("http://{}", stack.envoy.address);
        tollbook(args).env("TOLLBOOK_URL", url).env("TOLLBOOK_API_TOKEN", &site.olga)
    };
    assert!(
        through_portal(&["key", "rotate", "theirs", "--grace", "1h"]).await.stderr.contains("old token works until")
    );
    let issue = ["key", "issue", "api_app:customer", "--project", "shop", "--role", "viewer", "--from", OFFICE];
    assert!(through_portal(&issue).await.stderr.contains("at most viewer, only from 203.0.113.0/24"));
    admin(&["key", "rotate", "old", "--grace", "1h ago"]).await.failure(2);
    let pepper = tollbook(&["pepper", "generate"]).await.success();
    admin(&["key", "rotate", "old", "--grace", "1h"]).env("TOLLBOOK_PEPPER", &pepper).await.success();
    assert_eq!(credential("sk_1").await, "api_credential:old:1");
    admin(&["pepper", "status"]).env("TOLLBOOK_PEPPER", &pepper).await.failure(3);

    let bound = stack.admin(&["key", "issue", "api_app:till", "--from", OFFICE]).await;
    assert_eq!(site.reason_from(INSIDE, &bound).await, "401 key_address_refused");
    let local = stack.admin(&["key", "issue", "api_app:till", "--from", "127.0.0.0/8"]).await;
    assert_eq!(site.reason_from(INSIDE, &local).await, "200 role_grant");
    site.read(&local, "me").await;
}
