//! Where the database is and how to log in, as libpq would read it from a URL and the `PG*` variables.

mod parameters;
mod passfile;
#[cfg(test)]
mod tests;
mod url;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use self::parameters::Parameters;
use super::{SettingError, env};
use crate::domain::secret::Secret;
use crate::domain::vocabulary;

pub const URL: &str = "TOLLBOOK_DATABASE_URL";
pub const DURABLE_STORAGE: &str = "TOLLBOOK_DATABASE_DURABLE_STORAGE";
const PASSWORD_FILE: &str = "TOLLBOOK_DATABASE_PASSWORD_FILE";

vocabulary!(SslMode, "sslmode" {
    Disable = "disable",
    Allow = "allow",
    Prefer = "prefer",
    Require = "require",
    VerifyCa = "verify-ca",
    VerifyFull = "verify-full",
});

vocabulary!(SessionAttrs, "target_session_attrs" {
    Any = "any",
    ReadWrite = "read-write",
    ReadOnly = "read-only",
    Primary = "primary",
    Standby = "standby",
    PreferStandby = "prefer-standby",
});

#[derive(Clone)]
pub struct DatabaseSettings {
    /// One for each host in the URL, so that a host that hangs can be given up on.
    pub hosts: Vec<Config>,
    pub tls: TlsSettings,
    /// Only readers of the audit obey `target_session_attrs`. Everything else needs the primary.
    pub session_attrs: SessionAttrs,
    /// The URL has `pgbouncer=true`. A pooler is also detected at login without it.
    pub is_pooled: bool,
    /// The storage keeps each commit although `fsync` is off, as Neon's does.
    pub has_durable_storage: bool,
    password_file: Option<PathBuf>,
    /// libpq's password file, after the name of the variable that set it.
    passfile: Option<(String, PathBuf)>,
}

#[derive(Debug, Clone)]
pub struct TlsSettings {
    pub given_mode: Option<SslMode>,
    /// Whether any host is on another machine.
    pub is_remote: bool,
    pub root_cert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub sends_sni: bool,
    /// The variables that these came from, for errors.
    pub set_by: String,
}

impl DatabaseSettings {
    pub fn from_env() -> Result<Self, SettingError> {
        let unset = || SettingError::new(URL, format!("is not set; set it to {}", url::EXAMPLE));
        let url = env::secret(URL)?.ok_or_else(unset)?;
        let variable = |name: &str| Ok(env::setting(name)?.map(|found| found.value().into()));
        let mut settings = Self::read(&Parameters::read(url.value(), url.variable(), variable)?)?;
        settings.has_durable_storage = env::parsed(DURABLE_STORAGE, false, "true or false")?;
        settings.password_file = env::setting(PASSWORD_FILE)?.map(|path| path.value().into());
        settings.hosts.iter().try_for_each(|host| settings.with_password(host).map(drop))?;
        Ok(settings)
    }

    /// From the URL alone, whatever the variables say. Errors blame `source`.
    pub fn from_url(url: &str, source: &str) -> Result<Self, SettingError> {
        Self::read(&Parameters::read(url, source, |_| Ok(None))?)
    }

    fn read(parameters: &Parameters) -> Result<Self, SettingError> {
        let mut shared = parameters.for_driver()?;
        if let Some(password) = parameters.get("password") {
            shared.password(password.bytes.as_slice());
        }
        if shared.get_application_name().is_none() {
            shared.application_name(parameters.text("fallback_application_name")?.unwrap_or("tollbook"));
        }
        let passfile = parameters.get("passfile").map(|path| Ok((path.variable.clone(), path.text()?.into())));
        let hosts = hosts(parameters, &shared)?;
        Ok(Self {
            tls: TlsSettings::read(parameters, !hosts.iter().all(is_local))?,
            hosts,
            session_attrs: parameters.word("target_session_attrs")?.unwrap_or(SessionAttrs::Any),
            is_pooled: parameters.is_on("pgbouncer")?.unwrap_or(false),
            has_durable_storage: false,
            password_file: None,
            passfile: passfile.transpose()?,
        })
    }

    /// Files are read anew each time, because managed passwords rotate.
    pub fn with_password(&self, host: &Config) -> Result<Config, SettingError> {
        let password = match (&self.password_file, &self.passfile) {
            (Some(path), _) => Some(env::read_secret_file(PASSWORD_FILE, path)?),
            // As in libpq, a file that is not there is no error.
            (None, Some((variable, path))) if host.get_password().is_none() && path.exists() => {
                password_in(&env::read_secret_file(variable, path)?, host)
            }
            _ => None,
        };
        let mut host = host.clone();
        if let Some(password) = password {
            host.password(password.expose());
        }
        Ok(host)
    }
}

/// On loopback or a socket.
pub fn is_local(host: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    };
    host.get_hosts().iter().all(is_local) && host.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn password_in(passfile: &Secret, host: &Config) -> Option<Secret> {
    let name = match host.get_hosts().first()? {
        Host::Tcp(name) => name,
        Host::Unix(_) => "localhost",
    };
    let (port, user) = (host.get_ports().first()?.to_string(), host.get_user().unwrap_or_default());
    passfile::find(passfile.expose(), [name, &port, host.get_dbname().unwrap_or(user), user])
}

fn hosts(parameters: &Parameters, shared: &Config) -> Result<Vec<Config>, SettingError> {
    let names = parameters.get("host").or(parameters.get("hostaddr"));
    let names = names.ok_or_else(|| SettingError::new(URL, format!("names no host; set it to {}", url::EXAMPLE)))?;
    let count = names.text()?.split(',').count();
    // The entry for one host. One port may stand for all.
    let entry = |parameter: &str, place: usize| {
        let Some(value) = parameters.get(parameter) else { return Ok(None) };
        match value.text()?.split(',').collect::<Vec<_>>().as_slice() {
            entries if entries.len() == count => {
                Ok(entries.get(place).filter(|it| !it.is_empty()).map(|&it| (it, value)))
            }
            &[only] if parameter == "port" => Ok(Some((only, value))),
            _ => Err(value.error("must have one entry for each host")),
        }
    };
    let host = |(place, name): (usize, &str)| {
        if name.is_empty() {
            return Err(names.error("has an empty entry; remove the stray comma"));
        }
        let mut host = shared.clone();
        host.host(name).port(match entry("port", place)? {
            Some((port, value)) => port.parse().map_err(|_| value.error("must be a number up to 65535"))?,
            None => 5432,
        });
        if let Some((address, value)) = entry("hostaddr", place)? {
            host.hostaddr(address.parse().map_err(|_| value.error("must be an IP address"))?);
        }
        Ok(host)
    };
    names.text()?.split(',').enumerate().map(host).collect()
}

impl TlsSettings {
    fn read(parameters: &Parameters, is_remote: bool) -> Result<Self, SettingError> {
        let path = |name| Ok::<_, SettingError>(parameters.text(name)?.map(PathBuf::from));
        let is_required = parameters.is_on("ssl")?.or(parameters.is_on("requiressl")?) == Some(true);
        let mode = match parameters.word("sslmode")? {
            Some(mode @ (SslMode::VerifyCa | SslMode::VerifyFull)) => Some(mode),
            _ if is_required => Some(SslMode::Require),
            mode => mode,
        };
        let sources = ["sslmode", "sslrootcert", "sslcert", "sslkey"].into_iter().filter_map(|it| parameters.get(it));
        let sources = Vec::from_iter(sources.map(|value| value.variable.as_str()).collect::<BTreeSet<_>>());
        Ok(Self {
            given_mode: mode,
            is_remote,
            root_cert: path("sslrootcert")?,
            cert: path("sslcert")?,
            key: path("sslkey")?,
            versions: tls_versions(parameters)?,
            sends_sni: parameters.is_on("sslsni")?.unwrap_or(true),
            set_by: if sources.is_empty() { URL.to_owned() } else { sources.join(", ") },
        })
    }

    pub fn uses_system_roots(&self) -> bool {
        self.root_cert.as_deref() == Some(Path::new("system"))
    }

    /// libpq's default would let whoever is on the network read the password, and answer for the database.
    pub fn mode(&self) -> SslMode {
        self.given_mode.unwrap_or(if self.is_remote || self.uses_system_roots() {
            SslMode::VerifyFull
        } else {
            SslMode::Prefer
        })
    }
}

fn tls_versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, SettingError> {
    const NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    let minor_version = |name, default| {
        let Some(value) = parameters.get(name) else { return Ok(default) };
        let text = value.text()?;
        NAMES
            .iter()
            .position(|it| it.eq_ignore_ascii_case(text))
            .ok_or_else(|| value.error("must be TLSv1.2 or TLSv1.3"))
    };
    let allowed = minor_version("ssl_min_protocol_version", 0)?..=minor_version("ssl_max_protocol_version", 3)?;
    let versions = [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    let versions: Vec<_> = versions.map(|(_, version)| version).collect();
    match parameters.get("ssl_max_protocol_version") {
        Some(maximum) if versions.is_empty() => {
            Err(maximum.error("must be TLSv1.2 or later, and not below the minimum"))
        }
        _ => Ok(versions),
    }
}
