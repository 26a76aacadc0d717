//! `credentials: [session]`, at a gate behind any proxy, and in `envoy-config`. `tests/sign-in` has the browser's side.

use super::*;

const ROUTES: &str = "app, method: [ANY, UPGRADE], credentials: [bearer, session]";

#[tokio::test]
async fn the_gate_verifies_the_cookie_and_keeps_it_from_other_sites_and_the_backend() {
    let issuer = TestIssuer::start().await;
    let stack = Stack::builder().variables(&Variables(issuer.variables()));
    let stack = stack.env("TOLLBOOK_OIDC_SESSION_CLIENT_ID", "sites").routes(&registry(&["plain"])).start().await;
    // This Envoy has no sign-in filter, so the gate is shown whatever a client writes.
    let routes = registry(&[ROUTES, "plain", "open, access: public"]);
    let gate =
        Gate::start(&stack.variables.clone().with("TOLLBOOK_ROUTES", stack.files.write("new.yaml", routes))).await;
    let envoy = Envoy::start(gate.address, stack.backend.address).await;
    let key = viewers_key(&stack, "ci").await;
    stack.grant("default", "user:sso:ada", "viewer").await;
    let token = issuer.token_with("ada", json!({ "aud": "sites" }));
    let cookie = |value: &str| format!("theme=dark; __Host-tollbook-id={value}; __Host-tollbook-hmac=x; a=\"b\"");
    let ada = cookie(&token);

    let (own, bearer) = (envoy.url(""), format!("Bearer {key}"));
    let socket = [("connection", "upgrade"), ("upgrade", "websocket")];
    let unsigned = format!("{}.AAAA", token.rsplit_once('.').unwrap().0);
    type Sent<'a> = &'a [(&'a str, &'a str)];
    let cases: &[(&str, &str, Sent<'_>, &str)] = &[
        ("GET", &ada, &[("sec-fetch-site", "cross-site")], "200 role_grant"),
        ("POST", &ada, &[("sec-fetch-site", "same-origin")], "200 role_grant"),
        ("POST", &ada, &[("origin", &own)], "200 role_grant"),
        ("POST", &ada, &[("origin", "https://App.test"), ("host", "app.test:443")], "200 role_grant"),
        ("POST", &ada, &[("origin", "http://app.test"), ("host", "app.test")], "403 cross_site_request"),
        ("POST", &ada, &[("sec-fetch-site", "same-site"), ("origin", &own)], "403 cross_site_request"),
        ("DELETE", &ada, &[("origin", "http://127.0.0.1:1")], "403 cross_site_request"),
        ("POST", &ada, &[("origin", "null")], "403 cross_site_request"),
        ("POST", &ada, &[], "403 cross_site_request"),
        ("GET", &ada, &[socket[0], socket[1], ("origin", "https://other.test")], "403 cross_site_request"),
        ("POST", &ada, &[("authorization", &bearer), ("origin", "https://other.test")], "200 role_grant"),
        ("GET", &ada, &[("authorization", "Bearer wrong")], "401 static_token_mismatch"),
        ("GET", &cookie(&unsigned), &[], "401 token_signature_invalid"),
        ("GET", &cookie(&key), &[], "401 credential_missing"),
        ("GET", &format!("{ada}; {}", cookie(&issuer.token("bob"))), &[], "401 credentials_conflict"),
    ];
    for (method, cookies, headers, expected) in cases {
        let request = envoy.request(method, "/app").header("cookie", *cookies);
        let reply = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).reply().await;
        assert_eq!(verdict(&stack, &reply).await, *expected, "{method} {headers:?}");
    }
    assert_eq!(get_with(&envoy, "/plain", &[("cookie", &ada)]).await.status, 401);
    assert_eq!(get_with(&envoy, "/open", &[("cookie", &ada)]).await.status, 200);
    assert!(stack.backend.requests().iter().all(|seen| seen.header("cookie") == Some("theme=dark; a=\"b\"")));
    let of_a_gateway = format!("__Host-tollbook-id={token}; RefreshToken-5f93c2e4=x; OauthHMAC-5f93c2e4=y");
    assert_eq!(get_with(&envoy, "/app", &[("cookie", &of_a_gateway)]).await.status, 200);
    assert_eq!(stack.backend.last_request().header("cookie"), None);

    let html = "accept: text/html";
    let sent_on = envoy.raw("GET", "/app?a=1&b", &[html]).await;
    assert_eq!((sent_on.status, sent_on.header("location")), (302, Some("/.tollbook/sign-in?/app?a=1&b")));
    let expired = cookie(&issuer.token_with("ada", json!({ "exp": seconds_from_now(-3600) })));
    let page = envoy.raw("GET", "/app?\"><b>&", &[html, &format!("cookie: {expired}")]).await;
    assert_eq!((page.status, page.header("content-type")), (401, Some("text/html; charset=utf-8")));
    assert!(page.body.contains(r#"href="/.tollbook/sign-in?/app?&quot;>&lt;b>&amp;""#), "{}", page.body);
    assert!(page.body.contains(&page.event_id().to_string()));
    envoy.raw("GET", "/plain", &[html]).await.assert_refused(401, "authentication_required");
}

#[tokio::test]
async fn a_service_under_a_prefix_signs_in_at_the_root() {
    let (files, issuer) = (scratch(), TestIssuer::start().await);
    let stack = Stack::builder()
        .variables(&Variables(issuer.variables()))
        .env("TOLLBOOK_OIDC_SESSION_CLIENT_SECRET_FILE", files.write("secret", "hunter2"))
        .env("TOLLBOOK_OIDC_AUTHORIZATION_ENDPOINT", format!("{}/auth?tenant=a", issuer.url))
        .env("TOLLBOOK_OIDC_TOKEN_ENDPOINT", format!("{}/token", issuer.url))
        .routes(&format!("service: app\n{}", registry(&[ROUTES]).replace("/app,", "/app/x,")))
        .envoy_args(&["--backend", &format!("app={}", issuer.url), "--prefix", "app=/app", "--host", "app=127.0.0.1"]);
    let stack = stack.start().await;
    let follow = async |path: &str| {
        get_with(&stack.envoy, path, &[("accept", "text/html")]).await.header("location").unwrap().to_owned()
    };
    let provider = follow(&follow("/app/x").await).await;
    assert!(provider.starts_with(&format!("{}/auth?", issuer.url)) && provider.contains("tenant=a"), "{provider}");
}

#[tokio::test]
async fn envoy_config_says_what_a_sign_in_lacks() {
    let (files, issuer) = (scratch(), TestIssuer::start().await);
    let secret = "TOLLBOOK_OIDC_SESSION_CLIENT_SECRET_FILE";
    let write = |flags: &str| {
        let words = format!("envoy-config --listen 127.0.0.1:1 --authz 127.0.0.1:2 --api-backend a:80 {flags}--out");
        tollbook(&words.split(' ').collect::<Vec<_>>())
            .args(&[&files.file("out")])
            .variables(&Variables(issuer.variables()))
            .env("TOLLBOOK_ROUTES", files.write("routes.yaml", registry(&[ROUTES])))
            .env(secret, files.write("secret", "hunter2"))
    };
    issuer.change_discovery(json!({ "token_endpoint": "http://plain.test/token" }));
    let given = |flags| {
        let endpoints = write(flags).env("TOLLBOOK_OIDC_AUTHORIZATION_ENDPOINT", "https://login.test/auth?tenant=a");
        endpoints.env("TOLLBOOK_OIDC_TOKEN_ENDPOINT", "https://login.test/token")
    };
    for (run, expected) in [
        (write("").without_env(secret), secret),
        (write("").env(secret, files.write("echoed", "hunter2\n")), "printf %s"),
        (write("").env(secret, files.write("marked", "\u{feff}hunter2")), "printf %s"),
        (write("").env(secret, files.write("utf-16", b"\xff\xfeh\0")), "printf %s"),
        (write(""), "TOLLBOOK_OIDC_TOKEN_ENDPOINT"),
        (given("--console true "), "the console would share its host"),
        (given("--portal p:80 --portal-host a.test --backend b=b:80 --host b=a.test "), "another --portal-host"),
    ] {
        let error = run.await.failure(1);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    std::fs::create_dir(files.file("services")).unwrap();
    let other = files.write(
        "services/b.yaml",
        "version: 1\nservice: b\nroutes: [{operation: b, method: GET, path: /b, access: public}]",
    );
    files.write("services/routes.yaml", registry(&[ROUTES]));
    let beside = |flags| given(flags).env("TOLLBOOK_ROUTES", other.trim_end_matches("/b.yaml"));
    let error = beside("--backend b=b:80 --prefix b=/b ").await.failure(1);
    assert!(error.contains("`b` and the backend of no service would share a host"), "{error}");
    beside("--backend b=b:80 --prefix b=/b --host b=b.test ").await.success();
    let said = given("--portal p:80 ").await;
    assert!(said.code == 0 && said.stderr.contains("portal only by the host tollbook or tollbook.*"), "{said:?}");
    assert!(!std::fs::read_to_string(files.file("out/envoy.yaml")).unwrap().contains("hunter2"));
}
