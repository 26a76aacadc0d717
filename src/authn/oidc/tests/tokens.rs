use jiff::Timestamp;
use serde_json::{Value, json};

use super::issuer::{OIDC_CLIENT_ID, OIDC_GROUP, SigningKey, TestIssuer, base64url, merged, seconds_from_now};
use super::{settings, start};
use crate::authn::oidc::key_set::KeySet;
use crate::authn::oidc::{OidcVerifier, groups};
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;

#[tokio::test]
async fn a_date_may_be_any_json_number() {
    let (issuer, verifier) = start().await;
    let until = async |claims| verifier.verify(&issuer.token_with("alice", claims)).await.map(|it| it.valid_until());
    let soon = seconds_from_now(100);

    assert_eq!(until(json!({"exp": soon as f64 + 0.5})).await, Ok(Timestamp::new(soon + 60, 500_000_000).unwrap()));
    for huge in [json!(u64::MAX), json!(i64::MAX), json!(1e300), json!(soon * 1000)] {
        assert_eq!(until(json!({"exp": huge})).await, Ok(Timestamp::MAX));
        assert_eq!(until(json!({"nbf": huge})).await, Err(Reason::TokenNotYetValid));
    }
    for past in [json!(0), json!(i64::MIN), json!(-1e300)] {
        assert_eq!(until(json!({"exp": past})).await, Err(Reason::TokenExpired));
    }
    for name in ["exp", "nbf", "iat"] {
        assert_eq!(until(json!({name: soon.to_string()})).await, Err(Reason::TokenMalformed), "{name}");
    }
}

#[tokio::test]
async fn a_token_with_no_kid_is_tried_against_the_first_eight_keys_that_fit() {
    let (issuer, verifier) = start().await;
    let nameless = |key: &SigningKey| key.sign_with_header(json!({"kid": null}), &issuer.claims("alice"));
    let keys: Vec<_> = (0..9).map(|n| SigningKey::generate("ES256", &n.to_string())).collect();
    keys.iter().for_each(|key| issuer.publish(key.jwk()));

    for key in [&issuer.signer(), &keys[0], &keys[7]] {
        assert_eq!(verifier.verdict(&nameless(key)).await, Ok(()));
    }
    assert_eq!(verifier.verdict(&nameless(&keys[8])).await, Err(Reason::TokenSignatureInvalid));
}

#[tokio::test]
async fn a_token_keeps_its_groups_audiences_and_plain_claims_in_the_cache() {
    let (issuer, verifier) = start().await;
    let groups: Vec<_> = (0..200).map(|n| format!("0f6c1c1e-5a54-4bb6-9d5e-{n:012}")).collect();
    let claims = json!({"groups": groups, "n": 7, "flag": false, "list": ["a"], "long": "a".repeat(1025)});
    let token = issuer.token_with("alice", claims);

    let verified = verifier.verify(&token).await.unwrap();

    assert_eq!(verified.groups().as_slice().len(), 200);
    assert!(verified.groups().contains(&format!("group:sso:{}", groups[199]).parse().unwrap()));
    let found = ["email", "n", "flag", "list", "long", "absent"].map(|name| verified.claim(name));
    assert_eq!(found, [Some("someone@example.com"), Some("7"), Some("false"), None, None, None]);
    assert!(verified.has_audience(OIDC_CLIENT_ID) && !verified.has_audience("tollbook"));
    assert!(!format!("{verified:?}").contains("someone"));
    assert!(std::sync::Arc::ptr_eq(&verifier.verify(&token).await.unwrap(), &verified));
}

#[test]
fn unusable_keys_are_skipped_one_by_one() {
    let rsa =
        |top: &[u8], bytes: usize| json!({"kty": "RSA", "e": "AQAB", "n": base64url([top, &vec![1; bytes]].concat())});
    let good = rsa(&[0x80], 255);
    let curve = SigningKey::generate("ES256", "curve").jwk();
    for (case, jwk, is_usable) in [
        ("a leading zero", rsa(&[0, 0x80], 255), true),
        ("8192 bits", rsa(&[0x80], 1023), true),
        ("for verifying", merged(good.clone(), json!({"key_ops": ["verify"]})), true),
        ("2047 bits", rsa(&[0x7f], 255), false),
        ("1024 bits behind zeros", rsa(&[0; 128], 128), false),
        ("over 8192 bits", rsa(&[1], 1024), false),
        ("for encryption", merged(good.clone(), json!({"use": "enc"})), false),
        ("for wrapping", merged(good.clone(), json!({"key_ops": ["wrapKey"]})), false),
        ("an encryption algorithm", merged(good.clone(), json!({"alg": "RSA-OAEP"})), false),
        ("an HMAC algorithm", merged(good.clone(), json!({"alg": "HS256"})), false),
        ("another curve's algorithm", merged(curve.clone(), json!({"alg": "ES384"})), false),
        ("an unknown curve", merged(curve.clone(), json!({"crv": "brainpoolP256r1"})), false),
        ("half a point", merged(curve, json!({"y": null})), false),
        ("a shared secret", json!({"kty": "oct", "k": "c2VjcmV0"}), false),
        ("not an object", json!(7), false),
    ] {
        let set = KeySet::parse(json!({"keys": [jwk, good]}).to_string().as_bytes()).unwrap();
        assert_eq!((set.usable_keys(), set.skipped.len()), if is_usable { (2, 0) } else { (1, 1) }, "{case}");
    }
    assert!(KeySet::parse(json!({"keys": vec![&good; 256]}).to_string().as_bytes()).is_ok());
    assert!(KeySet::parse(json!({"keys": vec![&good; 257]}).to_string().as_bytes()).is_err());
}

#[tokio::test]
async fn groups_are_a_string_or_strings_under_a_literal_name_or_a_pointer() {
    use Standing::{GroupsClaimMissing, GroupsOverage, NotInGroups, Writer};
    let base = settings(&TestIssuer::start().await);
    let cases: [(&str, Value, Standing); _] = [
        ("groups", json!({"groups": OIDC_GROUP}), Writer),
        ("groups", json!({"groups": []}), NotInGroups),
        ("groups", json!({"groups": "guests platform"}), NotInGroups),
        ("groups", json!({"groups": ["Platform"]}), NotInGroups),
        ("groups", json!({"groups": [null, OIDC_GROUP, 1]}), Writer),
        ("groups", json!({"groups": [{"name": OIDC_GROUP}]}), GroupsClaimMissing),
        ("/groups/*/name", json!({"groups": [7, {"id": 9}, {"name": OIDC_GROUP}]}), Writer),
        ("/groups/*/name", json!({"groups": [OIDC_GROUP, {"id": OIDC_GROUP, "name": "a"}]}), NotInGroups),
        ("/groups/*/name", json!({"hasgroups": true}), GroupsOverage),
        ("scope", json!({"scope": "guests platform"}), Writer),
        ("/scp", json!({"scp": "platform  guests"}), Writer),
        ("scp", json!({"scp": ["guests platform"]}), NotInGroups),
        ("groups", json!({"groups": {OIDC_GROUP: {"201": "acme.example"}}}), Writer),
        ("groups", json!({"groups": {OIDC_GROUP: false}}), NotInGroups),
        ("groups", json!({"hasgroups": true}), GroupsOverage),
        ("roles", json!({"_claim_names": {"groups": "src1"}}), GroupsClaimMissing),
        ("cognito:groups", json!({"cognito:groups": [OIDC_GROUP]}), Writer),
        ("a.b", json!({"a.b": [OIDC_GROUP]}), Writer),
        ("a.b", json!({"a": {"b": [OIDC_GROUP]}}), GroupsClaimMissing),
        ("/a~1b/c", json!({"a/b": {"c": [OIDC_GROUP]}}), Writer),
    ];
    for (name, claims, expected) in cases {
        let issuer = Issuer { groups_claim: name.to_owned(), ..base.clone() };
        assert_eq!(groups::standing(&claims, &issuer), expected, "{name} in {claims}");
    }
}

#[test]
fn each_candidate_is_spelt_as_the_setting_would_name_it() {
    let claims = json!({
        "aud": ["a", "b"], "email": "a@example.com", "https://example.com/roles": ["x"], "teams": ["x"],
        "Role": "x", "/odd": ["x"], "resource_access": {"a/b": {"roles": ["x"]}},
    });

    let candidates = groups::candidates(&claims);

    assert_eq!(candidates, ["https://example.com/roles", "teams", "Role", "/~1odd", "/resource_access/a~1b/roles"]);
    assert!(candidates.iter().all(|name| groups::under(&claims, name) == Some(vec!["x"])));
}

#[tokio::test]
async fn issuers_must_differ_and_their_ca_files_must_hold_certificates() {
    let first = settings(&TestIssuer::start().await);
    let (issuer, broken) = (TestIssuer::start().await, tempfile::NamedTempFile::new().unwrap());
    let good = settings(&issuer);
    let error = |issuers| OidcVerifier::new(issuers).err().unwrap().to_string();

    assert!(error(vec![good.clone(), first]).contains("two issuers are named sso"));
    assert!(error(vec![good.clone(), Issuer { name: "ci".to_owned(), ..good.clone() }]).contains(&issuer.url));
    for contents in ["", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"] {
        std::fs::write(&broken, contents).unwrap();
        let error = error(vec![Issuer { ca_file: Some(broken.path().into()), ..good.clone() }]);
        assert!(error.starts_with("TOLLBOOK_OIDC_CA_FILE: "), "{error}");
    }
}
