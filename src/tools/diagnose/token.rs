//! Compares an OIDC token's claims with its issuer's settings. This only produces advice:
//! every verdict is the verifier's.

use jiff::Timestamp;
use serde_json::Value;

use super::{Fix, setting_of};
use crate::authn::oidc::jwt::{self, Algorithm, Jwt, configured, strings};
use crate::authn::oidc::{audience, claims, excerpt, groups};
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;
use crate::support::shell::quoted;

const MAX_LISTED: usize = 10;

pub struct Token<'a> {
    jwt: Jwt<'a>,
    claims: Value,
    pub issuer: &'a Issuer,
    issuers: &'a [Issuer],
}

/// For a reason that the verifier or the console's groups gave.
pub fn fix(reason: Reason, bearer: &str, issuers: &[Issuer]) -> Fix {
    match (Token::read(bearer, issuers), reason) {
        (_, Reason::TokenAlgorithmRefused) => {
            let accepted: Vec<_> = Algorithm::ALL.iter().map(|algorithm| algorithm.as_str()).collect();
            Fix::new(format!("have the issuer sign with whichever of these its key is for: {}", accepted.join(", ")))
        }
        (None, Reason::TokenIssuerUnknown) => {
            let named = Jwt::parse(bearer).and_then(|jwt| jwt.outline()).ok();
            Fix::new(format!(
                "its iss is {}, but the gate knows {}; if that issuer is yours, spell it exactly so in \
                 TOLLBOOK_OIDC_ISSUER or under `issuers` in the registry",
                list(named.as_ref().and_then(jwt::issuer)),
                list(issuers.iter().map(|issuer| &issuer.url)),
            ))
        }
        (Some(token), Reason::TokenMalformed) if token.lacks_subject() => Fix::new(format!(
            "it has no text in the claim {}; set {} to the claim that names the caller, such as client_id or oid",
            quoted(&token.issuer.subject_claim),
            setting_of(token.issuer, "subject_claim"),
        )),
        (Some(token), Reason::TokenMalformed) if token.lacks_person() => Fix::new(format!(
            "it has no text in the claim {}, which {} names; have the issuer send it, or give programs an entry of their own",
            quoted(token.issuer.person_claim()),
            setting_of(token.issuer, "person_claim"),
        )),
        (None, _) | (_, Reason::TokenMalformed) => {
            Fix::new("send the whole token; it needs the claims iss, sub and exp, and no crit header")
        }
        (Some(token), _) => token.fix(reason),
    }
}

impl<'a> Token<'a> {
    /// `None` unless it can be read and names one of `issuers`.
    pub fn read(bearer: &'a str, issuers: &'a [Issuer]) -> Option<Self> {
        let jwt = Jwt::parse(bearer).ok()?;
        let claims = jwt.claims().ok()?;
        let issuer = issuers.get(audience::select(&claims, issuers)?.index)?;
        Some(Self { jwt, claims, issuer, issuers })
    }

    fn lacks_person(&self) -> bool {
        matches!(claims::person(&self.claims, self.issuer, None), Err(Reason::TokenMalformed))
    }

    fn lacks_subject(&self) -> bool {
        !configured(self.claims(), &self.issuer.subject_claim).is_some_and(Value::is_string)
    }

    /// The audiences of every issuer that has this token's `iss`.
    fn configured_audiences(&self) -> String {
        let sharing = self.issuers.iter().filter(|issuer| issuer.url == self.issuer.url);
        let each = sharing.map(|issuer| format!("{} is {}", setting_of(issuer, "audiences"), list(&issuer.audiences)));
        each.collect::<Vec<_>>().join(", and ")
    }

    pub fn claims(&self) -> &Value {
        &self.claims
    }

    pub fn date(&self, claim: &str) -> String {
        let seconds = self.claims().get(claim).and_then(Value::as_f64);
        let moment = seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
        moment.map_or_else(|| "none".to_owned(), |moment| moment.to_string())
    }

    /// Those under the configured claim.
    pub fn groups(&self) -> String {
        list(groups::under(self.claims(), &self.issuer.groups_claim).unwrap_or_default())
    }

    /// A claim that holds an allowed group.
    pub fn likely_groups_claim(&self) -> Option<String> {
        groups::candidates(self.claims()).into_iter().find(|name| {
            let held = groups::under(self.claims(), name).unwrap_or_default();
            self.issuer.allowed_groups.iter().any(|allowed| held.contains(&allowed.as_str()))
        })
    }

    pub fn fix(&self, reason: Reason) -> Fix {
        let (issuer, now) = (self.issuer, Timestamp::now());
        Fix::new(match reason {
            Reason::SigningKeysUnavailable => {
                return Fix::new(format!("find out why {} gives no keys", issuer.url)).run(&["doctor"]);
            }
            Reason::TokenKeyUnknown => format!(
                "its kid is {}, which picks none of the issuer's signing keys; get a new token, though a new one \
                 fares no better if the issuer signs with a key that it does not publish",
                list(&self.jwt.key_id)
            ),
            Reason::TokenAudienceMismatch => format!(
                "it has {}, but {}; get a token for that audience",
                self.audience(),
                self.configured_audiences(),
            ),
            Reason::TokenAudienceAmbiguous => format!(
                "it has {}, while {}; get a token for only one of them",
                self.audience(),
                self.configured_audiences(),
            ),
            Reason::TokenIsIdToken => {
                format!("send the access token, or set {} to id", setting_of(issuer, "tokens"))
            }
            Reason::TokenSenderBound => {
                "have the issuer give this client plain bearer tokens, with no DPoP or certificate binding".to_owned()
            }
            Reason::TokenIsAccessToken => {
                "send the ID token, or name this issuer under `issuers` in the registry with `tokens: access`"
                    .to_owned()
            }
            Reason::TokenExpired => {
                format!("get a new token: its exp is {}, and it is {now:.0} here", self.date("exp"))
            }
            Reason::TokenNotYetValid => format!(
                "check the issuer's clock and this one: the token has nbf {} and iat {}, and it is {now:.0} here",
                self.date("nbf"),
                self.date("iat"),
            ),
            Reason::TokenSubjectInvalid if claims::is_unverified_email(self.claims(), issuer) => {
                "have the user verify their email address at the issuer: its email_verified is not true".to_owned()
            }
            Reason::TokenSubjectInvalid => format!(
                "have the issuer send a {} that, with `{}:` before it, is at most 320 bytes of text",
                quoted(&issuer.subject_claim),
                issuer.name
            ),
            Reason::GroupsOverage => {
                "have the issuer send only the groups assigned to this application, or use its roles claim".to_owned()
            }
            Reason::GroupNotAllowed | Reason::GroupsClaimMissing => self.groups_advice(reason),
            Reason::WriteGroupRequired => join_advice(issuer, reason),
            _ => "get a new token, and send it unchanged".to_owned(),
        })
    }

    fn audience(&self) -> String {
        let claim = |name| Some(format!("{name} {}", list(strings(self.claims().get(name)?)?)));
        let aud = claim("aud").unwrap_or_else(|| "no aud".to_owned());
        [Some(aud), claim("azp"), claim("client_id")].into_iter().flatten().collect::<Vec<_>>().join(" and ")
    }

    fn groups_advice(&self, reason: Reason) -> String {
        let (setting, configured) = (setting_of(self.issuer, "groups_claim"), quoted(&self.issuer.groups_claim));
        match self.likely_groups_claim().as_deref().map(quoted) {
            Some(likely) if reason == Reason::GroupsClaimMissing => {
                format!(
                    "set {setting} to {likely}: that claim holds an allowed group, and the claim {configured} holds none"
                )
            }
            Some(likely) => format!(
                "{}; or set {setting} to {likely}, if that claim holds your groups",
                join_advice(self.issuer, reason)
            ),
            None if reason == Reason::GroupsClaimMissing => format!(
                "have the issuer send the user's groups in {configured}, or set {setting} to the claim that has them \
                 (those that look like groups: {})",
                list(groups::candidates(self.claims())),
            ),
            None => join_advice(self.issuer, reason),
        }
    }
}

/// For a user who is in none of the allowed groups, or none of the write groups.
pub fn join_advice(issuer: &Issuer, reason: Reason) -> String {
    let (field, wanted) = match reason {
        Reason::WriteGroupRequired => ("write_groups", &issuer.write_groups),
        _ => ("allowed_groups", &issuer.allowed_groups),
    };
    let setting = setting_of(issuer, field);
    if wanted.is_empty() {
        format!("set {setting}: without it, none of its tokens opens the console")
    } else {
        format!("have the user join a group in {setting} ({}) and sign in again", list(wanted))
    }
}

/// A few of a stranger's words, each quoted.
pub fn list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut words = words.into_iter();
    let shown: Vec<_> = words.by_ref().take(MAX_LISTED).map(|word| quoted(&excerpt(word.as_ref()))).collect();
    match words.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
