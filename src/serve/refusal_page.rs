//! What a person sees of a refusal, on a route that takes a browser's sign-in.

use crate::domain::carrier::{AUTHORIZATION, Carrier, Offered};
use crate::domain::headers::Headers;
use crate::domain::session::{self, SIGN_IN};
use crate::gate::Refusal;
use crate::registry::Route;

const HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/html; charset=utf-8"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
];

pub struct Page {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

/// `None` for a script, which gets JSON. `rule` is what the registry says of a condition that was not met.
pub fn for_refusal(
    refusal: Refusal,
    rule: Option<String>,
    route: &Route,
    sent: &Headers,
    event_id: Option<&str>,
) -> Option<Page> {
    let is_browser = session::wants_page(sent) && sent.all(AUTHORIZATION).next().is_none();
    if !route.credentials.has(&Carrier::Session) || !is_browser {
        return None;
    }
    let target = sent.text(":path").filter(|path| path.bytes().all(|byte| byte.is_ascii_graphic())).unwrap_or("/");
    let (sign_in, (status, error)) = (format!("{SIGN_IN}?{target}"), refusal.on_the_wire());
    let (title, advice) = match status {
        // Only a proxy with no filter lets this path reach the gate.
        401 if target.starts_with(session::ROOT) => {
            ("Sign-in is not set up", "The proxy in front of this site cannot sign you in yet. Tell whoever runs it.")
        }
        // A token that was refused is never sent round again unasked, since the next could be refused too.
        401 if sent.text(":method") == Some("GET")
            && matches!(route.credentials.read(sent, None), Offered::Nothing) =>
        {
            return Some(Page { status: 302, headers: vec![("location", sign_in)], body: String::new() });
        }
        401 => {
            ("Your sign-in is not accepted", "It may have ended. If signing in again does not help, ask for access.")
        }
        403 if error == "approval_required" => ("This needs an approval", "Once it is approved, try again."),
        403 => ("You may not do this", "Ask whoever runs this site for access."),
        429 => ("Too many requests", "Wait a little, and try again."),
        400..500 => ("This address is not accepted", "Check it, and try again."),
        _ => ("Access cannot be checked right now", "Try again in a moment."),
    };
    let mut body = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n<title>{title}</title>\n<h1>{title}</h1>\n<p>{advice}\n"
    );
    body.extend(rule.map(|rule| format!("<p>{}\n", escaped(&rule))));
    body.extend(event_id.map(|id| format!("<p>When you ask for help, give the event id <code>{id}</code>.\n")));
    if let Refusal::Held { approval_id, .. } = refusal {
        body += &format!("<p>The approval's id is <code>{approval_id}</code>.\n");
    } else if matches!(status, 401 | 403) && !target.starts_with(session::ROOT) {
        body += &format!("<p><a href=\"{}\">Sign in again</a>\n", escaped(&sign_in));
    }
    Some(Page { status, headers: HEADERS.map(|(name, value)| (name, value.to_owned())).into(), body })
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;")
}
