//! What would turn a verdict round.

use super::findings::Findings;
use super::{Asker, Case, route};
use crate::domain::bearer::BearerPath;
use crate::domain::circle::Circle;
use crate::domain::facts::ProjectState;
use crate::domain::key_bounds::KeyBounds;
use crate::domain::reason::Reason;
use crate::domain::subject::SubjectType;
use crate::tools::diagnose::{Fix, token};

const AGENT_ADVICE: &str = "no role lets an agent do this: give the permission `approval: agents` or \
                            `approval: never` in the registry, or mark it `read_only` if it changes nothing";

pub(super) fn for_verdict(case: &Case<'_>, findings: &Findings<'_>) -> Option<Fix> {
    let subject = findings.subject.as_ref().map(ToString::to_string);
    let (subject, key_id) = (subject.as_deref(), findings.key_id.as_ref().map(|id| id.as_str()));
    Some(match findings.reason {
        Reason::CredentialMissing => Fix::new(match findings.asker {
            Asker::Bearer(None) => {
                format!(
                    "send {}; to explain a caller, pipe its token in or name it with --as",
                    case.request.resolved.route.credentials
                )
            }
            _ => format!("send {}, or add to the route's `credentials`", case.request.resolved.route.credentials),
        }),
        Reason::CrossSiteRequest => Fix::new("send it from a page of the same origin, or with a key"),
        Reason::CredentialsConflict => Fix::new("send one credential"),
        Reason::CredentialMalformed => Fix::new("send one token of at most 96 KiB, with no space or comma in it"),
        Reason::KeyMalformed => Fix::new("send the whole key: ql3c_, its id, _ and 43 more characters"),
        Reason::KeyUnknown => {
            Fix::new("the key is not from this database; see which are").run(&["key", "list", "--all"])
        }
        // Anyone can make up such a token, so the command must not end the real one.
        Reason::KeySecretMismatch => {
            Fix::new("send the key's latest token; see whether it was rotated").run(&["key", "show", key_id?])
        }
        Reason::KeyRevoked => Fix::new("revocation is final; issue a new key").run(&["key", "issue", subject?]),
        Reason::KeyExpired => Fix::new("give the key a new token and a new lifetime").run(&["key", "rotate", key_id?]),
        Reason::KeyNotYetValid => Fix::new(format!("wait until {:.0}, or issue a new key", findings.key()?.not_before))
            .run(&["key", "issue", subject?]),
        Reason::PepperUnknown => Fix::new(format!(
            "add the pepper with the fingerprint {} to TOLLBOOK_PEPPER; if it is lost, rotate the key",
            findings.key()?.pepper_fingerprint
        ))
        .run(&["pepper", "status"]),
        Reason::SubjectDisabled => match findings.disabled_as() {
            Some(name) => Fix::new("enable the person").run(&["subject", "enable", &name.to_string()]),
            None => Fix::new("enable the subject").run(&["subject", "enable", subject?]),
        },
        Reason::TokenSignedOut => Fix::new("get a new token from the issuer; it needs an `iat` claim"),
        Reason::KeyAddressRefused => Fix::new(format!(
            "the key works {}; explain that with --source-ip, and set TOLLBOOK_TRUSTED_HOPS behind a load balancer",
            KeyBounds { role: None, ..findings.key()?.bounds.clone() }
        )),
        Reason::KeyRoleLacksPermission => {
            Fix::new("a key is never widened; issue one with a role that has the permission").run(&[
                "key",
                "issue",
                subject?,
                "--role",
                case.requirement.permission()?.lowest_role.as_str(),
            ])
        }
        Reason::PersonLacksPermission => {
            let (person, role) =
                (&findings.facts.as_ref()?.acts_for()?.person, case.requirement.permission()?.lowest_role);
            Fix::new("an agent has no more than its person; grant the person a role that has the permission").run(&[
                "role",
                "grant",
                case.project?.as_str(),
                &person.to_string(),
                role.as_str(),
            ])
        }
        Reason::StaticTokenMismatch => Fix::new(match findings.asker {
            Asker::Bearer(Some(bearer)) if BearerPath::of(bearer.expose(), true, None) == BearerPath::Oidc => {
                "it is shaped like an OIDC token, but no issuer is configured here; set the TOLLBOOK_OIDC_* variables"
            }
            _ => {
                "send an API key, an OIDC token, or the value of TOLLBOOK_TOKEN or TOLLBOOK_POLICY_WRITE_TOKEN; \
                  an imported key must match TOLLBOOK_IMPORTED_KEY_PATTERN"
            }
        }),
        Reason::TokenAudienceMismatch if case.request.resolved.route.mcp_resource().is_some() => Fix::new(format!(
            "ask the issuer for a token whose `aud` is {}; if it can only put another there, give that as `audience` in `mcp`",
            case.request.resolved.route.mcp_resource()?.audience()
        )),
        Reason::TokenMalformed
        | Reason::TokenIssuerUnknown
        | Reason::TokenAlgorithmRefused
        | Reason::TokenKeyUnknown
        | Reason::TokenSignatureInvalid
        | Reason::TokenAudienceMismatch
        | Reason::TokenIsAccessToken
        | Reason::TokenAudienceAmbiguous
        | Reason::TokenIsIdToken
        | Reason::TokenSenderBound
        | Reason::TokenExpired
        | Reason::TokenNotYetValid
        | Reason::TokenSubjectInvalid
        | Reason::SigningKeysUnavailable
        | Reason::GroupNotAllowed
        | Reason::GroupsClaimMissing
        | Reason::GroupsOverage
        | Reason::WriteGroupRequired => match findings.asker {
            Asker::Bearer(bearer) => token::fix(findings.reason, bearer.as_ref()?.expose(), case.issuers),
            Asker::Supposed(supposed) => Fix::new(token::join_advice(supposed.issuer(case.issuers)?, findings.reason)),
        },
        Reason::CredentialCorrupt | Reason::PolicyCorrupt => {
            Fix::new("repair the row as the database's owner, and see which constraint let it in").run(&["doctor"])
        }
        Reason::CredentialKindRefused => Fix::new(match case.requirement.circle() {
            None => "send an API key or an OIDC token: a shared token has no role, and one of an issuer with \
                `applies_access` is only for access files"
                .to_owned(),
            Some(Circle::PortalAdministrators(_)) => "send an API key or a token of single sign-on; \
                no agent or mcp_client changes anything in the portal, and only a user decides an approval"
                .to_owned(),
            Some(_) => {
                let keys = "; API keys pass once the registry gives the route a `permission`";
                let keys = if case.requirement.permission().is_none() { keys } else { "" };
                format!("call as one of: {}{keys}", route::needs(&case.request.resolved))
            }
        }),
        Reason::AgentActionRequiresApproval | Reason::ActionRequiresApproval
            if case.requirement.approval().is_some() =>
        {
            Fix::new("send the request, have it approved, and send it again unchanged").run(&["approval", "list"])
        }
        Reason::ConditionNotMet => Fix::new("send a request that meets the rule, or change the rule in the registry"),
        Reason::RequestAmbiguous => {
            Fix::new("give each name once, spelt as the rule has it, and each number in up to 15 digits")
        }
        Reason::McpCallUnlisted => Fix::new(
            "give the tool or method a permission in the route's `mcp` block, and a tool a place in any catalogue",
        ),
        Reason::McpArgumentUnlisted => Fix::new("leave the argument out, or review it and add it to the catalogue"),
        Reason::McpMessageInvalid => Fix::new("send one JSON-RPC message, whole, as application/json"),
        Reason::ProjectNotFound
        | Reason::SubjectUnbound
        | Reason::GrantExpired
        | Reason::ProjectArchived
        | Reason::PermissionMissing
        | Reason::ActionRequiresApproval
        | Reason::AgentActionRequiresApproval => open_project(case, findings)?,
        Reason::KeyOutsideProject => Fix::new("a key never leaves its project; issue one for this project").run(&[
            "key",
            "issue",
            subject?,
            "--project",
            case.project?.as_str(),
        ]),
        Reason::LimitReached if findings.full_budget().is_some() => {
            let (rule, window) = findings.full_budget()?;
            Fix::new(format!(
                "{} is left until {:.0}; to allow more, raise `{rule}` in the registry",
                window.left, window.resets_at
            ))
        }
        Reason::LimitReached => {
            let full =
                findings.limits.iter().filter_map(|limit| Some((limit.full_window()?.resets_at, &limit.subject)));
            let (ends, holder) = full.max()?;
            Fix::new(format!("wait until {ends:.0}, or raise the limit with `limit set`"))
                .run(&["limit", "show", holder])
        }
        Reason::RoleGrant => close_project(case, findings)?,
        Reason::PortalAdministratorRequired => {
            Fix::new("sign in as a member of a group in TOLLBOOK_PORTAL_ADMIN_GROUPS, or use the project's own route")
        }
        Reason::ConsoleGroup
        | Reason::PortalAdministrator
        | Reason::SignedIn
        | Reason::StaticToken
        | Reason::PolicyWriteToken => {
            Fix::new("disable the subject, on every route").run(&["subject", "disable", subject?])
        }
        Reason::DatabaseUnavailable
        | Reason::Cancelled
        | Reason::AdminChange
        | Reason::ChangeRefused
        | Reason::StreamClosed
        | Reason::RequestEnded
        | Reason::ApprovalGranted
        | Reason::McpSessionForeign
        | Reason::McpSessionsExhausted
        | Reason::AnswerRequiresApproval
        | Reason::ApprovalDenied => return None,
    })
}

/// The policy names only the highest grant. This revokes each one that would be enough.
fn close_project(case: &Case<'_>, findings: &Findings<'_>) -> Option<Fix> {
    let (subject, project) = (findings.subject.as_ref()?.to_string(), case.project?.as_str());
    let mut fix = Fix::new("revoke the role");
    let permission = case.requirement.permission()?;
    for grant in findings.live_grants().filter(|grant| permission.is_given_to(grant.role)) {
        let group = grant.group.as_ref().map(ToString::to_string);
        if group.is_some() {
            fix.advice = "revoke the role, which a whole group then loses; or take the caller out of the group".into();
        }
        let has_others = findings.live_grants().any(|other| other.group == grant.group && other.role != grant.role);
        let revoke = ["role", "revoke", project, group.as_ref().unwrap_or(&subject), grant.role.as_str()];
        fix = fix.run(if has_others { &revoke } else { &revoke[..4] });
    }
    Some(fix)
}

/// The policy names only the first obstacle. This clears them all.
fn open_project(case: &Case<'_>, findings: &Findings<'_>) -> Option<Fix> {
    let permission = case.requirement.permission()?;
    let (subject, project) = (findings.subject.as_ref()?, case.project?.as_str());
    if subject.kind() == SubjectType::Agent && !permission.is_open_to_agents() {
        return Some(Fix::new(AGENT_ADVICE));
    }
    let (mut fix, mut advice) = (Fix::new(""), Vec::new());
    match findings.facts.as_ref()?.project.ok()? {
        None => {
            advice.push("create the project, unless it is misspelt".to_owned());
            fix = fix.run(&["project", "create", project]);
        }
        Some(found) if found.state == ProjectState::Archived && !permission.read_only => {
            advice.push("restore the project".to_owned());
            fix = fix.run(&["project", "restore", project]);
        }
        Some(_) => {}
    }
    if findings.grant().is_none_or(|grant| !permission.is_given_to(grant.role)) {
        let custom = permission.or_custom_roles();
        let choice = if custom.is_empty() { custom } else { format!(" ({}{custom})", permission.lowest_role) };
        let lacks_groups = matches!(findings.asker, Asker::Supposed(it) if it.lacks_groups(case.issuers));
        let unseen =
            if lacks_groups { "; a role or a shift that rests on a group counts only with --group" } else { "" };
        advice.push(format!("grant a role that has {}{choice}{unseen}", permission.name));
        fix = fix.run(&["role", "grant", project, &subject.to_string(), permission.lowest_role.as_str()]);
    }
    Some(Fix { advice: advice.join(", and "), ..fix })
}
