//! The OpenAPI document, beside what the portal takes and answers.

use super::*;

/// Every field of `value` is described, with its type, and every required one is there.
fn assert_fits(document: &Value, schema: &Value, value: &Value, place: &str) {
    if let Some(target) = schema["$ref"].as_str() {
        return assert_fits(document, document.pointer(&target[1..]).unwrap(), value, place);
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return assert_fits(document, &choices[usize::from(value.is_null())], value, place);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    assert!(schema["type"].is_null() || schema["type"].to_string().contains(kind), "{place} is {kind}: {schema}");
    for item in value.as_array().into_iter().flatten() {
        assert_fits(document, &schema["items"], item, place);
    }
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(text(name)).is_some(), "{place} lacks {name}");
    }
    for (name, field) in value.as_object().into_iter().flatten().filter(|_| schema["properties"].is_object()) {
        let described = schema["properties"].get(name).unwrap_or_else(|| panic!("{place}.{name} is not described"));
        assert_fits(document, described, field, &format!("{place}.{name}"));
    }
}

#[tokio::test]
async fn it_describes_what_is_answered_and_a_repeated_field_is_refused() {
    let site = Site::start().await;
    let document = successful(site.stack.envoy.get_anonymously("/tollbook/v1/openapi.json").await);
    let assert_described = |method: &str, path: &str, answer: &Value| {
        let schema = &document["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"];
        assert!(schema["$ref"].is_string(), "{path}");
        assert_fits(&document, schema, answer, path);
    };
    let issued = successful(site.try_issue(&site.root, "shop", "api_app:till").await);
    assert_described("post", "/projects/{project}/keys", &issued);
    let limit = site.ok(&site.root, "PUT", "limits/api_app:till", json!({"rates": ["9/d"]})).await;
    assert_described("put", "/limits/{subject}", &limit);
    site.stack.get("/db/shop", &text(&issued["token"])).await;
    for (path, methods) in document["paths"].as_object().unwrap() {
        if methods.get("get").is_some() && !path.contains("{id}") && !path.ends_with("export") {
            let subject = if path.contains("roles") { "user:sso:ada" } else { "api_app:till" };
            let query = if path.ends_with("unused-keys") { "?unused_since=now" } else { "" };
            let target = path[1..].replace("{project}", "shop").replace("{subject}", subject) + query;
            assert_described("get", path, &site.read(&site.root, &target).await);
        }
    }

    let grant = &document["paths"]["/projects/{project}/roles/{subject}"]["put"];
    let body = &grant["requestBody"]["content"]["application/json"]["schema"];
    let names: Vec<_> = body["properties"].as_object().unwrap().keys().collect();
    assert_eq!(
        (json!(names), &body["required"]),
        (json!(["role", "expires", "expected_version", "reason"]), &json!(["role"]))
    );
    assert_eq!(column(&grant["parameters"], "name"), ["project", "subject", "Idempotency-Key"]);
    let put =
        |body: &'static str| site.request(&site.olga, "PUT", "projects/shop/roles/user:sso:eve").body(body).reply();
    assert_problem(&put(r#"{"role": "viewer", "role": "owner"}"#).await, 400, "`role` too often");
    assert_problem(&put(r#"{"role": "viewer", "project": "bank"}"#).await, 400, "may hold only");
    let misspelt = put(r#"{"role": "Hunter2"}"#).await;
    assert_problem(&misspelt, 400, "viewer, operator, admin");
    assert!(!misspelt.body.contains("Hunter2"));

    // A token that was pasted into the wrong field is never sent back.
    let token = text(&issued["token"]);
    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.contains('{')) {
        for name in methods["get"]["parameters"].as_array().into_iter().flatten().map(|it| text(&it["name"])) {
            let reply = site.get(&site.root, &format!("{}?{name}={token}", &path[1..])).await;
            assert!(!reply.body.contains(&token), "{path}: {name}");
        }
    }
}
