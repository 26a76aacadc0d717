//! Whether a well-signed token is meant for us, now, and whom it names.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::jwt::{member, strings, text};
use crate::domain::issuer::{Issuer, TokenKind};
use crate::domain::reason::Reason;
use crate::domain::subject::Subject;

pub const LEEWAY_SECONDS: f64 = 60.0;

/// The subject, and the moment from which the token is refused.
pub fn check(claims: &Value, issuer: &Issuer, now: Timestamp) -> Result<(Subject, Timestamp), Reason> {
    check_audience(claims, issuer)?;
    let valid_until = check_dates(claims, now)?;
    let sub = text(claims, "sub")?.ok_or(Reason::TokenMalformed)?;
    let subject = Subject::new(issuer.subject_type, &format!("{}:{sub}", issuer.name));
    Ok((subject.ok().filter(|_| !sub.is_empty()).ok_or(Reason::TokenSubjectInvalid)?, valid_until))
}

fn check_audience(claims: &Value, issuer: &Issuer) -> Result<(), Reason> {
    let is_ours = |name: &str| issuer.audiences.iter().any(|audience| audience == name);
    let audiences = member(claims, "aud").map(|aud| strings(aud).ok_or(Reason::TokenMalformed)).transpose()?;
    let names_us = audiences.iter().flatten().copied().any(is_ours);
    let is_for_us = match (issuer.tokens, &audiences) {
        (TokenKind::Id, None) => false,
        (TokenKind::Id, Some(audiences)) => names_us && text(claims, "azp")?.map_or(audiences.len() == 1, is_ours),
        (TokenKind::Access, None) => text(claims, "client_id")?.is_some_and(is_ours),
        (TokenKind::Access, Some(_)) => names_us,
    };
    let is_access_token = text(claims, "token_use") == Ok(Some("access"))
        || (audiences.is_none() && member(claims, "client_id").is_some());
    match issuer.tokens {
        _ if is_for_us => Ok(()),
        TokenKind::Id if is_access_token => Err(Reason::TokenIsAccessToken),
        _ => Err(Reason::TokenAudienceMismatch),
    }
}

fn check_dates(claims: &Value, now: Timestamp) -> Result<Timestamp, Reason> {
    let valid_until = date(claims, "exp", LEEWAY_SECONDS)?.ok_or(Reason::TokenMalformed)?;
    let valid_from = date(claims, "nbf", -LEEWAY_SECONDS)?.max(date(claims, "iat", -LEEWAY_SECONDS)?);
    if now >= valid_until {
        Err(Reason::TokenExpired)
    } else if valid_from.is_some_and(|from| now < from) {
        Err(Reason::TokenNotYetValid)
    } else {
        Ok(valid_until)
    }
}

/// RFC 7519 allows any JSON number, so a date may have a fraction or lie beyond the calendar.
fn date(claims: &Value, name: &str, shift_seconds: f64) -> Result<Option<Timestamp>, Reason> {
    let Some(value) = member(claims, name) else { return Ok(None) };
    let seconds = value.as_f64().ok_or(Reason::TokenMalformed)? + shift_seconds;
    let exact = SignedDuration::try_from_secs_f64(seconds).and_then(Timestamp::from_duration);
    Ok(Some(exact.unwrap_or(if seconds > 0.0 { Timestamp::MAX } else { Timestamp::MIN })))
}
