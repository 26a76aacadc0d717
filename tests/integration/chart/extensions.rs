//! The chart inside a parent chart, and with what a platform adds to it.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::helm::{CHART, Helm, Objects, example, items, text};

#[tokio::test]
async fn as_a_dependency_it_follows_its_condition() {
    let helm = Helm::offline();
    fs::create_dir_all(helm.files.file("parent/charts")).unwrap();
    symlink(CHART, helm.files.file("parent/charts/tollbook")).unwrap();
    let dependency = json!({ "name": "tollbook", "version": "*", "condition": "tollbook.enabled" });
    let parent = json!({ "apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency] });
    helm.files.write("parent/Chart.yaml", parent.to_string());

    for enabled in [true, false] {
        let values = format!("tollbook.enabled={enabled},global.region=eu");
        let printed = helm.run("helm", &["template", "shop", "parent", "--set", &values]).await.success();
        assert_eq!(printed.contains("name: shop-tollbook\n"), enabled, "{printed}");
    }
}

#[tokio::test]
async fn identities_containers_and_objects_go_where_they_are_asked_for() {
    let values = r#"
cliPod: true
serviceAccountAnnotations: {gate: {role: gate}, migrate: {role: owner}}
databaseProxy: {containers: [{name: sql, image: sql}], volumes: [{name: socket, emptyDir: {}}]}
gate: {extraContainers: [{name: agent, image: agent}]}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {rule: "{{ $value }}"}}
  - "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-filled'}}"
"#;
    let chart = Helm::offline().template_of(values, &["-f", &example("console")]).await;

    let annotations = |name| &chart.get("ServiceAccount", name)["metadata"]["annotations"];
    assert_eq!((annotations("tollbook"), annotations("tollbook-admin")), (&json!({ "role": "gate" }), &Value::Null));
    let migrate = annotations("tollbook-migrate");
    assert_eq!([&migrate["role"], &migrate["helm.sh/hook"]], ["owner", "pre-install,pre-upgrade"]);
    for (name, pod) in chart.pods() {
        let has_proxy =
            pod["spec"]["initContainers"][0] == json!({ "name": "sql", "image": "sql", "restartPolicy": "Always" });
        let has_volume = items(&pod["spec"]["volumes"]).any(|volume| volume["name"] == "socket");
        assert_eq!([has_proxy, has_volume], [name != "tollbook-envoy"; 2], "{name}");
    }
    assert_eq!(pod(&chart, "tollbook")["spec"]["containers"][1]["name"], "agent");
    assert_eq!(chart.get("ConfigMap", "plain")["data"]["rule"], "{{ $value }}");
    chart.get("ConfigMap", "tollbook-filled");
}

#[tokio::test]
async fn a_catalogue_lies_beside_the_registry_and_rolls_the_gate() {
    let routes = "{version: 1, permissions: {r: {role: viewer}}, \
                  routes: [{operation: db, path: /mcp, project: p, permission: r, mcp: {catalog: tools.json}}]}";
    let mut checksums = Vec::new();
    for catalogs in ["tools: {tools: []}", r#"tools.json: '{"tools": [{"name": "a", "inputSchema": {}}]}'"#] {
        let chart = Helm::offline().template_of(&format!("routes: {routes}\ncatalogs: {{{catalogs}}}"), &[]).await;
        for config_map in chart.0.iter().filter(|object| object["kind"] == "ConfigMap") {
            let files = crate::support::scratch();
            for (name, text) in config_map["data"].as_object().unwrap() {
                files.write(name, text.as_str().unwrap());
            }
            crate::support::tollbook(&["routes", "check", &files.file("routes.yaml")]).await.success();
        }
        checksums.push(pod(&chart, "tollbook")["metadata"]["annotations"]["checksum/routes"].clone());
    }
    assert_ne!(checksums[0], checksums[1]);
}

#[tokio::test]
async fn a_registry_that_helm_does_not_roll_is_watched() {
    let (helm, files) = (Helm::offline(), "routeFiles: {a: {version: 1, routes: []}, b.yml: 'version: 1'}");
    for (values, config_map, is_watched) in [
        (files, "tollbook", false),
        (&format!("{files}\nreloadRoutes: true"), "tollbook", true),
        ("routesConfigMap: theirs", "theirs", true),
    ] {
        let chart = helm.template_of(values, &["--set", "frontEnvoy.enabled=true,frontEnvoy.apiBackend=a:80"]).await;
        let [gate, envoy] = ["tollbook", "tollbook-envoy"].map(|name| pod(&chart, name));
        assert_eq!(variable(gate, "TOLLBOOK_ROUTES"), Some("/etc/tollbook/routes"));
        assert_eq!(variable(gate, "TOLLBOOK_ROUTES_WATCH").is_some(), is_watched, "{values}");
        let rolls = |pod: &Value| pod["metadata"]["annotations"]["checksum/routes"].is_string();
        assert_eq!([rolls(gate), rolls(envoy)], [!is_watched, config_map == "tollbook"], "{values}");
        for pod in [gate, envoy] {
            assert!(items(&pod["spec"]["volumes"]).any(|volume| volume["configMap"]["name"] == config_map));
        }
        let own = chart.0.iter().filter(|object| object["kind"] == "ConfigMap");
        let files: Vec<_> = own.map(|it| it["data"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()).collect();
        assert_eq!(files, vec![["a.yaml", "b.yaml"]; if config_map == "tollbook" { 2 } else { 0 }]);
    }
}

#[tokio::test]
async fn beside_a_mesh_the_portal_gets_an_envoy_that_reaches_no_backend() {
    let values = "
portal: {enabled: true}
frontEnvoy: {apiBackend: 'left-over:80'}
istio: {enabled: true, targets: [{name: a, namespace: shop, at: sidecar, selector: {app: a}}]}
backends: [{name: a, namespace: shop, selector: {app: a}, from: [podSelector: {}]}]";
    let chart = Helm::offline().template_of(values, &[]).await;

    let args = pod(&chart, "tollbook-envoy")["spec"]["initContainers"][0]["args"].to_string();
    assert!(args.contains("--portal=tollbook-portal.") && !args.contains("backend"), "{args}");
    let admits_envoy = |policy| chart.get("NetworkPolicy", policy)["spec"]["ingress"].to_string().contains("envoy");
    assert_eq!(["tollbook-portal", "tollbook-a-only-proxy"].map(admits_envoy), [true, false]);
    let rules = json!([{ "to": [{ "operation": { "paths": ["/tollbook", "/tollbook/*"] } }] }]);
    let closed = json!({ "selector": { "matchLabels": { "app": "a" } }, "action": "DENY", "rules": rules });
    assert_eq!(chart.get("AuthorizationPolicy", "tollbook-a-not-portal")["spec"], closed);
}

#[tokio::test]
async fn the_floor_for_retention_follows_the_maintenance() {
    for (values, args) in [
        ("maintenance: {}", json!(["migrate", "--minimum-retention=never"])),
        ("maintenance: {retain: 400d, archiveClaim: a}", json!(["migrate", "--minimum-retention=400d"])),
        ("maintenance: {enabled: false}", json!(["migrate"])),
    ] {
        let chart = Helm::offline().template_of(values, &[]).await;
        assert_eq!(pod(&chart, "tollbook-migrate")["spec"]["containers"][0]["args"], args);
    }
}

fn pod<'c>(chart: &'c Objects, workload: &str) -> &'c Value {
    chart.pods().find(|(name, _)| *name == workload).unwrap().1
}

fn variable<'p>(pod: &'p Value, name: &str) -> Option<&'p str> {
    items(&pod["spec"]["containers"][0]["env"]).find(|it| it["name"] == name).map(|it| text(&it["value"]))
}
