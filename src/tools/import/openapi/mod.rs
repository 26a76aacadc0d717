//! A registry for review, from an OpenAPI 3 or Swagger 2 description.
//!
//! `document` follows `$ref`s, `operations` lists what the API serves, `path`, `names` and
//! `permissions` translate the parts, `spellings` adds what clients really send, and `render` writes
//! the routes that are left.

mod document;
mod draft;
mod error;
mod names;
mod notes;
mod operations;
mod options;
mod parse;
mod path;
mod permissions;
mod query;
mod render;
mod spellings;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use crate::registry::fields::path_allows::PathAllows;
use crate::registry::table::Table;
use crate::registry::tree::Conflict;
use crate::registry::validate::AccessWord;
use crate::registry::{ProjectSource, Registry};
use crate::support::terminal::quoted;
use document::{Documents, Object, ReadFile};
use draft::Draft;
pub use error::ImportError;
use names::Names;
use notes::{Notes, SAME_REQUESTS};
use operations::Operation;
pub use options::Options;
use permissions::{Demand, Permissions};

pub struct Import {
    pub registry: String,
    pub route_count: usize,
    /// What was not carried over as it was.
    pub notes: Notes,
}

pub fn import(file: &Path, read: ReadFile<'_>, options: &Options) -> Result<Import, ImportError> {
    let documents = Documents::new(read);
    let root = documents.open(file)?;
    let mistaken = |why: String| ImportError::Mistaken(format!("{}: {why}", file.display()));
    let mut notes = Notes::default();

    let operations = operations::list(&documents, &root, options, &mut notes).map_err(mistaken)?;
    let mut permissions = Permissions::declared_in(&root).map_err(mistaken)?;
    let mut drafts = Vec::new();
    for operation in &operations {
        let demand = permissions.demand_of(operation, &mut notes).map_err(mistaken)?;
        drafts.extend(draft(&root, operation, demand, &documents, options, &mut notes));
    }
    let drafts = without_conflicts(drafts, &permissions, &mut notes);
    let mut drafts = spellings::without_shadows(drafts, &mut notes);
    check_outcome(&drafts, options, &notes).map_err(mistaken)?;
    check_flags(&operations, options).map_err(mistaken)?;
    spellings::allow(&mut drafts, options, &mut notes);
    let mut drafts = spellings::with_empty_values(drafts);
    Names::assign(&mut drafts, &mut notes);

    let registry = render::registry(&root, &drafts, &permissions);
    let loaded = Registry::parse(&registry).map_err(|it| ImportError::Unloadable(it.report(Path::new("output"))))?;
    spellings::try_each(&drafts, &loaded, &mut notes);
    Ok(Import { registry, route_count: drafts.len(), notes })
}

fn draft(
    root: &Object,
    operation: &Operation,
    demand: Demand,
    documents: &Documents<'_>,
    options: &Options,
    notes: &mut Notes,
) -> Option<Draft> {
    let label = &operation.label;
    let multi_segment = [operation.multi_segment(documents), options.multi_segment.clone()].concat();
    let translated = path::translate(&operation.path, &multi_segment);
    let path = translated.text.parse().map_err(|why| notes.add(format!("left out: {why}"), label)).ok()?;
    if demand.access == Some(AccessWord::Public) && !translated.losses.is_empty() {
        notes.add("left out: no route has exactly this path, and a wider one would make more public than asked", label);
        return None;
    }
    for loss in &translated.losses {
        notes.add(loss, label);
    }
    let project = demand.permission.as_ref().map(|_| match translated.project_param(&options.project_params) {
        Some(parameter) => ProjectSource::Parameter(parameter),
        None => {
            if !options.project_params.is_empty() {
                let wanted = options.project_params.join("}` or `{");
                notes.add(
                    format!("no segment is `{{{wanted}}}`, so roles in project `{}` decide", options.project),
                    label,
                );
            }
            ProjectSource::Fixed(options.project.clone())
        }
    });
    Some(Draft {
        label: label.clone(),
        given_id: operation.fields.text("operationId"),
        summary: operation.fields.text("summary"),
        name: String::new(),
        method: operation.method,
        path,
        path_allows: PathAllows::default(),
        is_widened: !translated.losses.is_empty(),
        is_marked: translated.is_marked,
        demand,
        project,
        streams: operation.streams(documents),
        query: options.strict_query.then(|| query::names(root, operation, documents, notes)).flatten(),
    })
}

/// Of operations that match the same requests, the one that demands most decides for them all.
fn without_conflicts(drafts: Vec<Draft>, permissions: &Permissions, notes: &mut Notes) -> Vec<Draft> {
    let mut by_priority: Vec<_> = drafts.iter().enumerate().collect();
    by_priority.sort_by_key(|(_, draft)| (Reverse(permissions.strictness(&draft.demand)), draft.is_widened));
    let mut table = Table::default();
    let mut dropped = HashSet::new();
    for (index, draft) in by_priority {
        let Err(conflict) = table.insert(None, draft.method, &draft.path, index) else { continue };
        dropped.insert(index);
        let (Conflict::SameRequests(winner) | Conflict::OverlappingSuffix(winner)) = conflict;
        let Some(winner) = drafts.get(winner) else { continue };
        let note = match conflict {
            Conflict::SameRequests(_) => SAME_REQUESTS,
            Conflict::OverlappingSuffix(_) => "left out: one suffix ends another, as `.gz` does `.tar.gz`",
        };
        notes.add(note, &format!("{} (see {})", draft.label, winner.label));
    }
    drafts.into_iter().enumerate().filter(|(index, _)| !dropped.contains(index)).map(|(_, draft)| draft).collect()
}

fn check_outcome(drafts: &[Draft], options: &Options, notes: &Notes) -> Result<(), String> {
    if drafts.is_empty() {
        let lines = std::iter::once("no operation under `paths` could become a route".to_owned()).chain(notes.lines());
        return Err(lines.collect::<Vec<_>>().join("\n"));
    }
    let names_project = |draft: &Draft| matches!(draft.project, Some(ProjectSource::Parameter(_)));
    match options.project_params.first() {
        Some(name) if !drafts.iter().any(names_project) => {
            Err(format!("no protected path has the segment `{{{name}}}`; check the spelling of --project-param"))
        }
        _ => Ok(()),
    }
}

/// A misspelt name would otherwise change nothing, in silence.
fn check_flags(operations: &[Operation], options: &Options) -> Result<(), String> {
    for (flag, names) in [("--project-param", &options.project_params), ("--multi-segment", &options.multi_segment)] {
        for name in names {
            let spellings = ['}', ':', '='].map(|end| format!("{{{name}{end}"));
            let has_it = |it: &Operation| spellings.iter().any(|text| it.path.contains(text));
            // `{name=projects/*}` gives a parameter named `projects`.
            if !operations.iter().any(|it| has_it(it) || it.path.contains(&format!("{name}/*"))) {
                return Err(format!("no path has the parameter {}; check the spelling of {flag}", quoted(name)));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
