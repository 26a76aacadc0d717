//! Drafts a route with an `mcp` block from a server's answer to `tools/list`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::domain::identifier::{OperationId, ProjectId};
use crate::mcp::resource::Resource;
use crate::registry::Registry;
use crate::registry::fields::mcp::is_name;
use crate::support::terminal::quoted;

pub struct Options {
    pub operation: OperationId,
    pub project: ProjectId,
    pub resource: Option<Resource>,
    /// For a server with no `resource`. Without either, the path is `/mcp`.
    pub path: Option<String>,
}

pub struct Import {
    pub registry: String,
    pub tool_count: usize,
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    tools: Vec<Tool>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    #[serde(default)]
    annotations: Value,
}

/// What a tool may do, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Read,
    Write,
    Destroy,
}

impl Effect {
    const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Destroy];

    /// As in the specification, a tool that says nothing is taken to be destructive.
    fn of(tool: &Tool) -> Self {
        let hint = |name| tool.annotations.get(name).and_then(Value::as_bool);
        match (hint("readOnlyHint"), hint("destructiveHint")) {
            (Some(true), _) => Self::Read,
            (_, Some(false)) => Self::Write,
            _ => Self::Destroy,
        }
    }

    /// The end of its permission's name, and that permission's definition.
    fn permission(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read", "{ role: viewer, read_only: true }"),
            Self::Write => ("write", "{ role: operator, approval: agents }"),
            Self::Destroy => ("destroy", "{ role: operator, approval: everyone }"),
        }
    }
}

/// `text` is one or more pages, each a JSON-RPC response or its `result`. An error says what is wrong with it.
pub fn import(text: &str, options: &Options) -> Result<Import, String> {
    let (mut tools, mut notes, mut has_more) = (BTreeMap::new(), Vec::new(), false);
    for page in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let page = page.map_err(|error| not_json(text, &error))?;
        let listing = Listing::deserialize(page.get("result").unwrap_or(&page))
            .map_err(|_| "it is no result of tools/list, which has a list of `tools`, each with a `name`")?;
        has_more = listing.next_cursor.is_some();
        for tool in listing.tools {
            let effect = Effect::of(&tool);
            if is_name(&tool.name) {
                tools.entry(tool.name).and_modify(|other| *other = effect.max(*other)).or_insert(effect);
            } else {
                notes.push(format!(
                    "Left out, so calls are refused: {} cannot be listed as a name.",
                    quoted(&tool.name)
                ));
            }
        }
    }
    if tools.is_empty() {
        return Err("it names no tool that a registry can list".to_owned());
    }
    if let Some(resource) = &options.resource {
        notes.push(format!(
            "Add an issuer that has {} among its `audiences`, or the registry is refused.",
            resource.as_str()
        ));
    }
    if has_more {
        notes
            .push("The list has a `nextCursor`. Add the further pages to the file, or their tools are refused.".into());
    }
    let registry = render(&tools, options);
    Registry::parse(&registry)
        .map_err(|mistakes| format!("the draft would not load: {}", mistakes.report(Path::new("draft"))))?;
    Ok(Import { registry, tool_count: tools.len(), notes })
}

/// Names the cause, by what the parser stopped at.
fn not_json(text: &str, error: &serde_json::Error) -> String {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let stopped_at = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let has_line = |start: &str| text.lines().any(|line| line.trim_start().starts_with(start));
    let fix = if has_line("```") || has_line("~~~") {
        "it is in a Markdown fence, so keep only the lines inside that"
    } else if has_line("data:") {
        "of an event stream, keep the data with `sed -n 's/^data: //p'`"
    } else if stopped_at.starts_with(['/', '#']) {
        "JSON has no comments, so remove that one"
    } else {
        "save the server's answer to tools/list as it came"
    };
    format!("it is not JSON ({error}); {fix}")
}

fn render(tools: &BTreeMap<String, Effect>, Options { operation, project, resource, path }: &Options) -> String {
    // A JSON string is a YAML one too, and keeps a name such as `null` a name.
    let text = |text: &str| Value::from(text).to_string();
    let permission = |effect: Effect| text(&format!("{operation}.{}", effect.permission().0));
    let mut lines = vec![
        "# Drafted from the server's own hints, which nothing has checked. Review each tool's permission.".to_owned(),
        "version: 1\n\npermissions:".to_owned(),
    ];
    let used = Effect::ALL.into_iter().filter(|it| *it == Effect::Read || tools.values().any(|effect| effect == it));
    lines.extend(used.map(|effect| format!("  {}: {}", permission(effect), effect.permission().1)));
    lines.push(format!("\nroutes:\n  - operation: {}", text(operation.as_str())));
    lines.push(format!(
        "    path: {}",
        text(resource.as_ref().map_or(path.as_deref().unwrap_or("/mcp"), Resource::path))
    ));
    lines.push(format!("    project: {}", text(project.as_str())));
    lines.push(format!("    permission: {} # to connect and list\n    mcp:", permission(Effect::Read)));
    lines.extend(resource.iter().map(|resource| format!("      resource: {}", text(resource.as_str()))));
    lines.push("      tools:".to_owned());
    lines.extend(tools.iter().map(|(name, effect)| format!("        {}: {}", text(name), permission(*effect))));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drafted(text: &str) -> Result<Import, String> {
        import(
            text,
            &Options { operation: "db".parse().unwrap(), project: "p1".parse().unwrap(), resource: None, path: None },
        )
    }

    #[test]
    fn a_tool_is_destructive_unless_it_says_otherwise() {
        let first = json!({"result": {"nextCursor": "2", "tools": [
            {"name": "list", "annotations": {"readOnlyHint": true}},
            {"name": "null", "annotations": {"destructiveHint": false}},
        ]}});
        let second = json!({"tools": [{"name": "drop", "annotations": null}, {"name": "a\nb: db.read"}]});

        let whole = drafted(&format!("{first}\r\n\r\n{second}\r\n")).unwrap();

        let registry = Registry::parse(&whole.registry).unwrap();
        let tools = json!(registry.routes()[0].mcp.as_ref().unwrap().tools);
        assert_eq!(tools, json!({"drop": "db.destroy", "list": "db.read", "null": "db.write"}));
        assert!(matches!(&whole.notes[..], [note] if note.starts_with("Left out")), "{:?}", whole.notes);
        assert!(drafted(&first.to_string()).unwrap().notes[0].contains("nextCursor"));
    }

    #[test]
    fn anything_else_is_named() {
        for (text, cause) in [
            ("data: {}", "event stream"),
            ("Here:\n```json\n{}\n```", "Markdown fence"),
            ("{\n  // all\n}", "no comments"),
            (r#"{"error":{}}"#, "no result"),
            ("", "no tool"),
        ] {
            assert!(drafted(text).err().unwrap().contains(cause), "{text}");
        }
    }
}
