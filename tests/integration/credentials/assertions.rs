//! `backend: {assertion: true}`, as Envoy's `jwt_authn` and the `jsonwebtoken` crate judge it.

use std::fs;

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, decode_header};
use serde_json::Value;

use super::*;

const HEADER: &str = "x-tollbook-assertion";
const KEY_SET: &str = "/.well-known/tollbook/jwks.json";
const OLD: &str = "ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8";
const NEW: &str = "QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl8";

fn routes() -> String {
    let signed = "backend: {assertion: true}";
    let routes = [format!("data, {signed}"), format!("trial, mode: shadow, {signed}")];
    registry(&[&routes[0], &routes[1], "plain", "open, access: public"])
}

/// A backend's own Envoy. Under `/billing` it stands for another service.
async fn verifier(gate: &Gate) -> Envoy {
    let port = free_port();
    let provider = |audience: &str| {
        let uri = json!({ "uri": format!("http://gate{KEY_SET}"), "cluster": "gate", "timeout": "30s" });
        json!({
            "issuer": "tollbook", "audiences": [audience], "from_headers": [{ "name": HEADER }],
            "remote_jwks": { "http_uri": uri, "cache_duration": "3600s" },
        })
    };
    let typed = |name: &str, config| {
        let kind = json!({ "@type": format!("type.googleapis.com/envoy.extensions.filters.{name}") });
        json!({ "name": name, "typed_config": merged(kind, config) })
    };
    let rule = |prefix, name| json!({ "match": { "prefix": prefix }, "requires": { "provider_name": name } });
    let jwt = json!({
        "providers": { "orders": provider("orders"), "billing": provider("billing") },
        "rules": [rule("/billing", "billing"), rule("/", "orders")],
    });
    let route = json!({ "match": { "prefix": "/" }, "direct_response": { "status": 200 } });
    let manager = json!({
        "stat_prefix": "backend",
        "http_filters": [typed("http.jwt_authn.v3.JwtAuthentication", jwt), typed("http.router.v3.Router", json!({}))],
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
    });
    let manager = typed("network.http_connection_manager.v3.HttpConnectionManager", manager);
    let at = |it: std::net::SocketAddr| json!({ "socket_address": { "address": it.ip(), "port_value": it.port() } });
    let endpoints = json!([{ "lb_endpoints": [{ "endpoint": { "address": at(gate.ops_address) } }] }]);
    let config = json!({ "static_resources": {
        "listeners": [{ "address": at(port.address()), "filter_chains": [{ "filters": [manager] }] }],
        "clusters": [{ "name": "gate", "load_assignment": { "cluster_name": "gate", "endpoints": endpoints } }],
    }});
    Envoy::from_yaml(port, &config.to_string()).await
}

fn verified(token: &str, key_set: &str, audience: &str) -> Option<Value> {
    let keys: JwkSet = serde_json::from_str(key_set).unwrap();
    let key = DecodingKey::from_jwk(keys.find(&decode_header(token).unwrap().kid.unwrap())?).unwrap();
    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&[audience]);
    validation.set_issuer(&["tollbook"]);
    decode(token, &key, &validation).ok().map(|token| token.claims)
}

#[tokio::test]
async fn a_backend_verifies_its_caller_through_a_change_of_keys() {
    let files = scratch();
    let key_file = files.write("keys", format!("{OLD}\n"));
    let stack = Stack::builder().env("TOLLBOOK_ASSERTION_KEY_FILE", &key_file).env("TOLLBOOK_LOG", "debug");
    let stack = stack.routes(&format!("service: orders\n{}", routes())).replicas(2).start().await;
    let gates = [&stack.gate, &stack.other_gates[0]];
    let front = Envoy::builder().variables(&stack.variables).authz(gates[0].address).authz(gates[1].address);
    let front = front.args(&["--backend", &format!("orders={}", stack.backend.address)]).start_as_given().await;
    let key = viewers_key(&stack, "ci").await;
    let call = async |path: &str, key: &str| {
        let bearer = format!("Bearer {key}");
        let forged = [(HEADER, "forged"), (HEADER, "twice"), ("x_tollbook_assertion", "forged")];
        let reply =
            get_with(&front, path, &[&forged[..], &[("host", "orders"), ("authorization", &bearer)]].concat()).await;
        assert_eq!(reply.status, 200, "{reply:?}");
        let seen = stack.backend.last_request();
        assert_eq!(seen.header("x_tollbook_assertion"), None);
        (seen.header(HEADER).map(str::to_owned), reply)
    };

    let (token, reply) = call("/data", &key).await;
    let (token, key_set) = (token.unwrap(), front.get_anonymously(KEY_SET).await.body);
    assert_eq!(key_set, gates[1].ops(KEY_SET).await.body);
    let claims = verified(&token, &key_set, "orders").unwrap();
    let expected = json!({
        "iss": "tollbook", "aud": "orders", "sub": "api_app:ci", "jti": reply.event_id(), "operation": "data",
        "project": "default", "role": "viewer", "iat": claims["iat"], "exp": claims["iat"].as_i64().unwrap() + 60,
    });
    assert_eq!(claims, expected);
    assert_eq!(verdict(&stack, &reply).await, "200 role_grant");
    assert_eq!(verified(&token, &key_set, "billing"), None);
    assert!(call("/trial", &key).await.0.is_some());
    for (path, key) in [("/plain", key.as_str()), ("/open", &key), ("/trial", "wrong")] {
        assert_eq!(call(path, key).await.0, None, "{path}");
    }

    // Each step of a rotation. The backend has fetched the keys between the first and the second.
    let change_to = async |keys: &str| {
        fs::rename(files.write("next", keys), &key_file).unwrap();
        for gate in gates {
            eventually("the new keys", async || has_keys(gate, keys, &key_set).await).await;
        }
    };
    change_to(&format!("{OLD},{NEW}")).await;
    let backend = verifier(gates[0]).await;
    let status = async |path, token: &str| get_with(&backend, path, &[(HEADER, token)]).await.status;
    assert_eq!(
        [status("/", &token).await, status("/billing", &token).await, status("/", "forged").await],
        [200, 403, 401]
    );
    for keys in [format!("{NEW},{OLD}"), NEW.to_owned()] {
        change_to(&keys).await;
        for _ in 0..4 {
            let fresh = call("/data", &key).await.0.unwrap();
            assert_ne!(decode_header(&fresh).unwrap().kid, decode_header(&token).unwrap().kid);
            assert_eq!(status("/", &fresh).await, 200);
        }
    }
    assert_eq!(verified(&token, &gates[0].ops(KEY_SET).await.body, "orders"), None);

    fs::write(&key_file, "half a k").unwrap();
    eventually("the fault", async || gates[0].metric("tollbook_backend_files_failing", &[]).await == 1.0).await;
    assert_eq!(status("/", &call("/data", &key).await.0.unwrap()).await, 200);
    assert!([OLD, NEW, &token].iter().all(|secret| !gates[0].log().contains(secret)));

    // No row, no assertion.
    let reached = stack.backend.request_count();
    stack.postgres.kill().await;
    let refused = get_with(&front, "/data", &[("host", "orders"), ("authorization", &format!("Bearer {key}"))]).await;
    assert_eq!((refused.status, refused.header(HEADER), stack.backend.request_count()), (503, None, reached));
}

/// Whether a gate publishes as many keys as `keys` has, with the one of `old_set` in the same place.
async fn has_keys(gate: &Gate, keys: &str, old_set: &str) -> bool {
    let old = serde_json::from_str::<Value>(old_set).unwrap()["keys"][0].clone();
    let published = gate.ops(KEY_SET).await.json();
    published["keys"].as_array().unwrap().iter().map(|key| *key == old).eq(keys.split(',').map(|key| key == OLD))
}

#[tokio::test]
async fn an_assertion_needs_a_key_and_a_caller() {
    let files = scratch();
    let variables = Variables::new()
        .with("TOLLBOOK_ROUTES", files.write("routes.yaml", routes()))
        .with("TOLLBOOK_DATABASE_URL", format!("postgres://nobody@{}/none", free_port().address()))
        .with("TOLLBOOK_PEPPER", PEPPER);
    let error = tollbook(&["serve"]).variables(&variables).await.failure(1);
    assert!(error.contains("TOLLBOOK_ASSERTION_KEY") && error.contains("`data` has `assertion`"), "{error}");
    let found = tollbook(&["doctor"]).variables(&variables).await.stdout;
    assert!(found.contains("there is no key to sign with"), "{found}");

    for (route, mistake) in [("access: public", "no caller to name"), ("method: TRACE", "TRACE would show")] {
        let file = files.write("wrong.yaml", registry(&[&format!("a, {route}, backend: {{assertion: true}}")]));
        let output = tollbook(&["routes", "check", &file]).await;
        assert!(output.code != 0 && (output.stdout + &output.stderr).contains(mistake), "{route}");
    }
}
