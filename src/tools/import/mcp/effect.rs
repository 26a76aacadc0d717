//! What a tool may do, by its server's hints, and where those are not believed.

use serde_json::Value;

use crate::mcp::catalog::Tool;

const PLACES: &[&str] =
    &["file", "files", "filename", "filenames", "filepath", "path", "paths", "dir", "directory", "folder"];
const OUTPUTS: &[&str] = &["out", "output", "dest", "destination", "save", "export", "download"];
const WRITING: &[&str] = &[
    "save",
    "saves",
    "saved",
    "saving",
    "write",
    "writes",
    "written",
    "writing",
    "overwrite",
    "overwritten",
    "export",
    "exported",
    "store",
    "dump",
];
const OUTPUTS_IN_PROSE: &[&str] = &["output", "destination"];
const READING: &[&str] = &["read", "reads", "open", "load", "search", "find", "view", "match", "filter"];
const CALLING: &[&str] = &["call", "calls", "invoke", "invokes", "execute", "executes", "exec", "run", "runs", "batch"];

/// From the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    Write,
    Destroy,
}

impl Effect {
    /// Also says why, where that is more than the hints claim. As in the specification, a tool that says nothing is
    /// taken to be destructive.
    pub fn of(tool: &Tool) -> (Self, Option<&'static str>) {
        let hint = |name| tool.definition.get("annotations")?.get(name)?.as_bool();
        let (is_read_only, is_destructive) = (hint("readOnlyHint") == Some(true), hint("destructiveHint"));
        let if_it_writes = if is_destructive == Some(false) { Self::Write } else { Self::Destroy };
        let claimed = if is_read_only { Self::Read } else { if_it_writes };
        let (least, why) = match Words::of(tool) {
            words if words.calls_tools() => (Self::Destroy, "it may call other tools"),
            _ if is_destructive == Some(true) => (Self::Destroy, "it also calls itself destructive"),
            words if words.writes_a_file() => (if_it_writes, "it may write to a file that the caller names"),
            _ => (Self::Read, ""),
        };
        (claimed.max(least), (least > claimed).then_some(why))
    }
}

/// How a tool speaks of itself, or of one of its arguments.
struct Named {
    name: Vec<String>,
    description: Vec<String>,
}

struct Words {
    tool: Named,
    /// At any depth.
    arguments: Vec<Named>,
}

impl Words {
    fn of(tool: &Tool) -> Self {
        let (mut arguments, mut left) = (Vec::new(), Vec::from_iter(tool.definition.get("inputSchema")));
        while let Some(schema) = left.pop() {
            let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
            let is_flag_or_number =
                |it: &Value| ["boolean", "integer", "number"].iter().any(|kind| it["type"] == *kind);
            arguments
                .extend(properties.filter(|(_, it)| !is_flag_or_number(it)).map(|(name, it)| Named::new(name, it)));
            left.extend(schema.as_object().into_iter().flat_map(|members| members.values()));
            left.extend(schema.as_array().into_iter().flatten());
        }
        Self { tool: Named::new(&tool.name, &tool.definition), arguments }
    }

    fn calls_tools(&self) -> bool {
        let takes = |names: &[&str]| self.arguments.iter().any(|it| names.contains(&it.name.concat().as_str()));
        let names_a_tool = takes(&["tool", "toolname", "toolid", "toolslug", "tools"]);
        let is_named_so = has(&self.tool.name, CALLING) && has(&self.tool.name, &["tool", "tools"]);
        let described = self.tool.description.iter().map(String::as_str);
        let described: Vec<_> = described.filter(|word| !["a", "any", "other", "another"].contains(word)).collect();
        let says_so =
            described.windows(2).any(|pair| matches!(pair, [verb, "tool" | "tools"] if CALLING.contains(verb)));
        is_named_so
            || (says_so && !self.arguments.is_empty())
            || (names_a_tool && (takes(&["args", "params", "parameters", "input"]) || has(&self.tool.name, CALLING)))
            || (takes(&["arguments"]) && (names_a_tool || takes(&["name"])))
    }

    fn writes_a_file(&self) -> bool {
        let Self { tool, arguments } = self;
        arguments.iter().any(|Named { name, description }| {
            let is_place = has(name, PLACES) || (has(name, OUTPUTS) && has(description, PLACES));
            let says = |words| has(description, words) || has(&tool.name, words);
            // A bare `filename` is as often written as read.
            let is_unexplained = name.concat().contains("filename") && !says(READING);
            let tool_writes = description.is_empty() && has(&tool.description, WRITING);
            (is_place
                && (has(name, OUTPUTS)
                    || says(WRITING)
                    || has(description, OUTPUTS_IN_PROSE)
                    || is_unexplained
                    || tool_writes))
                || ["outfile", "saveas", "saveto", "writeto"].contains(&name.concat().as_str())
        })
    }
}

impl Named {
    fn new(name: &str, definition: &Value) -> Self {
        Self { name: words(name), description: words(definition["description"].as_str().unwrap_or_default()) }
    }
}

/// In lower case. `outputPath` is two.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for c in text.chars() {
        spaced.extend((follows_lower && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        follows_lower = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn has(words: &[String], any_of: &[&str]) -> bool {
    words.iter().any(|word| any_of.contains(&word.as_str()))
}
