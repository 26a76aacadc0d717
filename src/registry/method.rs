//! The methods that a route serves.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_saphyr::Spanned;

use super::mapping::WordOrList;
use super::mistake::Mistakes;
use crate::domain::vocabulary;

vocabulary!(Method, "a method" {
    Get = "GET",
    Head = "HEAD",
    Post = "POST",
    Put = "PUT",
    Patch = "PATCH",
    Delete = "DELETE",
    Options = "OPTIONS",
    Trace = "TRACE",
    Query = "QUERY",
    Purge = "PURGE",
    // WebDAV
    Propfind = "PROPFIND",
    Proppatch = "PROPPATCH",
    Mkcol = "MKCOL",
    Copy = "COPY",
    Move = "MOVE",
    Lock = "LOCK",
    Unlock = "UNLOCK",
    Report = "REPORT",
    /// Every method but TRACE, which repeats a request's headers. For a request, one that is not listed here.
    Any = "ANY",
    /// A GET that asks to switch protocols, as a WebSocket's handshake does.
    Upgrade = "UPGRADE",
});

impl Method {
    /// The name by which a request is routed, given its `upgrade` headers. `None` if it must be refused.
    pub fn of_request<'h>(sent: String, mut upgrades: impl Iterator<Item = &'h [u8]>) -> Option<String> {
        match sent.as_str() {
            "GET" if upgrades.next().is_some() => Some(Self::Upgrade.to_string()),
            // Only the gate gives a request this name.
            "UPGRADE" => None,
            // Envoy and some backends, such as aiohttp, would open a socket for a HEAD, under the rule for reads.
            _ if upgrades.any(|it| String::from_utf8_lossy(it).to_ascii_lowercase().contains("websocket")) => None,
            _ => Some(sent),
        }
    }
}

/// One method or several, and never none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Methods(BTreeSet<Method>);

impl Methods {
    pub(super) fn check(written: &Spanned<WordOrList>, mistakes: &mut Mistakes) -> Option<Self> {
        let methods: Vec<Option<Method>> = match &written.value {
            WordOrList::Word(word) => {
                vec![mistakes.parse(&Spanned::new(word.clone(), written.referenced, written.defined))]
            }
            WordOrList::List(words) if words.is_empty() => {
                return mistakes.instead(written.referenced, "`method` needs at least one method, such as GET");
            }
            WordOrList::List(words) => words.iter().map(|word| mistakes.parse(word)).collect(),
        };
        methods.into_iter().collect::<Option<_>>().map(Self)
    }

    pub(super) fn of_mcp() -> Self {
        Self([Method::Get, Method::Post, Method::Delete].into())
    }

    pub fn iter(&self) -> impl Iterator<Item = Method> {
        Method::ALL.iter().copied().filter(|method| self.contains(*method))
    }

    pub fn contains(&self, method: Method) -> bool {
        self.states(method) || (self.states(Method::Any) && !matches!(method, Method::Trace | Method::Upgrade))
    }

    pub(super) fn states(&self, method: Method) -> bool {
        self.0.contains(&method)
    }
}

impl From<Method> for Methods {
    fn from(method: Method) -> Self {
        Self(BTreeSet::from([method]))
    }
}

impl fmt::Display for Methods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().copied().map(Method::as_str).collect::<Vec<_>>().join(","))
    }
}

/// One method is a string, and several are a list.
impl Serialize for Methods {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.first() {
            Some(only) if self.0.len() == 1 => only.serialize(serializer),
            _ => self.0.serialize(serializer),
        }
    }
}
