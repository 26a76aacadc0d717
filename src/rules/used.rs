//! `used(PERMISSION, DURATION)`. Both are literals, so all that a rule can ask is known when it is compiled.

use std::time::Duration;

use cel::IdedExpr;
use cel::common::ast::CallExpr;

use super::functions::ENVIRONMENT;
use super::reads::text_of;

/// A compiled rule has each call as a variable of this name and a number.
pub(super) const VARIABLE: &str = "@used";
pub(super) const UNKNOWN: &str = "what the caller did before the rule was loaded is not known";

const LONGEST_HOURS: u64 = 366 * 24;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    /// As the rule has it: `NAME`, or `SERVICE/NAME`.
    pub permission: String,
    pub within: Duration,
}

impl Question {
    /// A mistake comes with the id of its node.
    pub(super) fn of(id: u64, call: &CallExpr) -> Result<Self, (u64, String)> {
        let ([permission, within], None) = (call.args.as_slice(), &call.target) else {
            return Err((id, "`used` is called as `used('PERMISSION', duration('1h'))`".to_owned()));
        };
        let name =
            text_of(permission).ok_or_else(|| (permission.id, "`used` takes a permission's name in quotes".into()))?;
        let wrong =
            || (within.id, format!("`used` takes a fixed time of up to {LONGEST_HOURS}h, such as duration('1h')"));
        Ok(Self { permission: name.to_owned(), within: constant_duration(within).ok_or_else(wrong)? })
    }
}

fn constant_duration(node: &IdedExpr) -> Option<Duration> {
    let cel::Value::Duration(span) = cel::Context::with_env(ENVIRONMENT.clone()).resolve(node).ok()? else {
        return None;
    };
    span.to_std().ok().filter(|span| !span.is_zero() && *span <= Duration::from_secs(LONGEST_HOURS * 3_600))
}

/// What one subject is taken to have done. To a question in neither list, the answer is no.
#[derive(Debug, Default, Clone)]
pub struct Lately {
    pub used: Vec<Question>,
    pub unknown: Vec<Question>,
}

impl Lately {
    pub fn answer(&self, question: &Question) -> Option<bool> {
        (!self.unknown.contains(question)).then(|| self.used.contains(question))
    }
}
