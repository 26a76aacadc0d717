//! What the routes that take a browser's sign-in need.

use super::Finding;
use super::settings::Settings;
use crate::config::session;
use crate::support::plural::counted;
use crate::tools::diagnose::Fix;

const CHECK: &str = "session";

pub fn check(settings: &Settings) -> Option<Finding> {
    let count = settings.registry.as_ref()?.routes().iter().filter(|route| route.has_sessions()).count();
    let routes = Some(counted(count, "route")).filter(|_| count > 0)?;
    let Some(oidc) = &settings.oidc else {
        let fix = Fix::new("set TOLLBOOK_OIDC_ISSUER and TOLLBOOK_OIDC_CLIENT_ID");
        return Some(Finding::fault(CHECK, format!("`session` is on {routes}, but no browser can sign in"), fix));
    };
    Some(match session::secret_file() {
        Err(error) => Finding::from_error(CHECK, &error.to_string()),
        Ok(_) => {
            let client = oidc.issuer.audiences.last()?;
            let found = format!("browsers sign in on {routes}; the client {client} must allow /.tollbook/callback");
            Finding::ok(CHECK, found)
        }
    })
}
