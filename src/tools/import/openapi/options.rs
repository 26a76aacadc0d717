//! What the command line adds to a description.

use crate::domain::identifier::ProjectId;

pub struct Options {
    /// For every route whose path has none of `project_params`.
    pub project: ProjectId,
    pub project_params: Vec<String>,
    /// Parameters whose values hold slashes, beside those that the description marks.
    pub multi_segment: Vec<String>,
    pub encoded_slashes: bool,
    /// The backend minds letter case.
    pub letter_case: bool,
    /// In place of the description's own.
    pub base_path: Option<String>,
    pub strict_query: bool,
}
