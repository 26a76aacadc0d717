//! `approval_ignores:`, the further headers, cookies and keys of `_meta` that vary between tries of a request.

use serde::Serialize;
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::headers::check_name;
use crate::domain::varying::{COOKIE, META, varies};
use crate::registry::mapping::Text;

const MAX_NAMES: usize = 64;
/// They say how to read the body, so without them the approver could not know what it means.
const ALWAYS_BOUND: [&str; 2] = ["content-type", "content-encoding"];

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct ApprovalIgnores(pub Vec<String>);

impl Field for ApprovalIgnores {
    const NAME: &'static str = "approval_ignores";
    type Written = Vec<Text>;

    fn check(written: &Spanned<Vec<Text>>, scope: &mut Scope<'_>) -> Self {
        if let Some(excess) = written.value.get(MAX_NAMES) {
            scope.mistakes.add(excess.referenced, format!("`approval_ignores` lists at most {MAX_NAMES} names"));
        }
        Self(written.value.iter().take(MAX_NAMES).filter_map(|text| scope.mistakes.check(text, pattern)).collect())
    }
}

fn pattern(text: &str) -> Result<String, &'static str> {
    let rule = "write a header's name, `cookie:NAME` or `_meta:KEY`; a final `*` stands for any ending";
    let (start, star) = text.strip_suffix('*').map_or((text, ""), |start| (start, "*"));
    if let Some(name) = start.strip_prefix(COOKIE).or(start.strip_prefix(META)) {
        let is_plain = name.bytes().all(|b| b.is_ascii_graphic() && b != b'*');
        return (is_plain && name.len() + star.len() > 0).then(|| text.to_owned()).ok_or(rule);
    }
    let pattern = check_name(start).map_err(|_| rule)? + star;
    match pattern.as_str() {
        "cookie" => Err("name one cookie as `cookie:NAME`, or all as `cookie:*`"),
        _ if ALWAYS_BOUND.iter().any(|name| varies(name, std::slice::from_ref(&pattern))) => {
            Err("an approval always binds the headers that say how to read the body")
        }
        _ => Ok(pattern),
    }
}
