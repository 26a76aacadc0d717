//! Bounds what `map` and `filter` build. Each step could otherwise keep another copy of most of the body.

use std::cell::Cell;

use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};

use super::operators::{Outcome, failure, wrong_type};

pub const FUNCTION: &str = "@kept";

const MAX_BYTES: usize = 16 * 1024 * 1024;
/// About what a value takes beside its text.
const VALUE_BYTES: usize = 64;

thread_local! {
    /// CEL gives a function nothing of the evaluation, but runs all of one on the same thread.
    static ROOM: Cell<usize> = const { Cell::new(0) };
}

/// Call it before each expression.
pub fn make_room() {
    ROOM.set(MAX_BYTES);
}

/// Returns its operand, if there is room for it.
pub fn keep<'b, 'v>(mut operands: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let item = operands.pop().ok_or_else(wrong_type)?;
    let left = ROOM.get().checked_sub(bytes_of(item.as_ref()));
    ROOM.set(left.unwrap_or_default());
    left.map(|_| item).ok_or_else(|| failure("the rule's `map` and `filter` would keep over 16 MiB"))
}

fn bytes_of(value: &dyn Val) -> usize {
    let text = || value.downcast_ref::<CelString>().map(|it| it.inner().len());
    let bytes = || value.downcast_ref::<CelBytes>().map(|it| it.inner().len());
    let list = || value.downcast_ref::<CelList>().map(|it| it.inner().iter().map(|item| bytes_of(item.as_ref())).sum());
    let map = || {
        value
            .downcast_ref::<CelMap>()
            .map(|it| it.iter().map(|(name, member)| bytes_of(name.inner()) + bytes_of(member.as_ref())).sum())
    };
    let optional = || value.downcast_ref::<CelOptional>()?.inner().map(bytes_of);
    VALUE_BYTES + text().or_else(bytes).or_else(list).or_else(map).or_else(optional).unwrap_or_default()
}
