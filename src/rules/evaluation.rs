//! Gives the rules their variables, and evaluates them within bounds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use cel::common::types::{CelBool, CelString, CelTimestamp, Kind};
use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, Deadline, ExecutionError};
use chrono::{DateTime, Utc};

use super::expression::Expression;
use super::functions::{ENVIRONMENT, MAX_STEPS};
use super::json::{self, Value, map_of, text};
use super::operators::{OURS, WRONG_TYPE};
use super::reads::{Extent, Part, Reads, Variable};
use super::unreadable::Unreadable;
use super::used::{self, Lately};
use super::{kept, query};

/// Steps are counted, but one step can search a whole body. This is for all of a request's rules together.
const MAX_TIME: Duration = Duration::from_secs(1);

/// Where `args` is.
#[derive(Debug, Default, Clone)]
pub enum Args<'v> {
    /// `args` is an empty map.
    #[default]
    None,
    Body(&'v [u8]),
    /// In a JSON-RPC message, under these names.
    Within(&'v [u8], &'static [&'static str]),
    /// Why the gate does not have the body that the backend will get.
    NotShown(String),
}

/// What a request shows to rules.
#[derive(Debug, Default, Clone)]
pub struct Shown<'v> {
    pub args: Args<'v>,
    /// The proxy put `!` for each byte of the body that is not UTF-8.
    pub came_as_text: bool,
    /// Decoded.
    pub params: Vec<(&'v str, String)>,
    /// As sent, without the `?`.
    pub query: &'v str,
    /// Go, Java, PHP and Rails read a form's fields as if they were in the query.
    pub has_form: bool,
    /// The JSON of a verified token. Any other credential has no claims.
    pub claims: Option<&'v [u8]>,
    pub source_ip: Option<IpAddr>,
    /// `None` is the gate's clock.
    pub now: Option<SystemTime>,
    /// With none, every `used` is an error.
    pub lately: Option<&'v Lately>,
}

#[derive(Debug, Clone, Copy)]
pub struct Variables<'v> {
    pub shown: &'v Shown<'v>,
    pub subject: &'v str,
    pub role: &'v str,
    pub project: &'v str,
}

/// What an expression came to. A reason is for the caller, and holds none of the request's text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    True,
    False,
    Error(String),
    /// A backend could read the request otherwise than the gate.
    Ambiguous(String),
}

impl Verdict {
    pub fn word(&self) -> &'static str {
        match self {
            Self::True => "true",
            Self::False => "false",
            Self::Error(_) => "error",
            Self::Ambiguous(_) => "ambiguous",
        }
    }

    pub fn cause(&self) -> Option<&str> {
        if let Self::Error(why) | Self::Ambiguous(why) = self { Some(why) } else { None }
    }
}

/// One request's values, for the expressions whose reads it was made with.
pub struct Evaluation<'v> {
    values: BTreeMap<Variable, Result<Value<'v>, Unreadable>>,
    lately: Option<&'v Lately>,
    deadline: Deadline,
}

impl<'v> Evaluation<'v> {
    pub(super) fn new(reads: &Reads, variables: Variables<'v>) -> Self {
        let values =
            reads.parts.iter().map(|(variable, part)| (*variable, value_of(*variable, part, reads, variables)));
        Self { values: values.collect(), lately: variables.shown.lately, deadline: Deadline::after(MAX_TIME) }
    }

    pub fn verdict(&self, expression: &Expression) -> Verdict {
        match self.run(expression) {
            Ok(cel::Value::Bool(true)) => Verdict::True,
            Ok(cel::Value::Bool(false)) => Verdict::False,
            Ok(_) => Verdict::Error("the rule came to neither true nor false".to_owned()),
            Err(verdict) => verdict,
        }
    }

    /// Finite and not negative. Its shortest decimal form, which `to_string` gives, is the number that the request had.
    pub fn amount(&self, expression: &Expression) -> Result<f64, Verdict> {
        let number = match self.run(expression)? {
            cel::Value::Float(number) if number.is_finite() => number,
            cel::Value::Int(number) => number as f64,
            cel::Value::UInt(number) => number as f64,
            _ => return Err(Verdict::Error("the amount is not a number".to_owned())),
        };
        if number < 0.0 { Err(Verdict::Error("the amount is negative".to_owned())) } else { Ok(number.abs()) }
    }

    fn run(&self, expression: &Expression) -> Result<cel::Value, Verdict> {
        let compiled = expression.compiled();
        // Whatever the rest comes to, so that `a || b` cannot pass over a request with two readings.
        let unreadable = || compiled.reads.parts.keys().filter_map(|it| self.values.get(it)?.as_ref().err());
        if let Some(why) = unreadable().find(|why| why.is_ambiguous()) {
            return Err(Verdict::Ambiguous(why.to_string()));
        }
        let scope = Scope { evaluation: self, expression };
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.set_variable_resolver(&scope);
        context.set_interrupt(&self.deadline);
        kept::make_room();
        // The request's values reach code that is not ours.
        let result = catch_unwind(AssertUnwindSafe(|| context.resolve(&compiled.runnable)));
        result.unwrap_or(Err(ExecutionError::MissingArgumentOrTarget)).map_err(|error| {
            Verdict::Error(match (&error, unreadable().next()) {
                (ExecutionError::UndeclaredReference(name), _) if name.starts_with(used::VARIABLE) => {
                    used::UNKNOWN.to_owned()
                }
                (ExecutionError::UndeclaredReference(_), Some(why)) => why.to_string(),
                _ => in_words(&error, &compiled.reads),
            })
        })
    }
}

struct Scope<'s, 'v> {
    evaluation: &'s Evaluation<'v>,
    expression: &'s Expression,
}

impl VariableResolver for Scope<'_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some((_, pattern)) = self.expression.compiled().patterns.iter().find(|(known, _)| known == name) {
            return Some(CowVal::Borrowed(pattern));
        }
        if let Some(number) = name.strip_prefix(used::VARIABLE) {
            let (question, _) = self.expression.questions().get(number.parse::<usize>().ok()?)?;
            return Some(CowVal::owned(CelBool::from(self.evaluation.lately?.answer(question)?)));
        }
        Some(CowVal::Borrowed(self.evaluation.values.get(&Variable::named(name)?)?.as_deref().ok()?))
    }
}

fn value_of<'v>(variable: Variable, part: &Part, reads: &Reads, of: Variables<'v>) -> Result<Value<'v>, Unreadable> {
    let Variables { shown, subject, role, project } = of;
    match variable {
        Variable::Args => args(shown, part, reads),
        Variable::Params => params(shown, part),
        Variable::Query if shown.has_form => Err(Unreadable::NotShown(
            "the body is a form or has no content-type, so its fields could be taken for the query's".to_owned(),
        )),
        Variable::Query => query::read(shown.query, part, &reads.words),
        Variable::Subject => Ok(text(subject)),
        Variable::Role => Ok(text(role)),
        Variable::Project => Ok(text(project)),
        Variable::Claims => json::read(shown.claims.unwrap_or(b"{}"), part, &reads.words, false),
        Variable::SourceIp => {
            let unknown =
                || Unreadable::NotShown("the proxy did not say which address the request came from".to_owned());
            shown.source_ip.map(|address| text(address.to_canonical().to_string())).ok_or_else(unknown)
        }
        Variable::Now => {
            let now = DateTime::<Utc>::from(shown.now.unwrap_or_else(SystemTime::now));
            Ok(Box::new(CelTimestamp::from(now.fixed_offset())))
        }
    }
}

fn args<'v>(shown: &Shown<'v>, part: &Part, reads: &Reads) -> Result<Value<'v>, Unreadable> {
    let (message, names) = match &shown.args {
        Args::Within(message, names) => (*message, *names),
        Args::NotShown(why) => return Err(Unreadable::NotShown(why.clone())),
        Args::None => return query::check_apart_from_body(shown.query, part, &reads.words).map(|()| map_of([])),
        Args::Body(body) => {
            query::check_apart_from_body(shown.query, part, &reads.words)?;
            return json::read(body, part, &reads.words, shown.came_as_text);
        }
    };
    let mut value = json::read(
        message,
        &names.iter().rfold(part.clone(), |part, name| part.under(name)),
        &reads.words,
        shown.came_as_text,
    )?;
    for name in names {
        let member = value.into_indexer().and_then(|object| object.steal(&CelString::from(*name)).ok());
        value = member.filter(|member| member.get_type().kind() != Kind::NullType).unwrap_or_else(|| map_of([]));
    }
    Ok(value)
}

fn params<'v>(shown: &'v Shown<'v>, part: &Part) -> Result<Value<'v>, Unreadable> {
    let is_read = |name: &str| part.extent == Extent::Whole || part.members.iter().any(|(it, _)| it.exact == name);
    let is_odd = |value: &str| value.contains([';', '\\', '%', '?', '#']) || value.contains("//");
    match shown.params.iter().find(|(name, value)| is_read(name) && is_odd(value)) {
        Some((name, _)) => Err(Unreadable::OddParameter((*name).to_owned())),
        None => Ok(map_of(shown.params.iter().map(|(name, value)| (Cow::Borrowed(*name), text(value.as_str()))))),
    }
}

/// CEL's own messages repeat the values.
fn in_words(error: &ExecutionError, reads: &Reads) -> String {
    match error {
        ExecutionError::NoSuchKey(name) if reads.words.iter().any(|word| word.exact == **name) => {
            format!("`{name}` is missing")
        }
        ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_) => "a value is missing".to_owned(),
        ExecutionError::FunctionError { function, message } if function == OURS => message.clone(),
        ExecutionError::FunctionError { function, .. } => format!("`{function}` does not take the value that it got"),
        ExecutionError::IterationBudgetExceeded { .. } => format!("the rule's loops took over {MAX_STEPS} steps"),
        ExecutionError::Interrupted => "the rule took too long".to_owned(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) | ExecutionError::Overflow(..) => {
            "a calculation has no finite result".to_owned()
        }
        _ => WRONG_TYPE.to_owned(),
    }
}
