//! The chart's alert rules and dashboard, evaluated by a real Prometheus that scrapes real gates.

use futures_util::future::join_all;
use serde_json::Value;

use super::helm::{Helm, NAMESPACE, Objects, items, text};
use super::prometheus::Prometheus;
use crate::support::{Gate, IssuerFault, Postgres, Role, STATIC_TOKEN, Signal, TestIssuer};
use crate::support::{check_request, eventually, free_port, scratch, tollbook};

const PAGE: &str = include_str!("../../../docs/monitoring.md");

/// For the troubles that only some registries can have.
const FUSSY_ROUTES: &str = "
version: 1
permissions: {held: {role: operator, approval: agents}}
routes:
  - {operation: held, method: POST, path: /held, project: default, permission: held}
  - {operation: own, method: GET, path: /own, access: console, backend: {authorization_file: FILE}}
";

#[tokio::test]
async fn each_alert_rises_on_its_own_trouble_and_every_metric_is_documented() {
    let values = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,sealer.enabled=false";
    let chart = Helm::offline().template(&["--set", values]).await;
    let rules = &chart.get("PrometheusRule", "tollbook")["spec"];
    let (postgres, issuer, rival) = tokio::join!(Postgres::start(), TestIssuer::start(), Postgres::start());
    rival.execute(&format!("ALTER ROLE gate PASSWORD '{}'", postgres.cluster.password)).await;
    issuer.set_fault(IssuerFault::ServerError);
    let mut variables = postgres.gate_variables();
    variables.0.extend(issuer.variables());
    let gate = Gate::start(&variables).await;
    let small = variables.clone().with("TOLLBOOK_MAX_IN_FLIGHT", 1).with("TOLLBOOK_FAILURES_TOTAL", 1);
    let small = Gate::start(&small).await;
    let files = scratch();
    let routes = files.write("routes.yaml", FUSSY_ROUTES.replace("FILE", &files.write("own", "Bearer own")));
    let no_webhook = free_port();
    let fussy =
        variables.clone().with("TOLLBOOK_ROUTES", routes).with("TOLLBOOK_APPROVAL_WEBHOOK_SECRET", "k".repeat(32));
    let fussy =
        Gate::start(&fussy.with("TOLLBOOK_APPROVAL_WEBHOOK_URL", format!("http://{}/", no_webhook.address()))).await;
    let shadow = variables.clone().with("TOLLBOOK_MODE", "shadow");
    let both = postgres.url(Role::Runtime).replace('@', &format!("@{},", rival.cluster.port.address()));
    let lost = variables.with("TOLLBOOK_DATABASE_URL", both);
    let lost = Gate::start_unready(&lost.with("TOLLBOOK_MODE", "shadow")).await;
    // A gate reads the seal's age once a minute, so only one that starts now sees this at once.
    for fresh in [&gate, &small, &fussy] {
        eventually("the seal's age is known", async || fresh.metrics().await.contains("\ntollbook_seal_age")).await;
    }
    tollbook(&["audit", "keygen", "example.com/audit", "--out", &files.file("key")]).await.success();
    let seal = postgres.tollbook(Role::Archivist, &["audit", "seal"]);
    seal.env("TOLLBOOK_SIGNING_KEY_FILE", files.file("key")).await.success();
    let unsigned_for_an_hour = "UPDATE ql3.audit_logs SET covers_until = covers_until - interval '2 hours';
        UPDATE ql3.security_audit_events SET occurred_at = occurred_at - interval '1 hour'";
    postgres.execute(unsigned_for_an_hour).await;
    let doctor = tollbook(&["doctor"]).variables(&postgres.gate_variables()).await.success();
    assert!(doctor.contains("a row has gone unsigned for 1h") && doctor.contains("seal --follow"), "{doctor}");
    postgres.execute("UPDATE ql3.audit_seals SET sealed_at = sealed_at - interval '4 hours'").await;
    let late = Gate::start(&shadow).await;
    let mut prometheus = Prometheus::start(rules, &[&gate, &small, &fussy, &lost, &late]);

    let alerts = [
        "TollbookReplicaNotReady",
        "TollbookShadowMode",
        "TollbookSealOverdue",
        "TollbookSigningOverdue",
        "TollbookTwoPrimaries",
    ];
    prometheus.expect(&alerts, async || check(&late, "wrong", 1).await).await;
    eventually("a shadow refusal has a rate", async || {
        let query = [("query", r#"rate(tollbook_decisions_total{enforced="false"}[5m])"#)];
        items(&prometheus.api("query", &query).await["result"]).count() > 0
    })
    .await;
    tokio::join!(lost.kill(), late.kill());
    eventually("healthy replicas raise no alert", async || prometheus.alerts().await.is_empty()).await;

    prometheus.expect(&["TollbookAuthenticationFlood"], async || check(&small, "wrong", 1).await).await;

    files.write("own", "Bearer half\nwritten");
    let alerts = [
        "TollbookBackendCredentialUnusable",
        "TollbookBodiesNotSent",
        "TollbookApprovalWebhookFailing",
        "TollbookStreamsUnwatched",
    ];
    let agent = format!("Bearer {}", agents_key(&postgres).await);
    let with_and_without_body = async || {
        for length in ["0", "5"] {
            let headers = [("authorization", agent.as_str()), ("content-length", length)];
            fussy.check(check_request("POST", "/held", &headers)).await;
        }
        let headers = [("authorization", &*format!("Bearer {STATIC_TOKEN}")), ("accept", "text/event-stream")];
        fussy.check(check_request("GET", "/own", &headers)).await;
    };
    prometheus.expect(&alerts, with_and_without_body).await;

    let token = issuer.token("ada");
    prometheus
        .expect(&["TollbookCannotDecide", "TollbookIssuerUnreachable"], async || check(&gate, &token, 1).await)
        .await;

    postgres.freeze();
    let traffic = async || {
        join_all([check(&gate, STATIC_TOKEN, 20), check(&small, STATIC_TOKEN, 2)]).await;
    };
    gate.signal(Signal::SIGHUP);
    let alerts = ["TollbookAuditUnavailable", "TollbookOverloaded", "TollbookSlow", "TollbookReloadFailed"];
    prometheus.expect(&alerts, traffic).await;

    the_dashboard_has_data(&prometheus, &chart).await;

    for line in gate.metrics().await.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let name = line.split(' ').next().unwrap();
        assert!(PAGE.contains(&format!("| `{name}")), "{name} is not documented");
    }
    tokio::join!(gate.kill(), small.kill(), fussy.kill());
    prometheus.expect(&["TollbookDown"], async || {}).await;

    for rule in items(&rules["groups"][0]["rules"]) {
        let (alert, expression) = (text(&rule["alert"]), text(&rule["expr"]));
        assert!(prometheus.provoked.contains(alert), "{alert} is not tested");
        assert!(PAGE.contains(&format!("| `{alert}`")), "{alert} is not documented");
        for (start, _) in expression.match_indices("tollbook_") {
            let selector = expression[start..].split_inclusive('}').next().unwrap();
            let series = prometheus.api("series", &[("match[]", selector)]).await;
            assert!(items(&series).count() > 0, "no scrape had {selector}, which {alert} selects");
        }
    }
}

async fn agents_key(postgres: &Postgres) -> String {
    postgres.tollbook(Role::Admin, &["subject", "add", "agent:bot"]).await.success();
    postgres.tollbook(Role::Admin, &["role", "grant", "default", "agent:bot", "operator"]).await.success();
    postgres.tollbook(Role::Admin, &["key", "issue", "agent:bot"]).await.success()
}

async fn check(gate: &Gate, bearer: &str, at_once: usize) {
    let request = check_request("GET", "/v1alpha1/usage", &[("authorization", &format!("Bearer {bearer}"))]);
    join_all((0..at_once).map(|_| gate.check(request.clone()))).await;
}

/// Prometheus takes each of the dashboard's queries, and each finds something among real series.
async fn the_dashboard_has_data(prometheus: &Prometheus, chart: &Objects) {
    let config_map = chart.get("ConfigMap", "tollbook-dashboard");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&config_map["data"]["tollbook.json"])).unwrap();
    let filled = |query: &str| {
        query.replace("$namespace", NAMESPACE).replace("$service", "tollbook").replace("$__rate_interval", "5m")
    };
    for variable in items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query") {
        let query = filled(text(&variable["query"]));
        let (selector, label) = query.trim_start_matches("label_values(").rsplit_once(", ").unwrap();
        let path = format!("label/{}/values", label.trim_end_matches(')'));
        assert_eq!(prometheus.api(&path, &[("match[]", selector)]).await[0], "tollbook", "{query}");
    }
    let targets: Vec<_> = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).collect();
    assert!(targets.len() >= 12);
    for query in targets.iter().map(|target| filled(text(&target["expr"]))) {
        let has_data = async || items(&prometheus.api("query", &[("query", &query)]).await["result"]).count() > 0;
        eventually(&format!("{query} finds something"), has_data).await;
    }
}
