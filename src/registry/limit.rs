//! A permission's `limit`.

use serde_saphyr::Spanned;

use super::conditions;
use super::mapping::{Text, items, mapping};
use super::mistake::Mistakes;
use super::used::full_name;
use crate::domain::limit::{Cap, Limit};
use crate::rules::{Condition, Kind};

mapping!(LimitEntry, "`limit`" {
    rates: Vec<Text>,
    amount: String,
    message: String,
});

/// An `amount` is one more condition, which a request meets by having one. `source` is the file's text.
pub fn check(
    (service, name): (Option<&str>, &str),
    written: &Spanned<LimitEntry>,
    source: &str,
    mistakes: &mut Mistakes,
) -> Option<(Cap, Option<Condition>)> {
    let (entry, at) = (&written.value, written.referenced);
    entry.report_unknown_fields(mistakes);
    let amount = entry.amount.as_ref().and_then(|text| conditions::expression(text, source, mistakes));
    let message = entry.message.as_ref().and_then(|text| conditions::message(text, mistakes));
    if items(&entry.rates).is_empty() {
        return mistakes.instead(at, "`limit` needs `rates`, such as `{rates: [100/d]}`");
    }
    let rates = items(&entry.rates).iter().filter_map(|rate| mistakes.parse(rate)).collect();
    let rates = Limit::new(rates).map_err(|why| mistakes.add(at, why)).ok()?;
    let (kind, is_sum) = (Kind::Amount, entry.amount.is_some());
    let budget = full_name(service, name) + if is_sum { Cap::OF_A_SUM } else { "" };
    let amount = amount.map(|expression| Condition {
        name: format!("{name}.{}", kind.field()),
        kind,
        expression,
        message: None,
    });
    Some((Cap { rule: format!("{name}.limit"), budget, rates, is_sum, message }, amount))
}
