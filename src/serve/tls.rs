//! TLS and mutual TLS for a gRPC port, for use without a mesh.
//!
//! Each new connection looks at the files' metadata, so a renewal needs no restart and no timer.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{Stream, StreamExt};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;

use super::listener::{self, Limits};
use super::socket::Socket;
use crate::config::{SettingError, env};
use crate::support::pem_file;
use crate::support::throttle::Throttle;

static FAILED_RENEWAL: Throttle = Throttle::every(Duration::from_secs(60));

/// A port's PEM files, and the last configuration that they made.
pub struct TlsFiles {
    files: Files,
    loaded: Vec<Option<Stamp>>,
    acceptor: TlsAcceptor,
}

impl TlsFiles {
    /// Reads `{prefix}_CERT_FILE`, `{prefix}_KEY_FILE` and `{prefix}_CLIENT_CA_FILE`. `None` when none is set.
    pub fn from_env(prefix: &str) -> Result<Option<Self>, SettingError> {
        let named = |suffix| {
            let variable = format!("{prefix}_{suffix}");
            Ok(env::setting(&variable)?.map(|found| File { variable, path: found.value().into() }))
        };
        let missing = |suffix, what| {
            SettingError::new(
                format!("{prefix}_{suffix}"),
                format!("is required once any {prefix}_* variable is set; set it to the path of {what}"),
            )
        };
        let files = match (named("CERT_FILE")?, named("KEY_FILE")?, named("CLIENT_CA_FILE")?) {
            (None, None, None) => return Ok(None),
            (None, ..) => return Err(missing("CERT_FILE", "the server's PEM certificate chain")),
            (_, None, _) => return Err(missing("KEY_FILE", "the certificate's PEM private key")),
            (Some(chain), Some(key), client_ca) => Files { chain, key, client_ca },
        };
        Ok(Some(Self { loaded: files.stamps(), acceptor: files.load()?, files }))
    }

    pub fn requires_client_certificates(&self) -> bool {
        self.files.client_ca.is_some()
    }

    /// The connections that completed a handshake. The stream never ends and never yields an error.
    pub fn accept(
        mut self,
        port: TcpListener,
        limits: Limits,
    ) -> impl Stream<Item = io::Result<TlsStream<Socket>>> + Send {
        ReceiverStream::new(listener::accept(port, limits, "TLS", move |socket| self.current().accept(socket))).map(Ok)
    }

    fn current(&mut self) -> TlsAcceptor {
        // Taken before the read: a write that races with it is then seen by the next connection.
        let stamps = self.files.stamps();
        if stamps != self.loaded {
            match self.files.load() {
                Ok(acceptor) => {
                    (self.acceptor, self.loaded) = (acceptor, stamps);
                    tracing::info!(path = %self.files.chain.path.display(), "loaded renewed TLS files");
                }
                Err(error) if FAILED_RENEWAL.is_due() => {
                    tracing::warn!(%error, "the TLS files changed but cannot be used; keeping the last good ones");
                }
                Err(_) => {}
            }
        }
        self.acceptor.clone()
    }
}

struct Files {
    chain: File,
    key: File,
    client_ca: Option<File>,
}

/// Inode, length and time of the last write. Kubernetes renews by swapping a link, which changes the inode.
type Stamp = (u64, u64, Option<SystemTime>);

impl Files {
    fn stamps(&self) -> Vec<Option<Stamp>> {
        let stamp = |file: &File| file.path.metadata().ok().map(|now| (now.ino(), now.len(), now.modified().ok()));
        [&self.chain, &self.key].into_iter().chain(&self.client_ca).map(stamp).collect()
    }

    fn load(&self) -> Result<TlsAcceptor, SettingError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let chain = pem_file::certificates(&self.chain.path).map_err(|problem| self.chain.error(problem))?;
        let key = pem_file::private_key(&self.key.path).map_err(|problem| self.key.error(problem))?;
        let clients = match &self.client_ca {
            Some(file) => client_verifier(file, Arc::clone(&provider))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .map_err(|error| {
                self.key.error(format!("must be the key of the first certificate in {} ({error})", self.chain.variable))
            })?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn client_verifier(file: &File, provider: Arc<CryptoProvider>) -> Result<Arc<dyn ClientCertVerifier>, SettingError> {
    let mut roots = RootCertStore::empty();
    for certificate in pem_file::certificates(&file.path).map_err(|problem| file.error(problem))? {
        roots.add(certificate).map_err(|error| file.error(format!("must hold only CA certificates ({error})")))?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().map_err(|error| file.error(error))
}

struct File {
    variable: String,
    path: PathBuf,
}

impl File {
    fn error(&self, problem: impl ToString) -> SettingError {
        SettingError::new(&self.variable, problem)
    }
}
