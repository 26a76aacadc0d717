//! The console's issuer. None of this is secret.

use super::SettingError;
use super::env::{self, Setting};
use super::groups::ALLOWED;
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer, parse_https_url};

#[derive(Debug, Clone)]
pub struct OidcSettings {
    pub issuer: Issuer,
    pub client_id: String,
    /// The issuer's origin, as a browser writes it.
    pub issuer_origin: String,
    /// Origins that a page may reach to sign in, as a browser writes them. Empty turns browser login off.
    pub login_origins: Vec<String>,
    /// What the browser asks for at sign-in, besides `openid`.
    pub extra_scopes: Vec<String>,
}

impl OidcSettings {
    /// `None` when no OIDC variable is set.
    pub fn from_env() -> Result<Option<Self>, SettingError> {
        let mut any_is_set = false;
        let mut read = |name: &str| {
            let found = env::setting(&format!("TOLLBOOK_OIDC_{name}"))?;
            any_is_set |= found.is_some();
            Ok(found)
        };
        let url = read("ISSUER")?;
        let client_id = read("CLIENT_ID")?;
        let subject_claim = read("SUBJECT_CLAIM")?;
        let person_claim = read("PERSON_CLAIM")?;
        let allowed_groups = read("ALLOWED_GROUPS")?;
        let groups_claim = read("GROUPS_CLAIM")?;
        let login_origins = read("LOGIN_ORIGINS")?;
        let scopes = read("SCOPES")?;
        let write_groups = read("WRITE_GROUPS")?;
        let ca_file = read("CA_FILE")?;
        if !any_is_set {
            return Ok(None);
        }

        let url = required(url, "ISSUER", "the issuer's https URL")?;
        let issuer_origin = parse_https_url(url.value()).map_err(|error| url.error(error))?.origin();
        let client_id =
            required(client_id, "CLIENT_ID", "the id of the client that signs people in")?.value().to_owned();
        if let Some(write_groups) = write_groups.as_ref().filter(|_| allowed_groups.is_none()) {
            return Err(write_groups.error(format!("narrows {ALLOWED}; set that too, or unset this")));
        }
        let defaults = Issuer::new(CONSOLE_ISSUER_NAME, url.value(), audiences(&client_id)?);
        let claim = |found: Option<Setting>, default: &str| found.as_ref().map_or(default, Setting::value).to_owned();
        let issuer = Issuer {
            subject_claim: claim(subject_claim, &defaults.subject_claim),
            groups_claim: claim(groups_claim, &defaults.groups_claim),
            person_claim: person_claim.map(|found| found.value().to_owned()),
            allowed_groups: allowed_groups.as_ref().map(groups).transpose()?.unwrap_or_default(),
            write_groups: write_groups.as_ref().map(groups).transpose()?.unwrap_or_default(),
            ca_file: ca_file.map(|path| path.value().into()),
            ..defaults
        };
        Ok(Some(Self {
            issuer,
            client_id,
            issuer_origin: issuer_origin.ascii_serialization(),
            login_origins: login_origins.as_ref().map(origins).transpose()?.unwrap_or_default(),
            extra_scopes: scopes.as_ref().map(extra_scopes).transpose()?.unwrap_or_default(),
        }))
    }
}

/// The one list of issuers: the console's, if there is one, and then the registry's.
pub fn all_issuers(console: Option<&OidcSettings>, further: &[Issuer]) -> Vec<Issuer> {
    console.map(|console| &console.issuer).into_iter().chain(further).cloned().collect()
}

/// Needs only two variables, so that `routes check` can run in a shell that lacks the rest.
pub fn check_against_console(further: &[Issuer]) -> Result<(), SettingError> {
    let Some(url) = env::setting("TOLLBOOK_OIDC_ISSUER")? else { return Ok(()) };
    let Some(client_id) = env::setting("TOLLBOOK_OIDC_CLIENT_ID")? else { return Ok(()) };
    let console = Issuer::new(CONSOLE_ISSUER_NAME, url.value(), audiences(client_id.value())?);
    further.iter().find_map(|issuer| issuer.clash_with(&console)).map_or(Ok(()), |clash| Err(client_id.error(clash)))
}

/// The pages' client, and then the one with which Envoy signs browsers in.
fn audiences(client_id: &str) -> Result<Vec<String>, SettingError> {
    Ok([client_id.to_owned()].into_iter().chain(super::session::client_id()?.filter(|id| id != client_id)).collect())
}

fn required(found: Option<Setting>, name: &str, what: &str) -> Result<Setting, SettingError> {
    found.ok_or_else(|| {
        SettingError::new(
            format!("TOLLBOOK_OIDC_{name}"),
            format!("is required once any OIDC variable is set; set it to {what}"),
        )
    })
}

fn groups(found: &Setting) -> Result<Vec<String>, SettingError> {
    Some(super::groups::list(found)?)
        .filter(|groups| !groups.is_empty())
        .ok_or_else(|| found.error("names no group; list them with commas between, or as a JSON array"))
}

/// Providers write scopes with spaces between, and our other lists have commas, so both are read.
fn extra_scopes(found: &Setting) -> Result<Vec<String>, SettingError> {
    let mut scopes = Vec::new();
    for scope in found.value().replace(',', " ").split_whitespace().map(str::to_owned) {
        // RFC 6749, section 3.3.
        if !scope.bytes().all(|b| b.is_ascii_graphic() && !b"\"\\".contains(&b)) {
            return Err(found.error("must list scopes in plain ASCII with no quotes, such as openid,offline_access"));
        }
        if scope != "openid" && !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    Ok(scopes)
}

fn origins(found: &Setting) -> Result<Vec<String>, SettingError> {
    let mut origins = Vec::new();
    for (position, entry) in (1..).zip(found.list()) {
        // The URL parser lets `*`, `;` and `'` into a host, and these end up in a security policy.
        let is_host = |host: &str| host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b));
        let origin = parse_https_url(&entry)
            .ok()
            .filter(|url| url.path() == "/" && url.host_str().is_some_and(is_host))
            .map(|url| url.origin().ascii_serialization())
            .ok_or_else(|| {
                found.error(format!(
                    "entry {position} must be an https origin with no path, such as https://login.example.com"
                ))
            })?;
        if origins.contains(&origin) {
            return Err(found.error(format!("lists {origin} twice; remove the duplicate")));
        }
        origins.push(origin);
    }
    Ok(origins)
}
