//! `audit:`, which adds details of a request to its audit row.

use std::ops::Not;

use serde::Serialize;
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::details::MAX_VALUE_BYTES;
use crate::domain::requirement::Access;
use crate::registry::mapping::{Text, is_on, items, mapping};
use crate::registry::mistake::Mistakes;

/// These limits keep an audit row small.
const MAX_NAMES: usize = 8;
const MAX_NAMES_IN_ALL: usize = 2 * MAX_NAMES;
const MAX_NAME_BYTES: usize = 128;

mapping!(AuditEntry, "`audit`" {
    source_ip: bool,
    params: Vec<Text>,
    claims: Vec<Text>,
    args: Vec<Text>,
    refused_identity: bool,
});

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct AuditOptions {
    #[serde(skip_serializing_if = "Not::not")]
    pub source_ip: bool,
    /// Each is a parameter of the route's path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// Each is an argument of an MCP tool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub refused_identity: bool,
}

impl AuditOptions {
    /// In bytes. They share the room that parameters and claims leave.
    pub fn room_for_args(&self) -> usize {
        MAX_NAMES_IN_ALL.saturating_sub(self.params.len() + self.claims.len()) * MAX_VALUE_BYTES
    }
}

impl Field for AuditOptions {
    const NAME: &'static str = "audit";
    type Written = AuditEntry;

    fn check(written: &Spanned<AuditEntry>, scope: &mut Scope<'_>) -> Self {
        let entry = &written.value;
        entry.report_unknown_fields(scope.mistakes);
        let mut options = Self {
            source_ip: is_on(&entry.source_ip),
            params: names(items(&entry.params), "params", scope.mistakes),
            claims: names(items(&entry.claims), "claims", scope.mistakes),
            args: names(items(&entry.args), "args", scope.mistakes),
            refused_identity: is_on(&entry.refused_identity),
        };
        if scope.access == Some(&Access::Public) {
            if !scope.is_inherited::<Self>() && options != Self::default() {
                scope.mistakes.add(written.referenced, "a public route leaves no audit row; remove `audit`");
            }
            return Self::default();
        }

        if options.params.len() + options.claims.len() + options.args.len() > MAX_NAMES_IN_ALL {
            scope.mistakes.add(written.referenced, format!("`audit` lists at most {MAX_NAMES_IN_ALL} names in all"));
        }
        if let Some(args) = entry.args.as_ref().filter(|_| !scope.is_mcp) {
            options.args.clear();
            if !scope.is_inherited::<Self>() {
                scope.mistakes.add(args.referenced, "`args` records the arguments of tools, on a route with `mcp`");
            }
        }

        let Some(path) = scope.path else { return options };
        let in_path: Vec<_> = path.names().collect();
        if scope.is_inherited::<Self>() {
            options.params.retain(|name| in_path.contains(&name.as_str()));
            return options;
        }
        for name in items(&entry.params) {
            scope.mistakes.check(name, |name| match in_path.as_slice() {
                names if names.contains(&name) => Ok(()),
                [] => Err("the path has no parameter to record".to_owned()),
                names => Err(format!("`params` names the path's parameters: {}", names.join(", "))),
            });
        }
        options
    }
}

fn names(written: &[Text], field: &str, mistakes: &mut Mistakes) -> Vec<String> {
    if let Some(excess) = written.get(MAX_NAMES) {
        mistakes.add(excess.referenced, format!("`{field}` lists at most {MAX_NAMES} names"));
    }
    let mut names: Vec<String> = Vec::new();
    for text in written.iter().take(MAX_NAMES) {
        let name = mistakes.check(text, |name| {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(|b| b.is_ascii_graphic()) {
                Err(format!("a name is 1 to {MAX_NAME_BYTES} ASCII characters, with no space"))
            } else if names.iter().any(|earlier| earlier == name) {
                Err("this name is there twice; remove one".to_owned())
            } else {
                Ok(name.to_owned())
            }
        });
        names.extend(name);
    }
    names
}
