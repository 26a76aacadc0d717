//! Why a part of a request cannot be given to a rule. The words are for the caller, and hold none of its text.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    NotShown(String),
    #[error("the body is not JSON in UTF-8")]
    NotJson,
    #[error("the JSON is nested more than {0} deep")]
    TooDeep(usize),
    #[error("the rule would have to read more than {0} values")]
    TooManyValues(usize),
    #[error("a name is given twice; give each once")]
    RepeatedName,
    /// The name is the rule's own.
    #[error("a name could be taken for `{0}`; spell it exactly so, and give it once")]
    Lookalike(String),
    #[error("two names differ only in letter case or punctuation; keep one")]
    AlikeNames,
    #[error("a number is too long or too large to be read exactly; keep to 15 digits")]
    InexactNumber,
    #[error("a text has a `!`, which this proxy also puts for any byte that is not UTF-8; write it as \\u0021")]
    MaybeAltered,
    #[error("the query has a `;`, or an escape that is broken or not UTF-8; percent-encode its values")]
    OddQuery,
    #[error("the query has a name that could be taken for the body's `{0}`; leave it out of the query")]
    AlsoInQuery(String),
    #[error("the path's `{0}` has one of ; \\ % ? # or //, which servers read differently")]
    OddParameter(String),
}

impl Unreadable {
    /// Whether a backend, or an approver, could take the request for something else than the gate would.
    pub fn is_ambiguous(&self) -> bool {
        !matches!(self, Self::NotShown(_) | Self::NotJson | Self::TooDeep(_) | Self::TooManyValues(_))
    }
}
