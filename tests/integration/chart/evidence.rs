//! `ci/evidence-values.yaml`: the sealer, retention and an auditor's commands, on a bucket and with no volume.

use std::fs;

use super::cluster::{Cluster, without_warning};
use super::helm::{example, items};
use super::pod::Pod;
use super::prometheus::Prometheus;
use crate::support::*;

const OLD_EVENT: &str = "019469d2-0000-7000-8000-000000000001";

pub async fn in_a_bucket(cluster: &Cluster) {
    let (postgres, bucket, files) = (Postgres::start(), Bucket::start(), scratch());
    let (postgres, bucket) = tokio::join!(postgres, bucket);
    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "400d"]).await.success();
    let old_row = format!(
        "INSERT INTO ql3.security_audit_events (event_id, occurred_at, request_id, operation_id, outcome, reasons)
         VALUES ('{OLD_EVENT}', '2025-01-15 12:00Z', 'old', 'run.list', 'authentication_rejected', '{{key_unknown}}')"
    );
    postgres.execute(&old_row).await;

    let chart = cluster.helm.template(&["-f", &example("evidence"), "--set", "cliPod=true"]).await;
    for (name, pod) in chart.pods() {
        assert!(items(&pod["spec"]["volumes"]).all(|volume| volume.get("persistentVolumeClaim").is_none()), "{name}");
        assert_eq!(pod.to_string().contains("tollbook-signing"), name == "tollbook-seal", "{name}");
    }
    for name in ["tollbook-seal", "tollbook-maintain", "tollbook-cli"] {
        assert!(chart.get("ServiceAccount", name)["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].is_string());
    }
    let gate = Gate::start(&postgres.gate_variables()).await;
    eventually("the seal's age is known", async || gate.metrics().await.contains("\ntollbook_seal_age")).await;
    let mut prometheus = Prometheus::start(&chart.get("PrometheusRule", "tollbook")["spec"], &[&gate]);

    let verifier = tollbook(&["audit", "keygen", "example.com/audit", "--out", &files.file("key")]).await.success();
    cluster.create_secret("tollbook-signing", &[("key", &fs::read_to_string(files.file("key")).unwrap())]).await;
    cluster.create_secret("s3", &[("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]).await;
    cluster.create_secret("signed-pepper", &[("pepper", PEPPER)]).await;
    for (name, role) in
        [("signed-archivist", Role::Archivist), ("signed-admin", Role::Admin), ("signed-auditor", Role::Auditor)]
    {
        cluster.create_secret(name, &[("url", &postgres.url(role))]).await;
    }
    let own = format!(
        "{{installation: signed, cliPod: true, keepPolicies: false, monitoring: {{serviceMonitor: false, alerts: false}},
          objectStore: {{endpoint: 'http://{}', keys: {{seal: s3, maintain: s3, verify: s3, cli: s3}}}},
          verify: {{enabled: true, keys: ['{verifier}'], accept: ['1-2:{}']}}}}",
        bucket.address(),
        "0".repeat(64)
    );
    let args = ["--no-hooks", "-f", &example("evidence"), "-f", &files.write("own.yaml", own)];
    without_warning(&cluster.helm.release("upgrade", &args).await);

    prometheus.expect(&["TollbookNoSignedLog"], async || {}).await;
    let _sealer = Pod::of(cluster, "apps/v1", "deployments", "tollbook-seal").await.start().await;
    let cli = Pod::of(cluster, "v1", "pods", "tollbook-cli").await;
    let prove = || cli.exec(&format!("audit prove {OLD_EVENT}"));
    eventually("the row is signed", async || prove().await.code == 0).await;
    assert!(!bucket.versions("log/").await.is_empty());

    let maintenance = Pod::of(cluster, "batch/v1", "cronjobs", "tollbook-maintain").await;
    let printed = maintenance.run_to_completion().await.unwrap();
    assert!(printed.contains("s3://evidence/archives/audit-2025-W03"), "{printed}");
    prove().without_env("TOLLBOOK_ARCHIVE").await.failure(3);
    assert!(cli.exec(&format!("audit show {OLD_EVENT}")).await.success().contains("was refused run.list"));
    let proof = files.write("proof", prove().await.success() + "\n");
    tollbook(&["audit", "verify", "--proof", &proof, "--key", &verifier]).await.success();

    let verify = Pod::of(cluster, "batch/v1", "cronjobs", "tollbook-verify").await;
    assert!(!verify.run_to_completion().await.unwrap().contains("archives"));
    postgres.execute("DELETE FROM ql3.audit_logs").await;
    assert!(verify.run_to_completion().await.unwrap_err().contains("finding"));
}
