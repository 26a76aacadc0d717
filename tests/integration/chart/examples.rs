//! Every example in `ci/`, installed on a real API server.

use serde_json::{Value, json};
use tonic::Code;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::cluster::{Cluster, ISTIO_CRD, path, without_warning};
use super::helm::{CHART, NAMESPACE, example, items, text};
use super::pod::Pod;
use crate::support::{Backend, Certificates, Postgres, Role, SendForReply, TestIssuer, eventually, http_client};
use crate::support::{OIDC_CLIENT_ID, PEPPER, POLICY_WRITE_TOKEN, STATIC_TOKEN};

const ISTIO_POLICIES: &str = "/apis/security.istio.io/v1/authorizationpolicies";

/// One test, as the API server takes longer to start than all of these take to run.
#[tokio::test]
async fn every_example_installs_without_a_warning() {
    let cluster = Cluster::start().await;
    cluster.create("/api/v1/namespaces", json!({ "metadata": { "name": NAMESPACE } })).await;
    cluster.warn_at_restricted().await;

    istio_variants(&cluster).await;
    envoy_gateway(&cluster).await;
    mcp_at_envoy_gateway(&cluster).await;
    super::sign_in::at_the_front_envoy(&cluster).await;
    console(&cluster).await;
    super::evidence::in_a_bucket(&cluster).await;
}

async fn istio_variants(cluster: &Cluster) {
    let misspelt = json!({
        "apiVersion": "security.istio.io/v1",
        "kind": "AuthorizationPolicy",
        "metadata": { "name": "misspelt" },
        "spec": { "action": "CUSTOMS" },
    });
    let dry_run = format!("{}?dryRun=All", path("security.istio.io/v1", "authorizationpolicies"));
    let is_strict = cluster.post(&dry_run, &misspelt).await.status == 422;
    assert_eq!(is_strict, std::env::var_os(ISTIO_CRD).is_some(), "the schema in force is not the one asked for");

    let custom = |attachment: &str, to: Value, rule: Value| json!({ attachment: to, "action": "CUSTOM", "provider": { "name": "tollbook" }, "rules": [rule] });
    let orders = json!({ "matchLabels": { "app": "orders" } });
    let only = |principal: &str| json!([{ "source": { "notPrincipals": [principal] } }]);

    switch_to(cluster, "istio").await;
    assert_eq!(policy(cluster, "shop/tollbook-orders-check").await, custom("selector", orders.clone(), json!({})));
    // ztunnel would skip a rule that had nothing but the method.
    let rules =
        json!([{ "to": [{ "operation": { "methods": ["TOLLBOOK-NEEDS-A-SIDECAR"], "notPorts": ["15021"] } }] }]);
    let closed_if_ambient = json!({ "selector": orders, "action": "DENY", "rules": rules });
    assert_eq!(policy(cluster, "shop/tollbook-orders-needs-sidecar").await, closed_if_ambient);
    let callers = policy(cluster, "tollbook/tollbook-callers").await;
    assert_eq!(callers["action"], "DENY");
    assert_eq!(callers["selector"]["matchLabels"]["app.kubernetes.io/component"], "gate");
    let on_check = json!([{ "operation": { "ports": ["9191"] } }]);
    assert_eq!(callers["rules"], json!([{ "from": only("cluster.local/ns/shop/sa/orders"), "to": on_check }]));

    switch_to(cluster, "istio-gateway").await;
    let hosts = ["orders.example.com", "orders.example.com:*"];
    let operation = json!({ "hosts": hosts, "ports": ["80", "443", "8080", "8443"], "notPorts": ["9191"] });
    let (gateway, rule) =
        (json!({ "matchLabels": { "istio": "ingressgateway" } }), json!({ "to": [{ "operation": operation }] }));
    assert_eq!(policy(cluster, "istio-system/tollbook-ingress-check").await, custom("selector", gateway, rule));

    switch_to(cluster, "istio-waypoint").await;
    let waypoint = json!([{ "group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "waypoint" }]);
    assert_eq!(policy(cluster, "shop/tollbook-orders-check").await, custom("targetRefs", waypoint, json!({})));
    let rules = json!([{ "from": only("cluster.local/ns/shop/sa/waypoint") }]);
    let closed = json!({ "selector": orders, "action": "DENY", "rules": rules });
    assert_eq!(policy(cluster, "shop/tollbook-orders-only-proxy").await, closed);
    assert_eq!(items(&cluster.get(ISTIO_POLICIES).await["items"]).count(), 3, "keepPolicies=false kept one");
}

async fn envoy_gateway(cluster: &Cluster) {
    switch_to(cluster, "envoy-gateway").await;
    let policy = "/apis/gateway.envoyproxy.io/v1alpha1/namespaces/shop/securitypolicies/tollbook-orders-check";
    let grpc = json!({ "backendRefs": [{ "name": "tollbook", "namespace": NAMESPACE, "port": 9191 }] });
    let expected =
        json!({ "failOpen": false, "timeout": "5s", "statusOnError": 503, "recomputeRoute": true, "grpc": grpc });
    assert_eq!(cluster.get(policy).await["spec"]["extAuth"], expected);
    let grant = cluster.object("gateway.networking.k8s.io/v1beta1", "referencegrants", "tollbook").await;
    assert_eq!(grant["spec"]["from"][0]["namespace"], "shop");

    // A rule for the metrics port with no peer would have admitted everyone.
    let network = cluster.object("networking.k8s.io/v1", "networkpolicies", "tollbook").await;
    let rules: Vec<_> = items(&network["spec"]["ingress"]).collect();
    assert_eq!((rules.len(), text(&rules[0]["ports"][0]["port"])), (1, "grpc"));
}

async fn mcp_at_envoy_gateway(cluster: &Cluster) {
    let routes = "/apis/gateway.networking.k8s.io/v1/namespaces/shop/httproutes";
    let (gateway, backend) = (json!([{ "name": "edge", "namespace": "edge" }]), json!([{ "name": "db", "port": 80 }]));
    let rule = json!({ "matches": [{ "path": { "value": "/mcp" } }], "backendRefs": backend });
    let theirs = json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "HTTPRoute",
        "metadata": { "name": "db" },
        "spec": { "parentRefs": gateway, "hostnames": ["*.shop.test"], "rules": [rule] },
    });
    cluster.create(routes, theirs).await;
    let values = "
routes:
  version: 1
  routes:
    - {operation: db, path: /mcp, mcp: {resource: 'https://db.shop.test/mcp'}}
    - {operation: other, host: other.test, path: /mcp, mcp: {resource: 'https://other.test/mcp'}}
keepPolicies: false
envoyGateway:
  enabled: true
  targets: [{name: db, namespace: shop, targetRefs: [{kind: HTTPRoute, name: db}], sendBodies: true}]";
    let args = ["--no-hooks", "-f", &cluster.helm.files.write("mcp.yaml", values)];
    let notes = without_warning(&cluster.helm.release("upgrade", &args).await);
    assert!(notes.contains("other.test/.well-known/oauth-protected-resource/mcp"), "{notes}");

    let policy = async |plural: &str, name: &str| {
        cluster.get(&format!("/apis/gateway.envoyproxy.io/v1alpha1/namespaces/shop/{plural}/{name}")).await["spec"]
            .take()
    };
    let check = policy("securitypolicies", "tollbook-db-check").await;
    let [_, added] = items(&check["targetRefs"]).collect::<Vec<_>>()[..] else { panic!("{check}") };
    let path = json!({ "type": "Exact", "value": "/.well-known/oauth-protected-resource/mcp" });
    let rule = json!({ "matches": [{ "method": "GET", "path": path }], "backendRefs": backend });
    let expected = json!({ "parentRefs": gateway, "hostnames": ["db.shop.test"], "rules": [rule] });
    assert_eq!(cluster.get(&format!("{routes}/{}", text(&added["name"]))).await["spec"], expected);
    let streams = policy("backendtrafficpolicies", "tollbook-db-streams").await;
    assert_eq!(streams["timeout"]["http"]["requestTimeout"], "0s");
    assert_eq!([&check["mergeType"], &streams["mergeType"]], ["StrategicMerge"; 2]);
}

/// Runs every pod of the example that turns the most on.
async fn console(cluster: &Cluster) {
    let (postgres, issuer, backend) = tokio::join!(Postgres::start(), TestIssuer::start(), Backend::start());
    let authority = Certificates::new();
    create_secrets(cluster, &postgres, &authority).await;
    let issuer_ca = std::fs::read_to_string(&issuer.ca_file).unwrap();
    let config_map = json!({ "metadata": { "name": "roots" }, "data": { "issuer.pem": issuer_ca } });
    cluster.create(&path("v1", "configmaps"), config_map).await;
    let own = json!({
        "caConfigMap": "roots",
        "oidc": { "issuer": issuer.url, "clientId": OIDC_CLIENT_ID, "caFile": "/etc/tollbook/ca/issuer.pem" },
        "database": { "runtime": { "passwordKey": "password" } },
        "gate": { "maxInFlight": 64, "failuresPerSource": 1_000_000, "failuresTotal": 1_000_000 },
    });
    cluster.helm.files.write("own.json", own.to_string());
    let upgrade = format!("helm upgrade tollbook '{CHART}' -n {NAMESPACE} -f '{}' -f own.json", example("console"));
    without_warning(&cluster.run_with_hook(&upgrade).await.0);

    let deployment = async |name| Pod::of(cluster, "apps/v1", "deployments", name).await;
    let portal = deployment("tollbook-portal").await.start().await;
    let gate = deployment("tollbook").await.resolving("0.0.0.0:9194", portal.address("http")).start().await;
    let envoy = deployment("tollbook-envoy")
        .await
        .resolving("tollbook.tollbook.svc.cluster.local:9191", gate.address("grpc"))
        .resolving("tollbook-portal.tollbook.svc.cluster.local:9194", portal.address("http"))
        .resolving("usage.shop.svc.cluster.local:8080", backend.address)
        .resolving("api.shop.svc.cluster.local:8080", backend.address);
    let envoy = envoy.start().await;
    let client = http_client().build().unwrap();
    let get = |path: &str| client.get(format!("http://{}{path}", envoy.address("http")));
    assert!(get("/ui/auth/config").reply().await.body.contains(&issuer.url));
    get("/v1alpha1/usage").reply().await.assert_refused(401, "authentication_required");
    for (bearer, subject) in [(STATIC_TOKEN, "static-token"), (&issuer.token("ada"), "sso:ada")] {
        assert_eq!(get("/v1alpha1/usage").bearer_auth(bearer).reply().await.status, 200);
        assert_eq!(backend.last_request().header("x-tollbook-subject-id"), Some(subject));
    }

    assert_eq!(get("/tollbook/").reply().await.status, 200);
    let me = get("/tollbook/v1/me").bearer_auth(issuer.token("ada")).reply().await;
    assert!(me.status == 200 && me.body.contains("sso:ada"), "{me:?}");

    admin_api(&deployment("tollbook-admin").await.start().await, &authority).await;
    let maintenance = Pod::of(cluster, "batch/v1", "cronjobs", "tollbook-maintain").await;
    let printed = maintenance.run_to_completion().await.unwrap();
    assert!(printed.contains("is left to archive"), "retention did not run:\n{printed}");

    let exporter = deployment("tollbook-export").await.start().await;
    let admitted = get("/v1alpha1/usage").bearer_auth(STATIC_TOKEN).reply().await;
    let exported = exporter.process().log_line(&admitted.event_id().to_string()).await;
    assert!(exported.contains(r#""class_uid":6003"#), "{exported}");

    let sealer = deployment("tollbook-seal").await.start().await;
    let prove = format!("audit prove {}", admitted.event_id());
    eventually("the row is signed with no key given", async || sealer.exec(&prove).await.code == 0).await;
    let verifier = sealer.exec("audit keygen --if-missing --out /var/lib/tollbook/log/key").await.success();
    sealer.exec(&format!("audit verify --key {verifier}")).await.success();

    let verify = Pod::of(cluster, "batch/v1", "cronjobs", "tollbook-verify").await;
    assert!(verify.run_to_completion().await.unwrap().contains("Intact"));
    postgres.execute("DELETE FROM ql3.security_audit_events WHERE subject_id = 'static-token'").await;
    assert!(verify.run_to_completion().await.unwrap_err().contains("not as it was sealed"));
}

/// Only a listed client gets far enough to learn that there is no such service.
async fn admin_api(pod: &Pod, authority: &Certificates) {
    for (client, expected) in
        [("portal.example.com", Code::Unimplemented), ("shop.example.com", Code::PermissionDenied)]
    {
        let leaf = authority.leaf(&[client]);
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&authority.ca_pem))
            .identity(Identity::from_pem(&leaf.certificate_pem, &leaf.key_pem));
        let endpoint = Endpoint::from_shared(format!("https://{}", pod.address("tls-admin"))).unwrap();
        let mut health = HealthClient::new(endpoint.tls_config(tls).unwrap().connect_lazy());
        assert_eq!(health.check(HealthCheckRequest::default()).await.unwrap_err().code(), expected, "{client}");
    }
    let log = pod.process().log();
    assert!(!log.contains("until the database answers") && !log.contains("TOLLBOOK_PEPPER"), "{log}");
}

async fn create_secrets(cluster: &Cluster, postgres: &Postgres, authority: &Certificates) {
    let readers = [("archivist", Role::Archivist), ("auditor", Role::Auditor)];
    for (name, role) in [("owner", Role::Owner), ("admin", Role::Admin)].into_iter().chain(readers) {
        cluster.create_secret(&format!("tollbook-{name}"), &[("url", &postgres.url(role))]).await;
    }
    let password = &postgres.cluster.password;
    let url = postgres.url(Role::Runtime).replace(&format!(":{password}"), "");
    cluster.create_secret("tollbook-runtime", &[("url", &url), ("password", password)]).await;
    cluster.create_secret("tollbook-pepper", &[("pepper", PEPPER)]).await;
    cluster.create_secret("tollbook-tokens", &[("token", STATIC_TOKEN), ("policy-write", POLICY_WRITE_TOKEN)]).await;
    for name in ["tollbook-tls", "tollbook-envoy-tls", "tollbook-admin-tls"] {
        let leaf = authority.localhost();
        let files = [("tls.crt", &*leaf.certificate_pem), ("tls.key", &leaf.key_pem), ("ca.crt", &authority.ca_pem)];
        cluster.create_secret(name, &files).await;
    }
}

async fn switch_to(cluster: &Cluster, name: &str) {
    let args = ["--install", "--no-hooks", "-f", &example(name), "--set", "keepPolicies=false"];
    without_warning(&cluster.helm.release("upgrade", &args).await);
}

/// The spec of `NAMESPACE/NAME`, as the API server keeps it.
async fn policy(cluster: &Cluster, name: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    let path = format!("/apis/security.istio.io/v1/namespaces/{namespace}/authorizationpolicies/{name}");
    cluster.get(&path).await["spec"].take()
}
