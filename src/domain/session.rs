//! A browser's sign-in. Envoy's `oauth2` filter makes and renews its cookies, and shows the gate the ID token in one.

use super::headers::Headers;

pub const COOKIE: &str = "cookie";
/// With `__Host-`, a browser lets no other host of the domain set such a cookie.
pub const COOKIE_PREFIX: &str = "__Host-tollbook-";
pub const ID_TOKEN_COOKIE: &str = "__Host-tollbook-id";
/// The proxy answers the paths under this.
pub const ROOT: &str = "/.tollbook/";
/// Signs in afresh. Its query is the target to come back to.
pub const SIGN_IN: &str = "/.tollbook/sign-in";

/// Where `envoy-config`'s script keeps the backend's own cookies, which the filter would alter.
const SET_ASIDE: &str = "x-tollbook-other-cookies";
/// Envoy Gateway lets only some of the filter's cookies be renamed.
const GATEWAYS_PREFIXES: [&str; 5] = ["OauthHMAC-", "OauthExpires-", "OauthNonce-", "CodeVerifier-", "RefreshToken-"];

/// A cookie that the filter has not opened is still encrypted, and counts as none.
pub fn id_tokens(headers: &Headers) -> impl Iterator<Item = &[u8]> {
    let values = cookies(headers).filter_map(|it| it.strip_prefix(ID_TOKEN_COOKIE.as_bytes())?.strip_prefix(b"="));
    values.filter(|value| value.starts_with(b"ey") && value.contains(&b'.'))
}

/// The `cookie` header for the backend, if the request has any that are the sign-in's.
pub fn backends_cookies(headers: &Headers, route_has_sessions: bool) -> Option<String> {
    let is_ours = |cookie: &[u8]| is_sign_ins(cookie, route_has_sessions);
    (cookies(headers).any(is_ours) || headers.all(SET_ASIDE).next().is_some()).then(|| {
        let others = cookies(headers).filter(|cookie| !is_ours(cookie));
        others.filter_map(|cookie| str::from_utf8(cookie).ok()).collect::<Vec<_>>().join("; ")
    })
}

/// No backend gets such a cookie.
pub fn is_sign_ins(cookie: &[u8], route_has_sessions: bool) -> bool {
    cookie.starts_with(COOKIE_PREFIX.as_bytes())
        || (route_has_sessions && GATEWAYS_PREFIXES.iter().any(|prefix| cookie.starts_with(prefix.as_bytes())))
}

/// Whether a request could change something, and may have been started by a page of another origin.
///
/// `SameSite` is not enough: a browser sends the cookies for every host of the same domain, and every port.
pub fn is_cross_site(method: &str, host: &str, headers: &Headers) -> bool {
    if matches!(method, "GET" | "HEAD" | "OPTIONS") {
        return false;
    }
    match headers.text("sec-fetch-site") {
        Some(site) => site != "same-origin",
        // Browsers that leave it out, as most do for a WebSocket, send `origin`.
        None => !headers.text("origin").is_some_and(|origin| is_origin_of(host, origin)),
    }
}

/// Whether a person will read the answer, and not a script.
pub fn wants_page(headers: &Headers) -> bool {
    headers.text("accept").is_some_and(|kinds| kinds.contains("text/html"))
}

/// The cookies are `Secure`, so only on the browser's own machine can a page that has them be plain http.
fn is_origin_of(host: &str, origin: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    let is_local = name.rsplit('.').next() == Some("localhost") || matches!(name, "127.0.0.1" | "[::1]");
    let is_same = |theirs: &str, port| theirs.eq_ignore_ascii_case(host.strip_suffix(port).unwrap_or(host));
    match origin.split_once("://") {
        Some(("https", theirs)) => is_same(theirs, ":443"),
        Some(("http", theirs)) => is_local && is_same(theirs, ":80"),
        _ => false,
    }
}

pub fn cookies(headers: &Headers) -> impl Iterator<Item = &[u8]> {
    let all = headers.all(COOKIE).chain(headers.all(SET_ASIDE)).flat_map(|value| value.split(|byte| *byte == b';'));
    all.map(<[u8]>::trim_ascii).filter(|cookie| !cookie.is_empty())
}
