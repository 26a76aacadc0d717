//! A certificate authority of one test's own.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rcgen::{ExtendedKeyUsagePurpose, KeyUsagePurpose};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use uuid::Uuid;

use super::{Scratch, scratch};

/// Its files, and those of its leaves, last as long as it does.
pub struct Certificates {
    pub ca_pem: String,
    pub ca_file: String,
    authority: CertifiedIssuer<'static, KeyPair>,
    files: Scratch,
}

impl Certificates {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("Test CA {}", Uuid::now_v7()));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (ca_pem, files) = (authority.pem(), scratch());
        Self { ca_file: files.write("ca.pem", &ca_pem), ca_pem, authority, files }
    }

    /// A leaf for `localhost` and `127.0.0.1`.
    pub fn localhost(&self) -> Leaf {
        self.leaf(&["localhost", "127.0.0.1"])
    }

    /// A leaf for these DNS names and IP addresses, good for a server or a client. The first is
    /// also its common name.
    pub fn leaf(&self, names: &[&str]) -> Leaf {
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, names[0]);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        self.sign(&params)
    }

    /// A leaf with any other contents, such as a URI name or an expiry in the past.
    pub fn sign(&self, params: &CertificateParams) -> Leaf {
        let key = KeyPair::generate().unwrap();
        let certificate_pem = params.signed_by(&key, &self.authority).unwrap().pem();
        let (key_pem, name) = (key.serialize_pem(), Uuid::now_v7());
        Leaf {
            certificate_file: self.files.write(&format!("{name}.crt"), &certificate_pem),
            key_file: self.files.write(&format!("{name}.key"), &key_pem),
            certificate_pem,
            key_pem,
        }
    }
}

#[derive(Clone)]
pub struct Leaf {
    pub certificate_pem: String,
    pub key_pem: String,
    pub certificate_file: String,
    pub key_file: String,
}

impl Leaf {
    /// For a TLS server inside a test.
    pub fn server_config(&self) -> Arc<ServerConfig> {
        let certificate = CertificateDer::from_pem_slice(self.certificate_pem.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap())
    }
}
