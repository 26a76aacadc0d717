//! Our verifier gives `jsonwebtoken`'s verdict wherever that has the algorithm.

use jsonwebtoken::{DecodingKey, Validation};
use serde_json::{Value, json};

use super::issuer::{OIDC_CLIENT_ID, SigningKey, base64url, merged, seconds_from_now};
use super::start;

#[tokio::test]
async fn good_stale_foreign_and_damaged_tokens_fare_alike() {
    let (issuer, verifier) = start().await;
    let rsa = SigningKey::generate("RS256", "RS256");
    let mut keys = Vec::from(["ES256", "ES384", "EdDSA"].map(|algorithm| SigningKey::generate(algorithm, algorithm)));
    for algorithm in ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"] {
        let mut key = rsa.clone();
        (key.algorithm, key.kid) = (algorithm, algorithm.to_owned());
        keys.push(key);
    }
    keys.iter().for_each(|key| issuer.publish(key.jwk()));
    let changes = [
        json!({}),
        json!({"exp": seconds_from_now(-20)}),
        json!({"nbf": seconds_from_now(20)}),
        json!({"aud": [OIDC_CLIENT_ID]}),
        json!({"exp": seconds_from_now(-600)}),
        json!({"exp": null}),
        json!({"exp": "never"}),
        json!({"nbf": seconds_from_now(600)}),
        json!({"aud": "another"}),
        json!({"aud": []}),
        json!({"aud": null}),
        json!({"iss": format!("{}/", issuer.url)}),
        json!({"iss": null}),
        json!({"sub": null}),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for key in &keys {
        let public = DecodingKey::from_jwk(&serde_json::from_value(key.jwk()).unwrap()).unwrap();
        let mut rules = Validation::new(key.algorithm.parse().unwrap());
        rules.set_issuer(&[&issuer.url]);
        rules.set_audience(&[OIDC_CLIENT_ID]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        rules.validate_nbf = true;

        let claims = issuer.claims("alice");
        let mut tokens = Vec::from_iter(changes.iter().map(|it| key.sign(&merged(claims.clone(), it.clone()))));
        tokens.extend(["none", "HS256", "ES512"].map(|alg| key.sign_with_header(json!({"alg": alg}), &claims)));
        let good = key.sign(&claims);
        let (signed, _) = good.rsplit_once('.').unwrap();
        tokens.extend([format!("{signed}."), format!("{signed}.{}", base64url([0; 64])), format!("{good}=")]);
        tokens.extend((0..30).map(|_| {
            let (mut damaged, at) = (good.clone(), rng.usize(..good.len()));
            damaged.replace_range(at..=at, if good.as_bytes()[at] == b'A' { "B" } else { "A" });
            damaged
        }));

        let mut passed = 0;
        for token in &tokens {
            let theirs = jsonwebtoken::decode::<Value>(token, &public, &rules);
            assert_eq!(verifier.verdict(token).await.is_ok(), theirs.is_ok(), "{token}: {theirs:?}");
            passed += usize::from(theirs.is_ok());
        }
        assert_eq!(passed, 4, "{}", key.algorithm);
    }
}
