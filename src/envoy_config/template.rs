//! Fills `${name}` in a YAML template.

use anyhow::{Context, Result};
use serde_json::Value;

/// Each value is written as one line of JSON, which YAML reads as just that value whatever text it
/// holds. Values are never searched for placeholders.
pub fn fill(template: &str, values: &[(&str, Value)]) -> Result<String> {
    let mut pieces = template.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').context("the template has an unclosed placeholder")?;
        let (_, value) = values
            .iter()
            .find(|(known, _)| *known == name)
            .with_context(|| format!("the template has an unknown placeholder, {name}"))?;
        filled.push_str(&value.to_string());
        filled.push_str(rest);
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_stays_one_value() {
        let hostile = "x\"\nadmin: ${b} # '\\";
        let filled = fill("a: ${a}\nb: ${b}\n", &[("a", hostile.into()), ("b", Value::Null)]).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&filled).unwrap(), json!({ "a": hostile, "b": null }));
    }
}
