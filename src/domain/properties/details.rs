use proptest::prelude::*;

use super::seeded;
use crate::domain::details::{Details, MAX_BYTES, McpDetails, NamedValues};
use crate::domain::group::GroupId;
use crate::domain::subject::{Subject, SubjectType};

fn values() -> impl Strategy<Value = NamedValues> {
    let text = || "[\"\\\\\\x00\\x1f\u{85}é𝄞a]{200,400}";
    prop::collection::vec((text(), text()), 8..12).prop_map(NamedValues::from_iter)
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn the_largest_details_fit_the_column_and_hold_nothing_that_it_refuses(params in values(), claims in values()) {
        let subject = Subject::new(SubjectType::User, &"\"".repeat(320)).unwrap();
        let details = Details {
            source_ip: Some([0xffff_u16, 1, 2, 3, 4, 5, 6, 7].into()),
            params,
            claims,
            // They have only the room that parameters and claims leave.
            args: NamedValues::default(),
            mcp: Some(McpDetails { method: "m".repeat(128), handshake: true }),
            // A row that has this has none of the five below, which are larger together.
            refused: None,
            group: GroupId::new(&format!("a:{}", "\"".repeat(318))).ok(),
            acts_for: Some(subject),
            role: "r".repeat(40).parse().ok(),
            rule: Some(format!("{}.approval_unless.8", "p".repeat(128))),
            conditions: ["require", "approval_unless"].map(|field| (field, vec!["ambiguous"; 8])).into(),
            followed: true,
            // A request's row never has these.
            registry: None,
            closed: None,
            result: None,
        };
        let json = details.to_json().unwrap();
        prop_assert!(json.len() <= MAX_BYTES, "{} bytes", json.len());
        prop_assert!(!json.replace("\\\\", "").contains("\\u"));
    }
}
