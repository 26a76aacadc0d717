//! `path_within(PATH, DIRECTORY)`, by the text alone.

/// A path whose place cannot be told is an error, and not `false`, which `!path_within(…)` would turn into a pass.
pub fn is_within(path: &str, directory: &str) -> Result<bool, &'static str> {
    if ![path, directory].into_iter().all(is_plain) {
        return Err("a path is empty, or has `..`, a backslash, an escaped `.` or `/`, or a control character");
    }
    if path.starts_with('/') != directory.starts_with('/') {
        return Err(match directory.starts_with('/') {
            true => "the path must start with `/`",
            false => "the path must not start with `/`",
        });
    }
    let mut inner = segments(path);
    Ok(segments(directory).all(|segment| inner.next() == Some(segment)))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

/// After a symbolic link, `..` leads elsewhere than the text suggests. Windows drops a segment's final dots and spaces.
fn is_plain(path: &str) -> bool {
    const ESCAPES: [&[u8]; 5] = [b"%2e", b"%2f", b"%5c", b"%25", b"%00"];
    let is_escape = |three: &[u8]| ESCAPES.iter().any(|escape| three.eq_ignore_ascii_case(escape));
    let climbs = |segment: &str| segment.starts_with("..") && segment.trim_matches(['.', ' ']).is_empty();
    !path.is_empty()
        && !path.starts_with('~')
        && !path.contains(|letter: char| letter == '\\' || letter.is_control())
        && !path.as_bytes().windows(3).any(is_escape)
        && !path.split(['/', ';']).any(climbs)
}
