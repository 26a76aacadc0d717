//! `cors_origins:`, the pages that may read the gate's refusals. What a backend answers is the backend's to share.

use serde::Serialize;
use serde_saphyr::Spanned;
use url::Url;

use super::{Field, Scope};
use crate::registry::mapping::Text;

const MAX_ORIGINS: usize = 64;
const ANY: &str = "*";

/// The allowed origins, as browsers write them.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct CorsOrigins(Vec<String>);

impl CorsOrigins {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The headers for a refusal of a request with this `Origin`. Nothing of the request is repeated in them.
    pub fn headers_for(&self, origin: Option<&str>) -> Vec<(&'static str, &str)> {
        if self.is_empty() {
            return Vec::new();
        }
        let listed = self.0.iter().find(|listed| *listed != ANY && Some(listed.as_str()) == origin);
        let mut headers = vec![("vary", "origin")];
        if let Some(allowed) = listed.or_else(|| self.0.iter().find(|listed| *listed == ANY)) {
            headers.extend([
                ("access-control-allow-origin", allowed.as_str()),
                (
                    "access-control-expose-headers",
                    "www-authenticate, retry-after, grpc-status, grpc-message, x-tollbook-event-id, x-tollbook-approval-id, \
                     ratelimit, ratelimit-policy",
                ),
            ]);
            // Browsers refuse this beside `*`.
            headers.extend(listed.map(|_| ("access-control-allow-credentials", "true")));
        }
        headers
    }
}

impl Field for CorsOrigins {
    const NAME: &'static str = "cors_origins";
    type Written = Vec<Text>;

    fn check(written: &Spanned<Vec<Text>>, scope: &mut Scope<'_>) -> Self {
        if let Some(excess) = written.value.get(MAX_ORIGINS) {
            scope.mistakes.add(excess.referenced, format!("`cors_origins` lists at most {MAX_ORIGINS} origins"));
        }
        Self(written.value.iter().take(MAX_ORIGINS).filter_map(|text| scope.mistakes.check(text, origin)).collect())
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    if text == ANY {
        return Ok(ANY.to_owned());
    }
    let rule = "an origin is a scheme and a host with no path or wildcard, such as https://app.example.com, or just *";
    let url = Url::parse(text).map_err(|_| rule)?;
    let is_host = |host: &&str| host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b));
    // By hand, because the URL standard gives no origin to an app's own scheme, such as capacitor://localhost.
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let origin = format!("{}://{}{port}", url.scheme(), url.host_str().filter(is_host).ok_or(rule)?);
    (url.as_str().trim_end_matches('/') == origin).then_some(origin).ok_or(rule)
}
