//! Why a request was allowed or refused. The reason goes into the audit row, never into the gate's response.

use super::vocabulary;

vocabulary!(Outcome, "an outcome" {
    Allowed = "allowed",
    Denied = "denied",
    ApprovalRequired = "approval_required",
    AuthenticationRejected = "authentication_rejected",
    AuthenticationUnavailable = "authentication_unavailable",
    AuthorizationUnavailable = "authorization_unavailable",
    /// No decision: what became of a request that was followed.
    Result = "result",
});

macro_rules! reasons {
    ($($outcome:ident { $($variant:ident = $code:literal: $meaning:literal,)+ })+) => {
        vocabulary!(
            /// Codes may be added, with a migration that widens `ql3.reason_codes`, but never renamed.
            Reason, "a reason" { $($($variant = $code,)+)+ }
        );

        impl Reason {
            pub fn outcome(self) -> Outcome {
                match self {
                    $($(Self::$variant)|+ => Outcome::$outcome,)+
                }
            }

            /// A clause that can follow "because".
            pub fn meaning(self) -> &'static str {
                match self {
                    $($(Self::$variant => $meaning,)+)+
                }
            }
        }
    };
}

impl Reason {
    /// Rows with these tell of a change, or of what became of an earlier request. No count of requests takes them.
    pub const OF_NO_REQUEST: &[&str] = &[
        Self::AdminChange.as_str(),
        Self::ChangeRefused.as_str(),
        Self::StreamClosed.as_str(),
        Self::RequestEnded.as_str(),
    ];
}

reasons! {
    AuthenticationRejected {
        CredentialMissing = "credential_missing":
            "the request had no credential in a place that the route reads",
        CredentialMalformed = "credential_malformed":
            "the credential was not one readable token of at most 96 KiB",
        CredentialsConflict = "credentials_conflict":
            "the request had two different credentials",
        KeyMalformed = "key_malformed":
            "the bearer starts like an API key but is not one; it may have been cut short",
        KeyUnknown = "key_unknown":
            "no API key has that id, or no imported key that token",
        KeySecretMismatch = "key_secret_mismatch":
            "the API key's secret was wrong, or has been replaced by a rotation",
        KeyRevoked = "key_revoked":
            "the API key was revoked",
        KeyExpired = "key_expired":
            "the API key had expired",
        KeyAddressRefused = "key_address_refused":
            "the API key is bound to other addresses",
        KeyNotYetValid = "key_not_yet_valid":
            "the API key was not valid yet",
        SubjectDisabled = "subject_disabled":
            "the credential's subject, or its person, was disabled",
        StaticTokenMismatch = "static_token_mismatch":
            "the bearer was no API key, no token of a configured issuer and no static token",
        TokenMalformed = "token_malformed":
            "the OIDC token could not be read, or lacked a required claim",
        TokenIssuerUnknown = "token_issuer_unknown":
            "the OIDC token's issuer is not configured",
        TokenAlgorithmRefused = "token_algorithm_refused":
            "the OIDC token's algorithm is not accepted, or does not fit its key",
        TokenKeyUnknown = "token_key_unknown":
            "the issuer does not publish the key that the OIDC token names",
        TokenSignatureInvalid = "token_signature_invalid":
            "the OIDC token's signature was wrong",
        TokenAudienceMismatch = "token_audience_mismatch":
            "the OIDC token was issued for another audience or client",
        TokenIsAccessToken = "token_is_access_token":
            "the bearer was an access token, and its issuer is configured for ID tokens",
        TokenAudienceAmbiguous = "token_audience_ambiguous":
            "the OIDC token fits the audiences of two configured issuers",
        TokenIsIdToken = "token_is_id_token":
            "the bearer was an ID token, and its issuer is configured for access tokens",
        TokenSenderBound = "token_sender_bound":
            "the access token is bound to a key of its sender's, which the gate cannot check",
        TokenExpired = "token_expired":
            "the OIDC token had expired",
        TokenSignedOut = "token_signed_out":
            "the OIDC token was issued before its subject was signed out",
        TokenNotYetValid = "token_not_yet_valid":
            "the OIDC token was dated in the future",
        TokenSubjectInvalid = "token_subject_invalid":
            "the OIDC token's subject was empty, too long, not plain text or an unverified address",
    }
    AuthenticationUnavailable {
        DatabaseUnavailable = "database_unavailable":
            "the credential could not be looked up",
        CredentialCorrupt = "credential_corrupt":
            "the stored credential or subject makes no sense",
        PepperUnknown = "pepper_unknown":
            "the API key was made with a pepper that the gate does not hold",
        SigningKeysUnavailable = "signing_keys_unavailable":
            "the issuer's signing keys could not be fetched",
        Cancelled = "cancelled":
            "time ran out before the credential could be checked",
    }
    AuthorizationUnavailable {
        PolicyCorrupt = "policy_corrupt":
            "the stored project or role binding makes no sense",
    }
    Denied {
        CredentialKindRefused = "credential_kind_refused":
            "the route does not take that kind of credential",
        CrossSiteRequest = "cross_site_request":
            "a browser's sign-in came with a write or a WebSocket that the site's own page did not start",
        GroupNotAllowed = "group_not_allowed":
            "the user is in none of the allowed groups",
        GroupsClaimMissing = "groups_claim_missing":
            "the OIDC token had no groups claim under the configured name",
        GroupsOverage = "groups_overage":
            "the issuer left the groups out of the token for being too many",
        WriteGroupRequired = "write_group_required":
            "the user is in none of the write groups",
        PortalAdministratorRequired = "portal_administrator_required":
            "the caller is in none of the groups that administer the portal",
        ChangeRefused = "change_refused":
            "the gate admitted the request, but the change broke one of the portal's rules, or its right had ended",
        ProjectNotFound = "project_not_found":
            "there is no such project",
        SubjectUnbound = "subject_unbound":
            "the subject has no role in the project",
        GrantExpired = "grant_expired":
            "the subject's role in the project had ended",
        KeyOutsideProject = "key_outside_project":
            "the API key was issued for another project",
        LimitReached = "limit_reached":
            "the request would have passed a limit on its subject, its project or its permission",
        ProjectArchived = "project_archived":
            "the project is archived and the permission is not read-only",
        PermissionMissing = "permission_missing":
            "the subject's role does not grant the permission",
        ConditionNotMet = "condition_not_met":
            "one of the permission's `require` rules was not true",
        RequestAmbiguous = "request_ambiguous":
            "a backend could read the request otherwise than the permission's rules did",
        KeyRoleLacksPermission = "key_role_lacks_permission":
            "the API key is capped at a role that does not grant the permission",
        PersonLacksPermission = "person_lacks_permission":
            "the person for whom the agent acts has no role that grants the permission",
        ApprovalDenied = "approval_denied":
            "an approver denied this request",
        McpCallUnlisted = "mcp_call_unlisted":
            "the registry gives no permission to that MCP tool or method",
        McpArgumentUnlisted = "mcp_argument_unlisted":
            "the tool's schema in the catalogue does not name one of the call's arguments",
        McpMessageInvalid = "mcp_message_invalid":
            "the request was not one whole MCP message with one reading",
        McpSessionForeign = "mcp_session_foreign":
            "the MCP session belongs to another subject",
        McpSessionsExhausted = "mcp_sessions_exhausted":
            "the subject has too many MCP sessions that could be live",
        StreamClosed = "stream_closed":
            "an open request lost the right that had admitted it",
    }
    Result {
        RequestEnded = "request_ended":
            "a followed request ended",
    }
    ApprovalRequired {
        AgentActionRequiresApproval = "agent_action_requires_approval":
            "an agent needs an approval for this permission",
        ActionRequiresApproval = "action_requires_approval":
            "the permission asks for an approval",
        AnswerRequiresApproval = "answer_requires_approval":
            "it answers an MCP server in a session where an approved call may be running",
    }
    Allowed {
        RoleGrant = "role_grant":
            "the subject's role grants the permission",
        ApprovalGranted = "approval_granted":
            "the subject's role grants the permission, and an approver allowed this one request",
        ConsoleGroup = "console_group":
            "the user is in a group that opens the console",
        PortalAdministrator = "portal_administrator":
            "the user is in a group that administers the portal",
        SignedIn = "signed_in":
            "this part of the portal is open to anyone who is signed in",
        StaticToken = "static_token":
            "the static token opens the console",
        PolicyWriteToken = "policy_write_token":
            "the policy-write token may write policies",
        AdminChange = "admin_change":
            "an administrator made a change",
    }
}
