//! An access file in the portal's API, where whoever sends it may have rights in one project alone.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AccessFile;
use super::steps::Steps;
use crate::admin::change::Edit;
use crate::admin::{AdminError, delegation, people};
use crate::domain::Invalid;
use crate::domain::identifier::ProjectId;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    pub project: Option<ProjectId>,
    /// The file's text.
    #[schemars(extend("contentMediaType" = "application/yaml"))]
    file: String,
    /// Those whose lines are applied even where that undoes a change by hand.
    #[serde(default)]
    restore: Vec<String>,
}

impl Submitted {
    pub fn of(file: &AccessFile) -> Self {
        let restore = file.restore.iter().cloned().collect();
        Self { project: only_project(file).cloned(), file: file.text.clone(), restore }
    }

    /// With a `project`, the file may speak of nothing else.
    pub fn parse(self) -> Result<AccessFile, AdminError> {
        let file = AccessFile::parse(&self.file).map_err(|mistakes| Invalid(mistakes.report(Path::new("file"))))?;
        if let Some(project) = self.project.filter(|project| only_project(&file) != Some(project)) {
            return Err(AdminError::Forbidden(format!(
                "this file may hold project {project} and nothing else; the rest takes a portal administrator"
            )));
        }
        Ok(file.restoring(self.restore)?)
    }
}

/// The project, if the file is about one and touches nothing outside it.
fn only_project(file: &AccessFile) -> Option<&ProjectId> {
    // Every field is named, so that a new section cannot be forgotten.
    // A project's file may list the `roles` that it uses, though only an administrator can make one.
    let AccessFile {
        projects,
        disabled,
        limits,
        eligible: _,
        roles: _,
        custom_roles_used: _,
        restore: _,
        lines: _,
        text: _,
    } = file;
    projects.keys().next().filter(|_| projects.len() == 1 && disabled.is_empty() && limits.is_empty())
}

/// A file can do nothing that its sender could not do line by line.
pub(super) async fn check_delegation(edit: &mut Edit, steps: &Steps) -> Result<(), AdminError> {
    if edit.delegate.is_none() {
        return Ok(());
    }
    let own = people::names(&edit.session, edit.actor()).await?;
    if own.iter().any(|name| name.kind() == edit.actor().kind() && steps.disable.contains(name)) {
        return Err(AdminError::Forbidden("the file would disable you, and you could not undo that".into()));
    }
    for next in &steps.grants {
        let (project, grantee) = (&next.project, &next.grantee);
        if !next.after.is_live {
            if grantee.subject() == Some(edit.actor()) {
                edit.notes.push(format!(
                    "the file does not list it, so your own role in {project} has ended: {}",
                    next.after.terms
                ));
            }
            continue;
        }
        // Shortening it, as `role grant` does, would leave the database different from the file for good.
        if let Some(end) = delegation::own_end_before(edit, next.after.terms.expires_at) {
            return Err(AdminError::Forbidden(format!(
                "the grant to {grantee} would outlast your own access, which ends at {end:.0}; \
                 give it an `expires` by then, or let a standing owner apply the file"
            )));
        }
        delegation::check_grantee(edit, project, grantee, next.after.terms).await?;
    }
    Ok(())
}
