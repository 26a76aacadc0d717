//! Off-boarding, and who a review names.

use super::*;

/// Each holding as `ID TIE FATE`.
fn holdings(printed: &Output) -> Vec<String> {
    let found: Value = serde_json::from_str(&printed.success()).unwrap();
    let line = |item: &Value| ["id", "tie", "fate"].map(|name| text(&item[name])).join(" ");
    found["items"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn all_that_a_leaver_handed_out_is_found_through_any_chain_and_ended_at_once() {
    let site = Site::start().await;
    let (stack, root, olga) = (&site.stack, &site.root, &site.olga);
    let issue = async |by: &str, id: &str, role: &str| {
        site.command(olga, &format!("role grant shop api_app:{id} {role}")).await.success();
        site.command(by, &format!("key issue api_app:{id} --project shop --id {id}")).await.success()
    };
    let status = async |token: &str| stack.get("/db/shop", token).await.status;
    site.grant("shop", "user:sso:lev", "owner").await;
    site.grant("bank", "user:sso:lev", "viewer").await;
    let (lev, eve) = (site.issuer.token("lev"), site.issuer.token("eve"));
    let (url, ca) = (&site.issuer.url, &site.issuer.ca_file);
    let entry = format!("{{name: mcp, url: '{url}', ca_file: '{ca}', audiences: [mcp], subject_type: agent}}");
    stack.files.write("routes.yaml", format!("{ROUTES}issuers: [{entry}]"));
    stack.gate.signal(Signal::SIGHUP);
    site.grant("shop", "agent:mcp:lev", "viewer").await;
    let agent = site.issuer.token_with("lev", json!({"aud": "mcp"}));
    eventually("Lev's agent gets in", async || status(&agent).await == 200).await;
    let own = stack.issue_key_with_id("user:sso:lev", "own").await;
    let first = issue(&lev, "first", "admin").await;
    let second = issue(&first, "second", "admin").await;
    let third = issue(&second, "third", "viewer").await;
    // Lev no longer has the first key, and never had what was made with it afterwards.
    let first = site.command(olga, "key rotate first").await.success();
    let later = issue(&first, "later", "viewer").await;
    let in_grace = issue(&lev, "grace", "viewer").await;
    site.command(olga, "key rotate grace --grace 1h").await.success();
    for grant in ["user:sso:eve admin", "group:sso:eng viewer", "user:sso:ada owner --expires 1h"] {
        site.command(&lev, &format!("role grant shop {grant}")).await.success();
    }
    let eves = issue(&eve, "eves", "viewer").await;
    assert_eq!([status(&third).await, status(&eve).await], [200, 200]);

    let survey = "subject offboard user:sso:lev --json";
    let found = stack.postgres.tollbook(Role::Auditor, &survey.split(' ').collect::<Vec<_>>()).await;
    assert_eq!(
        holdings(&found),
        [
            "own own revoke",
            "bank/user:sso:lev own revoke",
            "shop/agent:mcp:lev own revoke",
            "shop/user:sso:lev own revoke",
            "grace saw_secret revoke",
            "second saw_secret revoke",
            "third saw_secret revoke",
            "eves handed_out keep",
            "shop/group:sso:eng handed_out keep",
            "shop/user:sso:ada handed_out keep",
            "shop/user:sso:eve handed_out keep",
        ]
    );
    assert_eq!(site.command(root, survey).await.stdout, found.stdout);
    let found: Value = serde_json::from_str(&found.stdout).unwrap();
    let used: Vec<_> = [0, 6, 8, 10].map(|at| found["items"][at]["last_used_at"].is_string()).into();
    assert_eq!((used, &found["items"][6]["given_by"]), (vec![false, true, false, true], &json!("api_app:second")));
    assert!(site.command(olga, survey).await.failure(1).contains("a portal administrator"));

    let history = stack.admin(&["history"]).await;
    for (choice, mistake) in [
        ("--keep third", "saw the secret of third"),
        ("--rotate own", "the leaver's own"),
        ("--revoke shop/user:sso:evve", "check its spelling"),
        ("--rotate shop/user:sso:eve", "is no key"),
        ("--rotate third --revoke third", "choose one"),
        (&format!("--revoke {third}"), "a whole token"),
    ] {
        let said = site.with_database(&format!("subject offboard user:sso:lev --apply {choice}")).await.failure(2);
        assert!(said.contains(mistake) && !said.contains(&third), "{said}");
    }
    // A step that fails undoes those before it.
    let refuse = "CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
                  CREATE TRIGGER refuse BEFORE INSERT ON ql3.api_credentials FOR EACH ROW
                  WHEN (NEW.credential_id = 'third') EXECUTE FUNCTION public.refuse()";
    stack.postgres.execute(refuse).await;
    site.with_database("subject offboard user:sso:lev --apply").await.failure(1);
    stack.postgres.execute("DROP FUNCTION public.refuse CASCADE").await;
    assert_eq!((stack.admin(&["history"]).await, status(&own).await), (history, 200));

    let disabled = site.command(root, "subject disable user:sso:lev").await;
    assert!(
        disabled.stderr.contains("still works: 4 keys and 3 roles; see `tollbook subject offboard"),
        "{disabled:?}"
    );
    stack.admin(&["subject", "enable", "user:sso:lev"]).await;

    let apply =
        "subject offboard user:sso:lev --apply --rotate second --revoke-all --keep eves --idempotency-key k --json";
    let done: Value = serde_json::from_str(&site.command(root, apply).await.success()).unwrap();
    let rotated = text(&done["tokens"]["second"]);
    for (token, expected) in [
        (&lev, 401),
        (&agent, 401),
        (&own, 401),
        (&second, 401),
        (&third, 401),
        (&in_grace, 401),
        (&eve, 403),
        (&rotated, 200),
    ] {
        assert_eq!(status(token).await, expected);
    }
    // Ada keeps the role that she had from somebody else.
    for token in [&first, &later, &eves, &site.ada] {
        assert_eq!(status(token).await, 200);
    }
    let replayed = site.command(root, apply).await.success();
    assert!(replayed.contains("replayed") && !replayed.contains(&rotated));
    assert_eq!(holdings(&site.with_database(survey).await), ["eves handed_out keep"]);
    assert!(site.with_database("subject offboard user:sso:lev --apply").await.stderr.contains("Nothing changed"));
    assert!(site.with_database("subject offboard user:sso:levv").await.stderr.contains("check its spelling"));

    site.issue(&site.bea, "bank", "api_app:teller").await;
    let file = "{version: 1, projects: {bank: {grants: [{to: 'user:sso:bea', role: owner}],
                eligible: [{to: 'user:sso:pal', role: admin, for: 4h, approvers: 'group:sso:sre'}]}}}";
    site.command(&site.bea, "access apply -").stdin(file).await.success();
    let last =
        site.with_database("subject offboard user:sso:bea --rotate-all --revoke bank/user:sso:pal --apply").await;
    assert!(last.success().contains(" ql3c_") && last.stderr.contains("project bank now has no owner"), "{last:?}");

    assert!(last.stdout.contains("eligibility") && !stack.admin(&["access", "export"]).await.contains("pal"));

    let report = site.command(root, "access report --format csv").await.success();
    for administrator in ["group:sso:security", "user:sso:root"] {
        assert!(report.contains(&format!("\n*,,{administrator},portal_administrator,active,")), "{report}");
    }
    let by_auditor = stack.postgres.tollbook(Role::Auditor, &["access", "report", "--json"]).await;
    let named: Value = serde_json::from_str(&by_auditor.success()).unwrap();
    assert_eq!(column(&named["portal_administrators"], "subject"), ["user:sso:root"]);
    assert!(by_auditor.stderr.contains("set TOLLBOOK_PORTAL_ADMIN_GROUPS"), "{by_auditor:?}");
}

#[tokio::test]
async fn a_chain_goes_on_through_the_change_that_ends_a_link_and_a_shift_ends_with_its_eligibility() {
    let site = Site::start().await;
    let (olga, status) = (&site.olga, async |token: &str| site.stack.get("/db/shop", token).await.status);
    site.grant("shop", "user:sso:lev", "owner").await;
    let [lev, eve, pal] = ["lev", "eve", "pal"].map(|name| site.issuer.token(name));

    // A key rotates itself.
    site.command(olga, "role grant shop api_app:bot admin").await.success();
    let first = site.command(&lev, "key issue api_app:bot --project shop --id bot --expires never").await.success();
    let second = site.command(&first, "key rotate bot").await.success();
    // One file ends its sender's role, and then grants another.
    site.command(&lev, "role grant shop user:sso:eve owner").await.success();
    let file =
        "{version: 1, projects: {shop: {grants: [{to: 'user:sso:olga', role: owner}, {to: 'user:sso:lev', role: owner},
                {to: 'api_app:bot', role: admin}, {to: 'user:sso:zed', role: owner}],
                eligible: [{to: 'user:sso:pal', role: admin, for: 7d, approvers: 'user:sso:olga'}]}}}";
    site.command(&eve, "access apply -").stdin(file).await.success();
    let asked = site.command(&pal, "role request shop admin --reason INC-1").await.success();
    site.command(olga, &format!("approval grant {asked}")).await.success();
    assert_eq!([status(&second).await, status(&pal).await], [200, 200]);

    let done = site.with_database("subject offboard user:sso:lev --revoke-all --apply --json").await;
    assert_eq!(
        holdings(&done),
        [
            "shop/user:sso:lev own revoke",
            "bot saw_secret revoke",
            "shop/user:sso:pal handed_out revoke",
            "shop/user:sso:zed handed_out revoke",
        ]
    );
    assert_eq!([status(&second).await, status(&pal).await], [401, 403]);
}
