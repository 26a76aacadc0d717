//! A permission's conditions, and what they came to for one request.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evaluation::{Evaluation, Variables, Verdict};
use super::expression::Expression;
use super::reads::{Reads, Variable};
use super::used::Question;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The request is refused unless this is true.
    Require,
    /// The request is held unless this is true.
    ApprovalUnless,
    /// The request is refused unless this is a number, and not negative. Its permission's limit adds it up.
    Amount,
}

impl Kind {
    pub fn field(self) -> &'static str {
        match self {
            Self::Require => "require",
            Self::ApprovalUnless => "approval_unless",
            Self::Amount => "limit.amount",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// Such as `refund.require`, or `refund.require.2` for the second of several.
    pub name: String,
    pub kind: Kind,
    pub expression: Expression,
    /// What the registry has a caller told who does not meet it.
    pub message: Option<String>,
}

/// One pointer, which is null for a permission that has none.
#[derive(Debug, Default, Clone)]
pub struct Conditions(Option<Arc<Listed>>);

#[derive(Debug)]
struct Listed {
    conditions: Vec<Arc<Condition>>,
    reads: Reads,
}

impl Conditions {
    /// They share an [`Evaluation`], so a body is parsed once.
    pub fn new(conditions: Vec<Condition>) -> Self {
        let mut reads = Reads::default();
        conditions.iter().for_each(|condition| reads.add(&condition.expression.compiled().parsed));
        let conditions: Vec<_> = conditions.into_iter().map(Arc::new).collect();
        Self((!conditions.is_empty()).then(|| Arc::new(Listed { conditions, reads })))
    }

    /// Each call of `used`.
    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.all().iter().flat_map(|condition| condition.expression.questions()).map(|(question, _)| question)
    }

    /// Whether the permission has no expression at all.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn all(&self) -> &[Arc<Condition>] {
        self.0.as_ref().map_or(&[], |listed| &listed.conditions)
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Arc<Condition>> {
        self.all().iter().filter(move |condition| condition.kind == kind)
    }

    pub fn reads(&self, variable: Variable) -> bool {
        self.0.as_ref().is_some_and(|listed| listed.reads.parts.contains_key(&variable))
    }

    /// Whether even a short request can make much work.
    pub fn has_loop(&self) -> bool {
        self.0.as_ref().is_some_and(|listed| listed.reads.has_loop)
    }

    /// Parses what the expressions read of the request.
    pub fn evaluation<'v>(&self, variables: Variables<'v>) -> Evaluation<'v> {
        Evaluation::new(self.0.as_ref().map_or(&Reads::default(), |listed| &listed.reads), variables)
    }
}

impl PartialEq for Conditions {
    fn eq(&self, other: &Self) -> bool {
        self.all() == other.all()
    }
}

impl Eq for Conditions {}

/// What a condition came to, for an administrator or an approver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ConditionReport")]
pub struct Report {
    /// Its name, such as `refund.require`.
    pub rule: String,
    pub expression: String,
    /// What the registry has a caller told who does not meet it.
    pub message: Option<String>,
    /// `true`, `false`, `error` or `ambiguous`.
    pub result: String,
    /// Why it came to neither `true` nor `false`.
    pub cause: Option<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`: {}", self.rule, self.expression, self.result)?;
        self.cause.iter().try_for_each(|why| write!(f, ", since {why}"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judged {
    pub condition: Arc<Condition>,
    pub verdict: Verdict,
}

impl Judged {
    /// Whether no approval could let the request pass.
    pub fn refuses(&self) -> bool {
        match self.verdict {
            Verdict::True => false,
            Verdict::False | Verdict::Error(_) => self.condition.kind != Kind::ApprovalUnless,
            Verdict::Ambiguous(_) => true,
        }
    }

    pub fn report(&self) -> Report {
        let (Condition { name, expression, message, .. }, verdict) = (&*self.condition, &self.verdict);
        Report {
            rule: name.clone(),
            expression: expression.to_string(),
            message: message.clone(),
            result: verdict.word().to_owned(),
            cause: verdict.cause().map(str::to_owned),
        }
    }

    /// For the caller. The expression stays private, since it may list addresses or people.
    pub fn in_words(&self) -> String {
        let Condition { name, expression, message, .. } = &*self.condition;
        if let Verdict::Ambiguous(why) = &self.verdict {
            return format!("The request could be read in more than one way: {why}.");
        }
        let cause = self.verdict.cause().map(|why| format!(": {why}")).unwrap_or_default();
        let what = match (message, expression.subjects().join(", ")) {
            (Some(message), _) if cause.is_empty() => return message.clone(),
            (Some(message), _) => {
                return format!("{} (the rule could not be checked{cause})", message.trim_end_matches('.'));
            }
            (None, subjects) if subjects.is_empty() => String::new(),
            (None, subjects) => format!(" on {subjects}"),
        };
        format!("The request does not meet the rule {name}{what}{cause}.")
    }
}
