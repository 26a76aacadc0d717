//! `tollbook explain`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::piped_token::{self, StrayToken};
use super::{Failure, output, progress};
use crate::config;
use crate::config::serve::ServeSettings;
use crate::domain::group;
use crate::registry::fields::max_body::MaxBody;
use crate::registry::target::split_url;
use crate::registry::{Method, RequestLine};
use crate::tools::diagnose::explain::{Asker, Explanation, Supposed, SupposedBody, explain};

/// Show how the gate decides a request, and what would change that
///
/// The caller is the token on standard input, or the subject in --as. Run it with the gate's
/// variables, logged in under tollbook_runtime or tollbook_admin. It sends nothing to a backend and
/// writes no audit row. Exits with 3 for a refusal, also one that shadow mode would let pass.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook explain GET /orders --as api_app:billing
  tollbook explain DELETE /orders/7 --as user:sso:ada --group platform
  tollbook explain POST /mcp --tool drop_table --as agent:assistant
  tollbook explain POST /refunds --args '{\"amount\": 250}' --as agent:assistant
  printenv TOKEN | tollbook explain GET https://api.example.com/orders --json")]
pub struct Args {
    /// Such as GET
    method: String,
    /// The path and query as the client sends them, or the whole URL for a route with a host
    path: String,
    /// Suppose that this subject shows a good credential
    // Taken as text, because clap would print a token that was pasted in its place.
    #[arg(long = "as", value_name = "TYPE:ID")]
    subject: Option<String>,
    /// A group in the supposed OIDC token; repeat it for several, or give a JSON array
    #[arg(long = "group", value_name = "NAME", requires = "subject")]
    groups: Vec<String>,
    /// The context extension `service` that the proxy sends with the check
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// The principal of the workload that is called, as an Istio sidecar sends it
    #[arg(long, value_name = "SPIFFE-ID")]
    destination: Option<String>,
    /// On an MCP route, the tool that is called
    #[arg(long, value_name = "NAME", conflicts_with = "body")]
    tool: Option<String>,
    /// The tool's arguments, or on any other route the body
    #[arg(long, value_name = "JSON", conflicts_with = "body")]
    args: Option<String>,
    /// The claims of the supposed OIDC token, for a rule that reads them
    #[arg(long, value_name = "JSON", requires = "subject")]
    claims: Option<String>,
    /// The address that the request comes from
    #[arg(long, value_name = "ADDRESS")]
    source_ip: Option<std::net::IpAddr>,
    /// The request's body, for a route that reads it
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A header that says how to read the body, such as 'content-encoding: gzip'; repeat it for several
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Explain the CORS preflight that a browser sends before this request
    #[arg(long)]
    preflight: bool,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    stray: StrayToken,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        self.stray.refuse()?;
        let groups = self.groups.into_iter().map(|text| group::parse_array(&text).unwrap_or(Ok(vec![text])));
        let groups = groups.collect::<Result<Vec<_>, _>>().map_err(|rule| Failure::Usage(format!("--group {rule}")))?;
        let supposed = self.subject.map(|subject| Supposed::new(subject.parse()?, groups.concat())).transpose();
        let supposed = supposed.map_err(|error| Failure::Usage(format!("--as: {error}")))?;
        let (host, target) = split_url(&self.path)
            .ok_or_else(|| Failure::Usage("PATH starts with /, or is an http or https URL with a path".to_owned()))?;
        let method = self.method.to_ascii_uppercase();
        let request = RequestLine {
            method: if self.preflight { Method::Options.as_str() } else { &method },
            host,
            target,
            preflight_for: self.preflight.then_some(method.as_str()),
            service: self.service.as_deref(),
            destination: self.destination.as_deref(),
        };
        let mut waiting = None;
        let asker = || {
            let asker = supposed.map_or_else(|| piped_token::read().map(Asker::Bearer), |it| Ok(Asker::Supposed(it)));
            // Only now, so that it is not drawn over a prompt for the token.
            waiting = Some(progress::doing("Looking up the caller"));
            asker
        };

        let headers = self
            .headers
            .iter()
            .map(|line| line.split_once(':').map(|(name, value)| (name.into(), value.trim().into())));
        let body = SupposedBody {
            bytes: self
                .body
                .as_deref()
                .map(read_body)
                .transpose()?
                .or(SupposedBody::of(self.tool.as_deref(), self.args.as_deref())),
            source: self.source_ip,
            claims: self.claims,
            headers: headers
                .collect::<Option<_>>()
                .ok_or_else(|| Failure::Usage("--header is written 'NAME: VALUE'".to_owned()))?,
        };

        let told = explain(&ServeSettings::from_env()?, &config::registry::from_env()?, &request, body, asker).await?;
        drop(waiting);
        if self.json {
            output::json(&told)?;
        } else {
            print(&told)?;
        }
        match (told.allowed, told.enforced) {
            (true, _) => Ok(()),
            (false, true) => Err(Failure::Refused("the gate refuses this request".to_owned())),
            (false, false) => Err(Failure::Refused("once it enforces, the gate will refuse this request".to_owned())),
        }
    }
}

/// Byte for byte, and as much of it as a proxy would send.
fn read_body(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MaxBody::LARGEST.bytes() as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("--body: cannot read {}", path.display()))?;
    Ok(bytes)
}

fn print(told: &Explanation) -> std::io::Result<()> {
    let mut fields: Vec<_> = told.steps.iter().map(|step| (step.name, step.found.clone())).collect();
    if let Some(change) = &told.change {
        fields.push((if told.allowed { "To refuse" } else { "To allow" }, change.advice.clone()));
        fields.extend(change.commands.iter().map(|command| ("Run", command.clone())));
    }
    output::fields(fields)
}
