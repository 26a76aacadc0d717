mod properties;

use super::*;

fn conditions(expressions: &[&Expression]) -> Conditions {
    let condition =
        |it: &&Expression| Condition { name: "".into(), kind: Kind::Require, expression: (*it).clone(), message: None };
    Conditions::new(expressions.iter().map(condition).collect())
}

fn judge(rule: &str, shown: &Shown<'_>) -> Verdict {
    let rule = Expression::compile(rule).unwrap_or_else(|mistake| panic!("{rule}: {mistake:?}"));
    let variables = Variables { shown, subject: "agent:bot", role: "operator", project: "shop" };
    conditions(&[&rule]).evaluation(variables).verdict(&rule)
}

fn on_body(rule: &str, body: &str) -> Verdict {
    judge(rule, &Shown { args: Args::Body(body.as_bytes()), ..Shown::default() })
}

/// Each line is a verdict, a rule and an input, with ` ¦ ` between them.
fn check(table: &str, judge: impl Fn(&str, &str) -> Verdict) {
    let wrong = table.trim().lines().filter_map(|line| {
        let [expected, rule, input] = Vec::from_iter(line.split('¦').map(str::trim))[..] else { panic!("{line}") };
        Some(judge(rule, input)).filter(|found| found.word() != expected).map(|found| format!("{line}: {found:?}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn our_functions_are_declared() {
    functions::declare(&mut cel::Env::stdlib()).unwrap();
    let names = functions::FUNCTIONS.iter().flat_map(|(_, names)| *names).chain(&functions::OF_OPTIONALS);
    assert_eq!(Vec::from_iter(names.filter(|name| functions::ENVIRONMENT.function(name).is_none())), [&""; 0]);
}

#[test]
fn a_body_has_one_reading_or_is_refused() {
    let table = r#"
        true      ¦ args.amount <= 100 ¦ {"amount": 19.99, "seed": 1e400, "Note": 1, "note": "\ud800"}
        true      ¦ args.amount == 100 ¦ {"\u0061mount": 1.00e2}
        false     ¦ args.amount <= 100 ¦ {"amount": 100.01}
        error     ¦ args.amount <= 100 ¦ {"amount": "5"}
        error     ¦ args.amount <= 100 ¦ {"amount": null}
        error     ¦ args.amount <= 100 ¦ {}
        error     ¦ args.amount <= 100 ¦ {"amount": 5} {"amount": 500}
        error     ¦ args.amount <= 100 ¦ {"amount": 05}
        error     ¦ args.amount ¦ {"amount": 1}
        ambiguous ¦ args.amount <= 100 ¦ {"amount": 100.00000000000000001}
        ambiguous ¦ args.amount <= 100 ¦ {"amount": -1e400}
        ambiguous ¦ args.amount > 0 ¦ {"amount": 9007199254740993}
        ambiguous ¦ args.amount <= 100 ¦ {"amount": 1e-400}
        ambiguous ¦ args.amount <= 100 ¦ {"amount": 5, "\u0061mount": 500}
        ambiguous ¦ args.amount <= 100 ¦ {"amount": 5, "x": [{"a": 1, "a": 2}]}
        ambiguous ¦ args.amount <= 100 || true ¦ {"amount": 5, "AMOUNT": 500}
        true      ¦ args.amount <= 100 ¦ {"amount": 5, "x": {"AMOUNT": 500}}
        ambiguous ¦ !has(args.force) ¦ {"Force": true}
        ambiguous ¦ !has(args.force) ¦ {"force\u0000x": true}
        ambiguous ¦ !has(args.skip) ¦ {"ſKip": true}
        ambiguous ¦ !has(args.dry_run) ¦ {"dryRun": true}
        true      ¦ has(args.id) ¦ {"id": 1e400, "_id": 2}
        ambiguous ¦ !('force' in args) ¦ {"Force": true}
        ambiguous ¦ args['a-b'].c == 1 ¦ {"a-b": {"c": 1, "C": 2}}
        ambiguous ¦ !args.?force.orValue(false) ¦ {"FORCE": true}
        true      ¦ !args.?force.orValue(false) ¦ {}
        ambiguous ¦ args.all(name, name != 'force') ¦ {"Force": true}
        ambiguous ¦ !['force'].exists(name, name in args) ¦ {"Force": true}
        ambiguous ¦ args.items.all(it, !has(it.free)) ¦ {"items": [{}, {"Free": 1}]}
        ambiguous ¦ size(args.items.filter(it, has(it.free))) == 0 ¦ {"items": [{"Free": 1}]}
        ambiguous ¦ [args][0].n < 1 ¦ {"n": 0.10000000000000000001}
        true      ¦ args.items.all(args, args.n < 3) && size(args.items) == 2 ¦ {"items": [{"n": 1}, {"n": 2, "m": 1e999}]}
        true      ¦ args.items[1].n == 2 ¦ {"items": [{}, {"n": 2}]}
        error     ¦ !has(args.force) ¦ [{"force": true}]
        error     ¦ !has(args.options.force) ¦ {"options": "{\"force\": true}"}
    "#;
    check(table, on_body);
}

#[test]
fn another_type_is_an_error_and_never_merely_unequal() {
    let table = r#"
        error ¦ args.force != true ¦ {"force": "true"}
        error ¦ args.force != true ¦ {"force": 1}
        error ¦ !(args.id in [1, 2]) ¦ {"id": "1"}
        error ¦ !(args.id in {'1': true}) ¦ {"id": 1}
        error ¦ args.model != 'large' ¦ {"model": ["large"]}
        error ¦ !args.to.exists(it, it.endsWith('@evil.example')) ¦ {"to": {"address": "a@evil.example"}}
        error ¦ args.rows.all(row, !('admin' in row)) ¦ {"rows": [{"0": "admin"}]}
        true  ¦ keys(args.o) == ['a', 'b'] && 'o' in args && args.all(name, name == 'o') ¦ {"o": {"b": 1, "a": 2}}
        ambiguous ¦ !('force' in keys(args.o)) ¦ {"o": {"Force": true}}
        error ¦ int(args.n) <= 100 ¦ {"n": 100.9}
        true  ¦ int(args.n) == 250 && int(args.n / 100) == 2 ¦ {"n": 250.0}
        error ¦ args.ids != [1] ¦ {"ids": ["1"]}
        error ¦ args.?force != true ¦ {"force": true}
        true  ¦ args.a != null && args.b == null && args.a in [1, 'x'] ¦ {"a": "x", "b": null}
        true  ¦ args.o == {'k': [1]} && type(args.o.k[0]) == double ¦ {"o": {"k": [1.0]}}
        true  ¦ args.price * args.count + 1 == 8.5 && args.count / 2 == 1.5 && args.count % 2 == 1 ¦ {"price": 2.5, "count": 3}
        true  ¦ args.a + 'b' == 'ab' && 7 / 2 == 3 && args.l.map(x, x + 1) == [2] ¦ {"a": "a", "l": [1]}
        error ¦ !(args.a / args.b > 1) ¦ {"a": 0, "b": 0}
        error ¦ !(double(args.a) > 1) ¦ {"a": "NaN"}
        true  ¦ args.to.matches('^[a-z]+@example[.]com$') && matches(args.to.upperAscii(), 'ADA') ¦ {"to": "ada@example.com"}
        false ¦ args.to.matches('^[a-z]+$') ¦ {"to": "a\nb"}
    "#;
    check(table, on_body);
}

#[test]
fn a_query_has_one_reading_or_is_refused() {
    let table = "
        true      ¦ int(query.limit) <= 100 && query.q == 'a b&' ¦ limit=5&%71=a+b%26&&other=%ff
        true      ¦ query['filter[state]'] == 'open' ¦ filter%5Bstate%5D=open&filter[by]=me
        true      ¦ double(query.amount) == 19.99 ¦ amount=19.99
        error     ¦ double(query.amount) <= 100 ¦ amount=100.00000000000000001
        error     ¦ int(query.limit) <= 100 ¦ limit=010
        error     ¦ query.limit != 5 ¦ limit=5
        ambiguous ¦ query.limit == '5' ¦ limit=5&%6cimit=500
        ambiguous ¦ query.limit == '5' ¦ limit=5&LIMIT=500
        ambiguous ¦ !has(query.force) ¦ force[]=1
        ambiguous ¦ !has(query.dry_run) ¦ dry.run=1
        ambiguous ¦ !has(query.force) ¦ a=1;force=1
        ambiguous ¦ query.q != 'x' ¦ q=%zz
        ambiguous ¦ !has(args.force) ¦ force=1
    ";
    check(table, |rule, query| judge(rule, &Shown { query, ..Shown::default() }));
}

#[test]
fn a_path_whose_place_cannot_be_told_is_neither_within_nor_outside() {
    let table = r#"
        true  ¦ /sandbox/ ¦ "/sandbox"
        true  ¦ /sandbox ¦ "//sandbox/./a..b/100%"
        true  ¦ docs ¦ "./docs/a"
        false ¦ /sandbox ¦ "/sandbox2/a"
        false ¦ /sandbox ¦ "/"
        error ¦ /sandbox ¦ "/sandbox/../etc"
        error ¦ /sandbox ¦ "/sandbox/.. /etc"
        error ¦ /sandbox ¦ "/sandbox/%2E%2e/etc"
        error ¦ /sandbox ¦ "/sandbox/..\\etc"
        error ¦ /sandbox ¦ "/sandbox/a\u0000"
        error ¦ /sandbox ¦ "sandbox/a"
        error ¦ /sandbox ¦ ["/sandbox"]
    "#;
    check(table, |directory, path| on_body(&format!("path_within(args, '{directory}')"), path));
}

#[test]
fn a_body_that_came_as_text_is_refused_only_where_a_rule_reads_a_stand_in() {
    let table = r#"
        true      ¦ args.model == 'a' ¦ {"model": "a", "prompt": "Hello!"}
        true      ¦ args.model == 'a!' ¦ {"model": "a\u0021"}
        ambiguous ¦ args.model != 'a' ¦ {"model": "a!"}
        ambiguous ¦ !has(args.force) ¦ {"for!ce": 1}
    "#;
    check(table, |rule, body| {
        judge(rule, &Shown { args: Args::Body(body.as_bytes()), came_as_text: true, ..Shown::default() })
    });
}

#[test]
fn evaluation_is_bounded_and_its_words_hold_no_value() {
    let list = |count| format!(r#"{{"l": [{}], "s": "{}"}}"#, vec!["0"; count].join(","), ",".repeat(70_000));
    let cause = |rule, body: &str| on_body(rule, body).cause().unwrap_or_default().to_owned();
    let looped = cause("args.l.all(a, args.l.all(b, true)) || true", &list(400));
    assert!(looped.contains("steps") || looped.contains("too long"), "{looped}");
    assert!(cause("args.l.all(a, true)", &list(json::MAX_VALUES)).contains("values"));
    assert_eq!(on_body("size(args.s) == 70000", &list(json::MAX_VALUES)), Verdict::True);
    assert!(cause("size(args.s.split(',')) > 0", &list(0)).contains("64 KiB"));
    assert!(cause("size(args.l.map(a, args.s)) > 0", &list(400)).contains("would keep"));
    let deepest = format!("{}args.s{} == 1", "int(".repeat(21), ")".repeat(21));
    assert_eq!(on_body(&deepest, r#"{"s": "1"}"#), Verdict::True);
    assert!(cause("has(args.a)", &"[".repeat(100_000)).contains("nested"));
    for rule in
        ["args[args.s] == 1", "args.s > 1", "timestamp(args.s) < now", "args.s + 1 == 1", "ip(args.s) == ip('::1')"]
    {
        let words = cause(rule, r#"{"s": "hunter2"}"#);
        assert!(!words.is_empty() && !words.contains("hunter2"), "{rule}: {words}");
    }
}

#[test]
fn a_mistake_is_found_at_its_place() {
    let (chain, nest) = ("1+".repeat(2000) + "1", "(".repeat(2000) + "1" + &")".repeat(2000));
    for (rule, at, words) in [
        ("args.a == 'é' && arg.b", "arg.b", "unknown variable `arg`"),
        ("args.l.all(x, x) && x == 1", "x == 1", "unknown variable `x`"),
        ("args.a.startswith('x')", "startswith", "unknown function `startswith`"),
        ("true && _within(args.a)", "_within", "unknown function"),
        ("path_within(args.a)", "path_within", "`path_within(_, _)`"),
        ("args.a.matches(args.b)", "(args.b", "a string in quotes"),
        ("args.a.matches('(')", "'('", "no regular expression"),
        ("now - duration('1d') < now", "'1d'", "24h"),
        ("args.a = 1", "= 1", "`==`"),
        ("args.a ==", "", "ends too soon"),
        ("args.id == 9007199254740993", "9007", "doubles"),
        (&chain, "1+", "too deeply"),
        (&nest, "((", "too deeply"),
    ] {
        let mistake = Expression::compile(rule).unwrap_err();
        assert!(rule.split_at(mistake.at).1.starts_with(at) && mistake.message.contains(words), "{rule}: {mistake:?}");
    }
}
