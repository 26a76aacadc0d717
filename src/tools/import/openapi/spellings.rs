//! Paths that real clients send although the description does not spell them so.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::draft::Draft;
use super::notes::{Notes, SAME_REQUESTS};
use super::options::Options;
use crate::registry::fields::path_allows::Allowance;
use crate::registry::pattern::{Pattern, Segment};
use crate::registry::table::Table;
use crate::registry::{Method, Registry, RequestLine};

/// A value for a parameter that is a valid project id, and is unlikely to be any path's literal.
const SAMPLE: &str = "x0-sample";
const NOT_IN_A_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');

/// Public routes take no further paths.
pub(super) fn allow(drafts: &mut [Draft], options: &Options, notes: &mut Notes) {
    // An API that has slashes in its values has clients that escape them, in any parameter.
    let has_escaped_slashes = options.encoded_slashes || drafts.iter().any(|draft| draft.is_marked);
    for draft in drafts {
        if options.letter_case {
            draft.path_allows.add(Allowance::LetterCase);
        }
        if draft.is_public() {
            if draft.path.has_final_slash() {
                notes.add("public only with its final slash; `path_allows: [trailing_slash]` lifts that", &draft.label);
            }
            continue;
        }
        if has_escaped_slashes && draft.path.names().next().is_some() {
            draft.path_allows.add(Allowance::EncodedSlash);
        }
        if draft.path.has_final_slash() {
            draft.path_allows.add(Allowance::TrailingSlash);
        }
    }
}

/// Clients call `/contents/{path}` with no path for the top directory, which `{*path}` does not match.
pub(super) fn with_empty_values(drafts: Vec<Draft>) -> Vec<Draft> {
    let mut table = Table::default();
    for (index, draft) in drafts.iter().enumerate() {
        // Conflicts are gone by now.
        let _ = table.insert(None, draft.method, &draft.path, index);
    }
    let mut all = Vec::new();
    for draft in &drafts {
        all.push(draft.clone());
        all.extend(empty_value(draft, &drafts, &mut table));
    }
    all
}

fn empty_value(draft: &Draft, drafts: &[Draft], table: &mut Table) -> Option<Draft> {
    let ends_in_rest = matches!(draft.path.segments().last(), Some(Segment::Rest { .. }));
    if !draft.is_marked || !ends_in_rest || draft.method != Method::Get || draft.is_public() {
        return None;
    }
    let path: Pattern = format!("{}/", draft.path.to_string().rsplit_once('/')?.0).parse().ok()?;
    let sample = sample(&path);
    let route_for = |path: &str| drafts.get(table.site("").ok()?.find(Method::Get, path)?);
    // A backend may take `/branches/` for `/branches`, so that one must demand the same.
    let without_slash = route_for(sample.trim_end_matches('/'));
    if route_for(&sample).is_some() || without_slash.is_some_and(|other| other.demand != draft.demand) {
        return None;
    }
    let mut path_allows = draft.path_allows;
    if without_slash.is_none() && path.has_final_slash() {
        path_allows.add(Allowance::TrailingSlash);
    }
    table.insert(None, Method::Get, &path, drafts.len()).ok()?;
    let summary = Some("The same, with its last parameter empty".to_owned());
    let given_id = draft.given_id.as_ref().map(|id| format!("{id}.empty"));
    Some(Draft { path, path_allows, summary, given_id, ..draft.clone() })
}

/// `/compare/{base}...{head}`, once widened, would take the requests of `/compare/{*basehead}`, and make
/// those with an escaped slash ambiguous. The second serves both.
pub(super) fn without_shadows(drafts: Vec<Draft>, notes: &mut Notes) -> Vec<Draft> {
    let marked: Vec<_> = drafts.iter().filter(|draft| draft.is_marked).cloned().collect();
    let is_needed = |draft: &Draft| {
        let Some(wider) = marked.iter().find(|wider| draft.is_widened && covers(wider, draft)) else { return true };
        notes.add(SAME_REQUESTS, &format!("{} (see {})", draft.label, wider.label));
        false
    };
    drafts.into_iter().filter(is_needed).collect()
}

fn covers(wider: &Draft, draft: &Draft) -> bool {
    let (wide, narrow) = (wider.path.segments(), draft.path.segments());
    let is_alike = |pair: (&Segment, &Segment)| match pair {
        (Segment::Rest { .. }, Segment::Parameter { suffix, .. }) => suffix.is_empty(),
        (Segment::Rest { .. }, _) => false,
        (one, other) => one == other,
    };
    (wider.method, &wider.demand, wide.len()) == (draft.method, &draft.demand, narrow.len())
        && wide.iter().zip(narrow).all(is_alike)
}

/// Sends each route requests of its own shape, so that the import cannot look complete and refuse them.
pub(super) fn try_each(drafts: &[Draft], registry: &Registry, notes: &mut Notes) {
    for clash in registry.case_clashes() {
        let note = "gets 400, as letter case alone decides its rule; if the backend minds case, add --letter-case";
        notes.add(note, &format!("{} (see {})", clash.example, clash.other.path));
    }
    for draft in drafts {
        let target = utf8_percent_encode(&sample(&draft.path), NOT_IN_A_PATH).to_string();
        let escaped = (draft.is_marked && !draft.is_public()).then(|| target.replace("-a/b-", "-a%2Fb-"));
        let arrives = |target: String| {
            let request = RequestLine { method: draft.method.as_str(), target: &target, ..RequestLine::default() };
            registry.resolve(&request).is_ok_and(|found| found.route.operation.as_str() == draft.name)
        };
        if !escaped.into_iter().chain([target]).all(arrives) {
            notes.add("a request for this reaches another route, or none; `tollbook explain` says why", &draft.label);
        }
    }
}

/// Decoded.
fn sample(path: &Pattern) -> String {
    let segments = path.segments().iter().map(|segment| match segment {
        Segment::Literal(text) => format!("/{text}"),
        Segment::Parameter { suffix, .. } => format!("/{SAMPLE}{suffix}"),
        Segment::Rest { .. } => format!("/{SAMPLE}-a/b-{SAMPLE}"),
    });
    segments.collect()
}
