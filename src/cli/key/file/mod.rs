//! The CSV file that `key import` reads. No error repeats a row's cell, which could be a secret.

mod cells;

use std::collections::{BTreeMap, HashMap, HashSet};

use csv::{ReaderBuilder, StringRecord, Trim};

use self::cells::{date, expiry, milliseconds, optional, ranges, start, version};
use crate::admin::keys::{self, ImportedKey, ImportedSecret};
use crate::config::credentials::IMPORTED_KEY_PATTERN;
use crate::domain::api_key::ApiKey;
use crate::domain::bearer::{self, BearerPath};
use crate::domain::grant::GrantState;
use crate::domain::imported_key::{ImportedKeyPattern, MAX_TOKEN_BYTES, TokenHash};
use crate::domain::key_bounds::KeyBounds;
use crate::domain::pepper::Pepper;
use crate::domain::subject::Subject;
use crate::domain::{Invalid, vocabulary};

/// Other changes, revocations among them, wait while an import runs.
const MAX_KEYS: usize = 20_000;

vocabulary!(Column, "a column" {
    CredentialId = "credential_id",
    SecretDigest = "secret_digest",
    Sha256 = "sha256",
    Token = "token",
    Subject = "subject",
    SubjectType = "subject_type",
    SubjectId = "subject_id",
    ExpiresAt = "expires_at",
    ExpiresAtMs = "expires_at_ms",
    NotBefore = "not_before",
    NotBeforeAtMs = "not_before_at_ms",
    Project = "project",
    Role = "role",
    From = "from",
    State = "state",
    Version = "version",
    PepperKeyId = "pepper_key_id",
    CreatedAtMs = "created_at_ms",
});

#[derive(Default)]
pub struct Options {
    pub ignored_columns: Vec<String>,
    pub empty_expiry_is_never: bool,
    /// The gates' pattern, which each token of another system must match.
    pub pattern: Option<ImportedKeyPattern>,
}

/// The highest version of each key, and whether the file has their tokens; or else everything that is wrong.
pub fn parse(text: &str, options: &Options) -> Result<(Vec<ImportedKey>, bool), Vec<String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (header, rows) = table(&text, options).map_err(|problem| vec![problem])?;
    let quotes_are_paired = text.matches('"').count().is_multiple_of(2);
    let mut problems = Vec::new();
    let mut lines = HashMap::new();
    let mut latest: BTreeMap<_, (ImportedKey, Option<String>)> = BTreeMap::new();
    for (line, cells) in rows {
        let row = Row { header: &header, cells: &cells, options, quotes_are_paired };
        match row.key(line) {
            Err(problem) => problems.push(format!("line {line}: {problem}")),
            Ok(key) => {
                if let Some(other) = lines.insert((key.id.clone(), key.version), line) {
                    problems.push(format!("line {line}: key {} is on line {other} too; keep one", key.id));
                } else if latest.get(&key.id).is_none_or(|(other, _)| other.version < key.version) {
                    latest.insert(key.id.clone(), (key, row.cell(Column::PepperKeyId).map(str::to_owned)));
                }
            }
        }
        if latest.len() > MAX_KEYS {
            return Err(vec![format!("the file has more than {MAX_KEYS} keys; split it by credential_id")]);
        }
    }
    if latest.values().map(|(_, pepper)| pepper).collect::<HashSet<_>>().len() > 1 {
        problems.push("the keys differ in pepper_key_id; import each pepper's keys from a file of their own".into());
    }
    if problems.is_empty() && latest.is_empty() {
        problems.push("the file has a header but no keys".into());
    }
    let has_tokens = header.contains(&Heading::Read(Column::Token));
    if problems.is_empty() {
        Ok((latest.into_values().map(|(key, _)| key).collect(), has_tokens))
    } else {
        Err(problems)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Heading {
    Read(Column),
    Ignored,
    Unnamed,
}

/// By position.
type Header = Vec<Heading>;

/// The header, and the rows under it with their line numbers.
fn table<'t>(
    text: &'t str,
    options: &Options,
) -> Result<(Header, impl Iterator<Item = (u64, StringRecord)> + use<'t>), String> {
    // Spreadsheets separate with a semicolon where the comma is the decimal mark.
    for delimiter in *b",;\t" {
        let mut rows = rows(text, delimiter);
        // Past any title.
        if let Some((line, names)) = rows.find(|(_, cells)| cells.iter().filter(|cell| !cell.is_empty()).count() > 1)
            && names.iter().any(|name| column(name).is_ok())
        {
            return Ok((header(&names, options).map_err(|problem| format!("line {line}: {problem}"))?, rows));
        }
    }
    Err("the file must start with a header, such as credential_id,subject,secret_digest,expires_at".into())
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, in rows of any length, cannot fail to be read.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
    rows.filter(|cells| cells.iter().any(|cell| !cell.is_empty())).map(|cells| {
        // The reader's position is that of any blank lines before the row.
        let (line, byte) = cells.position().map_or((0, 0), |start| (start.line(), start.byte() as usize));
        let blank_lines = text.get(byte..).unwrap_or_default().bytes().take_while(|b| *b == b'\n').count();
        (line + blank_lines as u64, cells)
    })
}

fn column(name: &str) -> Result<Column, Invalid> {
    plain(name).parse()
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

/// An unknown column is refused: ignoring a misspelt `state` would bring revoked keys back.
fn header(names: &StringRecord, options: &Options) -> Result<Header, String> {
    let mut header = Header::new();
    if !names.iter().any(|name| column(name) == Ok(Column::CredentialId)) {
        return Err(
            "the header has no credential_id column; add one with each key's id, or rename the one that holds it"
                .into(),
        );
    }
    for (position, name) in (1..).zip(names) {
        let heading = if name.is_empty() {
            Heading::Unnamed
        } else if options.ignored_columns.iter().any(|ignored| plain(ignored) == plain(name)) {
            Heading::Ignored
        } else {
            Heading::Read(column(name).map_err(|rule| {
                format!("rename or remove column {position} ({name:.24}), or name it with --ignore-column; {rule}")
            })?)
        };
        if matches!(heading, Heading::Read(_)) && header.contains(&heading) {
            return Err(format!("there are two {name} columns; keep one"));
        }
        header.push(heading);
    }
    let has = |column| header.contains(&Heading::Read(column));
    let rules = [
        (
            [Column::SecretDigest, Column::Sha256, Column::Token].into_iter().filter(|column| has(*column)).count()
                == 1,
            "give exactly one of the columns secret_digest, sha256 and token",
        ),
        (
            has(Column::Subject) != has(Column::SubjectType) && has(Column::SubjectType) == has(Column::SubjectId),
            "give either a subject column, or subject_type and subject_id",
        ),
        (has(Column::ExpiresAt) != has(Column::ExpiresAtMs), "give either an expires_at column or expires_at_ms"),
        (
            has(Column::State) || !has(Column::Version),
            "add a state column, or a revoked version would be taken as active",
        ),
        (!(has(Column::NotBefore) && has(Column::NotBeforeAtMs)), "keep one of not_before and not_before_at_ms"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(header), |(_, fix)| Err(fix.to_owned()))
}

struct Row<'a> {
    header: &'a Header,
    cells: &'a StringRecord,
    options: &'a Options,
    quotes_are_paired: bool,
}

impl Row<'_> {
    fn key(&self, line: u64) -> Result<ImportedKey, String> {
        for (position, cell) in self.cells.iter().enumerate() {
            let heading = self.header.get(position).copied().unwrap_or(Heading::Unnamed);
            // A note may have several lines, but an unclosed quote would swallow the rows below unnoticed.
            if cell.contains('\n') && !(heading == Heading::Ignored && self.quotes_are_paired) {
                return Err("a cell runs over the end of the line; close its quotation mark".into());
            }
            if heading == Heading::Unnamed && !cell.is_empty() {
                return Err("a cell is under no column's name; quote a cell that holds the separator".into());
            }
        }
        let key = ImportedKey {
            line,
            id: self.required(Column::CredentialId, keys::parse_id)?,
            version: self.parsed(Column::Version, version)?.unwrap_or(1),
            state: self.parsed(Column::State, |text| text.to_lowercase().parse())?.unwrap_or(GrantState::Active),
            subject: self.subject()?,
            secret: self.secret()?,
            not_before: self
                .parsed(Column::NotBefore, |text| start(text, date))?
                .or(self.parsed(Column::NotBeforeAtMs, |text| start(text, milliseconds))?)
                .flatten(),
            expires_at: self
                .parsed(Column::ExpiresAt, |text| expiry(text, date, self.options.empty_expiry_is_never))?
                .or(self.parsed(Column::ExpiresAtMs, |text| {
                    expiry(text, milliseconds, self.options.empty_expiry_is_never)
                })?)
                .flatten(),
            project: self.parsed(Column::Project, optional)?.flatten(),
            bounds: KeyBounds {
                role: self.parsed(Column::Role, optional)?.flatten(),
                ..self.parsed(Column::From, ranges)?.unwrap_or_default()
            },
        };
        check_id(&key)?;
        keys::check_holder(&key.subject).map_err(|rule| rule.0)?;
        match key.not_before.zip(key.expires_at) {
            Some((start, end)) if end.as_millisecond() <= start.as_millisecond() => {
                Err("the key must expire after it begins".into())
            }
            _ => Ok(key),
        }
    }

    fn secret(&self) -> Result<ImportedSecret, String> {
        if let Some(secret) = self.parsed(Column::Token, |token| token_secret(token, self.options.pattern.as_ref()))? {
            Ok(secret)
        } else if let Some(hash) = self.parsed(Column::Sha256, |text| cells::hash(text).parse())? {
            Ok(ImportedSecret::Foreign(hash))
        } else {
            let digest = self.required(Column::SecretDigest, |text| cells::hash(text).to_ascii_lowercase().parse());
            digest.map(ImportedSecret::Digest)
        }
    }

    fn subject(&self) -> Result<Subject, String> {
        match self.parsed(Column::SubjectType, str::parse)? {
            Some(kind) => self.required(Column::SubjectId, |id| Subject::new(kind, id)),
            None => self.required(Column::Subject, str::parse),
        }
    }

    /// `None` when the file has no such column.
    fn cell(&self, column: Column) -> Option<&str> {
        let position = self.header.iter().position(|heading| *heading == Heading::Read(column))?;
        Some(self.cells.get(position).unwrap_or_default())
    }

    fn parsed<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Option<T>, String> {
        self.cell(column).map(parse).transpose().map_err(|rule| format!("{column}: {rule}"))
    }

    fn required<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<T, String> {
        parse(self.cell(column).unwrap_or_default()).map_err(|rule| format!("{column}: {rule}"))
    }
}

/// Refuses a token that a gate would not send down a key's path. As if an issuer were configured, so
/// that adding one later cannot silently end a key.
pub fn token_secret(token: &str, pattern: Option<&ImportedKeyPattern>) -> Result<ImportedSecret, Invalid> {
    if !bearer::is_presentable(token) || token.len() > MAX_TOKEN_BYTES {
        return Err(Invalid(format!("a token is 1 to {MAX_TOKEN_BYTES} visible ASCII characters, with no comma")));
    }
    match BearerPath::of(token, true, pattern) {
        BearerPath::ImportedKey => Ok(ImportedSecret::Foreign(TokenHash::of(token))),
        BearerPath::ApiKey => ApiKey::parse(token)
            .map(ImportedSecret::Native)
            .ok_or_else(|| Invalid::new("it starts with ql3c_ but is no whole key, so it could never work")),
        BearerPath::Oidc => Err(Invalid::new("it is shaped like a JWT, so a gate would take it for an OIDC token")),
        BearerPath::Static => {
            Err(Invalid(format!("it does not match {IMPORTED_KEY_PATTERN}; set that here as the gates will have it")))
        }
    }
}

fn check_id(key: &ImportedKey) -> Result<(), String> {
    let any_pepper = Pepper::decoy();
    match &key.secret {
        ImportedSecret::Native(native) if *native.id() != key.id => {
            Err(format!("credential_id: a ql3c_ token holds its own id, and this one's is {}", native.id()))
        }
        // An id is shown in listings and in the audit.
        ImportedSecret::Foreign(hash)
            if [Ok(TokenHash::of(key.id.as_str())), key.id.as_str().parse()]
                .iter()
                .flatten()
                .any(|id| id.digest(&any_pepper).matches(&hash.digest(&any_pepper))) =>
        {
            Err("credential_id: it is the token or its hash, and ids are not secret; choose another".to_owned())
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
