//! The libpq URL. The driver reads most of it; the TLS parameters and the list of hosts are ours.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use zeroize::Zeroizing;

use super::{SettingError, env};
use crate::domain::secret::Secret;
use crate::domain::{Invalid, vocabulary};

pub const URL: &str = "TOLLBOOK_DATABASE_URL";
const PASSWORD_FILE: &str = "TOLLBOOK_DATABASE_PASSWORD_FILE";
const EXAMPLE: &str = "postgres://USER:PASSWORD@HOST:5432/DATABASE";

vocabulary!(SslMode, "sslmode" {
    Disable = "disable",
    Allow = "allow",
    Prefer = "prefer",
    Require = "require",
    VerifyCa = "verify-ca",
    VerifyFull = "verify-full",
});

#[derive(Clone)]
pub struct DatabaseSettings {
    /// One for each host in the URL, so that a host that hangs can be given up on.
    pub hosts: Vec<Config>,
    pub tls: TlsSettings,
    password_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default)]
pub struct TlsSettings {
    pub mode: Option<SslMode>,
    pub root_cert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl DatabaseSettings {
    pub fn from_env() -> Result<Self, SettingError> {
        let url =
            env::secret(URL)?.ok_or_else(|| SettingError::new(URL, format!("is not set; set it to {EXAMPLE}")))?;
        let mut settings = Self::parse(url.value()).map_err(|problem| url.error(problem))?;
        settings.password_file = env::setting(PASSWORD_FILE)?.map(|path| path.value().into());
        settings.current_password()?;
        Ok(settings)
    }

    pub fn parse(url: &str) -> Result<Self, Invalid> {
        // The driver's own errors can quote a piece of a password that was not percent-encoded.
        let malformed = || {
            Invalid(format!(
                "must be a libpq URL with known parameters, such as {EXAMPLE}?sslmode=verify-full; \
                 percent-encode any of @ : / ? # % in the password"
            ))
        };
        let rest =
            url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")).ok_or_else(malformed)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.split_at(authority.find('@').map_or(0, |at| at + 1));
        // The driver would end the login at any later `@`.
        if hosts.contains('@') || database.contains('@') || (login.is_empty() && query.contains('@')) {
            return Err(malformed());
        }

        let mut tls = TlsSettings::default();
        let mut for_driver = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(malformed)?;
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "sslmode" => tls.mode = Some(value.parse()?),
                "sslrootcert" => tls.root_cert = Some(value.as_ref().into()),
                "sslcert" => tls.cert = Some(value.as_ref().into()),
                "sslkey" => tls.key = Some(value.as_ref().into()),
                _ => for_driver.push(parameter),
            }
        }
        let query = Zeroizing::new(for_driver.join("&"));
        let hosts = hosts.split(',').map(|host| {
            let url = Zeroizing::new(format!("postgres://{login}{host}/{database}?{}", *query));
            url.parse().ok().filter(|config: &Config| !config.get_hosts().is_empty())
        });
        Ok(Self { hosts: hosts.collect::<Option<_>>().ok_or_else(malformed)?, tls, password_file: None })
    }

    /// Read anew each time, because managed passwords rotate.
    pub fn current_password(&self) -> Result<Option<Secret>, SettingError> {
        self.password_file.as_deref().map(|path| env::read_secret_file(PASSWORD_FILE, path)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_whole_login() {
        let settings = DatabaseSettings::parse(
            "postgresql://gate:p%40ss@a:5433,[::1]/books?sslmode=verify-full&application_name=x&sslrootcert=%2Fca.pem",
        )
        .unwrap();
        let ports: Vec<_> = settings.hosts.iter().map(Config::get_ports).collect();
        assert_eq!(ports, [[5433], [5432]]);
        for host in &settings.hosts {
            assert_eq!(host.get_password(), Some(b"p@ss".as_slice()));
            assert_eq!((host.get_dbname(), host.get_application_name()), (Some("books"), Some("x")));
        }
        assert_eq!(settings.tls.mode, Some(SslMode::VerifyFull));
        assert_eq!(settings.tls.root_cert, Some("/ca.pem".into()));
    }

    #[test]
    fn a_password_that_was_not_encoded_is_refused_without_being_shown() {
        for password in ["hunter2@hunter3", "hunter2/hunter3", "12/hunter3", "hunter2?hunter3=x"] {
            let error = DatabaseSettings::parse(&format!("postgres://gate:{password}@db/books")).err().unwrap();
            assert!(!error.to_string().contains("hunter"), "{error}");
        }
    }
}
