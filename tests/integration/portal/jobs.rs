//! A CI job that applies its project's access file, with its own OIDC token.

use super::*;

const JOB: &str = "api_app:ci:repo:acme/shop:ref:refs/heads/main";

fn file(grants: &str, rest: &str) -> String {
    format!(
        "\n\nversion: 1\nprojects:\n  shop:\n    grants:\n      - {{to: '{JOB}', role: owner}}\n      \
         - {{to: 'user:sso:olga', role: owner}}\n{grants}{rest}"
    )
}

#[tokio::test]
async fn it_applies_its_own_projects_file_and_touches_nothing_else() {
    let (site, ci) = (Site::start().await, TestIssuer::start().await);
    let entry = |name: &str, rest: &str| {
        let (url, ca) = (&ci.url, &ci.ca_file);
        format!("  - {{name: {name}, url: '{url}', ca_file: '{ca}', audiences: [{name}], tokens: access, {rest}}}\n")
    };
    let issuers = entry("ci", "subject_type: api_app, applies_access: true") + &entry("api", "subject_type: api_app");
    site.stack.files.write("routes.yaml", format!("{ROUTES}issuers:\n{issuers}"));
    site.stack.gate.signal(Signal::SIGHUP);
    let token = |aud: &str| ci.token_with("repo:acme/shop:ref:refs/heads/main", json!({"aud": aud}));
    let (job, other) = (token("ci"), token("api"));
    for subject in [JOB.to_owned(), JOB.replace(":ci:", ":api:")] {
        site.stack.grant("shop", &subject, "owner").await;
    }
    let run = |token: &str, words: &str, text: &str| site.command(token, words).stdin(text.to_owned());
    let wanted = file("      - {to: 'group:sso:eng', role: viewer}\n", "");
    let plans = async || run(&job, "access plan -", &wanted).await.code == 3;
    eventually("the gate and the portal follow the registry", plans).await;

    // The same role opens the project's own routes only for a token of another entry.
    assert_eq!(
        [site.stack.get("/db/shop", &job).await.status, site.stack.get("/db/shop", &other).await.status],
        [403, 200]
    );
    assert!(run(&other, "access apply -", &wanted).await.failure(1).contains("`applies_access: true`"));
    let plan = "access plan - --since 2020-01-01";
    let (remote, local) = (run(&job, plan, &wanted).await, site.with_database(plan).stdin(wanted.clone()).await);
    assert_eq!((&remote.stdout, &remote.stderr), (&local.stdout, &local.stderr));
    assert!(
        run(&job, "access apply - --reason PR-7", &wanted).await.success().contains("+ group:sso:eng in shop: viewer")
    );
    run(&job, "access plan -", &wanted).await.success();
    assert!(site.stack.admin(&["history", "--subject", "group:sso:eng"]).await.contains(JOB));

    site.command(&site.olga, "role revoke shop group:sso:eng").await.success();
    assert!(run(&job, "access apply -", &wanted).await.failure(3).contains("though line 9 says viewer"));
    run(&job, "access apply - --restore group:sso:eng", &wanted).await.success();

    let before = site.stack.admin(&["access", "export"]).await;
    for rest in ["  bank: {grants: []}\n", "disabled: ['user:sso:bea']\n", "limits: {'user:sso:bea': [1/d]}\n"] {
        assert!(run(&job, "access apply -", &file("", rest)).await.failure(1).contains("a portal administrator"));
        for (method, path) in [("PUT", "projects/shop/access"), ("POST", "projects/shop/access/plan")] {
            assert_problem(&site.send(&job, method, path, json!({"file": file("", rest)})).await, 403, "nothing else");
        }
    }
    let of_bank = wanted.replace("  shop:", "  bank:");
    assert!(run(&job, "access apply -", &of_bank).await.failure(1).contains("an owner of project bank"));
    assert_problem(
        &site.send(&job, "PUT", "projects/shop/access", json!({"file": of_bank})).await,
        403,
        "nothing else",
    );
    let description = successful(site.stack.envoy.get_anonymously("/tollbook/v1/openapi.json").await);
    let mut open = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let path = path.replace("{project}", "shop").replace(['{', '}'], "");
            let (method, target) = (method.to_uppercase(), format!("/tollbook/v1{path}?unknown"));
            let status = site.direct(&method, &target).bearer_auth(&job).reply().await.status;
            assert_eq!(site.stack.send(&method, &target, &job).await.status, status, "{target}");
            open.extend((status != 403).then(|| text(&operation["operationId"])));
        }
    }
    open.sort();
    assert_eq!(open, ["tollbook.access.apply", "tollbook.access.plan"]);
    assert_eq!(site.stack.admin(&["access", "export"]).await, before);

    // The rules of delegation hold for a file too.
    site.stack.admin(&["role", "grant", "shop", "group:sso:leads", "owner"]).await;
    site.stack.admin(&["role", "grant", "shop", "user:sso:temp", "owner", "--expires", "1h"]).await;
    let (lee, temp) = (site.issuer.token_with("lee", json!({"groups": ["leads"]})), site.issuer.token("temp"));
    let grab = file("      - {to: 'user:sso:lee', role: owner}\n", "");
    assert!(run(&lee, "access apply -", &grab).await.failure(3).contains("your role comes from a group"));
    assert!(run(&temp, "access apply -", &grab).await.failure(3).contains("would outlast your own access"));
    run(&site.root, "access apply -", &file("", "  new: {grants: []}\ndisabled: ['user:sso:bea']\n")).await.success();
}

#[tokio::test]
async fn a_file_is_checked_with_no_connection() {
    let check =
        |text: String| tollbook(&["access", "check", "-"]).env("TOLLBOOK_URL", "https://gateway.invalid").stdin(text);
    check(file("", "")).await.success();
    let mistakes = check(file("      - {to: eng, role: viewer}\n      - {to: 'group:sso:a'}\n", "")).await.failure(1);
    assert!(mistakes.contains(":9:") && mistakes.contains("needs `role`"), "{mistakes}");
}
