//! The command line with no database login.

use super::*;

impl Site {
    pub(super) fn url(&self) -> String {
        format!("http://{}", self.stack.envoy.address)
    }

    /// A command that knows only the portal's address and this token. Its words have spaces between.
    pub(super) fn command(&self, token: &str, words: &str) -> Invocation {
        let words: Vec<_> = words.split(' ').collect();
        tollbook(&words).env("TOLLBOOK_URL", self.url()).env("TOLLBOOK_API_TOKEN", token)
    }

    pub(super) fn with_database(&self, words: &str) -> Invocation {
        self.stack
            .postgres
            .tollbook(Role::Admin, &words.split(' ').collect::<Vec<_>>())
            .env("TOLLBOOK_PORTAL_ADMIN_GROUPS", ADMINS)
    }

    async fn assert_same(&self, token: &str, words: &str) -> Output {
        let (remote, local) = tokio::join!(self.command(token, words), self.with_database(words));
        assert_eq!(
            (remote.code, &remote.stdout, &remote.stderr),
            (local.code, &local.stdout, &local.stderr),
            "{words}"
        );
        remote
    }
}

#[tokio::test]
async fn commands_print_the_same_through_the_portal_and_have_only_their_callers_rights() {
    let site = Site::start().await;
    let (stack, root, olga, ada) = (&site.stack, &site.root, &site.olga, &site.ada);

    let issued = site.command(ada, "key issue api_app:till --project shop --id till --expires 2h --reason T-1").await;
    assert!(issued.stderr.starts_with("Issued key till of api_app:till, for project shop only."), "{issued:?}");
    site.command(olga, "role grant shop api_app:till operator --expires 2099-01-31").await.success();
    site.command(olga, "role grant shop group:sso:a/b;é%2F? viewer").await.success();
    site.command(root, "limit set api_app:till 500/d 9000/mo").await.success();
    assert_eq!(stack.get("/db/shop", &issued.success()).await.status, 200);
    // A key or an approval is found without its project.
    let token = site.command(ada, "key rotate till").await.success();
    assert_eq!(stack.get("/db/shop", &issued.success()).await.status, 401);
    let held = stack.send("POST", "/db/shop/drop", &token).await;
    let approval = held.event_id();
    assert!(
        site.command(ada, &format!("approval grant {approval}")).await.failure(3).contains("a key that you issued")
    );
    site.assert_same(ada, &format!("approval show {approval}")).await.success();
    site.assert_same(ada, "approval list").await.success();
    for decision in ["grant", "withdraw"] {
        site.command(olga, &format!("approval {decision} {approval}")).await.success();
    }
    let used =
        async || site.command(ada, "key show till").await.stdout == site.with_database("key show till").await.stdout;
    eventually("the portal has noted the key's use", used).await;

    let until = jiff::Timestamp::now();
    for words in [
        "key list --project shop --all --expiring 1d",
        "key list --project shop --unused 1y --format csv",
        "key show till --json",
        "role list --project shop --limit 2",
        "role show shop group:sso:a/b;é%2F?",
        "role show shop user:sso:nobody",
        "role revoke shop api_app:till --expected-version 7",
        "role grant shop api_app:till operator --expires 2099-01-31 --json",
        "project show shop",
        "history --key till",
        "access export --project shop",
        &format!("access report --project shop --at {until} --format csv"),
        &format!("audit list --project shop --until {until} --json"),
        &format!("audit list --project shop --until {until} --subject api_app:till --since 1h --source-ip 127.0.0.1"),
        &format!("audit export --project shop --until {until} --format csv"),
        &format!("audit export --project shop --until {until}"),
        "limit list --project shop",
        &format!("audit show {approval} --json"),
        &format!("audit summary --project shop --enforced --until {until}"),
        &format!("usage --project shop --by key,operation --until {until}"),
    ] {
        site.assert_same(olga, words).await;
    }
    for words in [
        "key list",
        "key revoke missing",
        "limit list",
        "limit show api_app:till",
        "subject list --type api_app",
        "subject show api_app:till",
        "project list --state active",
        "access export",
        "access export --project shop --project bank",
    ] {
        site.assert_same(root, words).await;
    }

    let own = site.command(ada, "key list").await;
    assert!(own.success().contains("till") && own.stderr.contains("covers project shop"), "{own:?}");
    let nobody = site.issuer.token("nobody");
    for (token, words, code, message) in [
        (ada, "role grant shop user:sso:eve viewer", 1, "it takes an owner of project shop"),
        (olga, "limit set api_app:till 1/s", 1, "it takes a portal administrator"),
        (olga, "key list --project bank", 1, "it takes an admin of project bank"),
        (&site.bea, "key revoke till", 3, "no key till in a project that you administer"),
        (&site.bea, &format!("approval show {approval}"), 3, "there is no approval"),
        (ada, "key issue api_app:other", 2, "needs --project; you administer shop"),
        (ada, "key issue user:sso:olga --project shop", 3, "a project's keys are for its programs"),
        (root, "key import keys.csv", 1, "needs a database login"),
        (&issued.success(), "key list", 1, "does not accept the token in TOLLBOOK_API_TOKEN"),
        (&nobody, "role list", 1, "it takes a portal administrator"),
    ] {
        let said = site.command(token, words).await.failure(code);
        assert!(said.contains(message) && !said.contains(token.as_str()), "{words}: {said}");
    }
    let own = site.command(&nobody, "audit list").await;
    assert!(own.success().contains("tollbook.all.role.list") && !own.stdout.contains("till"), "{own:?}");

    for (token, words, printed) in [
        (root, "role create billing --json", r#""role": "billing""#),
        (olga, "role grant shop api_app:till billing --json", r#""role": "billing""#),
        (olga, "role revoke shop api_app:till billing --json", r#""state": "revoked""#),
        (ada, "key issue api_app:till --project shop --role viewer --from 10.0.0.0/8 --json", "10.0.0.0/8"),
        (ada, "key rotate till --grace 1h --json", r#""grace_until": "2"#),
        (root, "limit set project:bank 5/d --json", "project:bank"),
        (root, "subject sign-out user:sso:nobody --json", r#""signed_out_at": "2"#),
    ] {
        let answer = site.command(token, words).await.success();
        assert!(answer.contains(printed), "{words}: {answer}");
    }
    for words in ["role list --custom", "limit show project:bank", "role show shop api_app:till", "key list --json"] {
        site.assert_same(root, words).await.success();
    }

    let again = || site.command(ada, "key issue api_app:once --project shop --idempotency-key k1");
    assert!(!again().await.success().is_empty());
    assert_eq!(again().await.success(), "");
    for words in ["limit remove api_app:till", "key revoke-all api_app:till", "subject add api_app:new"] {
        assert!(site.command(root, &format!("{words} --json")).await.success().contains(r#""effect": "changed""#));
    }
    assert_eq!(stack.get("/db/shop", &token).await.status, 401);
}

#[tokio::test]
async fn a_token_goes_only_where_it_was_meant_to() {
    let elsewhere = Backend::start().await;
    let target = format!("http://{}/", elsewhere.address);
    let redirect = target.clone();
    let redirecting = axum::Router::new().fallback(async move || axum::response::Redirect::temporary(&redirect));
    let redirecting = Backend::serving(redirecting).await;
    let list = |url: &str| tollbook(&["role", "list"]).env("TOLLBOOK_URL", url).env("TOLLBOOK_API_TOKEN", "s3cret");

    let said = list(&format!("http://{}", redirecting.address)).env("HTTP_PROXY", &target).await.failure(1);
    assert!(said.contains("a redirect"), "{said}");
    assert!(list("http://gateway.invalid").await.failure(1).contains("must begin https://"));
    assert!(!list("https://ada:hunter2@gateway.invalid").await.failure(1).contains("hunter2"));
    assert!(list("").await.failure(1).contains("is set without TOLLBOOK_URL"));
    assert!(list(&target).without_env("TOLLBOOK_API_TOKEN").await.failure(1).contains("run `tollbook login"));
    assert!(elsewhere.requests().is_empty());
}
