use jiff::Timestamp;

use super::*;

const HEADER: &str = "credential_id,subject,secret_digest,expires_at";
const DIGEST: &str = "17ab4372f41aaa219f9c40cfcbcbdd8aff8234d2e6f17422bc3126d3c02bc3d4";

fn options() -> Options {
    Options { ignored_columns: vec!["Notes".into()], pattern: "^sk_".parse().ok(), ..Options::default() }
}

fn stored(key: &ImportedKey) -> String {
    key.secret.digest(&Pepper::decoy()).to_hex()
}

#[test]
fn a_token_and_each_spelling_of_its_hash_are_one_key() {
    let read = |column: &str, cell: &str| {
        let text = format!("credential_id,subject,{column},expires_at\nk1,user:a,{cell},infinity");
        stored(&parse(&text, &options()).unwrap().0[0])
    };
    let hex = "92493e6fad3e4152df1bd7fe5c168d281fd1e0817f9a07c6e51d49d3c88f144a";
    for hash in [hex, &hex.to_uppercase(), &format!("\\x{hex}"), "kkk+b60+QVLfG9f+XBaNKB/R4IF/mgfG5R1J08iPFEo="] {
        assert_eq!(read("sha256", hash), read("token", "sk_1"), "{hash}");
    }
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
    let upper = DIGEST.to_uppercase();
    for text in [
        format!("{HEADER}\nk1,user:zoë,{DIGEST},2027-01-31\n"),
        format!("{HEADER},version,state\nk1,user:zoë,{DIGEST},2027/01/31,1.0,Active"),
        format!("{HEADER},notes\nk1,user:zoë,\\x{DIGEST},2027-01-31 05:30:00+05:30,\"two\nlines\""),
        format!("{HEADER}\rk1,user:zoë,{DIGEST},2027-01-31 00:00:00+00"),
        format!(
            "Keys;;;\r\n\r\nSubject;Credential ID;Secret Digest;Expires At;\r\n;;;\r\n\"user:zoë\"; k1 ;{upper};2027-01-31;\r\n"
        ),
        format!(
            "credential_id\tsubject_type\tsubject_id\tsecret_digest\texpires_at_ms\nk1\tuser\tzoë\t{DIGEST}\t1801353600000"
        ),
    ] {
        let [key] = parse(&text, &options()).unwrap().0.try_into().ok().unwrap();
        let read = (key.id.to_string(), key.subject.to_string(), stored(&key), key.expires_at);
        assert_eq!(
            read,
            ("k1".into(), "user:zoë".into(), DIGEST.into(), "2027-01-31T00:00:00Z".parse().ok()),
            "{text}"
        );
    }
}

#[test]
fn of_a_keys_versions_the_highest_counts_wherever_it_stands() {
    let header = "credential_id,version,state,subject_type,subject_id,pepper_key_id,secret_digest,\
                  created_at_ms,not_before_at_ms,expires_at_ms";
    let rows = [(9, "active"), (10, "revoked"), (1, "active")]
        .map(|(version, state)| format!("k1,{version},{state},user,a,p1,{DIGEST},0,1000,1801353600000"));

    let [key] = parse(&format!("{header}\n{}", rows.join("\n")), &options()).unwrap().0.try_into().ok().unwrap();

    assert_eq!((key.version, key.state, key.line), (10, GrantState::Revoked, 3));
    assert_eq!(key.not_before, Timestamp::from_second(1).ok());
}

#[test]
fn a_problem_is_named_with_its_line_and_no_digest() {
    let tokens = HEADER.replace("secret_digest", "token");
    let good = format!("k1,user:a,{DIGEST},never");
    for (text, expected) in [
        (format!("{HEADER}\r\n\r\n{good}\r\n\r\n\r\nk2,user:a,{DIGEST}0,never"), "line 6: secret_digest:"),
        (format!("{HEADER}\n{good}\n{good}"), "line 3: key k1 is on line 2 too"),
        (format!("{HEADER}\nk1,user:a,{DIGEST},"), "line 2: expires_at:"),
        (format!("{HEADER}\nk1,user:a,{DIGEST},01/02/2027"), "line 2: expires_at:"),
        (format!("{HEADER}\nk1,worker:a,{DIGEST},never"), "line 2: a worker subject cannot"),
        (format!("{HEADER}\n{good},revoked"), "line 2: a cell is under no column"),
        (format!("{HEADER},created_at_ms\n{good},\"1\nk2,user:a,{DIGEST},never,2"), "line 2: a cell runs over"),
        (format!("{HEADER},version\n{good},2"), "line 1: add a state column"),
        (format!("{HEADER},state\n{good},"), "line 2: state:"),
        (format!("{HEADER},status\n{good},revoked"), "line 1: rename or remove column 5 (status)"),
        (format!("{HEADER},not_before\nk1,user:a,{DIGEST},2027-01-01,2027-01-02"), "line 2: the key must expire after"),
        (format!("{HEADER},pepper_key_id\n{good},a\nk2,user:a,{DIGEST},never,b"), "the keys differ in pepper_key_id"),
        ("credential_id,subject,secret_digest".into(), "line 1: give either an expires_at"),
        (format!("{HEADER},notes\n{good},\"1\nk2,user:a,{DIGEST},never,2"), "line 2: a cell runs over"),
        (format!("{HEADER},sha256\n{good},{DIGEST}"), "line 1: give exactly one"),
        (format!("{tokens}\nk1,user:a,{DIGEST},never"), "line 2: token: it does not match"),
        (format!("{tokens}\nk1,user:a,sk_.{DIGEST}.b,never"), "line 2: token: it is shaped like a JWT"),
        (format!("{tokens}\nk1,user:a,ql3c_{DIGEST},never"), "line 2: token: it starts with ql3c_"),
        (format!("{tokens}\nsk_1,user:a,sk_1,never"), "line 2: credential_id: it is the token"),
        (good.clone(), "the file must start with a header"),
        (format!("id,subject,secret_digest,expires_at\n{good}"), "line 1: the header has no credential_id column"),
        (HEADER.into(), "the file has a header but no keys"),
    ] {
        let problems = parse(&text, &options()).err().unwrap().concat();
        assert!(problems.starts_with(expected) && !problems.contains(DIGEST), "{expected}: {problems}");
    }
}
