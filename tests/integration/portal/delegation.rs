//! What a project's own people can hand out, and what they cannot.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_key_is_only_for_the_projects_own_program_and_works_only_there() {
    let site = Site::start().await;
    let (stack, ada, olga) = (&site.stack, &site.ada, &site.olga);
    let key = site.issue(ada, "shop", "api_app:till").await;
    site.grant("shop", "api_app:till", "viewer").await;
    site.grant("bank", "api_app:till", "owner").await;
    assert_eq!(stack.get("/db/shop", &key.token).await.status, 200);
    assert_eq!(stack.get("/db/bank", &key.token).await.status, 403);
    assert_eq!(column(&site.read(&key.token, "me").await["roles"], "project_id"), ["shop"]);
    let entry = &site.read(ada, &format!("projects/shop/history?key={}", key.id)).await["items"][0];
    assert_eq!((&entry["actor"], &entry["authentication_id"]), (&json!("user:sso:ada"), &json!("admin:portal")));

    // A role in the project makes nobody else's subject the project's, and the refusals are all alike.
    site.issue(&site.bea, "bank", "api_app:vault").await;
    stack.issue_key("api_app:shared").await;
    stack.grant("bank", "api_app:planned", "viewer").await;
    let mut refusals = Vec::new();
    for subject in ["api_app:vault", "api_app:shared", "api_app:planned", "api_app:ci:repo"] {
        let granted = site.ok(olga, "PUT", &format!("projects/shop/roles/{subject}"), json!({"role": "viewer"})).await;
        assert_eq!(granted["notes"], json!([]));
        refusals.push(site.try_issue(olga, "shop", subject).await);
        refusals.push(site.try_issue(&site.root, "shop", subject).await);
    }
    refusals.push(site.try_issue(olga, "shop", "api_app:ci:never-seen").await);
    for (alike, cause) in [(&refusals[..6], "outside the project"), (&refusals[6..], "with a colon")] {
        assert_problem(&alike[0], 403, cause);
        alike.iter().for_each(|refusal| assert_eq!(refusal.body, alike[0].body));
    }

    // The project is told whom its lists leave out, and only an administrator what they hold.
    stack.admin(&["limit", "set", "api_app:vault", "5/d"]).await;
    let (told, all) =
        (site.read(olga, "projects/shop/guests").await, site.read(&site.root, "projects/shop/guests").await);
    let programs = ["api_app:ci:repo", "api_app:planned", "api_app:shared", "api_app:vault"];
    assert_eq!(told, json!({"programs": programs, "keys": null, "limits": null, "is_complete": true}));
    assert_eq!(
        [column(&all["keys"], "subject"), column(&all["limits"], "subject")],
        [["api_app:shared"], ["api_app:vault"]]
    );
    assert!(!site.list(olga, "projects/shop/history", "action").await.contains(&"limit.set".to_owned()));
    for person in ["user:sso:olga", "user:new", "system:static-token"] {
        assert_problem(&site.try_issue(&site.root, "shop", person).await, 403, "for its programs");
    }
    site.ok(olga, "PUT", "projects/shop/roles/agent:fresh", json!({"role": "viewer"})).await;
    site.issue(ada, "shop", "agent:fresh").await;
    stack.issue_key("agent:fresh").await;
    assert_problem(&site.try_issue(ada, "shop", "agent:fresh").await, 403, "not a program");

    // With no key, a name is the project's only while all its live roles are there.
    let may_issue =
        async |bearer: &str, project: &str| site.try_issue(bearer, project, "api_app:moved").await.status == 200;
    site.grant("shop", "api_app:moved", "viewer").await;
    site.ok(olga, "DELETE", "projects/shop/roles/api_app:moved", json!({})).await;
    assert!(!may_issue(olga, "shop").await && !may_issue(&site.bea, "bank").await);
    site.grant("bank", "api_app:moved", "viewer").await;
    site.grant("shop", "api_app:moved", "viewer").await;
    assert!(!may_issue(olga, "shop").await && !may_issue(&site.bea, "bank").await);
    site.ok(olga, "DELETE", "projects/shop/roles/api_app:moved", json!({})).await;
    assert!(!may_issue(olga, "shop").await && may_issue(&site.bea, "bank").await);

    let act = async |bearer: &str, id: &str, verb: &str| {
        site.send(bearer, "POST", &format!("projects/shop/keys/{id}/{verb}"), json!({})).await
    };
    stack.admin(&["key", "issue", "user:sso:olga", "--project", "shop", "--id", "olgas"]).await;
    assert_problem(&act(ada, "olgas", "rotate").await, 403, "for its programs");
    site.grant("shop", "api_app:till", "owner").await;
    assert_problem(&site.try_issue(ada, "shop", "api_app:till").await, 403, "above your own");
    let refused = act(ada, &key.id, "rotate").await;
    assert_problem(&refused, 403, "above your own");
    // A read says so beforehand, and the audit afterwards.
    let path = format!("projects/shop/keys/{}", key.id);
    assert_eq!(site.read(ada, &path).await["cannot_rotate"], refused.json()["message"]);
    assert_eq!(site.read(olga, &path).await["cannot_rotate"], Value::Null);
    let admitted = site.read(ada, &format!("events/{}", refused.event_id())).await;
    let row = &site.read(olga, "projects/shop/events?reason=change_refused").await["items"][0];
    assert_eq!(row["outcome"], "denied");
    for field in ["request_id", "operation_id", "project_id", "subject_id", "authentication_id"] {
        assert_eq!(text(&row[field]), text(&admitted[field]), "{field}");
    }
    let as_request = site.read(olga, "projects/shop/events?reason=change_refused&only_requests=true").await;
    assert_eq!(as_request["items"], json!([]));
    let rotated = text(&successful(act(olga, &key.id, "rotate").await)["token"]);
    assert_eq!(
        (stack.get("/db/shop", &key.token).await.status, stack.get("/db/shop", &rotated).await.status),
        (401, 200)
    );
    successful(act(ada, &key.id, "revoke").await);
    assert_eq!(stack.get("/db/shop", &rotated).await.status, 401);

    let theirs = site.issue(&site.bea, "bank", "api_app:vault").await;
    stack.issue_key_with_id("api_app:till", "everywhere").await;
    for id in [theirs.id.as_str(), "everywhere", "never-made"] {
        let shown = site.get(olga, &format!("projects/shop/keys/{id}")).await;
        for reply in [shown, act(olga, id, "rotate").await, act(olga, id, "revoke").await] {
            assert_problem(&reply, 404, &format!("there is no key {id} in project shop"));
        }
    }
    assert_eq!(site.ok(&site.root, "POST", "keys/everywhere/revoke", json!({})).await["status"], "revoked");
    assert!(site.portal.log_line("a change was forbidden").await.contains("user:sso:olga"));
    assert!(!site.portal.log().contains(&key.token));

    // Only a program's own rotation can be repeated with the secret in its grace.
    let token =
        stack.admin(&["key", "issue", "api_app:self", "--id", "self", "--project", "shop", "--expires", "never"]).await;
    site.grant("shop", "api_app:self", "admin").await;
    let rotate =
        async |bearer: &str| site.send(bearer, "POST", "projects/shop/keys/self/rotate", json!({"grace": "1h"})).await;
    successful(rotate(token.trim()).await);
    let token = text(&successful(rotate(token.trim()).await)["token"]);
    successful(rotate(olga).await);
    assert_problem(&rotate(&token).await, 403, "outlast");
    stack.postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    stack.postgres.tollbook(Role::Auditor, &["audit", "verify"]).await.success();
}

#[tokio::test]
async fn a_programs_limit_role_and_key_come_in_any_order() {
    let site = Site::start().await;
    let orders = ["klr", "krl", "lkr", "lrk", "rkl", "rlk"];
    let set_up = async |order: &str| {
        let program = format!("api_app:{order}");
        for step in order.chars() {
            match step {
                'k' => drop(site.issue(&site.ada, "shop", &program).await),
                'l' => drop(site.ok(&site.root, "PUT", &format!("limits/{program}"), json!({"rates": ["5/d"]})).await),
                _ => site.stack.grant("shop", &program, "viewer").await,
            }
        }
        site.issue(&site.ada, "shop", &program).await;
        assert_problem(&site.try_issue(&site.bea, "bank", &program).await, 403, "not a program of project bank");
        program
    };
    let programs = join_all(orders.map(set_up)).await;
    assert_eq!(site.list(&site.ada, "projects/shop/limits", "subject").await, programs);
    let history = site.list(&site.ada, "projects/shop/history", "action").await;
    assert_eq!(history.iter().filter(|action| *action == "limit.set").count(), orders.len());
    assert_eq!(site.read(&site.ada, "projects/shop/guests").await["programs"], json!([]));
}

#[tokio::test]
async fn nothing_outlasts_the_role_of_whoever_hands_it_out() {
    let site = Site::start().await;
    let put = async |bearer: &str, grantee: &str, body: Value| {
        site.send(bearer, "PUT", &format!("projects/shop/roles/{grantee}"), body).await
    };
    let lasting = site.issue(&site.olga, "shop", "api_app:till").await;
    let on_call = site.issuer.token("tim");
    let end = successful(put(&site.olga, "user:sso:tim", json!({"role": "owner", "expires": "8h"})).await);
    let end = &end["expires_at"];
    assert!(end.is_string());
    for grantee in ["user:sso:tim", "user:sso:friend", "group:sso:%2Fteams%2Fa;b"] {
        assert_eq!(&successful(put(&on_call, grantee, json!({"role": "owner"})).await)["expires_at"], end);
    }
    // What someone has already is not handed out: it is neither shortened nor prolonged.
    let kept = successful(put(&on_call, "user:sso:olga", json!({"role": "owner"})).await);
    assert_eq!((&kept["effect"], &kept["expires_at"]), (&json!("unchanged"), &Value::Null));
    let week = successful(put(&site.olga, "user:sso:wes", json!({"role": "admin", "expires": "7d"})).await);
    for (grantee, role, ends) in [
        ("user:sso:wes", "admin", &week["expires_at"]),
        ("user:sso:wes", "viewer", &week["expires_at"]),
        ("user:sso:ada", "operator", &Value::Null),
        ("user:sso:ada", "admin", end),
        ("user:sso:olga", "billing", end),
    ] {
        site.ok(&site.root, "PUT", "custom-roles/billing", json!({})).await;
        assert_eq!(
            &successful(put(&on_call, grantee, json!({"role": role})).await)["expires_at"],
            ends,
            "{grantee} {role}"
        );
    }
    assert_eq!(site.list(&on_call, "projects/shop/roles?role=operator", "subject").await, ["user:sso:ada"]);
    assert_eq!(site.list(&on_call, "projects/shop/roles?search=TEAMS", "subject").await, ["group:sso:/teams/a;b"]);
    assert_eq!(&successful(site.try_issue(&on_call, "shop", "api_app:till").await)["expires_at"], end);
    let rotation = site.send(&on_call, "POST", &format!("projects/shop/keys/{}/rotate", lasting.id), json!({})).await;
    assert_problem(&rotation, 403, "outlast");
    assert_eq!(site.read(&lasting.token, "me").await["subject"], "api_app:till");

    // The program's role lasts, but the key that the shift got for it does not.
    successful(put(&site.olga, "api_app:till", json!({"role": "owner"})).await);
    let borrowed = site.issue(&on_call, "shop", "api_app:till").await.token;
    assert_eq!(&successful(site.try_issue(&borrowed, "shop", "api_app:till").await)["expires_at"], end);
    assert_eq!(&successful(put(&borrowed, "user:sso:tim", json!({"role": "owner"})).await)["expires_at"], end);
    let rotation = site.send(&borrowed, "POST", &format!("projects/shop/keys/{}/rotate", lasting.id), json!({})).await;
    assert_problem(&rotation, 403, "outlast");

    let member = site.issuer.token_with("mia", json!({"groups": ["/teams/a;b"]}));
    assert_problem(&put(&member, "user:sso:mia", json!({"role": "owner"})).await, 403, "comes from a group");
    site.ok(&site.olga, "DELETE", "projects/shop/roles/user:sso:tim", json!({"reason": "shift over"})).await;
    assert_eq!(site.get(&on_call, "projects/shop/keys").await.status, 403);
}

#[tokio::test]
async fn a_double_click_or_two_people_change_things_once() {
    let site = Site::start().await;
    let click = |body: Value| {
        site.request(&site.ada, "POST", "projects/shop/keys").header("idempotency-key", "form-1").json(&body).reply()
    };
    let clicks = join_all((0..8).map(|_| click(json!({"subject": "api_app:till"})))).await;
    let answers: Vec<_> = clicks.into_iter().map(successful).collect();
    assert_eq!(answers.iter().filter(|answer| answer["token"].is_string()).count(), 1);
    assert_eq!(answers.iter().filter(|answer| answer["effect"] == "replayed").count(), 7);
    let ids = site.list(&site.ada, "projects/shop/keys", "credential_id").await;
    assert_eq!(ids.len(), 1);
    assert_problem(&click(json!({"subject": "api_app:other"})).await, 409, "different request");

    let path = format!("projects/shop/keys/{}/rotate", ids[0]);
    let rotations = [&site.ada, &site.olga].map(|who| site.send(who, "POST", &path, json!({"expected_version": 1})));
    let mut statuses: Vec<_> = join_all(rotations).await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412]);
}

#[tokio::test]
async fn an_administrator_manages_projects_subjects_and_limits() {
    let site = Site::start().await;
    let (root, stack) = (&site.root, &site.stack);
    let key = site.issue(&site.ada, "shop", "api_app:till").await;
    site.issue(&site.bea, "bank", "api_app:vault").await;
    for subject in ["api_app:till", "api_app:vault"] {
        site.grant("shop", subject, "viewer").await;
        site.ok(root, "PUT", &format!("limits/{subject}"), json!({"rates": ["1/mo", "50/s"]})).await;
    }
    assert_eq!(
        (stack.get("/db/shop", &key.token).await.status, stack.get("/db/shop", &key.token).await.status),
        (200, 429)
    );
    let limits = site.read(&site.ada, "projects/shop/limits").await;
    assert_eq!(column(&limits["items"], "subject"), ["api_app:till"]);
    assert_eq!(limits["items"][0]["windows"][1]["used"], 1);
    site.ok(root, "DELETE", "limits/api_app:till", json!({})).await;
    assert_eq!(site.list(root, "limits", "subject").await, ["api_app:vault"]);

    site.ok(root, "POST", "subjects/user:sso:ada/disable", json!({})).await;
    assert_eq!(site.list(root, "subjects?state=disabled&search=ADA", "subject").await, ["user:sso:ada"]);
    assert_eq!(site.get(&site.ada, "me").await.status, 401);
    site.ok(root, "POST", "subjects/user:sso:ada/enable", json!({})).await;
    assert_problem(&site.send(root, "POST", "subjects/user:sso:root/disable", json!({})).await, 403, "that is you");

    site.ok(root, "POST", "projects/shop/archive", json!({})).await;
    assert_eq!(site.list(root, "projects", "state").await, ["active", "active", "archived"]);
    site.ok(&site.ada, "POST", &format!("projects/shop/keys/{}/revoke", key.id), json!({})).await;
    site.ok(root, "POST", "projects/shop/restore", json!({})).await;
    site.issue(&site.ada, "shop", "api_app:till").await;
}
