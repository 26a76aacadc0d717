//! One person under several names: at two gates that remember them, and in the portal.

use super::*;

/// `web` and `mcp` name people as `sso` does. `api` has Okta's habit, and `ci` and `partner` have other people.
fn routes(issuer: &TestIssuer) -> String {
    let shared = format!("url: '{}', ca_file: '{}'", issuer.url, issuer.ca_file);
    format!(
        "version: 1
issuers:
  - {{name: web, {shared}, audiences: [web]}}
  - {{name: api, {shared}, audiences: [api], tokens: access, person_claim: uid}}
  - {{name: mcp, {shared}, audiences: [mcp], tokens: access, subject_type: agent}}
  - {{name: aide, {shared}, audiences: [aide], tokens: access, subject_type: agent, acts_for: sso, groups_claim: scope,
      subject_claim: client_id, person_claim: sub}}
  - {{name: ci, {shared}, audiences: [ci], tokens: access, subject_type: api_app}}
  - {{name: partner, url: partner, jwks_url: '{}/keys', ca_file: '{}', audiences: [partner]}}
permissions:
  db.read: {{role: viewer, read_only: true}}
  db.plan: {{role: operator, read_only: true}}
  db.drop: {{role: operator, approval: everyone}}
defaults: {{project_param: p}}
routes:
  - {{operation: table.list, method: GET, path: '/db/{{p}}', permission: db.read}}
  - {{operation: table.plan, method: GET, path: '/db/{{p}}/plan', permission: db.plan}}
  - {{operation: table.drop, method: POST, path: '/db/{{p}}/drop', permission: db.drop}}
",
        issuer.url, issuer.ca_file
    )
}

async fn site() -> Site {
    Site::start_with_routes(Stack::builder().replicas(2), routes).await
}

impl Site {
    /// Ada's token for an entry, whose audience is its name.
    fn adas(&self, entry: &str, changes: Value) -> String {
        let own = match entry {
            "sso" => json!({}),
            "api" => json!({"aud": entry, "sub": "ada@example.com", "uid": "ada"}),
            "partner" => json!({"aud": entry, "iss": "partner"}),
            _ => json!({"aud": entry, "client_id": "claude"}),
        };
        self.issuer.token_with("ada", merged(merged(self.issuer.claims("ada"), own), changes))
    }

    /// The one reason that both gates give. An admitted caller is asked for until each has remembered it.
    async fn verdict(&self, path: &str, bearer: &str) -> String {
        let mut reasons = Vec::new();
        for gate in self.stack.other_gates.iter().chain([&self.stack.gate]).cycle().take(6) {
            gate.check(check_request("GET", path, &[("authorization", &format!("Bearer {bearer}"))])).await;
            let last = "SELECT reasons[1] FROM ql3.security_audit_events ORDER BY occurred_at DESC LIMIT 1";
            reasons.push(self.stack.postgres.value::<String>(last, &[]).await);
        }
        reasons.dedup();
        reasons.join(" then ")
    }

    async fn assert_verdicts(&self, bearers: &[&String], expected: &str) {
        for (place, bearer) in bearers.iter().enumerate() {
            assert_eq!(self.verdict("/db/shop", bearer).await, expected, "bearer {place}");
        }
    }

    async fn lookups(&self) -> f64 {
        self.stack.gate.metric("tollbook_batch_size_sum", &[r#"statement="lookup""#]).await
    }
}

#[tokio::test]
async fn a_lock_out_or_a_sign_out_under_one_name_holds_for_the_whole_person() {
    let site = site().await;
    let stack = &site.stack;
    let [sso, web, api, agent, job, stranger] =
        ["sso", "web", "api", "mcp", "ci", "partner"].map(|entry| site.adas(entry, json!({})));
    assert_eq!(site.verdict("/db/shop", &web).await, "subject_unbound", "names never share a grant");
    for name in ["user:web:ada", "user:api:ada@example.com", "agent:mcp:ada", "api_app:ci:ada", "user:partner:ada"] {
        site.grant("shop", name, "viewer").await;
    }
    let key = stack.admin(&["key", "issue", "user:api:ada@example.com", "--id", "adas"]).await;
    let agents_key = stack.admin(&["key", "issue", "agent:mcp:ada"]).await;
    let (hers, others) = ([&sso, &web, &api, &agent, &key, &agents_key], [&job, &stranger, &site.olga]);
    site.assert_verdicts(&hers, "role_grant").await;
    let before = site.lookups().await;
    site.assert_verdicts(&hers, "role_grant").await;
    assert_eq!(site.lookups().await, before, "she is remembered");

    for (disabled, enabled) in [("user:sso:ada", "user:web:ada"), ("user:api:ada@example.com", "user:sso:ada")] {
        let told = stack.postgres.tollbook(Role::Admin, &["subject", "disable", disabled]).await;
        assert!(["user:web:ada", "agent:mcp:ada"].iter().all(|name| told.stderr.contains(name)), "{told:?}");
        site.assert_verdicts(&hers, "subject_disabled").await;
        site.assert_verdicts(&others, "role_grant").await;
        assert_eq!(site.direct("GET", "/tollbook/v1/me").bearer_auth(&sso).reply().await.status, 401);
        assert_eq!(site.read(&site.root, "keys/adas").await["status"], "subject_disabled");
        assert!(stack.admin(&["subject", "show", "user:web:ada"]).await.contains(&format!("disabled as {disabled}")));
        let report: Value = serde_json::from_str(&stack.admin(&["access", "report", "--json"]).await).unwrap();
        let shut_out = report["items"].as_array().unwrap().iter().filter(|it| it["status"] == "subject_disabled");
        assert_eq!(shut_out.count(), 4, "{report}");
        let refused = stack.postgres.tollbook(Role::Admin, &["key", "issue", "user:web:ada"]).await;
        assert!(refused.failure(3).contains(&format!("{disabled} is disabled")));
        let told = tollbook(&["explain", "GET", "/db/shop"]).variables(&stack.variables).stdin(web.clone()).await;
        assert!(told.stdout.contains(&format!("subject enable {disabled}")), "{told:?}");
        // A gate of the last release knows nothing of people, and is told that the subject is disabled.
        let older = "SELECT subject_state FROM ql3.look_up_facts_v2('{NULL}', '{agent}', '{mcp:ada}', '{shop}', NULL)";
        assert_eq!(stack.postgres.value::<String>(older, &[]).await, "disabled");

        stack.admin(&["subject", "enable", enabled]).await;
        site.assert_verdicts(&hers, "role_grant").await;
    }

    stack.admin(&["subject", "disable", "agent:mcp:ada"]).await;
    site.assert_verdicts(&[&agent, &agents_key], "subject_disabled").await;
    site.assert_verdicts(&[&sso, &web, &api, &key], "role_grant").await;
    stack.admin(&["subject", "enable", "agent:mcp:ada"]).await;
    site.assert_verdicts(&[&site.adas("api", json!({"uid": null}))], "token_malformed").await;

    let signed_out = site.ok(&site.root, "POST", "subjects/user:web:ada/sign-out", json!({})).await;
    let moment: jiff::Timestamp = text(&signed_out["signed_out_at"]).parse().unwrap();
    let undated = site.issuer.token_with("ada", json!({"iat": null}));
    site.assert_verdicts(&[&sso, &web, &api, &agent, &undated], "token_signed_out").await;
    site.assert_verdicts(&[&key, &agents_key, &job, &stranger], "role_grant").await;
    assert_eq!(site.direct("GET", "/tollbook/v1/me").bearer_auth(&sso).reply().await.status, 401);
    let fresh = ["sso", "api", "mcp"].map(|entry| site.adas(entry, json!({"iat": moment.as_second() + 1})));
    site.assert_verdicts(&fresh.each_ref(), "role_grant").await;
    // The new token has left facts in the cache that the old one finds too.
    site.assert_verdicts(&[&sso], "token_signed_out").await;
    let older = "SELECT subject_version FROM ql3.look_up_facts_v2('{NULL}', '{user}', '{sso:ada}', '{shop}', NULL)";
    assert_eq!(stack.postgres.value::<i32>(older, &[]).await, 0);

    stack.admin(&["subject", "sign-out", "user:sso:olga", "--reason", "moved team"]).await;
    site.assert_verdicts(&[&site.olga], "token_signed_out").await;
    assert!(stack.admin(&["subject", "show", "user:sso:olga"]).await.contains("subject.signout"));
    stack.postgres.tollbook(Role::Admin, &["subject", "sign-out", "api_app:billing"]).await.failure(2);
    let unseen = stack.postgres.tollbook(Role::Admin, &["subject", "disable", "user:api:bo@example.com"]).await;
    assert!(unseen.stderr.contains("OTHER NAMES STILL WORK"), "{unseen:?}");
    let own = site.send(&site.root, "POST", "subjects/user:web:root/disable", json!({})).await;
    assert_problem(&own, 403, "that is you");

    // Only a token tells whose this key is.
    site.grant("shop", "user:api:di@example.com", "viewer").await;
    let untied = stack.admin(&["key", "issue", "user:api:di@example.com"]).await;
    stack.admin(&["subject", "disable", "user:sso:di"]).await;
    site.assert_verdicts(&[&untied], "role_grant").await;
    let telling = site.adas("api", json!({"sub": "di@example.com", "uid": "di"}));
    site.assert_verdicts(&[&telling, &untied], "subject_disabled").await;

    // The token also tells that a name which both gates remember is a disabled person's.
    site.grant("shop", "user:sso:bo", "viewer").await;
    let bos = site.issuer.token_with("bo", json!({}));
    site.assert_verdicts(&[&bos], "role_grant").await;
    let telling = site.adas("api", json!({"sub": "bo@example.com", "uid": "bo"}));
    site.assert_verdicts(&[&telling, &bos], "subject_disabled").await;

    // As after a restore from before the entries were noted.
    stack.admin(&["subject", "disable", "user:sso:cy"]).await;
    stack.postgres.execute("TRUNCATE ql3.issuer_entries, ql3.person_links").await;
    site.assert_verdicts(&[&site.adas("api", json!({"sub": "cy@example.com", "uid": "cy"}))], "subject_disabled").await;
}

#[tokio::test]
async fn a_check_that_spans_a_reload_leaves_no_facts_of_the_old_issuers() {
    let without_web = |issuer: &TestIssuer| routes(issuer).replace("name: web", "name: old");
    let site = Site::start_with_routes(Stack::builder(), without_web).await;
    let (stack, token) = (&site.stack, site.adas("sso", json!({})));
    stack.admin(&["limit", "set", "user:sso:ada", "99/d"]).await;
    stack.admin(&["subject", "disable", "user:web:ada"]).await;
    assert_eq!(stack.get("/db/shop", &site.olga).await.status, 200);
    // Her commit waits for this, and the reload's does not.
    let holder = stack.postgres.connect(Role::Owner).await;
    holder.batch_execute("BEGIN; LOCK ql3.limit_usage").await.unwrap();

    let (before, request) = (site.lookups().await, stack.request("GET", "/db/shop").bearer_auth(&token));
    let spanning = tokio::spawn(request.reply());
    eventually("she is looked up", async || site.lookups().await > before).await;
    stack.files.write("routes.yaml", routes(&site.issuer));
    stack.gate.signal(Signal::SIGHUP);
    let is_noted = "SELECT EXISTS (SELECT FROM ql3.issuer_entries WHERE name = 'web')";
    eventually("the new entry is in force", async || stack.postgres.value(is_noted, &[]).await).await;
    holder.batch_execute("COMMIT").await.unwrap();
    spanning.await.unwrap();

    site.assert_verdicts(&[&token], "subject_disabled").await;
}

#[tokio::test]
async fn a_person_decides_their_agents_request_but_not_their_own_and_caps_an_agent_that_acts_for_them() {
    let site = site().await;
    let stack = &site.stack;
    let decide = async |asker: &str| {
        let id = text(&stack.send("POST", "/db/shop/drop", asker).await.json()["approval_id"]);
        site.send(&site.ada, "POST", &format!("projects/shop/approvals/{id}/grant"), json!({})).await
    };
    for name in ["user:api:ada@example.com", "agent:mcp:ada", "agent:aide:claude"] {
        site.grant("shop", name, "owner").await;
    }
    assert_problem(&decide(&site.adas("api", json!({}))).await, 403, "your own request");
    successful(decide(&site.adas("mcp", json!({}))).await);
    site.grant("bank", "group:sso:leads", "owner").await;
    let lead = site.adas("sso", json!({"groups": ["leads"]}));
    let to_herself = site.send(&lead, "PUT", "projects/bank/roles/user:api:ada@example.com", json!({"role": "owner"}));
    assert_problem(&to_herself.await, 403, "comes from a group");

    // One agent serves Ada, who is an admin, and Vic, who has no role.
    let (for_ada, for_vic) = (site.adas("aide", json!({})), site.adas("aide", json!({"sub": "vic"})));
    let reply = stack.get("/db/shop/plan", &for_ada).await;
    let named = "SELECT details ->> 'acts_for' FROM ql3.security_audit_events WHERE event_id = $1";
    assert_eq!(stack.postgres.value::<String>(named, &[&reply.event_id()]).await, "user:sso:ada");
    assert_eq!(stack.backend.last_request().header("x-tollbook-role"), Some("admin"));
    assert_eq!(site.verdict("/db/shop/plan", &for_ada).await, "role_grant");
    assert_eq!(site.verdict("/db/shop", &for_vic).await, "person_lacks_permission");
    assert_eq!(site.verdict("/db/bank", &site.adas("aide", json!({"sub": "bea"}))).await, "subject_unbound");
    let told = tollbook(&["explain", "GET", "/db/shop"]).variables(&stack.variables).stdin(for_vic.clone()).await;
    assert!(told.stdout.contains("role grant shop user:sso:vic viewer"), "{told:?}");

    site.grant("shop", "user:sso:ada", "viewer").await;
    assert_eq!(site.verdict("/db/shop/plan", &for_ada).await, "person_lacks_permission");
    assert_eq!(site.verdict("/db/shop", &for_ada).await, "role_grant");

    site.grant("shop", "group:sso:sre", "operator").await;
    let in_group = site.adas("aide", json!({"groups": ["sre"]}));
    assert_eq!(site.verdict("/db/shop/plan", &in_group).await, "role_grant");
    assert_eq!(
        site.verdict("/db/shop/plan", &site.adas("aide", json!({"scope": "sre"}))).await,
        "person_lacks_permission"
    );
    stack.admin(&["role", "revoke", "shop", "group:sso:sre"]).await;
    assert_eq!(site.verdict("/db/shop/plan", &in_group).await, "person_lacks_permission");

    // The admission ends with the person's role.
    stack.admin(&["role", "grant", "shop", "user:sso:vic", "viewer", "--expires", "3s"]).await;
    eventually("the person's role to end", async || stack.get("/db/shop", &for_vic).await.status == 403).await;

    stack.admin(&["subject", "disable", "user:sso:olga"]).await;
    site.assert_verdicts(&[&site.adas("aide", json!({"sub": "olga"}))], "subject_disabled").await;
    site.assert_verdicts(&[&for_ada], "role_grant").await;
    let key = stack.admin(&["key", "issue", "agent:aide:claude"]).await;
    site.assert_verdicts(&[&key], "person_lacks_permission").await;
}

#[tokio::test]
async fn settings_that_leave_a_person_in_doubt_are_named() {
    let files = scratch();
    let keys = files.write("keys.json", json!({"keys": [SigningKey::generate("ES256", "k").jwk()]}).to_string());
    let registry = |entries: &[(&str, &str)], access: &str| {
        let entry = |(place, (url, rest)): (usize, &(&str, &str))| {
            format!("  - {{name: e{place}, url: '{url}', jwks_file: '{keys}', audiences: [a{place}], {rest}}}\n")
        };
        let entries: String = entries.iter().enumerate().map(entry).collect();
        let issuers = if entries.is_empty() { entries } else { format!("issuers:\n{entries}") };
        files.write(
            "routes.yaml",
            format!("version: 1\n{issuers}routes: [{{operation: a, method: GET, path: /, access: {access}}}]"),
        )
    };
    let (okta, entra, other) =
        ("https://acme.okta.com/oauth2/default", "https://login.microsoftonline.com/t/v2.0", "https://id.test");
    for (url, one, another, level, words) in [
        (okta, "tokens: id", "tokens: access", "fault", "to uid"),
        (okta, "tokens: id", "tokens: access, person_claim: uid", "ok", "e1 by uid"),
        (entra, "tokens: id", "tokens: access", "fault", "to oid"),
        (entra, "subject_claim: oid", "person_claim: oid", "ok", "e0 by oid"),
        (other, "tokens: id", "subject_claim: email", "fault", "the other by `email`"),
        (other, "person_claim: sub", "person_claim: user_id", "ok", "e1 by user_id"),
        (other, "tokens: id", "tokens: access, subject_type: agent", "ok", "e1 by sub"),
    ] {
        let told = tollbook(&["doctor", "--json"])
            .env("TOLLBOOK_ROUTES", registry(&[(url, one), (url, another)], "public"))
            .await;
        let report: Value = serde_json::from_str(&told.stdout).unwrap();
        let found = report["findings"].as_array().unwrap().iter().find(|it| it["check"] == "people").unwrap();
        assert!(found["level"] == level && found.to_string().contains(words), "{one}; {another}: {found}");
    }

    let agent = "subject_type: agent, acts_for: e0";
    for (entries, words) in [
        (&[(other, "acts_for: sso")][..], "caps agents"),
        (&[(other, "subject_type: api_app, person_claim: uid")], "no person's"),
        (&[(other, "subject_type: agent, acts_for: staff")], "no issuer"),
        (&[(other, agent)], "no users"),
        (&[(okta, "tokens: id"), (other, agent)], "another url"),
        (&[(other, "person_claim: uid"), (other, agent)], "not its subject's claim"),
    ] {
        let told = tollbook(&["routes", "check"]).env("TOLLBOOK_ROUTES", registry(entries, "public")).await;
        assert!(told.code != 0 && format!("{told:?}").contains(words), "{told:?}");
    }

    let sign_in = Variables::new().with("TOLLBOOK_OIDC_ISSUER", other).with("TOLLBOOK_OIDC_CLIENT_ID", "portal");
    // A gate gets as far as its port, which is taken, only if the settings are good.
    let (taken, database) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), free_port());
    let sign_in = sign_in
        .with("TOLLBOOK_LISTEN", taken.local_addr().unwrap())
        .with("TOLLBOOK_DATABASE_URL", format!("postgres://gate@{}/tollbook", database.address()));
    for (access, variable) in [("public", "TOLLBOOK_LISTEN"), ("console", "TOLLBOOK_OIDC_ALLOWED_GROUPS")] {
        let told = tollbook(&["serve"]).variables(&sign_in).env("TOLLBOOK_ROUTES", registry(&[], access)).await;
        assert!(format!("{told:?}").contains(variable), "{told:?}");
    }
}
