//! A refusal in words that tell a model what to do next.

use crate::gate::Refusal;

/// `None` where the client, and not the model, has to act: it signs in or retries by the HTTP status.
pub fn words(refusal: Refusal) -> Option<String> {
    Some(match refusal {
        Refusal::Held { approval_id } => format!(
            "This call has not run: it needs a person's approval (approval_required, id {approval_id}). \
             Tell the user that it is waiting. Once it is approved, repeat the call with exactly the same \
             arguments, and it will run once. Other arguments need another approval."
        ),
        Refusal::ApprovalRequired => "This call has not run: it needs a person's approval, and none can be asked for \
             (approval_required). Do not retry it. Tell the user, whose administrator can see why."
            .to_owned(),
        Refusal::ApprovalDenied => "This call has not run: a person reviewed it and denied it (forbidden). \
             Do not retry it or try to reach the same result another way. Tell the user."
            .to_owned(),
        Refusal::Forbidden => "This call has not run: you do not have permission for it (forbidden). \
             Do not retry it. Tell the user, who can ask an administrator for access."
            .to_owned(),
        Refusal::LimitReached { retry_after } => format!(
            "This call has not run: your request limit is used up (rate_limited). Try again in {} seconds.",
            retry_after.as_secs_f64().ceil()
        ),
        Refusal::InvalidRequest
        | Refusal::RouteNotFound
        | Refusal::AuthenticationRequired
        | Refusal::TooManyFailures { .. }
        | Refusal::TooFast { .. }
        | Refusal::AuthenticationUnavailable
        | Refusal::AuthorizationUnavailable
        | Refusal::AuditUnavailable
        | Refusal::Overloaded => return None,
    })
}
