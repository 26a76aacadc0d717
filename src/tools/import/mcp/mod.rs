//! Drafts a route with an `mcp` block from what a server offers.

mod effect;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use crate::domain::identifier::{OperationId, ProjectId};
use crate::mcp::catalog::Catalog;
use crate::mcp::resource::Resource;
use crate::registry::Registry;
use crate::registry::fields::mcp::is_name;
use crate::support::terminal::quoted;
use effect::Effect;

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// A list shows the ids of other callers' tasks, and an update answers a running one.
const TASK_METHODS: [(&str, Effect); 5] = [
    ("tasks/get", Effect::Read),
    ("tasks/result", Effect::Read),
    ("tasks/cancel", Effect::Read),
    ("tasks/list", Effect::Write),
    ("tasks/update", Effect::Write),
];

/// What a server offers.
pub struct Offer {
    pub catalog: Catalog,
    /// As the server stated them. `None` where only its tools are known.
    pub capabilities: Option<Value>,
}

pub struct Options {
    pub operation: OperationId,
    pub project: ProjectId,
    pub resource: Option<Resource>,
    /// For a server with no `resource`. Without either, the path is `/mcp`.
    pub path: Option<String>,
    /// The name of the catalogue's file, if it gets one.
    pub catalog: Option<String>,
}

pub struct Import {
    pub registry: String,
    pub tool_count: usize,
    pub notes: Vec<String>,
}

type Tools<'c> = BTreeMap<&'c str, (Effect, Option<&'static str>)>;

/// An error says what is wrong with the offer.
pub fn import(offer: &Offer, options: &Options) -> Result<Import, String> {
    let (named, unnamed): (Vec<_>, Vec<_>) = offer.catalog.tools().iter().partition(|tool| is_name(&tool.name));
    let tools: Tools = named.into_iter().map(|tool| (tool.name.as_str(), Effect::of(tool))).collect();
    if tools.is_empty() && offer.capabilities.is_none() {
        return Err("it names no tool that a registry can list".to_owned());
    }
    if options.catalog.is_some() {
        offer.catalog.check_schemas()?;
    }
    let left_out = |name| format!("Left out, so calls are refused: {} cannot be listed as a name.", quoted(name));
    let mut notes: Vec<_> = unnamed.into_iter().map(|tool| left_out(&tool.name)).collect();
    if let Some(resource) = &options.resource {
        notes.push(format!(
            "Add an issuer that has {} among its `audiences`, or the registry is refused.",
            resource.as_str()
        ));
    }
    if offer.catalog.is_partial {
        notes
            .push("The list has a `nextCursor`. Add the further pages to the file, or their tools are refused.".into());
    }
    let render = |catalog| render(&tools, offer.capabilities.as_ref(), catalog, options);
    // The catalogue is not in its file yet.
    Registry::parse(&render(None))
        .map_err(|mistakes| format!("the draft would not load: {}", mistakes.report(Path::new("draft"))))?;
    Ok(Import { registry: render(options.catalog.as_deref()), tool_count: tools.len(), notes })
}

/// The end of a permission's name, and that permission's definition. Agents do not repeat a held call, so it waits,
/// for less than the minute after which many clients give up.
fn permission_for(effect: Effect) -> (&'static str, &'static str) {
    match effect {
        Effect::Read => ("read", "{ role: viewer, read_only: true }"),
        Effect::Write => ("write", "{ role: operator, approval: agents, approval_wait: 45s }"),
        Effect::Destroy => ("destroy", "{ role: operator, approval: everyone, approval_wait: 45s }"),
    }
}

fn render(tools: &Tools, capabilities: Option<&Value>, catalog: Option<&str>, options: &Options) -> String {
    let Options { operation, project, resource, path, .. } = options;
    // A JSON string is a YAML one too, and keeps a name such as `null` a name.
    let text = |text: &str| Value::from(text).to_string();
    let permission = |effect: Effect| text(&format!("{operation}.{}", permission_for(effect).0));
    let offers = |name: &str| {
        capabilities
            .is_some_and(|all| all.get(name).or_else(|| all.get("extensions")?.get(name)).is_some_and(Value::is_object))
    };
    // Any server may ask a client for its roots, and no capability says which will.
    let roots = capabilities.map(|_| ("roots/list", Effect::Write));
    let tasks = TASK_METHODS.into_iter().filter(|_| offers("tasks") || offers(TASKS_EXTENSION));
    let methods: Vec<_> = roots.into_iter().chain(tasks).collect();

    let mut lines = vec![
        "# Drafted from the server's own hints, which nothing has checked. Review each tool's permission.".to_owned(),
        "version: 1\n\npermissions:".to_owned(),
    ];
    let used = tools.values().map(|(effect, _)| *effect).chain(methods.iter().map(|(_, effect)| *effect));
    let used: BTreeSet<_> = used.chain([Effect::Read]).collect();
    lines.extend(used.into_iter().map(|effect| format!("  {}: {}", permission(effect), permission_for(effect).1)));
    lines.push(format!("\nroutes:\n  - operation: {}", text(operation.as_str())));
    lines.push(format!(
        "    path: {}",
        text(resource.as_ref().map_or(path.as_deref().unwrap_or("/mcp"), Resource::path))
    ));
    lines.push(format!("    project: {}", text(project.as_str())));
    lines.push(format!("    permission: {} # to connect and list\n    mcp:", permission(Effect::Read)));
    lines.extend(resource.iter().map(|resource| format!("      resource: {}", text(resource.as_str()))));
    lines.extend(catalog.map(|file| format!("      catalog: {}", text(file))));
    let offered = ["resources", "prompts"].into_iter().filter(|name| offers(name));
    lines.extend(offered.map(|name| format!("      {name}: {}", permission(Effect::Read))));
    lines.extend((!methods.is_empty()).then(|| "      methods:".to_owned()));
    lines.extend(methods.iter().map(|(name, effect)| format!("        {}: {}", text(name), permission(*effect))));
    lines.extend((!tools.is_empty()).then(|| "      tools:".to_owned()));
    lines.extend(tools.iter().map(|(name, (effect, doubt))| {
        let doubt = doubt.map(|why| format!(" # its hints say less, but {why}")).unwrap_or_default();
        format!("        {}: {}{doubt}", text(name), permission(*effect))
    }));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drafted(text: &str) -> Import {
        let (operation, project) = ("db".parse().unwrap(), "p1".parse().unwrap());
        let options = Options { operation, project, resource: None, path: None, catalog: None };
        import(&Offer { catalog: Catalog::parse(text).unwrap(), capabilities: None }, &options).unwrap()
    }

    #[test]
    fn a_tool_is_destructive_unless_it_says_otherwise() {
        let first = json!({"result": {"nextCursor": "2", "tools": [
            {"name": "list", "annotations": {"readOnlyHint": true}},
            {"name": "null", "annotations": {"destructiveHint": false}},
        ]}});
        let second = json!({"tools": [{"name": "drop", "annotations": null}, {"name": "a\nb: db.read"}]});

        let whole = drafted(&format!("{first}\r\n\r\n{second}\r\n"));

        let registry = Registry::parse(&whole.registry).unwrap();
        let tools = json!(registry.routes()[0].mcp.as_ref().unwrap().tools);
        assert_eq!(tools, json!({"drop": "db.destroy", "list": "db.read", "null": "db.write"}));
        assert!(matches!(&whole.notes[..], [note] if note.starts_with("Left out")), "{:?}", whole.notes);
        assert!(drafted(&first.to_string()).notes[0].contains("nextCursor"));
    }
}
