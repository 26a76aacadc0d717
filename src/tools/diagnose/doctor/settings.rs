//! The variables and the registry, read by the code that reads them for `serve`.

use super::{Finding, Level};
use crate::authn::Authenticator;
use crate::authn::oidc::discovery::IssuerClient;
use crate::config;
use crate::config::SettingError;
use crate::config::credentials::{self, StaticTokenSettings};
use crate::config::oidc::OidcSettings;
use crate::config::portal;
use crate::config::serve::{Mode, ServeSettings};
use crate::domain::group::GroupId;
use crate::domain::pepper::Peppers;
use crate::logging;
use crate::registry::Registry;
use crate::serve::tls::TlsFiles;
use crate::serve::traces::{self, Traces};
use crate::store::pg::connect::{Connector, Target};
use crate::support::plural::counted;
use crate::tools::diagnose::token::list;
use crate::tools::diagnose::{Fix, all_issuers};

/// Each part that could be read.
pub struct Settings {
    pub connector: Option<Connector>,
    pub peppers: Option<Peppers>,
    pub oidc: Option<OidcSettings>,
    pub registry: Option<Registry>,
    mode: Option<Mode>,
}

/// `serve` stops at its first error, so the parts are read singly too, and an error can come twice.
#[derive(Default)]
struct Errors(Vec<String>);

impl Errors {
    fn note<T>(&mut self, read: Result<T, SettingError>) -> Option<T> {
        if let Some(error) = read.as_ref().err().map(ToString::to_string).filter(|error| !self.0.contains(error)) {
            self.0.push(error);
        }
        read.ok()
    }
}

impl Settings {
    pub async fn read() -> (Self, Vec<Finding>) {
        let mut errors = Errors::default();
        let serve = errors.note(ServeSettings::from_env());
        errors.note(StaticTokenSettings::from_env());
        errors.note(logging::settings());
        errors.note(portal::address());
        let administrators = errors.note(portal::administrators());
        for error in config::groups::errors() {
            errors.note::<()>(Err(error));
        }
        errors.note(TlsFiles::from_env("TOLLBOOK_TLS"));
        if let Some(traces) = errors.note(Traces::from_env()).flatten() {
            traces.shutdown().await;
        }
        // The portal's routes need its administrators, and the other routes must be examined without them.
        let registry =
            if administrators.is_some() { config::registry::from_env() } else { config::registry::files_from_env() };
        let of_registry = describe_registry(&registry);
        let settings = Self {
            connector: errors.note(Connector::from_env(Target::Primary)),
            peppers: errors.note(credentials::peppers()),
            oidc: errors.note(OidcSettings::from_env()).flatten(),
            registry: registry.ok(),
            mode: errors.note(Mode::from_env()),
        };
        for issuer in all_issuers(settings.oidc.as_ref(), settings.registry.as_ref()) {
            errors.note(IssuerClient::new(&issuer));
        }
        if let (Some(serve), Some(registry)) = (&serve, &settings.registry) {
            errors.note(Authenticator::new(&serve.credentials, registry.issuers()));
        }

        let mut findings: Vec<_> = errors.0.iter().map(|error| Finding::from_error("settings", error)).collect();
        if findings.is_empty() {
            findings.push(Finding::ok("settings", "every variable is valid"));
        }
        let ignored = traces::unsupported_settings().into_iter().map(|warning| warning.to_string());
        findings.extend(ignored.map(|it| Finding { level: Level::Warning, ..Finding::from_error("settings", &it) }));
        findings.extend([of_registry, settings.describe_mode()]);
        findings.extend(settings.describe_portal());
        (settings, findings)
    }

    /// Where shadow mode is on, and how to end it.
    pub fn shadow_scope(&self) -> Option<(String, &'static str)> {
        if self.mode == Some(Mode::Shadow) {
            return Some(("every route".to_owned(), "set TOLLBOOK_MODE=enforce"));
        }
        let routes = self.registry.as_ref()?.routes().iter();
        let shadowed: Vec<_> = routes.filter(|route| route.shadow).map(|route| route.operation.as_str()).collect();
        let scope = format!("{} ({})", counted(shadowed.len(), "route"), list(&shadowed));
        (!shadowed.is_empty()).then_some((scope, "take `mode: shadow` out of the registry"))
    }

    /// `None` where it is not meant to be on.
    fn describe_portal(&self) -> Option<Finding> {
        let administrators = portal::administrators().ok()?;
        let groups: Vec<_> = administrators.iter().map(GroupId::id).collect();
        let warning = |found: &str, fix: String| Finding::warning("portal", found.to_owned(), Fix::new(fix));
        Some(match (portal::is_on().ok()?, groups.is_empty()) {
            (false, true) => return None,
            (false, false) => warning("it has administrators, but is off", format!("set {}", portal::LISTEN)),
            (true, true) => Finding::ok("portal", "on, with no administrators"),
            (true, false) if self.oidc.is_none() => warning(
                "nobody can be its administrator, since only a token has groups",
                "set the TOLLBOOK_OIDC_* variables".to_owned(),
            ),
            (true, false) => Finding::ok("portal", format!("on, administered by {}", list(&groups))),
        })
    }

    fn describe_mode(&self) -> Finding {
        match self.shadow_scope() {
            Some((scope, to_end_it)) => Finding::warning(
                "mode",
                format!("SHADOW MODE IS ON for {scope}: NOTHING THERE IS REFUSED"),
                Fix::new(format!("keep the backends' own authentication; see who would be refused, then {to_end_it}"))
                    .run(&["audit", "summary"]),
            ),
            None if self.mode.is_some() && self.registry.is_some() => Finding::ok("mode", "every route is enforced"),
            None => Finding::skipped("mode", "it needs TOLLBOOK_MODE and the registry"),
        }
    }
}

fn describe_registry(registry: &Result<Registry, SettingError>) -> Finding {
    match registry {
        Ok(registry) => {
            let path = config::registry::path_from_env().ok().flatten();
            let source = path.map_or_else(|| "the built-in registry".to_owned(), |path| path.display().to_string());
            let names: Vec<_> = registry.services().iter().map(|service| service.name.as_str()).collect();
            let services = if names.is_empty() { String::new() } else { format!("; services: {}", list(&names)) };
            let (routes, digest) = (counted(registry.routes().len(), "route"), registry.digest());
            let watched = if config::registry::is_watched().unwrap_or_default() { "; watched" } else { "" };
            Finding::ok("registry", format!("{routes} in {source}{services}{watched}; digest {digest}"))
        }
        Err(error) => {
            // The count of mistakes, if there are several, and the first mistake.
            let found = error.to_string().lines().take(2).collect::<Vec<_>>().join(" ");
            Finding::fault("registry", found, Fix::new("correct it, or serve will not start").run(&["routes", "check"]))
        }
    }
}
