-- The audit. One-column rules are domains, whose CHECKs a session parses once; a table's CHECKs
-- are parsed again for every statement.

CREATE DOMAIN ql3.audit_token AS text COLLATE "C"
    CONSTRAINT is_a_token CHECK (octet_length(VALUE) BETWEEN 1 AND 128 AND VALUE !~ '[^A-Za-z0-9._:-]');

CREATE DOMAIN ql3.audit_subject_type AS text COLLATE "C"
    CONSTRAINT is_a_subject_type CHECK (VALUE IN ('user', 'api_app', 'mcp_client', 'agent', 'system', 'worker'));

CREATE DOMAIN ql3.audit_subject_id AS text COLLATE "C"
    CONSTRAINT is_a_subject_id CHECK (octet_length(VALUE) BETWEEN 1 AND 320 AND VALUE !~ '[\x01-\x1f\x7f-\x9f]');

CREATE DOMAIN ql3.audit_outcome AS text COLLATE "C"
    CONSTRAINT is_an_outcome CHECK (VALUE IN (
        'allowed', 'denied', 'approval_required',
        'authentication_rejected', 'authentication_unavailable', 'authorization_unavailable'));

CREATE DOMAIN ql3.reason_codes AS text[]
    CONSTRAINT are_reason_codes CHECK (cardinality(VALUE) BETWEEN 1 AND 8 AND array_ndims(VALUE) = 1 AND VALUE <@ ARRAY[
    'credential_missing', 'credential_malformed', 'key_malformed', 'key_unknown',
    'key_secret_mismatch', 'key_revoked', 'key_expired', 'key_not_yet_valid', 'subject_disabled',
    'static_token_mismatch', 'token_malformed', 'token_issuer_unknown', 'token_algorithm_refused',
    'token_key_unknown', 'token_signature_invalid', 'token_audience_mismatch',
    'token_is_access_token', 'token_expired', 'token_not_yet_valid', 'token_subject_invalid',
    'database_unavailable', 'credential_corrupt', 'pepper_unknown', 'signing_keys_unavailable',
    'cancelled', 'policy_corrupt', 'credential_kind_refused', 'group_not_allowed',
    'groups_claim_missing', 'groups_overage', 'write_group_required', 'project_not_found',
    'subject_unbound', 'project_archived', 'permission_missing', 'agent_action_requires_approval',
    'role_grant', 'console_group', 'static_token', 'policy_write_token', 'admin_change']);

CREATE TABLE ql3.security_audit_events (
    event_id          uuid NOT NULL,
    -- No role may give this column a value. The clock is read while the INSERT holds its lock on
    -- the table, which is how sealing and following know when no older row can still appear.
    occurred_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    request_id        ql3.audit_token NOT NULL,
    operation_id      ql3.audit_token NOT NULL,
    project_id        ql3.audit_token,
    subject_type      ql3.audit_subject_type,
    subject_id        ql3.audit_subject_id,
    authentication_id ql3.audit_token,
    outcome           ql3.audit_outcome NOT NULL,
    reasons           ql3.reason_codes NOT NULL,
    project_version   integer,
    binding_version   integer,
    enforced          boolean NOT NULL DEFAULT true,
    PRIMARY KEY (occurred_at, event_id),
    CONSTRAINT subject_iff_authenticated CHECK (
        num_nonnulls(subject_type, subject_id, authentication_id) = CASE WHEN outcome ^@ 'authentication_' THEN 0 ELSE 3 END)
) PARTITION BY RANGE (occurred_at);

GRANT INSERT (event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
              outcome, reasons, project_version, binding_version, enforced)
    ON ql3.security_audit_events TO tollbook_runtime, tollbook_admin;
GRANT SELECT ON ql3.security_audit_events TO tollbook_admin, tollbook_auditor, tollbook_archivist;
