//! libpq's `sslmode`, on rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode as Negotiation;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::database::{SslMode, TlsSettings};
use crate::support::pem_file;

pub fn configure(settings: &TlsSettings) -> Result<(Negotiation, MakeRustlsConnect), String> {
    let (mode, uses_system_roots) = (settings.mode(), settings.uses_system_roots());
    let roots = match (&settings.root_cert, mode) {
        (_, SslMode::Disable) => None,
        // As in libpq, naming a CA makes even `require` check the chain.
        (Some(path), _) if !uses_system_roots => {
            Some(pem_file::certificates(path).map_err(|problem| format!("sslrootcert: {problem}"))?)
        }
        (_, SslMode::VerifyFull) => Some(rustls_native_certs::load_native_certs().certs),
        // Anyone can get a certificate from a public CA, so the name must be checked with those.
        (Some(_), _) | (None, SslMode::VerifyCa) => {
            return Err(
                "this sslmode needs sslrootcert=FILE; the system's roots go with sslmode=verify-full".to_owned()
            );
        }
        (None, _) => None,
    };
    let roots = roots.map(|certificates| {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Roots { store, certificates }
    });

    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots,
        checks_name: mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&settings.versions)
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (&settings.cert, &settings.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(cert), Some(key)) => {
            let chain = pem_file::certificates(cert).map_err(|problem| format!("sslcert: {problem}"))?;
            let key = pem_file::private_key(key).map_err(|problem| format!("sslkey: {problem}"))?;
            builder.with_client_auth_cert(chain, key).map_err(|error| format!("sslcert and sslkey: {error}"))?
        }
        _ => return Err("sslcert and sslkey go together; give both or neither".to_owned()),
    };
    config.enable_sni = settings.sends_sni;
    config.alpn_protocols = vec![b"postgresql".to_vec()];

    let negotiation = match mode {
        SslMode::Disable => Negotiation::Disable,
        SslMode::Allow | SslMode::Prefer => Negotiation::Prefer,
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => Negotiation::Require,
    };
    Ok((negotiation, MakeRustlsConnect::new(config)))
}

#[derive(Debug)]
struct Verifier {
    /// `None` encrypts without authenticating the server.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// PostgreSQL's manual has a server sign its own certificate, and clients name that file as
    /// their root. OpenSSL marks it as a CA's, which rustls refuses at the end of a chain.
    fn holds_valid(&self, certificate: &CertificateDer<'_>) -> bool {
        self.certificates.iter().any(|root| root == certificate)
            && x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.validity().is_valid())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(end_entity)?;
            if !roots.holds_valid(end_entity) {
                let algorithms = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&certificate, &roots.store, intermediates, now, algorithms)?;
            }
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
