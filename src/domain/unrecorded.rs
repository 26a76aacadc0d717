//! A kind of request that shadow mode passed, that enforcement would refuse, and that has no audit row.

use schemars::JsonSchema;
use serde::Serialize;

/// Empty text stands for a value that is not known.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Unrecorded {
    /// As in the body of the refusal.
    pub error: String,
    /// Empty where there were too many kinds to keep apart, and only `error` is left.
    pub why: String,
    pub operation_id: String,
    pub service: String,
    /// Only where the registry tells hosts apart.
    pub host: String,
    pub method: String,
    /// With ids folded, and only for a request that found no route.
    pub path: String,
}

impl Unrecorded {
    pub const NO_ROUTE: &str = "the registry has no such route";
    pub const NO_SERVICE: &str = "the check names a service that no registry file has";
}
