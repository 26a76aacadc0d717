//! The further issuers that a registry names.

use serde_saphyr::{Location, Spanned};

use super::file::{IssuerEntry, items};
use super::mapping::Text;
use super::mistake::Mistakes;
use crate::domain::identity::Typing;
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer, KeySource, TokenKind, parse_https_url};
use crate::domain::subject::SubjectType;
use crate::domain::{Invalid, group};

pub const MAX_ISSUERS: usize = 64;
const MAX_NAME_BYTES: usize = 32;

pub fn validate(entries: &[Spanned<IssuerEntry>], mistakes: &mut Mistakes) -> Vec<Issuer> {
    if let Some(excess) = entries.get(MAX_ISSUERS) {
        mistakes.add(excess.referenced, format!("a registry names at most {MAX_ISSUERS} issuers"));
        return Vec::new();
    }
    let mut issuers: Vec<(Issuer, Location)> = Vec::new();
    for entry in entries {
        let Some(issuer) = issuer(&entry.value, entry.referenced, mistakes) else { continue };
        if let Some((clash, at)) = issuers.iter().find_map(|(earlier, at)| Some((issuer.clash_with(earlier)?, at))) {
            mistakes.add(entry.referenced, format!("{clash} (the other is on line {})", at.line()));
        }
        issuers.push((issuer, entry.referenced));
    }
    issuers.into_iter().map(|(issuer, _)| issuer).collect()
}

fn issuer(entry: &IssuerEntry, at: Location, mistakes: &mut Mistakes) -> Option<Issuer> {
    entry.report_unknown_fields(mistakes);
    let name = match &entry.name {
        Some(text) => mistakes.check(text, name),
        None => mistakes.instead(at, "this issuer needs a `name`, with which its subjects' ids will start"),
    };
    let keys = key_source(entry, mistakes);
    let url = match &entry.url {
        // Nothing is fetched from it, so it is only a name.
        Some(text) if entry.jwks_url.is_some() || entry.jwks_file.is_some() => mistakes.check(text, filled),
        // The value stays out of the message: it may hold a password.
        Some(text) => match parse_https_url(&text.value) {
            Ok(_) => Some(text.value.clone()),
            Err(why) => mistakes
                .instead(text.referenced, format!("`url` {why}, unless `jwks_url` or `jwks_file` gives the keys")),
        },
        None => mistakes.instead(at, "this issuer needs a `url`, exactly as its tokens' `iss` has it"),
    };
    if items(&entry.audiences).is_empty() {
        mistakes.add(at, "this issuer needs `audiences`, or its tokens for any other service would be good here");
    }
    if let Some(write_groups) = &entry.write_groups {
        if items(&entry.allowed_groups).is_empty() {
            mistakes.add(write_groups.referenced, "`write_groups` narrows `allowed_groups`; add those, or remove this");
        } else if write_groups.value.is_empty() {
            mistakes.add(write_groups.referenced, "name a group, or remove this to let every allowed group write");
        }
    }
    for groups in [&entry.allowed_groups, &entry.write_groups] {
        refuse_split_directory_names(items(groups), mistakes);
    }

    let tokens = entry.tokens.as_ref().and_then(|text| mistakes.check(text, token_kind));
    let subject_type = entry.subject_type.as_ref().and_then(|text| mistakes.check(text, subject_type));
    let [subject_claim, person_claim, acts_for, groups_claim, ca_file, bearer_file] = [
        &entry.subject_claim,
        &entry.person_claim,
        &entry.acts_for,
        &entry.groups_claim,
        &entry.ca_file,
        &entry.bearer_file,
    ]
    .map(|field| field.as_ref().and_then(|text| mistakes.check(text, filled)));
    if let Some(text) = entry.acts_for.as_ref().filter(|_| !subject_type.is_some_and(SubjectType::is_agent)) {
        mistakes.add(text.referenced, "`acts_for` caps agents; add `subject_type: agent` or `mcp_client`");
    }
    if let Some(text) = entry.person_claim.as_ref().filter(|_| subject_type == Some(SubjectType::ApiApp)) {
        mistakes.add(text.referenced, "an `api_app` is no person's; remove `person_claim`, or change `subject_type`");
    }
    let [audiences, allowed_groups, write_groups] = [&entry.audiences, &entry.allowed_groups, &entry.write_groups]
        .map(|field| items(field).iter().filter_map(|text| mistakes.check(text, filled)).collect::<Vec<_>>());
    let applies_access = entry.applies_access.as_ref().filter(|flag| flag.value);
    if let Some(flag) = applies_access.filter(|_| subject_type != Some(SubjectType::ApiApp)) {
        mistakes.add(flag.referenced, "`applies_access` is for a CI system's jobs; add `subject_type: api_app`");
    }
    let defaults = Issuer::new(&name?, &url?, audiences);
    Some(Issuer {
        tokens: tokens.unwrap_or(defaults.tokens),
        subject_type: subject_type.unwrap_or(defaults.subject_type),
        typing: subject_type.map_or(defaults.typing, |_| Typing::Stated),
        subject_claim: subject_claim.unwrap_or(defaults.subject_claim),
        groups_claim: groups_claim.unwrap_or(defaults.groups_claim),
        person_claim,
        acts_for,
        allowed_groups,
        write_groups,
        ca_file: ca_file.map(Into::into),
        keys: keys?,
        applies_access: applies_access.is_some(),
        bearer_file: bearer_file.map(Into::into),
        ..defaults
    })
}

/// YAML reads `[CN=Team A,DC=example,DC=com]` as three groups.
fn refuse_split_directory_names(groups: &[Text], mistakes: &mut Mistakes) {
    let is_unquoted = |text: &&Text| text.referenced.span().len() == text.value.chars().count() as u64;
    for line in groups.chunk_by(|one, next| one.referenced.line() == next.referenced.line()) {
        let names: Vec<_> = line.iter().filter(is_unquoted).map(|text| text.value.as_str()).collect();
        if let Some(first) = line.first().filter(|_| group::is_split_directory_name(&names)) {
            let message = "this looks like a directory name, which its commas split into several groups; \
                           put each whole group in quotes";
            mistakes.add(first.referenced, message);
        }
    }
}

fn key_source(entry: &IssuerEntry, mistakes: &mut Mistakes) -> Option<KeySource> {
    match (&entry.jwks_url, &entry.jwks_file, &entry.bearer_file) {
        (None, None, _) => Some(KeySource::Discovery),
        (Some(_), Some(file), _) => mistakes.instead(file.referenced, "keep one of `jwks_url` and `jwks_file`"),
        (None, Some(_), Some(bearer)) => {
            mistakes.instead(bearer.referenced, "nothing is fetched with `jwks_file`; remove `bearer_file`")
        }
        (None, Some(file), None) => mistakes.check(file, filled).map(|path| KeySource::File(path.into())),
        // It may have a query: Microsoft names an application or a policy there.
        (Some(url), None, _) => match parse_https_url(url.value.split('?').next().unwrap_or_default()) {
            Ok(_) => Some(KeySource::Url(url.value.clone())),
            Err(_) => mistakes.instead(url.referenced, "`jwks_url` must be an absolute https URL with no user info"),
        },
    }
}

fn name(text: &str) -> Result<String, Invalid> {
    if text == CONSOLE_ISSUER_NAME {
        return Err(Invalid::new("that name belongs to the issuer in TOLLBOOK_OIDC_ISSUER; choose another"));
    }
    let is_plain = text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_".contains(&b));
    if is_plain && text.len() <= MAX_NAME_BYTES && text.starts_with(|c: char| c.is_ascii_lowercase()) {
        Ok(text.to_owned())
    } else {
        Err(Invalid(format!(
            "an issuer's name is 1 to {MAX_NAME_BYTES} lower-case letters, digits, '-' or '_', and starts with a letter"
        )))
    }
}

fn token_kind(text: &str) -> Result<TokenKind, &'static str> {
    match text {
        "id" => Ok(TokenKind::Id),
        "access" => Ok(TokenKind::Access),
        _ => Err("`tokens` is `id`, or `access` for access and workload tokens"),
    }
}

fn subject_type(text: &str) -> Result<SubjectType, String> {
    text.parse().ok().filter(|kind: &SubjectType| kind.can_hold_credentials()).ok_or_else(|| {
        let kinds = SubjectType::ALL.iter().filter(|kind| kind.can_hold_credentials()).map(|kind| kind.as_str());
        format!("`subject_type` is one of: {}", kinds.collect::<Vec<_>>().join(", "))
    })
}

fn filled(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.trim() != text || text.contains(char::is_control) {
        return Err("this cannot be empty, have spaces around it or hold a control character");
    }
    Ok(text.to_owned())
}
