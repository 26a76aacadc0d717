//! The registry's text, laid out for a reviewer. A YAML serialiser would write no comments.

use std::collections::BTreeSet;

use super::document::Object;
use super::draft::Draft;
use super::parse;
use super::permissions::Permissions;
use crate::registry::ProjectSource;
use crate::support::terminal::printable;

const MAX_COMMENT_CHARS: usize = 100;

pub(super) fn registry(root: &Object, drafts: &[Draft], permissions: &Permissions) -> String {
    let title = root.get("info").and_then(|info| parse::text(info.get("title")?)).filter(|it| !it.is_empty());
    let mut lines = vec![
        format!("# Routes of {}, from its OpenAPI description.", comment(title.as_deref().unwrap_or("an API"))),
        "# Review them before use: `tollbook routes list FILE` shows who can call what.".to_owned(),
        "version: 1".to_owned(),
    ];
    let used: BTreeSet<_> = drafts.iter().filter_map(|draft| draft.demand.permission.as_ref()).collect();
    if !used.is_empty() {
        lines.push("\npermissions:".to_owned());
    }
    lines.extend(used.into_iter().filter_map(|name| permissions.get(name)).map(|permission| {
        let read_only = if permission.read_only { ", read_only: true" } else { "" };
        format!("  {}: {{ role: {}{read_only} }}", scalar(permission.name.as_str()), permission.lowest_role)
    }));
    lines.push("\nroutes:".to_owned());
    lines.extend(drafts.iter().map(route));
    lines.join("\n")
}

fn route(draft: &Draft) -> String {
    let old_id = draft.given_id.as_ref().filter(|id| **id != draft.name).map(|id| format!("operationId: {id}"));
    let old_path = draft.is_widened.then(|| format!("Described as {}", draft.label));
    let comments = [draft.summary.as_ref(), old_id.as_ref(), old_path.as_ref()].into_iter().flatten();
    let mut text: String = comments
        .map(|text| comment(text))
        .filter(|text| !text.is_empty())
        .map(|text| format!("  # {text}\n"))
        .collect();

    let project = draft.project.as_ref().map(|source| match source {
        ProjectSource::Fixed(project) => ("project", scalar(project.as_str())),
        ProjectSource::Parameter(name) => ("project_param", scalar(name)),
    });
    let list = |names: &[String]| names.iter().map(|name| scalar(name)).collect::<Vec<_>>().join(", ");
    let allowed: Vec<_> = draft.path_allows.iter().map(|allowance| allowance.as_str()).collect();
    let fields = [
        Some(("method", draft.method.to_string())),
        Some(("path", path(&draft.path.to_string()))),
        draft.demand.access.map(|access| ("access", access.to_string())),
        draft.demand.permission.as_ref().map(|name| ("permission", scalar(name.as_str()))),
        project,
        (!allowed.is_empty()).then(|| ("path_allows", format!("[{}]", allowed.join(", ")))),
        (draft.streams && !draft.is_public()).then(|| ("follow", "true".to_owned())),
        draft.query.as_ref().map(|names| ("query", format!("[{}]", list(names)))),
    ];
    text += &format!("  - operation: {}\n", scalar(&draft.name));
    text.extend(fields.into_iter().flatten().map(|(name, value)| format!("    {name}: {value}\n")));
    text
}

fn comment(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_COMMENT_CHARS)
}

fn path(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/{}*._:@$-".contains(c)) && !text.ends_with(':');
    if is_plain { text.to_owned() } else { double_quoted(text) }
}

fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_keyword = ["null", "true", "false"].iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_word && !is_keyword { text.to_owned() } else { double_quoted(text) }
}

fn double_quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric() => c.to_string(),
        _ => format!("\\U{:08X}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
