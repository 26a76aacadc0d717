//! What is to become of each of a leaver's holdings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fate, Holding, HoldingKind, Tie};
use crate::domain::subject::Subject;
use crate::domain::{Invalid, api_key};

// The leaver's own keys and roles are always revoked, and no secret that they saw is ever kept.
#[derive(Debug, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Offboard {
    /// Who is leaving, such as user:sso:ada
    #[arg(value_name = "TYPE:ID")]
    pub subject: Subject,
    /// Give this key a new secret, instead of revoking it; may be repeated
    #[arg(long, value_name = "ID")]
    #[serde(default)]
    rotate: Vec<String>,
    /// Give a new secret to every key of another whose secret they saw
    #[arg(long)]
    #[serde(default)]
    rotate_all: bool,
    /// Revoke this key or role too, by the id that is listed; may be repeated
    #[arg(long, value_name = "ID")]
    #[serde(default)]
    revoke: Vec<String>,
    /// Revoke all that they handed out, but for what is rotated or kept
    #[arg(long)]
    #[serde(default)]
    revoke_all: bool,
    /// Leave this key or role out of --revoke-all; may be repeated
    #[arg(long, value_name = "ID")]
    #[serde(default)]
    keep: Vec<String>,
}

impl Offboard {
    /// With no choice made.
    pub fn of(subject: Subject) -> Self {
        Self { subject, rotate: Vec::new(), rotate_all: false, revoke: Vec::new(), revoke_all: false, keep: Vec::new() }
    }

    pub fn rotates(&self) -> bool {
        self.rotate_all || !self.rotate.is_empty()
    }

    /// A choice that fits nothing is refused, or a misspelling would leave the real thing in force.
    pub fn decide(&self, items: &mut [Holding]) -> Result<(), Invalid> {
        let named = [(&self.rotate, Fate::Rotate), (&self.revoke, Fate::Revoke), (&self.keep, Fate::Keep)];
        let named: Vec<_> = named.iter().flat_map(|(ids, fate)| ids.iter().map(move |id| (id, *fate))).collect();
        for (id, fate) in &named {
            if api_key::appears_in(id) {
                return Err(Invalid::new("that is a whole token, secret and all; name the key by its id"));
            }
            if !items.iter().any(|item| item.id == **id) {
                return Err(Invalid(format!(
                    "{id} is not among the keys and roles that are listed; check its spelling"
                )));
            }
            if let Some((_, other)) = named.iter().find(|(same, other)| same == id && other != fate) {
                return Err(Invalid(format!("{id} is named both to {fate} and to {other}; choose one")));
            }
        }
        for item in items {
            let (id, chosen) = (&item.id, named.iter().find(|(id, _)| **id == item.id).map(|(_, fate)| *fate));
            item.fate = match (item.tie, chosen) {
                (Tie::Own, Some(Fate::Keep | Fate::Rotate)) => {
                    return Err(Invalid(format!("{id} is the leaver's own, so it is revoked")));
                }
                (Tie::SawSecret, Some(Fate::Keep)) => {
                    return Err(Invalid(format!("the leaver saw the secret of {id}; rotate it, or revoke it")));
                }
                (_, Some(Fate::Rotate)) if item.kind != HoldingKind::Key => {
                    return Err(Invalid(format!("{id} is no key, so it cannot be rotated")));
                }
                (_, Some(chosen)) => chosen,
                (Tie::SawSecret, None) if self.rotate_all => Fate::Rotate,
                (Tie::HandedOut, None) if !self.revoke_all => Fate::Keep,
                (_, None) => Fate::Revoke,
            };
        }
        Ok(())
    }
}
