//! What else an audit row says of a request. Whatever is put in, it fits the column and cannot fail a batch.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Not;

use serde::Serialize;

use super::access::Role;
use super::group::GroupId;
use super::identifier::KeyId;
use super::result::{Closed, RequestResult};
use super::subject::Subject;
use crate::rules::Judged;

/// The column takes 8,192, of which the commit may need some to note an approval.
pub const MAX_BYTES: usize = 7_200;
const MAX_ENTRIES: usize = 8;
const MAX_NAME_BYTES: usize = 128;
pub const MAX_VALUE_BYTES: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 2048;

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "NamedValues::is_empty")]
    pub params: NamedValues,
    #[serde(skip_serializing_if = "NamedValues::is_empty")]
    pub claims: NamedValues,
    /// Of an MCP tool call.
    #[serde(skip_serializing_if = "NamedValues::is_empty")]
    pub args: NamedValues,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp: Option<McpDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<RefusedIdentity>,
    /// The condition that refused or held the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What each of the permission's conditions came to, by their field and in their order.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conditions: BTreeMap<&'static str, Vec<&'static str>>,
    /// The group whose grant decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    /// The custom role that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The person whose roles cap the agent. The commit reads it too, to confirm remembered facts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acts_for: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<Reload>,
    /// Its result will have a row, if it is seen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub followed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<Box<Closed>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RequestResult>>,
}

impl Details {
    pub fn note_conditions(&mut self, all: &[Judged], unmet: Option<&Judged>) {
        self.rule = unmet.map(|it| it.condition.name.clone());
        for Judged { condition, verdict } in all {
            self.conditions.entry(condition.kind.field()).or_default().push(verdict.word());
        }
    }

    /// `None` where there is nothing to say.
    pub fn to_json(&self) -> Option<String> {
        let json = (*self != Self::default()).then(|| serde_json::to_string(self).ok()).flatten()?;
        if json.len() <= MAX_BYTES {
            return Some(json);
        }
        // Only when nearly everything is at its longest. What the caller chose gives way.
        let mut all = serde_json::to_value(self).ok()?;
        let chosen =
            all.as_object_mut()?.iter_mut().filter(|(name, _)| ["params", "claims", "args"].contains(&name.as_str()));
        for value in chosen.filter_map(|(_, values)| values.as_object_mut()).flat_map(|values| values.values_mut()) {
            *value = cut(value.as_str()?, MAX_VALUE_BYTES / 4).into();
        }
        Some(all.to_string())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct McpDetails {
    /// A JSON-RPC method that the gate or the registry knows, `response`, or the HTTP method where there is no message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// It only connects, pings, lists, cancels, closes or answers the server.
    #[serde(skip_serializing_if = "Not::not")]
    pub handshake: bool,
}

/// A gate is about to replace its registry.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Reload {
    pub digest: String,
    pub previous: String,
    pub trigger: Trigger,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Signal,
    Watch,
}

/// Whose a refused credential was. It is known only where the secret or the signature was right.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct RefusedIdentity {
    pub subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyId>,
}

/// Text that a caller chose, cut to size.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct NamedValues(BTreeMap<String, String>);

impl NamedValues {
    /// Gives each entry an equal part of `room` bytes. A line break becomes a space, as in a query of several lines.
    pub fn within(room: usize, entries: &[(&str, String)]) -> Self {
        let cut = |(name, value): &(&str, String)| {
            let bytes = (room / entries.len()).saturating_sub(name.len()).min(MAX_ARGUMENT_BYTES);
            let start: String = value.chars().take(bytes + 1).collect();
            (cut(name, MAX_NAME_BYTES), cut(&start.replace(['\n', '\r', '\t'], " "), bytes))
        };
        Self(entries.iter().take(MAX_ENTRIES).map(cut).collect())
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for NamedValues {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        let cut = |(name, value): (N, V)| (cut(name.as_ref(), MAX_NAME_BYTES), cut(value.as_ref(), MAX_VALUE_BYTES));
        Self(entries.into_iter().take(MAX_ENTRIES).map(cut).collect())
    }
}

/// Counts bytes as JSON will write them. Control characters are replaced, since PostgreSQL refuses NUL.
fn cut(text: &str, max_bytes: usize) -> String {
    let (mut kept, mut bytes) = (String::new(), 0);
    for c in text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }) {
        bytes += c.len_utf8() + usize::from(matches!(c, '"' | '\\'));
        if bytes > max_bytes {
            kept.push('…');
            break;
        }
        kept.push(c);
    }
    kept
}
