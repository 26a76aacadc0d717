//! Issuer entries that share their people, and may not agree on who is who.

use super::Finding;
use crate::domain::issuer::{Issuer, TokenKind, is_same_claim};
use crate::tools::diagnose::token::list;
use crate::tools::diagnose::{Fix, setting_of};

/// Says nothing of an entry that has its `url` to itself.
pub fn check(issuers: &[Issuer]) -> Vec<Finding> {
    let mut entries: Vec<_> = issuers.iter().filter(|issuer| issuer.has_people()).collect();
    entries.sort_by_key(|issuer| &issuer.url);
    let sharing = entries.chunk_by(|one, next| one.url == next.url).filter(|entries| entries.len() > 1);
    sharing.map(check_sharing).collect()
}

fn check_sharing(entries: &[&Issuer]) -> Finding {
    let mut pairs =
        (1..).zip(entries).flat_map(|(next, one)| entries.iter().skip(next).map(move |other| (*one, *other)));
    let Some(((one, other), (why, advice))) = pairs.find_map(|pair| Some((pair, doubt(pair.0, pair.1)?))) else {
        let claims: Vec<_> = entries.iter().map(|it| format!("{} by {}", it.name, it.person_claim())).collect();
        return Finding::ok("people", format!("these entries share their people: {}", list(&claims)));
    };
    let found = format!(
        "the entries {} and {} may take one person for two, who could then evade a lock-out or approve their own request: {why}",
        one.name, other.name
    );
    Finding::fault("people", found, Fix::new(advice))
}

/// Why the two may disagree, and the fix. Where both name their person claim, the operator has said that they agree.
fn doubt(one: &Issuer, other: &Issuer) -> Option<(String, String)> {
    if one.person_claim.is_some() && other.person_claim.is_some() {
        return None;
    }
    let uses = |issuer: &Issuer, claim| is_same_claim(issuer.person_claim(), claim);
    let set_both =
        |to: &str| format!("set {} and {} to {to}", setting_of(one, "person_claim"), setting_of(other, "person_claim"));
    if is_okta(one) && one.tokens != other.tokens {
        let (access, id) = if one.tokens == TokenKind::Access { (one, other) } else { (other, one) };
        if uses(id, "sub") && uses(access, "uid") {
            return None;
        } else if uses(id, "sub") && uses(access, "sub") {
            let why = "Okta's access tokens have the login in `sub`, and its ID tokens the id".to_owned();
            return Some((why, format!("set {} to uid", setting_of(access, "person_claim"))));
        }
    }
    if !is_same_claim(one.person_claim(), other.person_claim()) {
        let why = format!("one goes by `{}`, and the other by `{}`", one.person_claim(), other.person_claim());
        return Some((why, set_both("claims that hold the same value for a person")));
    }
    (is_entra(one) && uses(one, "sub"))
        .then(|| ("Entra gives a person another `sub` in each application".to_owned(), set_both("oid")))
}

/// Under a domain of its own, an authorization server is still known by its path.
fn is_okta(issuer: &Issuer) -> bool {
    [".okta.com", ".oktapreview.com", ".okta-emea.com", "/oauth2/default", "/oauth2/aus"]
        .iter()
        .any(|it| issuer.url.contains(it))
}

fn is_entra(issuer: &Issuer) -> bool {
    issuer.is_entra_v2() || issuer.url.starts_with("https://sts.windows.net/") || issuer.url.contains(".ciamlogin.com/")
}
