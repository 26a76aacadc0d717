//! The functions that a rule may call, and the CEL environment that has them.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelList, CelMap, CelString, DYN_TYPE, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, RuntimeOptions, extensions};
use regex::Regex;

use super::operators::{Outcome, REPLACED, as_number, failure, wrong_type};
use super::{json, kept, number, path};

/// Of all the loops in one expression together.
pub const MAX_STEPS: u64 = 100_000;
const MAX_SHORT_TEXT_BYTES: usize = 64 * 1024;

/// What a function's operands go through first.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    None,
    /// The function takes many times its text's size in memory.
    ShortText,
    /// A string must be a number that every backend reads alike.
    Number,
    /// A fraction is not cut off either, which would make 0.99 free of a limit.
    WholeNumber,
    /// CEL would take an object's names for the items, where a backend that expects a list takes its values.
    List,
}

/// CEL has more. Those left out can make a value much larger than the request.
pub const FUNCTIONS: [(Guard, &[&str]); 4] = [
    (
        Guard::None,
        &["size", "contains", "startsWith", "endsWith", "matches", "path_within", "keys", "type", "string", "bool"],
    ),
    (
        Guard::ShortText,
        &[
            "lowerAscii",
            "upperAscii",
            "trim",
            "split",
            "substring",
            "indexOf",
            "duration",
            "timestamp",
            "getFullYear",
            "getMonth",
            "getDate",
            "getDayOfMonth",
            "getDayOfWeek",
            "getDayOfYear",
            "getHours",
            "getMinutes",
            "getSeconds",
            "ip",
            "cidr",
            "isIP",
            "containsIP",
            "containsCIDR",
        ],
    ),
    (Guard::Number, &["double"]),
    (Guard::WholeNumber, &["int", "uint"]),
];

/// Those of CEL's optional values, as in `args.?force.orValue(false)`.
pub const OF_OPTIONALS: [&str; 4] = ["orValue", "or", "hasValue", "value"];

impl Guard {
    /// A name with `@` cannot be written in a rule.
    pub fn function(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::ShortText => Some("@short_text"),
            Self::Number => Some("@number"),
            Self::WholeNumber => Some("@whole_number"),
            Self::List => Some("@list"),
        }
    }

    fn check<'b, 'v>(self, mut operands: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
        let operand = operands.pop().ok_or_else(wrong_type)?;
        if self == Self::List && operand.downcast_ref::<CelMap>().is_some() {
            return Err(failure("an object stands where the rule expects a list; a rule gets its names with `keys`"));
        }
        if self == Self::WholeNumber && as_number(operand.as_ref()).is_some_and(|number| number.fract() != 0.0) {
            return Err(failure("a number has a fraction, where the rule expects a whole one"));
        }
        let Some(text) = operand.downcast_ref::<CelString>().map(CelString::inner) else { return Ok(operand) };
        match self {
            Self::List => Err(wrong_type()),
            _ if text.len() > MAX_SHORT_TEXT_BYTES => Err(failure("a text is over 64 KiB, too long to take apart")),
            Self::Number if number::exact(text).is_none() => {
                Err(failure("a text is no plain number of up to 15 digits"))
            }
            Self::WholeNumber if text.parse::<i64>().ok().is_none_or(|whole| whole.to_string() != text) => {
                Err(failure("a text is no plain whole number"))
            }
            _ => Ok(operand),
        }
    }
}

/// The name of our own version of an operator or a function.
pub fn replaced(name: &str) -> String {
    format!("@our{name}")
}

/// Our declarations are constant, and a test holds that they succeed. If one did not, calls of it would be errors.
pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_STEPS).with_interrupt_check_frequency(1));
    let _ = declare(&mut environment);
    Arc::new(environment)
});

pub(super) fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_extension(extensions::strings)?;
    environment.add_extension(extensions::network)?;
    let mut add = |name: &str, operands: usize, function: Function| {
        environment.add_overload(name, name, Vec::from_iter((0..operands).map(|_| DYN_TYPE)), function)
    };
    for (operator, function) in REPLACED {
        add(&replaced(operator), 2, function)?;
    }
    add("@short_text", 1, |operands| Guard::ShortText.check(operands))?;
    add("@number", 1, |operands| Guard::Number.check(operands))?;
    add("@whole_number", 1, |operands| Guard::WholeNumber.check(operands))?;
    add("@list", 1, |operands| Guard::List.check(operands))?;
    add("keys", 1, keys)?;
    add(&replaced("matches"), 2, matches)?;
    add(kept::FUNCTION, 1, kept::keep)?;
    add("path_within", 2, path_within)
}

fn text_at<'a>(operands: &'a [CowVal<'_, '_>], place: usize) -> Result<&'a str, cel::ExecutionError> {
    operands.get(place).and_then(|it| it.downcast_ref::<CelString>()).map(CelString::inner).ok_or_else(wrong_type)
}

fn path_within<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let is_within = path::is_within(text_at(&operands, 0)?, text_at(&operands, 1)?).map_err(failure)?;
    Ok(CowVal::owned(CelBool::from(is_within)))
}

fn keys<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let object = operands.first().and_then(|it| it.downcast_ref::<CelMap>()).ok_or_else(wrong_type)?;
    let names = object.keys().map(|name| Some(name.inner().downcast_ref::<CelString>()?.inner().to_owned()));
    let mut names: Vec<String> = names.collect::<Option<_>>().ok_or_else(wrong_type)?;
    names.sort_unstable();
    let names: Vec<json::Value<'v>> = names.into_iter().map(json::text).collect();
    Ok(CowVal::owned(CelList::from(names)))
}

fn matches<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let Pattern(pattern) = operands.get(1).and_then(|it| it.downcast_ref::<Pattern>()).ok_or_else(wrong_type)?;
    Ok(CowVal::owned(CelBool::from(pattern.is_match(text_at(&operands, 0)?))))
}

/// A regular expression that was compiled with its rule. CEL's own `matches` compiles one at each call.
#[derive(Debug, Clone)]
pub struct Pattern(pub Regex);

impl StaticVal for Pattern {}

impl Val for Pattern {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: Type = Type::simple_type(Kind::Opaque, "pattern");
        &TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
