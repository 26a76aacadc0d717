//! What a backend can be told of an admitted request.

use super::vocabulary;

vocabulary!(
    /// Each word is also the field's name in Envoy's dynamic metadata.
    IdentityField, "an identity field" {
        /// `TYPE:ID`
        Subject = "subject",
        SubjectType = "subject_type",
        SubjectId = "subject_id",
        Assurance = "assurance",
        Operation = "operation",
        EventId = "event_id",
        ExpiresAt = "expires_at",
        Project = "project",
        Role = "role",
    }
);

impl IdentityField {
    pub const fn header(self) -> &'static str {
        match self {
            Self::Subject => "x-tollbook-subject",
            Self::SubjectType => "x-tollbook-subject-type",
            Self::SubjectId => "x-tollbook-subject-id",
            Self::Assurance => "x-tollbook-assurance",
            Self::Operation => "x-tollbook-operation",
            Self::EventId => "x-tollbook-event-id",
            Self::ExpiresAt => "x-tollbook-expires-at",
            Self::Project => "x-tollbook-project",
            Self::Role => "x-tollbook-role",
        }
    }
}
