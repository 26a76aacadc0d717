//! Why a request was not done, as its caller may know it. The database's own words go only to the log.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use crate::admin::{AdminError, Hint};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::{Invalid, api_key};
use crate::gate::turns::Busy;

/// The gate's own refusals have only `error`, and carry the header x-tollbook-event-id.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Error", extend("required" = ["error"]))]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// A code, such as `forbidden` or `stale`.
    error: &'static str,
    /// The cause and the fix, as a clause in lower case.
    message: String,
    /// What to look at next.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<Hint>,
}

impl Problem {
    pub fn new(status: StatusCode, error: &'static str, message: impl Into<String>) -> Self {
        // A token can be a well-formed name, and a message about that name must not send it back.
        let message = Some(message.into()).filter(|message| !api_key::appears_in(message));
        let message = message.unwrap_or_else(|| "a field holds a whole API key, secret and all; take it out".into());
        Self { status, error, message, hint: None }
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; see /tollbook/v1/openapi.json")
    }

    pub fn failed(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        let message = "the portal failed, and changed nothing; its log says why";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "failed", message)
    }

    /// Why, if it says that the caller may not.
    pub fn refusal(&self) -> Option<&str> {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN).then_some(&self.message)
    }

    fn unavailable(cause: impl Display) -> Self {
        tracing::warn!(%cause, "a request could not be served");
        let message = "the database or the identity provider did not answer; nothing was changed, so try again";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

/// As at the gate, there is one 401 and one 403.
impl From<Reason> for Problem {
    fn from(reason: Reason) -> Self {
        match reason.outcome() {
            Outcome::AuthenticationUnavailable | Outcome::AuthorizationUnavailable => Self::unavailable(reason),
            Outcome::AuthenticationRejected => {
                tracing::debug!(%reason, "the portal rejected a credential");
                Self::new(StatusCode::UNAUTHORIZED, "unauthorized", "sign in, or send a valid API key")
            }
            Outcome::Denied | Outcome::ApprovalRequired | Outcome::Allowed | Outcome::Result => {
                tracing::debug!(%reason, "the portal refused a caller");
                Self::new(StatusCode::FORBIDDEN, "forbidden", "you may not do this; ask an owner of the project")
            }
        }
    }
}

impl From<Busy> for Problem {
    fn from(Busy: Busy) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "busy", "the portal is busy; nothing was changed, so try again")
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid(rule): Invalid) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", rule)
    }
}

impl From<AdminError> for Problem {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Invalid(invalid) => invalid.into(),
            AdminError::Forbidden(why) => Self::new(StatusCode::FORBIDDEN, "forbidden", why),
            AdminError::Denied(reason) => reason.into(),
            AdminError::NotFound(why) => Self::new(StatusCode::NOT_FOUND, "not_found", why),
            AdminError::AlreadyExists(why) | AdminError::Refused(why) => {
                Self::new(StatusCode::CONFLICT, "conflict", why)
            }
            AdminError::Stale(why) => Self::new(StatusCode::PRECONDITION_FAILED, "stale", why),
            AdminError::Hinted(error, hint) => Self { hint: Some(hint), ..(*error).into() },
            AdminError::Unavailable(cause) => Self::unavailable(cause),
            AdminError::Failed(cause) => Self::failed(cause),
            AdminError::Unconfirmed(_) | AdminError::Incomplete(..) => {
                tracing::warn!(%error, "a change was not confirmed");
                let message = "the change may or may not have been made; repeat it with the same Idempotency-Key";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "unconfirmed", message)
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self)).into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Bearer realm="tollbook""#);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
