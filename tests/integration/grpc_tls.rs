//! TLS and mutual TLS on the gate's gRPC port.

use std::fs;

use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{Certificates, Gate, Leaf, Port, Scratch, Variables};
use crate::support::{STATIC_TOKEN, check_request, eventually, free_port, http_status, scratch, tollbook};

#[tokio::test]
async fn only_a_client_with_a_certificate_from_the_ca_may_check() {
    let (ours, theirs) = (Certificates::new(), Certificates::new());
    let files = Files::new(&ours.localhost(), &ours);
    let gate = Gate::start_unready(&files.mutual()).await;

    // Neither a silent connection nor a failed handshake holds up the next one.
    let _silent = TcpStream::connect(gate.address).await.unwrap();
    TcpStream::connect(gate.address).await.unwrap().write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(!is_answered(connect(&gate, &ours, None).await).await);
    assert!(!is_answered(connect(&gate, &ours, Some(&theirs.leaf(&["envoy"]))).await).await);
    assert!(is_answered(connect(&gate, &ours, Some(&ours.leaf(&["envoy"]))).await).await);
    gate.log_line("a TLS connection could not be set up").await;
}

#[tokio::test]
async fn a_renewal_is_picked_up_once_it_is_whole_and_breaks_no_connection() {
    let (old, new) = (Certificates::new(), Certificates::new());
    let files = Files::new(&old.localhost(), &old);
    let gate = Gate::start_unready(&files.server_only()).await;
    let open = connect(&gate, &old, None).await;
    assert!(is_answered(open.clone()).await);
    assert!(!is_answered(connect(&gate, &new, None).await).await);

    let renewed = new.localhost();
    for unfinished in ["", &renewed.certificate_pem[..200], &renewed.certificate_pem] {
        files.directory.write("tls.crt", unfinished);
        assert!(is_answered(connect(&gate, &old, None).await).await);
    }
    gate.log_line("keeping the last good ones").await;

    files.replace("tls.key", &renewed.key_pem);
    assert!(is_answered(connect(&gate, &new, None).await).await);
    assert!(!is_answered(connect(&gate, &old, None).await).await);
    assert!(is_answered(open).await);
}

#[tokio::test]
async fn a_client_ca_that_was_replaced_is_no_longer_trusted() {
    let (server, old, new) = (Certificates::new(), Certificates::new(), Certificates::new());
    let files = Files::new(&server.localhost(), &old);
    let gate = Gate::start_unready(&files.mutual()).await;
    assert!(is_answered(connect(&gate, &server, Some(&old.leaf(&["envoy"]))).await).await);

    // A missing CA file must not turn the demand for a certificate off.
    fs::remove_file(files.directory.file("ca.crt")).unwrap();
    assert!(!is_answered(connect(&gate, &server, None).await).await);

    files.replace("ca.crt", &new.ca_pem);
    assert!(!is_answered(connect(&gate, &server, Some(&old.leaf(&["envoy"]))).await).await);
    assert!(is_answered(connect(&gate, &server, Some(&new.leaf(&["envoy"]))).await).await);
}

#[tokio::test]
async fn probes_answer_while_the_gate_is_stuck_and_say_so() {
    let authority = Certificates::new();
    let leaf = authority.localhost();
    let files = Files::new(&leaf, &authority);
    let gate = Gate::start_unready(&files.server_only().with("TOLLBOOK_MODE", "shadow")).await;
    let probes = async || {
        let port = Endpoint::from_shared(format!("http://{}", gate.ops_address)).unwrap();
        let mut grpc = HealthClient::new(port.connect().await.unwrap());
        let is_serving = grpc.check(HealthCheckRequest::default()).await.is_ok_and(|it| it.get_ref().status == 1);
        (gate.ops("/healthz").await.status, gate.ops("/readyz").await.status, is_serving)
    };
    assert_eq!(probes().await, (200, 200, true));

    // The next connection has the gate read its certificate again, as from a volume that hangs.
    let (pipe, certificate) = (files.directory.file("pipe"), files.directory.file("tls.crt"));
    nix::unistd::mkfifo(pipe.as_str(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fs::rename(pipe, &certificate).unwrap();
    let _waiting = TcpStream::connect(gate.address).await.unwrap();
    eventually("the probes fail", async || probes().await == (503, 503, false)).await;
    assert_eq!(gate.ops("/metrics").await.status, 200);

    fs::write(&certificate, &leaf.certificate_pem).unwrap();
    eventually("the probes pass", async || probes().await == (200, 200, true)).await;
}

#[tokio::test]
async fn files_that_cannot_work_stop_the_start_and_name_their_variable() {
    let authority = Certificates::new();
    let (leaf, other) = (authority.localhost(), authority.localhost());
    let files = Files::new(&leaf, &authority);
    let good = files.mutual();
    let cases = [
        (good.clone().without("TOLLBOOK_TLS_KEY_FILE"), "TOLLBOOK_TLS_KEY_FILE: is required"),
        (good.clone().without("TOLLBOOK_TLS_CERT_FILE"), "TOLLBOOK_TLS_CERT_FILE: is required"),
        (good.clone().with("TOLLBOOK_TLS_KEY_FILE", &other.key_file), "TOLLBOOK_TLS_KEY_FILE: must be the key of"),
        (good.clone().with("TOLLBOOK_TLS_CERT_FILE", &leaf.key_file), "must hold PEM certificates"),
        (good.with("TOLLBOOK_TLS_CLIENT_CA_FILE", files.directory.file("absent")), "CLIENT_CA_FILE: cannot read"),
    ];
    for (variables, expected) in cases {
        let error = tollbook(&["serve"]).variables(&variables).await.failure(1);
        assert!(error.contains(expected), "{error}");
    }
}

/// A gate's settings. These tests ask only about a public route, so its database is a closed port.
struct Files {
    directory: Scratch,
    database: Port,
}

impl Files {
    fn new(server: &Leaf, clients: &Certificates) -> Self {
        let files = Self { directory: scratch(), database: free_port() };
        files.replace("tls.crt", &server.certificate_pem);
        files.replace("tls.key", &server.key_pem);
        files.replace("ca.crt", &clients.ca_pem);
        files
    }

    fn replace(&self, name: &str, contents: &str) {
        fs::rename(self.directory.write("next", contents), self.directory.file(name)).unwrap();
    }

    fn server_only(&self) -> Variables {
        Variables::new()
            .with("TOLLBOOK_DATABASE_URL", format!("postgres://gate@{}/tollbook", self.database.address()))
            .with("TOLLBOOK_TOKEN", STATIC_TOKEN)
            .with("TOLLBOOK_TLS_CERT_FILE", self.directory.file("tls.crt"))
            .with("TOLLBOOK_TLS_KEY_FILE", self.directory.file("tls.key"))
    }

    fn mutual(&self) -> Variables {
        self.server_only().with("TOLLBOOK_TLS_CLIENT_CA_FILE", self.directory.file("ca.crt"))
    }
}

async fn connect(gate: &Gate, trusted: &Certificates, client: Option<&Leaf>) -> Option<Channel> {
    let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&trusted.ca_pem));
    if let Some(leaf) = client {
        tls = tls.identity(Identity::from_pem(&leaf.certificate_pem, &leaf.key_pem));
    }
    let endpoint = Endpoint::from_shared(format!("https://{}", gate.address)).unwrap();
    endpoint.tls_config(tls).unwrap().connect().await.ok()
}

/// In TLS 1.3 a client learns that it was refused only when it first reads.
async fn is_answered(channel: Option<Channel>) -> bool {
    let Some(channel) = channel else { return false };
    let answer = AuthorizationClient::new(channel).check(check_request("GET", "/ui/", &[])).await;
    answer.is_ok_and(|answer| http_status(answer.get_ref()) == 200)
}
