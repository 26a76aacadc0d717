//! A route to be.

use super::permissions::Demand;
use crate::registry::fields::path_allows::PathAllows;
use crate::registry::pattern::Pattern;
use crate::registry::validate::AccessWord;
use crate::registry::{Method, ProjectSource};

#[derive(Clone)]
pub struct Draft {
    /// `METHOD PATH`, as the description has them.
    pub label: String,
    pub given_id: Option<String>,
    pub summary: Option<String>,
    pub name: String,
    pub method: Method,
    pub path: Pattern,
    pub path_allows: PathAllows,
    pub is_widened: bool,
    /// Its `{*name}` comes from a mark or a flag, and not from the path's own syntax.
    pub is_marked: bool,
    pub demand: Demand,
    pub project: Option<ProjectSource>,
    pub streams: bool,
    pub query: Option<Vec<String>>,
}

impl Draft {
    pub fn is_public(&self) -> bool {
        self.demand.access == Some(AccessWord::Public)
    }
}
