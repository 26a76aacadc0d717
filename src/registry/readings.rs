//! The paths that proxies and backends could take one path for.
//!
//! A request may cross several servers, each of which rewrites its path in a few known ways. So the
//! readings are whatever those rewrites lead to, in any order and any number of times.

use super::target::{self, ESCAPED_SLASH, OPAQUE};
use crate::domain::work;

/// A path's readings may hold this many bytes together, and [`BYTES_PER_BYTE`] more for each of its own. That keeps
/// the work in proportion to the request. Real paths have a dozen readings at most, and long ones four.
const BYTES: usize = 10 * 1024;
const BYTES_PER_BYTE: usize = 3;
/// What a reading costs beyond its text.
const BYTES_PER_READING: usize = 56;

/// Each gives `None` for a path that it would not change.
const REWRITES: [fn(&str) -> Option<String>; 8] = [
    // Go's and Python's servers, and nginx.
    |path| {
        let decoded = replaced(path, ESCAPED_SLASH, b'/');
        let path = decoded.as_deref().unwrap_or(path);
        let has_escapes = path.contains("%2F") || path.contains("%2f");
        has_escapes.then(|| path.replace("%2F", "/").replace("%2f", "/")).or(decoded)
    },
    // IIS, and URL parsers that follow browsers.
    |path| replaced(path, b'\\', b'/'),
    |path| path.contains(';').then(|| without_parameters(path)),
    // Fastify, and older servlet containers.
    |path| before(path, path.find(';')),
    // A proxy that passes on what it has decoded.
    |path| before(path, path.find('?').into_iter().chain(path.find('#')).min()),
    |path| path.contains("//").then(|| with_slashes_merged(path)),
    // Routers in which a parameter may be empty.
    |path| path.contains("//").then(|| path.replace("//", &format!("/{}/", char::from(OPAQUE)))),
    // To a URL parser, `//a/b` is the path `/b` on the host `a`.
    |path| {
        let rest = path.strip_prefix("//")?.trim_start_matches('/');
        Some(format!("/{}", rest.split_once('/').map_or("", |(_, path)| path)))
    },
];

/// `raw` itself is the first. Fails if any has a dot segment or cannot be decoded.
pub fn of(raw: &str) -> Result<Vec<String>, &'static str> {
    let (mut readings, mut done) = (vec![raw.to_owned()], 0);
    let mut room = BYTES + BYTES_PER_BYTE * raw.len();
    while let Some(reading) = readings.get(done).cloned() {
        work::count(reading.len());
        target::check_dots(&reading)?;
        let decoded = reading.contains('%').then(|| target::decode_again(&reading).map(String::from)).transpose()?;
        for next in REWRITES.iter().filter_map(|rewrite| rewrite(&reading)).chain(decoded) {
            if !readings.contains(&next) {
                room =
                    room.checked_sub(BYTES_PER_READING + next.len()).ok_or("the path can be read in too many ways")?;
                readings.push(next);
            }
        }
        done += 1;
    }
    Ok(readings)
}

/// As a servlet container reads it: `/a;x=1/b` is `/a/b`.
pub fn without_parameters(path: &str) -> String {
    let (mut bare, mut is_in_parameter) = (path.to_owned(), false);
    bare.retain(|letter| {
        is_in_parameter = letter == ';' || (is_in_parameter && letter != '/');
        !is_in_parameter
    });
    bare
}

pub fn with_slashes_merged(path: &str) -> String {
    let (mut merged, mut previous) = (path.to_owned(), ' ');
    merged.retain(|letter| std::mem::replace(&mut previous, letter) != '/' || letter != '/');
    merged
}

/// Both bytes are ASCII.
fn replaced(path: &str, from: u8, to: u8) -> Option<String> {
    let bytes =
        path.contains(char::from(from)).then(|| path.bytes().map(|byte| if byte == from { to } else { byte }))?;
    String::from_utf8(bytes.collect()).ok()
}

fn before(path: &str, end: Option<usize>) -> Option<String> {
    path.get(..end?).map(str::to_owned)
}
