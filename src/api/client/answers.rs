//! From the portal's answers, and the gate's, back to the errors that a command would have met by itself.

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::addressing::Addressed;
use super::origin::body_of;
use super::{Client, Credential};
use crate::admin::{AdminError, Hint};
use crate::config::client::API_TOKEN;
use crate::domain::Invalid;
use crate::registry::portal::{Endpoint, Who};

const MAX_ANSWER_BYTES: usize = 256 * 1024 * 1024;

/// Only the portal's own have a message.
#[derive(Default, Deserialize)]
struct Refusal {
    error: String,
    message: Option<String>,
    /// A newer portal may give one that we do not know.
    #[serde(default)]
    hint: Value,
}

pub struct Answer {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn parse<T: DeserializeOwned>(answer: &Answer) -> Result<T, AdminError> {
    // The parser's own words could repeat a token.
    serde_json::from_slice(&answer.body).map_err(|_| {
        AdminError::Failed("the answer is not the portal's; check the URL, and that both are of one release".into())
    })
}

pub async fn read(client: &Client, request: &Addressed, response: reqwest::Response) -> Result<Answer, AdminError> {
    let (status, headers, origin) = (response.status(), response.headers().clone(), &client.origin);
    let event = headers.get("x-tollbook-event-id").and_then(|id| id.to_str().ok());
    let event = event.map(|id| format!(" (event {id})")).unwrap_or_default();
    let body = body_of(response, MAX_ANSWER_BYTES).await;
    let body = body.map_err(|error| uncertain(request, format!("{origin} broke off its answer: {error:#}")))?;
    if status == StatusCode::OK {
        return Ok(Answer { headers, body });
    }
    let Refusal { error, message, hint } = serde_json::from_slice(&body).unwrap_or_default();
    let refusal = match (status.as_u16(), message) {
        (401, _) => AdminError::Failed(match client.credential {
            Credential::Stored(_) => {
                format!("{origin} does not accept your sign-in{event}; run `tollbook login {origin}`")
            }
            Credential::Given(_) => format!("{origin} does not accept the token in {API_TOKEN}{event}"),
        }),
        // Like a database login that lacks a right, so that no script takes it for a plan's difference.
        (403, None) => AdminError::Failed(format!("{origin} refused this{event}; {}", who_may(client, request))),
        (400, Some(why)) => Invalid(why).into(),
        (403, Some(why)) => AdminError::Forbidden(why),
        (404, Some(why)) if !why.starts_with("there is no such route") => AdminError::NotFound(why),
        (404, _) => AdminError::Failed(format!("{origin} has no portal, or one of an earlier release; check the URL")),
        (409 | 422, Some(why)) => AdminError::Refused(why),
        (412, Some(why)) => AdminError::Stale(why),
        (_, Some(_)) if error == "unconfirmed" => AdminError::Unconfirmed(format!("{origin} lost its database")),
        (_, Some(why)) => AdminError::Unavailable(why),
        (300..400, None) => {
            AdminError::Failed(format!("{origin} answers with a redirect, which a token never follows"))
        }
        (500.., None) if error.is_empty() => uncertain(request, format!("{origin} answered {status}")),
        (_, None) => AdminError::Unavailable(format!("{origin} answered {status} {error}{event}; nothing was changed")),
    };
    Err(match Hint::deserialize(hint) {
        Ok(hint) => refusal.with(hint),
        Err(_) => refusal,
    })
}

fn who_may(client: &Client, Addressed { route, project, .. }: &Addressed) -> String {
    let project = project.as_deref().unwrap_or_default();
    let who = match route.who {
        Who::Admin => format!("an admin of project {project}"),
        Who::Owner => format!("an owner of project {project}"),
        Who::PortalAdmin => "a portal administrator".to_owned(),
        _ => "a person's sign-in or an API key".to_owned(),
    };
    let is_jwt = matches!(&client.credential, Credential::Given(token) if token.expose().starts_with("eyJ"));
    let of_jobs = ". A CI job's token only plans and applies its own project's access file, and only if its issuer \
                   has `applies_access: true`";
    // These are the refusals that no role explains.
    let may_be_a_job = is_jwt && (route.endpoint.takes_a_file() || route.who == Who::Anyone);
    format!("it takes {who}{}", if may_be_a_job { of_jobs } else { "" })
}

pub fn lost(client: &Client, request: &Addressed, error: reqwest::Error) -> AdminError {
    let was_not_sent = error.is_connect() || error.is_builder();
    let cause = format!("cannot reach {}: {}", client.origin, super::origin::cause(error));
    if was_not_sent { AdminError::Unavailable(cause) } else { uncertain(request, cause) }
}

fn uncertain(request: &Addressed, cause: String) -> AdminError {
    match request.route.endpoint {
        Endpoint::Write(_) => AdminError::Unconfirmed(cause),
        _ => AdminError::Unavailable(cause),
    }
}
