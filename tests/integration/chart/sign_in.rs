//! The chart's browser sign-in, and its key for assertions.

use serde_json::json;

use super::cluster::{Cluster, path, without_warning};
use super::helm::{Helm, example};
use super::pod::Pod;
use crate::support::{SendForReply, TestIssuer, free_port, http_client};

#[tokio::test]
async fn at_envoy_gateway_only_the_browsers_rule_signs_in() {
    let (helm, values) = (Helm::offline(), example("sign-in"));
    let chart = helm.template(&["-f", &values]).await;
    let policy = |name| &chart.get("SecurityPolicy", name)["spec"];
    assert!(policy("tollbook-scripts-check")["oidc"].is_null());
    let browsers = policy("tollbook-browsers-check");
    assert_eq!(browsers["extAuth"]["failOpen"], false);
    assert_eq!(browsers["oidc"]["cookieNames"]["idToken"], "__Host-tollbook-id");
    assert_eq!(browsers["oidc"]["redirectURL"], "https://notebooks.example.com/.tollbook/callback");
    assert_eq!(browsers["oidc"]["scopes"], json!(["openid", "groups", "offline_access"]));
    assert!(helm.notes(&["-f", &values]).await.contains("filterOrder"));
    for (name, pod) in chart.pods() {
        assert_eq!(pod.to_string().contains("tollbook-assertions"), name == "tollbook", "{name}");
    }
    assert!(chart.get("Deployment", "tollbook").to_string().contains("TOLLBOOK_OIDC_SESSION_CLIENT_ID"));

    let (example, front) =
        (std::fs::read_to_string(&values).unwrap(), "frontEnvoy: {enabled: true, apiBackend: 'a:80'}");
    for (change, expected) in [
        (example.replace("  session:", "  # session:"), "set oidc.session"),
        (
            format!("{front}\nroutes: {{version: 1, defaults: {{credentials: [session]}}, routes: [{{path: /}}]}}"),
            "set oidc.session",
        ),
        (example.replace("assertionKey", "token"), "set credentials.assertionKey"),
        (format!("{example}portal: {{enabled: true}}"), "set portal.host"),
        (format!("{example}portal: {{enabled: true, host: Notebooks.example.com}}"), "set portal.host"),
    ] {
        let error = helm.release("template", &["-f", &helm.files.write("change.yaml", &change)]).await.failure(1);
        assert!(error.contains(expected), "{change}: {error}");
    }
}

/// Runs the front Envoy's pod as far as the provider's door, as if behind a load balancer that ends TLS.
pub async fn at_the_front_envoy(cluster: &Cluster) {
    let issuer = TestIssuer::start().await;
    let login = format!("{}/authorize", issuer.url);
    issuer.change_discovery(
        json!({ "authorization_endpoint": login, "token_endpoint": format!("{}/token", issuer.url) }),
    );
    let roots = json!({ "ca.pem": std::fs::read_to_string(&issuer.ca_file).unwrap() });
    cluster.create(&path("v1", "configmaps"), json!({ "metadata": { "name": "provider" }, "data": roots })).await;
    cluster.create_secret("tollbook-sites", &[("client-secret", "hunter2")]).await;
    let unused = free_port();
    let own = json!({
        "envoyGateway": { "enabled": false, "targets": [] },
        "frontEnvoy": { "enabled": true, "services": { "notebooks": { "backend": unused.address() } } },
        "caConfigMap": "provider",
        "oidc": { "issuer": issuer.url, "caFile": "/etc/tollbook/ca/ca.pem" },
    });
    let args = ["--no-hooks", "-f", &example("sign-in"), "-f", &cluster.helm.files.write("own.json", own.to_string())];
    without_warning(&cluster.helm.release("upgrade", &args).await);

    let pod = Pod::of(cluster, "apps/v1", "deployments", "tollbook-envoy").await;
    let pod = pod.resolving("tollbook.tollbook.svc.cluster.local:9191", unused.address()).start().await;
    let request = http_client().build().unwrap().get(format!("http://{}/.tollbook/sign-in?/lab", pod.address("http")));
    let reply = request.header("host", "notebooks.example.com").header("accept", "text/html").reply().await;
    let location = reply.header("location").unwrap();
    assert!(location.starts_with(&login) && location.contains("client_id=tollbook-sites"), "{location}");
    assert!(location.contains("redirect_uri=https%3A%2F%2Fnotebooks.example.com%2F.tollbook%2Fcallback"), "{location}");
}
