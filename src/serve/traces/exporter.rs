//! The OTLP exporter that the `OTEL_*` variables ask for.

use std::path::Path;
use std::time::Duration;

use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use url::Url;
use zeroize::Zeroizing;

use crate::config::SettingError;
use crate::config::env::{self, Setting};
use crate::support::pem_file;

const EXPORTER: &str = "OTEL_TRACES_EXPORTER";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn from_env() -> Result<Option<SpanExporter>, SettingError> {
    let endpoint = otlp_setting("ENDPOINT")?;
    let exporters = env::setting(EXPORTER)?.map(|found| found.list()).unwrap_or_default();
    let lists = |name: &str| exporters.iter().any(|exporter| exporter.eq_ignore_ascii_case(name));
    if is(env::setting("OTEL_SDK_DISABLED")?, "true") || !(lists("otlp") || (endpoint.is_some() && !lists("none"))) {
        return Ok(None);
    }
    let is_https = endpoint.as_ref().map(is_https).transpose()?.unwrap_or(false);
    let tls = if is_https { Some(Tls::from_env()?) } else { None };

    // The exporter reads the headers and the compression by itself.
    let builder = SpanExporter::builder();
    let exporter = match (is(otlp_setting("PROTOCOL")?, "grpc"), tls) {
        (true, Some(tls)) => builder.with_tonic().with_tls_config(tls.for_grpc()).build(),
        (true, None) => builder.with_tonic().build(),
        (false, Some(tls)) => {
            builder.with_http().with_protocol(Protocol::HttpBinary).with_http_client(tls.for_http()?).build()
        }
        (false, None) => builder.with_http().with_protocol(Protocol::HttpBinary).build(),
    };
    exporter.map(Some).map_err(general_error)
}

/// A platform may set these variables for every pod, so an unknown value is only a warning, as the specification asks.
pub fn unsupported_settings() -> Vec<SettingError> {
    let settings = [
        (env::setting(EXPORTER), ["otlp", "none"]),
        (otlp_setting("PROTOCOL"), ["http/protobuf", "grpc"]),
        (otlp_setting("COMPRESSION"), ["gzip", "none"]),
    ];
    let unsupported = |(setting, known): (Result<Option<Setting>, SettingError>, [&str; 2])| {
        let setting = setting.ok()??;
        let unknown =
            setting.list().into_iter().find(|value| !known.iter().any(|it| it.eq_ignore_ascii_case(value)))?;
        Some(setting.error(format!("{unknown:?} is not supported, and is ignored; use {}", known.join(" or "))))
    };
    settings.into_iter().filter_map(unsupported).collect()
}

fn is(setting: Option<Setting>, word: &str) -> bool {
    setting.is_some_and(|found| found.value().eq_ignore_ascii_case(word))
}

/// The variable for traces, else the one for every signal.
fn otlp_setting(name: &str) -> Result<Option<Setting>, SettingError> {
    let for_traces = env::setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))?;
    Ok(for_traces.or(env::setting(&format!("OTEL_EXPORTER_OTLP_{name}"))?))
}

fn general_error(problem: impl ToString) -> SettingError {
    SettingError::new("OTEL_EXPORTER_OTLP_*", problem)
}

fn is_https(endpoint: &Setting) -> Result<bool, SettingError> {
    // The exporter quotes its URL in errors, so credentials belong in the headers.
    let url = Url::parse(endpoint.value()).ok().filter(|url| url.username().is_empty() && url.password().is_none());
    match url.as_ref().map(Url::scheme) {
        Some("https") => Ok(true),
        Some("http") => Ok(false),
        _ => Err(endpoint.error(
            "must be an http or https URL such as http://collector:4318, with any credentials in \
             OTEL_EXPORTER_OTLP_HEADERS",
        )),
    }
}

type Pem = Zeroizing<String>;

struct Tls {
    /// Trusted in place of the system's roots.
    roots: Option<Pem>,
    /// Our certificate chain and key.
    identity: Option<(Pem, Pem)>,
}

impl Tls {
    fn from_env() -> Result<Self, SettingError> {
        let file = |name, check: fn(&Path) -> Result<(), String>| {
            let Some(setting) = otlp_setting(name)? else { return Ok(None) };
            let path = Path::new(setting.value());
            check(path).and_then(|()| pem_file::read(path)).map(Some).map_err(|problem| setting.error(problem))
        };
        let certificates = |name| file(name, |path| pem_file::certificates(path).map(drop));
        let key = file("CLIENT_KEY", |path| pem_file::private_key(path).map(drop))?;
        let identity = match (certificates("CLIENT_CERTIFICATE")?, key) {
            (Some(chain), Some(key)) => Some((chain, key)),
            (None, None) => None,
            _ => return Err(general_error("CLIENT_CERTIFICATE and CLIENT_KEY go together; set both or neither")),
        };
        Ok(Self { roots: certificates("CERTIFICATE")?, identity })
    }

    fn for_grpc(&self) -> ClientTlsConfig {
        let config = match &self.roots {
            Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots.as_bytes())),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        match &self.identity {
            Some((chain, key)) => config.identity(Identity::from_pem(chain.as_bytes(), key.as_bytes())),
            None => config,
        }
    }

    fn for_http(self) -> Result<reqwest::blocking::Client, SettingError> {
        let millis = otlp_setting("TIMEOUT")?.and_then(|found| found.value().parse().ok());
        let build = move || {
            let mut client =
                reqwest::blocking::Client::builder().timeout(millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis));
            if let Some(roots) = &self.roots {
                client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(roots.as_bytes())?);
            }
            if let Some((chain, key)) = &self.identity {
                let both = Zeroizing::new([chain.as_str(), key.as_str()].join("\n"));
                client = client.identity(reqwest::Identity::from_pem(both.as_bytes())?);
            }
            client.build()
        };
        // A blocking client cannot be made on the runtime's thread.
        let built = std::thread::Builder::new().spawn(build).map_err(general_error)?.join();
        built.map_err(|_| general_error("the HTTP client could not be made"))?.map_err(general_error)
    }
}
