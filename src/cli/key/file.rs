//! The CSV file that `key import` reads. No error repeats a row's cell, which could be a digest.

use std::collections::{BTreeMap, HashMap, HashSet};

use csv::{ReaderBuilder, StringRecord, Trim};
use jiff::Timestamp;

use crate::admin::keys::{self, ImportedKey};
use crate::cli::when::{Future, When};
use crate::domain::facts::GrantState;
use crate::domain::subject::Subject;
use crate::domain::{Invalid, vocabulary};

/// Other changes, revocations among them, wait while an import runs.
const MAX_KEYS: usize = 20_000;

vocabulary!(Column, "a column" {
    CredentialId = "credential_id",
    SecretDigest = "secret_digest",
    Subject = "subject",
    SubjectType = "subject_type",
    SubjectId = "subject_id",
    ExpiresAt = "expires_at",
    ExpiresAtMs = "expires_at_ms",
    NotBefore = "not_before",
    NotBeforeAtMs = "not_before_at_ms",
    State = "state",
    Version = "version",
    PepperKeyId = "pepper_key_id",
    CreatedAtMs = "created_at_ms",
});

/// The highest version of each key, or else everything that is wrong.
pub fn parse(text: &str) -> Result<Vec<ImportedKey>, Vec<String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (header, rows) = table(&text).map_err(|problem| vec![problem])?;
    let mut problems = Vec::new();
    let mut lines = HashMap::new();
    let mut latest: BTreeMap<_, (ImportedKey, Option<String>)> = BTreeMap::new();
    for (line, cells) in rows {
        let row = Row { header: &header, cells: &cells };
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
    if problems.is_empty() { Ok(latest.into_values().map(|(key, _)| key).collect()) } else { Err(problems) }
}

/// By position; `None` for a column with no name.
type Header = Vec<Option<Column>>;

/// The header, and the rows under it with their line numbers.
fn table(text: &str) -> Result<(Header, impl Iterator<Item = (u64, StringRecord)>), String> {
    // Spreadsheets separate with a semicolon where the comma is the decimal mark.
    for delimiter in *b",;\t" {
        let mut rows = rows(text, delimiter);
        // Past any title.
        if let Some((line, names)) = rows.find(|(_, cells)| cells.iter().filter(|cell| !cell.is_empty()).count() > 1)
            && names.iter().any(|name| column(name) == Ok(Column::CredentialId))
        {
            return Ok((header(&names).map_err(|problem| format!("line {line}: {problem}"))?, rows));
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
    name.to_lowercase().replace([' ', '-'], "_").parse()
}

/// An unknown column is refused: ignoring a misspelt `state` would bring revoked keys back.
fn header(names: &StringRecord) -> Result<Header, String> {
    let mut header = Header::new();
    for (position, name) in (1..).zip(names) {
        let unknown = |rule| format!("rename or remove column {position} ({name:.24}); {rule}");
        let column = (!name.is_empty()).then(|| column(name)).transpose().map_err(unknown)?;
        if column.is_some() && header.contains(&column) {
            return Err(format!("there are two {name} columns; keep one"));
        }
        header.push(column);
    }
    let has = |column| header.contains(&Some(column));
    let rules = [
        (has(Column::SecretDigest), "add a secret_digest column"),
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
}

impl Row<'_> {
    fn key(&self, line: u64) -> Result<ImportedKey, String> {
        // In a column that is not read, it would swallow the rows below unnoticed.
        if self.cells.iter().any(|cell| cell.contains('\n')) {
            return Err("a cell runs over the end of the line; close its quotation mark".into());
        }
        let is_named = |position| matches!(self.header.get(position), Some(Some(_)));
        if self.cells.iter().enumerate().any(|(position, cell)| !cell.is_empty() && !is_named(position)) {
            return Err("a cell is under no column's name; quote a cell that holds the separator".into());
        }
        let key = ImportedKey {
            line,
            id: self.required(Column::CredentialId, keys::parse_id)?,
            version: self.parsed(Column::Version, version)?.unwrap_or(1),
            state: self.parsed(Column::State, |text| text.to_lowercase().parse())?.unwrap_or(GrantState::Active),
            subject: self.subject()?,
            digest: self.required(Column::SecretDigest, |text| text.to_ascii_lowercase().parse())?,
            not_before: self
                .parsed(Column::NotBefore, |text| unless(text.is_empty(), || date(text)))?
                .or(self.parsed(Column::NotBeforeAtMs, |text| unless(text.is_empty(), || milliseconds(text)))?)
                .flatten(),
            expires_at: self
                .parsed(Column::ExpiresAt, |text| expiry(text, date))?
                .or(self.parsed(Column::ExpiresAtMs, |text| expiry(text, milliseconds))?)
                .flatten(),
        };
        keys::check_holder(&key.subject).map_err(|rule| rule.0)?;
        match key.not_before.zip(key.expires_at) {
            Some((start, end)) if end.as_millisecond() <= start.as_millisecond() => {
                Err("the key must expire after it begins".into())
            }
            _ => Ok(key),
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
        let position = self.header.iter().position(|named| *named == Some(column))?;
        Some(self.cells.get(position).unwrap_or_default())
    }

    fn parsed<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Option<T>, String> {
        self.cell(column).map(parse).transpose().map_err(|rule| format!("{column}: {rule}"))
    }

    fn required<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<T, String> {
        parse(self.cell(column).unwrap_or_default()).map_err(|rule| format!("{column}: {rule}"))
    }
}

fn version(text: &str) -> Result<i32, Invalid> {
    let version = whole(text).parse().ok().filter(|version| (1..=1_000_000_000).contains(version));
    version.ok_or_else(|| Invalid::new("a version is a whole number from 1 to 1000000000"))
}

/// An empty cell is an error: a key that never expires must be asked for.
fn expiry(text: &str, parse: fn(&str) -> Result<Timestamp, Invalid>) -> Result<Option<Timestamp>, Invalid> {
    unless(text.eq_ignore_ascii_case("never"), || parse(text)).map_err(|rule| Invalid(format!("{rule}, or never")))
}

fn unless(absent: bool, parse: impl Fn() -> Result<Timestamp, Invalid>) -> Result<Option<Timestamp>, Invalid> {
    (!absent).then(parse).transpose()
}

fn date(text: &str) -> Result<Timestamp, Invalid> {
    // Only with the year first does this give a date.
    match text.replace('/', "-").parse() {
        Ok(Future(When::At(moment))) if moment >= Timestamp::UNIX_EPOCH => Ok(moment),
        _ => Err(Invalid::new("write a date as 2027-01-31 or 2027-01-31T09:00:00Z")),
    }
}

fn milliseconds(text: &str) -> Result<Timestamp, Invalid> {
    let moment = whole(text).parse::<u64>().ok().and_then(|ms| Timestamp::from_millisecond(ms.try_into().ok()?).ok());
    moment.ok_or_else(|| Invalid::new("write milliseconds since 1970 in full, such as 1801353600000"))
}

/// A data frame writes whole numbers with a point once their column has a gap.
fn whole(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "credential_id,subject,secret_digest,expires_at";
    const DIGEST: &str = "17ab4372f41aaa219f9c40cfcbcbdd8aff8234d2e6f17422bc3126d3c02bc3d4";

    #[test]
    fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
        let upper = DIGEST.to_uppercase();
        for text in [
            format!("{HEADER}\nk1,user:zoë,{DIGEST},2027-01-31\n"),
            format!("{HEADER},version,state\nk1,user:zoë,{DIGEST},2027/01/31,1.0,Active"),
            format!("{HEADER}\rk1,user:zoë,{DIGEST},2027-01-31 00:00:00+00"),
            format!(
                "Keys;;;\r\n\r\nSubject;Credential ID;Secret Digest;Expires At;\r\n;;;\r\n\"user:zoë\"; k1 ;{upper};2027-01-31;\r\n"
            ),
            format!(
                "credential_id\tsubject_type\tsubject_id\tsecret_digest\texpires_at_ms\nk1\tuser\tzoë\t{DIGEST}\t1801353600000"
            ),
        ] {
            let [key] = parse(&text).unwrap().try_into().ok().unwrap();
            let read = (key.id.to_string(), key.subject.to_string(), key.digest.to_hex(), key.expires_at);
            assert_eq!(
                read,
                ("k1".into(), "user:zoë".into(), DIGEST.into(), "2027-01-31T00:00:00Z".parse().ok()),
                "{text}"
            );
        }
    }

    #[test]
    fn of_a_keys_versions_the_highest_counts_wherever_it_stands() {
        let header = "credential_id,version,state,subject_type,subject_id,pepper_key_id,secret_digest,\
                      created_at_ms,not_before_at_ms,expires_at_ms";
        let rows = [(9, "active"), (10, "revoked"), (1, "active")]
            .map(|(version, state)| format!("k1,{version},{state},user,a,p1,{DIGEST},0,1000,1801353600000"));

        let [key] = parse(&format!("{header}\n{}", rows.join("\n"))).unwrap().try_into().ok().unwrap();

        assert_eq!((key.version, key.state, key.line), (10, GrantState::Revoked, 3));
        assert_eq!(key.not_before, Timestamp::from_second(1).ok());
    }

    #[test]
    fn a_problem_is_named_with_its_line_and_no_digest() {
        let good = format!("k1,user:a,{DIGEST},never");
        for (text, expected) in [
            (format!("{HEADER}\r\n\r\n{good}\r\n\r\n\r\nk2,user:a,{DIGEST}0,never"), "line 6: secret_digest:"),
            (format!("{HEADER}\n{good}\n{good}"), "line 3: key k1 is on line 2 too"),
            (format!("{HEADER}\nk1,user:a,{DIGEST},"), "line 2: expires_at:"),
            (format!("{HEADER}\nk1,user:a,{DIGEST},01/02/2027"), "line 2: expires_at:"),
            (format!("{HEADER}\nk1,worker:a,{DIGEST},never"), "line 2: a worker subject cannot"),
            (format!("{HEADER}\n{good},revoked"), "line 2: a cell is under no column"),
            (format!("{HEADER},created_at_ms\n{good},\"1\nk2,user:a,{DIGEST},never,2"), "line 2: a cell runs over"),
            (format!("{HEADER},version\n{good},2"), "line 1: add a state column"),
            (format!("{HEADER},state\n{good},"), "line 2: state:"),
            (format!("{HEADER},status\n{good},revoked"), "line 1: rename or remove column 5 (status)"),
            (
                format!("{HEADER},not_before\nk1,user:a,{DIGEST},2027-01-01,2027-01-02"),
                "line 2: the key must expire after",
            ),
            (
                format!("{HEADER},pepper_key_id\n{good},a\nk2,user:a,{DIGEST},never,b"),
                "the keys differ in pepper_key_id",
            ),
            ("credential_id,subject,secret_digest".into(), "line 1: give either an expires_at"),
            (good.clone(), "the file must start with a header"),
            (HEADER.into(), "the file has a header but no keys"),
        ] {
            let problems = parse(&text).err().unwrap().concat();
            assert!(problems.starts_with(expected) && !problems.contains(DIGEST), "{expected}: {problems}");
        }
    }
}
