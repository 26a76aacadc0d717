//! `backend:`, which says what a backend is told of an admitted request.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_saphyr::{Location, Spanned};

use super::{Field, Scope};
use crate::domain::headers;
use crate::domain::identity_field::IdentityField;
use crate::domain::requirement::Access;
use crate::registry::mapping::{Text, mapping};
use crate::registry::mistake::Mistakes;
use crate::registry::{Method, Methods};

pub const ASSERTION_HEADER: &str = "x-tollbook-assertion";
const MAX_HEADERS: usize = 16;
const MAX_CLAIM_BYTES: usize = 128;

mapping!(BackendEntry, "`backend`" {
    assertion: bool,
    authorization_file: String,
    headers: HashMap<Text, Text>,
    identity: Vec<Text>,
    metadata: bool,
});

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct BackendOptions {
    /// Whether it gets a signed JWT that names the caller.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub assertion: bool,
    /// Holds the backend's own `Authorization` value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization_file: Option<NamedFile>,
    /// By the header's name, in lower case.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, HeaderSource>,
    /// The `x-tollbook-*` headers to set. `None`: all but `subject`, which only repeats two others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<BTreeSet<IdentityField>>,
    #[serde(skip_serializing_if = "Clone::clone")]
    pub metadata: bool,
}

/// It is shown as it was written, so that two copies of a registry in different places do not differ.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct NamedFile {
    written: String,
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HeaderSource {
    Identity(IdentityField),
    Claim(String),
}

impl BackendOptions {
    /// Those of a route with no `backend`, and of a request with no route.
    pub const DEFAULT: Self =
        Self { assertion: false, authorization_file: None, headers: BTreeMap::new(), identity: None, metadata: true };

    pub fn sets(&self, field: IdentityField) -> bool {
        self.identity.as_ref().map_or(field != IdentityField::Subject, |listed| listed.contains(&field))
    }

    /// The headers that it sets beside the identity fields'.
    pub fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.keys().map(String::as_str).chain(self.assertion.then_some(ASSERTION_HEADER))
    }

    /// Whether `x-tollbook-subject-id` goes without `x-tollbook-subject-type`.
    pub fn sets_id_alone(&self) -> bool {
        self.sets(IdentityField::SubjectId) && !self.sets(IdentityField::SubjectType)
    }

    /// Whether any header has the subject's id with no type to go with it.
    pub fn sends_bare_id(&self) -> bool {
        self.sets_id_alone() || self.headers.values().any(|it| *it == HeaderSource::Identity(IdentityField::SubjectId))
    }

    /// Checks these options against the route's other fields.
    pub fn check_route(&self, methods: &Methods, forwards_authorization: bool, at: Location, mistakes: &mut Mistakes) {
        let problem = match &self.authorization_file {
            Some(_) if forwards_authorization => "`forward_authorization` and `authorization_file` both set one header",
            Some(_) if methods.contains(Method::Trace) => "TRACE would show the caller the backend's credential",
            None if self.assertion && methods.contains(Method::Trace) => "TRACE would show the caller its assertion",
            _ => return,
        };
        let field = if self.authorization_file.is_some() { "authorization_file" } else { "assertion" };
        mistakes.add(at, format!("{problem}; give this route a `backend` with no `{field}`, such as `{{}}`"));
    }
}

impl Default for BackendOptions {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Field for BackendOptions {
    const NAME: &'static str = "backend";
    type Written = BackendEntry;

    fn check(written: &Spanned<BackendEntry>, scope: &mut Scope<'_>) -> Self {
        let entry = &written.value;
        entry.report_unknown_fields(scope.mistakes);
        Self {
            assertion: entry.assertion.as_ref().is_some_and(|flag| assertion(flag, scope)),
            authorization_file: entry.authorization_file.as_ref().and_then(|name| authorization_file(name, scope)),
            headers: entry.headers.as_ref().map(|written| mapped_headers(written, scope.mistakes)).unwrap_or_default(),
            identity: (entry.identity.as_ref())
                .map(|listed| listed.value.iter().filter_map(|field| scope.mistakes.parse(field)).collect()),
            metadata: entry.metadata.as_ref().is_none_or(|flag| flag.value),
        }
    }
}

fn assertion(flag: &Spanned<bool>, scope: &mut Scope<'_>) -> bool {
    let is_public = scope.access == Some(&Access::Public);
    if flag.value && is_public && !scope.is_inherited::<BackendOptions>() {
        scope.mistakes.add(flag.referenced, "a public route has no caller to name; remove `assertion`");
    }
    flag.value && !is_public
}

/// The messages do not quote the name, in case the credential itself was written there.
fn authorization_file(name: &Text, scope: &mut Scope<'_>) -> Option<NamedFile> {
    let is_credential = ["basic ", "bearer "].iter().any(|scheme| name.value.to_ascii_lowercase().starts_with(scheme));
    if name.value.is_empty() || is_credential {
        return scope
            .mistakes
            .instead(name.referenced, "`authorization_file` is the name of a file that holds the value");
    }
    if scope.access != Some(&Access::Public) {
        return Some(NamedFile { written: name.value.clone(), path: scope.directory.join(&name.value) });
    }
    if !scope.is_inherited::<BackendOptions>() {
        let message = "a public route never gets the backend's credential; remove `authorization_file`";
        scope.mistakes.add(name.referenced, message);
    }
    None
}

fn mapped_headers(written: &Spanned<HashMap<Text, Text>>, mistakes: &mut Mistakes) -> BTreeMap<String, HeaderSource> {
    let mut mapped = BTreeMap::<String, HeaderSource>::new();
    if written.value.len() > MAX_HEADERS {
        mistakes.add(written.referenced, format!("`headers` maps at most {MAX_HEADERS} headers"));
        return mapped;
    }
    let mut entries: Vec<_> = written.value.iter().collect();
    entries.sort_by_key(|(name, _)| (name.referenced.line(), name.referenced.column()));
    for (name, source) in entries {
        let name = mistakes.check(name, |name| match header_name(name)? {
            name if mapped.keys().any(|other| other.replace('_', "-") == name.replace('_', "-")) => {
                Err("this header is there twice; remove one".to_owned())
            }
            name => Ok(name),
        });
        mapped.extend(name.zip(mistakes.parse(source)));
    }
    mapped
}

fn header_name(text: &str) -> Result<String, String> {
    let name = headers::check_name(text)?;
    if headers::has_another_job(&name) {
        return Err("this header has another job; name one such as x-webauth-user".to_owned());
    }
    Ok(name)
}

impl FromStr for HeaderSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("claim:") {
            Some(name) if (1..=MAX_CLAIM_BYTES).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_graphic()) => {
                Ok(Self::Claim(name.to_owned()))
            }
            Some(_) => Err(format!("a claim's name is 1 to {MAX_CLAIM_BYTES} ASCII characters, with no space")),
            None => text.parse().map(Self::Identity).map_err(|fields| format!("{fields}; or write \"claim:NAME\"")),
        }
    }
}

impl Serialize for HeaderSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Identity(field) => field.serialize(serializer),
            Self::Claim(name) => serializer.collect_str(&format_args!("claim:{name}")),
        }
    }
}
