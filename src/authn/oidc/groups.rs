//! A token's groups, and what they amount to at the console.

use serde_json::Value;

use super::excerpt;
use super::jwt::configured;
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;

/// The claims that hold scopes, which a string lists with spaces between (RFC 8693, section 4.2).
const SCOPES: [&str; 3] = ["scope", "scp", "scopes"];
/// In a pointer, this stands for each entry of a list.
const EACH: &str = "/*/";
const MAX_CANDIDATES: usize = 8;
/// Keycloak's client roles lie this deep: `/resource_access/CLIENT/roles`.
const MAX_CANDIDATE_DEPTH: usize = 3;
/// Standard claims that are lists, but not of groups.
const OTHER_LISTS: [&str; 5] = ["aud", "amr", "scp", "scope", "allowed-origins"];

pub fn standing(claims: &Value, issuer: &Issuer) -> Standing {
    if issuer.allowed_groups.is_empty() {
        return Standing::NotInGroups;
    }
    let Some(groups) = under(claims, &issuer.groups_claim) else {
        return if is_overage(claims, &issuer.groups_claim) {
            Standing::GroupsOverage
        } else {
            Standing::GroupsClaimMissing
        };
    };
    standing_of(&groups, issuer)
}

pub fn standing_of(groups: &[&str], issuer: &Issuer) -> Standing {
    let is_in = |wanted: &[String]| wanted.iter().any(|group| groups.contains(&group.as_str()));
    if !is_in(&issuer.allowed_groups) {
        Standing::NotInGroups
    } else if issuer.write_groups.is_empty() || is_in(&issuer.write_groups) {
        Standing::Writer
    } else {
        Standing::Reader
    }
}

/// The groups in the claim that a setting calls `name`. `/groups/*/id` is the `id` of each object in `groups`.
pub fn under<'a>(claims: &'a Value, name: &str) -> Option<Vec<&'a str>> {
    match configured(claims, name) {
        Some(Value::String(scopes)) if SCOPES.contains(&name.rsplit('/').next()?) => {
            Some(scopes.split(' ').filter(|scope| !scope.is_empty()).collect())
        }
        Some(claim) => names_in(claim),
        None => {
            let (list, field) = name.split_once(EACH)?;
            names_at(configured(claims, list)?.as_array()?, &format!("/{field}"))
        }
    }
}

/// A string, strings, or an object's keys, as Zitadel writes roles. `{"ops": false}` is no membership.
fn names_in(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::String(one) => Some(vec![one]),
        Value::Array(entries) => names_at(entries, ""),
        Value::Object(object) => {
            let held = object.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
            Some(held.map(|(name, _)| name.as_str()).collect())
        }
        _ => None,
    }
}

/// An entry with no string at `pointer` spoils only itself. If all are so, this is no list of groups.
fn names_at<'a>(entries: &'a [Value], pointer: &str) -> Option<Vec<&'a str>> {
    let names: Vec<_> = entries.iter().filter_map(|entry| entry.pointer(pointer)?.as_str()).collect();
    (entries.is_empty() || !names.is_empty()).then_some(names)
}

/// Entra ID's two ways to say "too many to list". The URL that it offers instead is never fetched.
fn is_overage(claims: &Value, name: &str) -> bool {
    let name = name.split_once(EACH).map_or(name, |(list, _)| list);
    let name = name.strip_prefix('/').unwrap_or(name);
    claims.get("_claim_names").is_some_and(|elsewhere| elsewhere.get(name).is_some())
        || (name == "groups" && claims.get("hasgroups").is_some())
}

/// The claims that look like groups, spelt as the groups claim setting would name them.
pub fn candidates(claims: &Value) -> Vec<String> {
    let mut found = Vec::new();
    collect_candidates(claims, &[], &mut found);
    found
}

fn collect_candidates(object: &Value, parents: &[&str], found: &mut Vec<String>) {
    for (name, value) in object.as_object().into_iter().flatten() {
        let path = [parents, &[name.as_str()]].concat();
        if looks_like_groups(name, value) && found.len() < MAX_CANDIDATES {
            found.push(excerpt(&spell(&path)));
        } else if let Some(first) = value.get(0).and_then(Value::as_object) {
            let fields = first.iter().filter(|(_, value)| value.is_string());
            let spelt = fields.map(|(field, _)| excerpt(&spell(&[&path[..], &["*", field]].concat())));
            found.extend(spelt.take(MAX_CANDIDATES.saturating_sub(found.len())));
        } else if path.len() < MAX_CANDIDATE_DEPTH && name != "_claim_names" {
            collect_candidates(value, &path, found);
        }
    }
}

fn looks_like_groups(name: &str, value: &Value) -> bool {
    let name = name.to_ascii_lowercase();
    let is_named_so = name.contains("group") || name.contains("role");
    names_in(value).is_some() && (is_named_so || (value.is_array() && !OTHER_LISTS.contains(&name.as_str())))
}

fn spell(path: &[&str]) -> String {
    match path {
        [name] if !name.starts_with('/') => (*name).to_owned(),
        _ => path.iter().flat_map(|name| ["/".to_owned(), name.replace('~', "~0").replace('/', "~1")]).collect(),
    }
}
