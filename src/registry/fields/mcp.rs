//! `mcp:`, which gives each tool of an MCP server a permission of its own.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::access::Permission;
use crate::domain::identifier::OperationId;
use crate::domain::requirement::Access;
use crate::mcp::catalog::Catalog;
use crate::mcp::json::fold_case;
use crate::mcp::resource::Resource;
use crate::mcp::{Ask, Message};
use crate::registry::mapping::{Text, items, mapping};
use crate::rules::Variable;
use crate::support::terminal::quoted;

/// Stands for every tool that is not listed.
const OTHER_TOOLS: &str = "*";
/// Under `methods`, this gives the permission to answer the server's request of that name.
const ROOTS: &str = "roots/list";
/// The methods that can need the permission under `resources`, and under `prompts`.
const RESOURCE_METHODS: &[&str] =
    &["resources/read", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen", "completion/complete"];
const PROMPT_METHODS: &[&str] = &["prompts/get", "completion/complete"];
const UNKNOWN_METHOD: &str = "unknown_method";

mapping!(McpEntry, "`mcp`" {
    resource: String,
    audience: String,
    scopes: Vec<Text>,
    catalog: String,
    tools: HashMap<Text, Text>,
    resources: String,
    prompts: String,
    methods: HashMap<Text, Text>,
});

#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct McpRules {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// Those that a client should ask the issuer for. They grant nothing here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<NamedCatalog>,
    pub tools: BTreeMap<String, Needs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Needs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Needs>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub methods: BTreeMap<String, Needs>,
}

/// It is shown by its file's name.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct NamedCatalog {
    name: String,
    #[serde(skip)]
    tools: Arc<Catalog>,
}

/// A permission, which is shown by its name.
#[derive(Debug, Clone, PartialEq)]
pub struct Needs(pub Permission);

impl Serialize for Needs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.name.serialize(serializer)
    }
}

/// What the block says of one message.
pub struct Demand<'a> {
    /// What it needs beside the route's own permission. The first is the one whose approval and limit apply.
    /// `None` where the block names none for it, so that nobody may send it.
    pub permissions: Option<Vec<&'a Permission>>,
    /// This and `method` are for the audit. A name that is not listed is the caller's text, and stays out of them.
    pub operation: OperationId,
    pub method: Option<&'a str>,
}

impl McpRules {
    pub fn demand<'a>(&'a self, route: &OperationId, message: &'a Message) -> Demand<'a> {
        let method = message.method.as_deref().unwrap_or_default();
        let listed = self.methods.get(method);
        let (name, mut needs) = match (&message.ask, listed) {
            (Ask::Tool(tool), _) => {
                let needs = self.of_tool(tool);
                let is_known = needs.is_some() && (self.catalog.is_some() || self.tools.contains_key(tool));
                (if is_known { tool.as_str() } else { method }, vec![needs])
            }
            (Ask::Roots, _) => (ROOTS, vec![self.methods.get(ROOTS)]),
            (&Ask::Listen { resources, tasks, others }, _) => {
                let kinds = [
                    (tasks, self.methods.get("tasks/get")),
                    (resources, self.resources.as_ref()),
                    (others || listed.is_some(), listed),
                ];
                (method, kinds.into_iter().filter_map(|(is_asked, needs)| is_asked.then_some(needs)).collect())
            }
            (_, Some(_)) => (method, vec![listed]),
            (Ask::Connect, None) => (method, Vec::new()),
            (Ask::Resource, None) => (method, vec![self.resources.as_ref()]),
            (Ask::Prompt, None) => (method, vec![self.prompts.as_ref()]),
            (Ask::Other, None) => (UNKNOWN_METHOD, vec![None]),
        };
        let own = (!needs.is_empty()).then(|| operation(route, name)).flatten();
        needs.extend(message.carries_roots().then(|| self.methods.get(ROOTS)));
        let is_made_up = message.ask == Ask::Other && listed.is_none();
        Demand {
            permissions: needs.into_iter().map(|needs| Some(&needs?.0)).collect(),
            operation: own.unwrap_or_else(|| route.clone()),
            method: message.method.as_deref().map(|method| if is_made_up { UNKNOWN_METHOD } else { method }),
        }
    }

    pub fn catalog(&self) -> Option<&Catalog> {
        self.catalog.as_ref().map(|named| &*named.tools)
    }

    pub fn of_tool(&self, tool: &str) -> Option<&Needs> {
        let is_covered = || self.catalog().is_none_or(|it| it.tool(tool).is_some()) && self.is_another_tool(tool);
        let listed = self.tools.get(tool).filter(|_| tool != OTHER_TOOLS);
        listed.or_else(|| self.tools.get(OTHER_TOOLS).filter(|_| is_covered()))
    }

    /// What is wrong with a call that has an argument which the catalogue does not name.
    pub fn unnamed_argument(&self, message: &Message) -> Option<String> {
        let Ask::Tool(tool) = &message.ask else { return None };
        self.catalog()?.tool(tool)?.unnamed_among(message.arguments()?)
    }

    /// The operation of each call that needs a permission of its own, with that permission.
    pub fn operations<'a>(&'a self, route: &'a OperationId) -> impl Iterator<Item = (OperationId, &'a Permission)> {
        let tools = self.tools.iter().map(|(name, it)| (if name == OTHER_TOOLS { "tools/call" } else { name }, it));
        let of_kind = |needs: &'a Option<Needs>, methods: &'static [&'static str]| {
            let unlisted = methods.iter().filter(|method| !self.methods.contains_key(**method));
            unlisted.filter_map(move |method| Some((*method, needs.as_ref()?)))
        };
        let kinds = of_kind(&self.resources, RESOURCE_METHODS).chain(of_kind(&self.prompts, PROMPT_METHODS));
        let listed = self.methods.iter().map(|(name, it)| (name.as_str(), it));
        tools.chain(kinds).chain(listed).filter_map(move |(name, needs)| Some((operation(route, name)?, &needs.0)))
    }

    /// A lenient server would take `Drop_Table ` for a listed tool, which needs more than `*` does.
    fn is_another_tool(&self, tool: &str) -> bool {
        let loosely = |name: &str| fold_case(name).replace('-', "_");
        let tool_loosely = loosely(tool);
        is_name(tool) && !self.tools.keys().any(|listed| loosely(listed) == tool_loosely)
    }
}

impl Field for Option<McpRules> {
    const NAME: &'static str = "mcp";
    type Written = McpEntry;

    fn check(written: &Spanned<McpEntry>, scope: &mut Scope<'_>) -> Self {
        let entry = &written.value;
        entry.report_unknown_fields(scope.mistakes);
        let can_connect = |it: &Permission| !it.asks_for_approval() && !it.conditions.reads(Variable::Args);
        match scope.access? {
            Access::Protected(connect) if connect.only_permission().is_some_and(can_connect) => {}
            _ if scope.is_inherited::<Self>() => return None,
            _ => scope.mistakes.add(
                written.referenced,
                "a route with `mcp` needs a `permission` to connect and list, with no `approval` and no `access`, \
                 and no rule on `args`",
            ),
        }
        let scopes = items(&entry.scopes).iter().map(|name| name.value.clone()).collect();
        if let Some(audience) = entry.audience.as_ref().filter(|_| entry.resource.is_none()) {
            scope.mistakes.add(audience.referenced, "`audience` stands in for `resource` in tokens; add `resource`");
        }
        let audience = entry.audience.as_ref().map(|text| text.value.clone());
        let resource = entry.resource.as_ref().and_then(|text| resource(text, scope));
        let tools = listed(&entry.tools, scope, |name| name == OTHER_TOOLS);
        if entry.catalog.is_none() {
            refuse_weak_star(entry, &tools, scope);
        }
        Some(McpRules {
            resource: resource.map(|resource| resource.with_audience(audience.clone())),
            audience,
            scopes,
            catalog: catalog(entry, scope),
            tools,
            resources: entry.resources.as_ref().and_then(|name| scope.permission(name)).map(Needs),
            prompts: entry.prompts.as_ref().and_then(|name| scope.permission(name)).map(Needs),
            methods: methods(entry, scope),
        })
    }
}

fn resource(text: &Text, scope: &mut Scope<'_>) -> Option<Resource> {
    let resource: Resource = scope.mistakes.parse(text)?;
    if scope.path?.to_string() != resource.path() {
        return scope.mistakes.instead(text.referenced, "`resource` must end in the route's path, with no parameter");
    }
    Some(resource)
}

fn catalog(entry: &McpEntry, scope: &mut Scope<'_>) -> Option<NamedCatalog> {
    let written = entry.catalog.as_ref()?;
    let found = scope.catalogs.get(&scope.directory.join(&written.value)).cloned();
    let tools = scope.mistakes.check(written, |_| found.unwrap_or_else(|| Err("it was not read".to_owned())))?;
    // A misspelt name would leave the real tool to `*`.
    for name in tool_names(entry).filter(|name| name.value != OTHER_TOOLS && tools.tool(&name.value).is_none()) {
        let (tool, file) = (quoted(&name.value), quoted(&written.value));
        scope.mistakes.add(name.referenced, format!("{file} has no tool {tool}; correct the name, or remove this"));
    }
    Some(NamedCatalog { name: written.value.clone(), tools })
}

/// A server can reach one tool by other names: FastMCP has hashed aliases, and a `call_tool`.
fn refuse_weak_star(entry: &McpEntry, tools: &BTreeMap<String, Needs>, scope: &mut Scope<'_>) {
    let Some((star, at)) = tools.get(OTHER_TOOLS).zip(tool_names(entry).find(|it| it.value == OTHER_TOOLS)) else {
        return;
    };
    if let Some((tool, _)) = tools.iter().find(|(_, listed)| !star.0.asks_as_much_as(&listed.0)) {
        let fix = "add a `catalog`, which fixes the names (`tollbook routes from-mcp URL` writes one), \
                   or list each tool in place of `\"*\"`";
        let found =
            format!("`\"*\"` asks less than {} does, and a server may run a tool by another name", quoted(tool));
        scope.mistakes.add(at.referenced, format!("{found}; {fix}"));
    }
}

fn tool_names(entry: &McpEntry) -> impl Iterator<Item = &Text> {
    entry.tools.iter().flat_map(|tools| tools.value.keys())
}

fn methods(entry: &McpEntry, scope: &mut Scope<'_>) -> BTreeMap<String, Needs> {
    for name in entry.methods.iter().flat_map(|methods| methods.value.keys()).filter(|it| it.value == "tools/call") {
        scope.mistakes.add(name.referenced, "tools go under `tools`, where `\"*\"` stands for those not listed");
    }
    listed(&entry.methods, scope, |_| false)
}

fn listed(
    written: &Option<Spanned<HashMap<Text, Text>>>,
    scope: &mut Scope<'_>,
    is_special: impl Fn(&str) -> bool,
) -> BTreeMap<String, Needs> {
    let entries = written.iter().flat_map(|written| &written.value);
    let checked = entries.filter_map(|(name, permission)| {
        let (permission, route) = (scope.permission(permission), scope.operation);
        let name = scope.mistakes.check(name, |name| match route {
            _ if is_special(name) => Ok(name.to_owned()),
            _ if !is_name(name) => {
                Err("a tool's or method's name has ASCII letters, digits, '_', '-', '.', ':' or '/'")
            }
            Some(route) if operation(route, name).is_none() => {
                Err("the operation and this name are over 127 characters together; shorten the operation")
            }
            _ => Ok(name.to_owned()),
        });
        Some((name?, Needs(permission?)))
    });
    checked.collect()
}

pub fn is_name(name: &str) -> bool {
    (1..=128).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.:/".contains(&b))
}

/// Such as `db:drop_table` or `db:resources.read`.
fn operation(route: &OperationId, name: &str) -> Option<OperationId> {
    format!("{route}:{}", name.replace('/', ".")).parse().ok()
}
