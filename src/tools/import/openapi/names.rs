//! Operation names, which the audit records: valid, unique, and the description's own where possible.

use std::collections::{HashMap, HashSet};

use super::draft::Draft;
use super::notes::Notes;
use crate::domain::identifier::OperationId;

/// Leaves room for a number.
const MAX_STEM_BYTES: usize = 120;

#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    uses_of_stem: HashMap<String, usize>,
}

impl Names {
    pub(super) fn assign(drafts: &mut [Draft], notes: &mut Notes) {
        let mut names = Self::default();
        // These go first, so that no made-up name takes one of theirs.
        for draft in drafts.iter_mut() {
            let usable = draft.given_id.as_ref().filter(|id| id.parse::<OperationId>().is_ok());
            draft.name = usable.filter(|id| names.taken.insert(id.to_string())).cloned().unwrap_or_default();
        }
        for draft in drafts.iter_mut().filter(|draft| draft.name.is_empty()) {
            let respelt = draft.given_id.as_deref().map(respell).filter(|stem| !stem.is_empty());
            let note = match respelt {
                Some(_) => {
                    "some operation ids are repeated or not valid names; a comment gives each one's old spelling"
                }
                None => "some operations have no usable id, and are named after their method and path",
            };
            notes.add_general(note);
            let from_path = || respell(&format!("{}/{}", draft.method.as_str().to_ascii_lowercase(), draft.path));
            draft.name = names.fresh(respelt.unwrap_or_else(from_path));
        }
    }

    fn fresh(&mut self, stem: String) -> String {
        let uses = self.uses_of_stem.entry(stem.clone()).or_insert(1);
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            *uses += 1;
            name = format!("{stem}-{uses}");
        }
        name
    }
}

/// `repos/list for (org)` becomes `repos.list_for_org`.
fn respell(text: &str) -> String {
    let words = |part: &str| {
        let words = part.split(|c: char| !c.is_ascii_alphanumeric() && !"._:-".contains(c));
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
    };
    let joined = text.split('/').map(words).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
    joined.chars().skip_while(|c| !c.is_ascii_alphanumeric()).take(MAX_STEM_BYTES).collect()
}
