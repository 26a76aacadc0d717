//! The input is a rule on one line, and then a body, which is the query too. What the gate skips must not matter:
//! a rule that is true is still true of the document as an ordinary parser reads it, and when all of that is read.

#![no_main]

use tollbook_fuzz::rules::{Args, Condition, Conditions, Expression, Kind, Shown, Variables, Verdict};

fn verdict(rule: &Expression, also_read: Option<&Expression>, shown: &Shown<'_>) -> Verdict {
    let variables = Variables { shown, subject: "agent:bot", role: "viewer", project: "p" };
    let condition =
        |it: &Expression| Condition { name: "".into(), kind: Kind::Require, expression: it.clone(), message: None };
    Conditions::new([rule].into_iter().chain(also_read).map(condition).collect()).evaluation(variables).verdict(rule)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let (Some(Ok(rule)), Some(body)) = (parts.next().map(str::from_utf8), parts.next()) else { return };
    let Ok(rule) = Expression::compile(rule) else { return };
    let now = Some(std::time::UNIX_EPOCH);
    verdict(&rule, None, &Shown { query: &String::from_utf8_lossy(body), now, ..Shown::default() });

    let shown = |body| Shown { args: Args::Body(body), now, ..Shown::default() };
    // A loop over a map takes its names in any order.
    if verdict(&rule, None, &shown(body)) != Verdict::True
        || ["map", "filter"].iter().any(|it| rule.source().contains(it))
    {
        return;
    }
    // The gate skips a number out of range, or half a surrogate pair, that no rule reads.
    let Ok(parsed) = serde_json::from_slice::<serde_json::Value>(body) else { return };
    let (plain, everything) = (parsed.to_string(), Expression::compile("[args]").unwrap());
    for body in [body, plain.as_bytes()] {
        assert_ne!(verdict(&rule, Some(&everything), &shown(body)), Verdict::False);
    }
});
