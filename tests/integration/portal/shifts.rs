//! Asking for a role for a shift, and handing out custom roles.

use super::*;

const FILE: &str = r#"version: 1
roles: [billing]
projects:
  shop:
    grants:
      - {to: "user:sso:ada", role: admin}
      - {to: "user:sso:olga", role: owner}
      - {to: "user:sso:sam", role: viewer}
    eligible:
      - {to: "group:sso:sre", role: admin, for: 4h, approvers: "group:sso:sre"}
      - {to: "user:sso:sam", role: billing, for: 1h, approvers: "user:sso:olga"}
"#;

async fn apply(site: &Site, file: &str) -> Output {
    site.stack.postgres.tollbook(Role::Admin, &["access", "apply", "-"]).stdin(file).await
}

/// A command with no database login.
fn signed_in(site: &Site, token: &str, line: &str) -> Invocation {
    let url = site.stack.request("GET", "/").build().unwrap().url().origin().ascii_serialization();
    tollbook(&line.split(' ').collect::<Vec<_>>()).env("TOLLBOOK_URL", url).env("TOLLBOOK_API_TOKEN", token)
}

async fn roles(site: &Site, token: &str) -> Vec<String> {
    column(&site.read(token, "me").await["roles"], "role")
}

#[tokio::test]
async fn a_member_asks_another_approves_and_the_shift_outlives_an_apply_but_not_its_end() {
    let (sender, mut told) = tokio::sync::mpsc::unbounded_channel();
    let chat =
        Backend::serving(axum::Router::new().fallback(async move |body: String| sender.send(body).unwrap())).await;
    let builder = Stack::builder().env("TOLLBOOK_APPROVAL_WEBHOOK_URL", format!("http://{}", chat.address));
    let site = &Site::start_with(builder.env("TOLLBOOK_APPROVAL_WEBHOOK_SECRET", "0123456789abcdef".repeat(4))).await;
    let [sam, sue] = ["sam", "sue"].map(|name| site.issuer.token_with(name, json!({"groups": ["sre"]})));
    let request = |token: &str, what: &str| signed_in(site, token, &format!("role request shop {what} --reason INC-7"));
    let decide = |token: &str, verb: &str, id: &str| signed_in(site, token, &format!("approval {verb} {id}"));
    apply(site, FILE).await.success();

    assert!(request(&site.bea, "admin").await.failure(3).contains("not eligible for admin in project shop"));
    assert!(request(&sam, "owner").await.failure(3).contains("you may ask for admin, billing"));
    assert!(request(&sam, "admin --for 5h").await.failure(2).contains("4h at most"));
    assert!(request(&site.stack.issue_key("user:sso:sam").await, "billing").await.failure(3).contains("sign in"));
    assert_problem(
        &site.send(&sam, "POST", "projects/shop/role-requests", json!({"role": "admin"})).await,
        400,
        "reason",
    );
    let by_login = site.stack.postgres.tollbook(Role::Admin, &["role", "request", "shop", "admin", "--reason", "x"]);
    assert!(by_login.await.stderr.contains("tollbook login"));

    let id = request(&sam, "admin").await.success();
    assert_eq!(request(&sam, "admin").await.success(), id);
    let notice = eventually_some("the webhook is told", async || told.try_recv().ok()).await;
    assert!(
        notice.contains("`user:sso:sam` asks for the role `admin` in project `shop`") && notice.contains(&id),
        "{notice}"
    );
    // Sue has no role in the project.
    assert_eq!(site.list(&sue, "approvals?state=pending", "id").await, [id.as_str()]);
    assert!(decide(&sue, "show", &id).await.success().contains("INC-7"));
    assert!(decide(&sam, "grant", &id).await.failure(3).contains("your own request"));
    assert!(decide(&site.olga, "grant", &id).await.failure(3).contains("only group:sso:sre"));
    for verb in ["show", "grant", "deny"] {
        assert!(decide(&site.bea, verb, &id).await.failure(3).contains("no approval"));
    }
    assert_eq!(
        (site.get(&sam, "projects/shop/keys").await.status, roles(site, &sam).await),
        (403, vec!["viewer".into()])
    );

    assert!(decide(&sue, "grant", &id).await.stderr.contains("user:sso:sam has the role admin in project shop"));
    assert_eq!(site.get(&sam, "projects/shop/keys").await.status, 200);
    let shift = site.read(&site.olga, "projects/shop/roles/user:sso:sam").await;
    assert_eq!((&shift["granted_by"], &shift["beside"][0]["role"]), (&json!("user:sso:sue"), &json!("viewer")));
    let [end, start] = ["expires_at", "changed_at"].map(|name| text(&shift[name]).parse::<jiff::Timestamp>().unwrap());
    assert_eq!((end.duration_since(start).as_secs() + 600) / 3600, 4);
    assert_eq!(successful(site.try_issue(&sam, "shop", "api_app:fix").await)["expires_at"], shift["expires_at"]);
    let report = site.stack.postgres.tollbook(Role::Auditor, &["access", "report", "--project", "shop"]).await;
    assert!(
        report.stdout.contains("INC-7") && report.stderr.contains("group:sso:sre may ask for admin"),
        "{}",
        report.stderr
    );

    // The shift holds only while his token lists the group, also once a later grant stands beside it.
    let left = site.issuer.token_with("sam", json!({"groups": ["sales"]}));
    for verb in ["", "PUT", "DELETE"] {
        if !verb.is_empty() {
            site.ok(&site.olga, verb, "projects/shop/roles/user:sso:sam", json!({"role": "billing"})).await;
        }
        for (token, status) in [(&sam, 200), (&left, 403)] {
            assert_eq!(site.get(token, "projects/shop/keys").await.status, status, "{verb}");
            assert_eq!(roles(site, token).await[0], if status == 200 { "admin" } else { "viewer" });
        }
    }
    assert_eq!(site.stack.get("/db/shop", &left).await.status, 200);

    // Being an approver of shifts opens no other approval.
    let held = text(&site.stack.send("POST", "/db/shop/drop", &site.ada).await.json()["approval_id"]);
    assert_problem(&site.get(&sue, &format!("approvals/{held}/review")).await, 404, "no approval");
    assert_problem(&site.send(&sue, "POST", &format!("approvals/{held}/grant"), json!({})).await, 404, "no approval");
    assert_eq!(site.list(&sue, "approvals", "id").await, [id.as_str()]);

    assert!(apply(site, FILE).await.stderr.contains("Nothing changed"));
    assert_eq!(roles(site, &sam).await, ["admin"]);
    assert!(!site.stack.admin(&["access", "export"]).await.contains("expires"));
    site.stack
        .postgres
        .execute("UPDATE ql3.project_role_bindings SET expires_at = now() WHERE eligible_as IS NOT NULL")
        .await;
    assert_eq!(
        (site.get(&sam, "projects/shop/keys").await.status, site.stack.get("/db/shop", &sam).await.status),
        (403, 200)
    );
    assert!(decide(&sue, "grant", &id).await.stderr.contains("Nothing changed"));
    assert!(apply(site, FILE).await.stderr.contains("Nothing changed"));

    let denied = request(&sam, "admin").await.success();
    decide(&sue, "deny", &denied).await.success();
    assert_eq!(column(&site.read(&sam, "me").await["role_requests"], "state"), ["denied", "used"]);

    // The line that allowed a shift takes it along, and any request that waits.
    decide(&site.olga, "grant", &request(&sam, "billing --for 10m").await.success()).await.success();
    decide(&sam, "grant", &request(&sue, "admin").await.success()).await.success();
    let waiting = request(&sam, "admin").await.success();
    let without: Vec<_> = FILE.lines().filter(|line| !line.contains("sre")).collect();
    assert!(apply(site, &without.join("\n")).await.success().contains("- user:sso:sue in shop: admin until"));
    assert!(decide(&site.root, "grant", &waiting).await.failure(3).contains("expired"));
    assert_eq!((roles(site, &sue).await.len(), roles(site, &sam).await), (0, vec!["viewer".into(), "billing".into()]));
    site.ok(&site.olga, "DELETE", "projects/shop/roles/user:sso:sam", json!({})).await;
    assert!(roles(site, &sam).await.is_empty());

    let waiting = request(&sam, "billing").await.success();
    site.stack.admin(&["project", "archive", "shop"]).await;
    assert!(decide(&site.root, "grant", &waiting).await.failure(3).contains("archived"));
    assert!(request(&sam, "billing").await.failure(3).contains("archived"));
    site.stack.admin(&["project", "restore", "shop"]).await;

    // Someone who is shut out while their request waits gets nothing.
    let waiting = request(&sam, "billing").await.success();
    for verbs in [&["disable"][..], &["enable", "sign-out"]] {
        for verb in verbs {
            site.stack.admin(&["subject", verb, "user:sso:sam"]).await;
        }
        assert!(decide(&site.olga, "grant", &waiting).await.failure(3).contains("since asking"));
        let review = site.read(&site.olga, &format!("approvals/{waiting}/review")).await;
        assert!(text(&review["cannot_grant"]).contains("since asking"));
    }
    site.stack.postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    site.stack.postgres.tollbook(Role::Auditor, &["audit", "verify"]).await.success();
}

#[tokio::test]
async fn neither_a_custom_role_nor_an_eligibility_widens_the_reach_of_whoever_hands_it_out() {
    let site = &Site::start().await;
    let (ada, olga) = (&site.ada, &site.olga);
    let put = async |bearer: &str, grantee: &str, body: Value| {
        site.send(bearer, "PUT", &format!("projects/shop/roles/{grantee}"), body).await
    };
    let apply = |token: &str, file: String| signed_in(site, token, "access apply -").stdin(file);

    assert!(apply(olga, FILE.into()).await.failure(3).contains("ask an administrator to create it"));
    assert!(signed_in(site, olga, "role create billing").await.stderr.contains("it takes a portal administrator"));
    signed_in(site, &site.root, "role create billing").await.success();
    assert!(signed_in(site, olga, "role list --custom").await.success().contains("billing"));
    assert_problem(&put(olga, "api_app:books", json!({"role": "biling"})).await, 400, "admin, owner, billing");

    // The role may have a permission that an admin lacks, so an admin gets no key for its holder.
    let key = site.issue(ada, "shop", "api_app:books").await;
    for role in ["billing", "viewer"] {
        successful(put(olga, "api_app:books", json!({"role": role})).await);
    }
    assert_problem(&site.try_issue(ada, "shop", "api_app:books").await, 403, "has the role billing");
    assert_problem(
        &site.send(ada, "POST", &format!("projects/shop/keys/{}/rotate", key.id), json!({})).await,
        403,
        "billing",
    );
    site.issue(olga, "shop", "api_app:books").await;
    assert_eq!(site.get(&key.token, "projects/shop/keys").await.status, 403);
    signed_in(site, olga, "role revoke shop api_app:books billing").await.success();
    site.issue(ada, "shop", "api_app:books").await;

    // An owner through a group, and one for a while.
    successful(put(olga, "group:sso:leads", json!({"role": "owner"})).await);
    let end =
        successful(put(olga, "user:sso:ada", json!({"role": "owner", "expires": "1h"})).await)["expires_at"].clone();
    let lee = site.issuer.token_with("lee", json!({"groups": ["leads"]}));
    assert_problem(&put(&lee, "user:sso:lee", json!({"role": "billing"})).await, 403, "comes from a group");
    assert_eq!(successful(put(ada, "user:sso:ada", json!({"role": "billing"})).await)["expires_at"], end);
    let exported = signed_in(site, olga, "access export --project shop").await.success();
    let with = |to: &str, approvers: &str| {
        format!("{exported}\n    eligible: [{{to: '{to}', role: owner, for: 1h, approvers: '{approvers}'}}]")
    };
    assert!(apply(ada, with("group:sso:sre", "group:sso:sre")).await.failure(3).contains("outlast"));
    for file in [with("user:sso:lee", "group:sso:sre"), with("group:sso:sre", "user:sso:lee")] {
        assert!(apply(&lee, file).await.failure(3).contains("comes from a group"));
    }
    apply(&lee, with("group:sso:sre", "user:sso:olga")).await.success();
    assert!(signed_in(site, ada, "role list --eligible --project shop").await.success().contains("group:sso:sre"));

    // An owner for a shift cannot turn it into a grant, which would outlive the group and the eligibility.
    let sam = site.issuer.token_with("sam", json!({"groups": ["sre"]}));
    let asked = site.ok(&sam, "POST", "projects/shop/role-requests", json!({"role": "owner", "reason": "INC-8"})).await;
    site.ok(olga, "POST", &format!("approvals/{}/grant", text(&asked["id"])), json!({})).await;
    assert_problem(&put(&sam, "user:sso:sam", json!({"role": "owner", "expires": "59m"})).await, 403, "or a shift");
    let explain = async |groups: &[&str]| {
        let line = [&["explain", "GET", "/tollbook/v1/projects/shop/keys", "--as", "user:sso:sam"], groups].concat();
        let command = tollbook(&line).variables(&site.stack.variables);
        command.env("TOLLBOOK_DATABASE_URL", site.stack.postgres.url(Role::Admin)).await
    };
    let unseen = explain(&[]).await;
    assert!(unseen.stdout.contains("counts only with --group"), "{unseen:?}");
    assert!(explain(&["--group", "sre"]).await.success().contains("owner until"));

    // A grant on the terms of a shift is a grant, and no longer depends on the group.
    let end = site.read(olga, "projects/shop/roles/user:sso:sam").await["expires_at"].clone();
    successful(put(olga, "user:sso:sam", json!({"role": "owner", "expires": end})).await);
    assert_eq!(roles(site, &site.issuer.token_with("sam", json!({"groups": []}))).await[0], "owner");
}
