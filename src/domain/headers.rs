//! A request's headers. Which of them holds a credential is known only once the route is.

use std::ops::Range;

use zeroize::Zeroizing;

const MAX_NAME_BYTES: usize = 64;

/// These mean something to a proxy, or to every backend.
const TAKEN_NAMES: [&str; 19] = [
    "authorization",
    "connection",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "origin",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-client-cert",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-request-id",
];
const TAKEN_PREFIXES: [&str; 5] = ["x-tollbook-", "x-envoy-", "content-", "sec-", "grpc-"];

/// A header's name as a registry gives it, in lower case.
pub fn check_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&text.len()) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err(format!("a header's name is 1 to {MAX_NAME_BYTES} letters, digits, '-' or '_'"))
    }
}

/// Whether this header is reserved, so that no registry may have the gate set or remove it.
pub fn has_another_job(name: &str) -> bool {
    let dashed = name.replace('_', "-");
    TAKEN_NAMES.contains(&dashed.as_str()) || TAKEN_PREFIXES.iter().any(|prefix| dashed.starts_with(prefix))
}

/// Whether a backend could take one name for the other. CGI-style servers read every punctuation mark alike.
pub fn is_like(name: &str, other: &str) -> bool {
    likeness(name).eq(likeness(other))
}

/// The same for all names that are [alike](is_like).
pub fn likeness(name: &str) -> impl Iterator<Item = char> {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
}

/// The rest of `name`, if its start [is like](is_like) `prefix`.
pub fn strip_like<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.split_at_checked(prefix.len()).filter(|(start, _)| is_like(start, prefix)).map(|(_, rest)| rest)
}

/// Names are in lower case. A repeated header is either several entries or one, joined by commas.
#[derive(Default)]
pub struct Headers {
    names: String,
    values: Zeroizing<Box<[u8]>>,
    /// Where each header's name and value are, which spares a request two allocations for each header.
    places: Vec<(Range<usize>, Range<usize>)>,
}

impl Headers {
    pub fn copy_of(headers: &[(&str, &[u8])]) -> Self {
        // Growing would leave a copy of a credential behind.
        let mut values = Vec::with_capacity(headers.iter().map(|(_, value)| value.len()).sum());
        let mut names = String::with_capacity(headers.iter().map(|(name, _)| name.len()).sum());
        let places = headers.iter().map(|(name, value)| {
            let starts = (names.len(), values.len());
            names.push_str(name);
            values.extend_from_slice(value);
            (starts.0..names.len(), starts.1..values.len())
        });
        let places = places.collect();
        names.make_ascii_lowercase();
        Self { names, values: Zeroizing::new(values.into()), places }
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.names.len() + self.values.len() + size_of_val(self.places.as_slice())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &[u8])> {
        self.places.iter().filter_map(|(name, value)| self.names.get(name.clone()).zip(self.values.get(value.clone())))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.iter().filter(move |(found, _)| *found == name).map(|(_, value)| value)
    }

    /// The last value, if it is UTF-8.
    pub fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.all(name).next_back()?).ok()
    }
}

impl FromIterator<(String, Vec<u8>)> for Headers {
    fn from_iter<I: IntoIterator<Item = (String, Vec<u8>)>>(headers: I) -> Self {
        let owned: Vec<_> = headers.into_iter().map(|(name, value)| (name, Zeroizing::new(value))).collect();
        Self::copy_of(&owned.iter().map(|(name, value)| (name.as_str(), value.as_slice())).collect::<Vec<_>>())
    }
}
