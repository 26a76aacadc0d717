//! How two registries' issuers differ. An issuer's tokens count on every route.

use std::path::Path;

use serde_json::{Value, json};

use super::fields::{of_lists, shown};
use super::{Effect, Note, Side};
use crate::domain::identity::Typing;
use crate::domain::issuer::{Issuer, KeySource, TokenKind};

/// Each note with its issuer's name.
const AGENTS_AT_MCP: &str = "its callers are agents on `mcp` routes";

pub fn compare<'r>(old: Side<'r>, new: Side<'r>) -> Vec<(&'r str, Note)> {
    let mut notes = Vec::new();
    for issuer in old.registry.issuers() {
        let found = match named(new, &issuer.name) {
            Some(other) => differences([issuer, other], [old.directory, new.directory]),
            None => vec![(Effect::Narrows, format!("the tokens of {} are no longer accepted", issuer.url))],
        };
        notes.extend(found.into_iter().map(|note| (issuer.name.as_str(), note)));
    }
    for issuer in new.registry.issuers().iter().filter(|issuer| named(old, &issuer.name).is_none()) {
        let console = match issuer.allowed_groups.as_slice() {
            _ if issuer.applies_access => ", to apply access files".to_owned(),
            [] => String::new(),
            groups => format!(", and open the console for {}", groups.join(", ")),
        };
        let text = format!("the tokens of {} for {} are accepted{console}", issuer.url, issuer.audiences.join(", "));
        notes.push((issuer.name.as_str(), (Effect::Widens, text)));
    }
    notes
}

pub fn named<'r>(side: Side<'r>, name: &str) -> Option<&'r Issuer> {
    side.registry.issuers().iter().find(|issuer| issuer.name == name)
}

fn differences([old, new]: [&Issuer; 2], [old_directory, new_directory]: [&Path; 2]) -> Vec<Note> {
    let writers = |it: &Issuer| if it.write_groups.is_empty() { &it.allowed_groups } else { &it.write_groups }.clone();
    let pairs = fields(old, old_directory).into_iter().zip(fields(new, new_directory));
    // One absolute path can lie inside one registry's directory and outside the other's.
    let resolved = fields(old, Path::new("")).into_iter().zip(fields(new, Path::new("")));
    let changed = pairs.zip(resolved).filter(|((a, b), (c, d))| a != b && c != d).map(|(pair, _)| pair);
    let note = |((name, before), (_, after)): ((&str, Value), (&str, Value))| {
        let effect = match name {
            "audiences" => of_lists(&old.audiences, &new.audiences),
            "allowed_groups" => of_lists(&old.allowed_groups, &new.allowed_groups),
            "write_groups" => of_lists(&writers(old), &writers(new)),
            "bearer_file" => Effect::Neither,
            "acts_for" if before.is_null() => Effect::Narrows,
            "acts_for" if after.is_null() => Effect::Widens,
            AGENTS_AT_MCP => Effect::of(before == true, after == true),
            // Other tokens are believed, or the same ones name other subjects or groups.
            _ => Effect::Both,
        };
        (effect, format!("{name}: {} -> {}", shown(&before), shown(&after)))
    };
    changed.map(note).collect()
}

/// With file names as the registry in `directory` spells them.
fn fields(issuer: &Issuer, directory: &Path) -> [(&'static str, Value); 15] {
    // Every field is named, so that a new one cannot be forgotten.
    let Issuer {
        name: _,
        url,
        audiences,
        tokens,
        subject_type,
        typing,
        subject_claim,
        groups_claim,
        person_claim,
        acts_for,
        allowed_groups,
        write_groups,
        ca_file,
        keys,
        bearer_file,
        applies_access,
    } = issuer;
    let file = |path: &Path| path.strip_prefix(directory).unwrap_or(path).display().to_string();
    let keys = match keys {
        KeySource::Discovery => "by discovery".to_owned(),
        KeySource::Url(url) => url.clone(),
        KeySource::File(path) => file(path),
    };
    [
        ("url", json!(url)),
        ("audiences", json!(audiences)),
        ("tokens", json!(if *tokens == TokenKind::Id { "id" } else { "access" })),
        ("subject_type", json!(subject_type)),
        (AGENTS_AT_MCP, json!(*typing != Typing::Stated || subject_type.is_agent())),
        ("subject_claim", json!(subject_claim)),
        ("person_claim", json!(person_claim)),
        ("acts_for", json!(acts_for)),
        ("groups_claim", json!(groups_claim)),
        ("allowed_groups", json!(allowed_groups)),
        ("write_groups", json!(write_groups)),
        ("ca_file", json!(ca_file.as_deref().map(file))),
        ("applies_access", json!(applies_access)),
        ("keys", json!(keys)),
        ("bearer_file", json!(bearer_file.as_deref().map(file))),
    ]
}
