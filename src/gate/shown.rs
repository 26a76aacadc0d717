//! What a request shows to its permission's conditions.

use jiff::Timestamp;

use super::request::Request;
use crate::authn::oidc::jwt::Jwt;
use crate::domain::identity::Identity;
use crate::rules::{Args, Shown};

/// What `explain` and a registry's tests put in place of a token and the clock.
pub struct Supposition {
    /// As JSON.
    pub claims: Option<String>,
    pub now: Option<Timestamp>,
}

impl Request {
    /// Read again from the token that was verified, so that the cache of tokens need keep no more for rules' sake.
    pub(super) fn claims_of(&self, caller: &Identity) -> Option<Vec<u8>> {
        if let Some(supposed) = &self.supposed {
            return supposed.claims.clone().map(String::into_bytes);
        }
        let token = self.offered.token();
        let json = || Jwt::parse(token?).and_then(|token| token.json()).ok();
        caller.credential.is_token().then(|| json().unwrap_or_default())
    }

    pub(super) fn shown<'a>(&'a self, claims: Option<&'a [u8]>) -> Shown<'a> {
        let query = self.line().and_then(|line| line.target.split_once('?')).map_or("", |(_, query)| query);
        let params = self.resolved.params().collect();
        let now = self.supposed.as_ref().and_then(|it| it.now?.try_into().ok());
        Shown {
            args: self.args(),
            came_as_text: self.call.body.came_as_text,
            params,
            query,
            has_form: self.content().may_be_form(),
            claims,
            source_ip: self.call.source,
            lately: None,
            now,
        }
    }

    fn args(&self) -> Args<'_> {
        let method = self.intent().and_then(|intent| intent.mcp.as_ref()).map(|mcp| mcp.method.as_str());
        match (self.content().json(), method) {
            (Err(why), _) => Args::NotShown(why.to_string()),
            (Ok([]), _) => Args::None,
            (Ok(body), None) => Args::Body(body),
            (Ok(message), Some("tools/call" | "prompts/get")) => Args::Within(message, &["params", "arguments"]),
            (Ok(message), Some(_)) => Args::Within(message, &["params"]),
        }
    }
}
