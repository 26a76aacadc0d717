//! docs/deployment.md, followed block by block.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::cluster::{Cluster, path, without_warning};
use super::helm::{CHART, items, provider_entry, text};
use super::istio::Sidecar;
use super::pod::Pod;
use crate::support::{BINARY, Backend, PEPPER, Postgres, Role, SendForReply, Signal, http_client, local};

const PAGE: &str = include_str!("../../../docs/deployment.md");
const UPGRADE: &str = "helm upgrade tollbook helm/tollbook -n tollbook -f values.yaml";

#[tokio::test]
async fn the_deployment_page_leads_from_nothing_to_a_protected_service() {
    let (cluster, postgres) = tokio::join!(Cluster::start(), Postgres::unmigrated());
    let files = &cluster.helm.files;
    symlink(Path::new(CHART).parent().unwrap(), files.file("helm")).unwrap();
    let values = block("image:");
    files.write("values.yaml", values);
    let [bootstrap, install, curl] = block("tollbook bootstrap").lines().collect::<Vec<_>>()[..] else {
        panic!("the page promises three commands")
    };
    bootstrap_twice(&cluster, &postgres, bootstrap).await;
    cluster.warn_at_restricted().await;
    let (install, hook) = cluster.run_with_hook(install).await;
    assert!(hook.unwrap().contains("up to date"));
    without_warning(&install);

    let gate = Pod::of(&cluster, "apps/v1", "deployments", "tollbook").await.start().await;
    let backend = Backend::start().await;
    let key = first_requests(&cluster, curl, &gate, &backend).await;

    let values = format!("{}{}", values.split("frontEnvoy:").next().unwrap(), block("istio:"));
    files.write("values.yaml", &values);
    let (upgrade, _) = cluster.run_with_hook(block("kubectl label")).await;
    let provider = provider_entry(&without_warning(&upgrade));
    assert_eq!(provider, provider_entry(block("meshConfig:")));
    without_warning(&cluster.helm.shell(block("helm template")).await);
    Pod::of(&cluster, "v1", "pods", "tollbook-cli").await.exec("key list").await.success();

    let sidecar = Sidecar::start(&provider, service_address(&cluster, &provider, &gate).await, backend.address).await;
    sidecar.http.get_anonymously("/orders").await.assert_refused(401, "authentication_required");
    let admitted = sidecar.http.get("/orders", &key).await;
    assert_eq!(admitted.status, 200);
    assert_eq!(postgres.audit_row(admitted.event_id()).await.subject().unwrap(), "api_app:ci");

    gate.exec("doctor").await.success();

    gate.process().signal(Signal::SIGTERM);
    let maintenance = Pod::of(&cluster, "batch/v1", "cronjobs", "tollbook-maintain").await;
    let printed = maintenance.run_to_completion().await.unwrap();
    assert!(printed.contains("is sealed") && printed.contains("There are partitions until"), "{printed}");
    only_a_good_registry_rolls_the_gate(&cluster, &values).await;
    an_uninstall_leaves_the_backend_closed(&cluster).await;
    logins_of_your_own(&cluster, &Postgres::unmigrated().await).await;
    assert!(gate.process().exited().await.success());
}

/// The URL of an administrator who is no superuser, as on managed PostgreSQL.
async fn administrator(postgres: &Postgres) -> String {
    let superuser = postgres.cluster.superuser("postgres").await.unwrap();
    superuser.batch_execute("DROP DATABASE tollbook WITH (FORCE)").await.unwrap();
    superuser.batch_execute(&format!("ALTER ROLE {} CREATEDB", Role::Owner.login())).await.unwrap();
    postgres.url(Role::Owner).replace("/tollbook", "/postgres")
}

async fn bootstrap_twice(cluster: &Cluster, postgres: &Postgres, command: &str) {
    let (url, address) = (administrator(postgres).await, postgres.cluster.port.address());
    let ours = format!("TOLLBOOK_DATABASE_URL={url} '{BINARY}' bootstrap --address {address}");
    let secrets_after_a_run = async || {
        cluster.helm.shell(&command.replace("tollbook bootstrap", &ours)).await.success();
        cluster.get(&path("v1", "secrets")).await["items"].take()
    };
    assert_eq!(secrets_after_a_run().await, secrets_after_a_run().await);
}

/// Through the chart's own Envoy, before and after the first key, which it returns.
async fn first_requests(cluster: &Cluster, curl: &str, gate: &Pod, backend: &Backend) -> String {
    let envoy = Pod::of(cluster, "apps/v1", "deployments", "tollbook-envoy")
        .await
        .resolving("tollbook.tollbook.svc.cluster.local:9191", gate.address("grpc"))
        .resolving("orders.shop.svc.cluster.local:8080", backend.address)
        .start()
        .await;
    let port = &cluster.object("v1", "services", "tollbook-envoy").await["spec"]["ports"][0];
    let service = format!("http://tollbook-envoy.tollbook:{}", port["port"]);
    let path = curl.split(' ').find_map(|word| word.strip_prefix(&service)).unwrap();
    let get =
        || http_client().build().unwrap().get(format!("http://{}{path}", envoy.address(text(&port["targetPort"]))));
    get().reply().await.assert_refused(401, "authentication_required");

    let (pod, mut key) = (Pod::of(cluster, "v1", "pods", "tollbook-cli").await, String::new());
    for line in block("kubectl -n tollbook exec").lines() {
        key = pod.exec(line.split_once("exec tollbook-cli -- tollbook ").unwrap().1).await.success();
    }
    assert_eq!(get().bearer_auth(&key).reply().await.status, 200);
    assert_eq!(backend.last_request().header("host").unwrap(), backend.address.to_string());
    key
}

/// With Secrets as CloudNativePG makes them, and passwords that would break a URL.
async fn logins_of_your_own(cluster: &Cluster, postgres: &Postgres) {
    const SPECIAL: &str = "@/:?#%41&= $(é)";
    let administrator = local::postgres::connect(&administrator(postgres).await.parse().unwrap()).await.unwrap();
    let sql = block("CREATE ROLE").replace("TO postgres;", &format!("TO {};", Role::Owner.login()));
    for statement in sql.replace("_PASSWORD", SPECIAL).split(';') {
        administrator.batch_execute(statement).await.unwrap();
    }
    let sql = "SELECT has_database_privilege('tollbook_runtime', 'prod', 'CONNECT')";
    assert!(!administrator.query_one(sql, &[]).await.unwrap().get::<_, bool>(0), "other installations could connect");
    for (secret, login) in [("pg-app", "owner"), ("prod-runtime", "runtime")] {
        let password = format!("{}{SPECIAL}", login.to_uppercase());
        cluster.create_secret(secret, &[("username", &format!("prod_{login}")), ("password", &password)]).await;
    }
    cluster.create_secret("prod-pepper", &[("pepper", PEPPER)]).await;

    let server = format!("{}/prod", postgres.cluster.port.address());
    cluster.helm.files.write("values.yaml", block("installation:").replace("pg-rw:5432/prod", &server));
    let roots = json!({ "metadata": { "name": "pg-ca" }, "data": { "ca.crt": cluster.ca_pem() } });
    cluster.create(&path("v1", "configmaps"), roots).await;
    let (install, hook) = cluster.run_with_hook(&UPGRADE.replace("upgrade", "install")).await;
    without_warning(&install);
    assert!(hook.unwrap().contains("Applied migration 1"));
    Pod::of(cluster, "apps/v1", "deployments", "tollbook").await.start().await;
}

/// Follows the provider's host and port through the Service to the pod.
async fn service_address(cluster: &Cluster, provider: &Value, gate: &Pod) -> std::net::SocketAddr {
    let entry = &provider["envoyExtAuthzGrpc"];
    let name = text(&entry["service"]).strip_suffix(".tollbook.svc.cluster.local").unwrap();
    let service = cluster.object("v1", "services", name).await;
    let labels = &gate_deployment(cluster).await["spec"]["template"]["metadata"]["labels"];
    assert!(service["spec"]["selector"].as_object().unwrap().iter().all(|(key, value)| labels[key] == *value));
    let port = items(&service["spec"]["ports"]).find(|port| port["port"] == entry["port"]).unwrap();
    assert_eq!(port["appProtocol"], "grpc");
    gate.address(text(&port["targetPort"]))
}

async fn only_a_good_registry_rolls_the_gate(cluster: &Cluster, values: &str) {
    let upgrade_to = async |values: String| {
        cluster.helm.files.write("values.yaml", values);
        cluster.run_with_hook(UPGRADE).await
    };
    let registry = async || cluster.object("v1", "configmaps", "tollbook").await["data"].to_string();

    let generation = async || gate_deployment(cluster).await["metadata"]["generation"].as_u64().unwrap();
    let before = generation().await;

    without_warning(&upgrade_to(values.replace("app: orders", "app: shop")).await.0);
    assert_eq!(generation().await, before, "a changed target restarted the gate");

    let (refused, hook) = upgrade_to(values.replace("permission: order.read", "permission: order.raed")).await;
    refused.failure(1);
    assert!(hook.unwrap_err().contains("order.raed"));
    assert!(!registry().await.contains("order.raed"));
    assert_eq!(generation().await, before);

    let (accepted, _) = upgrade_to(values.replace("path: /orders", "path: /v2/orders")).await;
    without_warning(&accepted);
    assert!(registry().await.contains("/v2/orders"));
    assert_eq!(generation().await, before + 1);
}

async fn an_uninstall_leaves_the_backend_closed(cluster: &Cluster) {
    cluster.helm.run("helm", &["uninstall", "tollbook", "-n", "tollbook"]).await.success();
    for (api, plural) in [("apps/v1", "deployments"), ("batch/v1", "jobs"), ("v1", "configmaps")] {
        assert_eq!(items(&cluster.get(&path(api, plural)).await["items"]).count(), 0, "{plural} are left");
    }
    let policy = "/apis/security.istio.io/v1/namespaces/shop/authorizationpolicies/tollbook-orders-check";
    assert_eq!(cluster.get(policy).await["spec"]["action"], "CUSTOM");
}

async fn gate_deployment(cluster: &Cluster) -> Value {
    cluster.object("apps/v1", "deployments", "tollbook").await
}

/// The page's code block that starts with this text.
fn block(start: &str) -> &'static str {
    let mut blocks = PAGE.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    blocks.find(|block| block.starts_with(start)).unwrap_or_else(|| panic!("no block starts with {start:?}"))
}
