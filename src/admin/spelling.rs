//! Grantees that no credential is likely to name. They get a warning and no refusal, since an issuer's names can
//! be odd, and its roles may be granted before the gate knows it.

use std::sync::LazyLock;

use crate::config;
use crate::domain::grantee::Grantee;
use crate::domain::issuer::CONSOLE_ISSUER_NAME;
use crate::registry::Registry;
use crate::support::terminal::{quoted, safe};

const MAX_DOUBTS: usize = 20;

/// `None` in a process that is not told the gate's registry. It is read once, since changes wait meanwhile.
static FURTHER_ISSUERS: LazyLock<Option<Vec<String>>> = LazyLock::new(|| {
    let registry = Registry::load(Some(&config::registry::path_from_env().ok()??)).ok()?;
    Some(registry.issuers().iter().map(|issuer| issuer.name.clone()).collect())
});

pub fn doubts<'a>(grantees: impl IntoIterator<Item = &'a Grantee>) -> Vec<String> {
    let mut doubts = grantees.into_iter().filter_map(|grantee| {
        let doubt = stray_characters(grantee).or_else(|| unknown_issuer(grantee))?;
        Some(format!("{} {doubt}", quoted(&grantee.to_string())))
    });
    let shown: Vec<_> = doubts.by_ref().take(MAX_DOUBTS).collect();
    let more = Some(doubts.count()).filter(|more| *more > 0).map(|more| format!("{more} more may be misspelt too"));
    shown.into_iter().chain(more).collect()
}

fn stray_characters(grantee: &Grantee) -> Option<String> {
    let spaced = grantee.id().replace(char::is_whitespace, " ");
    let visible = spaced.replace(|c: char| !c.is_ascii() && safe(&c.to_string()) != c.to_string(), "");
    let tidy = visible.splitn(2, ':').map(str::trim).collect::<Vec<_>>().join(":");
    (tidy != grantee.id()).then(|| format!("has a stray space or an invisible character; {}", suggest(grantee, &tidy)))
}

fn unknown_issuer(grantee: &Grantee) -> Option<String> {
    let (issuer, name) = grantee.id().split_once(':').filter(|(issuer, _)| *issuer != CONSOLE_ISSUER_NAME)?;
    let known = || FURTHER_ISSUERS.iter().flatten().map(String::as_str).chain([CONSOLE_ISSUER_NAME]);
    if known().any(|known| known == issuer) {
        return None;
    }
    let distance = |known: &&str| strsim::osa_distance(known, &issuer.to_lowercase());
    let advice = match known().filter(|known| distance(known) <= known.len() / 3).min_by_key(distance) {
        Some(likely) => suggest(grantee, &format!("{likely}:{name}")),
        // A program's own name may have a colon.
        None if FURTHER_ISSUERS.is_none() || !["group", "user"].contains(&grantee.kind()) => return None,
        None => format!("the issuers are {}", known().collect::<Vec<_>>().join(", ")),
    };
    Some(format!("names no issuer that is known here; {advice}"))
}

fn suggest(grantee: &Grantee, id: &str) -> String {
    format!("did you mean {}?", quoted(&format!("{}:{id}", grantee.kind())))
}
