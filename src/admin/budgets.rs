//! What a subject has used of its permissions' limits.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AdminError;
use super::session::Session;
use crate::domain::limit::{Cap, Charge, Unit};
use crate::domain::subject::Subject;
use crate::domain::text::Moment;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    /// `NAME`, or `SERVICE/NAME`.
    pub permission: String,
    /// Whether it adds up amounts. Otherwise it counts requests.
    pub is_sum: bool,
    pub windows: Vec<BudgetWindow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BudgetWindow {
    pub limit: u64,
    pub unit: Unit,
    /// This and `left` are exact decimals, as text.
    pub used: String,
    pub left: String,
    #[schemars(with = "Moment")]
    pub resets_at: Timestamp,
}

impl BudgetWindow {
    pub fn has_room_for(&self, amount: f64) -> bool {
        self.left.parse().is_ok_and(|left: f64| left >= amount)
    }
}

impl std::fmt::Display for BudgetWindow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}/{} until {:.0}", self.used, self.limit, self.unit, self.resets_at)
    }
}

/// Those that it has drawn on in a window that is still open, with the rates that they had then.
pub async fn drawn_on(session: &Session, subject: &Subject) -> Result<Vec<Budget>, AdminError> {
    let stored =
        "SELECT budget, allowed FROM ql3.limit_usage WHERE (subject_type, subject_id) = ($1, $2) AND budget <> ''";
    let sql = format!("{} WHERE {IS_OPEN} ORDER BY 1 LIMIT 1000", of_each(stored));
    session.records(&sql, &[&subject.kind().as_str(), &subject.id()]).await
}

/// The one that a request would draw on.
pub async fn of_charge(session: &Session, subject: &Subject, charge: &Charge) -> Result<Option<Budget>, AdminError> {
    let (sql, cap) = (of_each("SELECT $3::text, $4::text::bigint[]"), &charge.cap);
    Ok(session
        .records(&sql, &[&subject.kind().as_str(), &subject.id(), &cap.budget, &cap.rates.as_array()])
        .await?
        .pop())
}

const IS_OPEN: &str = "EXISTS (SELECT FROM ql3.limit_windows(counter) w WHERE w.used > 0)";

/// `budgets` selects a name and its rates.
fn of_each(budgets: &str) -> String {
    let sum = Cap::OF_A_SUM;
    format!(
        "SELECT replace(asked.name, '{sum}', '') AS permission, asked.name LIKE '%{sum}' AS is_sum, ( \
             SELECT json_agg(json_build_object( \
                 'limit', w.allowed, 'unit', w.unit, 'used', trim_scale(w.used)::text, \
                 'left', trim_scale(greatest(0, w.allowed - w.used))::text, 'resets_at', w.resets_at) ORDER BY w.ordinality) \
             FROM ql3.limit_windows(counter) WITH ORDINALITY w) AS windows \
         FROM ({budgets}) asked (name, rates), \
              ql3.read_counter($1, $2, asked.name, asked.rates, statement_timestamp()) counter"
    )
}
