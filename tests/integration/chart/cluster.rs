//! A real kube-apiserver and etcd on loopback. There is no controller and no kubelet.

use std::process::Command;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::helm::{Helm, NAMESPACE, items, text};
use super::pod::Pod;
use crate::support::{Certificates, Output, Port, Process, Reply, SendForReply, Signal};
use crate::support::{eventually, eventually_some, free_port, http_client, tool};

/// Names a file with Istio's own AuthorizationPolicy definition, which is not ours to ship.
pub const ISTIO_CRD: &str = "TOLLBOOK_TEST_ISTIO_CRD";

/// Group, version, kind and plural of each custom resource that the chart makes. Istio's is first.
const CUSTOM_RESOURCES: [[&str; 4]; 9] = [
    ["security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies"],
    ["networking.istio.io", "v1alpha3", "EnvoyFilter", "envoyfilters"],
    ["gateway.envoyproxy.io", "v1alpha1", "EnvoyExtensionPolicy", "envoyextensionpolicies"],
    ["gateway.envoyproxy.io", "v1alpha1", "SecurityPolicy", "securitypolicies"],
    ["gateway.envoyproxy.io", "v1alpha1", "BackendTrafficPolicy", "backendtrafficpolicies"],
    ["gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes"],
    ["gateway.networking.k8s.io", "v1beta1", "ReferenceGrant", "referencegrants"],
    ["monitoring.coreos.com", "v1", "ServiceMonitor", "servicemonitors"],
    ["monitoring.coreos.com", "v1", "PrometheusRule", "prometheusrules"],
];
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub struct Cluster {
    servers: [Process; 2],
    pub helm: Helm,
    client: reqwest::Client,
    token: String,
    ports: [Port; 3],
    certificates: Certificates,
}

impl Cluster {
    /// With the namespaces that the examples' targets are in, but not the release's own.
    pub async fn start() -> Self {
        let ports = [free_port(), free_port(), free_port()];
        let [api, etcd, peer] = ports.each_ref().map(Port::address);
        let (certificates, token) = (Certificates::new(), Uuid::now_v7().to_string());
        let helm = Helm::connected(api, &certificates.ca_file, &token);
        let (files, leaf) = (&helm.files, certificates.localhost());
        let spawn = |name: &str, args: &[String]| {
            let log = files.path().join(format!("{name}.log"));
            Process::spawn(name, Command::new(tool(name)).env_clear().args(args), &log, Signal::SIGKILL).unwrap()
        };
        let etcd_args = [
            format!("--data-dir={}", files.file("etcd")),
            format!("--listen-client-urls=http://{etcd}"),
            format!("--advertise-client-urls=http://{etcd}"),
            format!("--listen-peer-urls=http://{peer}"),
            format!("--initial-advertise-peer-urls=http://{peer}"),
            format!("--initial-cluster=default=http://{peer}"),
        ];
        let api_args = [
            format!("--etcd-servers=http://{etcd}"),
            format!("--bind-address={}", api.ip()),
            format!("--advertise-address={}", api.ip()),
            format!("--secure-port={}", api.port()),
            format!("--tls-cert-file={}", leaf.certificate_file),
            format!("--tls-private-key-file={}", leaf.key_file),
            format!("--token-auth-file={}", files.write("tokens", format!("{token},admin,1,system:masters"))),
            format!("--service-account-key-file={}", leaf.certificate_file),
            format!("--service-account-signing-key-file={}", leaf.key_file),
            format!("--service-account-issuer=https://{api}"),
            "--authorization-mode=RBAC".to_owned(),
            "--endpoint-reconciler-type=none".to_owned(),
            "--service-cluster-ip-range=10.96.0.0/24".to_owned(),
        ];
        let servers = [spawn("etcd", &etcd_args), spawn("kube-apiserver", &api_args)];
        let ca = reqwest::Certificate::from_pem(certificates.ca_pem.as_bytes()).unwrap();
        let client = http_client().tls_certs_only([ca]).build().unwrap();
        let cluster = Self { servers, helm, client, token, ports, certificates };

        let is_ready = async || cluster.request(Method::GET, "/readyz").send().await.is_ok_and(|it| it.status() == 200);
        cluster.servers[1].wait_until("ready", is_ready).await.unwrap();
        cluster.define_custom_resources().await;
        for name in ["shop", "istio-system"] {
            cluster.create("/api/v1/namespaces", json!({ "metadata": { "name": name } })).await;
        }
        cluster
    }

    /// Also proves that a pod which is not restricted then draws a warning.
    pub async fn warn_at_restricted(&self) {
        let labels = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/warn": "restricted" } } });
        self.patch(&format!("/api/v1/namespaces/{NAMESPACE}"), labels).await;
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "loose", "image": "loose" }] });
        let job = json!({ "metadata": { "name": "loose" }, "spec": { "template": { "spec": pod } } });
        eventually("the API server warns", async || {
            let reply = self.post(&format!("{}?dryRun=All", path("batch/v1", "jobs")), &job).await;
            reply.header("warning").is_some_and(|warning| warning.contains("PodSecurity"))
        })
        .await;
    }

    /// Runs a script that installs or upgrades, and does what Kubernetes would do with its hook.
    /// Returns what the script printed, and then what the Job did.
    pub async fn run_with_hook(&self, script: &str) -> (Output, Result<String, String>) {
        let jobs = path("batch/v1", "jobs");
        let is_new = |job: &&Value| job["status"]["conditions"].is_null();
        let find = async || items(&self.get(&jobs).await["items"]).find(is_new).cloned();
        let mut script = Box::pin(self.helm.shell(script));
        let job = tokio::select! {
            job = eventually_some("Helm has made its Job", find) => job,
            early = &mut script => panic!("Helm did not wait for a Job: {early:?}"),
        };
        tokio::join!(script, self.run_job(&job))
    }

    async fn run_job(&self, job: &Value) -> Result<String, String> {
        let result = Pod::new(self, &job["spec"]["template"]).await.run_to_completion().await;

        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let conditions = |types: [&str; 2]| types.map(|it| json!({ "type": it, "status": "True" }));
        let mut status = match result {
            Ok(_) => json!({ "completionTime": now, "conditions": conditions(["SuccessCriteriaMet", "Complete"]) }),
            Err(_) => json!({ "conditions": conditions(["FailureTarget", "Failed"]) }),
        };
        status["startTime"] = now.into();
        let (jobs, name) = (path("batch/v1", "jobs"), text(&job["metadata"]["name"]));
        self.patch(&format!("{jobs}/{name}/status"), json!({ "status": status })).await;
        result
    }

    /// An object in the release's namespace: `object("apps/v1", "deployments", "tollbook")`.
    pub async fn object(&self, api: &str, plural: &str, name: &str) -> Value {
        self.get(&format!("{}/{name}", path(api, plural))).await
    }

    pub async fn create_secret(&self, name: &str, entries: &[(&str, &str)]) {
        let data: Value = entries.iter().map(|&(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
        self.create(&path("v1", "secrets"), json!({ "metadata": { "name": name }, "data": data })).await;
    }

    pub fn ca_pem(&self) -> &str {
        &self.certificates.ca_pem
    }

    pub async fn get(&self, path: &str) -> Value {
        succeeded(self.request(Method::GET, path).reply().await)
    }

    pub async fn create(&self, path: &str, object: Value) {
        succeeded(self.post(path, &object).await);
    }

    pub async fn post(&self, path: &str, object: &Value) -> Reply {
        self.request(Method::POST, path).json(object).reply().await
    }

    async fn patch(&self, path: &str, patch: Value) {
        let request = self.request(Method::PATCH, path).header("content-type", "application/merge-patch+json");
        succeeded(request.body(patch.to_string()).reply().await);
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("https://{}{path}", self.ports[0].address())).bearer_auth(&self.token)
    }

    /// Definitions that take any fields, but for Istio's when [`ISTIO_CRD`] names it.
    async fn define_custom_resources(&self) {
        let mut definitions = CUSTOM_RESOURCES.map(open_definition);
        if let Some(file) = env::var_os(ISTIO_CRD) {
            let all: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap();
            let own = all.into_iter().find(|it| it["spec"]["names"]["kind"] == "AuthorizationPolicy");
            definitions[0] = own.expect("the file does not define AuthorizationPolicy");
        }
        for definition in definitions {
            self.create(DEFINITIONS, definition).await;
        }
        for [group, version, kind, _] in CUSTOM_RESOURCES {
            let discovery = async || self.request(Method::GET, &format!("/apis/{group}/{version}")).reply().await;
            eventually(&format!("{kind} is served"), async || discovery().await.body.contains(kind)).await;
        }
    }
}

/// Where the release's namespace keeps objects of one kind.
pub fn path(api: &str, plural: &str) -> String {
    format!("/{}/{api}/namespaces/{NAMESPACE}/{plural}", if api == "v1" { "api" } else { "apis" })
}

/// Asserts that a command succeeded with no warning, from Pod Security or anything else.
#[track_caller]
pub fn without_warning(output: &Output) -> String {
    let printed = output.success();
    assert_eq!(output.stderr, "");
    printed
}

#[track_caller]
fn succeeded(reply: Reply) -> Value {
    assert!(reply.status < 300, "{}", reply.body);
    reply.json()
}

fn open_definition([group, version, kind, plural]: [&str; 4]) -> Value {
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    // A group under k8s.io must say whether Kubernetes approved it.
    let annotations = json!({ "api-approved.kubernetes.io": "unapproved, for a test" });
    json!({
        "metadata": { "name": format!("{plural}.{group}"), "annotations": annotations },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": { "kind": kind, "plural": plural },
            "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
        },
    })
}
