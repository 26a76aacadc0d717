//! Names from one alphabet, which is safe in a header, a log line and a shell.

use std::sync::Arc;

use super::Invalid;
use super::text::written_as_text;

macro_rules! identifier {
    ($(#[$meta:meta])* $name:ident, $noun:literal, $max_len:literal) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                if is_token(text, $max_len) && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
                    Ok(Self(text.into()))
                } else {
                    Err(Invalid::new(concat!(
                        $noun, " is 1 to ", $max_len,
                        " ASCII letters, digits, '.', '_', ':' or '-', and starts with a letter or digit"
                    )))
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }
    };
}

identifier!(
    /// The public half of an API key.
    KeyId, "a key id", 64
);
identifier!(ProjectId, "a project id", 128);
identifier!(
    /// What a route does, such as `run.list`.
    OperationId, "an operation", 128
);
identifier!(PermissionName, "a permission", 128);

written_as_text!(ProjectId, "A project's id.");
written_as_text!(OperationId, "What a route does, such as `run.list`.");

/// Whether `text` is 1 to `max_len` of `[A-Za-z0-9._:-]`.
pub fn is_token(text: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._:-".contains(&b))
}
