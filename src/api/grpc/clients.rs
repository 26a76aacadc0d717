//! Which certificates may call. A CA usually signs for many workloads, so its signature is not enough.

use std::sync::Arc;
use std::time::Duration;

use tonic::service::Interceptor;
use tonic::{Request, Status};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::config::{SettingError, env};
use crate::domain::subject::{Subject, SubjectType};
use crate::support::throttle::Throttle;

const VARIABLE: &str = "TOLLBOOK_ADMIN_ALLOWED_CLIENTS";
const EXPECTED: &str = "a comma-separated list of the URI or DNS names in the clients' certificates, with no wildcard, \
                        such as spiffe://example.org/ns/portal/sa/portal,ci.example.org";

static REFUSAL: Throttle = Throttle::every(Duration::from_secs(1));

/// An allowed caller, as the audit names it: `system:api:IDENTITY`.
#[derive(Clone)]
pub struct Client(pub Subject);

#[derive(Clone)]
pub struct AllowedClients(Arc<[(Identity, Client)]>);

impl AllowedClients {
    pub fn from_env() -> Result<Self, SettingError> {
        let entries = env::setting(VARIABLE)?.map(|found| found.list()).unwrap_or_default();
        if entries.is_empty() {
            return Err(SettingError::new(VARIABLE, format!("is required; set it to {EXPECTED}")));
        }
        let allowed = (1..).zip(&entries).map(|(position, entry)| {
            allow(entry).ok_or_else(|| {
                SettingError::new(VARIABLE, format!("entry {position} is no such name; it must be {EXPECTED}"))
            })
        });
        allowed.collect::<Result<_, _>>().map(Self)
    }

    fn admit(&self, leaf: &[u8]) -> Option<Client> {
        let (_, certificate) = parse_x509_certificate(leaf).ok()?;
        // The handshake checked the dates, but a connection can outlive its certificate.
        let names = if certificate.validity().is_valid() { identities(&certificate) } else { Vec::new() };
        let client = self.0.iter().find(|(identity, _)| names.contains(identity)).map(|(_, client)| client.clone());
        if client.is_none() && REFUSAL.is_due() {
            tracing::warn!(?names, "refused a certificate that has expired or has no name in {VARIABLE}");
        }
        client
    }
}

impl Interceptor for AllowedClients {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let client = request.peer_certs().and_then(|chain| self.admit(chain.first()?));
        let refusal = || Status::permission_denied(format!("the client certificate has no current name in {VARIABLE}"));
        request.extensions_mut().insert(client.ok_or_else(refusal)?);
        Ok(request)
    }
}

/// A subject alternative name. The common name is never one.
#[derive(Debug, PartialEq, Eq)]
enum Identity {
    Uri(String),
    /// In lower case.
    Dns(String),
}

fn allow(entry: &str) -> Option<(Identity, Client)> {
    let is_uri = url::Url::parse(entry).is_ok() && entry.bytes().all(|b| b.is_ascii_graphic() && b != b'*');
    let is_dns = entry.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
        && entry.parse::<std::net::IpAddr>().is_err();
    let identity = match (is_uri, is_dns) {
        (true, _) => Identity::Uri(entry.to_owned()),
        (_, true) => Identity::Dns(entry.to_ascii_lowercase()),
        _ => return None,
    };
    let (Identity::Uri(name) | Identity::Dns(name)) = &identity;
    let actor = Subject::new(SubjectType::System, &format!("api:{name}")).ok()?;
    Some((identity, Client(actor)))
}

fn identities(certificate: &X509Certificate) -> Vec<Identity> {
    let Ok(Some(names)) = certificate.subject_alternative_name() else { return Vec::new() };
    let identity = |name: &GeneralName| match name {
        GeneralName::URI(uri) => Some(Identity::Uri((*uri).to_owned())),
        GeneralName::DNSName(name) => Some(Identity::Dns(name.to_ascii_lowercase())),
        _ => None,
    };
    names.value.general_names.iter().filter_map(identity).collect()
}
