//! The operators that differ from plain CEL.
//!
//! There, values of two types are simply unequal, so `args.force != true` would pass `"true"`, which many backends
//! take for true. Here that is an error. And since JSON's numbers are doubles, arithmetic takes an int beside one.

use cel::ExecutionError;
use cel::common::ast::operators::{ADD, DIVIDE, EQUALS, IN, MODULO, MULTIPLY, NOT_EQUALS, SUBSTRACT};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelOptional, CelUInt, Kind};
use cel::common::value::{CowVal, Val};

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// Each takes any two values.
pub const REPLACED: [(&str, Function); 8] = [
    (EQUALS, |operands| compare(&operands, |one, other| is_same(one, other))),
    (NOT_EQUALS, |operands| compare(&operands, |one, other| Ok(!is_same(one, other)?))),
    (IN, |operands| compare(&operands, is_in)),
    (ADD, |operands| calculate(&operands, |a, b| a + b, |a, b| Some(a.as_adder()?.add(b)))),
    (SUBSTRACT, |operands| calculate(&operands, |a, b| a - b, |a, b| Some(a.as_subtractor()?.sub(b)))),
    (MULTIPLY, |operands| calculate(&operands, |a, b| a * b, |a, b| Some(a.as_multiplier()?.mul(b)))),
    (DIVIDE, |operands| calculate(&operands, |a, b| a / b, |a, b| Some(a.as_divider()?.div(b)))),
    (MODULO, |operands| calculate(&operands, |a, b| a % b, |a, b| Some(a.as_modder()?.modulo(b)))),
];

/// The name under which our functions fail. Their messages hold no value, unlike CEL's own.
pub const OURS: &str = "@ours";

pub fn failure(why: &'static str) -> ExecutionError {
    ExecutionError::function_error(OURS, why)
}

pub fn wrong_type() -> ExecutionError {
    failure(WRONG_TYPE)
}

pub const WRONG_TYPE: &str = "a value has another type than the rule expects, such as a string for a number";

pub fn as_number(value: &dyn Val) -> Option<f64> {
    let int = || value.downcast_ref::<CelInt>().map(|it| *it.inner() as f64);
    let uint = || value.downcast_ref::<CelUInt>().map(|it| *it.inner() as f64);
    value.downcast_ref::<CelDouble>().map(|it| *it.inner()).or_else(int).or_else(uint)
}

type Test = fn(&dyn Val, &dyn Val) -> Result<bool, ExecutionError>;

fn compare<'b, 'v>(operands: &[CowVal<'b, 'v>], test: Test) -> Outcome<'b, 'v> {
    let [one, other] = operands else { return Err(wrong_type()) };
    Ok(CowVal::owned(CelBool::from(test(one.as_ref(), other.as_ref())?)))
}

fn is_same(one: &dyn Val, other: &dyn Val) -> Result<bool, ExecutionError> {
    if let (Some(one), Some(other)) = (one.downcast_ref::<CelList>(), other.downcast_ref::<CelList>()) {
        let pairs = one.inner().iter().zip(other.inner()).map(|(one, other)| is_same(one.as_ref(), other.as_ref()));
        return Ok(one.inner().len() == other.inner().len() && !any_is(false, pairs)?);
    }
    if let (Some(one), Some(other)) = (one.downcast_ref::<CelMap>(), other.downcast_ref::<CelMap>()) {
        let pairs =
            one.iter().map(|(name, one)| other.inner().get(name).map_or(Ok(false), |it| is_same(&**one, &**it)));
        return Ok(one.len() == other.len() && !any_is(false, pairs)?);
    }
    if let (Some(one), Some(other)) = (one.downcast_ref::<CelOptional>(), other.downcast_ref::<CelOptional>())
        && let Some((one, other)) = one.inner().zip(other.inner())
    {
        return is_same(one, other);
    }
    let kinds = [one, other].map(|value| value.get_type().kind());
    let [one_kind, other_kind] = kinds;
    let is_null = kinds.contains(&Kind::NullType) && !kinds.contains(&Kind::Opaque);
    match one_kind == other_kind || is_null || as_number(one).and(as_number(other)).is_some() {
        true => Ok(one.equals(other)),
        false => Err(wrong_type()),
    }
}

fn is_in(sought: &dyn Val, within: &dyn Val) -> Result<bool, ExecutionError> {
    if let Some(list) = within.downcast_ref::<CelList>() {
        return any_is(true, list.inner().iter().map(|item| is_same(sought, item.as_ref())));
    }
    let map = within.downcast_ref::<CelMap>().ok_or_else(wrong_type)?;
    let is_found = within.as_container().ok_or_else(wrong_type)?.contains(sought)?;
    if is_found { Ok(true) } else { map.keys().next().map_or(Ok(false), |name| is_same(sought, name.inner())) }
}

/// As with `||`, one answer that decides outweighs the errors.
fn any_is(wanted: bool, answers: impl Iterator<Item = Result<bool, ExecutionError>>) -> Result<bool, ExecutionError> {
    let mut otherwise = Ok(false);
    for answer in answers {
        match answer {
            Ok(answer) if answer == wanted => return Ok(true),
            Ok(_) => {}
            Err(error) => otherwise = Err(error),
        }
    }
    otherwise
}

type Plain = for<'b, 'v> fn(&'b (dyn Val + 'v), &'b (dyn Val + 'v)) -> Option<Outcome<'b, 'v>>;

fn calculate<'b, 'v>(operands: &[CowVal<'b, 'v>], of_doubles: fn(f64, f64) -> f64, plain: Plain) -> Outcome<'b, 'v> {
    let [one, other] = operands else { return Err(wrong_type()) };
    let has_double = operands.iter().any(|operand| operand.get_type().kind() == Kind::Double);
    let Some((one, other)) = as_number(one.as_ref()).zip(as_number(other.as_ref())).filter(|_| has_double) else {
        return Ok(CowVal::Owned(plain(one.as_ref(), other.as_ref()).ok_or_else(wrong_type)??.into_owned()));
    };
    // Every comparison with NaN is false, so `!(x > 100)` would pass it.
    let result = Some(of_doubles(one, other)).filter(|result| result.is_finite());
    Ok(CowVal::owned(CelDouble::from(result.ok_or_else(|| failure("a calculation has no finite result"))?)))
}
