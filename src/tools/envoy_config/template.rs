//! Fills `${name}` in a YAML template.

use std::slice;

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// A value that is longer than this is laid out on several lines.
const MAX_LINE_BYTES: usize = 100;

/// Each value is written as JSON, which YAML reads as just that value whatever text it holds.
/// `- ${name...}` becomes an item for each element of a list. Values are never searched for
/// placeholders.
pub fn fill(template: &str, values: &[(&str, Value)]) -> Result<String> {
    let mut filled = String::new();
    for line in template.lines() {
        let Some((before, rest)) = line.split_once("${") else {
            filled.extend([line, "\n"]);
            continue;
        };
        let (placeholder, after) = rest.split_once('}').context("the template has an unclosed placeholder")?;
        let name = placeholder.trim_end_matches("...");
        let (_, value) = values
            .iter()
            .find(|(known, _)| *known == name)
            .with_context(|| format!("the template has an unknown placeholder, {name}"))?;
        let items = value.as_array().filter(|_| name != placeholder).map_or(slice::from_ref(value), Vec::as_slice);
        let indent = before.len() - before.trim_start_matches([' ', '-']).len() + 2;
        for item in items {
            filled.extend([before, &laid_out(item, indent), after, "\n"]);
        }
    }
    Ok(filled)
}

fn laid_out(value: &Value, indent: usize) -> String {
    let one_line = value.to_string();
    let (open, members, close): (_, Vec<_>, _) = match value {
        _ if one_line.len() <= MAX_LINE_BYTES => return one_line,
        Value::Array(items) => ('[', items.iter().map(|item| laid_out(item, indent + 2)).collect(), ']'),
        Value::Object(fields) => {
            let field = |(name, value): (&String, _)| format!("{}: {}", json!(name), laid_out(value, indent + 2));
            ('{', fields.iter().map(field).collect(), '}')
        }
        _ => return one_line,
    };
    let new_line = format!("\n{:indent$}", "");
    format!("{open}{new_line}{}{close}", members.join(&format!(",{new_line}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_value() {
        let hostile = "x\"\nadmin: ${b} # '\\";
        let filled = fill("a: ${a}\nb: ${b}\n", &[("a", hostile.into()), ("b", Value::Null)]).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&filled).unwrap(), json!({ "a": hostile, "b": null }));
    }

    #[test]
    fn a_long_list_is_spliced_in_and_reads_back_the_same() {
        let long = json!({ "text": "a\n- b ".repeat(30), "list": [{ "more": "c".repeat(120) }, []] });
        let values = [("items", json!([long, 2])), ("one", long.clone())];
        let filled = fill("a:\n  - 1\n  - ${items...}\n  - b: ${one}\n", &values).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&filled).unwrap(), json!({ "a": [1, long, 2, { "b": long }] }));
    }
}
