//! The client with which Envoy signs browsers in to the console's issuer. Only the path of its secret is read.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use url::Url;
use zeroize::Zeroizing;

use super::{SettingError, env};

pub const SECRET_FILE: &str = "TOLLBOOK_OIDC_SESSION_CLIENT_SECRET_FILE";
pub const AUTHORIZATION_ENDPOINT: &str = "TOLLBOOK_OIDC_AUTHORIZATION_ENDPOINT";
pub const TOKEN_ENDPOINT: &str = "TOLLBOOK_OIDC_TOKEN_ENDPOINT";

const MAX_SECRET_BYTES: u64 = 4096;

/// `None` where it is the pages' client. The gate takes this client's ID tokens too.
pub fn client_id() -> Result<Option<String>, SettingError> {
    Ok(env::setting("TOLLBOOK_OIDC_SESSION_CLIENT_ID")?.map(|found| found.value().to_owned()))
}

/// The file need only be where Envoy runs. If it is here too, it is checked, since Envoy trims nothing.
pub fn secret_file() -> Result<Option<PathBuf>, SettingError> {
    let Some(found) = env::setting(SECRET_FILE)? else { return Ok(None) };
    let path = PathBuf::from(found.value());
    let mut secret = Zeroizing::new(Vec::new());
    let is_here = path.is_file()
        && File::open(&path).and_then(|file| file.take(MAX_SECRET_BYTES).read_to_end(&mut secret)).is_ok();
    if is_here && (secret.is_empty() || !secret.iter().all(u8::is_ascii_graphic)) {
        return Err(found.error(
            "its file must hold the secret alone, with no line ending; write it with `printf %s SECRET >FILE`",
        ));
    }
    Ok(Some(path))
}

/// One that is given in place of the discovery document's.
pub fn endpoint(variable: &str) -> Result<Option<Url>, SettingError> {
    let Some(found) = env::setting(variable)? else { return Ok(None) };
    parse_endpoint(found.value()).map(Some).ok_or_else(|| found.error("must be an https URL"))
}

pub fn parse_endpoint(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "https" && url.username().is_empty() && url.fragment().is_none())
}
