//! How approvers are told of a held request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;
use zeroize::Zeroizing;

use super::{SettingError, env};

const URL: &str = "TOLLBOOK_APPROVAL_WEBHOOK_URL";
const SECRET: &str = "TOLLBOOK_APPROVAL_WEBHOOK_SECRET";
const MAKE_ONE: &str = "`echo whsec_$(openssl rand -base64 32)` makes one";
const MIN_KEY_BYTES: usize = 16;

/// Not `Debug`: Slack's URL is itself a secret.
#[derive(Clone)]
pub struct WebhookSettings {
    pub url: Url,
    pub key: Zeroizing<Vec<u8>>,
    /// Whether the secret is written `whsec_BASE64`, which receivers' libraries can take as it is.
    pub is_standard: bool,
    /// Where people open the portal's page.
    pub portal_url: Option<Url>,
}

impl WebhookSettings {
    pub fn from_env() -> Result<Option<Self>, SettingError> {
        let Some(url) = env::secret(URL)? else { return Ok(None) };
        let secret = env::secret(SECRET)?
            .ok_or_else(|| SettingError::new(SECRET, format!("must be set with {URL}; {MAKE_ONE}")))?;
        // This is how the Standard Webhooks libraries read a secret.
        let key = match secret.value().strip_prefix("whsec_") {
            Some(encoded) => STANDARD.decode(encoded).map_err(|_| secret.error("must be base64 after `whsec_`"))?,
            None => secret.value().as_bytes().to_vec(),
        };
        if key.len() < MIN_KEY_BYTES {
            return Err(secret.error(format!("must be at least {MIN_KEY_BYTES} bytes; {MAKE_ONE}")));
        }
        let portal_url = env::setting("TOLLBOOK_PORTAL_URL")?.as_ref().map(web_url).transpose()?;
        Ok(Some(Self {
            url: web_url(&url)?,
            key: key.into(),
            is_standard: secret.value().starts_with("whsec_"),
            portal_url,
        }))
    }
}

fn web_url(setting: &env::Setting) -> Result<Url, SettingError> {
    let url = Url::parse(setting.value()).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    url.ok_or_else(|| setting.error("must be an absolute https or http URL"))
}
