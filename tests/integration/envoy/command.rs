//! The command itself: what it writes, and what it refuses.

use std::fs;
use std::path::Path;

use crate::support::*;

const ADDRESSES: [[&str; 2]; 4] = [
    ["--listen", "127.0.0.1:8080"],
    ["--authz", "tollbook:9191"],
    ["--usage-backend", "[::1]:8081"],
    ["--api-backend", "127.0.0.1:8082"],
];

fn envoy_config(out: &str) -> Invocation {
    tollbook(&["envoy-config", "--out", out]).args(ADDRESSES.as_flattened())
}

#[tokio::test]
async fn it_writes_four_files_and_needs_no_secret() {
    let files = scratch();
    let out = files.file("new/proxy");

    envoy_config(&out)
        .env("TOLLBOOK_TOKEN", STATIC_TOKEN)
        .env("TOLLBOOK_PEPPER_FILE", files.file("not-mounted-here"))
        .await
        .success();

    let mut names: Vec<_> = fs::read_dir(&out).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["app.js", "envoy.yaml", "index.html", "style.css"]);
    assert!(!fs::read_to_string(format!("{out}/envoy.yaml")).unwrap().contains(STATIC_TOKEN));
    assert!(EnvoyConfig::read(format!("{out}/envoy.yaml")).0["admin"].is_null());
}

#[tokio::test]
async fn the_console_follows_the_registry_unless_it_is_asked_for() {
    let files = scratch();
    let own = "version: 1\nroutes: [{ operation: app, method: GET, path: '/ui/{*rest}', access: public }]";
    let (own, missing) = (files.write("own.yaml", own), files.file("not-mounted-here.yaml"));
    let cases = [(&own, &[][..], 1), (&own, &["--console", "true"], 4), (&missing, &[], 4)];
    for (case, (registry, args, written)) in cases.into_iter().enumerate() {
        let out = files.file(&case.to_string());
        let output = envoy_config(&out).args(args).env("TOLLBOOK_ROUTES", registry).await;
        output.success();
        assert_eq!(fs::read_dir(&out).unwrap().count(), written, "{output:?}");
        assert_eq!(output.stderr.contains("warning: TOLLBOOK_ROUTES"), *registry == missing, "{output:?}");
    }
}

#[tokio::test]
async fn a_registry_with_a_mistake_is_refused_and_nothing_is_written() {
    let files = scratch();
    let (out, registry) = (files.file("proxy"), files.write("routes.yaml", "version: 1\nroutes: [{ pth: /mcp }]"));

    let told = envoy_config(&out).env("TOLLBOOK_ROUTES", registry).await.failure(1);

    assert!(told.contains("pth") && !Path::new(&out).exists(), "{told}");
}

#[tokio::test]
async fn a_full_disk_under_standard_error_does_not_change_the_exit_code() {
    let files = scratch();
    for (command, code) in [(envoy_config(&files.file("proxy")), 0), (envoy_config("/dev/null/proxy"), 1)] {
        let status = command.into_command_appending(2, Path::new("/dev/full")).status().unwrap();
        assert_eq!(status.code(), Some(code));
    }
}

#[tokio::test]
async fn files_are_named_by_where_envoy_will_see_them() {
    let files = scratch();
    let here = files.path().canonicalize().unwrap().join("proxy");
    for (args, directory) in [(&[][..], here.as_path()), (&["--mounted-at", "/etc/envoy"], Path::new("/etc/envoy"))] {
        envoy_config("proxy").args(args).current_dir(files.path()).await.success();

        let mut config = EnvoyConfig::read(here.join("envoy.yaml"));
        let shell = &config.connection_manager()["route_config"]["virtual_hosts"][0]["routes"][0];
        assert_eq!(shell["direct_response"]["body"]["filename"], directory.join("index.html").to_str().unwrap());
    }
}

#[tokio::test]
async fn no_route_to_a_backend_has_a_time_limit() {
    let files = scratch();
    envoy_config(&files.file("")).await.success();

    let mut config = EnvoyConfig::read(files.file("envoy.yaml"));
    let routes = config.connection_manager()["route_config"]["virtual_hosts"][0]["routes"].as_array().unwrap();
    let timeouts: Vec<_> = routes.iter().filter_map(|route| Some(&route.get("route")?["timeout"])).collect();
    assert_eq!(timeouts, ["0s"; 3]);
}

#[tokio::test]
async fn envoy_waits_longer_than_the_gate_does() {
    let files = scratch();
    for (gate, envoy) in [("", "5s"), ("100ms", "5s"), ("7500ms", "10s")] {
        envoy_config(&files.file("")).env("TOLLBOOK_CHECK_TIMEOUT", gate).await.success();
        let service = EnvoyConfig::read(files.file("envoy.yaml")).ext_authz()["grpc_service"].take();
        assert_eq!(service["timeout"], envoy);
        assert_eq!(service["retry_policy"]["retry_back_off"]["max_interval"], envoy, "the limit on each try");
    }
}

#[tokio::test]
async fn the_admin_port_opens_when_asked_for() {
    let (admin, nothing) = (free_port(), free_port());
    let builder = Envoy::builder().authz(nothing.address()).args(&["--admin", &admin.address().to_string()]);
    let _envoy = builder.start(nothing.address(), nothing.address()).await;

    let reply = http_client().build().unwrap().get(format!("http://{}/listeners", admin.address())).reply().await;

    assert!(reply.body.starts_with("front::127.0.0.1:"), "{reply:?}");
}

#[tokio::test]
async fn an_admin_port_beyond_loopback_gets_a_warning() {
    let files = scratch();
    let output = envoy_config(&files.file("")).args(&["--admin", "0.0.0.0:9901"]).await;
    output.success();
    assert!(output.stderr.contains("warning: anyone who can reach 0.0.0.0:9901"), "{output:?}");
}

#[tokio::test]
async fn bad_input_is_named_and_nothing_is_written() {
    let files = scratch();
    let out = files.file("proxy");

    let error = envoy_config(&out).args(&["--authz", "http://tollbook:9191"]).await.failure(2);
    assert!(error.contains("--authz") && error.contains("no scheme"), "{error}");

    let error = envoy_config(&out).args(&["--admin", "localhost:9901"]).await.failure(2);
    assert!(error.contains("--admin") && error.contains("an IP address"), "{error}");

    let error = envoy_config(&out).args(&["--tls-cert", "front.pem"]).await.failure(2);
    assert!(error.contains("--tls-key"), "{error}");

    let error = envoy_config(&out).env("TOLLBOOK_OIDC_ISSUER", "https://issuer.test").await.failure(1);
    assert!(error.contains("TOLLBOOK_OIDC_CLIENT_ID"), "{error}");

    let error = envoy_config(&out)
        .env("TOLLBOOK_OIDC_ISSUER", "https://issuer.test;sandbox")
        .env("TOLLBOOK_OIDC_CLIENT_ID", "console")
        .env("TOLLBOOK_OIDC_ALLOWED_GROUPS", "ops")
        .env("TOLLBOOK_OIDC_LOGIN_ORIGINS", "https://login.test")
        .await
        .failure(1);
    assert!(error.contains("TOLLBOOK_OIDC_ISSUER"), "{error}");

    for (args, code, expected) in [
        (&["--backend", "orders:8080"][..], 2, "SERVICE="),
        (&["--backend", "a=http://me:secret@a"], 2, "no login"),
        (&["--backend", "a=http://a/mcp"], 1, "leave /mcp out"),
        (&["--backend", "a=http://a", "--prefix", "a=/a/../b"], 2, "like /orders"),
        (&["--backend", "a=http://a", "--prefix", "a=/tollbook"], 1, "another --prefix"),
        (&["--backend", "a=http://a", "--prefix", "a=/a"], 1, "`service: a`"),
        (&["--backend", "a=http://a", "--backend-ca", "a=ca.pem"], 1, "not an https URL"),
        (&["--backend", "a=a:1", "--host", "a=https://a.test"], 2, "no scheme"),
        (&["--backend", "a=a:1", "--host", "b=b.test"], 1, "add --backend b="),
        (&["--backend", "a=a:1", "--backend", "a=a:2"], 1, "`a` twice"),
        (&["--backend", "a=a:1", "--backend", "b=b:1", "--host", "b=A"], 1, "both `a` and `b`"),
        (&["--trusted-hops", "9"], 2, "--trusted-hops"),
    ] {
        let error = envoy_config(&out).args(args).await.failure(code);
        assert!(error.contains(expected), "{args:?}: {error}");
    }

    assert!(!Path::new(&out).exists());

    let taken = files.write("a-file", "");
    assert!(envoy_config(&taken).await.failure(1).contains(&taken));
}
