use proptest::prelude::*;
use serde_json::{Value, json};

use super::json::Json;
use super::*;
use crate::domain::content::{Body, Content, PARTIAL_BODY};

const BODY_LIMIT: usize = 64 * 1024;

fn post(body: impl AsRef<[u8]>, headers: &[(&str, &str)]) -> Result<Message, Malformed> {
    let json = headers.iter().all(|(name, _)| *name != "content-type").then_some(("content-type", "application/json"));
    let headers = headers.iter().copied().chain(json).chain([(PARTIAL_BODY, "false")]);
    let headers = headers.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let mut body = Body::buffered(body.as_ref().to_vec());
    body.limit_to(BODY_LIMIT);
    Message::read("POST", Content { body: &body, headers: &headers })
}

fn request(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

fn call(params: &str) -> String {
    request("tools/call", params)
}

#[test]
fn each_method_asks_for_its_own_permission() {
    let listen = |kinds| request("subscriptions/listen", &format!(r#"{{"notifications":{kinds}}}"#));
    let cases = [
        (request("initialize", "{}"), Ask::Connect),
        (request("tools/list", "null"), Ask::Connect),
        (request("subscriptions/listen", r#"{"notifications":{"resourceSubscriptions":[]}}"#), Ask::Connect),
        (r#"{"jsonrpc":"2.0","id":1,"result":{}}"#.to_owned(), Ask::Connect),
        (call(r#"{"name":"drop\u005ftable"}"#), Ask::Tool("drop_table".to_owned())),
        (request("tools\\/call", r#"{"name":"a"}"#), Ask::Tool("a".to_owned())),
        (request("resources/read", r#"{"uri":"a"}"#), Ask::Resource),
        (listen(r#"{"ResourceSubscriptions":["a"]}"#), Ask::Listen { resources: true, tasks: false, others: false }),
        (listen(r#"{"task_ids":["a"],"new":true}"#), Ask::Listen { resources: false, tasks: true, others: true }),
        (r#"{"jsonrpc":"2.0","id":1,"result":{"Roots":[]}}"#.to_owned(), Ask::Roots),
        (call(r#"{"name":"a","arguments":{"http_proxy":1,"HTTP_PROXY":2}}"#), Ask::Tool("a".to_owned())),
        (request("completion/complete", r#"{"ref":{"type":"ref/prompt"}}"#), Ask::Prompt),
        (request("Tools/Call", r#"{"name":"a"}"#), Ask::Other),
        (request("notifications/anything", "{}"), Ask::Other),
    ];
    for (body, ask) in cases {
        assert_eq!(post(&body, &[]).map(|message| message.ask), Ok(ask), "{body}");
    }
}

#[test]
fn a_header_must_mirror_the_argument_that_has_its_name() {
    let body = call(r#"{"name":"a","arguments":{"region":"us","note":"eu"}}"#);
    assert_eq!(["us", "eu"].map(|region| post(&body, &[("mcp-param-region", region)]).is_ok()), [true, false]);
}

#[test]
fn a_body_with_two_readings_is_refused() {
    let cases = [
        (format!("[{}]", call(r#"{"name":"a"}"#)), Malformed::Batch),
        (call(r#"{"name":"a"}"#).repeat(2), Malformed::NotJson),
        (format!("\u{feff}{}", call(r#"{"name":"a"}"#)), Malformed::NotJson),
        (call(r#"{"name":"\ud800"}"#), Malformed::NotJson),
        (call(r#"{"name":"a","n\u0061me":"b"}"#), Malformed::RepeatedKey),
        (call(r#"{"name":"a","Name":"b"}"#), Malformed::LookalikeKey),
        (call(r#"{"name":"a","Arguments":{"force":true}}"#), Malformed::LookalikeKey),
        (call(r#"{"name":"a","input_responses":{}}"#), Malformed::LookalikeKey),
        (request("completion/complete", r#"{"ref":{"Type":"ref/prompt"}}"#), Malformed::LookalikeKey),
        (request("completion/complete", r#"{"ref":{"name":"a"}}"#), Malformed::Completion),
        (call(r#"{"name":"a","arguments":"{}"}"#), Malformed::ToolCall),
        (call(r#"{"name":"a","name\u0000":"b"}"#), Malformed::NotJsonRpc),
        (call(r#"{"name":"a","na!me":"b"}"#), Malformed::NotJsonRpc),
        (call(r#"["a"]"#), Malformed::NotJsonRpc),
        (call("{}"), Malformed::ToolCall),
        (
            call(&format!(r#"{{"name":"a","arguments":{}{}}}"#, "[".repeat(9_000), "]".repeat(9_000))),
            Malformed::TooDeep,
        ),
        (r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}"#.to_owned(), Malformed::ToolCall),
        (r#"{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call"}"#.to_owned(), Malformed::NotJsonRpc),
        (r#"{"jsonrpc":"2.0","id":1,"result":{},"method":"tools/call"}"#.to_owned(), Malformed::NotJsonRpc),
        (call(r#"{"name":"a"}"#) + &" ".repeat(BODY_LIMIT), NotShownWhole::CutShort.into()),
    ];
    for (body, why) in cases {
        assert_eq!(post(&body, &[]).map(drop), Err(why), "{body:.200}");
    }
}

#[test]
fn headers_must_say_what_the_body_says() {
    let body = call(r#"{"name":"café","arguments":{"region":"eu","rows":42.0}}"#);
    let agreeing = [
        ("mcp-method", "tools/call"),
        ("mcp-name", "=?base64?Y2Fmw6k=?="),
        ("mcp-param-region", "eu"),
        ("mcp-param-rows", "42"),
        ("content-type", "Application/JSON; charset=\"UTF-8\""),
    ];
    assert!(post(&body, &agreeing).is_ok());
    for (header, why) in [
        (("mcp-method", "tools/list"), Malformed::Header),
        (("mcp-name", "cafe"), Malformed::Header),
        (("mcp-param-region", "us"), Malformed::Header),
        (("mcp_name", "another"), Malformed::Header),
        (("content-type", "application/json; charset=utf-16"), Malformed::ContentType),
        (("content-encoding", "gzip"), NotShownWhole::Encoded.into()),
        (("content-length", "9999"), NotShownWhole::CutShort.into()),
        (("upgrade", "websocket"), NotShownWhole::Upgrade.into()),
    ] {
        assert_eq!(post(&body, &[header]).map(drop), Err(why), "{header:?}");
    }
}

#[test]
fn numbers_keep_their_text_and_keys_their_order() {
    let read = |text: &str| serde_json::to_string(&Json::parse(text.as_bytes()).unwrap()).unwrap();
    assert_eq!(read(r#"{ "b": 9007199254740993.0, "a": "\u0041" }"#), r#"{"a":"A","b":9007199254740993.0}"#);
}

#[test]
fn a_tree_of_tiny_values_is_bounded() {
    let rows = |count| Json::parse(format!("[{}0]", r#"{"a":0},"#.repeat(count)).as_bytes()).map(drop);
    assert_eq!([rows(30_000), rows(100_000)], [Ok(()), Err(Malformed::TooManyValues)]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".*".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-z]{0,4}", inner, 0..4).prop_map(|members| members.into_iter().collect()),
        ]
    })
}

proptest! {
    #[test]
    fn a_call_is_read_as_an_ordinary_parser_reads_it(name in ".*", arguments in any_json(), meta in any_json()) {
        let arguments = json!({"a": arguments});
        let params = json!({"name": name, "arguments": arguments, "_meta": meta});
        let message = post(call(&format!("{params:#}")), &[]).unwrap();
        prop_assert_eq!(message.ask, Ask::Tool(name.clone()));
        let bound: Value = serde_json::from_str(&serde_json::to_string(&message.params).unwrap()).unwrap();
        prop_assert_eq!(bound, params);
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth(key in "[a-zé]{1,8}", depth in 0..8usize) {
        let pair = format!(r#"{{"{key}":1,"{key}":2}}"#);
        let arguments = format!("{}{pair}{}", r#"{"a":["#.repeat(depth), "]}".repeat(depth));
        let read = post(call(&format!(r#"{{"name":"a","arguments":{arguments}}}"#)), &[]);
        prop_assert_eq!(read.map(drop), Err(Malformed::RepeatedKey));
    }

    #[test]
    fn a_damaged_call_is_refused_or_names_the_tool_that_a_server_would_run(at in 0..90usize, byte: u8, cut: bool) {
        let mut body = call(r#"{"name":"drop","arguments":{"table":"t"}}"#).into_bytes();
        let at = at % body.len();
        if cut { body.truncate(at) } else { body[at] = byte }
        if let Ok(message) = post(&body, &[]) {
            let seen: Value = serde_json::from_slice(&body).unwrap();
            let tool = (seen["method"] == "tools/call").then(|| seen["params"]["name"].as_str().unwrap().to_owned());
            prop_assert_eq!(message.ask, tool.map_or(Ask::Other, Ask::Tool));
        }
    }
}

proptest! {
    #![proptest_config(crate::domain::properties::seeded(5_000))]

    #[test]
    fn only_what_an_ordinary_parser_takes_for_json_is_json(
        parts in prop::collection::vec(prop::sample::select(PARTS), 0..8),
    ) {
        let text = parts.concat();
        let read = Json::parse(text.as_bytes()).map(|json| serde_json::to_string(&json).unwrap());
        if read != Err(Malformed::RepeatedKey) {
            let read = read.ok().map(|it| serde_json::from_str::<Value>(&it).unwrap());
            prop_assert_eq!(read, serde_json::from_str(&text).ok(), "{}", text);
        }
    }
}

const PARTS: &[&str] = &[
    "[", "[", "]", "]", "{", "}", "{\"a\":", ",", ":", " ", "\u{c}", "\"b\"", "\"", "\\", "0", "1", "-", ".5", "null",
    "[]",
];
