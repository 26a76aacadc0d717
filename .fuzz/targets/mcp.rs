//! The input is a POST's body. A message that is accepted must ask the same of an ordinary JSON parser.

#![no_main]

use serde_json::Value;
use tollbook_fuzz::domain::content::{Body, Content, PARTIAL_BODY};
use tollbook_fuzz::domain::headers::Headers;
use tollbook_fuzz::mcp::{Ask, Message};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let headers = [("content-type", "application/json"), (PARTIAL_BODY, "false")];
    let headers: Headers = headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let body = Body::buffered(bytes.to_vec());
    let Ok(message) = Message::read("POST", Content { body: &body, headers: &headers }) else { return };

    let parsed: Value = match serde_json::from_slice(bytes) {
        Ok(parsed) => parsed,
        // The gate keeps a number as its text, so it takes one that is too large for this parser.
        Err(error) if error.to_string().starts_with("number out of range") => return,
        Err(error) => panic!("accepted, but not JSON: {error}"),
    };
    assert_eq!(message.method.as_deref(), parsed["method"].as_str());
    let tool = parsed["params"]["name"].as_str().filter(|_| parsed["method"] == "tools/call");
    assert_eq!(tool.map(|name| Ask::Tool(name.to_owned())), Some(message.ask).filter(|it| matches!(it, Ask::Tool(_))));

    // What the approver is shown is what the server will read.
    let params = parsed["params"].as_object().cloned().unwrap_or_default();
    let shown: Value = serde_json::from_slice(&serde_json::to_vec(&message.params).unwrap()).unwrap();
    assert_eq!(shown, Value::Object(params));
});
