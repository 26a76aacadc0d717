//! A refusal in words that tell a model what to do next.

use std::time::Duration;

use super::rate_limit::PastCap;
use crate::domain::approval::Remark;
use crate::gate::Refusal;
use crate::gate::intent::McpReply;
use crate::rules::Judged;

/// The HTTP status and the body. `None` where the client, and not the model, has to act: it signs in or retries by
/// the HTTP status.
pub fn answer(
    refusal: Refusal,
    unmet: Option<&Judged>,
    past_cap: Option<PastCap<'_>>,
    remark: Option<&Remark>,
    reply: &McpReply,
) -> Option<(u16, String)> {
    let (status, error) = refusal.on_the_wire();
    let words = match unmet.map(|it| (it.refuses(), &it.condition.name, it.in_words())) {
        Some((true, rule, why)) => format!("the rule {rule} refused it (forbidden). Do not repeat it as it is. {why}"),
        Some((false, rule, why)) => format!("{} It was held by the rule {rule}. {why}", words(refusal, reply)?),
        None => match (past_cap, refusal) {
            (Some(PastCap { rule, message, can_ever_fit: true }), Refusal::LimitReached { retry_after }) => format!(
                "the rule {rule} refused it (rate_limited). {message} The limit starts anew in {} seconds.",
                retry_after.as_secs_f64().ceil()
            ),
            (Some(PastCap { rule, message, .. }), _) => {
                format!("the rule {rule} refused it (rate_limited). Do not repeat it as it is. {message}")
            }
            (None, _) => words(refusal, reply)?,
        },
    };
    let remark = match remark {
        Some(Remark::Reason(reason)) => format!(" Their reason: {reason}"),
        Some(Remark::Differs(parts)) => {
            format!(" An earlier approval did not fit, because these differed: {}.", parts.join(", "))
        }
        None => String::new(),
    };
    Some(reply.to.refuse(status, error, &format!("This call has not run: {words}{remark}")))
}

fn words(refusal: Refusal, reply: &McpReply) -> Option<String> {
    let seconds = |wait: Duration| wait.as_secs_f64().ceil();
    Some(match refusal {
        Refusal::Held { approval_id } => format!(
            "it needs a person's approval (approval_required, id {approval_id}). \
             Tell the user that it is waiting. Once it is approved, repeat the call with exactly the same \
             arguments, and it will run once. Other arguments need another approval."
        ),
        Refusal::ApprovalRequired => match &reply.unapprovable {
            Some(why) => format!(
                "it needs a person's approval, and none can be asked for (approval_required): {why}. \
                 Do not retry it as it is. Tell the user."
            ),
            None => "it needs a person's approval, and too many of your calls are already waiting for one \
                     (approval_required). Tell the user. Wait until some of those are decided, and then repeat this call."
                .to_owned(),
        },
        Refusal::ApprovalDenied => "a person reviewed it and denied it (forbidden). \
             Do not retry it or try to reach the same result another way. Tell the user."
            .to_owned(),
        Refusal::Forbidden => "you do not have permission for it (forbidden). \
             Do not retry it. Tell the user, who can ask an administrator for access."
            .to_owned(),
        Refusal::InvalidRequest => {
            format!("{} (invalid_request). Correct that, and try again.", reply.fault.as_deref()?)
        }
        Refusal::LimitReached { retry_after } => {
            format!("your request limit is used up (rate_limited). Try again in {} seconds.", seconds(retry_after))
        }
        Refusal::TooFast { retry_after } => {
            format!("you connect, ping or list too often (rate_limited). Try again in {} seconds.", seconds(retry_after))
        }
        Refusal::TooManySessions => "you have too many sessions that were never closed (rate_limited). \
             Tell the user. Sessions that are already open still work."
            .to_owned(),
        Refusal::RouteNotFound
        | Refusal::SessionNotFound
        | Refusal::AuthenticationRequired
        | Refusal::TooManyFailures { .. }
        | Refusal::AuthenticationUnavailable
        | Refusal::AuthorizationUnavailable
        | Refusal::AuditUnavailable
        | Refusal::Overloaded => return None,
    })
}
