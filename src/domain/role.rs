//! The four built-in roles, and custom ones.

use std::fmt;
use std::str::FromStr;

use serde::de::{Deserializer, Error, Visitor};

use super::Invalid;

const MAX_NAME_BYTES: usize = 40;

/// Each built-in role has every permission of those before it. A custom role comes before them all, so it is never
/// "at least" a built-in one. Among custom roles the order means nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// It has only the permissions that name it under `also`.
    Custom(CustomName),
    Viewer,
    Operator,
    Admin,
    Owner,
}

/// Held in place and padded with zeros, so that reading a role allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CustomName([u8; MAX_NAME_BYTES]);

impl Role {
    pub const BUILT_IN: &[Self] = &[Self::Viewer, Self::Operator, Self::Admin, Self::Owner];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Custom(name) => name.as_str(),
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
            Self::Owner => "owner",
        }
    }

    pub fn is_custom(self) -> bool {
        matches!(self, Self::Custom(_))
    }

    /// Whether one can be higher or lower than the other: both are built in, or they are the same.
    pub fn ranks_with(self, other: Self) -> bool {
        self == other || !(self.is_custom() || other.is_custom())
    }

    /// Whether this has every permission of `other`, whatever a registry says. An owner has all that there are.
    pub fn includes(self, other: Self) -> bool {
        self == Self::Owner || (self.ranks_with(other) && self >= other)
    }

    pub fn built_in(text: &str) -> Result<Self, Invalid> {
        let rule = "a role is one of: viewer, operator, admin, owner; a custom role goes under `also`";
        text.parse().ok().filter(|role: &Self| !role.is_custom()).ok_or_else(|| Invalid::new(rule))
    }

    pub fn custom(text: &str) -> Result<Self, Invalid> {
        let rule = "that role is built in, and this takes a custom one, such as billing";
        Some(text.parse::<Self>()?).filter(|role| role.is_custom()).ok_or_else(|| Invalid::new(rule))
    }
}

impl CustomName {
    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Debug for CustomName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl FromStr for Role {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Some(role) = Self::BUILT_IN.iter().find(|role| role.as_str() == text) {
            return Ok(*role);
        }
        let is_name = text.starts_with(|c: char| c.is_ascii_lowercase())
            && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"._-".contains(&b));
        let mut name = [0; MAX_NAME_BYTES];
        let Some(start) = name.get_mut(..text.len()).filter(|_| is_name) else {
            return Err(Invalid(format!(
                "a role is viewer, operator, admin, owner, or a custom name of at most {MAX_NAME_BYTES} small letters, \
                 digits, '.', '_' or '-' that starts with a letter"
            )));
        };
        start.copy_from_slice(text.as_bytes());
        Ok(Self::Custom(CustomName(name)))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl serde::Serialize for Role {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Name;

        impl Visitor<'_> for Name {
            type Value = Role;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a role")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Role, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Name)
    }
}

impl schemars::JsonSchema for Role {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Role".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "description": "`viewer`, `operator`, `admin`, `owner`, or a custom role."})
    }
}
