//! The manual's entries for identity providers, and the one for Kubernetes against a real API server.

use serde_json::json;

use super::cluster::Cluster;
use crate::support::{Stack, eventually, scratch, tollbook};

const ROUTES: &str = "version: 1
permissions: { read: { role: viewer, read_only: true } }
routes: [{ operation: list, method: GET, path: /orders, permission: read, project: default }]
";

pub fn entries() -> impl Iterator<Item = &'static str> {
    let blocks = include_str!("../../../docs/identity-providers.md").split("```yaml\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap()).filter(|block| block.starts_with("issuers:"))
}

#[tokio::test]
async fn every_providers_entry_is_valid() {
    let files = scratch();
    assert_eq!(entries().count(), 12);
    for entry in entries() {
        tollbook(&["routes", "check", &files.write("routes.yaml", format!("{ROUTES}{entry}"))]).await.success();
    }
}

#[tokio::test]
async fn a_service_accounts_token_passes_with_the_keys_of_its_api_server() {
    let (cluster, files) = (Cluster::start().await, scratch());
    let token_of = async |name: &str, audiences: &[&str]| {
        let accounts = "/api/v1/namespaces/shop/serviceaccounts";
        cluster.create(accounts, json!({"metadata": {"name": name}})).await;
        let issued =
            cluster.post(&format!("{accounts}/{name}/token"), &json!({"spec": {"audiences": audiences}})).await;
        issued.json()["status"]["token"].as_str().unwrap().to_owned()
    };
    let (own, caller) = (token_of("gate", &[]).await, token_of("billing", &["tollbook"]).await);
    let discovery = cluster.get("/.well-known/openid-configuration").await;
    let url = discovery["issuer"].as_str().unwrap();
    files.write("ca.crt", cluster.ca_pem());
    files.write("token", "an-expired-token");
    let entry = entries().find(|entry| entry.contains("name: k8s")).unwrap();
    let entry = entry
        .replace("https://kubernetes.default.svc.cluster.local", url)
        .replace("https://kubernetes.default.svc", url)
        .replace("/var/run/kubernetes-api", files.path().to_str().unwrap());
    let stack = Stack::builder().routes(&format!("{ROUTES}{entry}")).start().await;
    stack.grant("default", "api_app:k8s:system:serviceaccount:shop:billing", "viewer").await;
    stack.gate.log_line("401 Unauthorized").await;

    files.write("token", &own);

    eventually("the caller passes", async || stack.get("/orders", &caller).await.status == 200).await;
    let row = stack.audit_row(stack.get("/orders", &own).await.event_id()).await;
    assert_eq!(row.reasons, ["token_audience_mismatch"]);
}
