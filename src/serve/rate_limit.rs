//! Tells a limited caller what is left, in the headers of the IETF's draft and, past a limit, in words.

use std::fmt::Write;

use crate::domain::limit::Charge;
use crate::domain::quota::{Counted, Quota};

/// A structured field's integer has at most 15 digits.
const LARGEST: u64 = 999_999_999_999_999;

/// Both are lists with an item for each rate, so a backend's own can stand beside them.
pub fn headers(quotas: &[Quota]) -> impl Iterator<Item = (&'static str, String)> {
    let (mut policies, mut standings) = (String::new(), String::new());
    for quota in quotas {
        let (comma, unit) = (if policies.is_empty() { "" } else { ", " }, quota.rate.unit);
        let (whose, dash, measure) = match &quota.of {
            Counted::Subject => ("", "", ""),
            Counted::Project => ("project", "-", ""),
            Counted::Permission(cap) => (cap.rule.as_str(), "-", if cap.is_sum { r#";qu="amount""# } else { "" }),
        };
        let [most, left] = [quota.rate.requests, quota.left as u64].map(|count| count.min(LARGEST));
        let (window, resets_in) = (quota.window.as_secs(), quota.resets_in().as_secs_f64().ceil() as u64);
        // A string takes whatever is written to it.
        let _ = write!(policies, r#"{comma}"{whose}{dash}{unit}";q={most}{measure};w={window}"#);
        let _ = write!(standings, r#"{comma}"{whose}{dash}{unit}";r={left};t={resets_in}"#);
    }
    [("ratelimit-policy", policies), ("ratelimit", standings)].into_iter().filter(|(_, list)| !list.is_empty())
}

/// Why a permission's limit refused a request.
pub struct PastCap<'a> {
    pub rule: &'a str,
    pub message: String,
    /// False for an amount that is more than a whole window allows.
    pub can_ever_fit: bool,
}

pub fn past_cap(quotas: &[Quota]) -> Option<PastCap<'_>> {
    let Quota { of: Counted::Permission(cap), rate, left, asked, .. } = Quota::exceeded(quotas)? else { return None };
    let too_small = Charge { cap: cap.clone(), amount: *asked }.too_large_for().copied();
    let rule = &cap.rule;
    let message = cap.message.clone().unwrap_or_else(|| match (cap.is_sum, too_small) {
        (true, Some(whole)) => format!("The amount is more than the whole of the limit {rule}, {whole}."),
        (true, None) => format!("The amount is more than is left of the limit {rule}: {} of {rate}.", left.max(0.0)),
        (false, _) => format!("The limit {rule}, {rate}, is used up."),
    });
    Some(PastCap { rule, message, can_ever_fit: too_small.is_none() })
}
