//! Conditions: CEL expressions that see the request, and can only narrow what a role allows.
//!
//! An [`Expression`] is compiled when the registry loads. That works out which parts of the request it reads. For a
//! request, only those parts become CEL values, and only if a backend could not read them another way. An
//! `Evaluation` then gives each expression's [`Verdict`], of which anything but `True` is the safe answer.
//!
//! No other module names the `cel` crate, and this one knows nothing of routes or callers.

mod conditions;
mod evaluation;
mod expression;
mod functions;
mod json;
mod kept;
mod names;
mod number;
mod operators;
mod path;
mod query;
mod reads;
#[cfg(test)]
mod tests;
mod unreadable;
mod used;

pub use conditions::{Condition, Conditions, Judged, Kind, Report};
pub use evaluation::{Args, Shown, Variables, Verdict};
pub use expression::Expression;
pub use reads::Variable;
pub use used::{Lately, Question};
