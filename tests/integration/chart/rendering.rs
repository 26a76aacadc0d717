//! What the chart renders and refuses, with no cluster.

use std::collections::BTreeMap;

use serde_json::json;

use super::helm::{CHART, Helm, Objects, example, examples, items, provider_entry, text};

#[tokio::test]
async fn the_defaults_and_every_example_pass_lint() {
    let helm = Helm::offline();
    for values in examples().into_iter().chain([format!("{CHART}/values.yaml")]) {
        helm.run("helm", &["lint", "--strict", CHART, "-f", &values]).await.success();
    }
}

#[tokio::test]
async fn by_default_two_replicas_of_this_version_are_spread_and_leave_one_at_a_time() {
    let chart = Helm::offline().template(&[]).await;
    let gate = &chart.get("Deployment", "tollbook")["spec"];
    let pod = &gate["template"]["spec"];
    assert_eq!(gate["replicas"], 2);
    assert_eq!(pod["containers"][0]["image"], concat!("tollbook:", env!("CARGO_PKG_VERSION")));
    let spread: Vec<_> = items(&pod["topologySpreadConstraints"]).map(|it| &it["labelSelector"]).collect();
    assert_eq!(spread, [&gate["selector"]; 2]);
    let budget = &chart.get("PodDisruptionBudget", "tollbook")["spec"];
    assert_eq!((&budget["selector"], &budget["maxUnavailable"]), (&gate["selector"], &json!(1)));
}

#[tokio::test]
async fn unknown_values_and_impossible_combinations_are_refused() {
    let target =
        |fields: &str| format!("istio: {{enabled: true, targets: [{{name: a, namespace: tollbook, {fields}}}]}}");
    let sidecar = target("at: sidecar, selector: {app: a}");
    let waypoint = target("at: waypoint, targetRefs: [{kind: Gateway, name: a}]");
    let front = "frontEnvoy: {enabled: true, usageBackend: 'a:80', apiBackend: 'a:80'}";
    let backend = "{name: a, namespace: shop, selector: {app: a}";
    let gateway =
        "envoyGateway: {enabled: true, targets: [{name: a, namespace: a, targetRefs: [{kind: HTTPRoute, name: a}]}]}";
    let cases: &[(&str, &str)] = &[
        ("replicaCount: 3", "replicaCount"),
        ("gate: {replica: 3}", "replica"),
        ("mode: dry-run", "shadow"),
        ("routes: ''", "/routes"),
        ("database: {runtime: {url: 'postgres://gate:secret@db/tollbook'}}", "'url'"),
        ("database: {runtime: {secret: tollbook-owner}}", "same login"),
        ("credentials: {pepper: null}", "admit nobody"),
        ("oidc: {issuer: 'https://a.example.com'}", "clientId"),
        ("oidc: {issuer: 'https://a.test', clientId: a, allowedGroups: [CN=A,DC=b,DC=com]}", "directory name"),
        (
            "{routeFiles: {a: {version: 1, service: orders}}, frontEnvoy: {enabled: true, services: {order: {backend: 'a:80'}}}}",
            "no registry file has (order)",
        ),
        (
            "{routes: \"version: 1\\nservice: 'orders'\", envoyGateway: {enabled: true, targets: [
                {name: a, namespace: a, targetRefs: [{kind: HTTPRoute, name: a}], service: stock}]}}",
            "no registry file has (stock)",
        ),
        ("maintenance: {retain: 400d}", "archiveClaim"),
        ("maintenance: {enabled: false, retain: 400d, archiveClaim: a}", "/maintenance/enabled"),
        ("maintenance: {retain: 400d, archiveClaim: a, archiveBucket: 's3://a'}", "one place"),
        ("maintenance: {retain: 400d, archiveBucket: 'https://s3.example.com/a'}", "/maintenance/archiveBucket"),
        ("sealer: {checkpointBucket: 's3://a'}", "set sealer.signingKey"),
        ("routes: {version: 1, routes: [backend: {authorization_file: /a}]}", "who may call it"),
        ("credentials: {assertionKey: {secret: a, key: a}}", "who may call it"),
        ("{routesConfigMap: a, gate: {extraVolumeMounts: [{name: a, mountPath: /a}]}}", "who may call it"),
        (&format!("{gateway}\nportal: {{enabled: true}}"), "share the portal's routes"),
        ("gate: {replicas: 7, autoscaling: {enabled: true}}", "maxReplicas"),
        ("gate: {opsPort: 9191}", "must differ"),
        ("gate: {extraEnv: [{name: TOLLBOOK_MODE, value: shadow}]}", "the chart sets TOLLBOOK_MODE"),
        ("{gate: {tls: {secret: a}}, istio: {enabled: true}}", "remove gate.tls"),
        ("adminApi: {enabled: true, tls: {secret: a}, allowedClients: [a]}", "clientCa"),
        ("monitoring: {alerts: true}", "serviceMonitor"),
        ("networkPolicy: {enabled: true}", "checkFrom"),
        ("frontEnvoy: {enabled: true}", "apiBackend"),
        ("enabled: false", "`condition`"),
        ("{routes: {version: 1, routes: []}, routesConfigMap: a}", "only one of"),
        ("routeFiles: {a: {version: 1}, a.yaml: {version: 1}}", "a.yaml twice"),
        ("exporter: {enabled: true}", "cursorClaim"),
        ("{verify: {enabled: true}, database: {auditor: null}}", "database.auditor"),
        ("approvals: {webhookUrl: 'https://hooks.example.com/secret'}", "/approvals/webhookUrl"),
        ("approvals: {webhookUrl: {secret: a, key: a}}", "webhookSecret"),
        ("portal: {enabled: true, adminGroups: [a]}", "`oidc`"),
        ("{portal: {enabled: true}, credentials: {pepper: null, token: {secret: a, key: a}}}", "could sign in"),
        ("{portal: {enabled: true}, istio: {enabled: true, callers: [a/ns/a/sa/a]}}", "/sa/tollbook-envoy"),
        ("serviceAccountAnnotations: {gates: {a: b}}", "gates"),
        ("{istio: {ambient: true}, networkPolicy: {enabled: true, metricsFrom: [podSelector: {}]}}", "istio.callers"),
        (&target("at: sidecar, selector: {app: a}, ports: [80]"), "gateway"),
        (&format!("{front}\ngate: {{tls: {{secret: a}}}}"), "gateTlsSecret"),
        (&format!("{front}\n{sidecar}"), "enforce at one hop"),
        (&sidecar.replace("enabled: true", "enabled: false"), "/istio/enabled"),
        (&target("at: sidecar"), "selector"),
        (&target("at: sidecar, selector: {}"), "selector"),
        (&target("at: sidecar, selector: {app: a}, hosts: [a.example.com]"), "gateway"),
        (&target("at: waypoint, selector: {app: a}"), "targetRefs"),
        (&target("at: sidecar, selector: {app.kubernetes.io/name: tollbook}"), "the gate itself"),
        (&target("at: sidecar, selector: {security.istio.io/tlsMode: istio}"), "the gate itself"),
        (&target("at: waypoint, targetRefs: [{kind: Service, name: a}]"), "name the waypoint itself"),
        (&format!("{waypoint}\nroutes: {{version: 1, destinations: [a], routes: [operation: b]}}"), "cannot work (b)"),
        (
            &format!("{waypoint}\nroutes: {{version: 1, defaults: {{credentials: [peer]}}, routes: [operation: b]}}"),
            "cannot work (b)",
        ),
        ("databaseUrl: postgres://me:secret@db/tollbook", "/databaseUrl"),
        ("databaseUrl: postgres://db/tollbook?password=secret", "/databaseUrl"),
        ("database: {admin: {usernameKey: user}}", "set databaseUrl"),
        (&format!("{sidecar}\npods: {{labels: {{app: a}}}}"), "the gate itself"),
        (&format!("backends: [{backend}}}]"), "who may reach it"),
        (&format!("backends: [{backend}, principals: [a/ns/a/sa/a]}}]"), "istio.enabled"),
        (&format!("{front}\nbackends: [{backend}}}, {backend}}}]"), "twice"),
    ];
    let helm = Helm::offline();
    for (values, expected) in cases {
        let output = helm.release("template", &["-f", &helm.files.write("values.yaml", values)]).await;
        assert!(output.code != 0 && output.stderr.contains(expected), "{values}\n{}", output.stderr);
    }
}

#[tokio::test]
async fn each_pod_gets_only_its_own_secrets_and_no_way_to_write_or_call_the_api() {
    let chart = Helm::offline().template(&["-f", &example("console"), "--set", "cliPod=true"]).await;
    let mut secrets = BTreeMap::new();
    for (name, pod) in chart.pods() {
        let spec = &pod["spec"];
        assert_eq!(
            (&spec["enableServiceLinks"], &spec["automountServiceAccountToken"]),
            (&json!(false), &json!(false))
        );
        for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
            assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true, "{name}");
        }
        let sources = items(&spec["volumes"]).flat_map(|volume| items(&volume["projected"]["sources"]));
        let mut names: Vec<_> = sources.map(|it| text(&it["secret"]["name"]).trim_start_matches("tollbook-")).collect();
        names.sort_unstable();
        names.dedup();
        secrets.insert(name, names.join(" "));
    }
    let expected = [
        ("tollbook", "pepper runtime tls tokens"),
        ("tollbook-admin", "admin admin-tls pepper"),
        ("tollbook-cli", "admin pepper"),
        ("tollbook-envoy", "envoy-tls"),
        ("tollbook-export", "auditor"),
        ("tollbook-maintain", "archivist"),
        ("tollbook-migrate", "owner"),
        ("tollbook-portal", "admin pepper"),
        ("tollbook-seal", "archivist"),
        ("tollbook-verify", "auditor"),
    ];
    assert_eq!(secrets, expected.map(|(name, secrets)| (name, secrets.to_owned())).into());
}

#[tokio::test]
async fn jobs_get_no_sidecar_or_one_that_ends_with_them() {
    let helm = Helm::offline();
    let jobs = |chart: &Objects| {
        let jobs = chart.pods().filter(|(_, pod)| pod["spec"]["restartPolicy"] == "Never");
        let mesh = jobs.map(|(_, pod)| &pod["metadata"]).map(|it| {
            json!([it["labels"]["sidecar.istio.io/inject"], it["annotations"]["sidecar.istio.io/nativeSidecar"]])
        });
        mesh.collect::<Vec<_>>()
    };
    assert_eq!(jobs(&helm.template(&[]).await), vec![json!(["false", "true"]); 2]);
    assert_eq!(jobs(&helm.template(&["--set", "jobs.meshSidecar=true"]).await), vec![json!([null, "true"]); 2]);
}

#[tokio::test]
async fn the_grace_period_and_the_proxies_timeout_follow_the_gates_own() {
    let helm = Helm::offline();
    let args = ["--set", "istio.enabled=true,gate.drainSeconds=60,gate.checkTimeoutSeconds=20"];
    let chart = helm.template(&args).await;
    let pod = &chart.get("Deployment", "tollbook")["spec"]["template"];
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 90);
    assert!(text(&pod["metadata"]["annotations"]["proxy.istio.io/config"]).contains(r#"DrainDuration":"90s""#));
    assert_eq!(provider_entry(&helm.notes(&args).await)["envoyExtAuthzGrpc"]["timeout"], "22s");

    let chart = helm.template(&["-f", &example("console"), "--set", "gate.checkTimeoutSeconds=20"]).await;
    let envoy_config = &chart.get("Deployment", "tollbook-envoy")["spec"]["template"]["spec"]["initContainers"][0];
    assert_eq!(envoy_config["env"][0], json!({ "name": "TOLLBOOK_CHECK_TIMEOUT", "value": "20s" }));
}

#[tokio::test]
async fn only_checks_that_send_bodies_allow_for_an_approval_and_only_if_one_is_awaited() {
    let helm = Helm::offline();
    for (fields, mcp, timeout) in [
        ("approval: agents, approval_wait: 45s", "", "245s"),
        ("approval: agents", ", mcp: {tools: {drop: use}}", "245s"),
        ("approval: agents", "", "5s"),
    ] {
        let values = format!(
            "routes:
  version: 1
  permissions: {{use: {{role: viewer, {fields}}}}}
  routes: [{{operation: db, method: POST, path: /mcp, permission: use, project: default{mcp}}}]
proxiesAreDisjoint: true
istio:
  enabled: true
  targets: [{{name: db, namespace: shop, at: sidecar, selector: {{app: db}}, bodyPaths: [/mcp]}}]
envoyGateway:
  enabled: true
  targets:
    - {{name: db, namespace: shop, targetRefs: [{{kind: HTTPRoute, name: db}}], sendBodies: true}}
    - {{name: web, namespace: shop, targetRefs: [{{kind: HTTPRoute, name: web}}]}}"
        );
        let args = ["-f", &helm.files.write("waits.yaml", values)];
        let (chart, notes) = (helm.template(&args).await, helm.notes(&args).await);
        let of_policy = |name| chart.get("SecurityPolicy", name)["spec"]["extAuth"]["timeout"].clone();
        assert_eq!([of_policy("tollbook-web-check"), of_policy("tollbook-db-check")], ["5s", timeout]);
        let of_providers: Vec<_> = notes.lines().filter_map(|line| line.trim().strip_prefix("timeout: ")).collect();
        assert_eq!(of_providers, ["5s", timeout]);
    }
}

#[tokio::test]
async fn a_registry_file_is_checked_as_it_was_saved_even_with_migration_off() {
    let helm = Helm::offline();
    let saved = "\u{feff}# {{ not a template }}\r\nversion: 1\r\n\r\nroutes: []\r\n";
    let routes = format!("routes={}", helm.files.write("routes.yaml", saved));
    let chart = helm.template(&["--set-file", &routes, "--set", "migration.enabled=false"]).await;
    for name in ["tollbook", "tollbook-migrate"] {
        assert_eq!(chart.get("ConfigMap", name)["data"]["routes.yaml"], saved);
    }
    let job = &chart.get("Job", "tollbook-migrate")["spec"]["template"]["spec"];
    assert_eq!(job["containers"][0]["args"], json!(["routes", "check", "/etc/tollbook/routes/routes.yaml"]));
    assert!(!job.to_string().contains("tollbook-owner"));
}

#[tokio::test]
async fn the_notes_warn_of_shadow_mode_and_of_a_second_provider() {
    let helm = Helm::offline();
    let enforcing = helm.notes(&["-f", &example("istio")]).await;
    assert!(enforcing.contains("second provider") && !enforcing.contains("SHADOW"), "{enforcing}");
    assert!(helm.notes(&["--set", "mode=shadow"]).await.contains("SHADOW MODE IS ON for every route"));

    let routes = "version: 1\nroutes:\n- {operation: old.list, method: GET, path: /, access: console, mode: shadow}\n";
    let notes = helm.notes(&["--set-file", &format!("routes={}", helm.files.write("routes.yaml", routes))]).await;
    assert!(notes.contains("SHADOW MODE IS ON for old.list."), "{notes}");
}

#[tokio::test]
async fn a_group_with_a_comma_reaches_the_gate_whole() {
    let groups = json!(["CN=Doe\\, Jo & Co,OU=Groups,DC=example,DC=com", "ops"]);
    let values = json!({
        "oidc": {"issuer": "https://a.test", "clientId": "a", "allowedGroups": groups, "writeGroups": groups},
        "portal": {"enabled": true, "adminGroups": groups},
    });
    let chart = Helm::offline().template_of(&values.to_string(), &[]).await;
    for name in ["tollbook", "tollbook-portal"] {
        let variables = items(&chart.get("Deployment", name)["spec"]["template"]["spec"]["containers"][0]["env"]);
        let lists = variables.filter(|it| text(&it["name"]).ends_with("_GROUPS"));
        let lists: Vec<_> = lists.map(|it| serde_json::from_str::<Vec<String>>(text(&it["value"])).unwrap()).collect();
        assert_eq!(json!(lists), json!([groups, groups, groups]));
    }
}

#[tokio::test]
async fn verify_reads_the_sealers_claim_on_the_sealers_node() {
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let values = json!({
        "sealer": {"enabled": true, "signingKey": {"secret": "a", "key": "a"}, "checkpointClaim": "signed"},
        "verify": {"enabled": true, "keys": [format!("example.com/audit+00000000+{}", "A".repeat(44))]},
        "pods": {"affinity": {"podAffinity": {required: [{"topologyKey": "zone"}]}}},
    });
    let chart = Helm::offline().template_of(&values.to_string(), &[]).await;
    let pods: BTreeMap<_, _> = chart.pods().collect();
    let (sealer, verify) = (pods["tollbook-seal"], &pods["tollbook-verify"]["spec"]);

    let mount = items(&verify["containers"][0]["volumeMounts"]).find(|it| it["name"] == "checkpoints").unwrap();
    let argument = format!("--checkpoint={}", text(&mount["mountPath"]).strip_suffix("/checkpoints").unwrap());
    assert!(items(&verify["containers"][0]["args"]).any(|it| text(it) == argument));
    assert_eq!([&mount["readOnly"], &mount["subPath"]], [&json!(true), &json!("checkpoints")]);
    assert!(items(&verify["volumes"]).any(|it| it["persistentVolumeClaim"]["claimName"] == "signed"));
    let terms = &verify["affinity"]["podAffinity"][required];
    assert_eq!(terms[0]["topologyKey"], "zone");
    assert_eq!(terms[1]["labelSelector"], chart.get("Deployment", "tollbook-seal")["spec"]["selector"]);
    assert_eq!(sealer["spec"]["affinity"], values["pods"]["affinity"]);
}

#[tokio::test]
async fn the_example_gives_the_sealer_a_role_of_its_own() {
    let chart = Helm::offline().template(&["-f", &example("evidence")]).await;
    let role = |name: &str| chart.get("ServiceAccount", name)["metadata"]["annotations"].to_string();
    assert_ne!(role("tollbook-seal"), role("tollbook-maintain"));
}
