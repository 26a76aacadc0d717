//! The step from JSON to CEL, against serde_json and against exact decimals.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::super::reads::Part;
use super::*;
use crate::domain::properties::seeded;

const NAMES: &[&str] = &["a", "b", "c"];

fn documents() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..4_u8).prop_map(Value::from),
        select(&["a", "b", "é\"\n𝄞"][..]).prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(3, 20, 3, |inner| {
        let members = prop::collection::vec((select(NAMES), inner.clone()), 0..4);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), members.prop_map(Value::from_iter)]
    });
    prop::collection::vec((select(NAMES), value), 0..5).prop_map(Value::from_iter)
}

fn rules() -> impl Strategy<Value = String> {
    const FORMS: &[&str] = &[
        "has(P.a)",
        "P == 1",
        "P != 'a'",
        "size(P) > 1",
        "'a' in P",
        "1 in P",
        "args.a in P",
        "P.all(x, has(x.b))",
        "P.exists(x, x == 'b')",
        "keys(P).exists(x, P[x] == 2)",
        "'a' in keys(P)",
        "P.?b.orValue(0) < 2",
        "P == args.b",
        "type(P) == double",
        "size(P.filter(x, x.a == 1)) == 1",
        "(true ? P : args).c == 3",
        "P.exists(x, x.exists(y, size(y) == 1))",
    ];
    let path = prop::collection::vec(select(&[".a", ".b", "['c']", "[0]", "[1]"][..]), 0..3);
    let test = (select(FORMS), path).prop_map(|(form, steps)| form.replace('P', &format!("args{}", steps.concat())));
    prop::collection::vec(test, 1..3).prop_map(|tests| tests.join(" || "))
}

fn to_json(value: &cel::Value) -> Value {
    match value {
        cel::Value::Map(map) => map.map.iter().map(|(name, value)| (name.to_string(), to_json(value))).collect(),
        cel::Value::List(items) => items.iter().map(to_json).collect(),
        cel::Value::String(text) => json!(**text),
        cel::Value::Float(number) => json!(*number as u8),
        cel::Value::Bool(flag) => json!(flag),
        _ => Value::Null,
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_document_is_read_as_an_ordinary_parser_reads_it(document in documents()) {
        let text = format!("{document:#}");
        let value = json::read(text.as_bytes(), Part::WHOLE, &[], false).unwrap();
        prop_assert_eq!(to_json(&cel::Value::try_from(value.as_ref()).unwrap()), document);
    }

    #[test]
    fn a_damaged_document_is_never_read_unless_an_ordinary_parser_reads_it(
        document in documents(), place: prop::sample::Index, byte in select(&b"{}[],:\"\\ 0-.ex\0\xff"[..]), is_added: bool,
    ) {
        let mut text = document.to_string().into_bytes();
        let place = place.index(text.len());
        if is_added { text.insert(place, byte) } else { text[place] = byte }
        for part in [Part::WHOLE, Part::NOTHING] {
            prop_assert!(json::read(&text, part, &[], false).is_err() || serde_json::from_slice::<Value>(&text).is_ok());
        }
    }

    #[test]
    fn what_is_skipped_changes_no_verdict(rule in rules(), documents in prop::collection::vec(documents(), 10)) {
        let [rule, everything] = [&rule, "[args]"].map(|source| Expression::compile(source).unwrap());
        for text in documents.iter().map(Value::to_string) {
            let shown = Shown { args: Args::Body(text.as_bytes()), ..Shown::default() };
            let variables = Variables { shown: &shown, subject: "", role: "", project: "" };
            let verdict = |read| conditions(&[&rule, read]).evaluation(variables).verdict(&rule).word();
            prop_assert_eq!(verdict(&rule), verdict(&everything), "{}", text);
        }
    }

    #[test]
    fn a_second_spelling_of_a_name_that_is_read_is_refused(name in "[a-z]{2,6}", capital in 0..7_usize, is_first: bool) {
        let spell = |(place, letter): (usize, char)| if place == capital { letter.to_ascii_uppercase() } else { letter };
        let mut members = [format!(r#""{name}": 1"#), format!(r#""{}": 2"#, String::from_iter(name.char_indices().map(spell)))];
        members.rotate_left(is_first.into());
        let verdict = on_body(&format!("args.o['{name}'] > 0"), &format!(r#"{{"o": {{{}}}}}"#, members.join(",")));
        prop_assert_eq!(verdict.word(), "ambiguous");
    }

    #[test]
    fn fifteen_digits_are_read_exactly_and_a_far_digit_more_is_refused(
        digits in 1..1_000_000_000_000_000_u64, power in -30..0_i32, last in 1..10_u8,
    ) {
        let read = number::exact(&format!("{digits}e{power}"));
        prop_assert_eq!(number::exact(&format!("{digits}.000E{power}")), read);
        prop_assert_eq!(format!("{:.*}", -power as usize, read.unwrap()).replace('.', "").parse(), Ok(digits));
        prop_assert_eq!(number::exact(&format!("{digits}.00000000000000000{last}e{power}")), None);
    }
}
