//! A permission's `require` and `approval_unless`: an expression, a `{rule, message}`, or a list of either.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::file::PermissionEntry;
use super::mapping::{Text, mapping};
use super::mistake::Mistakes;
use crate::domain::approval::ApprovalRule;
use crate::rules::{Condition, Expression, Kind};

/// Of each kind. What they came to must fit an audit row.
const MAX_CONDITIONS: usize = 8;
const MAX_MESSAGE_BYTES: usize = 500;

mapping!(ConditionEntry, "a condition" {
    rule: String,
    message: String,
});

#[derive(Clone)]
pub enum Written {
    Rule(String),
    Entry(ConditionEntry),
    List(Vec<Spanned<Written>>),
}

/// `source` is the file's text.
pub fn check(name: &str, entry: &PermissionEntry, source: &str, mistakes: &mut Mistakes) -> Vec<Condition> {
    let approval = entry.approval.as_ref().map(|rule| rule.value.parse());
    if let (Some(unless), None | Some(Ok(ApprovalRule::Never))) = (&entry.approval_unless, approval) {
        let fix = "add `approval: agents` or `approval: everyone`, or use `require` to refuse instead";
        mistakes.add(unless.referenced, format!("`approval_unless` has no approval to waive; {fix}"));
    }
    let mut conditions = Vec::new();
    for (kind, written) in [(Kind::Require, &entry.require), (Kind::ApprovalUnless, &entry.approval_unless)] {
        let Some(written) = written else { continue };
        let listed = if let Written::List(listed) = &written.value { listed } else { std::slice::from_ref(written) };
        if !(1..=MAX_CONDITIONS).contains(&listed.len()) {
            mistakes.add(written.referenced, format!("`{}` lists 1 to {MAX_CONDITIONS} conditions", kind.field()));
        }
        for (number, one) in (1..).zip(listed.iter().take(MAX_CONDITIONS)) {
            let place = if listed.len() > 1 { format!(".{number}") } else { String::new() };
            let name = format!("{name}.{}{place}", kind.field());
            let checked = condition(one, source, mistakes);
            conditions.extend(checked.map(|(expression, message)| Condition { name, kind, expression, message }));
        }
    }
    conditions
}

fn condition(
    written: &Spanned<Written>,
    source: &str,
    mistakes: &mut Mistakes,
) -> Option<(Expression, Option<String>)> {
    let entry = match &written.value {
        Written::Rule(rule) => {
            let rule = Spanned::new(rule.clone(), written.referenced, written.defined);
            return Some((expression(&rule, source, mistakes)?, None));
        }
        Written::Entry(entry) => entry,
        Written::List(_) => return mistakes.instead(written.referenced, "a condition is one expression, not a list"),
    };
    entry.report_unknown_fields(mistakes);
    let message = entry.message.as_ref().and_then(|text| message(text, mistakes));
    let Some(rule) = &entry.rule else {
        let fix = "put an expression that has `: ` in quotes";
        return mistakes.instead(written.referenced, format!("this condition needs `rule`, its expression; {fix}"));
    };
    Some((expression(rule, source, mistakes)?, message))
}

/// Words for a caller, on one line.
pub fn message(text: &Text, mistakes: &mut Mistakes) -> Option<String> {
    let message = text.value.split_whitespace().collect::<Vec<_>>().join(" ");
    match (1..=MAX_MESSAGE_BYTES).contains(&message.len()) && !message.contains(char::is_control) {
        true => Some(message),
        false => mistakes.instead(text.referenced, format!("a message is 1 to {MAX_MESSAGE_BYTES} bytes of text")),
    }
}

/// A mistake is placed where it is inside the expression, in the file whose text is `source`.
pub fn expression(text: &Text, source: &str, mistakes: &mut Mistakes) -> Option<Expression> {
    if follows_a_tag(text, source) {
        return mistakes
            .instead(text.defined, "YAML takes a leading `!` for a tag, and drops it; put the expression in quotes");
    }
    let compiled =
        Expression::compile(&text.value).map_err(|it| mistakes.add_within(text, it.at, source, it.message)).ok()?;
    for (question, at) in compiled.questions() {
        let name = crate::support::terminal::quoted(&question.permission);
        let unknown =
            format!("there is no permission {name}; another file's is SERVICE/NAME, or /NAME if it has no service");
        mistakes.refer_to(&question.permission, |mistakes| mistakes.add_within(text, *at, source, unknown));
    }
    Some(compiled)
}

/// Unquoted, `!has(args.force) && b` is `b` with a tag and an anchor, and `! a` is `a`.
fn follows_a_tag(text: &Text, source: &str) -> bool {
    let before = text.defined.span().byte_offset().and_then(|end| source.get(..usize::try_from(end).ok()?));
    let is_anchor_or_block = |word: &&str| word.starts_with(['&', '|', '>']);
    let word = before.unwrap_or_default().split_whitespace().rev().find(|word| !is_anchor_or_block(word));
    word.is_some_and(|word| word.trim_start_matches('[').starts_with('!') && word != "!!str" && !word.ends_with(','))
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WrittenVisitor)
    }
}

struct WrittenVisitor;

impl<'de> Visitor<'de> for WrittenVisitor {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an expression in quotes, `{rule: …, message: …}`, or a list of those")
    }

    fn visit_str<E: Error>(self, rule: &str) -> Result<Written, E> {
        Ok(Written::Rule(rule.to_owned()))
    }

    fn visit_bool<E: Error>(self, rule: bool) -> Result<Written, E> {
        Ok(Written::Rule(rule.to_string()))
    }

    /// A blank is a mistake, and never the lack of a condition.
    fn visit_unit<E: Error>(self) -> Result<Written, E> {
        self.visit_str("")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Written, A::Error> {
        ConditionEntry::deserialize(MapAccessDeserializer::new(map)).map(Written::Entry)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Written, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Written::List)
    }
}
