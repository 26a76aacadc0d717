//! Callers under a permission's limit, a `used` and a project's plan. Each round has new people, whose requests race on
//! the two gates, and comes back to earlier ones, whose counts and uses a fault might have lost.

use super::callers::{Caller, Standing};
use crate::support::TestIssuer;

/// For each person and day, in cents.
pub const BUDGET: u64 = 1_000;
pub const PLAN_PROJECT: &str = "plan";
/// For all of its programs together, in each second.
pub const PLAN: usize = 1;
pub const PLAN_PROGRAMS: [&str; 2] = ["on-plan-a", "on-plan-b"];

pub const PERMISSIONS: &str = r#"permissions:
  pay: { role: viewer, limit: { amount: "double(params.amount)", rates: [10/d] } }
  private.read: { role: viewer }
  mail.send: { role: viewer, require: "!used('private.read', duration('24h'))" }
"#;

/// A row holds no amount unless its route asks, as this one does for the checker.
pub const ROUTES: &str = "
  - { operation: pay, method: GET, path: '/pay/{amount}', permission: pay, project: default, audit: { params: [amount] } }
  - { operation: private.read, method: GET, path: /private, permission: private.read, project: default }
  - { operation: mail.send, method: GET, path: /send, permission: mail.send, project: default }
";

pub fn round(issuer: &TestIssuer, round: usize) -> Vec<Caller> {
    let [this, next, earlier] = [round, round + 1, round / 2]
        .map(|it| Caller::in_group(issuer, &format!("ruled-{it}"), "readers", Standing::Good));
    let to = |person: &Caller, path: &str, standing| Caller { path: path.to_owned(), standing, ..person.clone() };
    let on_plan = PLAN_PROGRAMS.map(|name| Caller {
        path: format!("/api/v3/projects/{PLAN_PROJECT}/runs"),
        ..Caller::with_key("api_app", name, Standing::Limited)
    });
    let mut callers = vec![
        to(&next, "/send", Standing::Sending),
        to(&this, "/private", Standing::Reading),
        to(&this, "/send", Standing::Sending),
        to(&earlier, "/send", Standing::Sending),
        // Any two of these fit, and a third passes the budget by a cent.
        to(&this, "/pay/3.34", Standing::Paying),
        to(&this, "/pay/3.34", Standing::Paying),
        to(&this, "/pay/3.33", Standing::Paying),
        to(&earlier, "/pay/3.35", Standing::Paying),
    ];
    callers.extend(on_plan);
    callers
}
