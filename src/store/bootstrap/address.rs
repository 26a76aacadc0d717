//! What the URLs of an installation's logins share: where the server is, and how to speak to it.

use std::path::Path;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslNegotiation};

use super::{Installation, Login};
use crate::config::database::DatabaseSettings;
use crate::domain::Invalid;
use crate::domain::secret::Secret;

const IN_A_HOST: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const IN_A_QUERY: &AsciiSet = &IN_A_HOST.remove(b'/');

#[derive(Debug, Clone)]
pub struct Address {
    /// `HOST:PORT`, with commas between several.
    pub hosts: String,
    pub query: Option<String>,
}

impl Address {
    /// As `settings` have it, less all that belongs to their own login. `root_cert` stands for their CA file.
    pub fn of(settings: &DatabaseSettings, root_cert: Option<&Path>) -> Self {
        let first = settings.hosts.first();
        let flag = |is_set: bool, value: &str| is_set.then(|| value.to_owned());
        let parameters = [
            ("sslmode", settings.tls.given_mode.map(|mode| mode.to_string())),
            ("sslrootcert", root_cert.map(|path| path.display().to_string())),
            (
                "channel_binding",
                flag(first.map(Config::get_channel_binding) == Some(ChannelBinding::Require), "require"),
            ),
            ("sslnegotiation", flag(first.map(Config::get_ssl_negotiation) == Some(SslNegotiation::Direct), "direct")),
            ("pgbouncer", flag(settings.is_pooled, "true")),
        ];
        let pair = |(name, value): (&str, Option<String>)| {
            value.map(|value| format!("{name}={}", utf8_percent_encode(&value, IN_A_QUERY)))
        };
        let query = parameters.into_iter().filter_map(pair).collect::<Vec<_>>().join("&");
        let hosts = settings.hosts.iter().filter_map(host_and_port).collect::<Vec<_>>().join(",");
        Self { hosts, query: Some(query) }
    }

    pub fn url(&self, installation: &Installation, login: Login, password: &Secret) -> Secret {
        let query = self.query.as_deref().filter(|query| !query.is_empty());
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let (login, database) = (installation.login(login), installation.database());
        format!("postgres://{login}:{}@{}/{database}{query}", password.expose(), self.hosts).into()
    }
}

fn host_and_port(host: &Config) -> Option<String> {
    let name = match host.get_hosts().first()? {
        Host::Tcp(name) if name.contains(':') => format!("[{name}]"),
        Host::Tcp(name) => utf8_percent_encode(name, IN_A_HOST).to_string(),
        Host::Unix(directory) => utf8_percent_encode(&directory.to_string_lossy(), IN_A_HOST).to_string(),
    };
    Some(format!("{name}:{}", host.get_ports().first()?))
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let wrong = || Invalid::new("write HOST:PORT or HOST:PORT?sslmode=verify-full, with no login or database");
        let (hosts, query) = text.split_once('?').map_or((text, None), |(hosts, query)| (hosts, Some(query)));
        if hosts.is_empty() || hosts.contains(['/', '@']) || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(wrong());
        }
        let settings = DatabaseSettings::from_url(&format!("postgres://{text}"), "as a URL");
        let names_a_login =
            |host: &Config| host.get_user().or(host.get_dbname()).is_some() || host.get_password().is_some();
        if settings.map_err(|error| Invalid(error.to_string()))?.hosts.iter().any(names_a_login) {
            return Err(wrong());
        }
        Ok(Self { hosts: hosts.to_owned(), query: query.map(str::to_owned) })
    }
}
