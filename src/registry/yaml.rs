//! Reading YAML within bounds, so that aliases cannot blow a small file up.

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, Location, MessageFormatter, NonFiniteFloatPolicy, Options, UserMessageFormatter,
};

use super::mistake::Mistakes;

/// These count what aliases expand to, as well as what is written out. They grow with a larger file.
const MAX_NODES: usize = 4_000_000;
const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;

/// What web pages and word processors indent with.
pub const NO_BREAK_SPACE: char = '\u{a0}';

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Mistakes> {
    serde_saphyr::from_str_with_options(text, options(text)).map_err(|error| mistake(&error, text))
}

/// For files that other tools wrote: `seed` sees repeated keys, and says where they matter.
pub fn parse_loosely<'t, S: DeserializeSeed<'t>>(text: &'t str, seed: S) -> Result<S::Value, Mistakes> {
    let mut options = options(text);
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.ignore_binary_tag_for_string = true;
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| seed.deserialize(yaml))
        .map_err(|error| mistake(&error, text))
}

fn options(text: &str) -> Options {
    let max_nodes = MAX_NODES.max(text.len() / 4);
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: max_nodes,
            max_events: 2 * max_nodes,
            max_total_scalar_bytes: MAX_TEXT_BYTES.max(text.len()),
            // One anchor that every route uses is ordinary.
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        // As in YAML 1.2, `no` and `on` are words; and an example's `.inf` is no reason to stop.
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    }
}

fn mistake(error: &Error, text: &str) -> Mistakes {
    let at = error.location().unwrap_or(Location::UNKNOWN);
    let mut message = describe(error.original_error());
    let has_false_space =
        |line: &str| line.trim_start_matches([' ', '-']).starts_with(NO_BREAK_SPACE) || line.contains(":\u{a0}");
    let so_far = (1..=at.line() + 1).zip(text.lines());
    if let Some((number, _)) = so_far.filter(|(_, line)| has_false_space(line)).last() {
        message += &format!("; line {number} has a non-breaking space (U+00A0) where YAML needs a plain one");
    }
    if text.trim_start().starts_with("```") {
        message += "; the text is in a Markdown code fence, so remove the lines that start with ```";
    }
    let mut mistakes = Mistakes::default();
    mistakes.add(at, message);
    mistakes
}

fn describe(error: &Error) -> String {
    match error {
        Error::NullIntoString { .. } => "this has no value; give it one, or remove it".to_owned(),
        Error::Unexpected { expected: "sequence start", .. } => {
            "this should be a list, such as `[a, b]` or `[]`".to_owned()
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            "this should be a mapping of `name: value` pairs".to_owned()
        }
        Error::Unexpected { expected: "string scalar", .. } => {
            "this should be one value, not a list or a mapping".to_owned()
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "the document is too large or too deeply nested once its aliases are expanded".to_owned()
        }
        _ => UserMessageFormatter.format_message(error).into_owned(),
    }
}
