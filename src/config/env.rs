//! Reading one variable, under each of its spellings.

use std::collections::BTreeMap;
use std::env::VarError;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::sync::{PoisonError, RwLock};

use zeroize::Zeroizing;

use super::SettingError;
use crate::domain::secret::Secret;
use crate::support::text_file;

const MAX_SECRET_FILE_BYTES: u64 = 64 * 1024;

/// These are also read with the prefix `INFERPLANED_`, so an existing deployment works unchanged.
const INHERITED: [&str; 7] = [
    "TOKEN",
    "POLICY_WRITE_TOKEN",
    "OIDC_ISSUER",
    "OIDC_CLIENT_ID",
    "OIDC_ALLOWED_GROUPS",
    "OIDC_GROUPS_CLAIM",
    "OIDC_LOGIN_ORIGINS",
];

pub type Variables = BTreeMap<String, String>;

static REPLACEMENT: RwLock<Option<Variables>> = RwLock::new(None);

/// From now on, settings are read from these, and not from the process's environment.
pub fn replace(variables: Variables) {
    *REPLACEMENT.write().unwrap_or_else(PoisonError::into_inner) = Some(variables);
}

/// A value, with the spelling under which it was found, for errors.
pub struct Setting {
    variable: String,
    value: Secret,
}

impl Setting {
    pub fn value(&self) -> &str {
        self.value.expose()
    }

    pub fn variable(&self) -> &str {
        &self.variable
    }

    pub fn error(&self, problem: impl ToString) -> SettingError {
        SettingError::new(&self.variable, problem)
    }

    pub fn parse<T: FromStr<Err: ToString>>(&self) -> Result<T, SettingError> {
        self.value().parse().map_err(|error| self.error(error))
    }

    /// The entries of a comma-separated list.
    pub fn list(&self) -> Vec<String> {
        self.value().split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
    }
}

/// A variable that is empty counts as unset.
pub fn setting(variable: &str) -> Result<Option<Setting>, SettingError> {
    agree(spellings(variable).map(direct))
}

/// Like [`setting`], but `VARIABLE_FILE` may name a file that holds the value.
pub fn secret(variable: &str) -> Result<Option<Setting>, SettingError> {
    agree(spellings(variable).flat_map(|name| [in_file(format!("{name}_FILE")), direct(name)]))
}

/// A value of any type that parses, or `default`. `expected` completes "must be …".
pub fn parsed<T: FromStr>(variable: &str, default: T, expected: &str) -> Result<T, SettingError> {
    setting(variable)?
        .map_or(Ok(default), |found| found.value().parse().map_err(|_| found.error(format!("must be {expected}"))))
}

pub fn number(variable: &str, default: u32, range: RangeInclusive<u32>) -> Result<u32, SettingError> {
    let expected = format!("a whole number from {} to {}", range.start(), range.end());
    Some(parsed(variable, default, &expected)?)
        .filter(|number| range.contains(number))
        .ok_or_else(|| SettingError::new(variable, format!("must be {expected}")))
}

/// `default_port` is on loopback.
pub fn address(variable: &str, default_port: u16) -> Result<SocketAddr, SettingError> {
    let expected = format!("an IP address and a port, such as 0.0.0.0:{default_port}");
    parsed(variable, ([127, 0, 0, 1], default_port).into(), &expected)
}

/// The secret in the file that `variable` names, without the white space around it.
pub fn read_secret_file(variable: &str, path: &Path) -> Result<Secret, SettingError> {
    // The path stays out of the error: a secret is easily put in the wrong one of the two variables.
    let text = text_file::read(path, MAX_SECRET_FILE_BYTES).map(Zeroizing::new).map_err(|error| {
        SettingError::new(
            variable,
            format!("cannot read the file that it names ({error}); give the path of a text file that holds the secret"),
        )
    })?;
    match text.trim() {
        "" => Err(SettingError::new(variable, "names an empty file; put the secret in it, or unset the variable")),
        value => Ok(value.into()),
    }
}

fn spellings(variable: &str) -> impl Iterator<Item = String> {
    let inherited = variable.strip_prefix("TOLLBOOK_").filter(|name| INHERITED.contains(name));
    std::iter::once(variable.to_owned()).chain(inherited.map(|name| format!("INFERPLANED_{name}")))
}

fn direct(variable: String) -> Result<Option<Setting>, SettingError> {
    let value = match &*REPLACEMENT.read().unwrap_or_else(PoisonError::into_inner) {
        Some(variables) => variables.get(&variable).cloned().ok_or(VarError::NotPresent),
        None => std::env::var(&variable),
    };
    match value.map(Zeroizing::new) {
        Ok(text) if text.trim().is_empty() => Ok(None),
        Ok(text) => Ok(Some(Setting { variable, value: text.trim().into() })),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(SettingError::new(variable, "must be UTF-8 text")),
    }
}

fn in_file(variable: String) -> Result<Option<Setting>, SettingError> {
    let Some(path) = direct(variable)? else { return Ok(None) };
    let value = read_secret_file(&path.variable, Path::new(path.value()))?;
    Ok(Some(Setting { value, ..path }))
}

fn agree(
    candidates: impl Iterator<Item = Result<Option<Setting>, SettingError>>,
) -> Result<Option<Setting>, SettingError> {
    let mut found = candidates.filter_map(Result::transpose);
    let Some(first) = found.next().transpose()? else { return Ok(None) };
    for other in found {
        let other = other?;
        if other.value() != first.value() {
            return Err(first.error(format!("{} is set too, to a different value; unset one of them", other.variable)));
        }
    }
    Ok(Some(first))
}
