//! Groups of an identity provider. A token says which ones its holder is in; what a group may do
//! stays in the database.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Invalid;

const MAX_ID_BYTES: usize = 320;

/// Written `group:ISSUER:NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(Arc<str>);

impl GroupId {
    /// `id` is `ISSUER:NAME`. An issuer's name has no colon, so two issuers' groups never collide.
    pub fn new(id: &str) -> Result<Self, Invalid> {
        let has_both_parts = id.split_once(':').is_some_and(|(issuer, name)| !issuer.is_empty() && !name.is_empty());
        if has_both_parts && id.len() <= MAX_ID_BYTES && !id.contains(char::is_control) {
            Ok(Self(id.into()))
        } else {
            Err(Invalid(format!(
                "a group is written group:ISSUER:NAME, such as group:sso:payments, \
                 in at most {MAX_ID_BYTES} bytes with no control character"
            )))
        }
    }

    /// `ISSUER:NAME`, as the database holds it.
    pub fn id(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, name)| name)
    }
}

impl FromStr for GroupId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::new(text.strip_prefix("group:").unwrap_or_default())
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group:{}", self.0)
    }
}

impl serde::Serialize for GroupId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The groups that one token lists. Cloning, hashing and searching cost about the same for 200 as for one.
#[derive(Debug, Clone, Default)]
pub struct Groups(Option<Arc<Listed>>);

#[derive(Debug)]
struct Listed {
    sorted: Box<[GroupId]>,
    digest: [u8; 32],
}

impl Groups {
    /// A name that no grant could hold is left out.
    pub fn new<'a>(issuer: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sorted: Vec<_> =
            names.into_iter().filter_map(|name| GroupId::new(&format!("{issuer}:{name}")).ok()).collect();
        sorted.sort_unstable();
        sorted.dedup();
        let digest = sorted.iter().fold(Sha256::new(), |hash, group| hash.chain_update(group.id()).chain_update("\n"));
        Self((!sorted.is_empty()).then(|| Arc::new(Listed { sorted: sorted.into(), digest: digest.finalize().into() })))
    }

    pub fn as_slice(&self) -> &[GroupId] {
        self.0.as_ref().map_or(&[], |listed| &listed.sorted)
    }

    pub fn contains(&self, group: &GroupId) -> bool {
        self.as_slice().binary_search(group).is_ok()
    }
}

/// As the issuer, and then the names.
impl serde::Serialize for Groups {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let issuer = self.as_slice().first().and_then(|group| group.id().split(':').next());
        (issuer.unwrap_or_default(), Vec::from_iter(self.as_slice().iter().map(GroupId::name))).serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Groups {
    fn deserialize<D: serde::Deserializer<'de>>(written: D) -> Result<Self, D::Error> {
        let (issuer, names) = <(String, Vec<String>)>::deserialize(written)?;
        Ok(Self::new(&issuer, names.iter().map(String::as_str)))
    }
}

impl std::hash::Hash for Groups {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.as_ref().map(|listed| &listed.digest).hash(state);
    }
}

/// A list as a JSON array, or else with commas between its groups.
pub fn parse_list(text: &str) -> Result<Vec<String>, Invalid> {
    parse_array(text).unwrap_or_else(|| {
        let names: Vec<_> = text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        if is_split_directory_name(&names) {
            return Err(Invalid::new(
                r#"looks like a directory name, which its commas would split into several groups; write the list as a JSON array, such as ["CN=Team A,OU=Groups,DC=example,DC=com"]"#,
            ));
        }
        Ok(names.into_iter().map(str::to_owned).collect())
    })
}

/// `None` for text that was not meant as an array, such as `[EU] Sales`.
pub fn parse_array(text: &str) -> Option<Result<Vec<String>, Invalid>> {
    let malformed =
        || Invalid::new(r#"is not a JSON array of names; write it as ["Sales, EU", "ops"], and double each backslash"#);
    (text.starts_with('[') && (text.ends_with(']') || text.contains('"'))).then(|| {
        let names = serde_json::from_str::<Vec<String>>(text).ok();
        names.filter(|names| names.iter().all(|name| !name.trim().is_empty())).ok_or_else(malformed)
    })
}

/// Whether these could be the pieces of `CN=Team A,OU=Groups,DC=example,DC=com`. As groups they would shut
/// that team out, and let in whoever can name a group `DC=com`.
pub fn is_split_directory_name(names: &[&str]) -> bool {
    const ATTRIBUTES: [&str; 8] = ["cn", "ou", "dc", "o", "c", "l", "st", "uid"];
    let attributes = names.iter().filter_map(|name| Some(name.split_once('=')?.0.trim().to_ascii_lowercase()));
    attributes.skip(1).any(|attribute| ATTRIBUTES.contains(&attribute.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_plain_or_an_array_and_never_a_split_directory_name() {
        for (text, names) in [
            ("a, b c,", &["a", "b c"][..]),
            ("[EU] Sales,team=a,team=b", &["[EU] Sales", "team=a", "team=b"]),
            ("CN=ops,dev", &["CN=ops", "dev"]),
            (r#"[ "CN=a,DC=b", "DC=com" ]"#, &["CN=a,DC=b", "DC=com"]),
        ] {
            assert_eq!(parse_list(text).unwrap(), names);
        }
        for text in ["CN=a,OU=b", "ops, cn=a, dc = b", r"CN=Doe\, Jo,O=x", "ipaUniqueID=1,cn=groups", "\"CN=a,DC=b\""] {
            assert!(parse_list(text).unwrap_err().0.contains("directory name"), "{text}");
        }
        for text in ["[a, b]", "['a']", r#"["a""#, r#"["a", 1]"#, r#"[""]"#, r#"["a"], b"#] {
            assert!(parse_list(text).unwrap_err().0.contains("not a JSON array"), "{text}");
        }
    }
}
