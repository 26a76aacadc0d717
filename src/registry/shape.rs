//! The shape of a path that has no route: its words, with `{id}` for everything else.
//!
//! A path is the caller's text, and may hold a secret or a person's address. So a segment is kept only if it
//! looks like something that a programmer named.

pub const ID: &str = "{id}";
pub const REST: &str = "{*rest}";

const MAX_SEGMENTS: usize = 24;
const MAX_SEGMENT_BYTES: usize = 80;
/// One more segment and [`REST`] still fit the column.
const MAX_BYTES: usize = 400;

/// After a segment with one of these in it, even words may be a secret, as in `/invite/correct-horse-battery`.
const BEFORE_A_SECRET: [&str; 12] =
    ["activat", "confirm", "hook", "invit", "key", "magic", "passw", "reset", "secret", "share", "token", "verif"];
/// What is kept there all the same.
const ACTIONS: &str = "accept batch callback check complete confirm create delete exchange export import info \
    introspect list new refresh renew request resend reset revoke rotate search send status test update validate verify";

/// `target` is a path and query as they were sent. The shape is printable ASCII.
pub fn of(target: &str) -> String {
    let path = target.split(['?', '#']).next().unwrap_or_default();
    let (mut shape, mut may_be_secret) = (String::new(), false);
    for (count, segment) in path.strip_prefix('/').unwrap_or(path).split('/').enumerate() {
        shape.push('/');
        if count == MAX_SEGMENTS || shape.len() > MAX_BYTES {
            return shape + REST;
        }
        let (name, semicolon) = segment.split_once(';').map_or((segment, ""), |(name, _)| (name, ";"));
        let folded = fold(name, may_be_secret);
        // The name of an RPC service, such as `pkg.KeyService`, comes before that of a method.
        may_be_secret = (may_be_secret && !folded.starts_with(ID))
            || (!folded.contains('.') && BEFORE_A_SECRET.iter().any(|it| folded.to_ascii_lowercase().contains(it)));
        shape += &folded;
        shape += semicolon;
    }
    shape
}

fn fold(segment: &str, may_be_secret: bool) -> String {
    let is_action = |text: &str| text.is_empty() || ACTIONS.split(' ').any(|it| it == text);
    let is_name = |text| if may_be_secret { is_action(text) } else { is_name(text) };
    if segment.len() > MAX_SEGMENT_BYTES {
        return ID.to_owned();
    }
    match segment.rsplit_once(':') {
        Some((noun, verb)) if !noun.is_empty() && !verb.is_empty() && is_word(verb) => {
            format!("{}:{verb}", if is_name(noun) { noun } else { ID })
        }
        _ => (if is_name(segment) { segment } else { ID }).to_owned(),
    }
}

fn is_name(text: &str) -> bool {
    let is_number = |part: &str| (1..=2).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
    let is_version = text.strip_prefix('v').is_some_and(|numbers| numbers.split('.').all(is_number));
    is_version || text.split(['.', '-', '_']).all(is_word)
}

/// Such as `orders`, `GetOrder`, `oauth2` and `v1alpha1`.
fn is_word(text: &str) -> bool {
    let count = |is_kind: fn(&u8) -> bool| text.bytes().filter(is_kind).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let is_hex = text.len() >= 6 && digits > 0 && count(u8::is_ascii_hexdigit) == text.len();
    let longest = match (digits, capitals) {
        (0, 0) => 32,
        (0, _) => 40,
        _ => 10,
    };
    text.bytes().all(|b| b.is_ascii_alphanumeric())
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.len() <= longest
        && digits <= 3
        && capitals <= 3.max(text.len() / 4)
        && !is_hex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kept_and_ids_and_secrets_are_not() {
        for path in [
            "/",
            "/-/healthy",
            "/.well-known/openid-configuration",
            "/apis/admissionregistration.k8s.io/v1alpha1/",
            "/v1.0/oauth2/jobs:batchGet",
            "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            "/a//../query_range",
            "/oauth/token/revoke",
            "/google.cloud.kms.v1.KeyManagementService/ListKeyRings",
        ] {
            assert_eq!(of(path), path);
        }
        for id in [
            "42",
            "order-17",
            "f47ac10b-58cc-4372-a567-0e02b2c3d479",
            "abcde1",
            "ada@example.com",
            "a%20b",
            "zoë",
            "cus_NffrFeUfNV2Hib",
            "kXwPzQrTmNbVcLdHsGfJ",
            "eyJhbGciOiJub25lIn0.e30.",
            "{x}",
            ":x",
        ] {
            assert_eq!(of(&format!("/a/{id}/b?token=x")), "/a/{id}/b", "{id}");
        }
        assert_eq!(of("/api/Reset-Password/hunter2/form"), "/api/Reset-Password/{id}/form");
        assert_eq!(of("/invite/accept/correct-horse-battery"), "/invite/accept/{id}");
        assert_eq!(of("/hooks/correct-horse-battery:send"), "/hooks/{id}:send");
        assert_eq!(of("/orders/7:refund;jsessionid=word"), "/orders/{id}:refund;");
    }

    #[test]
    fn a_shape_is_short() {
        for segment in ["a", "1", &"word-".repeat(16), &format!("{}:verb;", "word-".repeat(15))] {
            let shape = of(&format!("/{segment}").repeat(100));
            assert!(shape.len() <= 512 && shape.ends_with(REST), "{shape}");
        }
    }
}
