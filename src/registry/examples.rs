//! `tests:`, the requests that a registry's author expects to be allowed, refused or held. `routes check` runs them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Method;
use super::mapping::{Text, items, mapping};
use super::mistake::Mistakes;
use super::target::split_url;
use crate::domain::access::Role;
use crate::domain::subject::Subject;
use crate::domain::vocabulary;

vocabulary!(Expected, "`expect`" { Allowed = "allowed", Refused = "refused", Held = "held", });

mapping!(ExampleEntry, "a test" {
    name: String,
    request: String,
    tool: String,
    args: Value,
    body: String,
    subject: String,
    role: String,
    claims: Value,
    source_ip: String,
    now: String,
    used: Vec<Text>,
    expect: String,
    rule: String,
});

#[derive(Debug)]
pub struct Example {
    pub file: PathBuf,
    pub line: u64,
    pub column: u64,
    pub name: String,
    /// That of its file.
    pub service: Option<String>,
    pub method: String,
    pub host: String,
    pub target: String,
    pub tool: Option<String>,
    /// The body, or with `tool` the call's arguments.
    pub args: Option<String>,
    pub subject: Subject,
    pub role: Option<Role>,
    pub claims: Option<String>,
    pub source_ip: Option<IpAddr>,
    pub now: Option<Timestamp>,
    /// The permissions that the subject has just used, as its rules name them.
    pub used: Vec<String>,
    pub expected: Expected,
    /// The condition that is to refuse or hold it.
    pub rule: Option<String>,
}

pub fn check(
    located: &Spanned<ExampleEntry>,
    file: &Path,
    service: Option<&str>,
    mistakes: &mut Mistakes,
) -> Option<Example> {
    let (entry, at) = (&located.value, located.referenced);
    entry.report_unknown_fields(mistakes);
    let [request, subject, expect] = [
        (&entry.request, "`request`, such as `POST /refunds`"),
        (&entry.subject, "`subject`, such as `agent:bot`"),
        (&entry.expect, "`expect`: allowed, refused or held"),
    ]
    .map(|(field, what)| field.as_ref().or_else(|| mistakes.instead(at, format!("this test needs {what}"))));
    let line = request.and_then(|text| mistakes.check(text, request_line));
    let subject = subject.and_then(|text| mistakes.parse(text));
    let expected = expect.and_then(|text| mistakes.parse(text));
    if let (Some(_), Some(body)) = (&entry.args, &entry.body) {
        mistakes.add(body.referenced, "give either `args`, or their exact text as `body`");
    }
    if let Some(claims) = entry.claims.as_ref().filter(|claims| !claims.value.is_object()) {
        mistakes.add(claims.referenced, "`claims` is a mapping of `name: value` pairs");
    }
    let text = |field: &Option<Text>| field.as_ref().map(|text| text.value.clone());
    let json = |field: &Option<Spanned<Value>>| field.as_ref().map(|json| json.value.to_string());
    let role = entry.role.as_ref().and_then(|text| mistakes.parse(text));
    let source_ip = entry.source_ip.as_ref().and_then(|text| mistakes.parse(text));
    let moment = |text: &str| text.parse().map_err(|_| "`now` is a time with its offset, such as 2030-01-31T09:00:00Z");
    let now = entry.now.as_ref().and_then(|text| mistakes.check(text, moment));
    let [method, host, target] = line?;
    Some(Example {
        file: file.to_owned(),
        line: at.line(),
        column: at.column(),
        name: text(&entry.name).or_else(|| text(&entry.request))?,
        service: service.map(str::to_owned),
        method,
        host,
        target,
        tool: text(&entry.tool),
        args: json(&entry.args).or_else(|| text(&entry.body)),
        subject: subject?,
        role,
        claims: json(&entry.claims),
        source_ip,
        now,
        used: items(&entry.used).iter().map(|name| name.value.clone()).collect(),
        expected: expected?,
        rule: text(&entry.rule),
    })
}

fn request_line(text: &str) -> Result<[String; 3], &'static str> {
    let parts =
        text.split_once(' ').and_then(|(method, url)| Some((method.parse::<Method>().ok()?, split_url(url.trim())?)));
    let (method, (host, target)) =
        parts.ok_or("`request` is a method and a path or URL, such as `POST /refunds?dry=1`")?;
    Ok([method.as_str(), host, target].map(str::to_owned))
}
