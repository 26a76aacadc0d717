//! A server's tools as someone reviewed them: a saved answer to `tools/list`.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::{Json, Object};
use crate::support::terminal::{printable, quoted, safe};

pub const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;
/// Of all the tools, with no white space. A listing is one page, since many clients ask for no second.
const MAX_LISTING_BYTES: usize = 2 * 1024 * 1024;
const MAX_SCHEMA_PARTS: usize = 1_000;
const MAX_SHOWN_CHARS: usize = 2_000;

#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    /// In the file's order.
    tools: Vec<Tool>,
    places: HashMap<String, usize>,
    /// Its last page has a `nextCursor`.
    pub is_partial: bool,
}

#[derive(Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub definition: Value,
    /// The same, as it is sent.
    text: String,
    /// The arguments that its schema names. `None` where that asks for further properties.
    arguments: Option<BTreeSet<String>>,
}

/// One difference between two catalogues.
pub struct Change<'c> {
    pub tool: &'c str,
    what: String,
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tool {}: {}", safe(self.tool), self.what)
    }
}

impl Catalog {
    /// `text` is one or more pages, each a JSON-RPC response or its `result`. An error says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut catalog, no_listing) =
            (Self::default(), "it is no result of tools/list, which has a list of `tools`, each with a `name`");
        if text.trim().is_empty() {
            return Err("it is empty, so it names no tool".to_owned());
        }
        for page in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let page = page.map_err(|error| not_json(text, &error))?.get();
            // Of a key that is there twice, a reviewer may read the one that is not sent.
            Json::parse(page.as_bytes()).map_err(|why| why.to_string())?;
            let page: Value = serde_json::from_str(page).map_err(|error| format!("it is not JSON ({error})"))?;
            let page = page.get("result").unwrap_or(&page);
            catalog.is_partial = page.get("nextCursor").is_some_and(|cursor| !cursor.is_null());
            for definition in page.get("tools").and_then(Value::as_array).ok_or(no_listing)? {
                catalog.add(definition.get("name").and_then(Value::as_str).ok_or(no_listing)?, definition)?;
            }
        }
        if catalog.tools.iter().map(|tool| tool.text.len()).sum::<usize>() > MAX_LISTING_BYTES {
            return Err(format!("its tools are over {MAX_LISTING_BYTES} bytes together; keep only those in use"));
        }
        Ok(catalog)
    }

    fn add(&mut self, name: &str, definition: &Value) -> Result<(), String> {
        match self.tool(name) {
            Some(earlier) if earlier.definition == *definition => {}
            Some(_) => return Err(format!("it has two tools named {}; keep one", quoted(name))),
            None => {
                self.places.insert(name.to_owned(), self.tools.len());
                self.tools.push(Tool {
                    name: name.to_owned(),
                    text: definition.to_string(),
                    arguments: named_properties(definition.get("inputSchema").unwrap_or(&Value::Null)),
                    definition: definition.clone(),
                });
            }
        }
        Ok(())
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.get(*self.places.get(name)?)
    }

    /// Why clients would refuse a listing that is made from this.
    pub fn check_schemas(&self) -> Result<(), String> {
        let lacks_schema = |tool: &&Tool| !tool.definition.get("inputSchema").is_some_and(Value::is_object);
        self.tools.iter().find(lacks_schema).map_or(Ok(()), |tool| {
            Err(format!(
                "the tool {} has no `inputSchema`; save the tools as the server lists them",
                quoted(&tool.name)
            ))
        })
    }

    /// The result of `tools/list`. It depends on the caller, so no shared cache may keep it.
    pub fn listing(&self, mut is_shown: impl FnMut(&Tool) -> bool) -> String {
        let tools: Vec<_> = self.tools.iter().filter(|tool| is_shown(tool)).map(|tool| tool.text.as_str()).collect();
        format!(r#"{{"resultType":"complete","ttlMs":0,"cacheScope":"private","tools":[{}]}}"#, tools.join(","))
    }

    /// As a file to review. A character that a model would read, and a person not see, is written as an escape.
    pub fn to_file(&self) -> String {
        let tools: Vec<_> = self.tools.iter().map(|tool| &tool.definition).collect();
        let mut file = String::new();
        for c in format!("{:#}\n", json!({ "tools": tools })).chars() {
            if c.is_ascii() || safe(c.encode_utf8(&mut [0; 4])).chars().eq([c]) {
                file.push(c);
            } else {
                c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(file, "\\u{unit:04x}"));
            }
        }
        file
    }

    pub fn changes_to<'c>(&'c self, new: &'c Self) -> Vec<Change<'c>> {
        let mut changes = Vec::new();
        for Tool { name, definition, .. } in &new.tools {
            let mut note = |what| changes.push(Change { tool: name, what });
            match self.tool(name) {
                Some(old) => compare("", Some(&old.definition), Some(definition), &mut note),
                None => note(format!("added, described as {}", shown(definition.get("description")))),
            }
        }
        let removed = self.tools.iter().filter(|tool| new.tool(&tool.name).is_none());
        changes.extend(removed.map(|tool| Change { tool: &tool.name, what: "removed".to_owned() }));
        changes
    }
}

impl Tool {
    /// Whether it takes an argument that `other` does not.
    pub fn takes_more_than(&self, other: &Self) -> bool {
        other
            .arguments
            .as_ref()
            .is_some_and(|theirs| self.arguments.as_ref().is_none_or(|ours| !ours.is_subset(theirs)))
    }

    /// What is wrong with the first argument that the schema does not name, in words for the caller.
    pub fn unnamed_among(&self, given: &Object) -> Option<String> {
        let named = self.arguments.as_ref()?;
        let unnamed = given.keys().find(|name| !named.contains(*name))?;
        let named: Vec<_> = named.iter().map(|name| quoted(name)).collect();
        let takes = if named.is_empty() { "none".to_owned() } else { named.join(", ") };
        Some(format!("the tool has no argument {}; it takes {takes}", quoted(unnamed)))
    }
}

/// The properties that a JSON Schema names for its object, in any of its parts. `None` if a part asks for others.
fn named_properties(root: &Value) -> Option<BTreeSet<String>> {
    let (mut names, mut parts) = (BTreeSet::new(), vec![root]);
    // A `$ref` can lead in a circle.
    for next in 0..MAX_SCHEMA_PARTS {
        let Some(part) = parts.get(next).copied() else { break };
        let members = |key| part.get(key).and_then(Value::as_object).into_iter().flatten();
        let items = |key| part.get(key).and_then(Value::as_array).into_iter().flatten();
        let asks_for = |key| part.get(key).is_some_and(|further| further.is_object() || *further == true);
        if asks_for("additionalProperties")
            || asks_for("unevaluatedProperties")
            || members("patternProperties").count() > 0
        {
            return None;
        }
        names.extend(members("properties").map(|(name, _)| name.clone()));
        names.extend(items("required").filter_map(Value::as_str).map(str::to_owned));
        parts.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(items));
        parts.extend(["then", "else"].into_iter().filter_map(|key| part.get(key)));
        parts.extend(members("dependentSchemas").map(|(_, schema)| schema));
        parts.extend(part.get("$ref").and_then(|target| root.pointer(target.as_str()?.strip_prefix('#')?)));
        parts.truncate(MAX_SCHEMA_PARTS);
    }
    Some(names)
}

fn compare(path: &str, old: Option<&Value>, new: Option<&Value>, note: &mut impl FnMut(String)) {
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{path}.{}", safe(key)), old.get(key), new.get(key), note);
            }
        }
        _ => note(format!("{}: {} -> {}", path.trim_start_matches('.'), shown(old), shown(new))),
    }
}

fn shown(value: Option<&Value>) -> String {
    value.map_or_else(|| "nothing".to_owned(), |value| printable(&value.to_string(), MAX_SHOWN_CHARS))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_names_the_properties_of_all_its_parts() {
        let names = |schema: Value| named_properties(&schema).map(|names| Vec::from_iter(names).join(" "));
        let parts = json!({
            "properties": {"a": {"properties": {"inner": {}}, "additionalProperties": true}},
            "anyOf": [{"$ref": "#/$defs/b"}, {"$ref": "#"}, {"required": ["c"]}],
            "$defs": {"b": {"properties": {"b": {}}}, "unused": {"properties": {"d": {}}}},
        });
        assert_eq!(names(parts).as_deref(), Some("a b c"));
        assert_eq!(names(json!({"additionalProperties": false})).as_deref(), Some(""));
        for open in [json!({"additionalProperties": {}}), json!({"allOf": [{"patternProperties": {"^x": {}}}]})] {
            assert_eq!(names(open), None);
        }
    }

    #[test]
    fn the_file_shows_invisible_text_and_reads_back_the_same() {
        let catalog = Catalog::parse(&json!({"tools": [{"name": "a", "title": "é\u{e0041}"}]}).to_string()).unwrap();
        assert!(catalog.to_file().contains(r"é\udb40\udc41"), "{}", catalog.to_file());
        assert_eq!(Catalog::parse(&catalog.to_file()).unwrap(), catalog);
    }

    #[test]
    fn anything_else_is_named() {
        for (text, cause) in [
            ("data: {}", "event stream"),
            ("Here:\n```json\n{}\n```", "Markdown fence"),
            ("{\n  // all\n}", "no comments"),
            (r#"{"error":{}}"#, "no result"),
            (r#"{"tools":[{"name":"a","title":"b","title":"c"}]}"#, "a key twice"),
            (r#"{"tools":[{"name":"a"},{"name":"a","title":"b"}]}"#, "two tools named `a`"),
            ("", "no tool"),
        ] {
            assert!(Catalog::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
