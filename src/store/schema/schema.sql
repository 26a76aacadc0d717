-- Today's schema: what the migrations make, by topic. Do not edit it: it is @generated from a migrated database by
--
--     UPDATE_SCHEMA=1 cargo test schema_file
--
-- It is for reading, and nothing runs it. Each GRANT is on the thing above it, a trigger marked ALWAYS also fires
-- under replication, and the audit's partitions are left out.


-- SCHEMA =============================================================================================
--
-- The group roles, the schema and the migration history.

CREATE TABLE ql3.tollbook_migrations (
    version integer NOT NULL,
    predecessor integer,
    name text NOT NULL,
    checksum text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (version),
    FOREIGN KEY (predecessor) REFERENCES ql3.tollbook_migrations(version),
    CONSTRAINT follows_its_predecessor CHECK (COALESCE(predecessor, 0) = (version - 1))
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor, tollbook_runtime;

-- A release that needs version N of a capability works while compatible_since <= N <= version.
CREATE TABLE ql3.schema_capabilities (
    name text NOT NULL,
    version integer NOT NULL,
    compatible_since integer NOT NULL,
    PRIMARY KEY (name)
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor, tollbook_runtime;


-- IDENTITIES =========================================================================================
--
-- Subjects, keys, projects and roles. Keys and bindings are append-only: the highest version counts.

CREATE TABLE ql3.identity_subjects (
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    state text NOT NULL DEFAULT 'active',
    version integer NOT NULL DEFAULT 1,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- The subject's tokens must have been issued after this.
    signed_out_at timestamptz,
    PRIMARY KEY (subject_type, subject_id),
    CHECK (subject_type = ANY (ARRAY['user', 'api_app', 'mcp_client', 'agent', 'system', 'worker'])),
    CHECK (octet_length(subject_id) <= 320 AND subject_id ~ '^[^\x01-\x1f\x7f-\x9f]+$'),
    CHECK (state = ANY (ARRAY['active', 'disabled'])),
    CHECK (version > 0)
);
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.identity_subjects FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.identity_subjects FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.identity_subjects DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('subject', 'state');
CREATE CONSTRAINT TRIGGER require_entry_for_update AFTER UPDATE ON ql3.identity_subjects DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (old.state <> new.state OR old.version <> new.version OR old.signed_out_at IS DISTINCT FROM
    new.signed_out_at) EXECUTE FUNCTION ql3.require_ledger_entry('subject', 'state');
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;
GRANT UPDATE (state, version, signed_out_at) TO tollbook_admin;

CREATE TABLE ql3.api_credentials (
    credential_id text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    state text NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    secret_digest text NOT NULL,
    pepper_fingerprint text NOT NULL,
    not_before timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- A key with a project works in that project only.
    project_id text COLLATE "C",
    -- The key has only those of its subject's permissions that this role has too.
    role text COLLATE "C",
    -- The key works only from these.
    addresses cidr[],
    -- Until then, the secret of the version before this one works too.
    grace_until timestamptz,
    PRIMARY KEY (credential_id, version),
    FOREIGN KEY (subject_type, subject_id) REFERENCES ql3.identity_subjects(subject_type, subject_id),
    CHECK (octet_length(credential_id) <= 64 AND credential_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]*$'),
    CHECK (version > 0),
    CHECK (state = ANY (ARRAY['active', 'revoked'])),
    CONSTRAINT no_key_for_system_or_worker CHECK (subject_type = ANY (ARRAY['user', 'api_app', 'mcp_client', 'agent'])),
    CHECK (octet_length(secret_digest) = 64 AND secret_digest !~ '[^0-9a-f]'),
    CHECK (octet_length(pepper_fingerprint) = 16 AND pepper_fingerprint !~ '[^0-9a-f]'),
    CHECK (isfinite(not_before)),
    CHECK (isfinite(expires_at)),
    CONSTRAINT expires_after_it_begins CHECK (expires_at > not_before),
    CONSTRAINT has_few_addresses CHECK (cardinality(addresses) >= 1 AND cardinality(addresses) <= 32) NOT VALID,
    CONSTRAINT grace_ends CHECK (isfinite(grace_until)) NOT VALID
);
CREATE INDEX api_credentials_by_subject ON ql3.api_credentials (subject_type, subject_id);
CREATE TRIGGER keep_narrow BEFORE INSERT ON ql3.api_credentials FOR EACH ROW WHEN (new.version > 1)
    EXECUTE FUNCTION ql3.keep_key_narrow();
CREATE TRIGGER keep_revoked AFTER INSERT ON ql3.api_credentials FOR EACH ROW WHEN (new.version > 1
    AND new.state = 'active') EXECUTE FUNCTION ql3.keep_key_revoked();
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.api_credentials FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.api_credentials FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.api_credentials DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('key', 'state', 'not_before', 'expires_at',
    'pepper_fingerprint', 'grace_until');
GRANT INSERT TO tollbook_admin;
GRANT SELECT (credential_id, version, state, subject_type, subject_id, pepper_fingerprint, not_before, expires_at,
    created_at, project_id, role, addresses, grace_until) TO tollbook_auditor;
GRANT SELECT TO tollbook_admin, tollbook_runtime;

CREATE TABLE ql3.projects (
    project_id text COLLATE "C" NOT NULL,
    state text NOT NULL DEFAULT 'active',
    version integer NOT NULL DEFAULT 1,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id),
    CHECK (octet_length(project_id) <= 128 AND project_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]*$'),
    CHECK (state = ANY (ARRAY['active', 'archived'])),
    CHECK (version > 0)
);
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.projects FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.projects FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.projects DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    EXECUTE FUNCTION ql3.require_ledger_entry('project', 'state');
CREATE CONSTRAINT TRIGGER require_entry_for_update AFTER UPDATE ON ql3.projects DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (old.state <> new.state OR old.version <> new.version)
    EXECUTE FUNCTION ql3.require_ledger_entry('project', 'state');
GRANT INSERT TO tollbook_admin;
GRANT SELECT (project_id) TO tollbook_admin, tollbook_archivist, tollbook_auditor;
GRANT SELECT TO tollbook_runtime;
GRANT UPDATE (state, version) TO tollbook_admin;

CREATE TABLE ql3.project_role_bindings (
    project_id text COLLATE "C" NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    state text NOT NULL,
    role text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    keeps integer[],
    -- For a role that was asked for and approved: the grantee whose eligibility allowed that.
    eligible_as text COLLATE "C",
    PRIMARY KEY (project_id, subject_type, subject_id, version),
    FOREIGN KEY (project_id) REFERENCES ql3.projects(project_id),
    FOREIGN KEY (subject_type, subject_id) REFERENCES ql3.identity_subjects(subject_type, subject_id),
    CHECK (version > 0),
    CHECK (state = ANY (ARRAY['active', 'revoked'])),
    CONSTRAINT ends_at_a_real_time CHECK (isfinite(expires_at)) NOT VALID,
    CONSTRAINT a_shift_ends CHECK (eligible_as IS NULL OR expires_at IS NOT NULL) NOT VALID
);
CREATE TRIGGER keep_current AFTER INSERT ON ql3.project_role_bindings FOR EACH ROW WHEN (new.keeps IS NOT NULL)
    EXECUTE FUNCTION ql3.keep_only_current_grants();
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.project_role_bindings FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.project_role_bindings FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.project_role_bindings DEFERRABLE INITIALLY DEFERRED FOR
    EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('role', 'state', 'role', 'expires_at', 'keeps', 'eligible_as');
CREATE TRIGGER require_role AFTER INSERT ON ql3.project_role_bindings
    FOR EACH ROW WHEN (new.role <> ALL (ARRAY['viewer', 'operator', 'admin', 'owner']))
    EXECUTE FUNCTION ql3.require_known_role();
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_runtime;


-- AUDIT ==============================================================================================
--
-- The audit. One-column rules are domains, whose CHECKs a session parses once; a table's CHECKs
-- are parsed again for every statement.

CREATE DOMAIN ql3.audit_token AS text COLLATE "C"
    CONSTRAINT is_a_token CHECK (octet_length(VALUE) >= 1 AND octet_length(VALUE) <= 128
        AND VALUE !~ '[^A-Za-z0-9._:-]');

CREATE DOMAIN ql3.audit_subject_type AS text COLLATE "C"
    CONSTRAINT is_a_subject_type CHECK (VALUE = ANY (ARRAY['user', 'api_app', 'mcp_client', 'agent', 'system',
        'worker']));

CREATE DOMAIN ql3.audit_subject_id AS text COLLATE "C"
    CONSTRAINT is_a_subject_id CHECK (octet_length(VALUE) >= 1 AND octet_length(VALUE) <= 320
        AND VALUE !~ '[\x01-\x1f\x7f-\x9f]');

CREATE DOMAIN ql3.audit_outcome AS text COLLATE "C"
    CONSTRAINT is_an_outcome CHECK (VALUE = ANY (ARRAY['allowed', 'denied', 'approval_required',
        'authentication_rejected', 'authentication_unavailable', 'authorization_unavailable', 'result'])) NOT VALID;

CREATE DOMAIN ql3.reason_codes AS text[]
    CONSTRAINT are_reason_codes CHECK (cardinality(VALUE) >= 1 AND cardinality(VALUE) <= 8
        AND array_ndims(VALUE) = 1 AND VALUE <@ ARRAY['action_requires_approval', 'admin_change',
        'agent_action_requires_approval', 'answer_requires_approval', 'approval_denied', 'approval_granted',
        'cancelled', 'change_refused', 'condition_not_met', 'console_group', 'credential_corrupt',
        'credential_kind_refused', 'credential_malformed', 'credential_missing', 'credentials_conflict',
        'cross_site_request', 'database_unavailable', 'grant_expired', 'group_not_allowed', 'groups_claim_missing',
        'groups_overage', 'key_address_refused', 'key_expired', 'key_malformed', 'key_not_yet_valid',
        'key_outside_project', 'key_revoked', 'key_role_lacks_permission', 'key_secret_mismatch', 'key_unknown',
        'limit_reached', 'mcp_argument_unlisted', 'mcp_call_unlisted', 'mcp_message_invalid', 'mcp_session_foreign',
        'mcp_sessions_exhausted', 'pepper_unknown', 'permission_missing', 'person_lacks_permission', 'policy_corrupt',
        'policy_write_token', 'portal_administrator', 'portal_administrator_required', 'project_archived',
        'project_not_found', 'request_ambiguous', 'request_ended', 'role_grant', 'signed_in',
        'signing_keys_unavailable', 'static_token', 'static_token_mismatch', 'stream_closed', 'subject_disabled',
        'subject_unbound', 'token_algorithm_refused', 'token_audience_ambiguous', 'token_audience_mismatch',
        'token_expired', 'token_is_access_token', 'token_is_id_token', 'token_issuer_unknown', 'token_key_unknown',
        'token_malformed', 'token_not_yet_valid', 'token_sender_bound', 'token_signature_invalid', 'token_signed_out',
        'token_subject_invalid', 'write_group_required']) NOT VALID;

CREATE TABLE ql3.security_audit_events (
    event_id uuid NOT NULL,
    -- No role may give this column a value. The clock is read while the INSERT holds its lock on
    -- the table, which is how sealing and following know when no older row can still appear.
    occurred_at timestamptz NOT NULL DEFAULT ql3.audit_time(),
    request_id ql3.audit_token NOT NULL,
    operation_id ql3.audit_token NOT NULL,
    project_id ql3.audit_token,
    subject_type ql3.audit_subject_type,
    subject_id ql3.audit_subject_id,
    authentication_id ql3.audit_token,
    outcome ql3.audit_outcome NOT NULL,
    reasons ql3.reason_codes NOT NULL,
    project_version integer,
    binding_version integer,
    enforced boolean NOT NULL DEFAULT true,
    details ql3.audit_details,
    PRIMARY KEY (occurred_at, event_id),
    CONSTRAINT subject_iff_authenticated CHECK (num_nonnulls(subject_type, subject_id,
        authentication_id) = CASE WHEN outcome::text ^@ 'authentication_' THEN 0 ELSE 3 END)
) PARTITION BY RANGE (occurred_at);
CREATE INDEX security_audit_events_search ON ql3.security_audit_events USING brin (occurred_at,
    event_id uuid_bloom_ops (n_distinct_per_range='350'), subject_id text_bloom_ops (n_distinct_per_range='350'),
    authentication_id text_bloom_ops (n_distinct_per_range='350'),
    project_id text_bloom_ops (n_distinct_per_range='250'), operation_id text_bloom_ops (n_distinct_per_range='100'),
    outcome text_bloom_ops (n_distinct_per_range='16')) WITH (pages_per_range='8');
-- Every range holds both a busy subject and somebody's refusal, so the index above cannot tell
-- whether that subject was ever refused.
CREATE INDEX security_audit_events_refusals ON ql3.security_audit_events USING brin (occurred_at,
    subject_id text_bloom_ops (n_distinct_per_range='200'), project_id text_bloom_ops (n_distinct_per_range='100'),
    operation_id text_bloom_ops (n_distinct_per_range='50'), outcome text_bloom_ops (n_distinct_per_range='16')) WITH
    (pages_per_range='32') WHERE outcome::text <> 'allowed';
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;


-- LEDGER =============================================================================================
--
-- The change ledger: what each administrative change did. It holds no digest, so auditors may read it.
--
-- What the ledger's entries may be about.

CREATE TABLE ql3.change_ledger (
    -- Changes take turns, so this is also the order in which they committed.
    change_id bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    -- The audit row beside this one. No foreign key: the ledger outlives the audit's retention.
    event_id uuid NOT NULL,
    -- No role may give these two a value.
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    database_login text NOT NULL DEFAULT SESSION_USER,
    actor text COLLATE "C" NOT NULL,
    authentication_id text NOT NULL,
    action text NOT NULL,
    -- What was changed: a project; a subject; a key and its subject; or a role's project and subject.
    project_id text COLLATE "C",
    subject text COLLATE "C",
    credential_id text COLLATE "C",
    version integer NOT NULL,
    -- The thing's fields on either side of the change. Nothing comes before its creation.
    before jsonb,
    after jsonb NOT NULL,
    -- A role is held by a subject or by a group.
    group_id text COLLATE "C",
    approval_id text COLLATE "C",
    -- The person for whom the actor, a client of the admin API, says that it acts.
    on_behalf_of text COLLATE "C",
    reason text,
    -- Shared by the entries of one command or call.
    request_id text COLLATE "C",
    PRIMARY KEY (change_id),
    UNIQUE (event_id),
    CONSTRAINT is_an_action CHECK (action ~ '^(project|subject|key|role|limit|approval)\.[a-z]+$') NOT VALID,
    -- A key and an approval may have a project. A custom role's name belongs to no project and no grantee.
    CONSTRAINT names_what_changed CHECK ( CASE WHEN action = 'role.create' THEN num_nonnulls(project_id, subject,
        group_id) = 0 ELSE ((project_id IS NOT NULL) = (action ~ '^(project|role)\.') OR action ~ '^(key|approval)\.')
        AND num_nonnulls(subject, group_id) = CASE WHEN action ^@ 'project.' THEN 0 ELSE 1 END END
        AND (group_id IS NULL OR action ^@ 'role.') AND (credential_id IS NOT NULL) = (action ^@ 'key.')
        AND (approval_id IS NOT NULL) = (action ^@ 'approval.')) NOT VALID,
    CHECK (version > 0),
    -- A grant must not pass for a revocation.
    CONSTRAINT action_fits_state CHECK (jsonb_typeof(after) = 'object' AND NOT ((after ->> 'state') = 'active'
        AND action ~ '\.(revoke|disable|archive)$')) NOT VALID,
    CONSTRAINT reason_is_a_short_line CHECK (octet_length(reason) >= 1 AND octet_length(reason) <= 500
        AND reason !~ '[\x01-\x1f\x7f-\x9f]') NOT VALID
);
CREATE INDEX change_ledger_by_project ON ql3.change_ledger (project_id, change_id) WHERE project_id IS NOT NULL;
CREATE INDEX change_ledger_by_subject ON ql3.change_ledger (subject, change_id) WHERE subject IS NOT NULL;
CREATE INDEX change_ledger_by_key ON ql3.change_ledger (credential_id, change_id) WHERE credential_id IS NOT NULL;
CREATE INDEX change_ledger_by_group ON ql3.change_ledger (group_id, change_id) WHERE group_id IS NOT NULL;
-- Finds the entry for one version of one thing, however many entries its project or its subject has.
CREATE INDEX change_ledger_by_version ON ql3.change_ledger (COALESCE(credential_id, approval_id, project_id, ''),
    COALESCE(subject, group_id, ''), version);
-- Off-boarding follows the ledger from each giver to what they handed out.
CREATE INDEX change_ledger_by_actor ON ql3.change_ledger (actor);
CREATE INDEX change_ledger_by_person ON ql3.change_ledger (on_behalf_of) WHERE on_behalf_of IS NOT NULL;
CREATE TRIGGER audit AFTER INSERT ON ql3.change_ledger REFERENCING NEW TABLE AS entries FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.audit_ledger_entries();
GRANT INSERT (event_id, actor, authentication_id, action, project_id, subject, credential_id, version, before, after,
    group_id, approval_id, on_behalf_of, reason, request_id) TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- What a request with an idempotency key was answered, less any secret.
CREATE TABLE ql3.idempotency_keys (
    actor text COLLATE "C" NOT NULL,
    idempotency_key text COLLATE "C" NOT NULL,
    request jsonb NOT NULL,
    result jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (actor, idempotency_key)
);
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin;

-- Each change locks this empty table first. An advisory lock would let any login hold up a
-- revocation; only an administrator can take this one, and the gate never waits for it.
CREATE TABLE ql3.change_lock ();
GRANT UPDATE TO tollbook_admin;

-- `details.change` is a stored format: audit/seal/sql/compare_ledger.sql builds it again to verify it.
CREATE FUNCTION ql3.audit_ledger_entries()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off
AS $$
DECLARE
    written bigint;
BEGIN
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, details)
    SELECT event_id, coalesce(request_id, event_id::text), 'admin.' || action, project_id,
           split_part(actor, ':', 1), substr(actor, strpos(actor, ':') + 1), authentication_id,
           'allowed', ARRAY['admin_change'],
           CASE WHEN action ^@ 'project.' THEN version END, CASE WHEN action ^@ 'role.' THEN version END,
           jsonb_build_object('change', jsonb_strip_nulls(to_jsonb(entry)) || jsonb_build_object(
               'changed_at', to_char(changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')))
    FROM entries entry ORDER BY change_id;
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> (SELECT count(*) FROM entries) THEN
        RAISE 'the audit did not store a row for each change';
    END IF;
    RETURN NULL;
END
$$;


-- CUSTODY ============================================================================================
--
-- The audit's search indexes and seals.
--
-- A B-tree on the subject would send every INSERT to a random page. These indexes keep Bloom
-- filters for each range of a few hundred rows. VACUUM fills them in afterwards, so an INSERT at the
-- table's end writes nothing to them. A search reads every range that may hold a match.

-- Each seal covers the rows from where its predecessor ends up to, but not including, covers_until.
CREATE TABLE ql3.audit_seals (
    number bigint NOT NULL,
    covers_from timestamptz,
    covers_until timestamptz NOT NULL,
    row_count bigint NOT NULL,
    rows_hash text NOT NULL,
    previous text,
    hash text NOT NULL,
    sealed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (number),
    UNIQUE (covers_until),
    CHECK (number > 0),
    CHECK (isfinite(covers_until) AND covers_until > covers_from),
    CHECK (row_count >= 0),
    CHECK (rows_hash ~ '^[0-9a-f]{64}$'),
    CHECK (previous ~ '^[0-9a-f]{64}$'),
    CHECK (hash ~ '^[0-9a-f]{64}$')
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- The seals whose rows have left the database for an archive. The seals themselves stay.
CREATE TABLE ql3.audit_retirements (
    first_seal bigint NOT NULL,
    last_seal bigint NOT NULL,
    archive text NOT NULL,
    retired_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retired_by text NOT NULL DEFAULT SESSION_USER,
    -- The newest row that a retirement removed, if it removed any. An export that has reached this row
    -- has missed nothing. For earlier retirements it is not known, so their span's end stands in.
    last_occurred_at timestamptz,
    last_event_id uuid,
    PRIMARY KEY (last_seal),
    UNIQUE (first_seal),
    FOREIGN KEY (first_seal) REFERENCES ql3.audit_seals(number),
    FOREIGN KEY (last_seal) REFERENCES ql3.audit_seals(number),
    CHECK (last_seal >= first_seal),
    CHECK (archive ~ '^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$')
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- No row younger than this can be retired. Only the schema's owner can change it.
CREATE TABLE ql3.audit_policy (
    only_row boolean NOT NULL DEFAULT true,
    minimum_retention_days integer NOT NULL,
    is_chosen boolean NOT NULL DEFAULT false,
    PRIMARY KEY (only_row),
    CHECK (only_row),
    CHECK (minimum_retention_days >= 7)
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor, tollbook_runtime;

-- False when the seal does not continue the chain, as when another sealer got there first.
CREATE FUNCTION ql3.append_audit_seal(number bigint, covers_from timestamptz, covers_until timestamptz,
    row_count bigint, rows_hash text, previous text, hash text, hashed_columns text[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    head ql3.audit_seals;
BEGIN
    IF hashed_columns IS DISTINCT FROM ARRAY(
        SELECT attname::text COLLATE "default" FROM pg_attribute
        WHERE attrelid = 'ql3.security_audit_events'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    THEN
        RAISE 'this release would leave a column of the audit out of the seal'
            USING HINT = 'Use the release that last migrated the database';
    END IF;
    IF covers_until > ql3.audit_time() THEN
        RAISE 'a seal cannot cover the future';
    END IF;
    SELECT * INTO head FROM ql3.audit_seals s ORDER BY s.number DESC LIMIT 1;
    INSERT INTO ql3.audit_seals
    SELECT number, covers_from, covers_until, row_count, rows_hash, previous, hash
    WHERE (number, covers_from, previous) IS NOT DISTINCT FROM (coalesce(head.number, 0) + 1, head.covers_until, head.hash)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
END
$$;
GRANT EXECUTE TO tollbook_archivist;


-- READINESS ==========================================================================================
--
-- What `serve` checks itself against. It lives here, not in the binary, so that an older `serve`
-- can judge a newer schema.

CREATE TABLE ql3.runtime_rights (
    privilege text NOT NULL,
    object text NOT NULL,
    PRIMARY KEY (privilege, object)
);
GRANT SELECT TO tollbook_admin, tollbook_runtime;

-- `describe_catalog()` as the last migration left it.
CREATE TABLE ql3.expected_catalog (
    item text NOT NULL,
    definition text NOT NULL,
    PRIMARY KEY (item)
);
GRANT SELECT TO tollbook_admin, tollbook_runtime;

-- Indexes that only add speed are not listed, and an ordinary partition adds nothing. Brackets are
-- dropped from definitions because a dump and restore can regroup them.
CREATE FUNCTION ql3.describe_catalog()
RETURNS TABLE(item text, definition text)
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp SET quote_all_identifiers=off SET jit=off SET TimeZone=UTC
    SET DateStyle=iso SET IntervalStyle=postgres SET standard_conforming_strings=on
AS $$
    WITH tables AS (
        SELECT oid, relname::text FROM pg_class
        WHERE relnamespace = 'ql3'::regnamespace AND relname IN (SELECT name::name FROM ql3.watched_objects)
    ), with_partitions AS (
        SELECT oid FROM tables UNION SELECT inhrelid FROM pg_inherits WHERE inhparent IN (SELECT oid FROM tables)
    )
    SELECT format('column %s.%s', t.relname, a.attname),
           concat_ws(' ', format_type(a.atttypid, a.atttypmod), a.attnotnull, pg_get_expr(d.adbin, 0))
    FROM tables t
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    UNION ALL
    SELECT format('constraint %s on %s', c.conname, coalesce(t.relname, c.contypid::regtype::text)),
           replace(translate(pg_get_constraintdef(c.oid), '()', ''), ' NOT VALID', '')
    FROM pg_constraint c LEFT JOIN tables t ON t.oid = c.conrelid
    WHERE c.connamespace = 'ql3'::regnamespace AND c.contype IN ('c', 'f', 'p', 'u', 'x')
      AND (t.oid IS NOT NULL OR c.contypid <> 0)
    UNION ALL
    SELECT format('function %s', proname),
           md5(string_agg(concat(prosrc, prosecdef, provolatile, proisstrict, proconfig), '' ORDER BY prosrc COLLATE "C"))
    FROM pg_proc
    WHERE pronamespace = 'ql3'::regnamespace AND proname IN (SELECT name::name FROM ql3.watched_objects)
    GROUP BY proname
    UNION ALL
    -- A partition's copy of its parent's trigger counts only when it is enabled differently.
    SELECT format('trigger %s on %s', t.tgname, t.tgrelid::regclass),
           concat_ws(' ', t.tgenabled, translate(pg_get_triggerdef(t.oid), '()', ''))
    FROM pg_trigger t LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
    WHERE NOT t.tgisinternal AND t.tgrelid IN (SELECT oid FROM with_partitions)
      AND t.tgenabled IS DISTINCT FROM parent.tgenabled
    UNION ALL
    SELECT format('rule %s on %s', rulename, ev_class::regclass), ''
    FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM with_partitions)
    UNION ALL
    -- The rows of a child table are read with its parent's, and fire none of its parent's triggers.
    SELECT format('child table %s', inhrelid::regclass), ''
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhparent IN (SELECT oid FROM tables) AND NOT c.relispartition
    UNION ALL
    SELECT format('unlogged, foreign or row-secured table %s', relname), ''
    FROM pg_class
    WHERE oid IN (SELECT oid FROM with_partitions) AND (relpersistence <> 'p' OR relkind NOT IN ('r', 'p') OR relrowsecurity)
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

CREATE FUNCTION ql3.catalog_drift()
RETURNS SETOF text
LANGUAGE sql STABLE SET search_path=pg_catalog
AS $$
    SELECT item || CASE WHEN found.definition IS NULL THEN ' is missing'
                        WHEN expected.definition IS NULL THEN ' was added' ELSE ' was changed' END
    FROM ql3.expected_catalog expected FULL JOIN ql3.describe_catalog() found USING (item)
    WHERE expected.definition IS DISTINCT FROM found.definition
    ORDER BY 1 LIMIT 10
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;


-- PARTITIONS =========================================================================================
--
-- Making and retiring the audit's partitions.
--
-- The partitions cover one unbroken stretch of time, and the default partition takes whatever
-- comes after it, so inserts never depend on maintenance. A new partition is always the default
-- one, given bounds and a name and replaced by an empty one: rows stay where they are.
--
-- The archivist calls each step as a statement of its own. It is done whole or not at all, and a
-- client that hangs holds no lock.
--
-- pg_dump takes its snapshot first, and then locks and reads each table by name. If the name has passed
-- to a new table in between, the dump silently lacks the old one's rows. So no name is ever used twice:
-- the default partition is named for the time at which it starts, and keeps that name when it gets bounds.

-- The default partition has neither bound.
CREATE FUNCTION ql3.audit_partitions()
RETURNS TABLE(relation regclass, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp SET DateStyle=iso
AS $$
    SELECT c.oid::regclass, substring(bounds FROM 'FROM \(''(.*?)''\)')::timestamptz, substring(bounds FROM 'TO \(''(.*?)''\)')::timestamptz
    FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid, pg_get_expr(c.relpartbound, 0) bounds
    WHERE i.inhparent = 'ql3.security_audit_events'::regclass
$$;
GRANT EXECUTE TO tollbook_archivist;

-- Keeps other maintenance out until the transaction ends. Inserts are not affected.
CREATE FUNCTION ql3.begin_audit_maintenance()
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    -- What is checked after waiting for a lock must include what was committed meanwhile.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'maintenance needs the isolation level read committed'
            USING HINT = format('ALTER ROLE %I SET default_transaction_isolation = ''read committed''', session_user);
    END IF;
    SET LOCAL lock_timeout = '1min';
    LOCK TABLE ONLY ql3.security_audit_events IN SHARE UPDATE EXCLUSIVE MODE;
END
$$;

-- Takes the exclusive locks that DDL needs. Inserts queue behind a request for one, so each
-- request is given up after a tenth of a second and made again a little later.
CREATE FUNCTION ql3.pause_audit(partitions regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    tables text := array_to_string(
        ARRAY['ONLY ql3.security_audit_events', ql3.default_audit_partition()::text] || partitions::text[], ', ');
BEGIN
    -- Autovacuum yields only to someone who has waited a second, which is harmless in this mode.
    EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', tables);
    SET LOCAL lock_timeout = '100ms';
    FOR attempt IN 1..60 LOOP
        BEGIN
            EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tables);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.9);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = 'another session has been using the audit for a minute',
        HINT = 'Run this again when that backup or query has ended';
END
$$;

-- ATTACH PARTITION reads the whole table while inserts wait, unless a validated CHECK implies the
-- bounds. A CHECK with real bounds would refuse inserts if maintenance died before dropping it. So
-- the CHECK compares with this function, which gives NULL, and passes, everywhere but in the one
-- transaction that has just confirmed the bounds from the primary key, with inserts paused.
-- It is IMMUTABLE because only then does ATTACH work out its value.
CREATE FUNCTION ql3.confirmed_audit_bound(side text)
RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN nullif(current_setting('tollbook.confirmed_' || side, true), '');
END
$$;
GRANT EXECUTE TO PUBLIC;

-- Takes one step toward having partitions for the next four weeks, and says which. NULL: none is left.
CREATE FUNCTION ql3.advance_audit_partitions()
RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET TimeZone=UTC SET DateStyle=iso
AS $$
DECLARE
    default_partition regclass;
    covered_until timestamptz;
    validated boolean;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    SELECT max(ends) INTO covered_until FROM ql3.audit_partitions();
    IF covered_until >= clock_timestamp() + interval '4 weeks' THEN
        RETURN NULL;
    END IF;

    default_partition := ql3.default_audit_partition();
    SELECT convalidated INTO validated FROM pg_constraint WHERE conrelid = default_partition AND conname = 'within_confirmed_bounds';
    IF NOT FOUND AND pg_relation_size(default_partition) > pg_size_bytes('1 MB') THEN
        PERFORM ql3.pause_audit('{}');
        EXECUTE format(
            'ALTER TABLE %s ADD CONSTRAINT within_confirmed_bounds CHECK (occurred_at >= ql3.confirmed_audit_bound(''start'') '
            'AND occurred_at < ql3.confirmed_audit_bound(''end'')) NOT VALID', default_partition);
        RETURN 'Found rows that arrived while there was no partition for them';
    ELSIF NOT validated THEN
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT within_confirmed_bounds', default_partition);
        RETURN 'Prepared those rows to become a partition';
    END IF;
    RETURN format('Made the partition %s', ql3.promote_default_audit_partition(covered_until));
END
$$;
GRANT EXECUTE TO tollbook_archivist;

-- Inserts wait while this runs, and the table may have no statistics. So each query reads one end of
-- the primary key, and the planner is left no other way.
CREATE FUNCTION ql3.promote_default_audit_partition(starts timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off
    SET enable_sort=off SET enable_indexscan=on SET enable_tidscan=on SET max_parallel_workers_per_gather=0
    SET constraint_exclusion=off SET jit=off
AS $$
DECLARE
    promoted regclass := ql3.default_audit_partition();
    earliest timestamptz := coalesce(starts, '-infinity');
    ends timestamptz := date_trunc('week', starts) + interval '1 week';
    places tid[];
    strays ql3.security_audit_events[];
BEGIN
    PERFORM ql3.pause_audit('{}');
    -- A partition that may hold many weeks ends with its newest row, so that retention can rewrite it at once.
    IF earliest < date_trunc('week', clock_timestamp()) THEN
        EXECUTE format('SELECT occurred_at FROM %s WHERE occurred_at < $1 ORDER BY occurred_at DESC LIMIT 1', promoted)
        INTO ends USING clock_timestamp() + interval '1 day';
        ends := greatest(ends, ql3.audit_time()) + interval '1 microsecond';
    END IF;

    -- Rows outside the bounds were written under a wrong clock, or by hand. They move on to the new default.
    EXECUTE format(
        'SELECT ARRAY(SELECT ctid FROM %1$s WHERE occurred_at < $1 ORDER BY occurred_at LIMIT 5001) '
        '|| ARRAY(SELECT ctid FROM %1$s WHERE occurred_at >= $2 ORDER BY occurred_at LIMIT 5001)', promoted)
    INTO places USING earliest, ends;
    IF cardinality(places) > 5000 THEN
        RAISE 'the default partition holds over 5000 rows dated before % or after %', earliest, ends
            USING HINT = 'Check the server''s clock. The schema''s owner must move those rows out of it';
    END IF;
    EXECUTE format(
        'WITH gone AS (DELETE FROM %s WHERE ctid = ANY ($1) RETURNING *) '
        'SELECT ARRAY(SELECT ROW(gone.*)::ql3.security_audit_events FROM gone)', promoted)
    INTO strays USING places;

    EXECUTE format('ALTER TABLE ql3.security_audit_events DETACH PARTITION %s', promoted);
    -- Migration 1's name would mislead from here on. A dump that has just listed it fails, and says so.
    IF promoted = to_regclass('ql3.security_audit_events_default') THEN
        EXECUTE format('ALTER TABLE %s RENAME TO %I', promoted, ql3.audit_partition_name('before', ends));
    END IF;
    PERFORM set_config('tollbook.confirmed_start', earliest::text, true), set_config('tollbook.confirmed_end', ends::text, true);
    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%L)',
        promoted, coalesce(quote_literal(starts), 'MINVALUE'), ends);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS within_confirmed_bounds', promoted);

    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s DEFAULT', ql3.create_audit_table(ends));
    INSERT INTO ql3.security_audit_events SELECT * FROM unnest(strays);
    RETURN (SELECT relname FROM pg_class WHERE oid = promoted);
END
$$;

-- Brings the search indexes and the planner's statistics up to date where autovacuum has not.
CREATE FUNCTION ql3.index_audit()
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    part record;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    FOR part IN
        SELECT relation, pages, pages > c.relpages + 32 AS has_grown
        FROM ql3.audit_partitions() JOIN pg_class c ON c.oid = relation,
             LATERAL (SELECT pg_relation_size(relation) / current_setting('block_size')::int AS pages) size
        WHERE pages > c.relpages + 32 OR ends > clock_timestamp() - interval '1 week'
    LOOP
        -- Not the range that is still being filled: each INSERT there would have to rewrite its entry.
        PERFORM brin_summarize_range(x.indexrelid, first_page)
        FROM pg_index x JOIN pg_class c ON c.oid = x.indexrelid JOIN pg_am am ON am.oid = c.relam,
             generate_series(0, part.pages - 33, 8) first_page
        WHERE x.indrelid = part.relation AND am.amname = 'brin';
        IF part.has_grown THEN
            EXECUTE format('ANALYZE %s', part.relation);
        END IF;
    END LOOP;
END
$$;
GRANT EXECUTE TO tollbook_archivist;

-- Removes the rows of the oldest seals, which the caller has archived. False: that was done already.
-- Rows that were put into a span after it was retired are in no archive, so they stay for `verify` to find.
CREATE FUNCTION ql3.retire_audit(first_seal bigint, last_seal bigint, archive text, archived_rows bigint)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_custom_plan
AS $$
DECLARE
    minimum_days integer := (SELECT minimum_retention_days FROM ql3.audit_policy);
    kept_since timestamptz := clock_timestamp() - minimum_days * interval '24 hours';
    since timestamptz := (SELECT coalesce(covers_from, '-infinity') FROM ql3.audit_seals WHERE number = first_seal);
    cutoff timestamptz := (SELECT covers_until FROM ql3.audit_seals WHERE number = last_seal);
    present bigint;
    newest record;
    part record;
    has_other_rows boolean;
    spent regclass[] := '{}';
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    IF (cutoff <= kept_since) IS NOT TRUE THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only rows that are sealed and over %s days old can be retired', minimum_days);
    END IF;
    IF first_seal IS DISTINCT FROM (SELECT coalesce(max(r.last_seal), 0) + 1 FROM ql3.audit_retirements r) THEN
        RETURN false;
    END IF;
    SELECT count(*) INTO present FROM ql3.security_audit_events WHERE occurred_at >= since AND occurred_at < cutoff;
    IF present IS DISTINCT FROM archived_rows THEN
        RAISE 'the audit has % rows from % until %, and the archive %', present, since, cutoff, archived_rows
            USING HINT = 'Run `tollbook audit verify`';
    END IF;
    SELECT occurred_at, event_id INTO newest FROM ql3.security_audit_events
    WHERE occurred_at >= since AND occurred_at < cutoff ORDER BY occurred_at DESC, event_id DESC LIMIT 1;
    INSERT INTO ql3.audit_retirements (first_seal, last_seal, archive, last_occurred_at, last_event_id)
    VALUES (first_seal, last_seal, archive, newest.occurred_at, newest.event_id);

    FOR part IN SELECT * FROM ql3.audit_partitions() WHERE starts < cutoff OR starts IS NULL LOOP
        EXECUTE format('SELECT max(occurred_at) >= $2 OR min(occurred_at) < $1 FROM %s', part.relation)
        INTO has_other_rows USING since, cutoff;
        IF part.ends <= kept_since AND has_other_rows IS NOT TRUE THEN
            spent := spent || part.relation;
        ELSE
            EXECUTE format('DELETE FROM %s WHERE occurred_at >= $1 AND occurred_at < $2', part.relation) USING since, cutoff;
        END IF;
    END LOOP;
    IF spent <> '{}' THEN
        PERFORM ql3.pause_audit(spent);
        EXECUTE format('DROP TABLE %s', array_to_string(spent, ', '));
    END IF;
    RETURN true;
END
$$;
GRANT EXECUTE TO tollbook_archivist;

CREATE FUNCTION ql3.audit_partition_name(side text, bound timestamptz)
RETURNS text
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp SET TimeZone=UTC
AS $$
    SELECT format('security_audit_events_%s_%s', side, regexp_replace(to_char(bound, 'YYYYMMDD_HH24MISS_US'), '(_0{6})+$', ''))
$$;

CREATE FUNCTION ql3.default_audit_partition()
RETURNS regclass
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp
AS $$
    SELECT nullif(partdefid, 0)::regclass FROM pg_partitioned_table WHERE partrelid = 'ql3.security_audit_events'::regclass
$$;

-- Makes an empty table that can be attached as a partition.
CREATE FUNCTION ql3.create_audit_table(starts timestamptz)
RETURNS regclass
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    new_table text := format('ql3.%I', ql3.audit_partition_name('from', starts));
    given record;
BEGIN
    -- VACUUM is what fills in the search indexes.
    EXECUTE format(
        'CREATE TABLE %s (LIKE ql3.security_audit_events INCLUDING ALL EXCLUDING COMMENTS EXCLUDING STATISTICS) '
        'WITH (autovacuum_vacuum_insert_threshold = 100000, autovacuum_vacuum_insert_scale_factor = 0.01)', new_table);
    PERFORM ql3.fit_search_index(new_table::regclass);

    -- ALTER DEFAULT PRIVILEGES may have given rights on it. A gate with any of them turns unready, and
    -- Tollbook's other logins may at most read. Any other role, such as a backup's, keeps what it got.
    EXECUTE format('REVOKE ALL ON %s FROM PUBLIC, tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist', new_table);
    FOR given IN
        SELECT privilege_type, grantee::regrole FROM pg_class c, aclexplode(c.relacl)
        WHERE c.oid = new_table::regclass AND grantee <> c.relowner
          AND ql3.is_open_to(grantee, CASE privilege_type WHEN 'SELECT' THEN '{tollbook_runtime}'::text[]
              ELSE '{tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist}' END)
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s', given.privilege_type, new_table, given.grantee);
    END LOOP;
    RETURN new_table::regclass;
END
$$;


-- RIGHTS =============================================================================================
--
-- The rights of the group roles, as data. A migration declares a right and never writes GRANT:
-- `migrate` grants what is declared on every run, which also mends a restore that lost its grants.

-- An object is the schema, or ql3.TABLE, ql3.TABLE.COLUMN or ql3.FUNCTION with all its overloads.
CREATE TABLE ql3.declared_rights (
    grantee text NOT NULL,
    privilege text NOT NULL,
    object text NOT NULL,
    PRIMARY KEY (grantee, privilege, object)
);

-- For example: SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{projects}').
CREATE FUNCTION ql3.declare_rights(roles text[], privilege text, objects text[])
RETURNS void
LANGUAGE sql SET search_path=pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.declared_rights
    SELECT CASE role WHEN 'public' THEN role ELSE 'tollbook_' || role END, privilege, 'ql3.' || object
    FROM unnest(roles) role, unnest(objects) object
    ON CONFLICT DO NOTHING
$$;


-- CATALOG ============================================================================================
--
-- Drift is looked for in every table and function that a migration made, and a trigger is compared
-- by its whole definition.

-- `migrate` adds whatever each migration makes. An operator's own table in this schema is not listed.
CREATE TABLE ql3.watched_objects (
    name text NOT NULL,
    PRIMARY KEY (name)
);
GRANT SELECT TO tollbook_admin, tollbook_runtime;


-- PAUSE ==============================================================================================
--
-- Takes every lock that holds requests up, all at once, so that the rest of the migration never waits.

-- Requests queue behind a request for such a lock, so each attempt is short, and lets go of all it got.
-- Name the tables in the order in which the request path uses them.
CREATE FUNCTION ql3.pause_requests(tables text)
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET lock_timeout=10s
AS $$
BEGIN
    -- Autovacuum yields only to someone who has waited a second, which is harmless in this mode.
    EXECUTE format('LOCK TABLE ql3.identity_subjects, ql3.projects, %s IN SHARE UPDATE EXCLUSIVE MODE', tables);
    SET LOCAL lock_timeout = '200ms';
    FOR attempt IN 1..10 LOOP
        BEGIN
            -- A readiness check that spanned the commit would see drift. Each begins by reading this table,
            -- and those that are past it get a moment to end.
            LOCK TABLE ql3.tollbook_migrations;
            PERFORM pg_sleep(0.1) WHERE EXISTS (SELECT FROM ql3.tollbook_migrations WHERE applied_at < now());
            EXECUTE format('LOCK TABLE ql3.expected_catalog, ql3.runtime_rights, %s', tables);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.5);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'the tables stayed in use';
END
$$;


-- DETAILS ============================================================================================
--
-- What else an audit row says: the change that an administrator made, or what a route asked to have recorded.

CREATE DOMAIN ql3.audit_details AS jsonb
    -- A row with nothing more to say has NULL, never an empty object.
    CONSTRAINT is_a_small_object CHECK (jsonb_typeof(VALUE) = 'object' AND VALUE <> '{}'::jsonb
        AND octet_length(VALUE::text) <= 8192) NOT VALID;


-- AUDIT TIME =========================================================================================
--
-- The time that dates the audit's rows.
--
-- A server's clock can step back, and a standby's can lag behind the primary's that it replaces. A row
-- would then land in a sealed span, where it counts as inserted. So a sealer first raises a floor, and
-- no row is dated before that floor.

CREATE TABLE ql3.audit_floor (
    only_row boolean NOT NULL DEFAULT true,
    moment timestamptz NOT NULL,
    PRIMARY KEY (only_row),
    CHECK (only_row),
    CHECK (isfinite(moment))
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Call it only while holding the INSERT's lock on the audit. Every name in it has its schema, because a
-- SET search_path would be paid for on each call.
CREATE FUNCTION ql3.audit_time()
RETURNS timestamptz
LANGUAGE plpgsql
AS $$
BEGIN
    RETURN (SELECT greatest(pg_catalog.clock_timestamp(), (SELECT moment FROM ql3.audit_floor WHERE only_row)));
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Raises the floor to the present, and returns it. It always rises, so that rows which were dated at the
-- floor can be sealed. A server's clock that is far ahead of the caller's is not believed: all rows
-- would bear that time until it really came.
CREATE FUNCTION ql3.raise_audit_floor(callers_time timestamptz)
RETURNS timestamptz
LANGUAGE sql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.audit_floor AS floor (moment)
    SELECT CASE WHEN present > callers_time + interval '1 minute' THEN callers_time ELSE present END
    FROM clock_timestamp() present
    ON CONFLICT (only_row) DO UPDATE SET moment = greatest(excluded.moment, floor.moment + interval '1 microsecond')
    RETURNING moment
$$;
GRANT EXECUTE TO tollbook_archivist;


-- GRANTS =============================================================================================
--
-- A grantee holds several grants in a project: custom roles, and a higher role for a while beside a lasting one.
--
-- Its grants share one sequence of versions. The highest version counts, together with the earlier ones that it `keeps`.
-- So a grantee with one role is still one row to read, and a row that keeps nothing ends all that came before it.

-- Append-only, like a subject's bindings: the highest version counts.
CREATE TABLE ql3.group_role_bindings (
    project_id text COLLATE "C" NOT NULL,
    -- ISSUER:NAME
    group_id text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    state text NOT NULL,
    role text NOT NULL,
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    keeps integer[],
    PRIMARY KEY (project_id, group_id, version),
    FOREIGN KEY (project_id) REFERENCES ql3.projects(project_id),
    CHECK (octet_length(group_id) <= 320 AND group_id ~ '^[^:]+:.' AND group_id !~ '[\x01-\x1f\x7f-\x9f]'),
    CHECK (version > 0),
    CHECK (state = ANY (ARRAY['active', 'revoked'])),
    CHECK (isfinite(expires_at))
);
CREATE TRIGGER keep_current AFTER INSERT ON ql3.group_role_bindings FOR EACH ROW WHEN (new.keeps IS NOT NULL)
    EXECUTE FUNCTION ql3.keep_only_current_grants();
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.group_role_bindings FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.group_role_bindings FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.group_role_bindings DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('role', 'state', 'role', 'expires_at', 'keeps');
CREATE TRIGGER require_role AFTER INSERT ON ql3.group_role_bindings
    FOR EACH ROW WHEN (new.role <> ALL (ARRAY['viewer', 'operator', 'admin', 'owner']))
    EXECUTE FUNCTION ql3.require_known_role();
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_runtime;

CREATE TABLE ql3.custom_roles (
    role text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (role),
    CHECK (role ~ '^[a-z][a-z0-9._-]{0,39}$' AND (role <> ALL (ARRAY['viewer', 'operator', 'admin', 'owner'])))
);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.custom_roles DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('role', 'role');
GRANT INSERT (role) TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- A group has the type `group`; without the cast, no index is used for the type.
CREATE VIEW ql3.grant_versions AS
 SELECT project_role_bindings.project_id,
    project_role_bindings.subject_type AS grantee_type,
    project_role_bindings.subject_id AS grantee_id,
    project_role_bindings.version,
    project_role_bindings.state,
    project_role_bindings.role,
    project_role_bindings.expires_at,
    project_role_bindings.created_at,
    project_role_bindings.keeps,
    project_role_bindings.eligible_as
   FROM ql3.project_role_bindings
UNION ALL
 SELECT group_role_bindings.project_id,
    'group' COLLATE "C" AS grantee_type,
    group_role_bindings.group_id AS grantee_id,
    group_role_bindings.version,
    group_role_bindings.state,
    group_role_bindings.role,
    group_role_bindings.expires_at,
    group_role_bindings.created_at,
    group_role_bindings.keeps,
    NULL::text COLLATE "C" AS eligible_as
   FROM ql3.group_role_bindings;
GRANT SELECT TO tollbook_admin, tollbook_auditor;

-- The versions that count. A live one is neither revoked nor expired: it works now, or once its subject is enabled.
-- The latest version is an index probe for each row, however stale the statistics are. With `=`, the planner would
-- expect so few rows that it would probe for all of them and then sort, for one page.
CREATE VIEW ql3.current_grants AS
 SELECT g.project_id,
    g.grantee_type,
    g.grantee_id,
    g.version,
    g.state,
    g.role,
    g.expires_at,
    g.created_at,
    g.keeps,
    g.eligible_as,
    latest.version AS latest_version,
    g.state = 'active' AND COALESCE(g.expires_at > statement_timestamp(), true) AS is_live
   FROM ql3.grant_versions g,
    LATERAL ( SELECT same.version,
            same.keeps
           FROM ql3.grant_versions same
          WHERE same.project_id = g.project_id AND same.grantee_type = g.grantee_type AND same.grantee_id = g.grantee_id
          ORDER BY same.version DESC
         LIMIT 1) latest
  WHERE g.version >= latest.version OR (g.version = ANY (latest.keeps));
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- A shift that a group's eligibility allowed counts as that group's roles do: only for a token that lists the group.
-- `group_list` has one to a line.
CREATE FUNCTION ql3.counts_for(eligible_as text, group_list text)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$

$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

-- For the lookup, which calls it only where the latest version keeps any. An earlier release's gate never reads these,
-- so it knows a part of what a caller holds, and never more.
CREATE FUNCTION ql3.kept_grants(project text, for_type text, for_id text, versions integer[],
    group_list text DEFAULT NULL::text)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_agg(g) FROM (
        SELECT version, state, role, expires_at FROM ql3.current_grants
        WHERE project_id = project AND grantee_type = for_type AND grantee_id = for_id AND version = ANY (versions)
          AND ql3.counts_for(eligible_as, group_list)) g);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

CREATE FUNCTION ql3.require_known_role()
RETURNS trigger
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM ql3.custom_roles r WHERE r.role = NEW.role) THEN
        RAISE check_violation USING MESSAGE = 'there is no such role', HINT = 'Make it with tollbook role create';
    END IF;
    RETURN NULL;
END
$$;

-- Otherwise what the ledger calls a revocation could bring an old grant back.
CREATE FUNCTION ql3.keep_only_current_grants()
RETURNS trigger
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off
AS $$
DECLARE
    fields CONSTANT jsonb := to_jsonb(NEW);
BEGIN
    IF (SELECT NEW.keeps <@ (g.keeps || g.version) FROM ql3.grant_versions g
        WHERE g.project_id = NEW.project_id AND g.grantee_type = coalesce(fields ->> 'subject_type', 'group')
          AND g.grantee_id = coalesce(fields ->> 'subject_id', fields ->> 'group_id') AND g.version = NEW.version - 1) IS NOT TRUE
    THEN
        RAISE check_violation USING MESSAGE = 'a version can keep only the grants that counted just before it';
    END IF;
    RETURN NULL;
END
$$;

-- Who may ask for a role for a while, and who then decides. Append-only: a role's highest version counts.
CREATE TABLE ql3.eligibilities (
    project_id text COLLATE "C" NOT NULL,
    -- A person or a group, named as the ledger names them.
    subject text COLLATE "C",
    group_id text COLLATE "C",
    role text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    state text NOT NULL,
    seconds integer NOT NULL,
    approvers text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (project_id) REFERENCES ql3.projects(project_id),
    CHECK (num_nonnulls(subject, group_id) = 1),
    CHECK (version > 0),
    CHECK (state = ANY (ARRAY['eligible', 'ended'])),
    CHECK (seconds >= 1 AND seconds <= 604800)
);
CREATE UNIQUE INDEX eligibilities_by_version ON ql3.eligibilities (project_id, COALESCE(subject, 'group:' || group_id),
    role, version);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.eligibilities DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('role', 'state', 'role', 'seconds', 'approvers');
CREATE TRIGGER require_role AFTER INSERT ON ql3.eligibilities
    FOR EACH ROW WHEN (new.role <> ALL (ARRAY['viewer', 'operator', 'admin', 'owner']))
    EXECUTE FUNCTION ql3.require_known_role();
GRANT INSERT (project_id, subject, group_id, role, version, state, seconds, approvers) TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor;

CREATE VIEW ql3.current_eligibilities AS
 SELECT DISTINCT ON (project_id, (COALESCE(subject, 'group:' || group_id)), role) project_id,
    COALESCE(subject, 'group:' || group_id) AS subject,
    role,
    version,
    state = 'eligible' AS is_live,
    seconds,
    approvers
   FROM ql3.eligibilities
  ORDER BY project_id, (COALESCE(subject, 'group:' || group_id)), role, version DESC;
GRANT SELECT TO tollbook_admin, tollbook_auditor;


-- LIMITS =============================================================================================
--
-- How many requests a subject may have admitted in each fixed UTC window, and how many it has had.
--
-- Counters. One kind serves a subject's limit, a project's and a permission's, and only its holder's turn changes one.

-- Append-only: the highest version counts. One that sets nothing removes the limit.
CREATE TABLE ql3.limits (
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    per_second bigint,
    per_minute bigint,
    per_hour bigint,
    per_day bigint,
    per_month bigint,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject_type, subject_id, version),
    CHECK (version > 0),
    CHECK (per_second >= 0),
    CHECK (per_minute >= 0),
    CHECK (per_hour >= 0),
    CHECK (per_day >= 0),
    CHECK (per_month >= 0)
);
CREATE TRIGGER log_change AFTER INSERT OR DELETE OR UPDATE ON ql3.limits FOR EACH ROW
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.limits FOR EACH STATEMENT
    EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.limits DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    EXECUTE FUNCTION ql3.require_ledger_entry('limit', 'per_second', 'per_minute', 'per_hour', 'per_day', 'per_month');
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- This is apart from the limits, with no foreign key, so that a gate never waits for an administrator.
CREATE TABLE ql3.limit_usage (
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    -- Each array has the counts of the second, minute, hour, day and month that hold this moment.
    counted_at timestamptz NOT NULL DEFAULT '-infinity'::timestamptz,
    admitted numeric[] NOT NULL DEFAULT '{0,0,0,0,0}'::numeric[],
    -- Empty for the holder's own limit. Otherwise a permission's name, with `#amount` after it for a sum.
    budget text COLLATE "C" NOT NULL DEFAULT '',
    -- A budget's rates at its last use, for those who have no registry to look in.
    allowed bigint[],
    refusals integer NOT NULL DEFAULT 0,
    refused_until timestamptz,
    updates bigint NOT NULL DEFAULT 0,
    -- It rises with every 32nd update, so that the index has the live version near its end. While an old snapshot keeps
    -- the earlier versions, as pg_dump does, a reader who asks for the highest number walks few of them. The updates in
    -- between write nothing to the index.
    number bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (subject_type, subject_id, budget, number)
) WITH (fillfactor=50, vacuum_truncate=off);
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- The moment whose windows are open. A clock that steps back must not open an earlier window again. A count that is
-- over a minute ahead came from a wrong clock, and waiting for that time would shut the subject out.
CREATE FUNCTION ql3.limit_time(counted_at timestamptz, moment timestamptz)
RETURNS timestamptz
LANGUAGE sql STABLE
AS $$
    SELECT CASE WHEN counted_at > moment AND counted_at <= moment + interval '1 minute' THEN counted_at ELSE moment END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- A version with no rate removes the limit.
CREATE FUNCTION ql3.is_in_force(l ql3.limits)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$

$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- What is left of `counts`, which were taken at `counted_at`, in the windows that hold `present`.
CREATE FUNCTION ql3.open_counts(counts numeric[], counted_at timestamptz, present timestamptz)
RETURNS numeric[]
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN date_bin('1 second', counted_at, 'epoch') = date_bin('1 second', present, 'epoch') THEN counts
        WHEN date_bin('1 minute', counted_at, 'epoch') = date_bin('1 minute', present, 'epoch') THEN '{0}' || counts[2:]
        WHEN date_bin('1 hour', counted_at, 'epoch') = date_bin('1 hour', present, 'epoch') THEN '{0,0}' || counts[3:]
        WHEN date_bin('1 day', counted_at, 'epoch') = date_bin('1 day', present, 'epoch') THEN '{0,0,0}' || counts[4:]
        WHEN date_trunc('month', counted_at, 'UTC') = date_trunc('month', present, 'UTC') THEN '{0,0,0,0}' || counts[5:]
        ELSE '{0,0,0,0,0}' END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- A counter as it is at some moment. Each array has the second, minute, hour, day and month that hold `counted_at`.
CREATE TYPE ql3.counter AS (
    name text,
    subject_type text,
    subject_id text,
    budget text,
    stored_at tid,
    allowed bigint[],
    counted_at timestamptz,
    counts numeric[],
    room numeric,
    refusals integer,
    refused_until timestamptz
);

-- A budget's `rates` are the registry's, and any other's are stored. With no rate there is no row.
-- It is written to be inlined into a query for many counters, where `OFFSET 0` has each value computed once.
CREATE FUNCTION ql3.read_counter(of_type text, of_id text, of_budget text, rates bigint[], moment timestamptz)
RETURNS SETOF ql3.counter
LANGUAGE sql STABLE
AS $$
    SELECT of_type || ':' || of_id || CASE of_budget WHEN '' THEN '' ELSE E'\t' || of_budget END,
           of_type, of_id, of_budget, ctid, allowed, present, counts,
           least(allowed[1] - counts[1], allowed[2] - counts[2], allowed[3] - counts[3], allowed[4] - counts[4],
                 allowed[5] - counts[5]),
           coalesce(refusals, 0), refused_until
    FROM (SELECT l.allowed, u.ctid, u.refusals, u.refused_until, ql3.limit_time(u.counted_at, moment) AS present,
                 ql3.open_counts(u.admitted, u.counted_at, ql3.limit_time(u.counted_at, moment)) AS counts
          FROM (SELECT coalesce(rates, (
                    SELECT ARRAY[l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month] FROM ql3.limits l
                    WHERE (l.subject_type, l.subject_id) = (of_type, of_id) ORDER BY l.version DESC LIMIT 1)) AS allowed
                OFFSET 0) l
          LEFT JOIN (SELECT u.ctid, u.counted_at, u.admitted, u.refusals, u.refused_until FROM ql3.limit_usage u
                     WHERE (u.subject_type, u.subject_id, u.budget) = (of_type, of_id, of_budget)
                     ORDER BY u.number DESC LIMIT 1) u ON true
          WHERE l.allowed <> '{NULL,NULL,NULL,NULL,NULL}' OFFSET 0) counter
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- Each window for which a counter has a rate, the shortest first.
CREATE FUNCTION ql3.limit_windows(counter ql3.counter)
RETURNS TABLE(unit text, allowed bigint, used numeric, resets_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT w.unit, w.allowed, w.used,
           (date_trunc(w.name, counter.counted_at AT TIME ZONE 'UTC') + ('1 ' || w.name)::interval) AT TIME ZONE 'UTC'
    FROM unnest('{s,min,h,d,mo}'::text[], '{second,minute,hour,day,month}'::text[], counter.allowed, counter.counts)
        w (unit, name, allowed, used)
    WHERE w.allowed IS NOT NULL
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- Stores `counters`, of which a commit has left `rooms`, and with these `refusals` and `refused_until`.
--
-- Returns what the gate tells its callers. The first line is `moment`, in seconds since 1970. Each counter has a line,
-- with these between tabs: the moment that its windows hold, its five rates, what is left of each, and its name.
CREATE FUNCTION ql3.write_counters(counters ql3.counter[], rooms numeric[], refusals integer[],
    refused_until timestamptz[], moment timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    lines text;
    unwritten bigint;
BEGIN
    WITH settled AS MATERIALIZED (
        SELECT *, spent > 0 OR (refusals_now, refused_until_now) IS DISTINCT FROM (c.refusals, c.refused_until) AS is_changed,
               ARRAY[counts[1] + spent, counts[2] + spent, counts[3] + spent, counts[4] + spent, counts[5] + spent] AS admitted
        FROM (SELECT c.*, c.room - rooms[c.ordinality] AS spent, write_counters.refusals[c.ordinality] AS refusals_now,
                     write_counters.refused_until[c.ordinality] AS refused_until_now
              FROM unnest(counters) WITH ORDINALITY c OFFSET 0) c
    ), updated AS (
        UPDATE ql3.limit_usage u
        SET updates = u.updates + 1, number = u.updates / 32, counted_at = s.counted_at, admitted = s.admitted,
            allowed = CASE WHEN s.budget <> '' THEN s.allowed END, refusals = s.refusals_now, refused_until = s.refused_until_now
        FROM settled s WHERE u.ctid = s.stored_at AND s.is_changed
        RETURNING 1
    ), inserted AS (
        INSERT INTO ql3.limit_usage (subject_type, subject_id, budget, counted_at, admitted, allowed, refusals, refused_until)
        SELECT s.subject_type, s.subject_id, s.budget, s.counted_at, s.admitted, CASE WHEN s.budget <> '' THEN s.allowed END,
               s.refusals_now, s.refused_until_now
        FROM settled s WHERE s.stored_at IS NULL AND s.is_changed
        RETURNING 1
    )
    SELECT string_agg(concat_ws(E'\t', date_part('epoch', s.counted_at), s.allowed,
                                ARRAY[s.allowed[1] - s.admitted[1], s.allowed[2] - s.admitted[2], s.allowed[3] - s.admitted[3],
                                      s.allowed[4] - s.admitted[4], s.allowed[5] - s.admitted[5]], s.name), E'\n'),
           count(*) FILTER (WHERE s.is_changed) - (SELECT count(*) FROM updated) - (SELECT count(*) FROM inserted)
    INTO lines, unwritten FROM settled s;
    -- Somebody has changed a counter out of turn, or a trigger has swallowed one.
    IF unwritten <> 0 THEN
        RAISE '% counters were not stored', unwritten;
    END IF;
    RETURN date_part('epoch', moment) || E'\n' || lines;
END
$$;


-- FACT CHANGES =======================================================================================
--
-- A short, ordered log of whose facts changed. A gate sends its position in it with each commit, and
-- so confirms every cached fact in the batch with one index probe.
--
-- Whatever changes a fact adds to the log, so that no gate goes on with what it remembers. Triggers do it,
-- which covers a change made by hand too; ALWAYS includes one that is replicated. A new key counts as well:
-- a restore or a failover can take it away, and must take the gate's position with it.

CREATE TABLE ql3.fact_changes (
    number bigint NOT NULL,
    -- The position that gates hold. It is random, so that a restore or a failover never reuses one.
    stamp bigint NOT NULL DEFAULT uuid_hash_extended(gen_random_uuid(), 0::bigint),
    -- A subject as TYPE:ID, a project as project:ID, its groups' grants as groups:ID, or * for everything.
    changed text COLLATE "C" NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- How many entries its transaction had made, with this one.
    nth integer NOT NULL DEFAULT 1,
    PRIMARY KEY (number)
);
GRANT SELECT TO tollbook_admin, tollbook_runtime;

CREATE FUNCTION ql3.log_fact_change()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off
AS $$
DECLARE
    entries_kept CONSTANT integer := 1000;
    entries_per_transaction CONSTANT integer := 100;
    names text[];
    name text;
    latest bigint;
    made integer;
BEGIN
    -- Writers take turns until they commit, so entries become visible in the order of their numbers.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    -- A transaction whose snapshot misses a change fails: the next number is taken, or this entry is gone.
    SELECT c.number, CASE WHEN c.xmin = pg_current_xact_id()::xid AND c.changed_at = now() THEN c.nth ELSE 0 END
    INTO latest, made FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1 FOR KEY SHARE;
    IF NOT FOUND THEN
        SELECT 0, 0 INTO latest, made;
    ELSIF made >= entries_per_transaction THEN
        RETURN NULL;
    END IF;

    IF TG_OP = 'TRUNCATE' OR TG_TABLE_NAME = 'person_links' THEN
        names := '{*}';
    ELSIF TG_TABLE_NAME = 'projects' THEN
        names := ARRAY['project:' || OLD.project_id, 'project:' || NEW.project_id];
    ELSIF TG_TABLE_NAME = 'group_role_bindings' THEN
        names := ARRAY['groups:' || OLD.project_id, 'groups:' || NEW.project_id];
    ELSE
        names := ARRAY[OLD.subject_type || ':' || OLD.subject_id, NEW.subject_type || ':' || NEW.subject_id];
        IF TG_TABLE_NAME = 'api_credentials' THEN
            -- The version that this one supersedes may be another subject's.
            names := names || ARRAY(SELECT DISTINCT k.subject_type || ':' || k.subject_id
                                    FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id);
        ELSIF TG_TABLE_NAME = 'identity_subjects' THEN
            -- This may shut out a person's other names, and a gate may be noting a further one just now.
            IF names[1] ~ '^user:.*:' OR (names[2] ~ '^user:.*:' AND (NEW.state <> 'active' OR NEW.signed_out_at IS NOT NULL)) THEN
                names := names || '*'::text;
            END IF;
        END IF;
    END IF;

    FOREACH name IN ARRAY array_remove(names, NULL) LOOP
        CONTINUE WHEN EXISTS (SELECT FROM ql3.fact_changes c WHERE c.number > latest - made AND c.changed = name);
        latest := latest + 1;
        made := made + 1;
        -- A large change ends with one entry for everything.
        INSERT INTO ql3.fact_changes (number, changed, nth)
        VALUES (latest, CASE WHEN made < entries_per_transaction THEN name ELSE '*' END, made);
        DELETE FROM ql3.fact_changes c WHERE c.number = latest - entries_kept;
    END LOOP;
    RETURN NULL;
END
$$;


-- IMPORTED KEYS ======================================================================================

-- Finds a key that another system issued, whose token holds no id. This is only an index: the gate
-- still compares the token with the key's latest version, so a row here admits nobody.
CREATE TABLE ql3.imported_keys (
    secret_digest text COLLATE "C" NOT NULL,
    credential_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (secret_digest),
    CHECK (octet_length(secret_digest) = 64 AND secret_digest !~ '[^0-9a-f]')
);
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_runtime;


-- LOOK UP ============================================================================================
--
-- What the lookup reads for a few callers is in functions of its own, which cost the others nothing to set up.

-- The request path's read: one row for each request, in order. A request names a key, a subject or
-- an imported key's digests, and perhaps a project and its token's groups. A list has an item to a line.
--
-- Running gates have prepared their calls, so the arguments and columns never change. Whatever else a batch needs is one
-- JSON object at the end of `group_lists`. Its `people` have, for each request, the person whom its token names. With
-- that object, `group_grants` is one too, which has the groups' grants under `groups`, beside the rarer facts,
-- and is NULL if there are none.
--
-- A gate must never admit on a condition that it does not know. So it names those that it `knows`, and a caller who is
-- under any other is shown with a subject of version 0. No release can read that, and each answers 503.
CREATE FUNCTION ql3.look_up_facts_v2(credential_ids text[], subject_types text[], subject_ids text[],
    project_ids text[], group_lists text[], digest_lists text[] DEFAULT NULL::text[])
RETURNS TABLE(read_at timestamptz, change_stamp bigint, key_id text, key_version integer, key_state text,
    key_subject_type text, key_subject_id text, secret_digest text, pepper_fingerprint text, not_before timestamptz,
    expires_at timestamptz, key_project_id text, subject_version integer, subject_state text, is_limited boolean,
    project_version integer, project_state text, binding_version integer, binding_state text, binding_role text,
    binding_expires_at timestamptz, group_grants jsonb)
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan
    SET enable_seqscan=off SET jit=off SET lock_timeout=1500ms
AS $$
DECLARE
    requests CONSTANT integer := cardinality(credential_ids);
    further CONSTANT jsonb := group_lists[requests + 1];
    known_conditions CONSTANT text[] := coalesce(further ->> 'knows', '{limit,key_project,grant_end}');
BEGIN
    -- A primary that was demoted under an open connection has stale facts.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'this server is no longer the primary';
    END IF;
    RETURN QUERY
    SELECT clock_timestamp(),
           -- No gate remembers facts that have no place in the log.
           CASE WHEN who.facts ? 'awaits_link' THEN NULL ELSE (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1) END,
           k.credential_id, k.version, k.state, k.subject_type, k.subject_id,
           k.secret_digest, k.pepper_fingerprint, k.not_before, k.expires_at, k.project_id,
           CASE WHEN known_conditions @> array_remove(ARRAY[
                    CASE WHEN l.is_limited THEN 'limit' END,
                    CASE WHEN k.project_id IS NOT NULL THEN 'key_project' END,
                    CASE WHEN k.role IS NOT NULL OR k.addresses IS NOT NULL THEN 'key_bounds' END,
                    CASE WHEN who.facts ? 'acts_for' THEN 'acts_for' END,
                    CASE WHEN who.facts ? 'signed_out_at' AND k.version IS NULL THEN 'sign_out' END,
                    CASE WHEN b.expires_at IS NOT NULL THEN 'grant_end' END], NULL)
                THEN coalesce(s.version, CASE WHEN who.facts ? 'disabled_as' THEN 1 END) ELSE 0 END,
           CASE WHEN who.facts ? 'disabled_as' THEN 'disabled' ELSE s.state END,
           coalesce(l.is_limited OR project_limit.is_set, false),
           p.version, p.state, CASE WHEN ql3.counts_for(b.eligible_as, asked.group_list) THEN b.version END,
           b.state, b.role, b.expires_at,
           CASE WHEN further IS NULL THEN ql3.grants_of_groups(asked.project_id, asked.group_list)
                WHEN num_nonnulls(asked.group_list, b.keeps, k.role, k.addresses, k.grace_until, who.facts) > 0 THEN jsonb_build_object(
                    'groups', ql3.grants_of_groups(asked.project_id, asked.group_list),
                    'kept', CASE WHEN b.keeps IS NOT NULL
                                 THEN ql3.kept_grants(b.project_id, b.subject_type, b.subject_id, b.keeps, asked.group_list) END,
                    'key', CASE WHEN k.role IS NOT NULL OR k.addresses IS NOT NULL OR k.grace_until > statement_timestamp()
                                THEN ql3.key_terms(k.credential_id, k.version) END,
                    'person', who.facts) END
    FROM unnest(credential_ids, subject_types, subject_ids, project_ids, group_lists[:requests], digest_lists)
        WITH ORDINALITY AS asked (credential_id, subject_type, subject_id, project_id, group_list, digest_list, place)
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.api_credentials k
        WHERE k.credential_id = coalesce(ql3.imported_key_id(asked.digest_list), asked.credential_id)
        ORDER BY k.version DESC LIMIT 1) k ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.identity_subjects s
        WHERE s.subject_type = coalesce(k.subject_type, asked.subject_type)
          AND s.subject_id = coalesce(k.subject_id, asked.subject_id) LIMIT 1) s ON true
    -- OFFSET keeps it to one call, however often its result is used.
    CROSS JOIN LATERAL (
        SELECT CASE WHEN s.signed_out_at IS NOT NULL THEN ql3.person_facts(caller.type, caller.id, caller.person)
                    WHEN strpos(caller.id, ':') > 0 AND caller.type IN ('user', 'mcp_client', 'agent')
                    THEN coalesce((SELECT ql3.lone_person_facts()) -> (caller.type || ':' || split_part(caller.id, ':', 1)),
                                  ql3.person_facts(caller.type, caller.id, caller.person)) END AS facts
        FROM (SELECT coalesce(k.subject_type, asked.subject_type), coalesce(k.subject_id, asked.subject_id),
                     further -> 'people' ->> (asked.place::integer - 1)) caller (type, id, person)
        OFFSET 0) who
    LEFT JOIN LATERAL (
        SELECT ql3.is_in_force(l) AS is_limited FROM ql3.limits l
        WHERE l.subject_type = s.subject_type AND l.subject_id = s.subject_id ORDER BY l.version DESC LIMIT 1) l ON true
    LEFT JOIN LATERAL (
        SELECT ql3.is_in_force(l) AS is_set FROM ql3.limits l
        WHERE l.subject_type = 'project' AND l.subject_id = asked.project_id ORDER BY l.version DESC LIMIT 1) project_limit ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.projects p WHERE p.project_id = asked.project_id LIMIT 1) p ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.project_role_bindings b
        WHERE b.project_id = asked.project_id AND b.subject_type = s.subject_type AND b.subject_id = s.subject_id
        ORDER BY b.version DESC LIMIT 1) b ON true
    ORDER BY asked.place;
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

CREATE FUNCTION ql3.imported_key_id(digest_list text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT i.credential_id FROM ql3.imported_keys i WHERE i.secret_digest = ANY (string_to_array(digest_list, E'\n')) LIMIT 1);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

CREATE FUNCTION ql3.grants_of_groups(in_project text, group_list text)
RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_agg(CASE WHEN g.keeps IS NULL THEN to_jsonb(g) ELSE to_jsonb(g) || jsonb_build_object(
                'kept', ql3.kept_grants(in_project, 'group', g.group_id, g.keeps)) END)
            FROM (SELECT DISTINCT ON (g.group_id) g.group_id, g.version, g.state, g.role, g.expires_at, g.keeps
                  FROM ql3.group_role_bindings g
                  WHERE g.project_id = in_project AND g.group_id = ANY (string_to_array(group_list, E'\n'))
                  ORDER BY g.group_id, g.version DESC) g);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;


-- COMMIT =============================================================================================
--
-- The request path's one write.

-- Confirms what each decision rests on, and writes the rows of those that stand, in one transaction.
--
-- `known_stamp` is the gate's position in fact_changes. `changed` lists what came after it, up to
-- `change_stamp`, and is NULL when nothing did. `change_stamp` may then be NULL too.
--
-- `limited_flags` mark the events whose subject or project has a limit. Only one that is admitted counts against it.
--
-- A new argument would mean dropping the function, which fails the calls that wait for that migration. So whatever else a
-- batch needs is one more JSON object at the end of `details_texts`. Its `conditions` have, for each event, null or an
-- object with a field for each condition that is settled in the subject's turn, as a limit is. Its `patience` is how long
-- to wait for a turn, its `watches` are for answer_used, and its `sessions` for settle_sessions.
--
-- `statuses` has one of these for each event, and then the lines of write_counters if there was a counter:
--
--   recorded         its row is written as it was sent
--   stale            its cached facts have changed, or its `holds_until` has passed; there is no row
--   busy             its subject's or its project's turn did not come in time; there is no row
--   misjudged:LETTERS  answer_used gives these, which do not fit the pattern `assumed`; there is no row
--   limit_recorded   it would pass a limit, and the row says so
--   limit_counted    the same, but the window has had its rows
--   granted:ID       it has used up this approval, and the row says `allowed`
--   denied:ID        this approval was denied, and the row says so
--   pending:ID       it waits for this approval
--   opened:ID        the same, and the approval is new
--   unwritten_…      recorded, denied or pending, but with no row, since its conditions say `past_budget`
--   unwritten_session:WHY  see settle_sessions
--
-- The status of an approval may be followed by a line with a remark for the caller.
CREATE FUNCTION ql3.record_events_v2(known_stamp bigint, has_durable_storage boolean, event_ids uuid[],
    request_ids text[], operation_ids text[], project_ids text[], subject_types text[], subject_ids text[],
    authentication_ids text[], outcomes text[], reason_codes text[], project_versions integer[],
    binding_versions integer[], enforced_flags boolean[], details_texts text[], cached_flags boolean[],
    holds_until timestamptz[], limited_flags boolean[], OUT statuses text[], OUT retry_afters double precision[],
    OUT change_stamp bigint, OUT changed text[])
RETURNS record
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan
    SET enable_seqscan=off SET jit=off SET lock_timeout=1500ms
AS $$
DECLARE
    events CONSTANT integer := cardinality(event_ids);
    further jsonb;
    takes_turns boolean;
    conditions jsonb[];
    -- TYPE:ID, for each event.
    subjects text[];
    limited_projects text[];
    holders text[];
    missed_turns text[];
    is_watched boolean;
    just_used text[];
    dated timestamptz;
    moment timestamptz;
    with_row text[];
    written bigint;
BEGIN
    -- A reload can change any of these under an open connection.
    IF current_setting('synchronous_commit') = 'off' OR (current_setting('fsync') = 'off' AND NOT has_durable_storage) THEN
        RAISE 'commits are not durable' USING HINT = 'Set synchronous_commit and fsync to on';
    END IF;
    -- A warning is the only sign that a wait for the standby was cancelled.
    IF current_setting('client_min_messages') = 'error' THEN
        PERFORM set_config('client_min_messages', 'warning', true);
    END IF;
    statuses := array_fill('recorded'::text, ARRAY[events]);

    -- Most batches have nothing to settle. One statement finds that out and writes them all, or else writes none.
    IF cardinality(details_texts) = events AND false = ALL (limited_flags) THEN
        INSERT INTO ql3.security_audit_events (
            event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
            outcome, reasons, project_version, binding_version, enforced, details)
        SELECT event_ids[i], (SELECT greatest(clock_timestamp(), (SELECT f.moment FROM ql3.audit_floor f))),
               coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
               subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
               project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
        FROM generate_series(1, events) i
        WHERE known_stamp = (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1)
          AND (SELECT clock_timestamp() >= ANY (holds_until)) IS NOT TRUE
          AND NOT EXISTS (SELECT FROM ql3.watched_operations w WHERE w.operation_id = ANY (operation_ids) AND w.until > now());
        GET DIAGNOSTICS written = ROW_COUNT;
        IF written = events AND FOUND THEN
            RETURN;
        ELSIF FOUND THEN
            RAISE 'the audit stored too few rows';
        END IF;
    END IF;

    further := details_texts[events + 1];
    takes_turns := coalesce(further ? 'conditions', false) OR true = ANY (limited_flags);
    -- All locks come before the time is read. Sealing relies on the first, and a limit's window on the rest.
    LOCK TABLE ONLY ql3.security_audit_events IN ROW EXCLUSIVE MODE;
    IF takes_turns THEN
        -- A DISTINCT in one of these would sort the input of all three, and part them from their events.
        SELECT array_agg(e.asked), array_agg(e.subject), array_agg(e.subject) FILTER (WHERE e.is_limited OR e.asked IS NOT NULL)
        INTO conditions, subjects, holders
        FROM (SELECT nullif(further #> ARRAY['conditions', (i - 1)::text], 'null'), subject_types[i] || ':' || subject_ids[i], limited_flags[i]
              FROM generate_series(1, events) i OFFSET 0) e (asked, subject, is_limited);
        IF true = ANY (limited_flags) THEN
            limited_projects := ARRAY(
                SELECT 'project:' || p.id FROM (SELECT DISTINCT project_ids[i] FROM generate_series(1, events) i WHERE limited_flags[i]) p (id)
                WHERE (SELECT ql3.is_in_force(l) FROM ql3.limits l
                       WHERE (l.subject_type, l.subject_id) = ('project', p.id) ORDER BY l.version DESC LIMIT 1));
        END IF;
        missed_turns := ql3.take_turns(limited_projects || holders, further ->> 'patience', (further ? 'congested') IS TRUE);
    END IF;
    -- The time is audit_time(), written out so that one query serves for all.
    SELECT (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1),
           greatest(clock_timestamp(), (SELECT f.moment FROM ql3.audit_floor f WHERE f.only_row)),
           EXISTS (SELECT FROM ql3.watched_operations w WHERE w.operation_id = ANY (operation_ids) AND w.until > now())
    INTO change_stamp, dated, is_watched;
    moment := least(dated, clock_timestamp());
    IF (change_stamp = known_stamp) IS NOT TRUE THEN
        -- A position that the log does not hold says nothing of what has changed since.
        SELECT coalesce(array_agg(DISTINCT c.changed), '{*}') INTO changed FROM ql3.fact_changes c
        WHERE c.number > (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = known_stamp ORDER BY k.number DESC LIMIT 1)
          AND c.number <= (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = change_stamp ORDER BY k.number DESC LIMIT 1);
    END IF;

    IF changed IS NOT NULL OR moment >= ANY (holds_until) THEN
        FOR i IN 1..events LOOP
            IF moment >= holds_until[i] OR (cached_flags[i] AND changed &&
                    ARRAY['*', subject_types[i] || ':' || subject_ids[i], 'project:' || project_ids[i],
                          'groups:' || project_ids[i], details_texts[i]::jsonb ->> 'acts_for']) THEN
                statuses[i] := 'stale';
            END IF;
        END LOOP;
    END IF;

    IF further ? 'sessions' THEN
        SELECT * INTO statuses, details_texts FROM ql3.settle_sessions(
            further -> 'sessions', subject_types, subject_ids, missed_turns, moment, statuses, details_texts);
    END IF;

    IF takes_turns THEN
        SELECT * INTO statuses, outcomes, reason_codes, details_texts, retry_afters, just_used FROM ql3.settle_in_turn(
            event_ids, operation_ids, project_ids, subject_types, subject_ids, authentication_ids, limited_flags, subjects,
            conditions, further, limited_projects, missed_turns, moment, statuses, outcomes, reason_codes, details_texts);
    END IF;

    with_row := '{recorded,limit_recorded,granted:,denied:,pending:,opened:}';
    INSERT INTO ql3.security_audit_events (
        event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced, details)
    SELECT event_ids[i], dated, coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
           subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
           project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
    FROM generate_series(1, events) i
    WHERE statuses[i] ^@ ANY (with_row);
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written < events THEN
        IF written <> (SELECT count(*) FROM unnest(statuses[:events]) status WHERE status ^@ ANY (with_row)) THEN
            RAISE 'the audit stored too few rows';
        END IF;
    END IF;
    IF is_watched OR just_used <> '{}' THEN
        -- Only a role admits under a permission.
        PERFORM ql3.note_permission_uses(ARRAY(
            SELECT CASE WHEN outcomes[i] = 'allowed' AND binding_versions[i] IS NOT NULL
                         AND split_part(statuses[i], ':', 1) IN ('recorded', 'granted')
                        THEN subject_types[i] || ':' || subject_ids[i] END
            FROM generate_series(1, events) i), event_ids, operation_ids, conditions, dated);
    END IF;
END
$$;
GRANT EXECUTE TO tollbook_runtime;


-- APPROVALS ==========================================================================================
--
-- Requests that wait for a person's approval. They hold arguments, so they are kept apart from the
-- audit, where only administrators can read them, and not for long.
--
-- The commit's steps for a request that needs an approval. Each runs in the turn of the subject that asks.

CREATE TABLE ql3.approvals (
    approval_id uuid NOT NULL,
    -- Covers the subject, the project, the operation and the six fields of the request.
    digest bytea NOT NULL,
    subject text COLLATE "C" NOT NULL,
    authentication_id text NOT NULL,
    project_id text COLLATE "C" NOT NULL,
    operation_id text NOT NULL,
    method text NOT NULL,
    host text NOT NULL,
    target text NOT NULL,
    headers text NOT NULL,
    tool text,
    body bytea NOT NULL,
    requested_at timestamptz NOT NULL,
    -- How long it waits for a decision, and how long the decision then holds.
    lifetime interval NOT NULL,
    -- The audit row of the one request that it admitted.
    used_by uuid,
    -- When the webhook is next to be tried. NULL once it has been told.
    notify_at timestamptz,
    notify_attempts integer NOT NULL DEFAULT 0,
    -- What each of its permission's conditions came to when an approval was asked for. Its approver is shown that.
    conditions jsonb,
    -- An approval's `digest` goes into the audit and the ledger, whose readers must not be able to test a guess at the
    -- request against it. So it covers a random salt too, which stays here with the request. One that can no longer be
    -- used needs none.
    salt bytea,
    -- Alike for a call's rounds, and for requests that differ only in their `parts` or their session.
    gist bytea,
    -- A keyed hash of each bound header, cookie and key of `_meta`, by its name.
    parts jsonb,
    session bytea,
    is_first_call boolean NOT NULL DEFAULT false,
    -- What kept it from fitting another approval that was open when it was asked for.
    differs text[],
    -- Set for an answer to the server: the approval of the call that may have asked.
    follows uuid,
    -- Set for a call that is repeated with answers: the approvals of the rounds that led to it. A client that was
    -- refused starts again at the first, so its decision holds once for each of those too.
    earlier_rounds uuid[],
    repeated_rounds uuid[] NOT NULL DEFAULT '{}'::uuid[],
    last_ran_at timestamptz,
    -- To within a second, when an MCP client last sent the call again while it was pending.
    repeated_at timestamptz,
    PRIMARY KEY (approval_id),
    CHECK (octet_length(digest) = 32),
    CONSTRAINT is_small CHECK (octet_length((((method || host) || target) || headers) || COALESCE(tool,
        '')) <= 163840 AND octet_length(body) <= 1048576) NOT VALID,
    CHECK (lifetime > '00:00:00'::interval AND lifetime <= '1 day'::interval)
);
CREATE INDEX approvals_by_subject ON ql3.approvals (subject, requested_at);
CREATE INDEX approvals_by_project ON ql3.approvals (project_id, approval_id);
CREATE INDEX approvals_by_age ON ql3.approvals (requested_at);
GRANT SELECT TO tollbook_admin;

-- An approval is decided once.
CREATE TABLE ql3.approval_decisions (
    approval_id uuid NOT NULL,
    -- Who asked, which the trigger copies from the approval.
    subject text COLLATE "C" NOT NULL,
    state text NOT NULL,
    decided_by text COLLATE "C" NOT NULL,
    reason text,
    decided_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- What let the approver decide: a database login, or what admin/withdrawals.rs confirms at each change.
    login name,
    approver jsonb,
    approver_until timestamptz,
    PRIMARY KEY (approval_id),
    FOREIGN KEY (approval_id) REFERENCES ql3.approvals(approval_id) ON DELETE CASCADE,
    CHECK (state = ANY (ARRAY['granted', 'denied'])),
    CHECK (octet_length(decided_by) <= 512)
);
CREATE TRIGGER check_decision BEFORE INSERT ON ql3.approval_decisions FOR EACH ROW
    EXECUTE FUNCTION ql3.check_approval_decision();
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.approval_decisions DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('approval', 'state', 'decided_by');
-- The role is granted with the decision, so nothing is left to use, or to withdraw.
CREATE TRIGGER use_role_request AFTER INSERT ON ql3.approval_decisions
    FOR EACH ROW WHEN (new.state = 'granted') EXECUTE FUNCTION ql3.use_role_request();
GRANT INSERT (approval_id, state, decided_by, reason, login, approver, approver_until) TO tollbook_admin;
GRANT SELECT TO tollbook_admin;
GRANT UPDATE (approver_until) TO tollbook_admin;

CREATE FUNCTION ql3.check_approval_decision()
RETURNS trigger
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    SELECT a.subject INTO NEW.subject FROM ql3.approvals a
    WHERE a.approval_id = NEW.approval_id AND a.subject <> NEW.decided_by AND NEW.decided_at < a.requested_at + a.lifetime;
    IF NOT FOUND THEN
        RAISE 'that approval has expired, or is the approver''s own request' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NEW;
END
$$;

-- The gates' housekeeping. It drops old approvals, notes those that the webhook has been told of,
-- and hands out up to `wanted` that it is yet to be told of, each to one gate at a time.
CREATE FUNCTION ql3.tend_approvals(delivered uuid[], wanted integer)
RETURNS TABLE(id uuid, subject text, project text, operation text, expires_at timestamptz)
LANGUAGE sql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1500ms
AS $$
    DELETE FROM ql3.approvals WHERE approval_id IN (
        SELECT approval_id FROM ql3.approvals WHERE requested_at < now() - interval '7 days'
        LIMIT 1000 FOR UPDATE SKIP LOCKED);
    UPDATE ql3.approvals SET notify_at = NULL WHERE approval_id = ANY (delivered);
    UPDATE ql3.approvals
    SET notify_at = now() + least(interval '6 seconds' * 2 ^ least(notify_attempts, 10), interval '10 minutes'),
        notify_attempts = notify_attempts + 1
    WHERE approval_id IN (
        SELECT a.approval_id FROM ql3.approvals a
        WHERE a.requested_at > now() - interval '1 day' AND a.notify_at <= now() AND now() < a.requested_at + a.lifetime
          AND NOT EXISTS (SELECT FROM ql3.approval_decisions d WHERE d.approval_id = a.approval_id)
        ORDER BY a.notify_at LIMIT least(wanted, 100) FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING approval_id, subject, project_id, operation_id, requested_at + lifetime;
$$;
GRANT EXECUTE TO tollbook_runtime;

-- A subject keeps 200 approvals. Read from the newest, the scan ends before the deleted ones, which an old snapshot
-- keeps in the index. BETWEEN leaves the planner no other index to choose. `state` is NULL once it has ended.
CREATE FUNCTION ql3.kept_approvals(asker text, moment timestamptz)
RETURNS TABLE(id uuid, digest bytea, salt bytea, requested_at timestamptz, state text, approver text, reason text,
    gist bytea, parts jsonb, session bytea, is_first_call boolean, differs text[], earlier_rounds uuid[],
    repeated_rounds uuid[], last_ran_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT a.approval_id, a.digest, a.salt, a.requested_at,
           CASE WHEN a.used_by IS NULL AND moment < coalesce(d.decided_at, a.requested_at) + a.lifetime
                THEN nullif(coalesce(d.state, 'pending'), 'withdrawn') END,
           d.decided_by, d.reason, a.gist, a.parts,
           a.session, a.is_first_call, a.differs, a.earlier_rounds, a.repeated_rounds, a.last_ran_at
    FROM (SELECT * FROM ql3.approvals a WHERE a.subject BETWEEN asker AND asker
          ORDER BY a.subject DESC, a.requested_at DESC LIMIT 200) a
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.current_decisions d WHERE d.approval_id = a.approval_id AND a.used_by IS NULL LIMIT 1) d ON true
$$;

-- Finds the approval that fits a request, or opens one with the id of the request's audit row. `state` is granted,
-- denied, pending or opened, or NULL where the subject has too many pending. `noted` is the row's `details.approval`,
-- and `remark` is for the caller. `earlier_round` is set where the request only repeats a round that led to this approval.
CREATE FUNCTION ql3.find_or_open_approval(event_id uuid, asker text, authentication text, project text, operation text,
    asked jsonb, moment timestamptz, OUT id uuid, OUT state text, OUT noted jsonb, OUT remark jsonb,
    OUT earlier_round uuid, OUT in_session bytea)
RETURNS record
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_bitmapscan=off
AS $$
DECLARE
    max_pending CONSTANT integer := 20;
    max_kept CONSTANT integer := 200;
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
    request_digest CONSTANT bytea := decode(asked ->> 'digest', 'hex');
    its_gist CONSTANT bytea := decode(asked ->> 'gist', 'hex');
    its_lifetime CONSTANT interval := make_interval(secs => (asked ->> 'lifetime_seconds')::float8);
    its_parts CONSTANT jsonb := (
        SELECT coalesce(jsonb_object_agg(p.name, encode(ql3.keyed_hash(key, p.digest), 'hex')), '{}')
        FROM jsonb_each_text(asked -> 'parts') p (name, digest));
    claim ql3.mcp_sessions;
    is_first boolean;
    rounds uuid[];
    near_miss text[];
    recorded_digest bytea;
    approver text;
    reason text;
BEGIN
    in_session := ql3.keyed_hash(key, asked ->> 'session');
    SELECT * INTO claim FROM ql3.mcp_sessions s WHERE s.session = in_session;
    is_first := coalesce(claim.stage = 'new', false);

    WITH alike AS (
        SELECT k.*, k.digest = sha256(k.salt || request_digest) AS is_same FROM ql3.kept_approvals(asker, moment) k
        WHERE coalesce(k.gist = its_gist AND k.parts = its_parts, true)
          AND (k.session IS NOT DISTINCT FROM in_session OR (k.is_first_call AND is_first)))
    SELECT k.id, k.state, k.approver, k.reason, k.digest, k.differs, e.id
    INTO id, state, approver, reason, recorded_digest, near_miss, earlier_round
    FROM alike k
    LEFT JOIN alike e ON NOT k.is_same AND e.is_same AND e.id = ANY (k.earlier_rounds) AND e.id <> ALL (k.repeated_rounds)
    WHERE k.state IS NOT NULL AND (k.is_same OR e.id IS NOT NULL)
    ORDER BY k.is_same DESC, k.state <> 'granted' AND NOT k.is_same, k.state LIMIT 1;

    IF state = 'denied' AND earlier_round IS NOT NULL THEN
        -- Once it has been told, the caller may ask again, with another answer.
        PERFORM ql3.use_approval(id, earlier_round, NULL, NULL, moment);
    ELSIF state = 'pending' AND asked ->> 'tool' IS NOT NULL THEN
        UPDATE ql3.approvals a SET repeated_at = moment
        WHERE a.approval_id = id AND coalesce(a.repeated_at, a.requested_at) < moment - interval '1 second';
    ELSIF state IS NULL THEN
        IF max_pending <= (SELECT count(*) FROM ql3.kept_approvals(asker, moment) k WHERE k.state = 'pending') THEN
            RETURN;
        END IF;
        SELECT nullif(ARRAY(
            SELECT name FROM jsonb_object_keys(k.parts || its_parts) name WHERE k.parts -> name IS DISTINCT FROM its_parts -> name
            UNION SELECT 'mcp-session-id' WHERE k.session IS DISTINCT FROM in_session AND NOT (k.is_first_call AND is_first)
            ORDER BY 1 LIMIT 8), '{}')
        INTO near_miss FROM ql3.kept_approvals(asker, moment) k
        WHERE k.gist = its_gist AND k.state IN ('granted', 'pending') ORDER BY k.state, k.requested_at DESC LIMIT 1;
        IF asked ->> 'kind' = 'later_round' THEN
            WITH ran AS (
                SELECT * FROM ql3.kept_approvals(asker, moment) k
                WHERE k.gist = its_gist AND k.parts = its_parts AND k.last_ran_at > moment - its_lifetime)
            SELECT coalesce(array_agg(r.id ORDER BY r.last_ran_at), '{}') INTO rounds FROM ran r
            WHERE r.last_ran_at >= (SELECT max(f.last_ran_at) FROM ran f WHERE f.earlier_rounds IS NULL);
        END IF;

        DELETE FROM ql3.approvals a WHERE a.approval_id = (
            SELECT k.id FROM ql3.kept_approvals(asker, moment) k ORDER BY k.state IS NULL, k.requested_at DESC OFFSET max_kept - 1);
        INSERT INTO ql3.approvals (
            approval_id, digest, salt, subject, authentication_id, project_id, operation_id,
            method, host, target, headers, tool, body, requested_at, lifetime, notify_at,
            gist, parts, session, is_first_call, differs, follows, earlier_rounds, conditions)
        SELECT event_id, sha256(salt || request_digest), salt, asker, authentication, project, operation,
               asked ->> 'method', asked ->> 'host', asked ->> 'target', asked ->> 'headers', asked ->> 'tool',
               decode(asked ->> 'body', 'base64'), moment, its_lifetime, moment,
               its_gist, its_parts, in_session, is_first, near_miss,
               CASE WHEN asked ->> 'kind' = 'answer' THEN claim.approved_call END, rounds, asked -> 'conditions'
        FROM uuid_send(gen_random_uuid()) salt
        RETURNING approval_id, 'opened', digest INTO id, state, recorded_digest;
    END IF;
    noted := jsonb_strip_nulls(jsonb_build_object(
        'id', id, 'approver', approver, 'digest', encode(recorded_digest, 'hex'), 'repeats', earlier_round));
    remark := nullif(jsonb_strip_nulls(CASE state WHEN 'denied' THEN jsonb_build_object('reason', reason)
                                                  ELSE jsonb_build_object('differs', near_miss) END), '{}');
END
$$;

-- Spends what find_or_open_approval found. With no `event_id`, nothing runs.
CREATE FUNCTION ql3.use_approval(id uuid, earlier_round uuid, in_session bytea, event_id uuid, moment timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    call uuid;
BEGIN
    UPDATE ql3.approvals a SET repeated_rounds = a.repeated_rounds || earlier_round
    WHERE a.approval_id = id AND earlier_round IS NOT NULL;
    UPDATE ql3.approvals a SET used_by = coalesce(a.used_by, event_id), last_ran_at = moment
    WHERE a.approval_id = coalesce(earlier_round, id) AND event_id IS NOT NULL
    -- An answer names no tool, and starts nothing that could ask a question.
    RETURNING CASE WHEN a.tool IS NOT NULL THEN a.approval_id END INTO call;
    UPDATE ql3.mcp_sessions s SET stage = 'used', approved_call = coalesce(call, s.approved_call) WHERE s.session = in_session;
END
$$;

-- What has become of each call that a gate keeps open: `pending`, `cancelled`, or `settled` once it is worth deciding
-- again. One snapshot shows both, so a call that was cancelled before its grant is never seen as settled. With no
-- session, clients use the same ids again, and only a cancellation of the last `seconds` counts.
--
-- Some MCP clients give up on a call and leave its request open. If they have sent it again in the `held_seconds` since
-- it was held, the decision is the repeat's. Otherwise it would run unheard, and the repeat would ask to run it again.
CREATE FUNCTION ql3.look_at_waiting_calls(approval_ids uuid[], sessions text[], calls text[],
    seconds double precision[], held_seconds double precision[])
RETURNS TABLE(state text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan
    SET enable_seqscan=off SET jit=off SET lock_timeout=1500ms
AS $$
DECLARE
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
BEGIN
    RETURN QUERY
    SELECT CASE WHEN (SELECT s.is_closed FROM ql3.mcp_sessions s WHERE s.session = ql3.keyed_hash(key, w.session))
                  OR (SELECT w.session IS NOT NULL OR c.cancelled_at >= now() - make_interval(secs => w.waited)
                      FROM ql3.cancelled_calls c WHERE c.subject = a.subject AND c.call = ql3.keyed_hash(key, w.call))
                THEN 'cancelled'
                WHEN now() < a.requested_at + a.lifetime
                 AND (SELECT d.state FROM ql3.approval_decisions d WHERE d.approval_id = w.id) IS NULL THEN 'pending'
                -- The margin keeps a call that was itself the repeat from cancelling itself.
                WHEN a.repeated_at > now() - make_interval(secs => w.held - 0.5) THEN 'cancelled'
                ELSE 'settled' END
    FROM unnest(approval_ids, sessions, calls, seconds, held_seconds) WITH ORDINALITY AS w (id, session, call, waited, held, place)
    LEFT JOIN LATERAL (
        SELECT a.subject, a.requested_at, a.lifetime, a.repeated_at FROM ql3.approvals a WHERE a.approval_id = w.id LIMIT 1) a ON true
    ORDER BY w.place;
END
$$;
GRANT EXECUTE TO tollbook_runtime;


-- SEAL AGE ===========================================================================================

-- For the gate's metric. Its login learns this one number, and still cannot read the seals.
CREATE FUNCTION ql3.seal_age_seconds()
RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
    SELECT extract(epoch FROM now() - coalesce(
        (SELECT sealed_at FROM ql3.audit_seals ORDER BY number DESC LIMIT 1),
        (SELECT min(applied_at) FROM ql3.tollbook_migrations)))::bigint
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;


-- RETIREMENT =========================================================================================
--
-- Retiring the audit's rows, and giving their space back.

-- Spans that do not match their seal, and that may be archived as they are. Only the schema's owner can
-- add one. Other logins can add audit rows, so the sealed row that says the same is not enough by itself.
CREATE TABLE ql3.audit_acknowledgements (
    seal bigint NOT NULL,
    -- Of the rows that were found.
    rows_hash text NOT NULL,
    row_count bigint NOT NULL,
    -- The audit row.
    occurred_at timestamptz NOT NULL,
    event_id uuid NOT NULL,
    acknowledged_by text NOT NULL,
    reference text NOT NULL,
    PRIMARY KEY (seal, rows_hash),
    CHECK (rows_hash ~ '^[0-9a-f]{64}$')
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Rows that are deleted from the front of a partition of many weeks free no disk. Once they are a
-- quarter of it, this copies the rest to a new partition and drops the old one. It returns the bytes
-- freed, or NULL if there was nothing to do. Inserts wait only while the two are swapped.
CREATE FUNCTION ql3.compact_audit()
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET TimeZone=UTC SET DateStyle=iso
AS $$
DECLARE
    cutoff timestamptz;
    old record;
    deleted bigint;
    kept bigint;
    oldest timestamptz;
    new_table regclass;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    SELECT covers_until INTO cutoff FROM ql3.audit_seals WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements);
    -- Below the floor, no insert can be meant for it.
    SELECT *, pg_total_relation_size(relation) AS bytes INTO old FROM ql3.audit_partitions()
    WHERE coalesce(starts, '-infinity') < cutoff AND cutoff < ends AND ends <= (SELECT moment FROM ql3.audit_floor)
      AND pg_relation_size(relation) > pg_size_bytes('1 MB');
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    EXECUTE format('LOCK TABLE %s IN SHARE MODE', old.relation);
    SELECT coalesce(sum(row_count), 0) INTO deleted FROM ql3.audit_seals
    WHERE covers_until > coalesce(old.starts, '-infinity') AND covers_until <= cutoff;
    EXECUTE format('SELECT count(*) FROM (SELECT FROM %s LIMIT $1) few', old.relation) INTO kept USING 3 * deleted + 1;
    EXECUTE format('SELECT min(occurred_at) FROM %s', old.relation) INTO oldest;
    IF kept > 3 * deleted OR oldest < cutoff THEN
        RETURN NULL;
    END IF;

    new_table := ql3.create_audit_table(cutoff);
    -- Spares ATTACH a reading of the table while inserts wait.
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT within_bounds CHECK (occurred_at >= %L AND occurred_at < %L)',
        new_table, cutoff, old.ends);
    EXECUTE format('INSERT INTO %s SELECT * FROM %s ORDER BY occurred_at, event_id', new_table, old.relation);

    PERFORM ql3.pause_audit(ARRAY[old.relation]);
    EXECUTE format('DROP TABLE %s', old.relation);
    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
        new_table, cutoff, old.ends);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT within_bounds', new_table);
    RETURN greatest(old.bytes - pg_total_relation_size(new_table), 0);
END
$$;
GRANT EXECUTE TO tollbook_archivist;


-- PORTAL =============================================================================================
--
-- What the portal needs: whose a program is, and when each key and grant was last used.

-- Whose a program is: the one project for which all of its keys were issued or, while it has no key, the one in which
-- it has a live role. A limit, or anything else that adds the subject, makes it nobody's.
CREATE FUNCTION ql3.project_of_program(for_type text, for_id text)
RETURNS text
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp SET jit=off
AS $$
    SELECT CASE WHEN for_type NOT IN ('api_app', 'mcp_client', 'agent') THEN NULL
                WHEN count(*) > 0 THEN CASE WHEN count(k.project_id) = count(*) AND min(k.project_id) = max(k.project_id)
                                            THEN min(k.project_id) END
                -- An id with a colon may be one that an issuer's tokens name.
                WHEN strpos(for_id, ':') = 0 THEN (
                    SELECT min(granted.project_id)
                    FROM (SELECT DISTINCT l.project_id FROM ql3.change_ledger l
                          WHERE l.subject = for_type || ':' || for_id AND l.action = 'role.grant') granted,
                         LATERAL (SELECT FROM ql3.current_grants g
                                  WHERE (g.project_id, g.grantee_type, g.grantee_id) = (granted.project_id, for_type, for_id)
                                    AND g.is_live LIMIT 1) live
                    HAVING count(*) = 1)
           END
    FROM ql3.api_credentials k WHERE k.subject_type = for_type AND k.subject_id = for_id
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor;

-- These three hold nothing that the audit does not. No decision reads them, and no seal covers them.
CREATE TABLE ql3.key_uses (
    credential_id text COLLATE "C" NOT NULL,
    last_used_at timestamptz NOT NULL,
    PRIMARY KEY (credential_id)
) WITH (fillfactor=70);
GRANT SELECT TO tollbook_admin, tollbook_auditor;

CREATE TABLE ql3.grant_uses (
    project_id text COLLATE "C" NOT NULL,
    -- TYPE:ID, or group:ISSUER:NAME.
    grantee text COLLATE "C" NOT NULL,
    last_used_at timestamptz NOT NULL,
    -- Each custom role's use is noted apart. Empty text stands for the built-in roles.
    custom_role text COLLATE "C" NOT NULL DEFAULT '',
    PRIMARY KEY (project_id, grantee, custom_role)
) WITH (fillfactor=70);
GRANT SELECT TO tollbook_admin, tollbook_auditor;

-- Every row of the audit from before this moment has been taken in.
CREATE TABLE ql3.uses_noted (
    is_the_row boolean NOT NULL DEFAULT true,
    until timestamptz,
    PRIMARY KEY (is_the_row),
    CHECK (is_the_row)
);
GRANT SELECT TO tollbook_admin, tollbook_auditor;

-- Takes in the next rows before `horizon`, a moment before which no further row can appear. True: more are left.
CREATE FUNCTION ql3.note_uses(horizon timestamptz)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET enable_seqscan=off
    SET plan_cache_mode=force_custom_plan SET max_parallel_workers_per_gather=0 SET work_mem=32MB
    SET lock_timeout=1500ms
AS $$
DECLARE
    rows_per_step CONSTANT integer := 50000;
    starts timestamptz;
    ends timestamptz;
BEGIN
    SELECT coalesce(n.until, '-infinity') INTO starts FROM ql3.uses_noted n FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    horizon := least(horizon, clock_timestamp());
    -- The clock has stepped back, so new rows are dated before those that were taken in.
    IF starts > clock_timestamp() THEN
        starts := horizon - interval '1 minute';
    ELSIF starts >= horizon THEN
        RETURN false;
    END IF;
    ends := least(horizon, interval '1 microsecond' + (
        SELECT occurred_at FROM ql3.security_audit_events WHERE occurred_at >= starts
        ORDER BY occurred_at OFFSET rows_per_step LIMIT 1));

    INSERT INTO ql3.key_uses AS known
    SELECT id, max(latest)
    FROM (SELECT substr(rtrim(authentication_id, '0123456789'), 16) AS id_and_colon, max(occurred_at) AS latest
          FROM ql3.security_audit_events
          WHERE occurred_at >= starts AND occurred_at < ends AND authentication_id ^@ 'api_credential:'
          GROUP BY authentication_id) versions, left(id_and_colon, -1) id
    WHERE EXISTS (SELECT FROM ql3.api_credentials k WHERE k.credential_id = id OFFSET 0)
    GROUP BY id
    ON CONFLICT (credential_id) DO UPDATE SET last_used_at = greatest(known.last_used_at, excluded.last_used_at);

    INSERT INTO ql3.grant_uses AS known
    SELECT * FROM (
        SELECT project_id, coalesce(details ->> 'group', subject_type || ':' || subject_id) AS grantee, max(occurred_at),
               coalesce(details ->> 'role', '')
        FROM ql3.security_audit_events
        WHERE occurred_at >= starts AND occurred_at < ends
          AND outcome = 'allowed' AND reasons <> '{admin_change}' AND binding_version IS NOT NULL
        GROUP BY 1, 2, 4 OFFSET 0) uses
    WHERE EXISTS (SELECT FROM ql3.grant_versions g
                  WHERE g.project_id = uses.project_id AND g.grantee_type = split_part(grantee, ':', 1)
                    AND g.grantee_id = substr(grantee, strpos(grantee, ':') + 1) OFFSET 0)
    ON CONFLICT (project_id, grantee, custom_role)
    DO UPDATE SET last_used_at = greatest(known.last_used_at, excluded.last_used_at);

    UPDATE ql3.uses_noted SET until = ends WHERE is_the_row;
    RETURN ends < horizon;
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist;


-- RECORDED CHANGES ===================================================================================
--
-- An administrator's login can write to the tables directly, so the database itself insists on the record.
--
-- Each entry of the ledger gets an audit row, as does a change that the portal refuses, and a revocation is final.

-- Refuses a row unless its transaction also made a ledger entry that describes it. The arguments are the
-- kind of action, and the columns that the entry's `after` must state. Whatever else it states must be true too.
CREATE FUNCTION ql3.require_ledger_entry()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan
    SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off
AS $$
DECLARE
    fields CONSTANT jsonb := to_jsonb(NEW);
    holder CONSTANT text := coalesce((fields ->> 'subject_type') || ':' || (fields ->> 'subject_id'), fields ->> 'subject');
    unstated CONSTANT jsonb := jsonb_object(TG_ARGV[1:], array_fill(NULL::text, ARRAY[TG_NARGS - 1]));
    stated jsonb;
BEGIN
    -- The schema's owner could drop this trigger, and must be able to repair a row.
    IF pg_has_role(session_user, current_user, 'MEMBER') THEN
        RETURN NULL;
    END IF;
    FOR stated IN
        SELECT after FROM ql3.change_ledger
        WHERE coalesce(credential_id, approval_id, project_id, '')
                = coalesce(fields ->> 'credential_id', fields ->> 'approval_id', fields ->> 'project_id', '')
          AND coalesce(subject, group_id, '') = coalesce(holder, fields ->> 'group_id', '')
          -- An entry must not put a key in a project that the key is not confined to.
          AND (project_id IS NULL OR NOT fields ? 'project_id' OR project_id = fields ->> 'project_id')
          AND version = coalesce((fields ->> 'version')::integer, 1)
          AND (subject IS NULL) = (holder IS NULL) AND action ^@ (TG_ARGV[0] || '.')
          AND xmin = pg_current_xact_id()::xid
    LOOP
        IF to_jsonb(jsonb_populate_record(NEW, unstated || stated)) = fields THEN
            RETURN NULL;
        END IF;
    END LOOP;
    RAISE integrity_constraint_violation USING
        MESSAGE = format('a change to ql3.%s has no entry in the ledger that describes it', TG_TABLE_NAME),
        HINT = 'Make changes with the tollbook command or the admin API, which record them';
END
$$;

CREATE FUNCTION ql3.keep_key_revoked()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off
AS $$
BEGIN
    -- A revocation that is being made now must be seen. With an older snapshot, log_fact_change fails.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    IF EXISTS (SELECT FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id AND k.state = 'revoked') THEN
        RAISE integrity_constraint_violation USING
            MESSAGE = format('key %s is revoked, and that is final', NEW.credential_id), HINT = 'Issue a new key';
    END IF;
    RETURN NULL;
END
$$;

-- The gate's row says only that the request reached the portal. This can write nothing but a refusal by the portal.
CREATE FUNCTION ql3.record_refused_change(event_id uuid, request_id text, operation text, project text,
    subject_type text, subject_id text, authentication text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id, outcome, reasons)
    SELECT event_id, coalesce(request_id, event_id::text), operation, project, subject_type, subject_id, authentication,
           'denied', ARRAY['change_refused']
    WHERE operation ^@ 'tollbook.';
    IF NOT FOUND THEN
        RAISE 'the audit did not store the refusal, or its operation is not the portal''s';
    END IF;
END
$$;
GRANT EXECUTE TO tollbook_admin;


-- APPLIED LINES ======================================================================================
--
-- The lines of access files as they were last applied. Whatever now gives less than its line was lowered by
-- hand, and a later apply leaves it so. No decision reads these tables.

CREATE TABLE ql3.applied_grants (
    project_id text COLLATE "C" NOT NULL,
    -- TYPE:ID, or group:ISSUER:NAME.
    grantee text COLLATE "C" NOT NULL,
    role text NOT NULL,
    expires_at timestamptz,
    PRIMARY KEY (project_id, grantee, role)
);
GRANT DELETE TO tollbook_admin;
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor;

CREATE TABLE ql3.applied_eligibilities (
    project_id text COLLATE "C" NOT NULL,
    grantee text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    PRIMARY KEY (project_id, grantee, role)
);
GRANT DELETE TO tollbook_admin;
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor;

CREATE TABLE ql3.applied_limits (
    subject text COLLATE "C" NOT NULL,
    rates jsonb NOT NULL,
    -- A digest of the projects that its file names, if any. Only that file can drop the line.
    file text,
    PRIMARY KEY (subject)
);
GRANT DELETE TO tollbook_admin;
GRANT INSERT TO tollbook_admin;
GRANT SELECT TO tollbook_admin, tollbook_auditor;


-- TALLIES ============================================================================================
--
-- Counts of the refusals that have no audit row, in either mode. They are no evidence: they are bounded, and not sealed.

-- Each gate reports several times a second, so a reader can tell a quiet gate from one whose counts are missing.
CREATE TABLE ql3.tally_gates (
    gate_id uuid NOT NULL,
    started_at timestamptz NOT NULL,
    counted_until timestamptz NOT NULL,
    last_report bigint NOT NULL,
    -- It stopped, with nothing left to report.
    has_ended boolean NOT NULL,
    -- It has had a route in shadow mode.
    has_shadowed boolean NOT NULL,
    -- False for a gate of 0.1, which counted only in shadow mode.
    counts_enforced boolean NOT NULL DEFAULT true,
    -- How many it has reported. If the gate knows of more, a failover or a restore has lost reports.
    requests bigint NOT NULL DEFAULT 0,
    lost_during tstzrange NOT NULL DEFAULT 'empty'::tstzrange,
    PRIMARY KEY (gate_id)
) WITH (fillfactor=50);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Empty text stands for a value that the request did not have, and * for one that was not kept.
CREATE TYPE ql3.tally_kind AS (
    enforced boolean,
    error text COLLATE "C",
    outcome text COLLATE "C",
    reason text COLLATE "C",
    why text COLLATE "C",
    project_id text COLLATE "C",
    operation_id text COLLATE "C",
    subject text COLLATE "C",
    key text COLLATE "C",
    service text COLLATE "C",
    host text COLLATE "C",
    method text COLLATE "C",
    path text COLLATE "C"
);

-- A count belongs to the span of time that holds its `last_at`. Spans grow longer as they age.
CREATE TABLE ql3.tallies (
    span interval NOT NULL,
    starts timestamptz NOT NULL,
    kind ql3.tally_kind NOT NULL,
    requests bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    PRIMARY KEY (span, starts, kind),
    CONSTRAINT is_small CHECK (kind IS NOT NULL AND pg_column_size(kind) <= 2400),
    CHECK (requests > 0)
) WITH (fillfactor=70);
CREATE INDEX tallies_by_time ON ql3.tallies (starts);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- A kind with less detail. Level 1 loses the path, level 2 the caller too, and level 3 all but the cause.
CREATE FUNCTION ql3.fold_tally_kind(kind ql3.tally_kind, level integer)
RETURNS ql3.tally_kind
LANGUAGE sql IMMUTABLE SET search_path=pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(kind, coalesce(jsonb_object_agg(name, '*'::text), '{}'))
    FROM (VALUES ('host', 1), ('method', 1), ('path', 1), ('subject', 2), ('key', 2),
                 ('service', 3), ('project_id', 3), ('operation_id', 3)) fields (name, lost_at)
    WHERE lost_at <= level AND to_jsonb(kind) ->> name <> ''
$$;

-- Adds counts. A span that then has over 1,000 kinds keeps its busiest 500, and folds the rest, so no request is lost.
-- The room between the two is where a new kind can prove busy.
CREATE FUNCTION ql3.add_tallies(counts ql3.tallies[])
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET jit=off
AS $$
BEGIN
    FOR level IN 2..4 LOOP
        INSERT INTO ql3.tallies AS t
        SELECT span, starts, kind, sum(requests), min(first_at), max(last_at) FROM unnest(counts) GROUP BY 1, 2, 3
        ON CONFLICT (span, starts, kind) DO UPDATE
            SET requests = t.requests + excluded.requests,
                first_at = least(t.first_at, excluded.first_at), last_at = greatest(t.last_at, excluded.last_at);
        EXIT WHEN level = 4;

        WITH folded AS (
            DELETE FROM ql3.tallies t WHERE t.ctid = ANY (ARRAY(
                SELECT quiet.ctid FROM (SELECT DISTINCT span, starts FROM unnest(counts)) s, LATERAL (
                    SELECT o.ctid FROM ql3.tallies o WHERE (o.span, o.starts) = (s.span, s.starts)
                    ORDER BY o.requests DESC, o.last_at DESC OFFSET 500) quiet
                WHERE (SELECT count(*) FROM ql3.tallies o WHERE (o.span, o.starts) = (s.span, s.starts))
                      > CASE level WHEN 2 THEN 1000 ELSE 750 END))
            RETURNING t.span, t.starts, ql3.fold_tally_kind(t.kind, level), t.requests, t.first_at, t.last_at)
        SELECT array_agg(ROW(folded.*)::ql3.tallies) INTO counts FROM folded;
        EXIT WHEN counts IS NULL;
    END LOOP;
END
$$;

-- Merges the oldest span of each length into a longer one if it is due, and drops counts whose rows have been archived.
CREATE FUNCTION ql3.age_tallies(moment timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET jit=off
AS $$
DECLARE
    archived_until CONSTANT timestamptz := (
        SELECT covers_until FROM ql3.audit_seals WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements));
    step record;
    merged ql3.tallies[];
BEGIN
    FOR step IN
        SELECT * FROM (VALUES (interval '1 minute', interval '3 hours', interval '15 minutes', false),
                              ('15 minutes', '48 hours', '1 hour', false),
                              ('1 hour', '744 hours', '24 hours', true)) steps (span, kept, longer, drops_paths)
    LOOP
        WITH due AS (
            DELETE FROM ql3.tallies t
            WHERE t.span = step.span
              AND t.starts = (SELECT min(o.starts) FROM ql3.tallies o WHERE o.span = step.span AND o.starts < moment - step.kept)
            RETURNING step.longer, date_bin(step.longer, t.starts, 'epoch'),
                      CASE WHEN step.drops_paths THEN ql3.fold_tally_kind(t.kind, 1) ELSE t.kind END,
                      t.requests, t.first_at, t.last_at)
        SELECT array_agg(ROW(due.*)::ql3.tallies) INTO merged FROM due;
        IF merged IS NOT NULL THEN
            PERFORM ql3.add_tallies(merged);
        END IF;
    END LOOP;
    IF archived_until IS NOT NULL THEN
        DELETE FROM ql3.tallies WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM ql3.tallies WHERE starts < archived_until AND last_at < archived_until LIMIT 1000));
        DELETE FROM ql3.tally_gates WHERE gate_id IN (
            SELECT gate_id FROM ql3.tally_gates WHERE counted_until < archived_until - interval '24 hours' FOR UPDATE SKIP LOCKED);
    END IF;
END
$$;

-- A gate's one way to write here. A report that is sent twice counts once.
--
-- Times come as ages in seconds, so a gate's clock plays no part. An age does not cover the report's time on the way,
-- so the gate also gives `closed_after`, which it reckons from the time that its last report returned.
CREATE FUNCTION ql3.report_tallies(gate uuid, report bigint, gate_age double precision, report_age double precision,
    closed_after timestamptz, is_last boolean, has_shadow boolean, reported_before bigint, counts jsonb)
RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1500ms
AS $$
DECLARE
    second CONSTANT interval := '1 second';
    moment CONSTANT timestamptz := clock_timestamp();
    turn CONSTANT bigint := hashtextextended('ql3.tallies', 0);
BEGIN
    INSERT INTO ql3.tally_gates AS g
    SELECT gate, moment - gate_age * second, least(closed_after, moment - report_age * second), report, is_last, has_shadow, true,
           reported_before + coalesce(sum((sent ->> 'requests')::bigint), 0),
           CASE WHEN reported_before > 0 THEN tstzrange(moment - gate_age * second, moment) ELSE 'empty' END
    FROM jsonb_array_elements(counts) sent
    ON CONFLICT (gate_id) DO UPDATE
        SET counted_until = excluded.counted_until, last_report = excluded.last_report, has_ended = excluded.has_ended,
            has_shadowed = g.has_shadowed OR excluded.has_shadowed, requests = excluded.requests,
            lost_during = CASE WHEN g.requests >= reported_before THEN g.lost_during
                               ELSE range_merge(g.lost_during, tstzrange(least(g.counted_until, moment), moment, '[]')) END
        WHERE g.last_report < excluded.last_report;
    IF NOT FOUND THEN
        RETURN moment;
    END IF;

    IF counts <> '[]' THEN
        -- Gates take turns, so that they neither deadlock nor pass the bound together.
        PERFORM pg_advisory_xact_lock(turn);
        PERFORM ql3.add_tallies(ARRAY(
            SELECT ROW('1 minute', date_bin('1 minute', last_at, 'epoch'), jsonb_populate_record(sent.kind, unnamed),
                       requests, moment - first_age * second, last_at)::ql3.tallies
            FROM jsonb_to_recordset(counts) sent (kind ql3.tally_kind, requests bigint, first_age float8, last_age float8),
                 LATERAL (SELECT moment - last_age * second AS last_at) dated,
                 -- The id of a project that does not exist is only a caller's text.
                 LATERAL (SELECT CASE WHEN (sent.kind).project_id IN ('', '*')
                                        OR EXISTS (SELECT FROM ql3.projects p WHERE p.project_id = (sent.kind).project_id)
                                      THEN '{}' ELSE '{"project_id": "{id}"}' END::jsonb AS unnamed) checked));
        PERFORM ql3.age_tallies(moment);
    ELSIF NOT is_last THEN
        -- The next report makes up for this one, so it need not wait for the disk or a standby.
        PERFORM set_config('synchronous_commit', 'off', true);
        IF report % 40 = 0 AND pg_try_advisory_xact_lock(turn) THEN
            PERFORM ql3.age_tallies(moment);
        END IF;
    END IF;
    RETURN clock_timestamp();
END
$$;
GRANT EXECUTE TO tollbook_runtime;


-- TERMS ==============================================================================================
--
-- A number for each text in the packed copy, from 1 in each facet: 0 action, 1 project, 2 subject, 3 key, 4 address.
--
-- A row and two index entries would take six times the room of a name. So a text's hash picks one of its facet's
-- lists, and its number tells that list and its place there. No function here has a SET, so that they are inlined.

-- A line for each term. One that has gone leaves its line empty.
CREATE TABLE ql3.audit_term_lists (
    facet smallint NOT NULL,
    list smallint NOT NULL,
    terms text COLLATE "C" NOT NULL,
    PRIMARY KEY (facet, list)
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Fewer lists give smaller numbers, which pack tighter.
CREATE FUNCTION ql3.term_lists(facet integer)
RETURNS integer
LANGUAGE sql IMMUTABLE
AS $$
 SELECT CASE facet WHEN 0 THEN 16 WHEN 1 THEN 256 ELSE 32768 END 
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

CREATE FUNCTION ql3.list_of_term(facet integer, term text)
RETURNS integer
LANGUAGE sql IMMUTABLE
AS $$
 SELECT hashtext(term COLLATE "C") & (ql3.term_lists(facet) - 1) 
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

CREATE FUNCTION ql3.term_at(facet integer, list integer, place bigint)
RETURNS integer
LANGUAGE sql IMMUTABLE
AS $$
 SELECT ((place - 1) * ql3.term_lists(facet) + list + 1)::integer 
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- No row, or NULL, if the text has no number.
CREATE FUNCTION ql3.id_of_term(of_facet integer, term text)
RETURNS TABLE(id integer)
LANGUAGE sql STABLE
AS $$
    SELECT ql3.term_at(facet, list, array_position(string_to_array(terms, E'\n'), term COLLATE "C"))
    FROM ql3.audit_term_lists WHERE facet = of_facet AND list = ql3.list_of_term(of_facet, term)
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

CREATE FUNCTION ql3.term_of_id(of_facet integer, id integer)
RETURNS TABLE(term text)
LANGUAGE sql STABLE
AS $$
    SELECT nullif(split_part(terms, E'\n', (id - 1) / ql3.term_lists(facet) + 1), '')
    FROM ql3.audit_term_lists WHERE facet = of_facet AND list = (id - 1) % ql3.term_lists(of_facet)
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- For reading a whole facet. It has only what `id_of_term` finds, so a term that is out of its place fails `verify`.
CREATE VIEW ql3.audit_terms AS
 SELECT ql3.term_at(audit_term_lists.facet::integer, audit_term_lists.list::integer, listed.place) AS id,
    audit_term_lists.facet,
    listed.term
   FROM ql3.audit_term_lists,
    LATERAL string_to_array(audit_term_lists.terms, '
') lines(lines),
    LATERAL unnest(lines.lines) WITH ORDINALITY listed(term, place)
  WHERE listed.term <> '' AND audit_term_lists.list = ql3.list_of_term(audit_term_lists.facet::integer,
      listed.term) AND listed.place = array_position(lines.lines, listed.term);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;


-- BLOCKS =============================================================================================
--
-- A packed copy of what counts and searches ask of the audit's rows. It is made afterwards, so a request pays nothing
-- for it. It holds nothing that the audit does not: no decision reads it, and no seal covers it.

-- Whose row it is. These two have no SET, so that they are inlined.
CREATE FUNCTION ql3.subject_of_row(subject_type text, subject_id text, details jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
 SELECT coalesce(subject_type || ':' || subject_id, details #>> '{refused,subject}') 
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- The ID of `api_credential:ID:VERSION`, or of the key that was refused or changed.
CREATE FUNCTION ql3.key_of_row(authentication_id text, details jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT CASE WHEN authentication_id ^@ 'api_credential:' THEN left(substr(rtrim(authentication_id, '0123456789'), 16), -1)
                ELSE coalesce(details #>> '{refused,key}', details #>> '{change,credential_id}') END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist, tollbook_auditor;

CREATE TYPE ql3.audit_action AS (
    operation_id text,
    outcome text,
    reasons text[],
    enforced boolean,
    mcp jsonb
);

-- Some thousands of consecutive rows. Those that agree in every facet share a line, and lines are in the order of their
-- last rows. Each bytea has a number for each line, big-endian and all of one width, and 0 stands for no term.
CREATE TABLE ql3.audit_blocks (
    starts timestamptz NOT NULL,
    -- Just after its last row.
    ends timestamptz NOT NULL,
    row_count integer NOT NULL,
    lines integer NOT NULL,
    actions bytea NOT NULL,
    projects bytea NOT NULL,
    subjects bytea NOT NULL,
    keys bytea NOT NULL,
    addresses bytea NOT NULL,
    -- How many rows the line has besides its last. It is mostly zeros, and so worth compressing.
    repeats bytea NOT NULL,
    -- The microseconds to that last row from the last of the line before, or from `starts`.
    steps bytea NOT NULL,
    -- The microseconds from `starts` to those others, line after line.
    other_times bytea NOT NULL,
    PRIMARY KEY (starts)
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

CREATE FUNCTION ql3.bytes_for(largest bigint)
RETURNS integer
LANGUAGE sql IMMUTABLE SET search_path=pg_catalog, pg_temp
AS $$
 SELECT (length(ltrim(to_hex(coalesce(largest, 0)), '0')) + 1) / 2 
$$;

CREATE FUNCTION ql3.pack_numbers(numbers bigint[])
RETURNS bytea
LANGUAGE sql IMMUTABLE SET search_path=pg_catalog, pg_temp
AS $$
    SELECT string_agg(substr(int8send(coalesce(n, 0)), (SELECT 9 - ql3.bytes_for(max(m)) FROM unnest(numbers) m)), '')
    FROM unnest(numbers) n
$$;

-- Makes a block of the first rows from `since` until `until`, and returns its end. With `only_full`, too few rows make none.
CREATE FUNCTION ql3.pack_audit_block(since timestamptz, until timestamptz, only_full boolean)
RETURNS timestamptz
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET jit=off SET enable_seqscan=off SET enable_bitmapscan=off
    SET plan_cache_mode=force_custom_plan SET max_parallel_workers_per_gather=0 SET work_mem=32MB
AS $$
DECLARE
    rows_per_block CONSTANT integer := 8192;
    block record;
    width integer;
BEGIN
    SELECT min(occurred_at) AS starts, max(occurred_at) + interval '1 microsecond' AS ends, count(*) AS row_count INTO block
    FROM (SELECT occurred_at FROM ql3.security_audit_events WHERE occurred_at >= since AND occurred_at < until
          ORDER BY occurred_at LIMIT rows_per_block) first_rows;
    IF block.row_count < (CASE WHEN only_full THEN rows_per_block ELSE 1 END) THEN
        RETURN NULL;
    END IF;
    width := ql3.bytes_for((extract(epoch FROM block.ends - block.starts) * 1e6)::bigint);

    -- A term is a line of text. Only a forged row has a line feed in its details' names.
    WITH lines AS MATERIALIZED (
        SELECT replace(ql3.subject_of_row(subject_type, subject_id, details), E'\n', E'\r') AS subject, project_id::text AS project,
               replace(ql3.key_of_row(authentication_id, details), E'\n', E'\r') AS key,
               replace(details ->> 'source_ip', E'\n', E'\r') AS address,
               ROW(operation_id, outcome, reasons, enforced, details -> 'mcp')::ql3.audit_action::text COLLATE "C" AS action,
               count(*)::integer - 1 AS repeats, max(elapsed) AS last_time,
               string_agg(substr(int8send(elapsed), 9 - width), '' ORDER BY occurred_at) AS times
        FROM ql3.security_audit_events, LATERAL (SELECT (date_part('epoch', occurred_at - block.starts) * 1e6)::bigint AS elapsed) since_start
        WHERE occurred_at >= block.starts AND occurred_at < block.ends
        GROUP BY 1, 2, 3, 4, operation_id, outcome, reasons, enforced, details -> 'mcp'
    ), used AS MATERIALIZED (
        SELECT facet, term, (SELECT id FROM ql3.id_of_term(facet, term)) AS id
        FROM (SELECT DISTINCT unnest('{0, 1, 2, 3, 4}'::smallint[]) AS facet,
                     unnest(ARRAY[action, project, subject, key, address]) COLLATE "C" AS term FROM lines) used
        WHERE term <> ''
    ), unlisted AS MATERIALIZED (
        SELECT facet, ql3.list_of_term(facet, term) AS list, array_agg(term) AS terms FROM used WHERE id IS NULL GROUP BY 1, 2
    ), listed AS (
        INSERT INTO ql3.audit_term_lists AS stored SELECT facet, list, array_to_string(terms, E'\n') FROM unlisted
        ON CONFLICT (facet, list) DO UPDATE SET terms = stored.terms || E'\n' || excluded.terms
    ), added AS (
        -- This statement still sees the lists as they were.
        SELECT facet, term, ql3.term_at(facet, list, place + coalesce((
                   SELECT cardinality(string_to_array(stored.terms, E'\n')) FROM ql3.audit_term_lists stored
                   WHERE (stored.facet, stored.list) = (unlisted.facet, unlisted.list)), 0)) AS id
        FROM unlisted, unnest(terms) WITH ORDINALITY fresh (term, place)
    ), known AS MATERIALIZED (
        -- A join's plan would depend on guesses.
        SELECT jsonb_object_agg(facet::text || term, id) AS ids FROM (SELECT * FROM used WHERE id IS NOT NULL UNION ALL TABLE added) every
    )
    INSERT INTO ql3.audit_blocks
    SELECT block.starts, block.ends, sum(repeats + 1), count(*),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('0' || action))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('1' || project))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('2' || subject))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('3' || key))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('4' || address))::bigint)),
           ql3.pack_numbers(array_agg(repeats)), ql3.pack_numbers(array_agg(step)),
           string_agg(substr(times, 1, repeats * width), '')
    FROM (SELECT *, last_time - lag(last_time, 1, 0) OVER (ORDER BY last_time) AS step FROM lines ORDER BY last_time) in_order;
    RETURN block.ends;
END
$$;

-- Packs the next rows before `horizon`, a moment before which no further row can appear. Returns how many.
-- Unless it `waits`, it leaves them to whoever is packing already.
CREATE FUNCTION ql3.pack_audit(horizon timestamptz, waits boolean)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    turn CONSTANT bigint := hashtextextended('ql3.audit_blocks', 0);
    since timestamptz;
    packed_until timestamptz;
    next_end timestamptz;
BEGIN
    IF waits THEN
        PERFORM pg_advisory_xact_lock(turn);
    ELSIF NOT pg_try_advisory_xact_lock(turn) THEN
        RETURN 0;
    END IF;
    since := coalesce((SELECT ends FROM ql3.audit_blocks ORDER BY starts DESC LIMIT 1), '-infinity');
    FOR step IN 1..4 LOOP
        next_end := ql3.pack_audit_block(coalesce(packed_until, since), least(horizon, clock_timestamp()), true);
        EXIT WHEN next_end IS NULL;
        packed_until := next_end;
    END LOOP;
    -- If the clock steps back, no new row may be dated among those that are packed.
    UPDATE ql3.audit_floor SET moment = packed_until WHERE only_row AND moment < packed_until;
    RETURN (SELECT coalesce(sum(row_count), 0) FROM ql3.audit_blocks WHERE starts >= since);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_archivist;

-- Makes anew each block whose rows are no longer as many, because they were retired, or put back from a backup.
-- A term then goes with its last row, so that no name or address outlives retention here.
CREATE FUNCTION ql3.repack_audit()
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET work_mem=64MB
AS $$
DECLARE
    block record;
    since timestamptz;
    has_changed boolean := NOT EXISTS (SELECT FROM ql3.audit_blocks);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('ql3.audit_blocks', 0));
    FOR block IN
        SELECT starts, ends, row_count, lag(ends, 1, '-infinity') OVER (ORDER BY starts) AS follows FROM ql3.audit_blocks
    LOOP
        CONTINUE WHEN block.row_count = (
            SELECT count(*) FROM ql3.security_audit_events WHERE occurred_at >= block.follows AND occurred_at < block.ends);
        DELETE FROM ql3.audit_blocks WHERE starts = block.starts;
        has_changed := true;
        since := block.follows;
        WHILE since IS NOT NULL LOOP
            since := ql3.pack_audit_block(since, block.ends, false);
        END LOOP;
    END LOOP;
    IF has_changed THEN
        WITH unused AS (
            SELECT facet, id FROM ql3.audit_terms
            EXCEPT
            SELECT facet, ('x' || lpad(encode(substr(packed, place, length(packed) / lines), 'hex'), 8, '0'))::bit(32)::integer
            FROM (SELECT lines, unnest('{0, 1, 2, 3, 4}'::smallint[]) AS facet,
                         unnest(ARRAY[actions, projects, subjects, keys, addresses]) AS packed FROM ql3.audit_blocks) columns,
                 generate_series(1, length(packed), greatest(length(packed) / lines, 1)) place
        )
        UPDATE ql3.audit_term_lists stored SET terms = (
            SELECT rtrim(string_agg(CASE WHEN ql3.term_at(stored.facet, stored.list, place) = ANY (ids) THEN '' ELSE term END,
                                    E'\n' ORDER BY place), E'\n')
            FROM string_to_table(terms, E'\n') WITH ORDINALITY listed (term, place))
        FROM (SELECT facet, (id - 1) % ql3.term_lists(facet) AS list, array_agg(id) AS ids FROM unused GROUP BY 1, 2) gone
        WHERE (stored.facet, stored.list) = (gone.facet, gone.list);
        DELETE FROM ql3.audit_term_lists WHERE terms = '';
    END IF;
END
$$;
GRANT EXECUTE TO tollbook_archivist;


-- SEARCH INDEX =======================================================================================
--
-- The search index's filters are made for 350 rows, which fill about 12 pages and not the 8 that its parent names.
-- It then takes a third less room.

CREATE FUNCTION ql3.fit_search_index(empty_table regclass)
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    search regclass;
BEGIN
    FOR search IN
        SELECT indexrelid FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = empty_table AND reloptions = '{pages_per_range=8}'
    LOOP
        EXECUTE format('ALTER INDEX %1$s SET (pages_per_range = 12); REINDEX INDEX %1$s', search);
    END LOOP;
END
$$;


-- AUDIT WRITERS ======================================================================================
--
-- No login writes to the audit itself. The gate's function writes decisions, the ledger's trigger changes, and
-- `record_refused_change` the portal's refusals.

-- Whether somebody who is in one of these roles, and is not the schema's owner, can use what is granted to `grantee`.
CREATE FUNCTION ql3.is_open_to(grantee oid, roles text[])
RETURNS boolean
LANGUAGE sql STABLE SET search_path=pg_catalog, pg_temp
AS $$
    SELECT EXISTS (
        SELECT FROM pg_roles login, pg_roles role, pg_class audit
        WHERE role.rolname = ANY (roles::name[]) AND audit.oid = 'ql3.security_audit_events'::regclass
          AND pg_has_role(login.oid, role.oid, 'MEMBER') AND pg_has_role(login.oid, grantee, 'MEMBER')
          AND NOT pg_has_role(login.oid, audit.relowner, 'MEMBER'))
$$;


-- PEOPLE =============================================================================================
--
-- Which subjects are one person. Issuer entries with one URL share their people, so `user:sso:ada`, `user:web:ada` and
-- `agent:mcp:ada` are all Ada's names. Whoever disables or signs out one of her `user` names shuts out them all.

-- The gates' issuer entries that name people or their agents, for the commands and the portal, which read no registry.
-- One that leaves the registry stays here, since its subjects may still hold keys.
CREATE TABLE ql3.issuer_entries (
    name text COLLATE "C" NOT NULL,
    url text COLLATE "C" NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    -- Otherwise the subject NAME:ID is the person ID.
    has_person_claim boolean NOT NULL,
    -- The entry under whose name a person holds the roles that cap this one's agents.
    acts_for text COLLATE "C",
    PRIMARY KEY (name),
    CHECK (subject_type = ANY (ARRAY['user', 'mcp_client', 'agent']))
);
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- Whose each subject is, as its tokens have said, for the entries that have a person claim.
CREATE TABLE ql3.person_links (
    subject_type text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C" NOT NULL,
    person text COLLATE "C" NOT NULL,
    -- Set once the log of changes has told the gates that this link may shut out a name that they remember.
    is_announced boolean NOT NULL DEFAULT false,
    PRIMARY KEY (subject_type, subject_id, person),
    CHECK (octet_length(subject_id) <= 320),
    CHECK (octet_length(person) <= 320)
);
CREATE INDEX person_links_by_person ON ql3.person_links (person);
CREATE TRIGGER log_change AFTER UPDATE ON ql3.person_links FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change() ALWAYS;
GRANT SELECT TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- A gate's one way to write to those two. It takes the lock of the log of changes only for a person who is shut out, and
-- then once for each link.
CREATE FUNCTION ql3.note_people(entries jsonb, for_type text, for_id text, claimed text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1500ms
AS $$
BEGIN
    INSERT INTO ql3.issuer_entries
    SELECT * FROM jsonb_populate_recordset(NULL::ql3.issuer_entries, entries) EXCEPT TABLE ql3.issuer_entries ORDER BY 1
    ON CONFLICT (name) DO UPDATE SET url = excluded.url, subject_type = excluded.subject_type,
                                     has_person_claim = excluded.has_person_claim, acts_for = excluded.acts_for;
    INSERT INTO ql3.person_links SELECT for_type, for_id, claimed FROM ql3.issuer_entries e
    WHERE e.name = split_part(for_id, ':', 1) AND e.has_person_claim AND claimed IS NOT NULL
    ON CONFLICT DO NOTHING;
    IF ql3.lock_out_of(for_type, for_id, claimed) IS NULL THEN
        RETURN;
    END IF;
    PERFORM set_config('lock_timeout', '250ms', true);
    BEGIN
        UPDATE ql3.person_links l SET is_announced = true
        WHERE (l.subject_type, l.subject_id, l.person) = (for_type, for_id, claimed) AND NOT l.is_announced;
    EXCEPTION WHEN lock_not_available THEN
        -- Other callers' lookups are waiting. The token's next use tries again.
    END;
END
$$;
GRANT EXECUTE TO tollbook_runtime;

-- Whose a subject is: by what its token has `claimed`, or else by what is stored. An agent that serves several people
-- is none of theirs. The result is empty for a subject that no entry names.
CREATE FUNCTION ql3.people_behind(for_type text, for_id text, claimed text, OUT entry ql3.issuer_entries,
    OUT people text[])
RETURNS record
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    SELECT * INTO entry FROM ql3.issuer_entries e
    WHERE e.name = split_part(for_id, ':', 1) AND e.subject_type = for_type AND strpos(for_id, ':') > 0;
    IF NOT FOUND THEN
        people := '{}';
    ELSIF claimed IS NOT NULL OR NOT entry.has_person_claim THEN
        people := ARRAY[coalesce(claimed, substr(for_id, length(entry.name) + 2))];
    ELSE
        people := ARRAY(SELECT l.person FROM ql3.person_links l WHERE l.subject_type = for_type AND l.subject_id = for_id LIMIT 16);
        IF for_type <> 'user' AND cardinality(people) > 1 THEN
            people := '{}';
        END IF;
    END IF;
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- The subject itself, and every other name of its person, as a user or as an agent. They need have no row.
CREATE FUNCTION ql3.names_of(for_type text, for_id text, claimed text DEFAULT NULL::text)
RETURNS TABLE(subject_type text, subject_id text)
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan SET jit=off
AS $$
DECLARE
    behind CONSTANT record := ql3.people_behind(for_type, for_id, claimed);
BEGIN
    RETURN QUERY
    SELECT for_type, for_id
    UNION
    SELECT e.subject_type, named.id
    FROM unnest(behind.people) person (id) JOIN ql3.issuer_entries e ON e.url = (behind.entry).url, LATERAL (
        SELECT e.name || ':' || person.id AS id WHERE NOT e.has_person_claim
        UNION ALL
        SELECT l.subject_id FROM ql3.person_links l
        WHERE e.has_person_claim AND l.person = person.id AND l.subject_type = e.subject_type AND l.subject_id ^@ (e.name || ':')
          AND (ql3.people_behind(l.subject_type, l.subject_id, NULL)).people <> '{}') named
    WHERE octet_length(named.id) <= 320;
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- What shuts a subject out, by its own row or by that of any `user` name of its person. `disabled_as` is TYPE:ID.
CREATE FUNCTION ql3.lock_out_of(for_type text, for_id text, claimed text DEFAULT NULL::text, OUT disabled_as text,
    OUT signed_out_at timestamptz)
RETURNS record
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan SET jit=off
AS $$
BEGIN
    SELECT min(s.subject_type || ':' || s.subject_id) FILTER (WHERE s.state = 'disabled'), max(s.signed_out_at)
    INTO disabled_as, signed_out_at
    FROM ql3.names_of(for_type, for_id, claimed) n, LATERAL (
        SELECT * FROM ql3.identity_subjects s
        WHERE s.subject_type = n.subject_type COLLATE "C" AND s.subject_id = n.subject_id COLLATE "C" LIMIT 1) s
    WHERE n.subject_type = 'user' OR (n.subject_type, n.subject_id) = (for_type, for_id);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor, tollbook_runtime;

-- For listings. Only an id of the form ISSUER:ID can be shut out by another name.
CREATE FUNCTION ql3.is_shut_out(for_type text, for_id text)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT CASE WHEN strpos(for_id, ':') > 0 THEN (ql3.lock_out_of(for_type, for_id)).disabled_as IS NOT NULL
                ELSE EXISTS (SELECT FROM ql3.identity_subjects s
                             WHERE s.subject_type = for_type AND s.subject_id = for_id AND s.state = 'disabled') END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_auditor;

-- For the lookup. `entries` and `is_linked` tell a gate whether it has something to note. An agent whose person is
-- not known acts for ISSUER: with no id, who has no role.
--
-- `awaits_link` marks facts that the next link could change. Noting one need not add to the log of changes, so they are not
-- to be remembered.
CREATE FUNCTION ql3.person_facts(for_type text, for_id text, claimed text)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    behind CONSTANT record := ql3.people_behind(for_type, for_id, claimed);
    lock_out CONSTANT jsonb := jsonb_strip_nulls(to_jsonb(ql3.lock_out_of(for_type, for_id, claimed)));
BEGIN
    RETURN jsonb_strip_nulls(lock_out || jsonb_build_object(
        'acts_for', 'user:' || (behind.entry).acts_for || ':' || coalesce(behind.people[1], ''),
        'awaits_link', CASE WHEN claimed IS NULL AND (behind.entry).has_person_claim
                             AND (behind.people = '{}' OR (behind.entry).acts_for IS NOT NULL) THEN true END,
        'entries', ARRAY(SELECT e FROM ql3.issuer_entries e WHERE e.url = (behind.entry).url),
        'is_linked', claimed IS NULL OR (behind.entry).has_person_claim IS NOT TRUE OR EXISTS (
            SELECT FROM ql3.person_links l WHERE l.subject_type = for_type AND l.subject_id = for_id AND l.person = claimed
                                             AND (l.is_announced OR lock_out = '{}'))));
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

-- The same for the subjects who can have no other name, by TYPE:ENTRY. The lookup reads this once for a whole batch.
CREATE FUNCTION ql3.lone_person_facts()
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(e.subject_type || ':' || e.name, jsonb_build_object('entries', ARRAY[e], 'is_linked', true))
            FROM ql3.issuer_entries e
            WHERE NOT e.has_person_claim AND e.acts_for IS NULL
              AND NOT EXISTS (SELECT FROM ql3.issuer_entries other WHERE other.url = e.url AND other.name <> e.name));
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;


-- NARROW KEYS ========================================================================================
--
-- Keys with less than their subject, and a rotation's grace.

-- No later version may widen a key, whoever writes it.
CREATE FUNCTION ql3.keep_key_narrow()
RETURNS trigger
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off
AS $$
DECLARE
    latest ql3.api_credentials;
BEGIN
    SELECT * INTO latest FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id ORDER BY k.version DESC LIMIT 1;
    NEW.project_id := coalesce(latest.project_id, NEW.project_id);
    NEW.role := coalesce(latest.role, NEW.role);
    NEW.addresses := coalesce(latest.addresses, NEW.addresses);
    RETURN NEW;
END
$$;

-- The version before a key's latest, while its secret still works: until the grace or either version ends.
CREATE FUNCTION ql3.former_secret(key text, latest integer)
RETURNS TABLE(secret_digest text, pepper_fingerprint text, ends_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT former.secret_digest, former.pepper_fingerprint, least(k.grace_until, k.expires_at, former.expires_at)
    FROM ql3.api_credentials k
    JOIN ql3.api_credentials former ON former.credential_id = k.credential_id AND former.version = k.version - 1
    WHERE k.credential_id = key AND k.version = latest AND k.state = 'active' AND k.grace_until IS NOT NULL
      AND (former.subject_type, former.subject_id) = (k.subject_type, k.subject_id)
      AND statement_timestamp() < least(k.grace_until, k.expires_at, former.expires_at)
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

-- For the lookup, which calls it only for a key that has any of these.
CREATE FUNCTION ql3.key_terms(key text, latest integer)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('role', k.role, 'from', coalesce(k.addresses, '{}'),
                                      'former', (SELECT to_jsonb(f) FROM ql3.former_secret(key, latest) f))
            FROM ql3.api_credentials k WHERE k.credential_id = key AND k.version = latest);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;


-- WITHDRAWALS ========================================================================================
--
-- A grant that has not been used can be taken back, and ends with its approver's right to give it.

CREATE TABLE ql3.approval_withdrawals (
    approval_id uuid NOT NULL,
    -- Who asked, which the trigger copies from the approval.
    subject text COLLATE "C" NOT NULL,
    withdrawn_by text COLLATE "C" NOT NULL,
    reason text,
    withdrawn_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (approval_id),
    FOREIGN KEY (approval_id) REFERENCES ql3.approval_decisions(approval_id) ON DELETE CASCADE,
    CHECK (octet_length(withdrawn_by) <= 512)
);
-- Writes no row where the grant has been used. It takes the asker's turn, so no gate is using it just then.
CREATE TRIGGER check_withdrawal BEFORE INSERT ON ql3.approval_withdrawals FOR EACH ROW
    EXECUTE FUNCTION ql3.check_withdrawal();
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.approval_withdrawals DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('approval', 'withdrawn_by');
GRANT INSERT (approval_id, withdrawn_by, reason) TO tollbook_admin;

CREATE FUNCTION ql3.check_withdrawal()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    SELECT d.subject INTO STRICT NEW.subject FROM ql3.approval_decisions d
    WHERE d.approval_id = NEW.approval_id AND d.state = 'granted';
    IF ql3.take_turns(ARRAY[NEW.subject], NULL) <> '{}' THEN
        RAISE lock_not_available;
    END IF;
    PERFORM FROM ql3.approvals a WHERE a.approval_id = NEW.approval_id AND a.used_by IS NULL FOR SHARE;
    RETURN CASE WHEN FOUND THEN NEW END;
END
$$;

-- Each decision as it stands now: granted, denied or withdrawn.
CREATE VIEW ql3.current_decisions AS
 SELECT d.approval_id,
    d.decided_by,
    d.decided_at,
    d.reason,
    d.approver,
        CASE
            WHEN d.state = 'granted' AND (w.approval_id IS NOT NULL OR clock_timestamp() >= d.approver_until OR d.login
                IS NOT NULL AND NOT (EXISTS ( SELECT
               FROM pg_roles r
              WHERE r.rolname = d.login AND r.rolcanlogin AND has_column_privilege(r.oid,
                  'ql3.approval_decisions'::regclass::oid, 'state', 'INSERT')))) THEN 'withdrawn'
            ELSE d.state
        END AS state,
    w.withdrawn_by,
    w.withdrawn_at,
    w.reason AS withdrawal_reason
   FROM ql3.approval_decisions d
     LEFT JOIN ql3.approval_withdrawals w USING (approval_id);
GRANT SELECT TO tollbook_admin;


-- MCP SESSIONS =======================================================================================
--
-- Whose each MCP session is, and what has happened in it. The gate never sees a server make or end a session, so all
-- that it knows comes from the requests that name one.

-- No login can read this, so none can test a guess at a session's id or a header's secret against what is kept.
CREATE TABLE ql3.hash_key (
    only_row boolean NOT NULL DEFAULT true,
    key bytea NOT NULL,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE FUNCTION ql3.keyed_hash(key bytea, digest text)
RETURNS bytea
LANGUAGE sql IMMUTABLE
AS $$
 SELECT substr(sha256(key || decode(digest, 'hex')), 1, 16) 
$$;

CREATE TABLE ql3.mcp_sessions (
    session bytea NOT NULL,
    subject text COLLATE "C" NOT NULL,
    -- A subject's claims are numbered from 1, so the highest number is their count.
    number integer NOT NULL,
    -- `new`: it was seen from its handshake on, and has only connected and listed.
    stage text NOT NULL DEFAULT 'unknown',
    -- The approval of the last approved call that began in it.
    approved_call uuid,
    is_closed boolean NOT NULL DEFAULT false,
    -- It may be live until then. Afterwards it still stays, until its subject needs the room.
    forgettable_at timestamptz NOT NULL,
    PRIMARY KEY (session),
    UNIQUE (subject, number),
    CHECK (stage = ANY (ARRAY['unknown', 'new', 'used']))
) WITH (vacuum_truncate=off);
CREATE INDEX mcp_sessions_by_end ON ql3.mcp_sessions (subject, forgettable_at);

-- A cancellation may reach another gate than the call that waits.
CREATE TABLE ql3.cancelled_calls (
    subject text COLLATE "C" NOT NULL,
    call bytea NOT NULL,
    cancelled_at timestamptz NOT NULL,
    PRIMARY KEY (subject, call)
) WITH (vacuum_truncate=off);

-- Runs in the subject's turn. Returns NULL, or why the session was not claimed.
CREATE FUNCTION ql3.claim_session(claimed bytea, asker text, moment timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_bitmapscan=off
AS $$
DECLARE
    max_claims CONSTANT integer := 200000;
    place integer;
BEGIN
    -- Another subject may be claiming it in its own turn. Waiting for that could deadlock two batches.
    IF NOT pg_try_advisory_xact_lock(('x' || encode(substr(claimed, 1, 8), 'hex'))::bit(64)::bigint) THEN
        RETURN 'needs_turn';
    END IF;
    IF EXISTS (SELECT FROM ql3.mcp_sessions s WHERE s.session = claimed) THEN
        RETURN 'needs_turn';
    END IF;
    SELECT s.number + 1 INTO place FROM ql3.mcp_sessions s WHERE s.subject = asker ORDER BY s.number DESC LIMIT 1;
    IF place > max_claims THEN
        DELETE FROM ql3.mcp_sessions s WHERE s.session = (
            SELECT o.session FROM ql3.mcp_sessions o WHERE o.subject = asker AND o.forgettable_at <= moment
            ORDER BY o.forgettable_at LIMIT 1)
        RETURNING s.number INTO place;
        IF NOT FOUND THEN
            RETURN 'exhausted';
        END IF;
    END IF;
    INSERT INTO ql3.mcp_sessions (session, subject, number, forgettable_at)
    VALUES (claimed, asker, coalesce(place, 1), moment + interval '8 days');
    RETURN NULL;
END
$$;

-- The commit's step for the events that name a session or cancel a call. It adds the session's keyed hash to each row.
--
-- Most messages change nothing, and are confirmed with no turn. An event that cannot stand gets no row, and the status
-- `unwritten_session:` with one of these, on which the gate decides again:
--
--   needs_turn       it changes the session, and was not sent with `in_turn`
--   foreign          the session is another subject's
--   exhausted        the subject has as many sessions as it may, and all could be live
--   holds_answers    it is an answer, and an approved call may be running
CREATE FUNCTION ql3.settle_sessions(sessions jsonb, subject_types text[], subject_ids text[], missed_turns text[],
    moment timestamptz, INOUT statuses text[], INOUT details_texts text[])
RETURNS record
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
    sent record;
    asker text;
    claim ql3.mcp_sessions;
    next_stage text;
    verdict text;
BEGIN
    FOR sent IN
        SELECT s.place, ql3.keyed_hash(key, s.id) AS session, s.step, s.cancels, s.in_turn
        FROM jsonb_to_recordset(sessions) s (place integer, id text, step text, cancels text, in_turn boolean)
    LOOP
        IF sent.session IS NOT NULL THEN
            details_texts[sent.place] := '{"session":"' || encode(sent.session, 'hex') || '"'
                                         || coalesce(',' || substr(details_texts[sent.place], 2), '}');
        END IF;
        asker := subject_types[sent.place] || ':' || subject_ids[sent.place];
        CONTINUE WHEN sent.step IS NULL OR statuses[sent.place] <> 'recorded' OR (sent.in_turn AND asker = ANY (missed_turns));

        verdict := NULL;
        IF sent.session IS NOT NULL THEN
            SELECT * INTO claim FROM ql3.mcp_sessions s WHERE s.session = sent.session;
            next_stage := CASE WHEN sent.step IN ('call', 'answer') THEN 'used'
                               WHEN sent.step = 'begin' AND claim.stage IS DISTINCT FROM 'used' THEN 'new'
                               ELSE coalesce(claim.stage, 'unknown') END;
            IF claim.subject <> asker THEN
                verdict := 'foreign';
            ELSIF sent.step = 'answer' AND claim.approved_call IS NOT NULL THEN
                verdict := 'holds_answers';
            ELSIF claim.stage = next_stage AND claim.forgettable_at > moment + interval '7 days' AND sent.step <> 'close' THEN
                NULL;
            ELSIF NOT sent.in_turn THEN
                verdict := 'needs_turn';
            ELSE
                IF claim.session IS NULL THEN
                    verdict := ql3.claim_session(sent.session, asker, moment);
                END IF;
                UPDATE ql3.mcp_sessions s
                SET stage = next_stage, is_closed = (sent.step = 'close'),
                    forgettable_at = moment + CASE sent.step WHEN 'close' THEN interval '1 hour' ELSE interval '8 days' END
                WHERE s.session = sent.session AND verdict IS NULL;
            END IF;
        END IF;

        IF verdict IS NOT NULL THEN
            statuses[sent.place] := 'unwritten_session:' || verdict;
        ELSIF sent.cancels IS NOT NULL AND sent.in_turn THEN
            DELETE FROM ql3.cancelled_calls c WHERE c.subject = asker AND c.call IN (
                SELECT o.call FROM ql3.cancelled_calls o WHERE o.subject = asker ORDER BY o.cancelled_at DESC OFFSET 999);
            INSERT INTO ql3.cancelled_calls VALUES (asker, ql3.keyed_hash(key, sent.cancels), moment)
            ON CONFLICT (subject, call) DO UPDATE SET cancelled_at = excluded.cancelled_at;
        END IF;
    END LOOP;
END
$$;


-- ROLE REQUESTS ======================================================================================
--
-- A request for a shift is an approval like any other, so the inbox and the webhook serve it. What it asks for is
-- kept here, where no gate can write.

CREATE TABLE ql3.role_requests (
    approval_id uuid NOT NULL,
    subject text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    -- The person or group whose eligibility allows it.
    eligible_as text COLLATE "C" NOT NULL,
    seconds integer NOT NULL,
    reason text NOT NULL,
    PRIMARY KEY (approval_id),
    FOREIGN KEY (approval_id) REFERENCES ql3.approvals(approval_id) ON DELETE CASCADE,
    CHECK (seconds > 0)
);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.role_requests DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry('approval', 'role', 'eligible_as', 'seconds');
GRANT SELECT TO tollbook_admin;

-- An administrator's one way to open an approval. It has no salt, so no request through a gate can ever fit it.
CREATE FUNCTION ql3.open_role_request(asked ql3.role_requests, authentication text, project text, operation text,
    shown jsonb)
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.approvals (
        approval_id, digest, subject, authentication_id, project_id, operation_id,
        method, host, target, headers, body, requested_at, lifetime, notify_at)
    VALUES (asked.approval_id, sha256(uuid_send(asked.approval_id)), asked.subject, authentication, project, operation,
            'POST', '', format('/tollbook/v1/projects/%s/role-requests', project), '', convert_to(shown::text, 'UTF8'),
            clock_timestamp(), '1 hour', clock_timestamp());
    INSERT INTO ql3.role_requests SELECT (asked).*;
$$;
GRANT EXECUTE TO tollbook_admin;

CREATE FUNCTION ql3.use_role_request()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    UPDATE ql3.approvals a SET used_by = a.approval_id FROM ql3.role_requests r
    WHERE a.approval_id = NEW.approval_id AND r.approval_id = NEW.approval_id;
    RETURN NULL;
END
$$;


-- PERMISSION USES ====================================================================================
--
-- When each subject was last admitted under the permissions that a rule asks about with `used`.
--
-- A gate that has the rule names the permission in the commit. So that no other use is missed, it also has the
-- permission's operations watched: every commit then notes a use of one, whatever its gate knows, and the uses from
-- before that are found in the audit.

CREATE TABLE ql3.permission_uses (
    subject text COLLATE "C" NOT NULL,
    permission text COLLATE "C" NOT NULL,
    -- A use replaces the latest row with one that is further on in the index, so no old snapshot slows a reader.
    used_at timestamptz NOT NULL,
    event_id uuid NOT NULL,
    -- False for a row of the audit whose operation the registry no longer has, or whose gate knew it by another permission.
    is_certain boolean NOT NULL DEFAULT true,
    PRIMARY KEY (subject, permission, used_at, event_id)
) WITH (vacuum_truncate=off);

CREATE TABLE ql3.watched_operations (
    operation_id text COLLATE "C" NOT NULL,
    permission text COLLATE "C" NOT NULL,
    -- Every use since then has been noted.
    known_since timestamptz NOT NULL DEFAULT 'infinity'::timestamptz,
    -- Gates that have the rule keep moving this on.
    until timestamptz NOT NULL,
    PRIMARY KEY (operation_id, permission)
) WITH (vacuum_truncate=off);

-- Begins or prolongs a watch. `operations` always has the empty one, which stands for those that a registry has lost.
CREATE FUNCTION ql3.watch_permission(watched text, operations text[])
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1s
AS $$
BEGIN
    IF NOT EXISTS (SELECT unnest(operations) COLLATE "C" EXCEPT SELECT w.operation_id FROM ql3.watched_operations w
                   WHERE w.permission = watched AND w.until >= now() + interval '8 minutes') THEN
        RETURN;
    END IF;
    INSERT INTO ql3.watched_operations AS w (operation_id, permission, until)
    SELECT DISTINCT unnest(operations) COLLATE "C", watched, now() + interval '10 minutes' ORDER BY 1
    ON CONFLICT (operation_id, permission) DO UPDATE
    -- One that could lapse before this commits begins anew.
    SET until = excluded.until,
        known_since = CASE WHEN w.until > clock_timestamp() + interval '1 minute' THEN w.known_since ELSE 'infinity' END;
    DELETE FROM ql3.watched_operations WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ql3.watched_operations WHERE until < now() FOR UPDATE SKIP LOCKED));
END
$$;
GRANT EXECUTE TO tollbook_runtime;

-- Reads one more stretch of the audit, backwards, for uses from before the watch, which must have committed.
-- Returns whether it has come as far as `reach`, or as the audit goes. `registered` are all the registry's operations.
CREATE FUNCTION ql3.find_earlier_uses(watched text, operations text[], registered text[], reach interval)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1s
AS $$
DECLARE
    rows_per_stretch CONSTANT integer := 10000;
    goal CONSTANT timestamptz := greatest(now() - reach, (
        SELECT s.covers_until FROM ql3.audit_seals s WHERE s.number = (SELECT max(r.last_seal) FROM ql3.audit_retirements r)));
    stretch_ends timestamptz;
    stretch_begins timestamptz;
    locked integer;
    writers text[];
BEGIN
    IF NOT EXISTS (SELECT FROM ql3.watched_operations w
                   WHERE w.permission = watched AND w.operation_id = ANY (operations) AND w.known_since > goal) THEN
        RETURN true;
    END IF;
    SELECT max(w.known_since), count(*) INTO stretch_ends, locked FROM (
        SELECT w.known_since FROM ql3.watched_operations w WHERE w.permission = watched AND w.operation_id = ANY (operations)
        FOR UPDATE SKIP LOCKED) w;
    -- Another gate is reading, or just has.
    IF locked < (SELECT count(DISTINCT o) FROM unnest(operations) o) OR stretch_ends <= goal THEN
        RETURN false;
    END IF;
    -- A commit that began before the watch has noted nothing, so its rows must be visible first.
    FOR attempt IN 0..20 LOOP
        EXIT WHEN stretch_ends < 'infinity';
        writers := ARRAY(
            SELECT l.virtualtransaction FROM pg_locks l
            WHERE l.relation = 'ql3.security_audit_events'::regclass AND l.mode = 'RowExclusiveLock' AND l.granted
              AND l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
              AND (writers IS NULL OR l.virtualtransaction = ANY (writers) OR l.pid IS NULL));
        EXIT WHEN writers = '{}';
        IF attempt = 20 THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(0.005);
    END LOOP;

    stretch_begins := coalesce((
        SELECT e.occurred_at FROM ql3.security_audit_events e WHERE e.occurred_at >= goal AND e.occurred_at < stretch_ends
        ORDER BY e.occurred_at DESC OFFSET rows_per_stretch LIMIT 1), goal);
    INSERT INTO ql3.permission_uses (subject, permission, used_at, event_id, is_certain)
    SELECT * FROM (
        SELECT DISTINCT ON (1) e.subject_type || ':' || e.subject_id AS subject, watched AS permission, e.occurred_at, e.event_id,
               e.operation_id IN (SELECT unnest(operations))
        FROM ql3.security_audit_events e
        WHERE e.occurred_at >= stretch_begins AND e.occurred_at < stretch_ends
          AND e.outcome = 'allowed' AND e.binding_version IS NOT NULL AND e.reasons <> '{admin_change}'
          AND (e.operation_id IN (SELECT unnest(operations)) OR e.operation_id NOT IN (SELECT unnest(registered)))
        ORDER BY 1, 3 DESC, 5 DESC) latest
    WHERE NOT EXISTS (SELECT FROM ql3.permission_uses u
                      WHERE (u.subject, u.permission) = (latest.subject, watched) AND u.used_at >= latest.occurred_at)
    ON CONFLICT DO NOTHING;
    UPDATE ql3.watched_operations w SET known_since = stretch_begins
    WHERE w.permission = watched AND w.operation_id = ANY (operations) AND w.known_since > stretch_begins;
    RETURN stretch_begins = goal;
END
$$;
GRANT EXECUTE TO tollbook_runtime;

-- For each of `askers`, a letter for each [PERMISSION, SECONDS] under `used` in its `conditions`:
--
--   y   it was admitted under that permission within that time, or `just_used` has SUBJECT, a tab and PERMISSION
--   n   it was not
--   ?   it was admitted to an operation that may have needed that permission
--   w   the uses are not known that far back yet
--
-- `watches` has each permission's operations, as watch_permission takes them.
CREATE FUNCTION ql3.answer_used(askers text[], conditions jsonb[], watches jsonb, just_used text[], moment timestamptz)
RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_generic_plan
    SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off
AS $$
BEGIN
    RETURN ARRAY(
        WITH watch AS MATERIALIZED (
            SELECT p.key AS permission, (
                SELECT max(coalesce((SELECT w.known_since FROM ql3.watched_operations w
                                     WHERE (w.operation_id, w.permission) = (o, p.key) AND w.until > moment), 'infinity'))
                FROM jsonb_array_elements_text(p.value) o) AS known_since
            FROM jsonb_each(watches) p)
        SELECT (
            SELECT string_agg(CASE
                WHEN askers[i] || E'\t' || q.permission = ANY (just_used) THEN 'y'
                WHEN latest.used_at > q.since THEN CASE WHEN latest.is_certain THEN 'y' ELSE '?' END
                WHEN (SELECT w.known_since FROM watch w WHERE w.permission = q.permission) <= q.since THEN 'n'
                ELSE 'w' END, '' ORDER BY q.place)
            FROM (SELECT q.place, q.asked ->> 0 AS permission, moment - make_interval(secs => (q.asked -> 1)::float8) AS since
                  FROM jsonb_array_elements(conditions[i] -> 'used') WITH ORDINALITY q (asked, place)) q
            LEFT JOIN LATERAL (
                SELECT u.used_at, u.is_certain FROM ql3.permission_uses u
                WHERE (u.subject, u.permission) = (askers[i], q.permission) ORDER BY u.used_at DESC LIMIT 1) latest ON true)
        FROM generate_series(1, cardinality(askers)) i);
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;

-- Notes that each of `users` that is not NULL was admitted, under the permission that its `conditions` name as `use`,
-- and under those for which its operation is watched. Where the two differ, gates have different registries, as while a
-- permission is renamed, and the other name's use is in doubt. It waits for no lock: where another commit is replacing
-- the latest row, a second one comes beside it.
CREATE FUNCTION ql3.note_permission_uses(users text[], event_ids uuid[], operation_ids text[], conditions jsonb[],
    dated timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET enable_bitmapscan=off
AS $$
BEGIN
    WITH noted AS MATERIALIZED (
        SELECT DISTINCT ON (1, 2) users[i] COLLATE "C" AS subject, p.permission, event_ids[i] AS event_id, p.is_certain
        FROM generate_series(1, cardinality(users)) i, LATERAL (
            SELECT (conditions[i] ->> 'use') COLLATE "C", true WHERE conditions[i] ? 'use'
            UNION ALL
            SELECT w.permission, (conditions[i] ? 'use') IS NOT TRUE FROM ql3.watched_operations w
            WHERE w.operation_id = operation_ids[i] AND w.until > dated) p (permission, is_certain)
        WHERE users[i] IS NOT NULL
        ORDER BY 1, 2, 4 DESC
    ), replaced AS (
        DELETE FROM ql3.permission_uses WHERE ctid = ANY (ARRAY(
            SELECT (SELECT u.ctid FROM ql3.permission_uses u
                    WHERE (u.subject, u.permission) = (n.subject, n.permission) AND u.used_at <= dated
                    ORDER BY u.used_at DESC LIMIT 1 FOR UPDATE SKIP LOCKED)
            FROM noted n))
    )
    INSERT INTO ql3.permission_uses (subject, permission, used_at, event_id, is_certain)
    SELECT n.subject, n.permission, dated, n.event_id, n.is_certain FROM noted n;
END
$$;


-- TURNS ==============================================================================================
--
-- Taking turns, and waiting for a standby afterwards.

-- Commits that count or spend something of one subject or project, named TYPE:ID, take turns by locking its row here.
CREATE TABLE ql3.turns (
    holder text COLLATE "C" NOT NULL,
    PRIMARY KEY (holder)
) WITH (vacuum_truncate=off);

-- Returns those of `holders` whose turn it did not get, having waited for `patience`. A lock makes no new version of a row.
-- `is_congested` says that one of them is likely to be stuck.
CREATE FUNCTION ql3.take_turns(holders text[], patience text, is_congested boolean DEFAULT false)
RETURNS text[]
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp SET lock_timeout=1500ms
AS $$
DECLARE
    may_wait boolean := is_congested;
    missed text[] := '{}';
    wanted text;
BEGIN
    IF patience IS NOT NULL THEN
        patience := set_config('lock_timeout', patience, true);
    END IF;
    IF NOT is_congested THEN
        BEGIN
            INSERT INTO ql3.turns SELECT DISTINCT unnest(holders) COLLATE "C" ORDER BY 1
            ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
            RETURN '{}';
        EXCEPTION WHEN lock_not_available THEN
            -- That let go of them all, and took back any new row.
        END;
    END IF;
    -- One by one is slower, but lets none go. Two gates that wait for a stuck turn would hand the others back and forth.
    FOR wanted IN SELECT DISTINCT unnest(holders) COLLATE "C" ORDER BY 1 LOOP
        PERFORM FROM ql3.turns WHERE holder = wanted FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN FOUND;
        IF NOT may_wait THEN
            IF EXISTS (SELECT FROM ql3.turns WHERE holder = wanted) THEN
                missed := missed || wanted;
                CONTINUE;
            END IF;
            -- Another commit may be adding the same row, and an insert cannot skip that.
            patience := set_config('lock_timeout', '1ms', true);
        END IF;
        BEGIN
            INSERT INTO ql3.turns VALUES (wanted) ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
        EXCEPTION WHEN lock_not_available THEN
            missed := missed || wanted;
            may_wait := false;
        END;
    END LOOP;
    RETURN missed;
END
$$;

-- A transaction keeps its locks while it waits for a synchronous standby, and each gate would wait for the others' waits.
-- So one that took turns commits on the primary alone, and the gate then calls await_standby with what this returned.
-- It returns NULL, and changes nothing, where a commit waits for no standby.
CREATE FUNCTION ql3.put_off_standby()
RETURNS timestamptz
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local' THEN
        RETURN NULL;
    END IF;
    PERFORM set_config('synchronous_commit', 'local', true);
    RETURN pg_postmaster_start_time();
END
$$;
GRANT EXECUTE TO tollbook_runtime;

-- Once its transaction has committed, the standby has every earlier commit of this server too.
CREATE FUNCTION ql3.await_standby(server_started timestamptz)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off
AS $$
DECLARE
    mark CONSTANT text := pg_current_xact_id();
BEGIN
    -- A pooler may have moved on to another server.
    IF server_started IS DISTINCT FROM pg_postmaster_start_time() OR current_setting('synchronous_commit') = 'off' THEN
        RAISE 'the server or its settings changed before a commit was confirmed';
    END IF;
    PERFORM set_config('client_min_messages', 'warning', true) WHERE current_setting('client_min_messages') = 'error';
    -- A commit that wrote nothing would not wait.
    INSERT INTO ql3.turns VALUES (mark);
    DELETE FROM ql3.turns WHERE holder = mark;
END
$$;
GRANT EXECUTE TO tollbook_runtime;


-- SETTLE IN TURN =====================================================================================

-- The part of a commit that needs its subjects' turns: `used`, limits, budgets and approvals. The arguments and
-- `statuses` are those of record_events_v2, whose settings it runs under. `just_used` is as answer_used takes it.
CREATE FUNCTION ql3.settle_in_turn(event_ids uuid[], operation_ids text[], project_ids text[], subject_types text[],
    subject_ids text[], authentication_ids text[], limited_flags boolean[], subjects text[], conditions jsonb[],
    further jsonb, limited_projects text[], missed_turns text[], moment timestamptz, INOUT statuses text[],
    INOUT outcomes text[], INOUT reason_codes text[], INOUT details_texts text[], OUT retry_afters double precision[],
    OUT just_used text[])
RETURNS record
LANGUAGE plpgsql SET search_path=pg_catalog, pg_temp
AS $$
DECLARE
    events CONSTANT integer := cardinality(event_ids);
    refusal_rows_per_window CONSTANT integer := 3;
    -- The counters are read together, spent in the arrays of their fields, and written together.
    counters ql3.counter[];
    names text[];
    rooms numeric[];
    refusals integer[];
    refused_until timestamptz[];
    -- An event's places among them.
    of_subject integer;
    of_project integer;
    of_budget integer;
    amount numeric;
    fullest record;
    answers text[];
    just_users text[];
    approval record;
BEGIN
    just_used := '{}';
    retry_afters := array_fill(NULL::float8, ARRAY[events]);
    IF true = ANY (limited_flags) OR further @? '$.conditions[*].budget' THEN
        SELECT array_agg(c), array_agg(c.name), array_agg(c.room), array_agg(c.refusals), array_agg(c.refused_until)
        INTO counters, names, rooms, refusals, refused_until
        FROM (SELECT k.type, k.id, k.budget, min(k.rates)
              FROM generate_series(1, events) i, LATERAL (
                  SELECT subject_types[i], subject_ids[i], '', NULL WHERE limited_flags[i]
                  UNION ALL
                  SELECT 'project', project_ids[i], '', NULL WHERE limited_flags[i] AND project_ids[i] IS NOT NULL
                  UNION ALL
                  SELECT subject_types[i], subject_ids[i], conditions[i] ->> 'budget', conditions[i] ->> 'rates'
                  WHERE conditions[i] ? 'budget') k (type, id, budget, rates)
              GROUP BY 1, 2, 3) k (type, id, budget, rates),
             ql3.read_counter(k.type, k.id, k.budget, k.rates::bigint[], moment) c;
    END IF;
    IF further ? 'watches' THEN
        answers := ql3.answer_used(subjects, conditions, further -> 'watches', just_used, moment);
    END IF;

    -- Each event sees what those before it did. Nothing is spent until every step has let it pass.
    FOR place IN 1..events LOOP
        CONTINUE WHEN statuses[place] <> 'recorded' OR NOT (limited_flags[place] OR conditions[place] IS NOT NULL);
        of_subject := CASE WHEN limited_flags[place] THEN array_position(names, subjects[place]) END;
        of_project := CASE WHEN limited_flags[place] THEN array_position(names, 'project:' || project_ids[place]) END;
        -- A project may also have been given its limit during the wait.
        IF subjects[place] = ANY (missed_turns) OR (of_project IS NOT NULL AND (
                names[of_project] = ANY (missed_turns) OR names[of_project] <> ALL (limited_projects))) THEN
            statuses[place] := 'busy';
            CONTINUE;
        END IF;

        IF answers[place] IS NOT NULL THEN
            IF subjects[place] = ANY (just_users) THEN
                answers[place] := (ql3.answer_used(
                    subjects[place:place], conditions[place:place], further -> 'watches', just_used, moment))[1];
            END IF;
            IF (answers[place] LIKE conditions[place] ->> 'assumed') IS NOT TRUE THEN
                statuses[place] := 'misjudged:' || answers[place];
                CONTINUE;
            END IF;
        END IF;
        CONTINUE WHEN outcomes[place] <> 'allowed' AND (conditions[place] ? 'approval') IS NOT TRUE;

        -- This comes before the approval, so that nobody is asked about a call that could not run.
        amount := conditions[place] ->> 'amount';
        of_budget := CASE WHEN amount IS NOT NULL
                          THEN array_position(names, subjects[place] || E'\t' || (conditions[place] ->> 'budget')) END;
        IF rooms[of_subject] < 1 OR rooms[of_project] < 1 OR rooms[of_budget] < amount THEN
            SELECT k.counter, w.resets_at INTO STRICT fullest
            FROM (VALUES (of_subject, 1), (of_project, 1), (of_budget, amount)) k (counter, asked),
                 ql3.limit_windows(counters[k.counter]) w
            WHERE w.used + (counters[k.counter]).room - rooms[k.counter] + k.asked > w.allowed
            ORDER BY w.resets_at DESC LIMIT 1;
            retry_afters[place] := extract(epoch FROM fullest.resets_at - moment);
            outcomes[place] := 'denied';
            reason_codes[place] := 'limit_reached';
            IF refused_until[fullest.counter] IS DISTINCT FROM fullest.resets_at THEN
                refused_until[fullest.counter] := fullest.resets_at;
                refusals[fullest.counter] := 0;
            END IF;
            IF refusals[fullest.counter] >= refusal_rows_per_window THEN
                statuses[place] := 'limit_counted';
                CONTINUE;
            END IF;
            refusals[fullest.counter] := refusals[fullest.counter] + 1;
            statuses[place] := 'limit_recorded';
            details_texts[place] := nullif(coalesce(details_texts[place], '{}')::jsonb || CASE fullest.counter
                WHEN of_project THEN '{"limit": "project"}'
                WHEN of_budget THEN jsonb_build_object('rule', conditions[place] -> 'rule') ELSE '{}' END, '{}');
            CONTINUE;
        END IF;

        IF conditions[place] ? 'approval' THEN
            approval := ql3.find_or_open_approval(
                event_ids[place], subject_types[place] || ':' || subject_ids[place], authentication_ids[place],
                project_ids[place], operation_ids[place], conditions[place] -> 'approval', moment);
            CONTINUE WHEN approval.state IS NULL;
            statuses[place] := concat_ws(E'\n', approval.state || ':' || approval.id, approval.remark);
            details_texts[place] := coalesce(details_texts[place], '{}')::jsonb || jsonb_build_object('approval', approval.noted);
            CONTINUE WHEN approval.state IN ('pending', 'opened');
            outcomes[place] := CASE approval.state WHEN 'granted' THEN 'allowed' ELSE 'denied' END;
            reason_codes[place] := 'approval_' || approval.state;
            CONTINUE WHEN approval.state <> 'granted';
        END IF;

        -- It is admitted. The refusals before it were under a lower limit, or for more, so the next get rows again.
        IF of_subject IS NOT NULL THEN
            rooms[of_subject] := rooms[of_subject] - 1;
            refusals[of_subject] := 0;
        END IF;
        IF of_project IS NOT NULL THEN
            rooms[of_project] := rooms[of_project] - 1;
            refusals[of_project] := 0;
        END IF;
        IF of_budget IS NOT NULL THEN
            rooms[of_budget] := rooms[of_budget] - amount;
            refusals[of_budget] := 0;
        END IF;
        IF conditions[place] ? 'use' THEN
            just_users := just_users || subjects[place];
            just_used := just_used || (subjects[place] || E'\t' || (conditions[place] ->> 'use'));
        END IF;
        IF statuses[place] ^@ 'granted:' THEN
            PERFORM ql3.use_approval(approval.id, approval.earlier_round, approval.in_session, event_ids[place], moment);
        END IF;
    END LOOP;
    IF counters IS NOT NULL THEN
        statuses := statuses || ql3.write_counters(counters, rooms, refusals, refused_until, moment);
    END IF;

    FOR i IN 1..CASE WHEN further @? '$.conditions[*].past_budget' THEN events ELSE 0 END LOOP
        IF conditions[i] @> '{"past_budget": true}' AND outcomes[i] <> 'allowed'
           AND split_part(statuses[i], ':', 1) IN ('recorded', 'denied', 'pending') THEN
            statuses[i] := 'unwritten_' || statuses[i];
        END IF;
    END LOOP;
END
$$;


-- FOLLOWING ==========================================================================================
--
-- Requests that the gate follows to their end.

-- The gates encrypt their tickets with this. It tells nothing of the key that it comes from.
CREATE FUNCTION ql3.ticket_key()
RETURNS bytea
LANGUAGE sql STABLE SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
 SELECT sha256('tickets' || k.key) FROM ql3.hash_key k 
$$;
GRANT EXECUTE TO tollbook_runtime;

-- For the last hour, by the minute of their admission: how many requests the gates asked a proxy to send them, and how
-- many came. One gate may ask and another follow, so only their sum shows a proxy that sends none.
CREATE TABLE ql3.follow_tallies (
    minute timestamptz NOT NULL,
    project_id text COLLATE "C" NOT NULL,
    operation_id text COLLATE "C" NOT NULL,
    asked bigint NOT NULL,
    arrived bigint NOT NULL,
    PRIMARY KEY (minute, project_id, operation_id)
);

-- A few are always lost, to a client that hangs up or a gate that dies.
CREATE VIEW ql3.unwatched_requests AS
 SELECT NULLIF(project_id, '') AS project_id,
    operation_id,
    sum(asked)::bigint AS requests,
    sum(GREATEST(asked - arrived, 0::bigint))::bigint AS unwatched
   FROM ql3.follow_tallies
  WHERE minute > (now() - '01:00:00'::interval)
  GROUP BY (NULLIF(project_id, '')), operation_id
 HAVING (10::numeric * sum(GREATEST(asked - arrived, 0::bigint))) > sum(asked);
GRANT SELECT TO tollbook_admin, tollbook_auditor;

CREATE FUNCTION ql3.tally_following(counts jsonb)
RETURNS TABLE(operation_id text, unwatched bigint)
LANGUAGE sql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET jit=off SET lock_timeout=1500ms
AS $$
    DELETE FROM ql3.follow_tallies WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ql3.follow_tallies WHERE minute < now() - interval '1 hour' LIMIT 5000 FOR UPDATE SKIP LOCKED));
    INSERT INTO ql3.follow_tallies AS kept
    SELECT * FROM jsonb_populate_recordset(NULL::ql3.follow_tallies, counts) ORDER BY 1, 2, 3
    ON CONFLICT (minute, project_id, operation_id)
    DO UPDATE SET asked = kept.asked + excluded.asked, arrived = kept.arrived + excluded.arrived;
    SELECT operation_id, sum(unwatched)::bigint FROM ql3.unwatched_requests GROUP BY 1 ORDER BY 2 DESC LIMIT 100;
$$;
GRANT EXECUTE TO tollbook_runtime;


-- SIGNED LOG =========================================================================================
--
-- The signed log: one RFC 6962 tree over the rows, and its latest checkpoint. Nothing here is believed, by a
-- signer or a verifier, until it has been hashed up to a checkpoint. No key that can sign is ever here.

-- The last row is the log in use. There are more only after `audit new-log`.
CREATE TABLE ql3.audit_logs (
    number integer NOT NULL,
    origin text NOT NULL,
    -- Every verifier key that it has had, oldest first.
    keys text[] NOT NULL DEFAULT '{}',
    -- The checkpoint's. Before the first one, that of the tree which was taken over from the log before.
    tree_size bigint NOT NULL DEFAULT 0,
    checkpoint text,
    -- Every row before this is under the checkpoint.
    covers_until timestamptz,
    signed_at timestamptz,
    PRIMARY KEY (number),
    UNIQUE (origin),
    CHECK (origin ~ '^[!-*,-~]{1,128}$'),
    CHECK (tree_size >= 0),
    CHECK (octet_length(checkpoint) <= 4096),
    CHECK (num_nulls(checkpoint, covers_until, signed_at) = ANY (ARRAY[0, 3]))
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Runs of as many leaves as fill a page. They outlive their rows, so that an archived row can be proved.
CREATE TABLE ql3.audit_leaves (
    first bigint NOT NULL,
    -- The seal that its rows are under.
    seal bigint NOT NULL,
    -- When its first row occurred.
    first_at timestamptz NOT NULL,
    hashes bytea NOT NULL,
    -- These let a finding name a row that has gone. src/audit/log/event_ids.rs packs them.
    event_ids bytea NOT NULL,
    PRIMARY KEY (first),
    CHECK (first >= 0),
    CHECK (octet_length(hashes) > 0 AND (octet_length(hashes) % 32) = 0)
);
CREATE INDEX audit_leaves_by_time ON ql3.audit_leaves (first_at);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- The hash of the 2^height leaves before the index `ends`, from a height of 10.
CREATE TABLE ql3.audit_nodes (
    ends bigint NOT NULL,
    height integer NOT NULL,
    hash bytea NOT NULL,
    PRIMARY KEY (ends, height),
    CHECK (octet_length(hash) = 32)
);
GRANT SELECT TO tollbook_admin, tollbook_archivist, tollbook_auditor;

-- Writes a row about the log. It names the last seal, and so commits the log to all the seals before it.
CREATE FUNCTION ql3.record_log_event(operation text, about jsonb)
RETURNS void
LANGUAGE sql SET search_path=pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons, details)
    SELECT id::uuid, id::uuid::text, operation, 'system', 'db:' || session_user, 'admin:cli', 'allowed', '{admin_change}',
           jsonb_build_object('log', jsonb_strip_nulls(about || jsonb_build_object(
               'seal', (SELECT number || ':' || hash FROM ql3.audit_seals ORDER BY number DESC LIMIT 1))))
    -- A version 7 UUID.
    FROM concat(lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0'), '7',
                right(replace(gen_random_uuid()::text, '-', ''), 19)) id
$$;

-- Starts the first log, or notes the keys that the log in use has not had before.
CREATE FUNCTION ql3.open_audit_log(log_origin text, log_keys text[])
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO ql3.audit_logs (number, origin, keys) VALUES (1, log_origin, log_keys) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM ql3.record_log_event('admin.audit.start_log', jsonb_build_object('origin', log_origin, 'keys', log_keys));
        RETURN;
    END IF;
    UPDATE ql3.audit_logs SET keys = keys || ARRAY(SELECT key FROM unnest(log_keys) key WHERE key <> ALL (keys))
    WHERE origin = log_origin AND number = (SELECT max(number) FROM ql3.audit_logs) AND NOT keys @> log_keys;
    IF FOUND THEN
        PERFORM ql3.record_log_event('admin.audit.add_log_key', jsonb_build_object('origin', log_origin, 'keys', log_keys));
    END IF;
END
$$;
GRANT EXECUTE TO tollbook_archivist;

-- Stores leaves that are about to be signed, in place of any that a sealer left there unsigned.
-- False: another sealer has signed that far already.
CREATE FUNCTION ql3.store_audit_leaves(log_origin text, starts bigint, stops bigint, firsts bigint[], seals bigint[],
    times timestamptz[], leaf_hashes bytea[], ids bytea[], node_ends bigint[], heights integer[], node_hashes bytea[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_custom_plan
AS $$
BEGIN
    PERFORM FROM ql3.audit_logs WHERE origin = log_origin AND tree_size <= starts FOR UPDATE;
    IF NOT FOUND OR log_origin <> (SELECT origin FROM ql3.audit_logs ORDER BY number DESC LIMIT 1)
        OR starts > ANY (firsts) OR starts >= ANY (node_ends)
    THEN
        RETURN false;
    END IF;
    DELETE FROM ql3.audit_leaves WHERE first >= starts AND first < stops;
    DELETE FROM ql3.audit_nodes WHERE ends > starts AND ends <= stops;
    INSERT INTO ql3.audit_leaves SELECT * FROM unnest(firsts, seals, times, leaf_hashes, ids);
    INSERT INTO ql3.audit_nodes SELECT * FROM unnest(node_ends, heights, node_hashes);
    RETURN true;
END
$$;
GRANT EXECUTE TO tollbook_archivist;

-- Does nothing if a later checkpoint is there.
CREATE FUNCTION ql3.publish_audit_checkpoint(log_origin text, size bigint, note text, until timestamptz)
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path=pg_catalog, pg_temp
AS $$
    UPDATE ql3.audit_logs SET (tree_size, checkpoint, covers_until, signed_at) = (size, note, until, clock_timestamp())
    WHERE origin = log_origin AND tree_size <= size AND checkpoint IS DISTINCT FROM note
$$;
GRANT EXECUTE TO tollbook_archivist;

-- For the schema's owner alone. The new log takes over the first `kept` leaves.
CREATE FUNCTION ql3.replace_audit_log(log_origin text, kept bigint, about jsonb)
RETURNS void
LANGUAGE sql SET search_path=pg_catalog, pg_temp
AS $$
    LOCK TABLE ql3.audit_logs IN EXCLUSIVE MODE;
    DELETE FROM ql3.audit_leaves WHERE first >= kept;
    DELETE FROM ql3.audit_nodes WHERE ends > kept;
    INSERT INTO ql3.audit_logs (number, origin, tree_size)
    SELECT coalesce(max(number), 0) + 1, log_origin, kept FROM ql3.audit_logs;
    SELECT ql3.record_log_event('admin.audit.start_log', about || jsonb_build_object('origin', log_origin, 'kept', kept));
$$;


-- UNSIGNED AGE =======================================================================================

-- How long the oldest unsigned row has waited: 0 if none is waiting, and NULL with no signed log. For the gate's
-- metric, `doctor` and Health. The gate's login learns this one number, and still cannot read the audit.
CREATE FUNCTION ql3.unsigned_age_seconds()
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path=pg_catalog, pg_temp SET plan_cache_mode=force_custom_plan
AS $$
DECLARE
    signed_until timestamptz := (SELECT coalesce(covers_until, '-infinity') FROM ql3.audit_logs ORDER BY number DESC LIMIT 1);
BEGIN
    IF signed_until IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT greatest(0, extract(epoch FROM ql3.audit_time()) - extract(epoch FROM min(occurred_at)))
            FROM ql3.security_audit_events WHERE occurred_at >= signed_until AND occurred_at > '-infinity');
END
$$;
GRANT EXECUTE TO tollbook_admin, tollbook_runtime;
