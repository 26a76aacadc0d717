//! The input is an `Authorization` value, or a JWT's header and claims on two lines.

#![no_main]

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use tollbook_fuzz::domain::api_key::ApiKey;
use tollbook_fuzz::domain::bearer::{self, BearerPath};
use tollbook_fuzz::jwt::{Jwt, issuer};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.split_once('\n') {
        // Mutating base64 would seldom give JSON.
        Some((header, claims)) => {
            let [header, claims] = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            check(&format!("Bearer {header}.{claims}.c2ln"));
        }
        None => check(text),
    }
});

fn check(authorization: &str) {
    let Ok(bearer) = bearer::from_authorization(authorization) else { return };
    let words: Vec<_> = authorization.split_ascii_whitespace().collect();
    assert!(matches!(words[..], [scheme, only] if scheme.eq_ignore_ascii_case("bearer") && only == bearer));
    assert!(!authorization.contains(','), "two headers were read as one");

    let path = BearerPath::of(bearer, true, None);
    if let Some(key) = ApiKey::parse(bearer) {
        assert_eq!(path, BearerPath::ApiKey);
        assert_eq!(key.token().expose(), bearer, "a key has a second spelling");
    }
    if let (BearerPath::Oidc, Ok(jwt)) = (path, Jwt::parse(bearer)) {
        if let Ok(claims) = jwt.claims() {
            assert_eq!(issuer(&jwt.outline().unwrap()), issuer(&claims));
        }
        assert!(!jwt.algorithm.as_str().starts_with("HS"));
    }
}
