//! `backend:`

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

const OWN: &str = "Basic YWRtaW46aHVudGVyMg==";
const FORGED: [(&str, &str); 4] =
    [("x-forwarded-user", "root"), ("x_forwarded_user", "root"), ("x-email", "root"), ("x-tollbook-role", "owner")];

fn routes(file: &str) -> String {
    format!(
        "version: 1
permissions: {{ read: {{ role: viewer }} }}
defaults:
  method: GET
  permission: read
  project: default
  credentials: [bearer, {{header: x-api-key}}]
  backend:
    authorization_file: {file}
    headers: {{ X-Forwarded-User: subject_id, x-email: 'claim:email' }}
    identity: [subject_id, event_id]
    metadata: false
routes:
  - {{ operation: data, path: /data }}
  - {{ operation: open, path: /open, access: public }}
  - {{ operation: plain, path: /plain, backend: {{ identity: [] }} }}
"
    )
}

/// What the backend was told, of the headers that these tests care about.
async fn told(stack: &Stack, envoy: &Envoy, path: &str, credential: (&str, &str)) -> Vec<String> {
    let headers = [&FORGED[..], &[credential, ("x-http-method-override", "DELETE")]].concat();
    assert_eq!(get_with(envoy, path, &headers).await.status, 200);
    let seen = stack.backend.last_request().headers;
    let names = FORGED.iter().map(|(name, _)| *name);
    let names = names.chain(["authorization", "x-api-key", "x-http-method-override", "x-tollbook-subject-id"]);
    let values = names.flat_map(|name| seen.get_all(name).iter().map(move |value| (name, value)));
    values.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes()))).collect()
}

#[tokio::test]
async fn an_allowed_request_carries_the_backends_credential_and_the_callers_name() {
    let (files, issuer) = (scratch(), TestIssuer::start().await);
    let stack = Stack::builder().variables(&Variables(issuer.variables())).env("TOLLBOOK_LOG", "debug");
    let stack = stack.routes(&routes(&files.write("own", format!("\u{feff}{OWN}\r\n")))).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let key = viewers_key(&stack, "ci").await;
    stack.grant("default", "user:sso:ada", "viewer").await;
    let own = format!("authorization: {OWN}");

    for envoy in [&stack.envoy, &sidecar.http] {
        let by_key = ("x-api-key", key.as_str());
        assert_eq!(
            told(&stack, envoy, "/data", by_key).await,
            ["x-forwarded-user: ci", &own, "x-tollbook-subject-id: ci"]
        );
        assert_eq!(told(&stack, envoy, "/open", by_key).await, [""; 0]);
        assert_eq!(told(&stack, envoy, "/plain", by_key).await, [""; 0]);
        for (email, arrives) in [("zoë 1@example.com", true), (" root", false), ("a\r\nx-role: b", false), ("", false)]
        {
            let bearer = format!("Bearer {}", issuer.token_with("ada", json!({ "email": email })));
            let seen = told(&stack, envoy, "/data", ("authorization", &bearer)).await;
            let found: Vec<_> = seen.iter().filter_map(|line| line.strip_prefix("x-email: ")).collect();
            assert_eq!(found, Vec::from_iter(arrives.then_some(email)));
            assert!(seen.contains(&own), "{seen:?}");
        }
    }

    let logged = async |path, key: &str| {
        let answer = stack.gate.check(check_request("GET", path, &[("x-api-key", key)])).await;
        answer.dynamic_metadata.map(|metadata| metadata.fields.len())
    };
    assert_eq!([logged("/data", &key).await, logged("/data", "wrong").await], [None, None]);
    assert_eq!([logged("/plain", &key).await, logged("/plain", "wrong").await], [Some(8), Some(1)]);

    let run = |args: &[&str]| tollbook(args).variables(&stack.variables);
    let explained = run(&["explain", "GET", "/data", "--as", "api_app:ci"]).await.success();
    let shown = [explained, run(&["routes", "list"]).await.success(), run(&["doctor"]).await.success()];
    assert!(shown.iter().all(|text| text.contains(&files.file("own"))), "{shown:?}");
    assert!(shown.iter().chain([&stack.gate.log()]).all(|text| !text.contains(&OWN[6..])));
}

#[tokio::test]
async fn in_shadow_mode_old_and_new_callers_work_side_by_side_through_a_change_of_password() {
    // As Kubernetes mounts a Secret.
    let files = scratch();
    let mount = |name: &str, value: &str| {
        symlink(files.write(name, value), files.file("next")).unwrap();
        fs::rename(files.file("next"), files.file("own")).unwrap();
    };
    mount("first", OWN);
    let stack = Stack::builder().env("TOLLBOOK_MODE", "shadow").routes(&routes(&files.file("own"))).start().await;
    let key = viewers_key(&stack, "ci").await;
    let unbound = format!("Bearer {}", stack.issue_key("api_app:unbound").await);

    for (path, value) in
        [("/data", "Basic b2xk"), ("/data", &unbound), ("/open", "Basic b2xk"), ("/none", "Basic b2xk")]
    {
        let seen = told(&stack, &stack.envoy, path, ("authorization", value)).await;
        assert_eq!(seen, [&format!("authorization: {value}"), "x-http-method-override: DELETE"], "{path}");
    }
    let sends = async |value: &str| {
        told(&stack, &stack.envoy, "/data", ("x-api-key", &key)).await
            == ["x-forwarded-user: ci", &format!("authorization: {value}"), "x-tollbook-subject-id: ci"]
    };
    assert!(sends(OWN).await);

    let failing = async || stack.gate.metric("tollbook_backend_files_failing", &[]).await;
    mount("second", "Bearer half\nwritten");
    eventually("the bad file is noticed", async || failing().await == 1.0).await;
    assert!(sends(OWN).await);
    let run = |command| tollbook(&[command]).variables(&stack.variables);
    let (doctor, serve) = (run("doctor").await, run("serve").await);
    assert!(doctor.code == 3 && doctor.stdout.contains("not one line"), "{doctor:?}");
    assert!(serve.code != 0 && serve.stderr.contains("not one line"), "{serve:?}");

    mount("third", "Bearer rotated\n");
    eventually("the new value is sent", async || sends("Bearer rotated").await && failing().await == 0.0).await;
    let log = stack.gate.log() + &doctor.stdout + &serve.stderr;
    assert!(log.contains("last good credential") && !log.contains("half") && !log.contains("rotated"), "{log}");
}

#[tokio::test]
async fn mistakes_in_a_backend_are_named() {
    let files = scratch();
    for (fields, problem) in [
        ("backend: {authorization_file: 'Basic aHVudGVy'}", "the name of a file"),
        ("access: public, backend: {authorization_file: a}", "a public route never"),
        ("forward_authorization: true, backend: {authorization_file: a}", "both set one header"),
        ("method: [GET, TRACE], backend: {authorization_file: a}", "TRACE would show"),
        ("backend: {headers: {Authorization: subject_id}}", "another job"),
        ("backend: {headers: {x-forwarded-for: 'claim:ip'}}", "another job"),
        ("backend: {headers: {x-user: email}}", "claim:NAME"),
        ("backend: {headers: {x-user: role, X_User: role}}", "there twice"),
        ("backend: {identity: [name]}", "an identity field is one of"),
        ("backend: {header: {}}", "unknown field"),
    ] {
        let output =
            tollbook(&["routes", "check", &files.write("routes.yaml", registry(&[&format!("a, {fields}")]))]).await;
        assert!(
            output.code == 3 && output.stderr.contains(problem) && !output.stderr.contains("aHVudGVy"),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_mapped_header_belongs_to_its_service_and_a_reload_brings_a_new_file() {
    let teams = scratch();
    let team = |name: &str, backend: &str| {
        let routes = registry(&[&format!("{name}, backend: {backend}")]);
        teams.write(&format!("{name}.yaml"), format!("service: {name}\n{routes}"));
    };
    team("orders", "{headers: {x-user: subject_id}}");
    team("stock", "{}");
    let stack = Stack::builder().env("TOLLBOOK_ROUTES", teams.path().display()).start().await;
    let backends = ["orders", "stock"].map(|name| format!("--backend={name}={}", stack.backend.address));
    let envoy = Envoy::builder().variables(&stack.variables).authz(stack.gate.address);
    let envoy = envoy.args(&[&backends[0], &backends[1]]).start(stack.backend.address, stack.backend.address).await;
    let bearer = format!("Bearer {}", viewers_key(&stack, "ci").await);
    let seen_by = async |service: &str| {
        let sent = [("host", service), ("x-user", "its-own"), ("authorization", &bearer)];
        assert_eq!(get_with(&envoy, &format!("/{service}"), &sent).await.status, 200);
        let seen = stack.backend.last_request();
        ["x-user", "authorization"].map(|name| seen.header(name).unwrap_or("-").to_owned())
    };
    assert_eq!([seen_by("orders").await, seen_by("stock").await], [["ci", "-"], ["its-own", "-"]]);

    team("stock", "{authorization_file: stock.secret}");
    stack.gate.signal(Signal::SIGHUP);
    assert!(stack.gate.log_line("cannot reload").await.contains("stock.secret"));
    teams.write("stock.secret", OWN);
    stack.gate.signal(Signal::SIGHUP);
    stack.gate.log_line("reloaded the registry").await;
    assert_eq!([seen_by("orders").await, seen_by("stock").await], [["ci", "-"], ["its-own", OWN]]);
}

#[tokio::test]
async fn a_short_identity_leaves_a_sidecar_room_for_ninety_headers() {
    let stack = Stack::builder().routes(&registry(&["orders, backend: {identity: [subject_id]}"])).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let bearer = format!("authorization: Bearer {}", viewers_key(&stack, "ci").await);
    // `host` and `authorization` make two more.
    let lines: Vec<_> = (2..90).map(|number| format!("x-{number}: v")).chain([bearer]).collect();
    let reply = sidecar.http.raw("GET", "/orders", &lines.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert_eq!(reply.status, 200);
}

#[tokio::test]
async fn a_name_that_a_project_chose_never_arrives_without_its_type() {
    let routes = "version: 1
permissions: { read: { role: viewer, read_only: true } }
defaults: { method: GET, permission: read, project: default }
routes:
  - { operation: mapped, path: /mapped, backend: { headers: { x-webauth-user: subject_id, x-who: subject } } }
  - { operation: alone, path: /alone, backend: { identity: [subject_id, subject] } }";
    let stack = Stack::builder().routes(routes).start().await;
    let told = async |path, key: &str, names: [&str; 3]| {
        let request = stack.request("GET", path).header("x-tollbook-subject", "forged").bearer_auth(key);
        assert_eq!(request.reply().await.status, 200);
        let seen = stack.backend.last_request();
        names.map(|name| seen.header(name).unwrap_or("-")).join(" ")
    };

    // The portal makes every key as `--project` does.
    for (subject, flags, mapped, alone) in [
        ("api_app:admin", &["--project", "default"][..], "api_app:admin api_app:admin admin", "api_app:admin"),
        ("agent:a@b.test", &["--project", "default"], "agent:a@b.test agent:a@b.test a@b.test", "agent:a@b.test"),
        ("api_app:ci", &[], "ci api_app:ci ci", "ci"),
        ("user:ada", &["--project", "default"], "ada user:ada ada", "ada"),
    ] {
        let key = stack.admin(&[&["key", "issue", subject], flags].concat()).await;
        stack.grant("default", subject, "viewer").await;
        assert_eq!(told("/mapped", &key, ["x-webauth-user", "x-who", "x-tollbook-subject-id"]).await, mapped);
        assert_eq!(stack.backend.last_request().header("x-tollbook-subject"), None);
        let own = ["x-tollbook-subject-id", "x-tollbook-subject", "x-tollbook-subject-type"];
        assert_eq!(told("/alone", &key, own).await, format!("{alone} {subject} -"));
    }

    let issuers = "issuers: [{ name: agent, url: 'https://a.test', audiences: [a] }]";
    let file = stack.files.write("ambiguous.yaml", format!("{routes}\n{issuers}"));
    assert!(tollbook(&["routes", "check", &file]).await.failure(3).contains("send `subject` instead"));
}
