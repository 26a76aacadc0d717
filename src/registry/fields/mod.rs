//! A route's optional fields, one file each.
//!
//! A new field implements [`Field`], and takes one line in each of `file::RouteEntry`, `Route`,
//! `Route::settings` and `validate`. `defaults:`, `routes list`, `routes diff` and `explain` then know it.

pub mod approval_ignores;
pub mod audit;
pub mod backend;
pub mod cors_origins;
pub mod credentials;
pub mod follow;
pub mod max_body;
pub mod mcp;
pub mod path_allows;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::catalogs::Catalogs;
use super::mapping::Text;
use super::mistake::Mistakes;
use super::pattern::Pattern;
use crate::domain::access::Permission;
use crate::domain::identifier::OperationId;
use crate::domain::requirement::Access;
use crate::support::terminal::quoted;

/// `Default` is the value of a route that leaves the field out. `Serialize` spells the value as the
/// registry does, and is shown to operators, so it must hold no secret.
pub trait Field: Default + PartialEq + Serialize {
    const NAME: &'static str;

    /// As it is read from YAML.
    type Written;

    /// Adds what is wrong to `scope.mistakes`. The result is then thrown away, so it may be anything.
    fn check(written: &Spanned<Self::Written>, scope: &mut Scope<'_>) -> Self;
}

/// A file's permissions. One that is declared badly is `None`, so that its routes are not blamed as well.
pub type Declared<'f> = HashMap<&'f str, Option<Permission>>;

pub(super) fn find_permission(name: &Text, declared: &Declared<'_>, mistakes: &mut Mistakes) -> Option<Permission> {
    declared.get(name.value.as_str()).cloned().unwrap_or_else(|| {
        let message = format!("the permission {} is not declared; add it under `permissions`", quoted(&name.value));
        mistakes.instead(name.referenced, message)
    })
}

/// What a field is checked against.
pub struct Scope<'a> {
    /// `None` if the route's operation has a mistake.
    pub operation: Option<&'a OperationId>,
    pub permissions: &'a Declared<'a>,
    /// `None` if the route's path has a mistake.
    pub path: Option<&'a Pattern>,
    /// `None` if the route's access has a mistake.
    pub access: Option<&'a Access>,
    pub catalogs: &'a Catalogs,
    pub is_mcp: bool,
    /// Where a relative file name starts.
    pub directory: &'a Path,
    /// The names of the fields that came from `defaults:`.
    pub inherited: &'a [&'static str],
    pub mistakes: &'a mut Mistakes,
}

impl Scope<'_> {
    pub fn read<F: Field>(&mut self, written: &Option<Spanned<F::Written>>) -> F {
        written.as_ref().map(|written| F::check(written, self)).unwrap_or_default()
    }

    pub fn permission(&mut self, name: &Text) -> Option<Permission> {
        find_permission(name, self.permissions, self.mistakes)
    }

    /// A default applies where it can. A route's own value that cannot apply is a mistake.
    pub fn is_inherited<F: Field>(&self) -> bool {
        self.inherited.contains(&F::NAME)
    }
}

/// The fields that a route does not leave at their default, by name.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn with<F: Field>(mut self, field: &F) -> Self {
        if *field != F::default() {
            self.0.insert(F::NAME.to_owned(), serde_json::to_value(field).unwrap_or_default());
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&pairs(&self.0, "; "))
    }
}

/// A value on one line, much as a registry would have it.
pub fn one_line(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(one_line).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => format!("{{{}}}", pairs(fields, ", ")),
        other => other.to_string(),
    }
}

fn pairs(fields: &Map<String, Value>, separator: &str) -> String {
    fields.iter().map(|(name, value)| format!("{name}: {}", one_line(value))).collect::<Vec<_>>().join(separator)
}
