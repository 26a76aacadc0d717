//! Whether a well-signed token is good now, and whom it names.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::groups;
use super::jwt::{configured, member};
use crate::domain::group::Groups;
use crate::domain::issuer::{Issuer, is_same_claim};
use crate::domain::person::ClaimedPerson;
use crate::domain::reason::Reason;
use crate::domain::subject::{Subject, SubjectType};

pub const LEEWAY_SECONDS: f64 = 60.0;

pub fn subject(claims: &Value, issuer: &Issuer) -> Result<Subject, Reason> {
    let id = configured(claims, &issuer.subject_claim).and_then(Value::as_str).ok_or(Reason::TokenMalformed)?;
    let subject = Subject::new(issuer.subject_type, &format!("{}:{id}", issuer.name)).ok();
    subject.filter(|_| !id.is_empty() && !is_unverified_email(claims, issuer)).ok_or(Reason::TokenSubjectInvalid)
}

/// A token that lacks the claim is refused, or leaving it out would be a way round a lock-out.
pub fn person(claims: &Value, issuer: &Issuer, acted_for: Option<&Issuer>) -> Result<Option<ClaimedPerson>, Reason> {
    if !issuer.has_people() {
        return Ok(None);
    }
    let id = configured(claims, issuer.person_claim()).and_then(Value::as_str).ok_or(Reason::TokenMalformed)?;
    let user = |id: &str| Subject::new(SubjectType::User, id).map_err(|_| Reason::TokenSubjectInvalid);
    user(id)?;
    // The groups are read as the people's own entry reads them: an agent's entry may take scopes for groups.
    let as_user = |people: &Issuer| -> Result<_, Reason> {
        let groups = Groups::new(&people.name, groups::under(claims, &people.groups_claim).unwrap_or_default());
        Ok((user(&format!("{}:{id}", people.name))?, groups))
    };
    Ok(Some(ClaimedPerson { id: id.into(), acts_for: acted_for.map(as_user).transpose()? }))
}

/// The earliest moment at which the token can have been issued.
pub fn issued_at(claims: &Value) -> Result<Timestamp, Reason> {
    Ok(date(claims, "iat", 0.0)?.or(date(claims, "nbf", 0.0)?).unwrap_or(Timestamp::MIN))
}

/// At many issuers anyone can type another person's address into a profile. Cognito writes the flag as a string.
pub fn is_unverified_email(claims: &Value, issuer: &Issuer) -> bool {
    [&issuer.subject_claim, issuer.person_claim()].iter().any(|claim| is_same_claim(claim, "email"))
        && member(claims, "email_verified").is_some_and(|flag| *flag != true && *flag != "true")
}

/// Returns the moment from which the token is refused.
pub fn check_dates(claims: &Value, now: Timestamp) -> Result<Timestamp, Reason> {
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
