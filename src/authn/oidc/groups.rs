//! A token's groups, and what they amount to at the console.

use serde_json::Value;

use super::excerpt;
use super::jwt::{configured, strings};
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;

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

/// The groups in the claim that a setting calls `name`.
pub fn under<'a>(claims: &'a Value, name: &str) -> Option<Vec<&'a str>> {
    names_in(configured(claims, name)?)
}

/// A string, strings, or an object's keys, as Zitadel writes roles. `{"ops": false}` is no membership.
fn names_in(claim: &Value) -> Option<Vec<&str>> {
    let Some(object) = claim.as_object() else { return strings(claim) };
    let held = object.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
    Some(held.map(|(name, _)| name.as_str()).collect())
}

/// Entra ID's two ways to say "too many to list". The URL that it offers instead is never fetched.
fn is_overage(claims: &Value, name: &str) -> bool {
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
