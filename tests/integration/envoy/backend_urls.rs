//! A backend that is given as a URL: its own `Host`, its redirects, and https.

use axum::Router;
use http::{HeaderMap, StatusCode};

use crate::support::*;

/// A gate whose services have one public route each, under a prefix of their own name.
async fn gate_for(services: &[&str]) -> (Stack, EnvoyBuilder, Scratch) {
    let files = scratch();
    for name in services {
        let route = format!("{{operation: {name}.any, method: GET, path: '/{name}/{{*rest}}', access: public}}");
        files.write(&format!("{name}.yaml"), format!("version: 1\nservice: {name}\nroutes: [{route}]"));
    }
    let stack = Stack::builder().env("TOLLBOOK_ROUTES", files.path().display()).start().await;
    let envoy = Envoy::builder().authz(stack.gate.address).variables(&stack.variables);
    (stack, envoy, files)
}

#[tokio::test]
async fn a_url_gets_its_own_host_and_its_redirects_lead_back_through_envoy() {
    let redirect = async |headers: HeaderMap| (StatusCode::FOUND, [("location", headers["x-to"].clone())]);
    let backend = Backend::serving(Router::new().fallback(redirect)).await;
    let (address, (_stack, envoy, _files)) = (backend.address, gate_for(&["bare", "url", "top", "deep"]).await);
    let envoy = envoy
        .args(&["--backend", &format!("bare={address}"), "--backend", &format!("url=http://{address}")])
        .args(&["--backend", &format!("top=http://{address}/"), "--prefix", "top=/top"])
        .args(&["--backend", &format!("deep=http://{address}/v2"), "--prefix", "deep=/deep"])
        .start_as_given()
        .await;
    let own = address.to_string();
    let send = async |service: &str, to: &str| {
        let forged = "x-forwarded-host: forged\r\nx-forwarded-prefix: /forged";
        let request = format!("GET /{service}/x?q HTTP/1.1\r\nhost: {service}.test\r\nx-to: {to}\r\n{forged}\r\n\r\n");
        send_raw(envoy.address, request).await
    };

    for (service, expected) in [
        ("bare", "/bare/x?q bare.test forged /forged".to_owned()),
        ("url", format!("/url/x?q {own} url.test -")),
        ("top", format!("/x?q {own} top.test /top")),
        ("deep", format!("/v2/x?q {own} deep.test -")),
    ] {
        send(service, "/").await;
        let seen = backend.last_request();
        let told = ["host", "x-forwarded-host", "x-forwarded-prefix"].map(|name| seen.header(name).unwrap_or("-"));
        assert_eq!(format!("{} {}", seen.path, told.join(" ")), expected);
    }
    for (service, sent, expected) in [
        ("bare", "http://OWN/login", "http://OWN/login"),
        ("url", "http://OWN/login?a", "/login?a"),
        ("url", "https://OWN", "/"),
        ("url", "http://OWN0/login", "http://OWN0/login"),
        ("url", "http://OWN//elsewhere.test", "http://OWN//elsewhere.test"),
        ("top", "http://OWN/login", "/top/login"),
        ("top", "/topics", "/top/topics"),
        ("top", "/top/login", "/top/login"),
        ("top", "login", "login"),
        ("top", "//elsewhere.test/a", "//elsewhere.test/a"),
        ("deep", "/v2/login", "/deep/login"),
        ("deep", "http://OWN/v3", "http://OWN/v3"),
    ] {
        let reply = send(service, &sent.replace("OWN", &own)).await;
        assert_eq!(reply.header("location").unwrap(), expected.replace("OWN", &own), "{service} {sent}");
    }
}

#[tokio::test]
async fn an_https_backend_must_show_a_trusted_certificate_for_its_own_name() {
    let (port, private, other) = (free_port(), Certificates::new(), Certificates::new());
    let leaf = private.leaf(&["localhost"]);
    let server = format!(
        "server {{ listen {} ssl; ssl_certificate {}; ssl_certificate_key {}; return 200 '$ssl_server_name $http_host'; }}",
        port.address(),
        leaf.certificate_file,
        leaf.key_file
    );
    let _backend = Nginx::start(&server, &port).await;
    let named = format!("localhost:{}", port.address().port());
    let (stack, envoy, _files) = gate_for(&["own", "system", "untrusted", "misnamed"]).await;
    let envoy = envoy
        .variables(&stack.variables.clone().with("SSL_CERT_FILE", &private.ca_file))
        .args(&["--backend", &format!("own=https://{named}"), "--backend-ca", &format!("own={}", private.ca_file)])
        .args(&["--backend", &format!("system=https://{named}")])
        .args(&["--backend", &format!("untrusted=https://{named}")])
        .args(&["--backend-ca", &format!("untrusted={}", other.ca_file)])
        .args(&["--backend", &format!("misnamed=https://{}", port.address())])
        .start_as_given()
        .await;
    let get =
        async |service: &str| envoy.request("GET", &format!("/{service}/x")).header("host", service).reply().await;

    for service in ["own", "system"] {
        assert_eq!(get(service).await.body, format!("localhost {named}"));
    }
    for service in ["untrusted", "misnamed"] {
        assert_eq!(get(service).await.status, 503, "{service}");
    }
}
