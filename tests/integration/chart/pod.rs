//! Does a kubelet's job: starts the real programs with a pod's arguments, variables and files.
//!
//! Only places change. A mount becomes a directory, and a port or a Service a loopback address.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::net::TcpStream;

use super::cluster::Cluster;
use super::helm::{items, pod_template, text};
use crate::support::{Invocation, Port, Process, Scratch, Signal, free_port, http_client, local, scratch, tollbook};

pub struct Pod {
    process: Option<Process>,
    spec: Value,
    /// By the name that the pod gives each.
    ports: Vec<(String, Port)>,
    addresses: Vec<(String, SocketAddr)>,
    volumes: Scratch,
}

impl Pod {
    /// The pod of a workload that is on the cluster.
    pub async fn of(cluster: &Cluster, api: &str, plural: &str, name: &str) -> Self {
        Self::new(cluster, pod_template(&cluster.object(api, plural, name).await).unwrap()).await
    }

    /// Fails unless everything that the pod refers to is on the cluster by now.
    pub async fn new(cluster: &Cluster, template: &Value) -> Self {
        let mut spec = template["spec"].clone();
        for variable in spec["containers"][0]["env"].as_array_mut().into_iter().flatten() {
            if let Some(source) = variable.pointer("/valueFrom/secretKeyRef").cloned() {
                variable["value"] =
                    String::from_utf8(secret(cluster, &source["name"], &source["key"]).await).unwrap().into();
            }
        }
        cluster.object("v1", "serviceaccounts", text(&spec["serviceAccountName"])).await;
        let volumes = scratch();
        for volume in items(&spec["volumes"]) {
            fill(cluster, volume, &volumes.path().join(text(&volume["name"]))).await;
        }
        let (mut ports, mut addresses) = (Vec::new(), Vec::new());
        for declared in items(&spec["containers"][0]["ports"]) {
            let port = free_port();
            addresses.push((format!("0.0.0.0:{}", declared["containerPort"]), port.address()));
            ports.push((text(&declared["name"]).to_owned(), port));
        }
        Self { process: None, spec, ports, addresses, volumes }
    }

    /// Where the pod finds this `HOST:PORT`.
    pub fn resolving(mut self, service: &str, address: SocketAddr) -> Self {
        self.addresses.push((service.to_owned(), address));
        self
    }

    /// What every container printed, or what the first one to fail did.
    pub async fn run_to_completion(&self) -> Result<String, String> {
        let mut printed = String::new();
        for container in items(&self.spec["initContainers"]).chain(items(&self.spec["containers"])) {
            let output = self.tollbook(container, &self.args(container)).await;
            if output.code != 0 {
                return Err(output.stdout + &output.stderr);
            }
            printed += &(output.stdout + &output.stderr);
        }
        Ok(printed)
    }

    /// Starts a pod that stays up, and waits for its own probes to pass.
    pub async fn start(mut self) -> Self {
        for container in items(&self.spec["initContainers"]) {
            self.tollbook(container, &self.args(container)).await.success();
        }
        let container = &self.spec["containers"][0];
        let mut command = match text(&container["image"]).starts_with("envoyproxy/envoy:") {
            true => Command::new(local::tools::envoy().unwrap()),
            false => self.tollbook(container, &[]).into_command(),
        };
        let log = self.volumes.path().join("log");
        let process =
            Process::spawn(text(&container["name"]), command.args(self.args(container)), &log, Signal::SIGKILL)
                .unwrap();
        for probe in ["readinessProbe", "livenessProbe"].iter().filter_map(|name| container.get(name)) {
            process.wait_until("passing its probes", || self.passes(probe)).await.unwrap();
        }
        self.process = Some(process);
        self
    }

    /// `kubectl exec POD -- tollbook ARGS…`
    pub fn exec(&self, args: &str) -> Invocation {
        let container = &self.spec["containers"][0];
        self.tollbook(container, &args.split(' ').map(|arg| self.localize(container, &arg.into())).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn address(&self, port_name: &str) -> SocketAddr {
        self.ports.iter().find(|(name, _)| name == port_name).expect("the pod has no such port").1.address()
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().unwrap()
    }

    async fn passes(&self, probe: &Value) -> bool {
        let Some(get) = probe.get("httpGet") else {
            return TcpStream::connect(self.address(text(&probe["tcpSocket"]["port"]))).await.is_ok();
        };
        let url = format!("http://{}{}", self.address(text(&get["port"])), text(&get["path"]));
        http_client().build().unwrap().get(url).send().await.is_ok_and(|response| response.status() == 200)
    }

    fn tollbook(&self, container: &Value, args: &[String]) -> Invocation {
        let command = tollbook(&args.iter().map(String::as_str).collect::<Vec<_>>());
        items(&container["env"])
            .fold(command, |command, it| command.env(text(&it["name"]), self.localize(container, &it["value"])))
    }

    /// `envoy-config` is also told of files that only Envoy's container will have.
    fn args(&self, container: &Value) -> Vec<String> {
        let reader = if container["name"] == "envoy-config" { &self.spec["containers"][0] } else { container };
        items(&container["args"]).map(|arg| self.localize(reader, arg)).collect()
    }

    fn localize(&self, container: &Value, value: &Value) -> String {
        let mut value = text(value).to_owned();
        for mount in items(&container["volumeMounts"]) {
            value = value.replace(text(&mount["mountPath"]), &self.volumes.file(text(&mount["name"])));
        }
        for (in_cluster, here) in &self.addresses {
            value = value.replace(in_cluster, &here.to_string());
        }
        assert!(!value.contains("0.0.0.0") && !value.contains(".svc."), "{value} would leave loopback");
        value
    }
}

/// Any other kind of volume starts empty.
async fn fill(cluster: &Cluster, volume: &Value, directory: &Path) {
    fs::create_dir(directory).unwrap();
    if let Some(source) = volume.get("configMap") {
        let config_map = cluster.object("v1", "configmaps", text(&source["name"])).await;
        for (key, contents) in config_map["data"].as_object().unwrap() {
            fs::write(directory.join(key), text(contents)).unwrap();
        }
    }
    for source in items(&volume["projected"]["sources"]) {
        for item in items(&source["secret"]["items"]) {
            let contents = secret(cluster, &source["secret"]["name"], &item["key"]).await;
            fs::write(directory.join(text(&item["path"])), contents).unwrap();
        }
    }
}

async fn secret(cluster: &Cluster, name: &Value, key: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(&cluster.object("v1", "secrets", text(name)).await["data"][text(key)])).unwrap()
}
