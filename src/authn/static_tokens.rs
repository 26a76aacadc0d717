//! The shared tokens from the environment.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::config::credentials::StaticTokenSettings;
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::identity::{Identity, Standing};
use crate::domain::reason::Reason;
use crate::domain::subject::Subject;

/// Tokens are compared by their hashes, so that not even a length shows in the time taken.
pub struct StaticTokens(Vec<(Zeroizing<[u8; 32]>, Identity)>);

impl StaticTokens {
    pub fn new(settings: &StaticTokenSettings) -> Self {
        let known = [
            (&settings.read, Subject::static_token(), "static:read", CredentialKind::StaticToken),
            (&settings.previous, Subject::static_token(), "static:read:previous", CredentialKind::StaticToken),
            (&settings.write, Subject::policy_write_token(), "static:write", CredentialKind::PolicyWriteToken),
        ];
        // With no policy-write token to ask for, the console offers no change.
        let standing = if settings.write.is_some() { Standing::NotInGroups } else { Standing::Reader };
        let set = known.into_iter().filter_map(|(token, subject, authentication_id, credential)| {
            let actor = Actor { subject, authentication_id: authentication_id.into() };
            Some((hash(token.as_ref()?.expose()), Identity { standing, ..Identity::new(actor, credential) }))
        });
        Self(set.collect())
    }

    pub fn identify(&self, bearer: &str) -> Result<Identity, Reason> {
        let presented = hash(bearer);
        let mut found = None;
        for (token, identity) in &self.0 {
            if token.as_ref().ct_eq(presented.as_ref()).into() {
                found = Some(identity);
            }
        }
        found.cloned().ok_or(Reason::StaticTokenMismatch)
    }
}

fn hash(token: &str) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(Sha256::digest(token).into())
}
