//! `follow:` and `close_at_token_expiry:`, which say how far the gate follows a route's requests.

use serde::Serialize;
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::requirement::Access;

/// Every request is followed, whatever headers its client sends.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Follow(pub bool);

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct CloseAtTokenExpiry(pub bool);

impl Field for Follow {
    const NAME: &'static str = "follow";
    type Written = bool;

    fn check(written: &Spanned<bool>, scope: &mut Scope<'_>) -> Self {
        Self(needs_a_caller::<Self>(written, scope))
    }
}

impl Field for CloseAtTokenExpiry {
    const NAME: &'static str = "close_at_token_expiry";
    type Written = bool;

    fn check(written: &Spanned<bool>, scope: &mut Scope<'_>) -> Self {
        Self(needs_a_caller::<Self>(written, scope))
    }
}

fn needs_a_caller<F: Field>(written: &Spanned<bool>, scope: &mut Scope<'_>) -> bool {
    let is_public = scope.access == Some(&Access::Public);
    if written.value && is_public && !scope.is_inherited::<F>() {
        let message = format!("a public route has no caller and no row, so it is never followed; remove `{}`", F::NAME);
        scope.mistakes.add(written.referenced, message);
    }
    written.value && !is_public
}
