//! From a request's fields to domain types. An error names the field.

use std::str::FromStr;

use jiff::{SignedDuration, Span, Timestamp};
use tonic::Status;

use super::proto;
use super::proto::grant_role_request::Expiry as GrantEnd;
use super::proto::issue_key_request::Expiry as Asked;
use crate::admin::change::Conditions;
use crate::admin::expiry::Expiry;
use crate::admin::keys;
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::identifier::KeyId;
use crate::domain::limit::Limit;
use crate::domain::page::{DEFAULT_LIMIT, MAX_LIMIT, PageRequest};

pub fn required<T: FromStr<Err = Invalid>>(field: &str, text: &str) -> Result<T, Status> {
    text.parse().map_err(|rule| invalid(field, rule))
}

pub fn optional<T: FromStr<Err = Invalid>>(field: &str, text: &str) -> Result<Option<T>, Status> {
    (!text.is_empty()).then(|| required(field, text)).transpose()
}

pub fn key_id(text: &str) -> Result<KeyId, Status> {
    keys::parse_id(text).map_err(|rule| invalid("credential_id", rule))
}

pub fn optional_key_id(text: &str) -> Result<Option<KeyId>, Status> {
    (!text.is_empty()).then(|| key_id(text)).transpose()
}

pub fn conditions(asked: Option<proto::Conditions>) -> Result<Conditions, Status> {
    let asked = asked.unwrap_or_default();
    Ok(Conditions {
        expected_version: asked.expected_version,
        idempotency_key: optional("idempotency_key", &asked.idempotency_key)?,
        reason: optional("reason", &asked.reason)?,
        on_behalf_of: optional("on_behalf_of", &asked.on_behalf_of)?,
    })
}

pub fn limit(rates: &[String]) -> Result<Limit, Status> {
    if rates.is_empty() {
        return Err(invalid("rates", "give at least one, such as 100/s, or call RemoveLimit"));
    }
    let rates = rates.iter().map(|rate| required("rates", rate)).collect::<Result<_, _>>()?;
    Limit::new(rates).map_err(|rule| invalid("rates", rule))
}

pub fn page(size: u32, token: String) -> PageRequest {
    let limit = if size == 0 { DEFAULT_LIMIT } else { u16::try_from(size).unwrap_or(MAX_LIMIT).min(MAX_LIMIT) };
    PageRequest { limit, after: Some(token).filter(|token| !token.is_empty()) }
}

pub fn role(asked: proto::Role, custom: &str) -> Result<Role, Status> {
    match asked {
        proto::Role::Unspecified if !custom.is_empty() => required("custom_role", custom),
        _ if !custom.is_empty() => Err(invalid("custom_role", "give this or `role`, not both")),
        proto::Role::Unspecified => Err(invalid("role", "give ROLE_VIEWER, ROLE_OPERATOR, ROLE_ADMIN or ROLE_OWNER")),
        proto::Role::Viewer => Ok(Role::Viewer),
        proto::Role::Operator => Ok(Role::Operator),
        proto::Role::Admin => Ok(Role::Admin),
        proto::Role::Owner => Ok(Role::Owner),
    }
}

pub fn expiry(asked: Option<Asked>) -> Result<Expiry, Status> {
    match asked {
        None | Some(Asked::NeverExpires(false)) => Ok(Expiry::for_keys()),
        Some(Asked::NeverExpires(true)) => Ok(Expiry::Never),
        Some(Asked::ExpiresAt(moment)) => time("expires_at", moment).map(Expiry::At),
        Some(Asked::Lifetime(lifetime)) => SignedDuration::from_secs(lifetime.seconds)
            .checked_add(SignedDuration::from_nanos(lifetime.nanos.into()))
            .and_then(|lifetime| Span::try_from(lifetime).ok())
            .map(Expiry::After)
            .ok_or_else(|| invalid("lifetime", "is out of range; ask for no end instead")),
    }
}

pub fn grant_expiry(asked: Option<GrantEnd>) -> Result<Expiry, Status> {
    expiry(Some(match asked {
        None => Asked::NeverExpires(true),
        Some(GrantEnd::ExpiresAt(moment)) => Asked::ExpiresAt(moment),
        Some(GrantEnd::Lifetime(lifetime)) => Asked::Lifetime(lifetime),
    }))
}

pub fn optional_time(field: &str, moment: Option<prost_types::Timestamp>) -> Result<Option<Timestamp>, Status> {
    moment.map(|moment| time(field, moment)).transpose()
}

fn time(field: &str, moment: prost_types::Timestamp) -> Result<Timestamp, Status> {
    let in_range = moment.seconds >= 0 && (0..1_000_000_000).contains(&moment.nanos);
    let moment = in_range.then(|| Timestamp::new(moment.seconds, moment.nanos).ok()).flatten();
    moment.ok_or_else(|| invalid(field, "must be a time from 1970 to 9999"))
}

fn invalid(field: &str, rule: impl std::fmt::Display) -> Status {
    Status::invalid_argument(format!("{field}: {rule}"))
}
