//! A real Envoy, set up as Istio sets it up from the provider entry in the chart's notes.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::helm::{Helm, example, provider_entry, text};
use crate::support::{
    Backend, Envoy, Gate, Port, Postgres, STATIC_TOKEN, SendForReply, endless_events, eventually_some, free_port,
};

const USAGE: &str = "/v1alpha1/usage";

#[tokio::test]
async fn a_sidecar_admits_only_what_the_gate_has_recorded() {
    let notes = Helm::offline().notes(&["-f", &example("istio")]).await;
    let (postgres, backend) = (Postgres::start().await, Backend::start().await);
    let gate = Gate::start(&postgres.gate_variables()).await;
    let sidecar = Sidecar::start(&provider_entry(&notes), gate.address, backend.address).await;
    let envoy = &sidecar.http;

    let forged = envoy.request("GET", USAGE).header("x-tollbook-subject-id", "root").header("x-tollbook-role", "owner");
    let admitted = forged.bearer_auth(STATIC_TOKEN).reply().await;
    assert_eq!(postgres.audit_row(admitted.event_id()).await.outcome, "allowed");
    let seen = backend.last_request();
    assert_eq!(seen.header("x-tollbook-subject-id"), Some("static-token"));
    assert_eq!((seen.header("x-tollbook-role"), seen.header("authorization")), (None, None));

    envoy.get_anonymously(USAGE).await.assert_refused(401, "authentication_required");
    // Istio resolves dot segments before the check, and leaves these two alone.
    envoy.raw("GET", "/ui/%2e%2e/v1alpha1/usage", &[]).await.assert_refused(401, "authentication_required");
    envoy.raw("GET", "//v1alpha1/usage", &[]).await.assert_refused(400, "invalid_request");
    envoy.raw("GET", "/ui/..%2Fv1alpha1/usage", &[]).await.assert_refused(400, "invalid_request");

    assert_eq!(sidecar.send_over_tcp().await, "", "a port that Istio takes for plain TCP was let through");
    assert_eq!(gate.metric("tollbook_unaudited_total", &[r#"cause="invalid_request""#]).await, 3.0);

    gate.kill().await;
    assert_eq!(envoy.get(USAGE, STATIC_TOKEN).await.status, 503);
    assert_eq!(backend.request_count(), 1);
}

#[tokio::test]
async fn with_the_charts_filter_a_sidecar_closes_a_revoked_stream() {
    let (helm, args) = (Helm::offline(), ["-f", &example("istio")]);
    let (chart, notes) = (helm.template(&args).await, helm.notes(&args).await);
    let patch = &chart.get("EnvoyFilter", "tollbook-orders-follow")["spec"]["configPatches"][0];
    assert_eq!(
        chart.get("Service", "tollbook-follow")["spec"]["selector"],
        chart.get("Service", "tollbook")["spec"]["selector"]
    );
    // A filter that outlived its Service would fail every stream.
    assert!(chart.get("EnvoyFilter", "tollbook-orders-follow")["metadata"]["annotations"].is_null());
    let unfollowed = helm.notes(&[&args[..], &["--set", "followRequests=false"]].concat()).await;
    assert!(unfollowed.contains("does not close the open streams of shop/orders") && !notes.contains("does not close"));
    // The model has one cluster, where Istio would make one for each Service.
    let filter = patch["patch"]["value"].to_string().replace("||tollbook-follow.", "||tollbook.");
    let insert = |listener: &mut Value| {
        let filters =
            listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"].as_array_mut().unwrap();
        let before = &patch["match"]["listener"]["filterChain"]["filter"]["subFilter"]["name"];
        let place = filters.iter().position(|it| it["name"] == *before).unwrap();
        filters.insert(place, serde_json::from_str(&filter).unwrap());
    };
    let (postgres, backend) = (Postgres::start().await, Backend::serving(Router::new().fallback(endless_events)).await);
    let gate = Gate::start(&postgres.gate_variables()).await;
    let sidecar = Sidecar::patched(&provider_entry(&notes), gate.address, backend.address, insert).await;
    let request = sidecar.http.request("GET", USAGE).bearer_auth(STATIC_TOKEN).header("accept", "text/event-stream");
    let stream = request.timeout(Duration::from_secs(300)).send().await.unwrap();
    assert_eq!(stream.status(), 200);

    postgres.execute("INSERT INTO ql3.identity_subjects (subject_type, subject_id, state) VALUES ('system', 'static-token', 'disabled')").await;

    assert!(!stream.bytes().await.unwrap_err().is_timeout());

    let args = ["-f", &example("envoy-gateway")];
    let chart = helm.template(&args).await;
    let policy = &chart.get("EnvoyExtensionPolicy", "tollbook-orders-follow")["spec"];
    assert_eq!(policy["targetRefs"], chart.get("SecurityPolicy", "tollbook-orders-check")["spec"]["targetRefs"]);
    assert_eq!(chart.get("ReferenceGrant", "tollbook")["spec"]["from"][1]["kind"], "EnvoyExtensionPolicy");
}

pub struct Sidecar {
    pub http: Envoy,
    tcp: Port,
}

impl Sidecar {
    pub async fn start(provider: &Value, gate: SocketAddr, backend: SocketAddr) -> Self {
        Self::patched(provider, gate, backend, |_| {}).await
    }

    /// `patch` is given the HTTP listener.
    pub async fn patched(
        provider: &Value,
        gate: SocketAddr,
        backend: SocketAddr,
        patch: impl FnOnce(&mut Value),
    ) -> Self {
        let (http, tcp, entry) = (free_port(), free_port(), &provider["envoyExtAuthzGrpc"]);
        let socket = |it: SocketAddr| json!({ "address": it.ip(), "port_value": it.port() }).to_string();
        let words = [
            ("HTTP_LISTENER", socket(http.address())),
            ("TCP_LISTENER", socket(tcp.address())),
            ("GATE_ENDPOINT", socket(gate)),
            ("BACKEND_ENDPOINT", socket(backend)),
            ("GATE_HOST", text(&entry["service"]).to_owned()),
            ("GATE_PORT", entry["port"].to_string()),
            ("CHECK_TIMEOUT", text(&entry["timeout"]).to_owned()),
            ("STATUS_ON_ERROR", text(&entry["statusOnError"]).to_owned()),
            ("FAIL_OPEN", entry["failOpen"].to_string()),
        ];
        let template = include_str!("istio-sidecar.yaml").to_owned();
        let yaml = words.iter().fold(template, |yaml, (word, value)| yaml.replace(word, value));
        let mut config: Value = serde_saphyr::from_str(&yaml).unwrap();
        patch(&mut config["static_resources"]["listeners"][1]);
        Self { http: Envoy::from_yaml(http, &config.to_string()).await, tcp }
    }

    /// What comes back for a good request, on a port that Istio does not know to be HTTP.
    async fn send_over_tcp(&self) -> String {
        let connect = async || TcpStream::connect(self.tcp.address()).await.ok();
        let mut stream = eventually_some("Envoy listens", connect).await;
        let headers = format!("host: orders\r\nconnection: close\r\nauthorization: Bearer {STATIC_TOKEN}");
        stream.write_all(format!("GET {USAGE} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        // A refusal may come as a reset.
        drop(stream.read_to_string(&mut answer).await);
        answer
    }
}
