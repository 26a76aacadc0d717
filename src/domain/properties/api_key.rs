use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::seeded;
use crate::domain::api_key::ApiKey;
use crate::domain::pepper::Pepper;

/// An id and its token. A byte of 0xff puts `_` into the secret, as the id may have too.
fn keys() -> impl Strategy<Value = (String, String)> {
    let secret = prop::array::uniform32(prop_oneof![any::<u8>(), Just(0xff)]);
    ("[A-Za-z0-9]([A-Za-z0-9.:-]|_){0,63}", secret)
        .prop_map(|(id, secret)| (id.clone(), format!("ql3c_{id}_{}", BASE64_URL_SAFE_NO_PAD.encode(secret))))
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_key_reads_back_as_it_was_written((id, token) in keys()) {
        let key = ApiKey::parse(&token).unwrap();
        let written = key.token();
        prop_assert_eq!((key.id().as_str(), written.expose()), (id.as_str(), token.as_str()));
    }

    #[test]
    fn no_other_spelling_is_the_same_key(
        (_, token) in keys(),
        from_end in prop_oneof![Just(None), any::<Index>().prop_map(Some)],
        removed in 0..2_usize,
        inserted in select(&["", "A", "B", "_", "-", "=", "+", "/", " ", "\0", "é"][..]),
    ) {
        let end = token.len() - from_end.map_or(0, |index| index.index(token.len()));
        let mut edited = token.clone();
        edited.replace_range(end - removed..end, inserted);
        if let Some(other) = ApiKey::parse(&edited).filter(|_| edited != token) {
            let pepper = Pepper::decoy();
            prop_assert!(!other.digest(&pepper).matches(&ApiKey::parse(&token).unwrap().digest(&pepper)));
            let written = other.token();
            prop_assert_eq!(written.expose(), edited);
        }
    }
}
