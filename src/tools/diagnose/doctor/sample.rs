//! Checks a real token against the settings, which finds faults that the issuer's documents cannot show.

use super::Finding;
use crate::authn::oidc::{OidcVerifier, groups};
use crate::domain::bearer::BearerPath;
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;
use crate::tools::diagnose::Fix;
use crate::tools::diagnose::token::{self, Token};

pub async fn check(bearer: &str, issuers: &[Issuer]) -> Vec<Finding> {
    if BearerPath::of(bearer, true, None) != BearerPath::Oidc {
        let fix = Fix::new("give an OIDC token here; `tollbook explain` takes any kind");
        return vec![Finding::warning("token", "the sample is no OIDC token, so it was not checked", fix)];
    }
    let Ok(verifier) = OidcVerifier::new(issuers.to_vec()) else {
        return vec![Finding::skipped("token", "it needs valid settings for every issuer")];
    };
    let mut findings = vec![match verifier.verify(bearer).await {
        Ok(verified) => Finding::ok("token", format!("the sample is good, and names {}", verified.actor().subject)),
        Err(reason) => {
            let (found, fix) = (format!("{reason}: {}", reason.meaning()), token::fix(reason, bearer, issuers));
            if reason != Reason::TokenExpired {
                return vec![Finding::fault("token", found, fix)];
            }
            // Its signature and audience were good, so its groups still tell.
            Finding::warning("token", found, fix)
        }
    }];
    findings.extend(Token::read(bearer, issuers).map(|token| check_groups(&token)));
    findings
}

/// A user in no allowed group is only a warning. It is a fault if an allowed group is in a claim that is not read.
fn check_groups(token: &Token<'_>) -> Finding {
    let held = format!("the sample's groups ({})", token.groups());
    if token.issuer.allowed_groups.is_empty() {
        let name = &token.issuer.name;
        return Finding::ok("groups", format!("{held} can hold roles as group:{name}:NAME"));
    }
    let reason = match groups::standing(token.claims(), token.issuer) {
        Standing::Writer => return Finding::ok("groups", format!("{held} open the console")),
        Standing::Reader => {
            return Finding::ok("groups", format!("{held} open the console, but not its writes"));
        }
        Standing::NotInGroups => {
            return Finding::warning(
                "groups",
                format!("{held} do not open the console"),
                token.fix(Reason::GroupNotAllowed),
            );
        }
        Standing::GroupsClaimMissing => Reason::GroupsClaimMissing,
        Standing::GroupsOverage => Reason::GroupsOverage,
    };
    let (found, fix) = (format!("{reason}: {}", reason.meaning()), token.fix(reason));
    if token.likely_groups_claim().is_some() {
        Finding::fault("groups", found, fix)
    } else {
        Finding::warning("groups", found, fix)
    }
}
