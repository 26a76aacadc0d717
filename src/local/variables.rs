//! The variables that an installation's servers and commands run with.

use std::path;

use crate::config::env::Variables;

const PREFIXES: [&str; 2] = ["TOLLBOOK_", "INFERPLANED_"];

/// The user's own, but for libpq's: those describe some other login.
pub fn of_the_user() -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
    };
    let all = std::env::vars_os().filter_map(text);
    all.filter(|(name, value)| !name.starts_with("PG") && !value.trim().is_empty()).collect()
}

/// What is left of one of Tollbook's variables without the ways to spell it: `PEPPER` for `TOLLBOOK_PEPPER_FILE`.
pub fn setting_of(name: &str) -> Option<&str> {
    let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    Some(name.strip_suffix("_FILE").unwrap_or(name))
}

pub fn is_same_setting(one: &str, other: &str) -> bool {
    setting_of(one).is_some() && setting_of(one) == setting_of(other)
}

/// Sets a variable, in place of its other spellings.
pub fn set(variables: &mut Variables, name: &str, value: impl ToString) {
    variables.retain(|other, _| !is_same_setting(other, name));
    variables.insert(name.to_owned(), value.to_string());
}

/// Only Tollbook's, in a form that holds in any working directory.
pub fn to_keep(variables: &Variables) -> Variables {
    let lasting = |(name, value): (&String, &String)| {
        let file = name.ends_with("_FILE").then(|| path::absolute(value.trim()).ok()).flatten();
        (name.clone(), file.map_or_else(|| value.clone(), |file| file.display().to_string()))
    };
    variables.iter().filter(|(name, _)| setting_of(name).is_some()).map(lasting).collect()
}
