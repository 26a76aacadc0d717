//! Makes each kind of caller in a database, and the requests that they send.

use std::ops::Range;

use anyhow::Result;
use serde_json::json;

use crate::case::{Callers, Installation};
use crate::database::{Database, project};
use crate::issuer::{TestIssuer, seconds_from_now};

pub const KEYS: u32 = 100_000;
const TOO_MANY_KEYS: u32 = 140_000;
const LARGE_KEYS: u32 = 1_000_000;
const TOKENS: u32 = 1_000;
const CUSTOMERS: u32 = 1_000;
const GROUPS_IN_A_TOKEN: u32 = 200;

const TOOL_CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"query","arguments":{"sql":"SELECT id, total FROM orders WHERE shop = $1 LIMIT 20","values":["north"]},"_meta":{"progressToken":1}}}"#;

pub struct Credentials {
    pub issuer: TestIssuer,
    pub static_token: String,
}

/// Each is a whole HTTP request.
pub async fn add(
    callers: Callers,
    installation: Installation,
    database: &Database,
    Credentials { issuer, static_token }: &Credentials,
) -> Result<Vec<String>> {
    let keys = async |name: &str, count| Ok::<_, anyhow::Error>(get_runs(database.add_keys(name, count).await?));
    let tokens = |name: &str, groups: &dyn Fn(u32) -> Option<Vec<String>>| {
        get_runs((0..TOKENS).map(|number| {
            // Long enough for any number of rounds.
            let mut claims = json!({"exp": seconds_from_now(7 * 86_400)});
            claims.as_object_mut().into_iter().zip(groups(number)).for_each(|(claims, groups)| {
                claims.insert("groups".to_owned(), json!(groups));
            });
            issuer.token_with(&format!("{name}-{number:07}"), claims)
        }))
    };
    Ok(match callers {
        Callers::Keys => keys("service", if installation == Installation::Large { LARGE_KEYS } else { KEYS }).await?,
        Callers::TooManyKeys => keys("crowded", TOO_MANY_KEYS).await?,
        Callers::Customers => keys("customer", CUSTOMERS).await?,
        Callers::LimitedCustomers => {
            let requests = keys("consumer", CUSTOMERS).await?;
            database.add_limits("consumer").await?;
            requests
        }
        Callers::Agents => (0..).zip(database.add_keys("toolbot", CUSTOMERS).await?).map(call_tool).collect(),
        Callers::AgentsInSessions => {
            let calls = (0..).zip(database.add_keys("sessbot", CUSTOMERS).await?).map(call_tool).enumerate();
            calls
                .map(|(number, call)| call.replacen("\r\n", &format!("\r\nMcp-Session-Id: {number:032x}\r\n"), 1))
                .collect()
        }
        Callers::StaticToken => vec![request("GET /v1alpha1/usage", static_token, "\r\n")],
        Callers::Tokens => {
            database.add_viewers("user", "sso:user", TOKENS).await?;
            tokens("user", &|_| None)
        }
        Callers::InManyGroups => {
            database.add_viewers("user", "sso:direct", TOKENS).await?;
            tokens("direct", &|number| Some(groups("none", number, 1..GROUPS_IN_A_TOKEN)))
        }
        Callers::GrantedByGroup => {
            database.add_group_viewers("sso:team").await?;
            tokens("member", &|number| Some(groups("team", number, 1..GROUPS_IN_A_TOKEN)))
        }
    })
}

fn groups(name: &str, caller: u32, others: Range<u32>) -> Vec<String> {
    others.map(|number| format!("department-{number:03}")).chain([format!("{name}-{}", project(caller))]).collect()
}

fn get_runs(bearers: impl IntoIterator<Item = String>) -> Vec<String> {
    let get = |(number, bearer): (u32, String)| {
        request(&format!("GET /api/v3/projects/{}/runs", project(number)), &bearer, "\r\n")
    };
    (0..).zip(bearers).map(get).collect()
}

fn call_tool((number, bearer): (u32, String)) -> String {
    let rest = format!("Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{TOOL_CALL}", TOOL_CALL.len());
    request(&format!("POST /{}/mcp", project(number)), &bearer, &rest)
}

fn request(method_and_path: &str, bearer: &str, rest: &str) -> String {
    format!("{method_and_path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {bearer}\r\n{rest}")
}
