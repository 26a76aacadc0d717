//! The TLS flags: https for clients, and mutual TLS to the gate.

use crate::support::*;

const USAGE: &str = "/v1alpha1/usage";

#[tokio::test]
async fn both_hops_can_use_tls_and_the_gate_must_prove_its_name() {
    let ca = Certificates::new();
    let (front, gate, client) = (ca.localhost(), ca.leaf(&["localhost"]), ca.leaf(&["envoy.test"]));
    let (postgres, backend) = (Postgres::start().await, Backend::start().await);
    let variables = postgres
        .gate_variables()
        .with("TOLLBOOK_TLS_CERT_FILE", &gate.certificate_file)
        .with("TOLLBOOK_TLS_KEY_FILE", &gate.key_file)
        .with("TOLLBOOK_TLS_CLIENT_CA_FILE", &ca.ca_file);
    let gate = Gate::start(&variables).await;
    let root = reqwest::Certificate::from_pem(ca.ca_pem.as_bytes()).unwrap();
    let https = http_client().tls_certs_only([root]).build().unwrap();

    let other_ca = Certificates::new();
    for (host, gate_ca, status) in [("localhost", &ca, 200), ("127.0.0.1", &ca, 503), ("localhost", &other_ca, 503)] {
        let envoy = Envoy::builder()
            .authz(format!("{host}:{}", gate.address.port()))
            .args(&["--tls-cert", &front.certificate_file, "--tls-key", &front.key_file])
            .args(&["--authz-cert", &client.certificate_file, "--authz-key", &client.key_file])
            .args(&["--authz-ca", &gate_ca.ca_file])
            .start(backend.address, backend.address)
            .await;

        let reply = https.get(format!("https://{}{USAGE}", envoy.address)).bearer_auth(STATIC_TOKEN).reply().await;

        assert_eq!(reply.status, status, "{host}");
    }
    assert_eq!(backend.request_count(), 1);
    assert_eq!(backend.last_request().header("x-forwarded-proto"), Some("https"));
}
