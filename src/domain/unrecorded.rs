//! A kind of refusal that has no audit row. In shadow mode, the request passed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Empty text stands for a value that the request did not have, and `*` for one that was not kept.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Unrecorded {
    pub enforced: bool,
    /// As in the body of the refusal.
    pub error: String,
    pub outcome: String,
    /// Where a row would have had one.
    pub reason: String,
    /// A clause that can follow "because".
    pub why: String,
    /// `{id}` for a project that does not exist.
    pub project_id: String,
    pub operation_id: String,
    /// This and the key are there only where a row would have named them.
    pub subject: String,
    pub key: String,
    pub service: String,
    /// Only where the registry tells hosts apart, and with `path`.
    pub host: String,
    pub method: String,
    /// With ids folded, and only for a request that found no route in shadow mode.
    pub path: String,
}

impl Unrecorded {
    pub const NO_ROUTE: &str = "the registry has no such route";
    pub const NO_ROUTE_FOR_STREAM: &str = "the registry has no such route, for what may be a stream";
    pub const NO_SERVICE: &str = "the check names a service that no registry file has";
    pub const NOT_KEPT: &str = "*";

    /// Keeps only the project, the operation and the cause.
    pub fn without_caller(mut self) -> Self {
        forget([&mut self.subject, &mut self.key, &mut self.host, &mut self.method, &mut self.path]);
        self
    }

    /// There are few kinds of this form, whatever callers send.
    pub fn cause_alone(mut self) -> Self {
        forget([&mut self.service, &mut self.project_id, &mut self.operation_id]);
        self.without_caller()
    }
}

fn forget<const N: usize>(values: [&mut String; N]) {
    values.into_iter().filter(|value| !value.is_empty()).for_each(|value| *value = Unrecorded::NOT_KEPT.to_owned());
}
