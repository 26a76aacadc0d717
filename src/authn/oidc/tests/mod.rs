//! The verifier against a real https issuer, with a clock that the tests move.

#[allow(dead_code, reason = "shared with the integration tests, which use the rest")]
#[path = "../../../../tests/integration/support/issuer/mod.rs"]
mod issuer;
mod keys_over_time;
#[cfg(feature = "demo")]
mod peer;
mod tokens;

use std::time::{Duration, Instant};

use self::issuer::{OIDC_CLIENT_ID, OIDC_GROUP, TestIssuer};
use super::OidcVerifier;
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;

fn settings(issuer: &TestIssuer) -> Issuer {
    Issuer {
        allowed_groups: vec![OIDC_GROUP.to_owned()],
        ca_file: Some(issuer.ca_file.clone().into()),
        ..Issuer::new("sso", &issuer.url, vec![OIDC_CLIENT_ID.to_owned()])
    }
}

async fn start() -> (TestIssuer, OidcVerifier) {
    let issuer = TestIssuer::start().await;
    let verifier = OidcVerifier::new(vec![settings(&issuer)]).unwrap();
    (issuer, verifier)
}

impl OidcVerifier {
    async fn verdict(&self, token: &str) -> Result<(), Reason> {
        self.verify(token).await.map(drop)
    }

    fn pass_seconds(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
