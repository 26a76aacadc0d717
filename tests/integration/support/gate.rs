//! A real `tollbook serve`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use envoy_types::pb::envoy::service::auth::v3::attribute_context::{HttpRequest, Request};
use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use envoy_types::pb::envoy::service::auth::v3::check_response::HttpResponse;
use envoy_types::pb::envoy::service::auth::v3::{AttributeContext, CheckRequest, CheckResponse};
use tonic::transport::{Channel, Endpoint};

use super::{BINARY, Port, Process, Reply, Scratch, SendForReply, Signal, Variables};
use super::{free_port, http_client, scratch, tollbook};

pub struct Gate {
    /// Where Check is served.
    pub address: SocketAddr,
    /// Where `/healthz`, `/readyz` and `/metrics` are served.
    pub ops_address: SocketAddr,
    process: Mutex<Arc<Process>>,
    binary: String,
    variables: Variables,
    client: reqwest::Client,
    files: Scratch,
    _ports: [Port; 2],
}

impl Gate {
    /// Starts on free ports, and waits until it is ready.
    pub async fn start(variables: &Variables) -> Self {
        Self::start_binary(BINARY, variables).await
    }

    /// The same, with another build of `tollbook`.
    pub async fn start_binary(binary: &str, variables: &Variables) -> Self {
        let gate = Self::launch(binary, variables, None).await;
        gate.wait_until_ready().await;
        gate
    }

    /// Waits only until it is alive.
    pub async fn start_unready(variables: &Variables) -> Self {
        Self::launch(BINARY, variables, None).await
    }

    /// With standard error on this file or pipe, and so not in [`Self::log`].
    pub async fn start_logging_to(variables: &Variables, stderr: &Path) -> Self {
        let gate = Self::launch(BINARY, variables, Some(stderr)).await;
        gate.wait_until_ready().await;
        gate
    }

    async fn launch(binary: &str, variables: &Variables, stderr: Option<&Path>) -> Self {
        let ports = [free_port(), free_port()];
        let [address, ops_address] = ports.each_ref().map(Port::address);
        let variables = variables.clone().with("TOLLBOOK_LISTEN", address).with("TOLLBOOK_OPS_LISTEN", ops_address);
        let files = scratch();
        let gate = Self {
            address,
            ops_address,
            process: Mutex::new(serve(binary, &variables, &files, stderr)),
            binary: binary.to_owned(),
            variables,
            client: http_client().pool_max_idle_per_host(0).build().unwrap(),
            files,
            _ports: ports,
        };
        gate.process().wait_until("alive", || gate.answers("/healthz")).await.unwrap();
        gate
    }

    /// Starts again on the same ports, killing the old process if it is still there.
    pub async fn restart(&self) {
        self.kill().await;
        *self.process.lock().unwrap() = serve(&self.binary, &self.variables, &self.files, None);
        self.wait_until_ready().await;
    }

    pub async fn wait_until_ready(&self) {
        self.process().wait_until("ready", || self.is_ready()).await.unwrap();
    }

    pub async fn is_ready(&self) -> bool {
        self.answers("/readyz").await
    }

    pub fn signal(&self, signal: Signal) {
        self.process().signal(signal);
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.process().exited().await
    }

    pub async fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.process().exited().await;
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        self.process().log()
    }

    /// Waits for a line of the log that contains `text`.
    pub async fn log_line(&self, text: &str) -> String {
        self.process().log_line(text).await
    }

    pub fn process(&self) -> Arc<Process> {
        self.process.lock().unwrap().clone()
    }

    /// Its peak resident size without its code, which is far larger in a debug build. `None` once it has ended.
    pub fn peak_heap_bytes(&self) -> Option<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process().pid())).ok()?;
        let kib = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<usize>().ok();
        Some((kib("VmHWM:")? - kib("RssFile:")?) * 1024)
    }

    /// A GET to the operations port.
    pub async fn ops(&self, path: &str) -> Reply {
        self.ops_request(path).reply().await
    }

    pub async fn metrics(&self) -> String {
        self.ops("/metrics").await.body
    }

    /// The sum of the samples of `name` that have all these labels, each written `name="value"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let scrape = self.metrics().await;
        scrape
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// A plaintext gRPC connection.
    pub async fn channel(&self) -> Channel {
        let endpoint = Endpoint::from_shared(format!("http://{}", self.address)).unwrap();
        endpoint.connect().await.unwrap()
    }

    /// Calls Check directly, with no Envoy in between.
    pub async fn check(&self, request: CheckRequest) -> CheckResponse {
        AuthorizationClient::new(self.channel().await).check(request).await.unwrap().into_inner()
    }

    async fn answers(&self, path: &str) -> bool {
        self.ops_request(path).send().await.is_ok_and(|response| response.status() == 200)
    }

    fn ops_request(&self, path: &str) -> reqwest::RequestBuilder {
        self.client.get(format!("http://{}{path}", self.ops_address))
    }
}

fn serve(binary: &str, variables: &Variables, files: &Scratch, stderr: Option<&Path>) -> Arc<Process> {
    let serve = tollbook(&["serve"]).variables(variables).with_binary(binary);
    let mut command = match stderr {
        Some(path) => serve.into_command_appending(2, path),
        None => serve.into_command(),
    };
    let log = files.path().join("gate.log");
    Arc::new(Process::spawn("the gate", &mut command, &log, Signal::SIGKILL).unwrap())
}

/// A Check as Envoy's default header mode would send it. Header names are in lower case.
pub fn check_request(method: &str, path: &str, headers: &[(&str, &str)]) -> CheckRequest {
    let http = HttpRequest {
        method: method.to_owned(),
        path: path.to_owned(),
        headers: headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
        ..Default::default()
    };
    let request = Request { http: Some(http), ..Default::default() };
    CheckRequest { attributes: Some(AttributeContext { request: Some(request), ..Default::default() }) }
}

/// The HTTP status that Envoy would give for this answer, with 200 for an allow.
pub fn http_status(response: &CheckResponse) -> i32 {
    match (response.status.as_ref().map_or(0, |status| status.code), &response.http_response) {
        (0, _) => 200,
        (_, Some(HttpResponse::DeniedResponse(denied))) => denied.status.as_ref().map_or(403, |it| it.code),
        _ => 403,
    }
}
